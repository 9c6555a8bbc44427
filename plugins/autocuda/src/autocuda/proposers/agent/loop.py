"""The outer loop of `autocuda run`: the library, then fresh agents until a stop holds."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache

from autocuda.campaign.agents import AgentCampaign
from autocuda.campaign.campaign import Campaign
from autocuda.campaign.cards import sittings_for_agents
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.edits import require_no_edit
from autocuda.core.errors import Refusal
from autocuda.core.git import GitError
from autocuda.core.text import decode
from autocuda.core.words import duration
from autocuda.executors.remote import why_unreachable
from autocuda.proposers.agent import unaided
from autocuda.proposers.agent.assigning import assign
from autocuda.proposers.agent.client import LIMITED
from autocuda.proposers.agent.clients import REPORTS_COST
from autocuda.proposers.agent.history import History, Spent
from autocuda.proposers.agent.iteration import POLL_SECONDS, Ending, Iteration, Launcher
from autocuda.proposers.agent.options import RunOptions
from autocuda.proposers.agent.steps import StepFile, every_place, read_step, save_step, settle_step
from autocuda.proposers.agent.stops import (
    DONE,
    Stop,
    noting_signals,
    on_target,
    over_budget,
    part_of,
    request_file,
    requested,
)
from autocuda.records.machine import Sitting
from autocuda.records.runs import NO_AGENT, LibraryEvent, WaitEvent
from autocuda.report.runs import show_assignment, show_iteration
from autocuda.report.verdicts import show_trial

LONGEST_WAIT = 900.0
MOST_FALSE_STARTS = 3  # in a row: the client is broken, and would burn every iteration
_SECONDS_BETWEEN_STARTS = 0.5  # or all would ask for the card, and the model, at once
_SECONDS_BETWEEN_REPORTS = 5


@dataclass(frozen=True)
class _Running:
    iteration: Iteration
    ending: Future[Ending]


class AgentLoop:
    """Each iteration is watched by a thread of its own. All decisions are the main thread's."""

    def __init__(
        self,
        campaign: Campaign,
        options: RunOptions,
        run_lock: int,
        say: Callable[[str], None],
        publish: Callable[[], object],
        launcher: Launcher,
    ) -> None:
        self.campaign, self.options = campaign, options
        self._run_lock, self._say, self._launcher = run_lock, say, launcher
        self._publish, self._published = publish, -math.inf
        self._history, self._shown = History.of(campaign), campaign.ledger.summary().offset
        self._numbers = [*range(1, options.agents + 1)] if options.agents else [None]
        self._sittings: list[Sitting] = []
        self._running: dict[int | None, _Running] = {}
        self._ended: Stop | None = None  # by a signal, or by what waiting cannot mend
        self._midway: Stop | None = None
        self._own: StepFile | None = None  # the library's part, or a wait
        self._wait: float | None = None  # when it ends
        self._waits = self._false_starts = 0
        self._next_start = 0.0

    def run(self) -> Stop:
        with noting_signals(self._note), ThreadPoolExecutor(len(self._numbers)) as pool:
            try:
                while not (stop := self._reason_to_stop()) or self._running:
                    try:
                        self._turn(pool, may_start=not stop)
                    except (Refusal, GitError) as error:  # Ctrl-C may hit git as it starts
                        self._refused(str(error).rstrip("."))
            finally:
                self._midway = Stop("campaign_error", "the run itself failed", at_once=True)
        self._end_wait()
        return stop

    def _turn(self, pool: ThreadPoolExecutor, may_start: bool) -> None:
        self._midway = self._must_stop_midway()
        self._show_verdicts()
        if self._wait and (self._midway or time.monotonic() >= self._wait):
            self._end_wait()
        elif self._own:
            self._own.renew()
        if ended := [number for number, each in self._running.items() if each.ending.done()]:
            self._conclude(self._running.pop(ended[0]))
        elif not (may_start and self._start_one(pool)):
            time.sleep(POLL_SECONDS)

    def _reason_to_stop(self) -> Stop | None:
        """To start no more. Iterations under way count towards their limit."""
        budget, spent = self.options.limits, self._spent()
        spent.iterations += len(self._running)
        states = self.campaign.ledger.summary().states if budget.target_utilization else {}
        return (
            self._ended
            or requested(request_file(self.campaign))
            or on_target(budget.target_utilization, states)
            or over_budget(budget, spent, self._history.stall)
        )

    def _must_stop_midway(self) -> Stop | None:
        stops = (
            self._ended,
            self._left_branch() if self._sittings else None,
            requested(request_file(self.campaign)),
            over_budget(replace(self.options.limits, max_iterations=None), self._spent()),
        )
        return max(filter(None, stops), key=lambda stop: stop.at_once, default=None)

    def _spent(self) -> Spent:
        history, iterations = self._history, [each.iteration for each in self._running.values()]
        tokens, seconds = sum(each.client.tokens for each in iterations), history.spent.seconds
        if steps := [each.step_file for each in iterations] + ([self._own] if self._own else []):
            first = min(steps, key=lambda step: step.began)
            seconds = history.seconds_before(first.began) + first.seconds
        return replace(history.spent, seconds=seconds, tokens=history.spent.tokens + tokens)

    def _start_one(self, pool: ThreadPoolExecutor) -> bool:
        """Returns whether it did anything."""
        free = [number for number in self._numbers if number not in self._running]
        troubles = (each.iteration.client.trouble for each in self._running.values())
        if not free or self._wait or any(each and each.kind == LIMITED for each in troubles):
            return False
        if self._running and (time.monotonic() < self._next_start or self._dollars(free) == 0):
            return False
        if not self._running or time.monotonic() > self._published + _SECONDS_BETWEEN_REPORTS:
            self._publish()
            self._published = time.monotonic()
        if not (sitting := self._card_for(free[0])):
            return True
        if self._sittings:
            self._iterate(pool, free[0], sitting, self._dollars(free))
        else:
            self._begin()
        return True

    def _card_for(self, number: int | None) -> Sitting | None:
        """Its own, or the next that is in reach. With none, no agent is paid, and a wait begins."""
        sittings = self._sittings or [self.campaign.ledger.summary().sitting]
        first, reason = ((number or 1) - 1) % len(sittings), cache(why_unreachable)
        for sitting in sittings[first:] + sittings[:first]:
            if not (away := sitting["remote"] and reason(sitting["remote"])):
                return sitting
            self._say(away)
        self._begin_wait(away)
        return None

    def _dollars(self, free: Sequence[int | None]) -> float | None:
        """What the next agent may spend. With 0, it must wait for another to end."""
        limit = self.options.budget.max_cost
        if not limit or not REPORTS_COST[self.options.client_of(free[0])[0]]:
            return None
        promised = [
            each.iteration.client.assignment.dollars or 0 for each in self._running.values()
        ]
        paying = sum(REPORTS_COST[self.options.client_of(number)[0]] for number in free)
        return part_of(limit, self._history, promised, paying)

    def _iterate(
        self, pool: ThreadPoolExecutor, number: int | None, sitting: Sitting, dollars: float | None
    ) -> None:
        with self.campaign.locked(timeout=math.inf):
            self._require_ready()
            task = None if number else assign(self.campaign, self.options)
        task = task or assign(self.campaign, self.options, number, sitting)
        self._say(show_assignment(task.step))
        iteration = Iteration(task.config, self.options, task.step, dollars)
        ending = pool.submit(iteration.run, task.brief, lambda: self._midway, self._launcher)
        self._running[number] = _Running(iteration, ending)
        gap = self.options.retry_wait / 4 if self._waits else _SECONDS_BETWEEN_STARTS
        self._next_start = time.monotonic() + gap

    def _conclude(self, running: _Running) -> None:
        ending = running.ending.result()
        number = running.iteration.campaign.agent_number  # whose worktree may have been removed
        record = settle_step(AgentCampaign(self.campaign, number) if number else self.campaign)
        assert record and record["event"] == "iteration"
        self._history = History.of(self.campaign)
        self._show_verdicts()
        self._say(show_iteration(record))
        is_false_start = ending.outcome == "crashed" and not record["tokens"]
        self._false_starts = self._false_starts + 1 if is_false_start else 0
        if ending.stop and not ending.stop.is_limit:
            self._ended = self._ended or ending.stop
        elif self._false_starts >= MOST_FALSE_STARTS and not self._reason_to_stop():
            self._ended = Stop("agent_error", f"it failed to start, repeatedly: {ending.detail}")
        if not self._wait:
            self._waits = 0 if record["tokens"] else self._waits
            if ending.outcome == "limited" and not ending.stop:
                self._begin_wait(ending.detail)

    def _refused(self, why: str) -> None:
        self._ended = self._ended or Stop("campaign_error", why)
        self._end_wait()
        self._own = None
        for place in every_place(self.campaign):
            if place.agent_number not in self._running and (step := read_step(place)):
                step["detail"] = why
                if step["event"] == "iteration":
                    step["outcome"] = "refused"
                save_step(place, step)
                settle_step(place)
        self._history = History.of(self.campaign)

    def _require_ready(self) -> None:
        """The caller holds the campaign's lock."""
        self.campaign.require_open()
        config = CampaignConfig.of(self.campaign)
        config.require_inputs_unchanged()
        if not (self.options.agents and self._sittings):
            require_no_edit(config.edit(), "A run needs the working tree to itself")

    def _begin(self) -> None:
        """Does what needs no agent. A failure there ends only a run that has none."""
        campaign, alone = self.campaign, self.options.agent == NO_AGENT
        with campaign.locked(timeout=math.inf):
            self._require_ready()
            config = CampaignConfig.of(campaign)
            spread = self.options.agents and not alone
            cards = self.options.cards
            self._sittings = (
                sittings_for_agents(config, cards, self._say) if spread else [config.sitting]
            )
        if not (step := unaided.step_for(campaign, self._history.library, alone, self._say)):
            return
        file = self._own = StepFile(campaign, step)

        def watch() -> Stop | None:
            file.renew()
            return self._must_stop_midway()

        stop, failure = unaided.supervise(campaign, alone, self._run_lock, watch, self._say)
        head = None if stop or failure else campaign.ledger.summary().head
        self._settle(step | {"commit": head, "detail": stop.detail if stop else failure})
        self._shown = campaign.ledger.summary().offset
        if stop or alone:
            done = self._reason_to_stop() or Stop(DONE, "it did all that needs no agent")
            self._ended = stop or (Stop("campaign_error", failure) if failure else done)
        elif failure:
            self._say(f"note: the library was not tried to its end: {failure}")

    def _show_verdicts(self) -> None:
        for end, record in self.campaign.ledger.since(self._shown):
            self._shown = end
            if record["event"] == "trial" and not record.get("unjudged"):
                lines = show_trial(record, with_idea=True).split("\n")[:3]
                self._say("\n".join(f"  {line}" for line in lines))

    def _left_branch(self) -> Stop | None:
        """A lone agent would go on to edit the user's own branch."""
        head = decode((self.campaign.repo.git_dir / "HEAD").read_bytes()).strip()
        if head == f"ref: {self.campaign.ref}" or self.campaign.is_checked_out():
            return None
        detail = f"{self.campaign.branch} is no longer checked out. With --worktree, it need not be"
        return Stop("campaign_error", detail, at_once=True)

    def _begin_wait(self, why: str | None) -> None:
        """No agent starts meanwhile, and those at work get no answer from `autocuda trial`."""
        first = self.options.retry_wait
        seconds = min(first * 2 ** min(self._waits, 20), max(LONGEST_WAIT, first))
        self._say(f"waiting {duration(seconds)} before the next attempt")
        step: WaitEvent = {"event": "wait", "began": time.time_ns(), "detail": why, "seconds": 0}
        self._own, self._wait = StepFile(self.campaign, step), time.monotonic() + seconds
        self._waits += 1

    def _end_wait(self) -> None:
        if self._wait:
            self._settle()

    def _settle(self, step: LibraryEvent | None = None) -> None:
        assert self._own
        self._own.renew(step, always=True)
        self._own = self._wait = None
        settle_step(self.campaign)
        self._history = History.of(self.campaign)

    def _note(self, stop: Stop) -> None:
        self._ended = stop
