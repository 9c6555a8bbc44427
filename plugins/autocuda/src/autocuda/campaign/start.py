"""Starts a campaign: proves the baseline first, and only then touches the repository."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timezone
from pathlib import Path

from autocuda.campaign.campaign import Campaign, exclusive
from autocuda.campaign.caveats import declarations
from autocuda.campaign.check import watching_the_working_tree
from autocuda.campaign.check.passes import Passes
from autocuda.campaign.config import bandwidth_notes
from autocuda.campaign.edits import read_edit
from autocuda.campaign.folders import prepare_folder, remove_folder
from autocuda.campaign.jobs import Subject, executor_before_start
from autocuda.campaign.layout_checks import mismatches, read_layout
from autocuda.campaign.pending import Pending, trial_record
from autocuda.campaign.private_layout import why_private
from autocuda.campaign.secret_checks import require_none_in_names
from autocuda.campaign.start_baseline import BaselineJob, BaselineResult
from autocuda.core.errors import Failure, Refusal, name_some
from autocuda.core.git import Repository
from autocuda.core.paths import LAYOUT_FILE
from autocuda.core.progress import Progress
from autocuda.executors.target import names_a_card, remote_of
from autocuda.project.layout import Layout, parse_layout
from autocuda.records.events import LayoutPin, SlotSources, StartEvent, TrialEvent
from autocuda.records.figures import States
from autocuda.records.limits import Limits
from autocuda.records.stamp import Stamp
from autocuda.referee.sampling import WHOLE_RUN_CHECKPOINTS


@dataclass
class StartRequest:
    tag: str | None = None
    benchmarks: list[str] = field(default_factory=list)
    axes: dict[str, list[str]] = field(default_factory=dict)
    gpu: str | None = None
    limits: Limits = field(default_factory=Limits)
    budget: float | None = None  # by default, enough for every planned round
    dry_run: bool = False
    check_out: bool = True  # whether the user's checkout moves to the new branch
    unchecked: bool = False  # whether to start without `check`
    is_quick: bool = False  # whether a model's yardstick waits for `finish`
    require: Callable[[States], None] | None = None  # may refuse, given the baseline's states


def start(
    repo: Repository, request: StartRequest, progress: Progress
) -> tuple[Campaign, TrialEvent]:
    """Returns the campaign and its baseline's record."""
    with exclusive(repo):
        campaign = _new_campaign(repo, request)
        text = read_layout(repo.root)
        layout = parse_layout(text).select(request.benchmarks)
        shutil.rmtree(campaign.folder, ignore_errors=True)  # what a killed start left
        try:
            opening, baseline = _prove_baseline(campaign, text, layout, request, progress)
            if request.require:
                request.require(baseline["states"])
            if request.dry_run:
                return campaign, baseline | {"commit": None}
            require_none_in_names(campaign.secrets, opening)
            campaign.env_files.save()
            campaign.ledger.create(opening, baseline)
        except Failure as failure:
            raise _as_refusal(failure) from None
        finally:
            if not campaign.ledger.path.exists():
                remove_folder(campaign)
        if request.check_out:
            enter_branch(campaign, opening["baseline"])
        else:
            repo.run("update-ref", "-m", "autocuda: start", campaign.ref, opening["baseline"])
        return campaign, campaign.trial(0)


def enter_branch(campaign: Campaign, baseline: str) -> None:
    """The baseline differs from HEAD by the layout at most, so no file needs to change."""
    campaign.repo.run("update-ref", "-m", "autocuda: start", campaign.ref, baseline)
    campaign.repo.unstage([LAYOUT_FILE], ["HEAD"], baseline)
    campaign.repo.run("symbolic-ref", "-m", "autocuda: start", "HEAD", campaign.ref)


def tag_for(request: StartRequest) -> str:
    tag = request.tag
    if tag is None:
        tag = datetime.now(timezone.utc).strftime("%Y%m%d-%H%M%S")
        tag += "-dry-run" if request.dry_run else ""
    if not re.fullmatch(r"\w[\w.-]{0,79}", tag) or re.search(r"\.\.|\.(lock)?$", tag):
        raise Refusal(f"{tag!r} cannot name a branch. Use up to 80 letters, digits, - and _.")
    return tag


def _new_campaign(repo: Repository, request: StartRequest) -> Campaign:
    tag = tag_for(request)
    if repo.resolve("HEAD") is None:
        raise Refusal("This repository has no commit yet. Commit the project first.")
    for marker in ("MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply", "index.lock"):
        if (repo.git_dir / marker).exists():
            raise Refusal(f"A git operation is under way ({marker}). Finish or abort it first.")
    if not request.dry_run and (current := Campaign.current(repo)):
        current.recover()
        if not current.ledger.summary().finished:
            raise Refusal(
                f"The campaign {current.tag} is open. Go on with `autocuda trial`, or end it with "
                "`autocuda finish`, or check out another branch."
            )
    campaign = Campaign(repo, tag)
    if repo.resolve("refs/heads/experiment"):
        raise Refusal(f"A branch named experiment is in the way of {campaign.branch}. Rename it.")
    if campaign.ledger.path.exists():
        raise Refusal(
            f"The campaign {tag} exists. Run `autocuda resume {tag}`, or use another --tag."
        )
    if repo.resolve(campaign.ref):
        raise Refusal(f"The branch {campaign.branch} exists. Use another --tag.")
    if os.path.lexists(campaign.folder) and not _is_from_a_killed_start(campaign):
        raise Refusal(f"{campaign.folder} exists and is no campaign. Use another --tag.")
    return campaign


def _is_from_a_killed_start(campaign: Campaign) -> bool:
    """A campaign that has only lost its ledger still has patches, and saved files."""
    folder, first = campaign.folder, campaign.trial_folder(0)
    if not (folder / ".slots").is_dir() or campaign.worktree.exists():
        return False
    entries = {*folder.glob("[!.]*"), *first.parent.glob("*")}
    return entries <= {first, first.parent, folder / "opened.json", folder / "outputs.json"}


def _prove_baseline(
    campaign: Campaign, text: bytes, layout: Layout, request: StartRequest, progress: Progress
) -> tuple[StartEvent, TrialEvent]:
    repo, remote = campaign.repo, remote_of(request.gpu)
    base = repo.text("rev-parse", "HEAD")
    edited = _users_edits(repo, layout)
    private = why_private(repo, text, campaign.secrets)
    tree = repo.snapshot(base, [] if private else [LAYOUT_FILE])
    branch = repo.branch()
    sources: SlotSources = {
        "unchecked": request.unchecked,
        **prepare_folder(campaign, layout, base),
    }
    proof = _measure_and_check(campaign, text, tree, sources, request, progress)
    baseline = proof.baseline
    rounds = (
        request.limits.max_pairs
        or WHOLE_RUN_CHECKPOINTS.first[-1] + WHOLE_RUN_CHECKPOINTS.confirming[-1]
    )
    ample = round(max(request.limits.budget, 2 * rounds * baseline.round_seconds))
    commit = base
    if tree != repo.tree_of(base):
        commit = repo.commit(tree, base, "Describe the project's layout for autocuda\n")
    pin: LayoutPin = {"private_layout": campaign.private_layout.save(text)} if private else {}
    if private:
        baseline.notes.append(f"{LAYOUT_FILE} is not committed, as {private}")
    if edited:
        baseline.notes.append(f"builds leave out your uncommitted edits to {name_some(edited)}")
    record: StartEvent = {
        **Stamp(),
        "event": "start",
        "tag": campaign.tag,
        "from_branch": branch,
        "axes": request.axes,
        **sources,
        **pin,
        "side_effects": sorted({*baseline.side_effects, *baseline.written}),
        "weights": layout.weights({name: s.states for name, s in baseline.infos.items()}),
        "baseline": commit,
        "declared": declarations(layout.select(list(baseline.infos))),
        "limits": asdict(replace(request.limits, budget=request.budget or ample)),
        "benchmarks": {name: asdict(info) for name, info in baseline.infos.items()},
        "sitting": {
            "gpu": proof.card,
            "remote": remote,
            "edited": edited,
            "any_card": not names_a_card(request.gpu),
        },
    }
    pending = Pending(0, "baseline", base, [], tree, revert=False)
    verdict, card_limits = baseline.verdict(commit), proof.card["limits"] if proof.card else None
    verdict["notes"] += bandwidth_notes(baseline.states, baseline.infos, card_limits)
    return record, trial_record(pending, verdict)


def _measure_and_check(
    campaign: Campaign,
    text: bytes,
    tree: str,
    sources: SlotSources,
    request: StartRequest,
    progress: Progress,
) -> BaselineResult:
    """Runs `check` too for each benchmark that has not passed it as the campaign will have it."""
    names = [each.name for each in parse_layout(text).select(request.benchmarks).benchmarks]

    def measure(to_check: list[str]) -> BaselineResult:
        executor = executor_before_start(campaign, sources, request.gpu, progress)
        subject = Subject(tree, os.fsdecode(text), names, sources, executor.card)
        job = BaselineJob(
            subject, request.axes, request.limits, request.dry_run, to_check, request.is_quick
        )
        result = executor.run(job)
        result.baseline.notes += executor.notes + result.findings.notes
        return result

    if request.unchecked or request.dry_run:
        return measure([])
    passes = Passes(campaign.repo, tree, sources, request.gpu)
    if not (to_check := [name for name in names if name not in passes]):
        return measure([])
    with watching_the_working_tree(campaign.repo) as problems:
        result = measure(to_check)
    if problems := result.findings.problems + problems:
        raise Refusal(
            "`autocuda check` fails, so no verdict could be trusted.\n"
            + "".join(f"problem: {problem}\n" for problem in problems)
            + "Mend that and commit; `autocuda check` shows more. To go on regardless, the user "
            "may run `autocuda start --unchecked`."
        )
    if not request.axes:  # which leave states unchecked
        passes.record(to_check, passed=True)
    return result


def _users_edits(repo: Repository, layout: Layout) -> list[str]:
    """Refuses what would make the baseline unclear, and returns the edits that may stay."""
    edit = read_edit(repo, layout)
    if edit.paths:
        raise Refusal(
            f"There are uncommitted edits to editable files: {name_some(edit.paths)}. Commit or "
            "stash them, so that the baseline is a commit."
        )
    if mistakes := mismatches(repo, "HEAD", layout):
        raise Refusal("\n".join(mistakes))
    return [path for path in edit.protected if path != LAYOUT_FILE]


def _as_refusal(failure: Failure) -> Refusal:
    """The campaign's folder is about to go, so the log moves out of it."""
    where = ""
    if failure.log and failure.log.exists():
        kept = Path(tempfile.mkdtemp(prefix="autocuda-")) / failure.log.name
        where = f"\nFull log: {shutil.copy(failure.log, kept)}"
    return Refusal(
        f"The starting version fails ({failure.status}): {failure.reason}\nCommands run in a copy "
        f"of the last commit. Mend the project and commit, or correct {LAYOUT_FILE}. If the "
        f"machine may be at fault, run `autocuda doctor`.{where}"
    )
