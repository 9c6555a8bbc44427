"""Where a program's time goes: hotspots."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from autocuda.campaign.campaign import Campaign
from autocuda.cli.output import (
    emit,
    fail_with_log,
    find_own_campaign,
    json_option,
    screen_for,
)
from autocuda.core.errors import Failure, Refusal
from autocuda.core.git import Repository
from autocuda.core.progress import Progress
from autocuda.proposers.agent import in_iteration

if TYPE_CHECKING:
    from autocuda.campaign.watching.scratch import BenchmarkJob

Result = TypeVar("Result")


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="[-- COMMAND...]", nargs=-1)
@click.option("--benchmark", metavar="NAME", help="The layout's benchmark.  [default: its first]")
@click.option(
    "--top",
    type=click.IntRange(1),
    default=15,
    show_default=True,
    metavar="N",
    help="How many to list. --json gives them all.",
)
@click.option("--gpu", metavar="G", help="An index, a UUID, or ssh://USER@HOST.")
@json_option
def hotspots(
    command: tuple[str, ...], benchmark: str | None, top: int, gpu: str | None, as_json: bool
) -> int:
    """Rank a program's kernels, copies and idle gaps by the most that could be gained.

    COMMAND is any unmodified program, whose own output goes to stderr. With none, it builds the
    working tree and runs the layout's benchmark. In a model's workspace, it ranks modules.
    """
    from autocuda.campaign.watching.hotspots import HotspotsJob, of_command
    from autocuda.executors.target import remote_of
    from autocuda.report.hotspots import show_hotspots

    if command and benchmark:
        raise click.UsageError("Give a COMMAND or --benchmark, and not both.")
    if in_iteration() and (command or gpu):
        raise Refusal("Under `autocuda run`, `hotspots` takes no COMMAND and no --gpu.")
    code = 0
    if command and not remote_of(gpu):
        found, code = of_command(list(command), gpu)
    else:
        try:
            with screen_for(as_json) as screen:
                found = run_on_benchmark(HotspotsJob, benchmark, gpu, screen.step, command)
        except Failure as failure:
            fail_with_log(f"It cannot be watched ({failure.status}): {failure.reason}", failure)
    if code:
        found["notes"].append(f"the program failed, with the exit code {code}")
    emit(as_json, found, show_hotspots(found, top))
    return 1 if code or not found["hotspots"] else 0


def run_on_benchmark(
    make_job: Callable[..., "BenchmarkJob[Result]"],
    name: str | None,
    gpu: str | None,
    progress: Progress,
    words: tuple[str, ...] = (),
) -> Result:
    """In the campaign, if there is one. With `words`, those are run in place of a layout's."""
    from autocuda.campaign.config import CampaignConfig
    from autocuda.campaign.jobs import executor_of, outside_a_campaign
    from autocuda.campaign.layout_checks import read_layout
    from autocuda.campaign.watching.scratch import provisional_layout
    from autocuda.project.fields import Command
    from autocuda.project.layout import parse_layout

    repo, names = Repository(Path.cwd()), [name] if name else []
    if not words and not gpu and Campaign.current(repo):
        campaign = find_own_campaign()
        with campaign.locked():
            config = CampaignConfig.of(campaign)
            job = make_job(config.layout.select(names).benchmarks[0].name, edit=config.edit())
            return executor_of(config, progress).run(job)
    if words:
        run = Command(command=shlex.join(words), folder=os.path.relpath(Path.cwd(), repo.root))
        text = provisional_layout("command", None, run).encode()
    else:
        text = read_layout(repo.root)
    name = parse_layout(text).select(names).benchmarks[0].name
    with outside_a_campaign(repo, text, [name], gpu, progress) as (executor, subject):
        return executor.run(make_job(name, subject))
