"""Reading and annotating the ledger: status, log, show, note and export."""

import math
import shlex
from collections import deque
from pathlib import Path

import click

from autocuda.campaign.campaign import Campaign
from autocuda.campaign.export import export as export_patches
from autocuda.campaign.status import status as status_of
from autocuda.cli.output import (
    emit,
    fail_with_log,
    find_campaign,
    json_option,
    not_blank,
    screen_for,
    tag_option,
)
from autocuda.core.errors import Failure
from autocuda.core.paths import AGENTS
from autocuda.proposers.agent import in_iteration
from autocuda.records.events import NoteEvent
from autocuda.records.runs import SUBAGENT
from autocuda.report.spreadsheet import log_as_csv
from autocuda.report.verdicts import show_log, show_status, show_trial


def _caught_up(tag: str | None) -> Campaign:
    campaign = find_campaign(tag)
    campaign.catch_up()
    return campaign


@click.command()
@click.option("--wait", is_flag=True, help="First wait for a running command to end.")
@tag_option
@json_option
def status(wait: bool, tag: str | None, as_json: bool) -> None:
    """Say where the campaign stands, with its latest notes and its last verdict."""
    own = find_campaign(tag, wait)
    campaign, is_busy = own.whole, own.catch_up()
    found = status_of(campaign, is_busy, campaign.is_driven() and not in_iteration())
    found |= {"agents": [], "queue": []}
    if (campaign.folder / AGENTS).exists():
        from autocuda.proposers.agent.activity import agents_at_work, queue_of

        agents = [
            a for a in agents_at_work(campaign) if campaign.is_driven() or a["agent"] == SUBAGENT
        ]
        found |= {"agents": agents, "queue": queue_of(agents)}
    emit(as_json, found, show_status(found))


@click.command()
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the latest N trials.")
@tag_option
@json_option
def log(as_csv: bool, last: int | None, tag: str | None, as_json: bool) -> None:
    """List every trial."""
    if as_csv and as_json:
        raise click.UsageError("Choose --csv or --json.")
    trials = list(deque(_caught_up(tag).ledger.trials(), last))
    emit(as_json, trials, log_as_csv(trials) if as_csv else show_log(trials))


@click.command()
@click.argument("number", metavar="N", type=int)
@tag_option
@json_option
def show(number: int, tag: str | None, as_json: bool) -> None:
    """Print trial N's verdict and diff."""
    campaign = _caught_up(tag)
    trial = campaign.trial(number)
    diff = (
        campaign.patch_path(number).read_bytes().decode(errors="replace") if trial["files"] else ""
    )
    text = f"{show_trial(trial, with_idea=True)}\n\n{diff}".replace("\r\n", "\n").rstrip("\n")
    emit(as_json, {**trial, "diff": diff}, text)


@click.command()
@click.argument("text", type=not_blank("a note"))
@tag_option
@json_option
def note(text: str, tag: str | None, as_json: bool) -> None:
    """Record a lesson for later. `status` shows the latest."""
    campaign = find_campaign(tag).whole
    # Under a run, a trial is nearly always under way.
    is_shared = campaign.is_driven() or (campaign.folder / AGENTS).exists()
    with campaign.locked(timeout=math.inf if is_shared else 2):
        record = campaign.ledger.append(NoteEvent(event="note", text=text))
    emit(as_json, record, "Noted.")


@click.command()
@click.argument("folder", metavar="DIR", type=Path)
@click.option("--force", is_flag=True, help="Replace the patches that DIR holds.")
@click.option(
    "--solution",
    is_flag=True,
    help="For an operator: write solution.json, or KernelBench's ModelNew, instead.",
)
@click.option(
    "--package", metavar="NAME", help="For a whole model: write a package for pip instead."
)
@tag_option
@json_option
def export(
    folder: Path, force: bool, solution: bool, package: str | None, tag: str | None, as_json: bool
) -> None:
    """Save the kept trials as patches."""
    if package is not None:
        if solution:
            raise click.UsageError("Give --package or --solution, and not both.")
        _export_package(_caught_up(tag), folder, package, force, as_json)
        return
    if solution:
        from autocuda.campaign.operators import export_solution

        result = export_solution(_caught_up(tag), folder, force)
    else:
        result = export_patches(_caught_up(tag), folder, force)
    emit(as_json, result, "\n".join(str(folder / name) for name in result["files"]))


def _export_package(
    campaign: Campaign, folder: Path, name: str, force: bool, as_json: bool
) -> None:
    from autocuda.campaign.package import export_package

    try:
        with campaign.locked(), screen_for(as_json) as screen:
            result = export_package(campaign, folder, name, force, screen.step)
    except Failure as failure:
        fail_with_log(f"Nothing was exported ({failure.status}): {failure.reason}", failure)
    lines = [
        f"Wrote {name} to {folder}. Its README.md lists the calls that it speeds up.",
        *(f"note: {note}" for note in result["notes"]),
        f"next: `pip install {shlex.quote(str(folder.resolve()))}`, then `{name}.apply(model)`; "
        f"`python -m {name}` is its self-test",
    ]
    emit(as_json, result, "\n".join(lines))
