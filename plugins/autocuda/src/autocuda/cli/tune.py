"""The parameter search: tune."""

import os
from pathlib import Path
from typing import Any

import click

from autocuda.cli import amounts
from autocuda.cli.agents import following_head
from autocuda.cli.capture import capture_option
from autocuda.cli.output import emit, json_option, not_blank, open_campaign, screen_for
from autocuda.core.words import duration
from autocuda.proposers.tune.options import TuneOptions


@click.command()
@click.option(
    "--budget",
    type=amounts.seconds,
    default=f"{TuneOptions.budget:g}",
    metavar="TIME",
    help=f"For the search; the trial comes on top.  [default: {duration(TuneOptions.budget)}]",
)
@click.option(
    "--max-configs", type=amounts.count, metavar="N", help="Judge at most N more of each space."
)
@click.option("--exhaustive", is_flag=True, help="Go through all, with no optimiser.")
@click.option(
    "--only",
    multiple=True,
    metavar="WHAT",
    help="Vary only this parameter, file or scope (T=F32). It may be repeated.",
)
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="For the optimiser.")
@click.option("--allow-spills", is_flag=True, help="Also time what spills more than the incumbent.")
@click.option(
    "--jobs",
    type=click.IntRange(1, 256),
    metavar="N",
    help="How many configurations build at once.  [default: the number of cores]",
)
@click.option(
    "--overlap/--no-overlap",
    default=None,
    help="Build while measuring.  [default: where that leaves the timing alone]",
)
@click.option("--fresh", is_flag=True, help="Forget earlier results for this source.")
@click.option("--dry-run", is_flag=True, help="List the marks and the spaces, and build nothing.")
@click.option(
    "-m",
    "--message",
    type=not_blank("the message"),
    metavar="TEXT",
    help="Opens the commit message.  [default: the winning values]",
)
@capture_option
@json_option
def tune(only: tuple[str, ...], jobs: int | None, dry_run: bool, as_json: bool, **rest: Any) -> int:
    """Search the values that are marked in the source, and put the best to a trial.

    \b
      constexpr int stages = 4;    // tune: 2..6
      constexpr int tile_m = 128;  // tune T=F32: 64, 128, 256
      constexpr int threads = 64;  // tune: 32..256 x2
      // tune require: stages * tile_m <= 1024 && threads >= 64
      __global__ void __maxnreg__(128) kernel(...)  // tune: registers

    The marks need not be committed. Run it again, and the search goes on where it stopped.
    """
    from autocuda.campaign.config import CampaignConfig
    from autocuda.proposers.tune.tuning import list_spaces
    from autocuda.proposers.tune.tuning import tune as search
    from autocuda.report.tuning import show_listing, show_tuning

    options = TuneOptions(jobs or 0, **rest)
    with open_campaign() as campaign, screen_for(as_json) as screen:
        words = [word for text in only for word in _words(text, campaign.repo.root)]
        config = CampaignConfig.of(campaign)
        if dry_run:
            listing = list_spaces(config, options, words, screen.step)
            emit(as_json, listing, show_listing(listing))
            return 0
        with following_head(campaign, screen) as sequel:
            result = search(config, options, words, screen.step)
    emit(as_json, {**result, **sequel.keys()}, "\n".join([show_tuning(result), *sequel.lines()]))
    return int(result["stop_reason"] == "failed")


def _words(text: str, root: Path) -> list[str]:
    """What one --only names. A file is named from the project's root."""
    if os.path.isfile(text):  # noqa: PTH113  # Path.is_file raises for a long name
        return [os.path.relpath(Path(text).resolve(), root)]
    return [text] if "=" in text else text.split(",")
