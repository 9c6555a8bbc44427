"""Proves that validation can fail, by putting wrong kernels to it."""

from __future__ import annotations

import re
from functools import partial
from typing import Literal

from autocuda.errors import Failure, name_some
from autocuda.measure.bench import CANDIDATE, INCUMBENT
from autocuda.project.sabotage.target import Harm
from autocuda.project.sources import language
from autocuda.referee.building import Build
from autocuda.referee.check.probe import Probe
from autocuda.text import decode

Outcome = Literal["caught", "passed", "inconclusive", "not possible"]
Outcomes = dict[str, Outcome]

MOST_KERNELS = 8

_CANNOT_FAIL = (
    "If the check prints its verdict and exits 0, give `validate` a `pass` or `fail` pattern. "
    "Otherwise it needs random inputs, an output that starts as NaN, and a protected reference."
)
_COMPARE_ALL = "Compare every element with an independent reference, and fail on a difference."
_GIVE_SABOTAGE = "Give the benchmark a `sabotage`: an edit that makes a value wrong."
# For each fault: the ways to make it, the hardest to see first, and what a miss usually means.
_FAULTS = {
    "no work": ([Harm.NO_WORK], _CANNOT_FAIL),
    "a wrong value": ([Harm.ONE_WRONG, Harm.ALL_WRONG], _COMPARE_ALL),
    "zeros": (
        [Harm.ZEROS],
        "The right values are zero or under the tolerance. Use random inputs and a relative bound.",
    ),
    "NaN": (
        [Harm.ONE_NAN, Harm.ALL_NAN],
        "`diff > tolerance` is false for NaN; write `!(diff <= tolerance)`.",
    ),
    "wrong after the first": ([Harm.LATER_WRONG], _COMPARE_ALL),
}


def examine(probe: Probe) -> None:
    outcomes: Outcomes = probe.figures.setdefault("sabotage", {})
    if probe.saboteur.has_kernels:
        _try_harms(probe, outcomes)
    _try_the_layouts_own(probe, outcomes)
    if "passed" in outcomes.values():
        check = probe.benchmark.check or probe.benchmark.run
        if check and re.search(r"(?<!\|)\|(?!\|)|;", re.sub(r"'.*?'|\".*?\"", "", check.command)):
            probe.note("after `|` or `;`, only the last command's exit code counts")
    elif "caught" in (outcome for fault, outcome in outcomes.items() if fault != "no work"):
        _try_each_kernel(probe)
    elif probe.saboteur.has_kernels:
        probe.problem(f"nothing shows that validation looks at the values. {_GIVE_SABOTAGE}")
    else:
        _try_blindly(probe, outcomes)


def _try_harms(probe: Probe, outcomes: Outcomes) -> None:
    passed = _harms_that_pass(probe, outcomes)
    if "passed" in outcomes.values() and probe.benchmark.build and not probe.always_afresh:
        fault = next(fault for fault in passed if outcomes[fault] == "passed")
        again = probe.build(probe.saboteur.harmed(passed[fault]), afresh=True)
        if _judge(probe, again, "a build from scratch") == "caught":
            probe.problem(
                "an edit never reaches what is validated unless the project is built from scratch. "
                "Add the dependency to the build, or make `build` rebuild everything (`make -B`)."
            )
            probe.always_afresh = True
            passed = _harms_that_pass(probe, outcomes)
    for fault, harm in passed.items():
        if outcomes[fault] == "caught":
            probe.note(f"validation passes a kernel that {harm.value}, so it only samples")
        else:
            probe.problem(f"validation passes a kernel that {harm.value}. {_FAULTS[fault][1]}")


def _harms_that_pass(probe: Probe, outcomes: Outcomes) -> dict[str, Harm]:
    """For each fault, the grossest. A fault is made grosser until it is caught."""
    passed: dict[str, Harm] = {}
    waiting = {
        fault: [(harm, files) for harm in harms if (files := probe.saboteur.harmed(harm))]
        for fault, (harms, _) in _FAULTS.items()
    }
    outcomes |= dict.fromkeys(_FAULTS, "not possible")
    while tries := {
        fault: ways.pop(0)
        for fault, ways in waiting.items()
        if ways and outcomes[fault] != "caught"
    }:
        builds = probe.build_each([files for _, files in tries.values()])
        for (fault, (harm, _)), build in zip(tries.items(), builds, strict=True):
            outcome = _judge(probe, build, f"a kernel that {harm.value}")
            if outcome == "passed":
                passed[fault] = harm
            outcomes[fault] = "passed" if fault in passed and outcome != "caught" else outcome
    return passed


def _try_the_layouts_own(probe: Probe, outcomes: Outcomes) -> None:
    for number, edit in enumerate(probe.benchmark.sabotage, 1):
        name = f"sabotage {number}"
        text = decode(probe.repo.read(probe.base.tree, edit.file) or b"")
        if edit.replace not in text:
            probe.problem(f"{name} finds no `{edit.replace}` in {edit.file}. Correct the layout.")
            continue
        build = probe.build({edit.file: text.replace(edit.replace, edit.replacement)})
        outcomes[name] = _judge(probe, build, name)
        if outcomes[name] == "passed":
            probe.problem(f"validation passes the layout's {name}. {_CANNOT_FAIL}")


def _try_each_kernel(probe: Probe) -> None:
    """One that is validated could hide another that is only timed."""
    idle, unnoticed = probe.saboteur.each_idle(), []
    if len(idle) < 2:
        return
    if len(idle) > MOST_KERNELS:
        probe.note(
            f"only {MOST_KERNELS} of its {len(idle)} kernels were tried one by one; read the check "
            f"to see that it covers {name_some(list(idle)[MOST_KERNELS:], 8)}"
        )
    names = list(idle)[:MOST_KERNELS]
    for name, build in zip(names, probe.build_each([idle[name] for name in names]), strict=True):
        if _judge(probe, build, f"an idle {name}") != "passed":
            continue
        if probe.undisturbed(partial(_is_faster, probe, build)):
            probe.problem(
                f"{name} is timed but not validated: with no work it passes, and is faster. "
                "Check its result too, or protect it."
            )
        else:
            unnoticed.append(name)
    if unnoticed:
        probe.note(f"neither the check nor the figure noticed an idle {name_some(unnoticed)}")


def _is_faster(probe: Probe, build: Build) -> bool:
    margin = 1.05 + 5 * probe.figures["noise"]
    try:
        with probe.session(build) as session:
            rounds = [session.sample([INCUMBENT, CANDIDATE], probe.survey) for _ in range(3)]
    except Failure:
        return False
    return any(
        all(probe.cost(one[INCUMBENT][state], one[CANDIDATE][state]) > margin for one in rounds)
        for state in probe.survey.states
    )


def _try_blindly(probe: Probe, outcomes: Outcomes) -> None:
    """For a language, or a style of kernel, that the saboteur does not know."""
    damage = {"emptied": probe.saboteur.emptied(), "renumbered": probe.saboteur.renumbered()}
    if any(language(source.path) == "py" for source in probe.saboteur.sources):
        del damage["emptied"]  # the failed import would pass for a finding
    for name, files in damage.items():
        if files:
            outcomes[name] = _judge(probe, probe.build(files), f"the {name} text")
    if outcomes.get("emptied") == "passed":
        probe.problem(f"validation passes with the editable text gone. {_CANNOT_FAIL}")
    elif "caught" in outcomes.values():
        probe.note(
            f"no kernel was recognised, so validation met only crude damage. {_GIVE_SABOTAGE}"
        )
    else:
        probe.problem(f"nothing shows that validation can fail. {_GIVE_SABOTAGE}")


def _judge(probe: Probe, build: Build, what: str) -> Outcome:
    """As a trial would: a timed run may do the checking too, and so may the further checks."""
    probe.arena.progress(f"{probe.name}: validating {what}")
    try:
        with probe.session(build) as session:
            session.validate(CANDIDATE)
            try:
                session.sample([CANDIDATE], probe.survey)
            except Failure as failure:
                if failure.status == "validation_error":
                    raise
            session.validate_further(CANDIDATE)
    except Failure as failure:
        if failure.status == "validation_error":
            return "caught"
        probe.note(f"{what} proves nothing, as {failure.reason}")
        return "inconclusive"
    return "passed"
