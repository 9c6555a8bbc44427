"""Rewriting machine code: sass."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from autocuda.cli import amounts
from autocuda.cli.agents import following_head
from autocuda.cli.capture import capture_option
from autocuda.cli.output import emit, json_option, not_blank, open_campaign, screen_for
from autocuda.cli.results import metric_from
from autocuda.core.errors import Refusal
from autocuda.project.formats import FORMATS
from autocuda.proposers.agent import in_iteration

_FILE = click.Path(dir_okay=False, path_type=Path)
_METRIC = ("format", "pattern", "unit", "better")
# What each way of calling it may be given.
_FOR_A_CAMPAIGN = {"capture", "kernel", "dry_run", "budget", "message"}
_FOR_APPLYING = {"apply", "cubin", "out", "dry_run", "strict"}
_FOR_A_FILE = {"cubin", "kernel", "arch", "out", "recipes", "dry_run"}
_FOR_TIMING = _FOR_A_FILE - {"dry_run"} | {"run", "digest", "budget", *_METRIC}


@click.command()
@click.option("--cubin", type=_FILE, metavar="FILE", help="A cubin, a library or an executable.")
@click.option("--kernel", metavar="TEXT", help="Part of a name, or a regular expression.")
@click.option("--arch", metavar="sm_N", help="Only the code that this GPU would run.")
@click.option("--out", type=_FILE, metavar="FILE", help="For the patched copy.")
@click.option(
    "--recipes",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="For the patches as recipes, which --apply takes.",
)
@click.option("--dry-run", is_flag=True, help="Print the model's plan. It runs and writes nothing.")
@click.option(
    "--run",
    type=not_blank("the command"),
    metavar="COMMAND",
    help="Choose by timing this. {} stands for a copy of FILE, and {dir} for its folder.",
)
@click.option(
    "--digest",
    type=not_blank("the command"),
    metavar="COMMAND",
    help="Like --run, and prints the results, or a hash. They must stay the same.",
)
@click.option("--format", type=click.Choice(FORMATS), help="Of --run's figures.  [default: wall]")
@click.option("--pattern", help=r"For regex: a pattern with a group (?P<value>\S+).")
@click.option("--unit", help="For regex: s, ms, us or ns, or the unit of a rate.")
@click.option("--better", type=click.Choice(["lower", "higher"]), help="For regex, if no time.")
@click.option(
    "--budget",
    type=amounts.seconds,
    metavar="TIME",
    help="For timing patches.  [default: 8s, or 2m with whole runs]",
)
@click.option(
    "--apply",
    type=click.Path(path_type=Path),
    metavar="RECIPES",
    help="Apply this recipe, or those in this folder, to FILE itself or to --out.",
)
@click.option("--strict", is_flag=True, help="With --apply: exit 1 unless each recipe is in force.")
@click.option(
    "-m",
    "--message",
    type=not_blank("the message"),
    metavar="TEXT",
    help="Opens the commit message.",
)
@capture_option
@json_option
def sass(as_json: bool, **options: Any) -> int:
    """Rewrite the multiply-adds of hot loops in machine code, with bit-identical results.

    \b
      autocuda sass                              search on the incumbent; the best goes to a trial
      autocuda sass --cubin k.cubin --dry-run    the blocks, their conflicts and the plan
      autocuda sass --cubin k.cubin --out o.cubin         the best patch by the model
      autocuda sass --cubin app --out fast --run '{} --bench' --digest '{} --print'
      autocuda sass --apply sass/NAME --cubin build/app   after a build

    It is for sm_80, sm_86, sm_89 and sm_90. Each patch is proven before it runs or is written.
    """
    given = {name for name, value in options.items() if value not in (None, False)}
    if in_iteration() and given & {"cubin", "apply"}:  # they run and write whatever they are told
        raise Refusal("Under `autocuda run`, `sass` works on the incumbent alone. Drop --cubin.")
    if "apply" in given:
        _require(given, _FOR_APPLYING, "--apply", needs="cubin")
        return _apply(as_json, options)
    if "run" in given:
        _require(given, _FOR_TIMING, "--run", needs="cubin")
    elif "cubin" in given:
        _require(given, _FOR_A_FILE, "--cubin alone; it is for --run, --apply or a campaign")
    else:
        _require(given, _FOR_A_CAMPAIGN, "a campaign; give --cubin too")
    from autocuda.report.sass import show_patching

    result = (_on_a_file if "cubin" in given else _in_a_campaign)(as_json, options)
    emit(as_json, result, show_patching(result))
    return 0


def _require(given: set[str], allowed: set[str], what: str, needs: str | None = None) -> None:
    if extra := sorted(given - allowed):
        raise click.UsageError(f"--{extra[0].replace('_', '-')} does not go with {what}.")
    if needs and needs not in given:
        raise click.UsageError(f"{what} needs --{needs} FILE.")


def _apply(as_json: bool, options: dict[str, Any]) -> int:
    from autocuda.binary.recipes.post_build import apply_recipes, show_applied

    _require_place_for(options["out"])
    result = apply_recipes(
        options["apply"], options["cubin"], options["out"], not options["dry_run"]
    )
    emit(as_json, result, show_applied(result))
    statuses = [row["status"].endswith("applied") for row in result["recipes"]]
    return int(options["strict"] and not (statuses and all(statuses) and not result["warnings"]))


def _on_a_file(as_json: bool, options: dict[str, Any]) -> dict[str, Any]:
    from autocuda.binary.architectures import arch_named
    from autocuda.proposers.sass.binary import Commands, PatchRequest, patch_file

    file, out, recipes = options["cubin"], options["out"], options["recipes"]
    if options["dry_run"]:
        out = recipes = None
    elif not (out or recipes):
        raise click.UsageError("Give --out FILE for the patched copy, --recipes DIR, or --dry-run.")
    if out and out.exists() and file.exists() and out.samefile(file):
        raise click.UsageError("--out names the original, which a later search needs. Name a copy.")
    _require_place_for(out)
    commands = None
    if options["run"]:
        if not options["digest"]:
            raise click.UsageError(
                "--run needs --digest: a command that prints the kernel's results, or a hash of "
                "them, so that they can be shown to stay bit-identical."
            )
        for name in ("run", "digest"):
            if "{}" not in options[name] and "{dir}" not in options[name]:
                raise click.UsageError(f"--{name} must run the copy: write {{}} for its path.")
        keys = {key: options[key] for key in _METRIC if options[key] is not None}
        metric = metric_from({"format": "regex" if "pattern" in keys else "wall"} | keys)
        commands = Commands(options["run"], options["digest"], metric, options["budget"])
    job = PatchRequest(
        file, options["kernel"], options["arch"] and arch_named(options["arch"]), out, recipes
    )
    with screen_for(as_json) as screen:
        return patch_file(job, commands, screen.step)


def _in_a_campaign(as_json: bool, options: dict[str, Any]) -> dict[str, Any]:
    from autocuda.campaign.config import CampaignConfig
    from autocuda.proposers.sass.incumbent import patch_incumbent, plan_incumbent

    with open_campaign() as campaign, screen_for(as_json) as screen:
        config, kernel = CampaignConfig.of(campaign), options["kernel"]
        if options["dry_run"]:
            return plan_incumbent(config, kernel, screen.step)
        budget, message = options["budget"], options["message"]
        with following_head(campaign, screen) as sequel:
            found = patch_incumbent(
                config, kernel, budget, message, screen.step, options["capture"]
            )
        for line in sequel.lines():
            screen.say(line)
        return found | sequel.keys()


def _require_place_for(out: Path | None) -> None:
    if out and not out.resolve().parent.is_dir():
        raise click.UsageError(f"The folder of {out} does not exist. Make it first.")
    if out and out.exists() and not out.is_file():  # it would be replaced, not written to
        raise click.UsageError(f"{out} is no ordinary file. To write nothing, give --dry-run.")
