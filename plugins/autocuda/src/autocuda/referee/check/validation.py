"""Proves that validation can fail, by putting wrong kernels to it."""

from __future__ import annotations

from typing import Literal

from autocuda.errors import Failure
from autocuda.measure.bench import CANDIDATE
from autocuda.project.sabotage.target import Harm
from autocuda.referee.building import Build
from autocuda.referee.check.probe import Probe
from autocuda.text import decode

Outcome = Literal["caught", "passed", "inconclusive", "not possible"]

# For each fault: the ways to make it, the hardest to see first, and what a miss usually means.
_FAULTS = {
    "no work": (
        [Harm.NO_WORK],
        "If the check prints its verdict and exits 0, give `validate` a `pass` or `fail` pattern. "
        "Otherwise it needs random inputs, an output that starts as NaN, and a reference.",
    ),
    "a wrong value": (
        [Harm.ONE_WRONG, Harm.ALL_WRONG],
        "Compare every element with an independent reference, and fail on a difference.",
    ),
    "zeros": (
        [Harm.ZEROS],
        "The right values are zero or under the tolerance. Use random inputs and a relative bound.",
    ),
    "NaN": (
        [Harm.ONE_NAN, Harm.ALL_NAN],
        "`diff > tolerance` is false for NaN; write `!(diff <= tolerance)`.",
    ),
}


def examine(probe: Probe) -> None:
    outcomes: dict[str, Outcome] = probe.figures.setdefault("sabotage", {})
    passed: dict[str, Harm] = {}
    waiting = {
        fault: [(harm, files) for harm in harms if (files := probe.saboteur.harmed(harm))]
        for fault, (harms, _) in _FAULTS.items()
    }
    outcomes |= dict.fromkeys(_FAULTS if probe.saboteur.has_kernels else (), "not possible")
    while tries := {
        f: ways.pop(0) for f, ways in waiting.items() if ways and outcomes[f] != "caught"
    }:
        builds = probe.build_each([files for _, files in tries.values()])
        for (fault, (harm, _)), build in zip(tries.items(), builds, strict=True):
            outcomes[fault] = _judge(probe, build, f"a kernel that {harm.value}")
            if outcomes[fault] == "passed":
                passed[fault] = harm
    for fault, harm in passed.items():
        if outcomes[fault] == "caught":
            probe.note(f"validation passes a kernel that {harm.value}, so it only samples")
        else:
            outcomes[fault] = "passed"
            probe.problem(f"validation passes a kernel that {harm.value}. {_FAULTS[fault][1]}")
    for number, edit in enumerate(probe.benchmark.sabotage, 1):
        name, text = (
            f"sabotage {number}",
            decode(probe.repo.read(probe.base.tree, edit.file) or b""),
        )
        if edit.replace not in text:
            probe.problem(f"{name} finds no `{edit.replace}` in {edit.file}. Correct the layout.")
            continue
        files = {edit.file: text.replace(edit.replace, edit.replacement)}
        outcomes[name] = _judge(probe, probe.build(files), name)
        if outcomes[name] == "passed":
            probe.problem(f"validation passes the layout's {name}. {_FAULTS['no work'][1]}")
    if not {"caught", "passed"} & set(outcomes.values()):
        _try_blindly(probe, outcomes)


def _try_blindly(probe: Probe, outcomes: dict[str, Outcome]) -> None:
    """For a language, or a style of kernel, that the saboteur does not know."""
    advice = "Give the benchmark a `sabotage`: an edit that makes the result wrong."
    damage = {"emptied": probe.saboteur.emptied(), "renumbered": probe.saboteur.renumbered()}
    for name, files in damage.items():
        if files:
            outcomes[name] = _judge(probe, probe.build(files), f"the {name} text")
    if outcomes.get("emptied") == "passed":
        probe.problem(f"validation passes with the editable text gone. {_FAULTS['no work'][1]}")
    elif "caught" in outcomes.values():
        probe.note(f"no kernel was recognised, so validation met only crude damage. {advice}")
    else:
        probe.problem(f"nothing shows that validation can fail. {advice}")


def _judge(probe: Probe, build: Build, what: str) -> Outcome:
    """As a trial would: a timed run may do the checking too."""
    probe.arena.progress(f"{probe.name}: validating {what}")
    try:
        with probe.session(build) as session:
            session.validate(CANDIDATE)
            try:
                session.sample([CANDIDATE], probe.survey)
            except Failure as failure:
                if failure.status == "validation_error":
                    raise
    except Failure as failure:
        if failure.status == "validation_error":
            return "caught"
        probe.note(f"{what} proves nothing, as {failure.reason}")
        return "inconclusive"
    return "passed"
