"""A campaign's life: check, start, finish and resume."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from autocuda.cli.output import emit, find_own_campaign, json_option, open_campaign, screen_for
from autocuda.core.git import Repository
from autocuda.core.paths import AGENTS
from autocuda.records.limits import Limits
from autocuda.report.verdicts import show_finish, show_trial

gpu_option = click.option(
    "--gpu",
    help="The GPU's index, as nvidia-smi shows it, or its UUID. Or another machine: "
    "ssh://USER@HOST, or a Host of your SSH config.",
)


def listed_names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not all(names):
        raise ValueError(f"expected names between commas, not {text!r}.")
    return names


def _axis(text: str) -> tuple[str, list[str]]:
    name, _, values = text.partition("=")
    if not name or not values:
        raise ValueError(f"expected NAME=V,V, not {text!r}.")
    return name, listed_names(values.strip("[]"))


def _positive(text: str | float) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(f"{text} is not a number above zero.")
    return float(text)


def _limit(name: str, meaning: str) -> Callable[[Any], Any]:
    return click.option(
        f"--{name.replace('_', '-')}",
        type=_positive,
        default=100 * getattr(Limits, name),
        show_default=True,
        metavar="PERCENT",
        help=meaning,
    )


_shared_option = click.option(
    "--shared-gpu", is_flag=True, help="Measure even while other processes compute."
)
benchmark_option = click.option(
    "--benchmark", type=listed_names, multiple=True, metavar="A,B", help="Only these."
)

axis_option = click.option(
    "--axis", type=_axis, multiple=True, metavar="NAME=V,V", help="Measure only these."
)


def merged_axes(given: tuple[tuple[str, list[str]], ...]) -> dict[str, list[str]]:
    axes: dict[str, list[str]] = {}
    for name, values in given:
        axes.setdefault(name, []).extend(values)
    return axes


@click.command()
@benchmark_option
@gpu_option
@_shared_option
@json_option
def check(
    benchmark: tuple[list[str], ...], gpu: str | None, shared_gpu: bool, as_json: bool
) -> int:
    """Prove the layout sound: it runs, wrong kernels fail it, and edits reach what is timed."""
    from autocuda.campaign.check import check
    from autocuda.report.soundness import show_check

    chosen = [name for names in benchmark for name in names]
    with screen_for(as_json) as screen:
        found = check(Repository(Path.cwd()), chosen, gpu, shared_gpu, screen.step)
    emit(as_json, found, show_check(found))
    return 0 if found["ok"] else 1


@click.command()
@click.option("--tag", help="Names the branch experiment/TAG.  [default: the UTC time]")
@benchmark_option
@axis_option
@gpu_option
@_limit("min_gain", "The least overall gain that is kept.")
@_limit("state_gain", "The least gain in one state that is kept.")
@_limit("state_loss", "How far a state may fall behind its best.")
@_limit("simplify_loss", "What a trial with --simplify may lose.")
@click.option(
    "--budget",
    type=_positive,
    metavar="SECONDS",
    help="Sampling time for one trial.  [default: 60, or more for a slow benchmark]",
)
@click.option(
    "--max-pairs",
    type=click.IntRange(12, 10_000),
    metavar="N",
    help="The most samples a side in one trial; raise it on a noisy machine.  "
    "[default: 60 whole runs, or 192 paired samples]",
)
@click.option(
    "--gpu-wait",
    type=_positive,
    default=Limits.gpu_wait,
    show_default=True,
    metavar="SECONDS",
    help="How long a trial waits for another process to stop computing on the GPU, "
    "or for a lost connection to come back.",
)
@_shared_option
@click.option("--dry-run", is_flag=True, help="Build, validate, time and test; change nothing.")
@click.option(
    "--unchecked", is_flag=True, help="Start without `check`. Status, finish and the report say so."
)
@json_option
def start(
    tag: str | None,
    benchmark: tuple[list[str], ...],
    axis: tuple[tuple[str, list[str]], ...],
    gpu: str | None,
    budget: float | None,
    max_pairs: int | None,
    gpu_wait: float,
    shared_gpu: bool,
    dry_run: bool,
    unchecked: bool,
    as_json: bool,
    **percents: float,
) -> None:
    """Validate and time the baseline, then make the branch experiment/TAG.

    It runs `check` unless that has passed for this layout and tree, and refuses if it fails.
    """
    from autocuda.campaign.start import StartRequest, start

    shares = {name: percent / 100 for name, percent in percents.items()}
    limits = Limits(**shares, max_pairs=max_pairs, gpu_wait=gpu_wait, shared_gpu=shared_gpu)
    chosen = [name for names in benchmark for name in names]
    request = StartRequest(
        tag, chosen, merged_axes(axis), gpu, limits, budget, dry_run, unchecked=unchecked
    )
    with screen_for(as_json) as screen:
        campaign, baseline = start(Repository(Path.cwd()), request, screen.step)
    if dry_run:
        value, opening = (
            {"tag": None, "branch": None},
            "dry run: every command ran; nothing changed",
        )
        emit(as_json, {**value, "baseline": baseline}, f"{opening}\n{show_trial(baseline)}")
        return
    made = {"tag": campaign.tag, "branch": campaign.branch, "baseline": baseline}
    opening = f"campaign {campaign.tag} on {campaign.branch}"
    step = "next: make one edit, then `autocuda trial -m TEXT`; or `autocuda run`"
    emit(as_json, made, "\n".join([opening, show_trial(baseline), step]))


@click.command()
@json_option
def finish(as_json: bool) -> int:
    """Prove what a merge would give, on every benchmark and the full tests, and offer it."""
    from autocuda.campaign.finish import finish

    if ((own := find_own_campaign()).folder / AGENTS).exists():
        from autocuda.proposers.agent.steps import settle_all

        settle_all(own)
    with open_campaign() as campaign, screen_for(as_json) as screen:
        record = finish(campaign, screen.step)
    emit(as_json, record, show_finish(record))
    return 0 if record["ok"] else 1


@click.command()
@click.argument("tag")
@gpu_option
@json_option
def resume(tag: str, gpu: str | None, as_json: bool) -> None:
    """Check a campaign's branch out again, and go on with it."""
    from autocuda.campaign.resume import resume

    campaign = find_own_campaign(tag)
    with campaign.locked():
        record = resume(campaign, gpu)
    opening = f"campaign {campaign.tag} on {campaign.branch}, at {record['commit'][:7]}"
    emit(as_json, record, "\n  note: ".join([opening, *record["notes"]]))
