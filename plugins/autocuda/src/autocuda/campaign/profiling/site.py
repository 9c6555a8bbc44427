"""Where a profile is made: in a campaign, or in a project that has only a layout."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from autocuda.benches.capture.store import capture_named
from autocuda.benches.shell import with_nvcc_flags
from autocuda.build.seed.copying import remove_tree
from autocuda.campaign.campaign import Campaign
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.edits import read_working_tree
from autocuda.campaign.folders import prepare_folder
from autocuda.campaign.layout_checks import mismatches, read_layout
from autocuda.core.errors import Refusal
from autocuda.core.files import replacing
from autocuda.core.git import GitError, Repository
from autocuda.core.progress import Progress
from autocuda.gpu.device import Gpu, choose_gpu
from autocuda.project.layout import Benchmark, Layout, parse_layout
from autocuda.records.events import SlotSources
from autocuda.records.figures import States
from autocuda.records.machine import card_uuid
from autocuda.records.samples import BenchmarkInfo
from autocuda.referee.runner import BenchRunner


def scratch_for(repo: Repository, campaign: Campaign | None) -> Campaign:
    """A folder with build slots, and no ledger: a trial's slots never see the profile's flags."""
    if not campaign:
        return Campaign(repo, ".profile")
    return Campaign(repo, f"{campaign.folder.relative_to(campaign.common.parent)}/.slots/profile")


class ProfileSite:
    """The caller holds the project's lock."""

    def __init__(self, repo: Repository, campaign: Campaign | None) -> None:
        self.repo = campaign.repo if campaign else repo
        self.config = CampaignConfig.of(campaign) if campaign else None
        self.layout = self.config.layout if self.config else parse_layout(read_layout(repo.root))
        if not (head := campaign.ledger.summary().head if campaign else repo.resolve("HEAD")):
            raise Refusal("This repository has no commit yet. Commit the project first.")
        self.head = head
        self._scratch = scratch_for(repo, campaign)
        self.reports = campaign.folder / "profiles" if campaign else self._scratch.folder

    def use_capture(self, kernel: str) -> None:
        """On the GPU's machine."""
        if self.config:
            self.config = self.config.through(kernel)
        capture = capture_named(self._scratch.home.root, self.layout, kernel)
        self.layout = capture.in_layout(self.layout)

    def version(self, name: str) -> tuple[str, str]:
        """The label and the tree of `edit`, `head` or a trial's number."""
        repo, config = self.repo, self.config
        if name == "edit" and (not config or config.campaign.is_checked_out()):
            edit = config.edit() if config else read_working_tree(repo, self.layout)
            if edit.tree != repo.tree_of(self.head):
                return "working tree", edit.tree
        if name in ("edit", "head"):
            return f"head {self.head[:7]}", repo.tree_of(self.head)
        assert config
        trial = config.campaign.trial(int(name))
        tree = repo.tree_of(trial["commit"] or trial["base"])
        if not trial["commit"] and trial["files"]:
            tree = repo.apply(tree, config.campaign.patch(trial["trial"]))
        return f"trial {trial['trial']}", tree

    def info(self, benchmark: str) -> BenchmarkInfo | None:
        return self.config.infos[benchmark] if self.config else None

    def figures(self) -> States:
        """Each timed state at the campaign's head."""
        return self.config.campaign.ledger.summary().states if self.config else {}

    def gpu(self, wanted: str | None) -> Gpu | None:
        return choose_gpu(wanted or (card_uuid(self.config.sitting) if self.config else None))

    def uses_hip(self, tree: str) -> bool:
        if any("hipcc" in step.command for step in self.layout.commands()):
            return True
        with suppress(GitError):  # as when nothing matches
            return bool(self.repo.run("grep", "-lF", "hip/hip_runtime.h", tree))
        return False

    def logs(self, label: str) -> Path:
        folder = self.reports / "logs" / label.replace(" ", "-")
        shutil.rmtree(folder, ignore_errors=True)
        return folder

    @contextmanager
    def runner(
        self, benchmark: Benchmark, gpu: Gpu | None, progress: Progress
    ) -> Iterator[BenchRunner]:
        layout = _with_line_information(self.layout.select([benchmark.name]))
        slots = self._scratch.folder / ".slots"
        if self.config:
            sources: SlotSources = self.config.start
            self._borrow_servers(self.config.campaign.common / ".slots", slots)
        else:
            # Outside a campaign any file may have changed, so no build is kept.
            if mistakes := mismatches(self.repo, self.version("edit")[1], layout):
                raise Refusal("\n".join(mistakes))
            remove_tree(slots)
            sources = prepare_folder(self._scratch, layout, self.head)
        try:
            with BenchRunner(
                self._scratch.home, self._scratch.folder, sources, layout, gpu, progress
            ) as runner:
                yield runner
        finally:
            if not self.config:
                remove_tree(slots)
                slots.mkdir(exist_ok=True)  # by which builds know to leave this folder behind

    @staticmethod
    def _borrow_servers(source: Path, target: Path) -> None:
        """They hold no editable code, and take far longer to build than a module."""
        for server in source.glob("shared-*/*.server"):
            copy = target / server.relative_to(source)
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                with replacing(copy) as partial:
                    shutil.copy(server, partial)


def _with_line_information(layout: Layout) -> Layout:
    return layout.model_copy(update={"env": with_nvcc_flags(layout.env, "-lineinfo")})
