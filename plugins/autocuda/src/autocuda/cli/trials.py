"""Putting candidates to the referee: trial, replay and restore."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from autocuda.cli.agents import following_head
from autocuda.cli.output import Screen, emit, json_option, not_blank, open_campaign, screen_for
from autocuda.records.events import TrialEvent
from autocuda.report.verdicts import show_trial

if TYPE_CHECKING:
    from autocuda.campaign.config import CampaignConfig
    from autocuda.campaign.trial import Candidate

_jobs_option = click.option(
    "--jobs",
    type=click.IntRange(1, 256),
    metavar="N",
    help="How many candidates build at once.  [default: the number of cores, up to 16]",
)


def judge_aloud(
    config: CampaignConfig, candidates: list[Candidate], screen: Screen, jobs: int | None = None
) -> list[TrialEvent]:
    """Prints each verdict as it is reached."""
    from autocuda.campaign.trial import judge

    records = []
    for record in judge(config, candidates, screen.step, jobs):
        records.append(record)
        screen.say(show_trial(record, with_idea=not candidates[0].in_working_tree))
    return records


def summary_of(records: list[TrialEvent]) -> str:
    return f"{sum(bool(record['commit']) for record in records)} of {len(records)} kept"


@click.command()
@click.option(
    "-m",
    "--message",
    "messages",
    type=not_blank("the message"),
    metavar="TEXT",
    multiple=True,
    required=True,
    help="The idea; it opens the commit message. With --each, once or once a file.",
)
@click.option("--simplify", is_flag=True, help="Also keep a smaller source that is no slower.")
@click.option(
    "--measure", is_flag=True, help="Time it even if its code is the same, and on no capture."
)
@click.option("--capture", metavar="NAME", help="Revert it at once unless it wins on this capture.")
@click.option("--no-revert", is_flag=True, help="Leave a loser in the working tree, to work on.")
@click.option("--each", is_flag=True, help="Judge FILES, whole versions of one editable file.")
@click.option("--as", "target", metavar="PATH", help="That file, from the root, if it is unclear.")
@_jobs_option
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@json_option
def trial(
    messages: tuple[str, ...],
    simplify: bool,
    measure: bool,
    capture: str | None,
    no_revert: bool,
    each: bool,
    target: str | None,
    jobs: int | None,
    files: tuple[Path, ...],
    as_json: bool,
) -> None:
    """Judge the working tree's edit: commit it if it is proven faster, or else revert it."""
    from autocuda.campaign.config import CampaignConfig
    from autocuda.proposers.each import propose_each
    from autocuda.proposers.working_tree import propose_edit

    if each != bool(files) or (target and not each):
        raise click.UsageError("--each needs FILES, and FILES and --as need --each.")
    if each and no_revert:
        raise click.UsageError("--each leaves no loser in the tree; use `autocuda restore N`.")
    with open_campaign() as campaign, screen_for(as_json) as screen:
        config = CampaignConfig.of(campaign)
        if capture and not config.remote:
            config.through(capture)  # which refuses one that was never made
        if each:
            candidates = propose_each(config, list(files), list(messages), target, simplify)
        else:
            candidates = [propose_edit(config, "\n\n".join(messages), simplify, not no_revert)]
        for candidate in candidates:
            candidate.measure, candidate.capture = measure, capture
        with following_head(campaign, screen) as sequel:
            records = judge_aloud(config, candidates, screen, jobs)
    lines = [*sequel.lines(), *([summary_of(records + sequel.trials)] if each else [])]
    if lines or as_json:
        last = {**records[-1], **sequel.keys()}
        emit(as_json, [*records[:-1], last] if each else last, "\n".join(lines))


@click.command()
@click.argument(
    "folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@_jobs_option
@json_option
def replay(folder: Path, jobs: int | None, as_json: bool) -> None:
    """Judge an exported campaign's patches again, in the campaign that is open here."""
    from autocuda.campaign.config import CampaignConfig
    from autocuda.proposers.replay import propose_replay

    with open_campaign() as campaign, screen_for(as_json) as screen:
        config = CampaignConfig.of(campaign)
        records = judge_aloud(config, propose_replay(config, folder), screen, jobs)
    emit(as_json, records, summary_of(records))


@click.command()
@click.argument("number", metavar="N", type=int)
@json_option
def restore(number: int, as_json: bool) -> None:
    """Put trial N's edit back in the working tree."""
    from autocuda.campaign.restore import restore

    with open_campaign() as campaign:
        result = restore(campaign, number)
    text = f"Restored trial {number}: {', '.join(result['files'])}"
    if not result["merged"]:
        text += "\n  note: it conflicts with the head, so these files lack what was kept since"
    emit(as_json, result, text)
