"""This side of a campaign whose jobs run on another machine. Commits and the ledger stay here."""

from __future__ import annotations

import os
from dataclasses import asdict
from typing import Any

from autocuda.campaign.campaign import Campaign
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.mirror import mirrors_git_dir
from autocuda.campaign.pending import Pending
from autocuda.core.errors import Refusal
from autocuda.core.paths import CHECK_LOGS
from autocuda.core.progress import Progress
from autocuda.executors.job import Job
from autocuda.executors.link import Handler, Link
from autocuda.executors.remote import SshExecutor
from autocuda.executors.sync import Sync
from autocuda.executors.wire import Message
from autocuda.records.events import Event, SlotSources, TrialEvent, has_started
from autocuda.records.limits import GAINS, Limits
from autocuda.referee.edit_rules import broken_rule


def connect(
    remote: str,
    campaign: Campaign,
    sources: SlotSources,
    config: CampaignConfig | None,
    progress: Progress,
) -> SshExecutor[Any]:
    """The caller holds the campaign's lock. `config` is None until the campaign has started."""
    if config:
        config.require_inputs_unchanged()
    wait = config.limits.gpu_wait if config else Limits.gpu_wait
    link = Link(remote, progress, wait, settled=bool(config and config.remote == remote))
    return SshExecutor(link, MirroredProject(link, campaign, sources, config))


class MirroredProject:
    """Answers a worker's `Mirror`."""

    def __init__(
        self, link: Link, campaign: Campaign, sources: SlotSources, config: CampaignConfig | None
    ) -> None:
        self._link, self._campaign, self._repo = link, campaign, campaign.repo
        self._sources, self._config = sources, config
        self._sync = Sync(link.ssh, campaign.home, campaign.common, sources)
        self._pending: Pending | None = None
        self.notes, self.trials = self._sync.notes, list[TrialEvent]()
        self.handlers: dict[str, Handler] = {
            "sync": self._send_files,
            "collect": self._collect,
            "begin": self._begin,
            "conclude": self._conclude,
            "append": self._append,
        }

    def describe(self, job: Job[Any, Any]) -> Message:
        repo, campaign = self._repo, self._campaign
        summary = campaign.ledger.summary() if self._config else None
        began = self._sources["from_commit"]
        head = summary.head if summary else began
        private = summary and summary.start.get("private_layout")
        names = dict.fromkeys(
            [head, began, self._sources["baseline"] if has_started(self._sources) else began]
        )
        commits = [os.fsdecode(repo.run("cat-file", "commit", name)) for name in names]
        self._job = job
        self._trees = [*job.trees(), *(commit.split(maxsplit=2)[1] for commit in commits)]
        return {
            "mirror": self._sync.mirror,
            "tag": campaign.tag,
            "agent_number": campaign.agent_number,
            "root": str(campaign.home.root),
            "git_dir": str(repo.git_dir),
            "summary": summary and asdict(summary),
            "head": head,
            "private_layout": os.fsdecode(campaign.layout_in(head)) if private else None,
            "commits": commits,
            "trees": self._trees,
            "extras": f"{campaign.tag}-{self._sync.upload_date}",
            "inputs": list(self._sources["fingerprints"]),
        }

    def connection_lost(self) -> None:
        self._campaign.withdraw()

    def advice(self) -> str:
        if not self._config:
            return ""
        judged = " `autocuda log` has the verdicts that came first." if self.trials else ""
        return f"{judged} `autocuda resume {self._campaign.tag} --gpu G` moves the campaign."

    def _send_files(self, asked: Message, _: bytes) -> tuple[None, bytes]:
        if asked["extras"]:
            self._sync.send_untracked()
        return None, self._sync.pack(self._trees, asked["trees"])

    def _collect(self, asked: Message, _: bytes) -> tuple[None, bytes]:
        if asked["check_logs"]:
            git_dir = f"{self._sync.mirror}/{mirrors_git_dir(self._campaign.agent_number)}"
            there, here = f"{git_dir}/{CHECK_LOGS}", self._repo.git_dir / CHECK_LOGS
            self._link.ssh.pull(there, here, "--delete")
        if folder := self._job.output_folder:
            self._sync.download(self._campaign.folder / folder, "--exclude=*.partial")
        return None, b""

    def _begin(self, asked: Message, patch: bytes) -> tuple[None, bytes]:
        pending, campaign = Pending(**asked["pending"]), self._campaign
        summary = campaign.ledger.summary()
        self._require(bool(campaign.agent_number) or pending.trial == summary.trials)
        self._require(pending.base == summary.head)
        if not self._repo.resolve(f"{pending.tree}^{{tree}}"):  # it was made there
            self._require(pending.tree == (patch and self._repo.apply(pending.base, patch)))
        self._pending = pending
        campaign.begin(pending, self._repo.diff(pending.base, str(pending.tree)))
        return None, b""

    def _conclude(self, asked: Message, _: bytes) -> tuple[Message, bytes]:
        """What is committed is the saved patch, and only if it keeps the layout's rules.

        The answer has the record, the summary after it, and the commit that is then the head.
        """
        pending, verdict, campaign = self._pending, asked["verdict"], self._campaign
        assert self._config and pending and pending.tree
        self._require(not verdict.keys() & {"commit", "version"})
        if verdict["status"] in GAINS or verdict.get("states"):
            layout = self._config.layout
            self._require(not broken_rule(self._repo, layout, pending.base, pending.tree))
        self._sync.download(campaign.logs_of(pending.trial), "--delete", "--exclude=/change.patch")
        if self._link.losses:
            verdict["notes"].append("the connection was lost, and it was judged afresh")
        self.trials.append(campaign.conclude(pending, verdict))
        self._pending, self._link.losses = None, 0
        summary = campaign.ledger.summary()
        answer = {"record": self.trials[-1], "summary": asdict(summary)}
        return answer, self._repo.run("cat-file", "commit", summary.head)

    def _append(self, asked: Message, _: bytes) -> tuple[Event, bytes]:
        """A search's own record. The worker knows nothing of the trials of earlier attempts."""
        self._require(asked["record"]["event"] in ("tune", "sass"))
        kept, numbers = any(t["commit"] for t in self.trials), [t["trial"] for t in self.trials]
        record = asked["record"] | {"kept": kept, "trials": numbers}
        return self._campaign.ledger.append(record), b""

    def _require(self, in_order: bool) -> None:
        if not in_order:
            self._campaign.withdraw()
            raise Refusal(
                f"What the worker on {self._link.ssh.target.name} sent does not fit this campaign, "
                f"and was not kept. Remove {self._link.ssh.target.folder} there, and try again."
            )
