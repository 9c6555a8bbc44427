"""Tries an edit to one kernel or module on its capture, so that only a winner costs whole runs."""

from __future__ import annotations

from autocuda.benches.capture import CaptureSession
from autocuda.benches.capture.store import Capture
from autocuda.build.builder import Build
from autocuda.build.capture_choice import capture_for_edit
from autocuda.core.errors import Failure
from autocuda.core.figures import quantities
from autocuda.records.samples import CANDIDATE, INCUMBENT
from autocuda.records.verdict import Verdict
from autocuda.referee.rules import Decision, Rules
from autocuda.referee.runner import BenchRunner
from autocuda.referee.sampling import PAIRED_CHECKPOINTS, SequentialTest


def screen(
    captures: list[Capture],
    is_named: bool,
    base: Build,
    candidate: Build,
    runner: BenchRunner,
    verdict: Verdict,
) -> Decision | None:
    """The decision against the candidate, or None if whole runs must judge it. Raises Failure."""
    assert verdict.binary
    trees, has_new_code = (base.tree, candidate.tree), bool(verdict.binary["changed"])
    repo, layout = runner.repo, runner.layout
    if not (
        capture := captures[0]
        if is_named
        else capture_for_edit(captures, repo, layout, trees, verdict.binary)
    ):
        return None
    on_it = f"on the capture of {capture.kernel}"
    runner.progress(f"judging it {on_it}")
    sides = {INCUMBENT: base.version, CANDIDATE: candidate.version}
    session = runner.open_capture(capture, sides, candidate.logs)
    try:
        if isinstance(session, CaptureSession) and (
            why := session.why_it_cannot_judge(has_new_code)
        ):
            verdict.notes.append(f"it was not judged {on_it}, as {why}")
            return None
        session.validate(CANDIDATE)
        session.warm_up([CANDIDATE, INCUMBENT], capture.info)
        sampler = runner.sampler([(session, capture.info)], "measuring", watched=True)
        test = SequentialTest(Rules(runner.limits), PAIRED_CHECKPOINTS.up_to(48))
        with runner.shell.machine.timing():
            decision = test.run(sampler, lambda: sampler)
    except Failure as failure:
        raise Failure(failure.status, f"{on_it}, {failure.reason}", failure.log) from None
    finally:
        runner.close_sessions(wait=False)
    states = test.stages[-1].summary()["states"].values()
    before, after = quantities(
        [sum(e["before"] for e in states), sum(e["after"] for e in states)], "s"
    )
    if not decision.is_keep:
        verdict.notes.append("`trial --measure` judges an edit by whole runs alone")
        return Decision(decision.status, f"{on_it}, {decision.reason} ({before} to {after})")
    verdict.notes.append(f"{on_it}, a launch went from {before} to {after}")
    return None
