"""Ends a campaign by proving what a merge of it would give."""

from __future__ import annotations

from dataclasses import dataclass, replace

from autocuda.benches.kinds import needs_gpu
from autocuda.build import untracked_inputs
from autocuda.build.builder import Build
from autocuda.build.seed.copying import remove_tree
from autocuda.campaign.campaign import Campaign
from autocuda.campaign.caveats import caveats_of, declarations
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.jobs import Workspace, executor_of
from autocuda.campaign.merging import Merge, merge_command, plan_merge
from autocuda.campaign.offer import offer_of
from autocuda.campaign.proof import BrokenBefore, Proof
from autocuda.campaign.recheck import validation_problems
from autocuda.campaign.untracked import Use, named_files, require_no_new_need
from autocuda.campaign.versions import VersionTree
from autocuda.core.errors import Failure, Refusal, name_some
from autocuda.core.paths import LAYOUT_FILE
from autocuda.core.progress import Progress
from autocuda.executors.job import Job
from autocuda.executors.sync import UPLOAD_FOLDER
from autocuda.gpu.watch import Disturbed
from autocuda.project.layout import Layout, parse_layout
from autocuda.records.events import FinishEvent, ProofFindings
from autocuda.records.figures import MaybeTimed, speedup_and_bounds
from autocuda.records.limits import Limits
from autocuda.records.results import FinishResult
from autocuda.referee.runner import BenchRunner


def finish(
    campaign: Campaign, progress: Progress, leave_open: bool = False, is_quick: bool = False
) -> FinishResult:
    """The campaign stays open unless the merge is proven. The caller holds the lock."""
    config = CampaignConfig.of(campaign)
    record = _attempt(config, progress, leave_open, is_quick)
    if unjudged := config.edit().paths:
        record["notes"].append(
            f"edits to {name_some(unjudged)} are unjudged, and not on the branch"
        )
    untaken = VersionTree.of(campaign.ledger.records()).untaken()
    if late := [str(node.trial) for node in untaken if not node.is_rival]:
        record["notes"].append(
            "these trials were faster than their parents, but are not on the branch: "
            f"{name_some(late)}; `autocuda restore N` or a run with --agents takes one up"
        )
    return as_it_stands(campaign, campaign.ledger.append(record))


def as_it_stands(campaign: Campaign, record: FinishEvent) -> FinishResult:
    """The head's last finish, for showing: a branch may have moved since it was written."""
    summary = campaign.ledger.summary()
    offer, caveats = offer_of(campaign, summary), caveats_of(campaign.home, summary)
    return {
        **record,
        "merge": offer.merge,
        "advice": offer.advice,
        "next": str(offer),
        "caveats": caveats,
    }


def _attempt(
    config: CampaignConfig, progress: Progress, leave_open: bool, is_quick: bool
) -> FinishEvent:
    campaign, summary = config.campaign, config.campaign.ledger.summary()
    unproven: FinishEvent = {
        "event": "finish",
        "tag": campaign.tag,
        "branch": campaign.branch,
        "commit": summary.head,
        "kept": sum(summary.counts.get(status, 0) for status in ("improved", "simplified")),
        "left_open": leave_open,
        "reason": None,
        "log": None,
        "speedup": None,
        "interval": None,
        "tests": None,
        "merge": None,
        "onto": None,
        "ok": False,
        "states": {},
        "notes": [],
    }
    try:
        merge = plan_merge(campaign.repo, config.start, summary.head)
        unproven |= {"onto": merge.onto, "against": merge.name, "merged": merge.done}
        found = _prove(config, merge, leave_open, is_quick, progress)
    except Failure as failure:
        log = failure.details(campaign.home.root)["log"]
        return {**unproven, "reason": failure.reason, "log": log}
    if found.get("ok"):
        Workspace(campaign, progress, config).clear_builds(for_good=not leave_open)
    caveats = found["caveats"] + [
        f"the kept edits name {path}, which another machine may lack"
        for path in named_files(campaign.repo, merge)
        if not path.is_relative_to(campaign.home.root)
    ]
    data = untracked_inputs.fingerprint(campaign.home, found.get("data", []), [], {})
    record: FinishEvent = {**unproven, **found, "caveats": caveats, "data": data}
    if not record["ok"] or not record["kept"] or merge.done:
        return record
    command = merge_command(campaign, config.start)
    return {**record, "merge": command, "gains": _shows_a_gain(record, config.limits)}


@dataclass(frozen=True)
class FinishJob(Job[Workspace, ProofFindings]):
    output_folder = "finish"

    merge: Merge
    untracked: list[str]
    leave_open: bool
    is_quick: bool

    def trees(self) -> list[str]:
        return [self.merge.before, self.merge.after]

    def run(self, workspace: Workspace) -> ProofFindings:
        record = _prove_merge(workspace.config(), self, workspace.progress)
        if record.get("ok"):
            workspace.clear_builds(for_good=not self.leave_open)
        return record


def _prove_merge(config: CampaignConfig, job: FinishJob, progress: Progress) -> ProofFindings:
    """It builds in slots that no trial has used."""
    merge, untracked = job.merge, job.untracked
    campaign, logs = config.campaign, config.campaign.folder / "finish"
    layout = _layout_of(campaign, merge)
    caveats = declarations(layout)
    found: ProofFindings = {"caveats": caveats}
    if not config.sitting["gpu"]:
        layout = _without_gpu_benchmarks(layout, config, caveats)
    scratch = Campaign(campaign.home, f"{campaign.tag}/.slots/merge")
    start = config.start | {"baseline": merge.before}  # which a sanitizer's finding is tried on
    tracked = list(campaign.repo.entries(merge.after))
    start["untracked"] = untracked + untracked_inputs.apart_from(layout.inputs, untracked + tracked)
    config = replace(config, campaign=scratch, layout=layout, start=start)
    for folder in (scratch.folder, logs):
        remove_tree(folder)
    try:
        with config.runner(progress) as runner:
            runner.slots.declare(layout.inputs)
            runner.original.version = merge.before  # whose results may have changed since the start
            before = Build(merge.before, logs / "baseline", patched=False)
            after = Build(merge.after, logs, patched=False)
            proof = Proof(config, runner, merge, before, after, job.is_quick)
            try:
                _run(runner, proof, config, merge)
            finally:
                found = {**found, **proof.found, "caveats": caveats + proof.found["caveats"]}
    except Disturbed as why:
        return {**found, "reason": str(why)}
    except Failure as failure:
        log, broken = failure.details(campaign.home.root)["log"], isinstance(failure, BrokenBefore)
        return {**found, "reason": failure.reason, "log": log, "broken_before": broken}
    finally:
        remove_tree(scratch.folder)
    return {**found, "ok": True}


def _run(runner: BenchRunner, proof: Proof, config: CampaignConfig, merge: Merge) -> None:
    root = config.campaign.home.root
    named = named_files(config.campaign.repo, merge)
    use = Use(runner.slots, [path for path in named if path.is_relative_to(root)])
    proof.after.on_checkout = use.watch
    try:
        proof.run()
    finally:
        use.close()
        proof.after.on_checkout = None
    data = proof.found["data"] = sorted(n for n in use.read - use.unsure if (root / n).is_file())
    if merge.onto and not merge.done and (data or merge.has_moved):
        _require_sound_validation(runner, proof, config, merge)
    require_no_new_need(runner, proof, use, config.limits.state_loss)


def _require_sound_validation(
    runner: BenchRunner, proof: Proof, config: CampaignConfig, merge: Merge
) -> None:
    if config.start.get("unchecked", True):  # nor did 0.6.0 run `check` at the start
        return
    for benchmark in proof.own:
        if problems := validation_problems(runner, benchmark, proof.before):
            reason = f"`autocuda check` now fails on {merge.name}, so nothing is proven"
            raise BrokenBefore("validation_error", f"{reason}: {problems[0]}")


def _shows_a_gain(record: FinishEvent, limits: Limits) -> bool:
    """As a trial would have it: overall, or in one state with no loss overall."""

    def shown(figures: MaybeTimed, least: float) -> bool:
        speedup, low, _ = speedup_and_bounds(figures)
        return low > 1 and speedup >= 1 + least

    in_a_state = any(shown(state, limits.state_gain) for state in record["states"].values())
    return shown(record, limits.min_gain) or (in_a_state and speedup_and_bounds(record)[0] >= 1)


def _prove(
    config: CampaignConfig, merge: Merge, leave_open: bool, is_quick: bool, progress: Progress
) -> ProofFindings:
    """With the user's untracked files as they now are, since those are what a merge will meet."""
    home, start = config.campaign.home, config.start
    untracked = untracked_inputs.untracked_by_now(home, start["untracked"])
    inputs = _layout_of(config.campaign, merge).inputs
    new = [name for name in inputs if name not in start["fingerprints"]]
    prints = start["fingerprints"] | untracked_inputs.fingerprint(home, new, [], {})
    remove_tree(config.campaign.folder / UPLOAD_FOLDER)
    sources = start | {"fingerprints": prints, "untracked": untracked}
    return executor_of(config, progress, sources=sources).run(
        FinishJob(merge, untracked, leave_open, is_quick)
    )


def _layout_of(campaign: Campaign, merge: Merge) -> Layout:
    """No trial may edit it, so it is the user's own, as it now is."""
    try:
        return parse_layout(campaign.layout_in(merge.after))
    except Refusal as why:
        reason = f"the merged {LAYOUT_FILE} is missing or wrong; mend it on {merge.name}: {why}"
        raise Failure("runtime_error", reason) from None


def _without_gpu_benchmarks(layout: Layout, config: CampaignConfig, caveats: list[str]) -> Layout:
    unfit = [b.name for b in layout.benchmarks if needs_gpu(b) and b.name not in config.infos]
    caveats += [f"{name} is not proven, as it needs a GPU" for name in unfit]
    return layout.select([b.name for b in layout.benchmarks if b.name not in unfit])
