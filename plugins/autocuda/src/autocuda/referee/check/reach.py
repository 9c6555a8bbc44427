"""Proves that an edit reaches the code that is timed, and that each side runs its own code."""

from __future__ import annotations

import math
from functools import partial

from autocuda.errors import Failure, name_some
from autocuda.measure.bench import CANDIDATE, INCUMBENT
from autocuda.project.sources import language
from autocuda.referee.building import Build
from autocuda.referee.check.probe import Probe

MOST_HEADERS = 8
_RUNS = 3
_CLEARLY = 3  # the slow-down that counts as seen, in every run: more than a busy machine gives

_UNREACHED = (
    "an edit never reaches what is timed: {}. Perhaps the benchmark loads an installed copy or a "
    "stale binary, or times another kernel. Make it use the files that `editable` lists."
)
_REVERSED = "the figure got better when the kernel was slowed. Correct the metric's `better`."
_SHARED = (
    "the two sides do not run their own code: building the candidate changed the incumbent too. "
    "Build and install inside the project's folder, never into a place that copies share."
)
_STALE = (
    "an edit to {} never reaches what is timed unless the project is built from scratch. Add the "
    "dependency to the build, or make `build` rebuild everything (`make -B`)."
)


def examine(probe: Probe) -> bool:
    """Whether edits get through, if only in a build from scratch."""
    probe.arena.progress(f"{probe.name}: following an edit")
    follow = _follow_delay if probe.saboteur.has_kernels else _follow_breakage
    everything = [source.path for source in probe.saboteur.sources]
    stale = _missed_by_the_build(probe) if probe.benchmark.build and len(everything) > 1 else []
    probe.always_afresh = bool(stale)
    problem = follow(probe)
    if problem and problem not in (_SHARED, _REVERSED) and probe.benchmark.build and not stale:
        probe.always_afresh = True
        if not (problem := follow(probe)):
            stale = everything
    elif not problem and probe.missed_edit and len(everything) == 1:
        stale = everything
    if stale:
        probe.problem(_STALE.format(name_some(stale)))
    if problem:
        probe.problem(problem)
    # Breaking a file shows that it is loaded, but not that it is timed.
    probe.figures["edit_is_timed"] = False if problem or stale else probe.delay_was_seen or None
    if probe.figures["edit_is_timed"] is None:
        probe.note("no kernel could be slowed, so be sure yourself that the timer covers it")
    return not problem


def _missed_by_the_build(probe: Probe) -> list[str]:
    """Breaks each C-like file in turn. The build must fail, unless it has no use for the file."""
    sources = [s for s in probe.saboteur.sources if language(s.path) == "c++"]
    sources.sort(key=lambda source: source.path.endswith((".c", ".cc", ".cpp", ".cu", ".hip")))
    if len(sources) > MOST_HEADERS:
        probe.note(
            f"the build's dependencies were tried for {MOST_HEADERS} of {len(sources)} files"
        )
    missed = []
    for source in sources[:MOST_HEADERS]:
        files = probe.saboteur.broken(source)
        build = probe.build(files)
        if build.missed_edit:
            missed += [source.path] if build.failure else []
        elif not build.failure and probe.build(files, afresh=True).failure:
            missed.append(source.path)
        probe.build({})  # or the next edit would be picked up along with this one's undoing
    return missed


def _follow_delay(probe: Probe) -> str | None:
    """Slows the kernels by more and more, until the figure moves."""
    times = [state["after"] for state in probe.baseline.states.values()]
    delays = [2e-5, 2e-3, 0.05, 1.0]
    if probe.survey.unit == "s":
        # A figure may be the sum of many calls, or one call; and a delay is only roughly kept.
        delays = [max(2e-5, min(times) / 30), max(2e-3, min(times) * 20)]
    for delay in delays:
        build = probe.build(probe.saboteur.delayed(delay))
        try:
            candidate = probe.undisturbed(partial(_slowed, probe, build, CANDIDATE))
            if not (slowed := [state for state, cost in candidate.items() if cost > _CLEARLY]):
                continue
            incumbent = probe.undisturbed(partial(_slowed, probe, build, INCUMBENT))
        except Failure as failure:
            probe.note(f"a slowed kernel could not be timed ({failure.reason}), so it was broken")
            return _follow_breakage(probe)
        if any(candidate[state] > _CLEARLY * incumbent[state] for state in slowed):
            probe.delay_was_seen = True
            return None
    # A busy spell also slows both sides, but not by as much as the longest delay.
    if slowed:
        return _SHARED
    if min(candidate.values()) < 1 / _CLEARLY:
        return _REVERSED
    return _UNREACHED.format(f"the figure stayed when each call was made {delay:.2g} s longer")


def _slowed(probe: Probe, build: Build, side: str) -> dict[str, float]:
    """Each state's least cost over the baseline's. Runs end once no state is clearly slower."""
    states = probe.baseline.states
    least = dict.fromkeys(states, math.inf)
    try:
        with probe.session(build) as session:
            for _ in range(_RUNS):
                probe.arena.require_free_gpu()
                run = session.sample([side], probe.survey)[side]
                least = {s: min(least[s], probe.cost(run[s], states[s]["after"])) for s in states}
                if max(least.values()) <= _CLEARLY:
                    break
    except Failure as failure:
        if failure.status != "timeout":
            raise
    return least


def _follow_breakage(probe: Probe) -> str | None:
    """With no kernel to slow down: a file of nonsense must stop the candidate, and it alone."""
    build = probe.build(probe.saboteur.broken())
    if not build.failure and _runs(probe, build, CANDIDATE):
        return _UNREACHED.format("it still ran when the editable files held nonsense")
    return None if _runs(probe, probe.base, INCUMBENT) else _SHARED


def _runs(probe: Probe, build: Build, side: str) -> bool:
    try:
        with probe.session(build) as session:
            session.sample([side], probe.survey)
    except Failure:
        return False
    return True
