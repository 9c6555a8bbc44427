"""Puts the winners to the referee, as one ordinary trial. If it fails, the next best follow."""

from __future__ import annotations

from collections.abc import Iterator

from autocuda.campaign.trial import Candidate, judge_here
from autocuda.core.progress import Progress
from autocuda.core.text import one_line
from autocuda.proposers.tune.choices import shown
from autocuda.proposers.tune.plan import Choice, Plan
from autocuda.proposers.tune.results import ConfigResults, Result
from autocuda.proposers.tune.space import Point, Space
from autocuda.records.events import TrialEvent

MOST_TRIALS = 4
_FAILURES = ("build_error", "validation_error", "runtime_error", "timeout", "rejected")
_SUBJECT = 72


def submit(
    plan: Plan,
    ranking: dict[Space, list[Point]],
    results: ConfigResults,
    message: str | None,
    progress: Progress,
) -> Iterator[tuple[Choice, TrialEvent]]:
    """A loser changes nothing in the working tree: the user's edit stays, marks and all."""
    queues = {space: list(points) for space, points in ranking.items()}
    repairs = _repairs(results, ranking) if plan.start != plan.head else {}
    for _ in range(MOST_TRIALS):
        choice = {space: points[0] for space, points in queues.items() if points}
        if not choice or (tree := plan.tree(repairs | choice)) == plan.head:
            return
        text = _message(plan, choice | repairs, results, message)
        candidate = Candidate(text, tree, revert=False, built_on=plan.start)
        record = judge_here(plan.config, candidate, progress)
        yield choice | repairs, record
        if record["status"] not in _FAILURES or record.get("interrupted"):
            return
        suspects = _suspects(plan, choice, record["reason"])
        for space in suspects:
            queues[space].pop(0)
        if len(suspects) == 1 and "incumbent" not in record["reason"]:
            failure = Result(record["status"], reason=record["reason"], log=record["log"])
            results.add(suspects[0], choice[suspects[0]], failure)


def _repairs(results: ConfigResults, ranking: dict[Space, list[Point]]) -> dict[Space, Point]:
    """A space with no winner may still have to leave values at which the user's edit loses."""
    repairs = {}
    for space in results.of.keys() - ranking.keys():
        present, ranked = results.of[space].get(space.present), results.ranked(space)
        if ranked and present and present.gains and results.scale.overdraft(present.gains):
            repairs[space] = ranked[0][0]
    return repairs


def _suspects(plan: Plan, choice: Choice, reason: str) -> list[Space]:
    """The one space that a reason such as "T=F32, m=5 ..." points to, or else all."""
    words = set(reason.replace(",", " ").replace(":", " ").split())
    named = [
        space
        for space in choice
        if any(f"{a}={v}" in words for state in space.states for a, v in plan.axes[state].items())
    ]
    return named if len(named) == 1 else list(choice)


def _message(plan: Plan, choice: Choice, results: ConfigResults, message: str | None) -> str:
    lines, settings = [], []
    for space, point in choice.items():
        size = f"{len(space.listed):,}" if space.listed else f"up to {space.combinations:,}"
        judged = len(results.of[space])
        lines += ["", f"{space.scope}: the best of {judged:,} judged, out of {size}."]
        for parameter, value in zip(space.parameters, space.values(point).values(), strict=True):
            if value != parameter.mark.value:
                settings.append(f"{parameter.label}={shown(value)}")
                lines.append(
                    f"  {parameter.label}: {shown(parameter.mark.value)} -> {shown(value)}"
                )
    subject = f"Tune {', '.join(settings)}"
    if not settings or len(subject) > _SUBJECT:
        subject = f"Tune {', '.join(space.scope for space in choice)}"
    if plan.start != plan.head:
        lines += ["", "It includes the edit that was in the working tree."]
    return "\n".join([message or one_line(subject), *lines])
