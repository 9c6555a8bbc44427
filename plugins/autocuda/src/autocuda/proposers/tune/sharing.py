"""A space whose states want different things, as when two types share a parameter."""

from __future__ import annotations

import math
from collections import defaultdict

from autocuda.proposers.tune.results import ConfigResults, Result
from autocuda.proposers.tune.scopes import BENCHMARK
from autocuda.proposers.tune.space import Point, Space
from autocuda.records.searches import Split

_WORTH_A_SPLIT = 0.02


def recombined(space: Space, results: ConfigResults) -> Point | None:
    """The best that can be put together from what was measured.

    Among configurations that agree on the shared parameters, each scope takes its own parameters
    from the one that served its states best.
    """
    scopes = {parameter.states for parameter in space.parameters}
    own = [s for s in scopes if not any(other < s for other in scopes)]
    own = [s for s in own if not any(s & other for other in own if other != s)]
    if len(own) < 2 or not (ranked := results.ranked(space)):
        return None
    alike = defaultdict(list)
    for point, result in ranked:
        shared = (i for p, i in zip(space.parameters, point, strict=True) if p.states not in own)
        alike[tuple(shared)].append((point, result))
    mixtures = []
    for group in alike.values():
        mixed, gains = group[0][0], dict(group[0][1].gains)
        for scope in own:
            donor, result = max(group, key=lambda item: _mean(results, item[1], scope))
            gains |= {state: result.gains[state] for state in scope}
            pairs = zip(space.parameters, donor, mixed, strict=True)
            mixed = tuple(new if p.states == scope else old for p, new, old in pairs)
        mixtures.append((results.scale.score(gains), mixed))
    return max(mixtures)[1]


def splits(
    space: Space,
    results: ConfigResults,
    winner: Point,
    axes: dict[str, dict[str, str]],
    noise: float,
) -> list[Split]:
    """Where some states would be clearly faster with other values of a shared parameter."""
    parts: dict[str, set[str]] = defaultdict(set)
    for state in space.states:
        for axis, value in axes[state].items():
            parts[f"{axis}={value}"].add(state)
    ranked, chosen = results.ranked(space), results.of[space].get(winner)
    if not ranked or not chosen or not chosen.gains:
        return []
    found: dict[frozenset[str], Split] = {}
    for scope in sorted(parts, key=lambda scope: scope.startswith(f"{BENCHMARK}=")):
        part = frozenset(parts[scope])
        point, result = max(ranked, key=lambda item: _mean(results, item[1], part))
        gain = _mean(results, result, part) - _mean(results, chosen, part)
        values = {
            p.label: p.choices[wanted]
            for p, wanted, has in zip(space.parameters, point, winner, strict=True)
            if wanted != has and p.states & part and p.states - part
        }
        if values and gain > max(_WORTH_A_SPLIT, 4 * noise):
            found.setdefault(part, {"scope": scope, "values": values, "speedup": math.exp(gain)})
    return sorted(found.values(), key=lambda split: -split["speedup"])


def _mean(results: ConfigResults, result: Result, states: frozenset[str]) -> float:
    return results.scale.mean({state: result.gains[state] for state in states})
