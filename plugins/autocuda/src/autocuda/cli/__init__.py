"""The commands: each parses, calls and prints. They import what is heavy only when they run."""

import gc
import io
import os
import signal
import sys
from pathlib import Path

import click

from autocuda import __version__
from autocuda.cli.groups import GroupedCommands, OnDemand
from autocuda.cli.output import fail
from autocuda.core.errors import Refusal
from autocuda.core.git import GitError
from autocuda.core.paths import agent_folder_around
from autocuda.proposers.agent import AGENT_COMMANDS, in_iteration


@click.group(
    cls=GroupedCommands,
    context_settings={"help_option_names": ["-h", "--help"]},
    commands=OnDemand(
        "capture ceilings discover gpu guide hotspots inspect library profile report results sass "
        "tune",
        agents="brief plan",
        campaigns="check start finish resume",
        history="status log show note export",
        hooks="hook",
        operators="new dump suite",
        runs="run stop",
        setup="demo doctor scaffold worker",
        trials="trial replay restore",
    ),
    jobs={
        "Setting up": "demo doctor discover scaffold new check results gpu",
        "Running a campaign": "start trial restore library tune sass run stop finish resume",
        "Working as one of several agents": "brief plan",
        "Finding what to try": "hotspots capture profile inspect dump ceilings suite guide",
        "Reading and sharing the results": "status log show note report export replay",
    },
)
@click.version_option(__version__, prog_name="autocuda")
@click.option(
    "-C",
    "folder",
    type=click.Path(exists=True, file_okay=False),
    metavar="DIR",
    help="Run as if in this folder.",
)
@click.pass_context
def autocuda(context: click.Context, folder: str | None) -> None:
    """A referee for CUDA optimisation: every commit on its branch is a proven speed-up.

    Exit codes: 0 done, whatever the verdict; 1 a check failed; 2 refused, and nothing changed.
    """
    if folder:
        os.chdir(folder)
    is_an_agents = context.invoked_subcommand in (*AGENT_COMMANDS, "hook")
    if in_iteration() and not is_an_agents:
        raise Refusal(
            f"`{context.invoked_subcommand}` is not for an agent under `autocuda run`, which owns "
            f"the campaign. It may use: {', '.join(AGENT_COMMANDS)}."
        )
    if (
        not is_an_agents
        and context.invoked_subcommand != "brief"
        and agent_folder_around(Path.cwd())
    ):
        raise Refusal(
            f"`{context.invoked_subcommand}` is not for an agent's worktree. Go to the checkout."
        )


def main() -> None:
    gc.set_threshold(100_000)  # imports make many objects, and next to no garbage
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # users' text, in a locale that lacks its letters
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    try:
        sys.exit(autocuda.main(prog_name="autocuda", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "autocuda"
        fail(f"{error.format_message()}\nSee `{command} --help`.", 2)
    except Refusal as refusal:
        fail(str(refusal), 2)
    except click.Abort:
        lost = " Nothing is lost: `autocuda status` shows where things stand."
        fail("Interrupted." + ("" if sys.argv[1:2] == ["inspect"] else lost), 130)
    except (GitError, OSError) as error:
        fail(f"Stopped: {error}. Mend that, and the next command recovers.", 1)
    finally:
        gc.freeze()  # spares the exit a last collection over everything that was imported
