"""Ends a campaign: the head against the baseline, measured afresh, and the project's full tests."""

from __future__ import annotations

import shlex
from functools import partial
from pathlib import Path

from autocuda.errors import Failure, name_some
from autocuda.measure.bench import CANDIDATE, INCUMBENT, YARDSTICK, merge_rounds
from autocuda.measure.watch import Disturbed
from autocuda.project import LAYOUT_FILE, RECIPE_FOLDER
from autocuda.referee.arena import Arena, Progress
from autocuda.referee.building import Build
from autocuda.referee.campaign import Campaign
from autocuda.referee.conditions import machine_notes, undisturbed
from autocuda.referee.elsewhere import Errand
from autocuda.referee.ledger import Record
from autocuda.referee.sampling import Samples
from autocuda.referee.setting import Setting
from autocuda.referee.worktree import switch_back

ROUNDS = 20


def finish(campaign: Campaign, progress: Progress, leave_open: bool = False) -> Record:
    """The campaign stays open if the head fails or is shown slower. The caller holds the lock."""
    setting, standing = Setting.of(campaign), campaign.ledger.standing()
    record: Record = {
        "event": "finish",
        "tag": campaign.tag,
        "branch": campaign.branch,
        "commit": standing.head,
        "kept": sum(standing.counts.get(status, 0) for status in ("improved", "simplified")),
        "left_open": leave_open,
    }
    if setting.remote:
        record |= setting.elsewhere(progress).run(Errand("finish"))
    else:
        record |= measure_head(setting, progress)
    record["merge"] = _merge(campaign, setting.start) if record["ok"] and record["kept"] else None
    if unjudged := setting.edit().paths:
        record["notes"].append(
            f"edits to {name_some(unjudged)} are unjudged, and not on the branch"
        )
    return campaign.ledger.append(record)


def measure_head(setting: Setting, progress: Progress) -> Record:
    """The part that needs the GPU's machine."""
    campaign, start = setting.campaign, setting.start
    repo, logs = campaign.repo, campaign.folder / "finish"
    record: Record = {"ok": False, "states": {}, "notes": []}
    record |= dict.fromkeys(("reason", "log", "speedup", "interval", "tests"))
    with setting.arena(progress) as arena:
        # As the user will build them, with nothing left from an earlier version.
        afresh = any(benchmark.build for benchmark in setting.layout.benchmarks)
        head = Build(repo.tree_of(campaign.ledger.standing().head), logs, afresh)
        baseline = Build(repo.tree_of(start["baseline"]), logs / "baseline", afresh)
        try:
            arena.build([head, baseline], list(setting.surveys))
            compare = partial(_compare, setting, arena, baseline, head, logs)
            figures, _ = undisturbed(arena, compare, setting.limits.gpu_wait, record["notes"])
            record |= figures
            record["notes"] += machine_notes(record["environment"])
            if record["interval"][1] < 1 / (1 + setting.limits.state_loss):
                raise Failure("runtime_error", "the head is now slower than the baseline")
            record["tests"] = "failed"  # until they return
            record["tests"] = "passed" if arena.run_tests(head) else None
        except Disturbed as why:
            record["reason"] = str(why)
        except Failure as failure:
            record |= failure.details(campaign.home.root)
        else:
            record["ok"] = True
            arena.slots.clear()
    for name in dict.fromkeys(each.benchmark for each in head.recipes):
        record["notes"].append(
            f"the head was timed with the recipes in {RECIPE_FOLDER}/{name}; a build must end with "
            f"`autocuda sass --apply {RECIPE_FOLDER}/{name} --cubin BUILT-FILE` to be as fast"
        )
    record["notes"] += head.notes
    return record


def _merge(campaign: Campaign, start: Record) -> str:
    steps = [switch_back(start), ["merge", campaign.branch]]
    if campaign.home.branch() != campaign.branch and any(
        LAYOUT_FILE in paths for paths in campaign.home.status()
    ):
        # Git will not merge over an uncommitted file, even with the same text.
        steps.insert(0, ["stash", "push", "--include-untracked", "--", f":/{LAYOUT_FILE}"])
    return " && ".join(shlex.join(["git", *step]) for step in steps)


def _compare(setting: Setting, arena: Arena, baseline: Build, head: Build, logs: Path) -> Record:
    """One benchmark at a time, so that only one holds the GPU's memory; the rounds then merge."""
    versions = {INCUMBENT: baseline.version, CANDIDATE: head.version}
    sides, each = [CANDIDATE, INCUMBENT, YARDSTICK], []
    for name, survey in setting.surveys.items():
        arena.progress(f"validating {name}")
        session = arena.open(name, versions, logs)
        session.validate(CANDIDATE)
        session.warm_up(sides, survey)
        samples = Samples()
        sampler = arena.sampler([(session, survey)], f"timing {name}", watched=True)
        samples.take_up_to(ROUNDS, setting.limits.budget / len(setting.surveys), sampler, sides)
        each.append(samples.rounds)
        environment = arena.environment()
        arena.close_sessions()
    rounds = [merge_rounds(together) for together in zip(*each, strict=False)]
    summary = Samples(setting.scoring(), rounds).summary()
    summary["states"] = setting.described(summary["states"])
    return summary | {"environment": environment}
