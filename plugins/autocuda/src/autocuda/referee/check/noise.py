"""Times the starting version against itself, for the smallest gain and the time a trial takes."""

import math
import time
from functools import partial
from statistics import median

from autocuda.measure.bench import CANDIDATE, INCUMBENT
from autocuda.referee.building import Build
from autocuda.referee.check.probe import Probe
from autocuda.referee.limits import Limits
from autocuda.referee.sampling import Samples, looks_for, smallest_gain

ROUNDS = 16
SECONDS = 30
_BIAS = 0.02  # between two copies of one version; more than chance and code placement explain


def _against_itself(probe: Probe, twin: Build) -> tuple[Samples, float]:
    """The samples, and the seconds that a round took."""
    samples, sides, doing = Samples(), [INCUMBENT, CANDIDATE], f"{probe.name}: measuring noise"
    with probe.session(twin) as session:
        session.validate(CANDIDATE)
        session.validate_further(CANDIDATE)
        for remark in session.remarks():
            probe.note(remark)
        session.warm_up(sides, probe.survey)
        sampler = probe.arena.sampler([(session, probe.survey)], doing, watched=True)
        began = time.monotonic()
        samples.take_up_to(ROUNDS, SECONDS, sampler, sides)
        return samples, (time.monotonic() - began) / len(samples.rounds)


def measure(probe: Probe) -> None:
    samples, round_seconds = probe.undisturbed(partial(_against_itself, probe, probe.build({})))
    overall = samples.evidence().overall
    spread = overall.error * math.sqrt(len(samples.rounds))
    gain = smallest_gain(spread, looks_for(bool(probe.benchmark.paired)), Limits())
    probe.figures |= {
        "noise": spread / math.sqrt(2),
        "smallest_gain": gain,
        "round_seconds": round_seconds,
    }
    if overall.low(0.0005) > _BIAS or overall.high(0.0005) < -_BIAS:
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
    looks, baseline = looks_for(bool(probe.benchmark.paired)), probe.baseline
    fixed = (
        median(probe.build_seconds or [baseline.seconds["build"]]) + baseline.seconds["validate"]
    )
    rounds = looks.first[0], looks.first[-1] + looks.confirming[-1]
    each = probe.figures["round_seconds"]
    probe.figures["trial_seconds"] = [round(fixed + count * each, 1) for count in rounds]
