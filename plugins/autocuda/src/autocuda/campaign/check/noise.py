"""Times the starting version against itself, for the smallest gain and the time a trial takes."""

import math
import time
from collections.abc import Callable
from functools import partial
from statistics import median

from autocuda.benches.bench import Session
from autocuda.build.builder import Build
from autocuda.campaign.check.probe import Probe
from autocuda.records.limits import Limits
from autocuda.records.samples import CANDIDATE, INCUMBENT
from autocuda.referee.estimate import Evidence
from autocuda.referee.sampling import Samples, Scoring, checkpoints_for, smallest_gain

ROUNDS = 16
PAIRED_SECONDS, WHOLE_RUN_SECONDS = 1.5, 10
ALPHA = 0.005
REPEATS = 3  # sessions that must all show a difference, so that noise is never taken for one
_BIAS = 0.02  # between two copies of one version; more than chance and code placement explain


def _sample(probe: Probe, session: Session) -> Samples:
    rates = probe.info.states if probe.info.better == "higher" else ()
    samples, sides = Samples(Scoring(frozenset(rates))), [INCUMBENT, CANDIDATE]
    session.warm_up(sides, probe.info)
    doing = f"{probe.name}: comparing two versions"
    sampler = probe.runner.sampler([(session, probe.info)], doing, watched=True)
    seconds = PAIRED_SECONDS if probe.can.cheap_samples else WHOLE_RUN_SECONDS
    began = time.monotonic()
    samples.take_up_to(ROUNDS, seconds, sampler, sides)
    probe.figures.setdefault("round_seconds", (time.monotonic() - began) / len(samples.rounds))
    return samples


def always_shows(
    probe: Probe, build: Build, differs: Callable[[Evidence], bool], times: int = REPEATS
) -> bool:
    """Whether each of so many sessions finds this difference between a build and the baseline."""
    sample = partial(_sample, probe)
    return all(differs(probe.measure(build, sample).evidence()) for _ in range(times))


def _against_itself(probe: Probe, session: Session) -> tuple[Samples, list[str]]:
    """A second copy must pass, or every sabotage would seem caught."""
    session.validate(CANDIDATE)
    session.validate_further(CANDIDATE, families=False)  # the baseline has met those
    return _sample(probe, session), session.remarks()


def measure(probe: Probe) -> None:
    twin = probe.build({})
    samples, remarks = probe.measure(twin, partial(_against_itself, probe))
    for remark in remarks:
        probe.note(remark)
    # A busy spell may have slowed the baseline's few samples.
    for state, value in samples.typical(INCUMBENT).items():
        if probe.cost(value, probe.usual[state]) < 1:
            probe.usual[state] = value
    evidence = samples.evidence()
    overall = evidence.overall
    spread = overall.error * math.sqrt(len(samples.rounds))
    gain = smallest_gain(spread, checkpoints_for(probe.can.cheap_samples), Limits())
    probe.figures |= {"noise": spread / math.sqrt(2), "smallest_gain": gain}

    def is_biased(found: Evidence) -> bool:
        if overall.gain > 0:
            return found.overall.low(ALPHA) > _BIAS
        return found.overall.high(ALPHA) < -_BIAS

    if is_biased(evidence) and always_shows(probe, twin, is_biased, REPEATS - 1):
        probe.problem(
            f"two copies of the same version differ by {abs(math.expm1(overall.gain)):.1%}, so "
            "something other than the code sets the figure: the folder's name, or an earlier run."
        )
    if gain > 0.05:
        probe.note(
            f"gains under {gain:.0%} may be missed. Quieten the machine, or begin with `autocuda "
            "start --max-pairs 240`, which about halves that for whole runs. More calls in a run "
            "help only if the load on the machine is steady"
        )


def estimate_trial(probe: Probe) -> None:
    """From a clear loss, which ends at the first look, to a gain that takes every sample."""
    checkpoints = checkpoints_for(probe.can.cheap_samples)
    fixed = median(probe.build_seconds or [probe.first_build_seconds]) + probe.seconds["validate"]
    rounds = checkpoints.first[0], checkpoints.first[-1] + checkpoints.confirming[-1]
    each = probe.figures["round_seconds"]
    probe.figures["trial_seconds"] = [round(fixed + count * each, 1) for count in rounds]
