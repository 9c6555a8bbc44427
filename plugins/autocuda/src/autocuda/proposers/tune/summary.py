"""Spaces, and what was found in them, as `--json` and the ledger hold them."""

from __future__ import annotations

import math

from autocuda.proposers.tune.plan import Plan
from autocuda.proposers.tune.results import MEASURED, SPILLED, ConfigResults
from autocuda.proposers.tune.sharing import splits
from autocuda.proposers.tune.space import Point, Space
from autocuda.records.searches import SearchedSpace, SpaceRecord, Winner


def describe(space: Space) -> SpaceRecord:
    return {
        "scope": space.scope,
        "states": space.states,
        "parameters": [
            {
                "name": parameter.label,
                "file": parameter.mark.path,
                "line": parameter.mark.line,
                "value": parameter.mark.value,
                "choices": list(parameter.choices),
            }
            for parameter in space.parameters
        ],
        "requirements": [*dict.fromkeys(each.formula.text for each in space.constraints)],
        "combinations": space.combinations,
        "size": None if space.listed is None else len(space.listed),
    }


def findings(
    plan: Plan,
    space: Space,
    results: ConfigResults,
    winner: Point | None,
    noise: float,
    optimiser: str,
    table: str,
) -> SearchedSpace:
    """`winner` is the configuration that went to the referee last, if one did."""
    best: Winner | None = None
    if winner and (gains := results.of[space][winner].gains):
        best = {
            "values": space.values(winner),
            "speedup": math.exp(results.scale.mean(gains)),
            "states": {state: math.exp(gain) for state, gain in gains.items()},
        }
    failures = {
        result.status: result.reason
        for result in reversed(results.of[space].values())
        if result.status != MEASURED
    }
    return {
        **describe(space),
        "optimiser": optimiser,
        "judged": len(results.of[space]),
        "counts": results.counts(space),
        "reasons": failures,
        "winner": best,
        "splits": splits(space, results, winner or space.present, plan.axes, noise),
        "table": table,
    }


def remarks(plan: Plan, results: ConfigResults, kept: bool) -> list[str]:
    notes = []
    counts = [results.counts(space) for space in plan.spaces]
    if any(count.get(SPILLED, 0) > count.get(MEASURED, 0) for count in counts):
        notes.append("more configurations spilled than ran; --allow-spills times those too")
    if plan.config.edit().paths and not kept:
        notes.append("your edit is still in the working tree; `autocuda trial` keeps or reverts it")
    return notes
