"""Readies a campaign for a run: finds or starts it, puts it in place, and records the options."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial

from autocuda.campaign.campaign import Campaign, home_of
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.edits import require_no_edit
from autocuda.campaign.layout_checks import read_layout
from autocuda.campaign.offer import is_merged
from autocuda.campaign.resume import resume
from autocuda.campaign.start import StartRequest, start, tag_for
from autocuda.campaign.worktree import enter_worktree, leave_worktree
from autocuda.core.errors import Refusal
from autocuda.core.git import Repository
from autocuda.core.lock import FileLock
from autocuda.core.progress import Progress
from autocuda.executors.target import HERE, remote_of
from autocuda.gpu.device import choose_gpu
from autocuda.project.layout import parse_layout
from autocuda.proposers.agent import closing
from autocuda.proposers.agent.clients import require_client
from autocuda.proposers.agent.history import History
from autocuda.proposers.agent.iteration import Launcher, launch_here
from autocuda.proposers.agent.loop import AgentLoop
from autocuda.proposers.agent.options import RunOptions, amend
from autocuda.proposers.agent.steps import settle_all
from autocuda.proposers.agent.stops import request_file, utilization
from autocuda.records.figures import States
from autocuda.records.ledger import Record
from autocuda.records.machine import Sitting, card_uuid
from autocuda.records.results import RunResult
from autocuda.records.runs import NO_AGENT
from autocuda.report.destinations import default_page
from autocuda.report.page.beacon import heartbeat
from autocuda.report.runs import show_iteration, show_options
from autocuda.report.verdicts import show_trial


@dataclass(frozen=True)
class Run:
    campaign: Campaign
    options: RunOptions
    lock: FileLock

    def drive(
        self, say: Callable[[str], None], progress: Progress, ray_address: str | None = None
    ) -> RunResult:
        """Goes on until a stop holds, and returns the summary."""
        campaign, options, lock = self.campaign, self.options, self.lock.descriptor
        assert lock is not None
        publish = partial(closing.publish, campaign, say, live=True)
        place: AbstractContextManager[Launcher] = nullcontext(partial(launch_here, [lock]))
        if ray_address and options.agents:
            from autocuda.proposers.agent.on_ray import launcher_on

            place = launcher_on(ray_address, campaign, options.agents)
            options = replace(
                options, cards=(card_uuid(campaign.ledger.summary().sitting) or HERE,)
            )
        with heartbeat(default_page(campaign)):
            with place as launcher:
                stop = AgentLoop(campaign, options, lock, say, publish, launcher).run()
            return closing.summary(closing.close(campaign, stop, say, progress))


@contextmanager
def claim(repo: Repository, request: StartRequest, flags: Record) -> Iterator[Run]:
    """Refuses what is wrong with the flags, and takes the run's lock. Nothing is built yet.

    `request` says how to start a campaign if none goes on. `flags` amend the last options.
    """
    campaign = _choose(home_of(repo), request)
    is_new = not campaign.ledger.path.exists()
    options = amend(None if is_new else History.of(campaign).options, flags)
    for client in sorted(options.clients):
        require_client(client)
    if not is_new:
        _require_same_campaign(campaign, request)
    elif request.benchmarks:
        _require_known(campaign.home, request.benchmarks)
    lock = campaign.run_lock()
    # The agent of a run that was just killed may take a moment to go.
    if not lock.acquire(timeout=3):
        raise Refusal(f"A run is already driving {campaign.tag}. `autocuda stop` ends it.")
    try:
        request_file(campaign).unlink(missing_ok=True)
        yield Run(Campaign(campaign.home, campaign.tag), options, lock)
    finally:
        lock.release()


def launch(
    run: Run, request: StartRequest, renew: bool, say: Callable[[str], None], progress: Progress
) -> Run:
    """The claimed run, with its campaign started and in place."""
    campaign, options = run.campaign, run.options
    if not campaign.ledger.path.exists():
        request = replace(request, tag=campaign.tag, check_out=not options.worktree)
        campaign = _start(campaign.home, request, options, say, progress)
    for cut_off in settle_all(campaign):
        say(show_iteration(cut_off))
    _require_limits(options, campaign.ledger.summary().states)
    campaign = _put_in_place(campaign, options, say)
    with campaign.locked():
        if renew or options != History.of(campaign).options or campaign.ledger.summary().stop:
            record_orders(campaign, options, renew)
    say(show_options(campaign.tag, options.event()))
    return replace(run, campaign=campaign)


def record_orders(campaign: Campaign, options: RunOptions, renew: bool) -> None:
    """The caller holds the campaign's lock."""
    campaign.ledger.append(options.event(renew))


def _choose(home: Repository, request: StartRequest) -> Campaign:
    """The one named; or the open one that is checked out; or one that ran alone in a worktree."""
    if request.tag is None:
        if (current := Campaign.current(home)) and not current.ledger.summary().finished:
            return current
        with suppress(Refusal):
            latest = Campaign.find(home)
            summary, options = latest.ledger.summary(), History.of(latest).options
            goes_on = options and options.worktree and not (options.batch or summary.finished)
            if goes_on and home.resolve(latest.ref) and not is_merged(latest, summary):
                return latest
    return Campaign(home, tag_for(request))


def _start(
    home: Repository,
    request: StartRequest,
    options: RunOptions,
    say: Callable[[str], None],
    progress: Progress,
) -> Campaign:
    is_quick = options.agent == NO_AGENT and not options.budget.target_utilization
    request = replace(request, require=partial(_require_limits, options), is_quick=is_quick)
    campaign, baseline = start(home, request, progress)
    say(show_trial(baseline))
    return campaign


def _require_known(home: Repository, benchmarks: list[str]) -> None:
    try:
        layout = parse_layout(read_layout(home.root))
    except Refusal:
        return  # which is for `start` to find
    layout.select(benchmarks)


def _require_limits(options: RunOptions, states: States) -> None:
    lacking = [name for name, state in states.items() if not utilization(state)]
    if options.budget.target_utilization and lacking:
        raise Refusal(
            "--target-utilization needs a roofline or a yardstick for every state, and "
            f"{lacking[0]} has neither. Drop it, or give the benchmark's `work` in the layout of "
            "a new campaign."
        )


def _require_same_campaign(campaign: Campaign, request: StartRequest) -> None:
    summary = campaign.ledger.summary()
    if request.gpu is not None and not _runs_on(summary.sitting, request.gpu):
        raise Refusal(f"{campaign.tag} runs on another GPU. `autocuda resume --gpu` moves it.")
    if (request.benchmarks and {*request.benchmarks} != {*summary.start["benchmarks"]}) or (
        request.axes and request.axes != summary.start["axes"]
    ):
        raise Refusal(
            f"The campaign {campaign.tag} was started with other benchmarks or axes. Leave those "
            "flags out to go on with it, or end it with `autocuda finish`."
        )


def _runs_on(sitting: Sitting, wanted: str) -> bool:
    if (remote := remote_of(wanted)) or sitting["remote"]:
        return remote == sitting["remote"]
    gpu = choose_gpu(wanted)
    return not gpu or gpu.uuid == card_uuid(sitting)


def _put_in_place(campaign: Campaign, options: RunOptions, say: Callable[[str], None]) -> Campaign:
    was_on = campaign.home.branch()
    with campaign.locked():
        if campaign.is_checked_out():
            edit = CampaignConfig.of(campaign).edit()
            require_no_edit(edit, "A run needs the working tree to itself")
        campaign = enter_worktree(campaign) if options.worktree else leave_worktree(campaign)
    with campaign.locked():
        if not campaign.is_checked_out() or campaign.ledger.summary().finished:
            resume(campaign, None)
        campaign.require_open()
    if (now_on := campaign.home.branch()) != was_on:
        say(f"your checkout is now on {now_on or 'the commit that the campaign began from'}")
    return campaign
