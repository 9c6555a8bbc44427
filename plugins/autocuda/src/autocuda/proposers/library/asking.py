"""Puts questions of fit to a model's or an operator's own server, on the campaign's machine."""

from __future__ import annotations

from dataclasses import dataclass

from autocuda.benches.model import fit_of
from autocuda.build.builder import Build
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.jobs import Workspace, executor_of
from autocuda.core.errors import Failure
from autocuda.core.progress import Progress
from autocuda.executors.job import Job
from autocuda.records.ledger import Record


def ask(config: CampaignConfig, questions: dict[str, Record], progress: Progress) -> Record:
    """An answer for each, which has `why_not` if the entry does not fit."""
    return executor_of(config, progress).run(FitJob(questions)) if questions else {}


@dataclass(frozen=True)
class FitJob(Job[Workspace, Record]):
    output_folder = "library"

    questions: dict[str, Record]  # by entry

    def run(self, workspace: Workspace) -> Record:
        config, answers, session = workspace.config(), {}, None
        campaign, benchmark = config.campaign, config.layout.benchmarks[0].name
        summary = campaign.ledger.summary()
        build = Build(campaign.repo.tree_of(summary.head), campaign.folder / "library")
        with config.runner(workspace.progress) as runner:
            runner.build([build], [benchmark])
            for name, question in self.questions.items():
                runner.progress(f"seeing whether {name} fits")
                try:
                    if build.failure:
                        raise build.failure
                    session = session or runner.open(benchmark, {}, build.logs)
                    answers[name] = fit_of(session, question, build.logs / "question.json")
                except Failure as failure:
                    answers[name] = {"why_not": f"the test of its fit failed ({failure.reason})"}
                    runner.close_sessions()
                    session = None
            if not summary.finished:
                runner.stand_by(build)
        if summary.finished:
            workspace.clear_builds(for_good=True)
        return answers
