"""One of several agents' views of a campaign: its head is the version in its own worktree.

Every command works there as it does in a checkout. A verdict gets its number, and a keep its
commit on the branch, only at the end, under the lock of the whole campaign.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, replace

from autocuda.build.seed.copying import remove_tree
from autocuda.campaign.campaign import Campaign, exclusive
from autocuda.campaign.edits import require_room
from autocuda.campaign.pending import INTERRUPTED, Pending
from autocuda.campaign.versions import Node, VersionTree
from autocuda.campaign.worktree import add_agents_worktree, set_unsaved_aside
from autocuda.core.errors import Refusal
from autocuda.core.files import OWNER_ONLY, write_atomically
from autocuda.core.git import GitError
from autocuda.core.lock import FairLock
from autocuda.core.paths import AGENTS
from autocuda.records.events import AnyEvent, Judgement, Origin, TrialEvent, benchmarks_of
from autocuda.records.figures import StateFigures
from autocuda.records.ledger import Ledger, LedgerSummary
from autocuda.records.limits import KEPT
from autocuda.records.machine import Sitting
from autocuda.referee.sampling import Scoring


@dataclass(frozen=True)
class Assignment:
    iteration: int = 0
    sitting: Sitting | None = None  # its card, if that is not the campaign's own
    merges: int | None = None  # the trial whose change the working tree was given
    given: str | None = None  # the working tree as it was then
    offset: int = 0  # the ledger's length when its last trial began


class AgentCampaign(Campaign):
    def __init__(self, whole: Campaign, number: int) -> None:
        super().__init__(whole.home, whole.tag, number)
        self.whole, self.number, self.ref = whole, number, "HEAD"
        self.ledger: _AgentsLedger = _AgentsLedger(self)
        # While one agent's change is carried over and judged again, the head stands still.
        self.merge_queue = FairLock(self.common / AGENTS / ".merging")
        self.carrying = Origin()  # what the referee is carrying over, if anything
        self._patch = self.folder / "pending.patch"  # as `git gc` may prune the candidate's tree
        self._assignment = self.folder / "assignment.json"

    @classmethod
    def all_of(cls, whole: Campaign) -> list[AgentCampaign]:
        names = (path.name for path in (whole.common / AGENTS).glob("*"))
        return [cls(whole, number) for number in sorted(map(int, filter(str.isdecimal, names)))]

    @classmethod
    def placed(cls, whole: Campaign, number: int, commit: str) -> AgentCampaign:
        """With a clean worktree at that commit."""
        agent = cls(whole, number)
        if agent.is_checked_out():
            with suppress(GitError):  # if a kill has spoilt it
                set_unsaved_aside(agent)
                agent.repo.run("checkout", "--quiet", "--force", "--detach", commit)
                return agent
        agent.folder.mkdir(parents=True, exist_ok=True)
        add_agents_worktree(agent, commit)
        return cls(whole, number)

    @property
    def assignment(self) -> Assignment:
        with suppress(FileNotFoundError):
            return Assignment(**json.loads(self._assignment.read_bytes()))
        return Assignment()

    @assignment.setter
    def assignment(self, assignment: Assignment) -> None:
        write_atomically(self._assignment, json.dumps(asdict(assignment)).encode())

    def version(self) -> Node:
        """The one that its candidates are judged against."""
        if not (node := self.ledger.versions().at(self.repo.text("rev-parse", "HEAD"))):
            raise Refusal(
                f"{self.worktree} is at a commit that the referee did not make. Switch back to "
                "where it was, or end this iteration."
            )
        return node

    def move_to(self, node: Node) -> None:
        assert node.commit
        self.repo.run("checkout", "--quiet", "--force", "--detach", node.commit)

    @property
    def given(self) -> str | None:
        return self.assignment.given

    def note_restored(self, trial: TrialEvent) -> None:
        """The next trial then counts as a merge of that version, or of the one that it merged."""
        merges = trial["trial"] if "version" in trial else trial.get("merges")
        self.assignment = replace(self.assignment, merges=merges)

    def is_checked_out(self) -> bool:
        return self.repo is not self.home

    @contextmanager
    def locked(self, timeout: float = 2) -> Iterator[None]:
        with exclusive(self.repo, timeout) if self.is_checked_out() else nullcontext():
            self.recover()
            if self.is_checked_out():
                self._detach()
            yield

    def _detach(self) -> None:
        """What an agent has committed becomes its edit again, and no branch follows its HEAD."""
        versions, recent = self.ledger.versions(), ("--first-parent", "--max-count=100", "HEAD")
        commits = self.repo.text("rev-list", *recent).split()
        own = next(filter(versions.at, commits), None)
        if own and (own != commits[0] or self.repo.branch()):
            self.repo.run("update-ref", "--no-deref", "HEAD", own)

    def require_open(self) -> None:
        with self.whole.locked(timeout=math.inf):
            self.whole.require_open()

    def begin(self, pending: Pending, patch: bytes) -> None:
        assignment = self.assignment
        origin = Origin(agent_number=self.number, iteration=assignment.iteration)
        origin["parent"] = self.version().trial
        origin |= {"merges": assignment.merges} if assignment.merges else {}
        pending.origin = origin | self.carrying
        write_atomically(self._patch, patch, OWNER_ONLY)
        self.logs_of(pending.trial).mkdir(parents=True, exist_ok=True)
        if not self._pending.exists():
            self.assignment = replace(assignment, offset=self.ledger.path.stat().st_size)
        self._save(pending)

    def conclude(self, pending: Pending, verdict: Judgement) -> TrialEvent:
        with self.whole.locked(timeout=math.inf):
            record = self._record(pending, verdict)
        self._settle(pending, record)
        if self._next_head(pending, record) or (pending.revert and not record.get("interrupted")):
            self.assignment = replace(self.assignment, merges=None, given=None)
        return record

    def recover(self) -> None:
        if not self._pending.exists():
            return
        pending = Pending(**json.loads(self._pending.read_bytes()))
        self._clear_git_locks()
        with self.whole.locked(timeout=math.inf):
            since = self.ledger.trials(self.assignment.offset)
            record = next((t for t in since if t.get("agent_number") == self.number), None)
            record = record or self._record(pending, INTERRUPTED)
        self._settle(pending, record)

    def _record(self, pending: Pending, verdict: Judgement) -> TrialEvent:
        """As a trial of the whole campaign, whose lock the caller holds."""
        whole, base, tree = self.whole, pending.base, pending.tree
        assert tree
        if not self.repo.resolve(f"{tree}^{{tree}}"):
            self.repo.apply(base, self._patch.read_bytes())
        number = whole.ledger.summary().trials
        verdict = self._renumbered(verdict, pending.trial, number)
        if verdict["status"] in KEPT and (why := self._why_not_kept(base, tree)):
            verdict |= {"simplifies": True} if verdict["status"] == "simplified" else {}
            verdict |= {"status": "advanced", "reason": f"{verdict['reason']}, but {why}"}
        if verdict.get("states") and verdict["status"] not in KEPT:
            verdict["version"] = self.commit(tree, base, f"{pending.message}\n")
            self.repo.run("update-ref", f"refs/autocuda/{self.tag}/{number}", verdict["version"])
        shared = replace(pending, trial=number, seen=base, revert=False)
        whole.begin(shared, self.repo.diff(base, tree))
        return whole.conclude(shared, verdict)

    def _why_not_kept(self, base: str, tree: str) -> str | None:
        whole = self.whole
        if base != whole.ledger.summary().head:
            return "its parent is not the head"
        if not self.carrying and self.merge_queue.is_taken():
            return "another change is ahead of it in the queue for the branch"
        try:
            whole.require_open()
            require_room(whole.repo, base, tree)
        except Refusal as refusal:
            return f"it cannot go on the branch now. {refusal}".rstrip(".")
        return None

    def _renumbered(self, verdict: Judgement, provisional: int, number: int) -> Judgement:
        """Moves its logs too."""
        old, new = self.logs_of(provisional), self.trial_folder(number)
        if old.exists():
            remove_tree(new)
            new.parent.mkdir(exist_ok=True)
            old.rename(new)
        text = json.dumps(verdict).replace(f"restore {provisional}`", f"restore {number}`")
        before, after = (str(each.relative_to(self.common)) for each in (old, new))
        renumbered: Judgement = json.loads(text.replace(before, after))
        return renumbered

    def _next_head(self, pending: Pending, record: TrialEvent) -> str | None:
        """With `--no-revert` it goes on from a valid loser too, which begins a line of its own."""
        stays = not pending.revert and pending.seen == pending.tree
        if not (stays or record["status"] == "advanced"):
            return record["commit"]
        node = self.ledger.versions().nodes.get(record.get("repeats", record["trial"]))
        return node.commit if node else None

    def _settle(self, pending: Pending, record: TrialEvent) -> None:
        super()._settle(replace(pending, trial=record["trial"]), record)
        self._patch.unlink(missing_ok=True)


class _AgentsLedger(Ledger):
    def __init__(self, agent: AgentCampaign) -> None:
        super().__init__(agent.common)
        self._agent, self._versions, self._read = agent, VersionTree(), 0

    def versions(self) -> VersionTree:
        for end, record in self.since(self._read):
            self._versions.add(record)
            self._read = end
        return self._versions

    def summary(self, save: bool = False) -> LedgerSummary:
        """With the agent's own version as the head."""
        agent = self._agent
        summary, node = agent.whole.ledger.summary(), agent.version()
        head = self._versions.at(summary.head)
        assert node.commit and head
        leads, infos = self._versions.leads(node, head), benchmarks_of(summary.start).values()
        rates = Scoring.of(infos, {}).higher_is_better
        return replace(
            summary,
            head=node.commit,
            sitting=agent.assignment.sitting or summary.sitting,
            deficits=node.record["deficits"] if node.is_kept else {},
            states={
                name: _scaled(state, math.exp(leads.get(name, 0)), name in rates)
                for name, state in summary.states.items()
            },
        )

    def append(self, record: AnyEvent) -> AnyEvent:
        with self._agent.whole.locked(timeout=math.inf):
            return self._agent.whole.ledger.append(record)


def _scaled(state: StateFigures, ratio: float, is_rate: bool) -> StateFigures:
    """A state of the head's, as it is in a version with that speed-up over the head."""
    state = state | {"speedup": state["speedup"] * ratio}
    state["after"] *= ratio if is_rate else 1 / ratio
    for key in ("of_limit", "of_roofline"):
        if key in state:
            state[key] *= ratio
    return state
