"""The outer loop of `autocuda run`: the library, then fresh agents until a stop holds."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from autocuda.campaign.campaign import Campaign
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.edits import require_no_edit
from autocuda.campaign.restore import restore
from autocuda.core.errors import Refusal
from autocuda.core.text import decode
from autocuda.core.words import duration, excerpt
from autocuda.executors.remote import why_unreachable
from autocuda.proposers.agent import unaided
from autocuda.proposers.agent.brief import write_brief
from autocuda.proposers.agent.history import History, Spent
from autocuda.proposers.agent.iteration import POLL_SECONDS, Ending, Iteration
from autocuda.proposers.agent.options import RunOptions
from autocuda.proposers.agent.steps import PendingStep, read_step, save_step, settle_step
from autocuda.proposers.agent.stops import (
    DONE,
    Stop,
    noting_signals,
    on_target,
    over_budget,
    request_file,
    requested,
)
from autocuda.records.runs import NO_AGENT, IterationEvent, IterationStep, LibraryEvent, WaitEvent
from autocuda.report.runs import show_iteration
from autocuda.report.verdicts import show_trial

LONGEST_WAIT = 900.0
MOST_FALSE_STARTS = 3  # in a row: the client is broken, and would burn every iteration
_SECONDS_BETWEEN_SAVES = 2.0


class AgentLoop:
    def __init__(
        self,
        campaign: Campaign,
        options: RunOptions,
        run_lock: int,
        say: Callable[[str], None],
        publish: Callable[[], object],
    ) -> None:
        self.campaign, self.options = campaign, options
        self._run_lock, self._say, self._publish = run_lock, say, publish
        self._history = History.of(campaign)
        self._signal: Stop | None = None
        self._lap = time.monotonic()  # the ledger accounts for the time up to here
        self._saved: tuple[float, PendingStep | None] = 0.0, None

    def run(self) -> Stop:
        waits, false_starts, has_begun = 0, 0, False
        with noting_signals(self._note):
            while not (stop := self._reason_to_stop()):
                self._publish()
                try:
                    if away := self._machine_is_away():
                        self._say(away)
                        self._wait(waits, away)
                        waits += 1
                        continue
                    if not has_begun:
                        has_begun = True
                        if stop := self._begin():
                            return stop
                        continue
                    ending, record = self._iterate()
                except Refusal as refusal:
                    return self._refused(str(refusal).rstrip("."))
                if ending.stop:
                    return ending.stop
                false_start = ending.outcome == "crashed" and not record["tokens"]
                false_starts = false_starts + 1 if false_start else 0
                if false_starts >= MOST_FALSE_STARTS and not self._reason_to_stop():
                    return Stop("agent_error", f"it failed to start, repeatedly: {ending.detail}")
                waits = 0 if record["tokens"] else waits
                if ending.outcome == "limited":
                    self._wait(waits, ending.detail)
                    waits += 1
        return stop

    def _machine_is_away(self) -> str | None:
        """An agent would be paid for edits that cannot be judged."""
        remote = self.campaign.ledger.summary().sitting["remote"]
        return why_unreachable(remote) if remote else None

    def _refused(self, why: str) -> Stop:
        if step := read_step(self.campaign):
            step["detail"] = why
            if step["event"] == "iteration":
                step["outcome"] = "refused"
            self._save(step)
            self._settle()
        return Stop("campaign_error", why)

    def _reason_to_stop(self) -> Stop | None:
        budget, states = self.options.limits, self.campaign.ledger.summary().states
        return (
            self._signal
            or requested(request_file(self.campaign))
            or on_target(budget.target_utilization, states)
            or over_budget(budget, self._spent(), self._history.stall)
        )

    def _spent(self, tokens: int = 0) -> Spent:
        spent = self._history.spent
        seconds = spent.seconds + time.monotonic() - self._lap
        return replace(spent, seconds=seconds, tokens=spent.tokens + tokens)

    def _ready(self) -> CampaignConfig:
        """The caller holds the campaign's lock."""
        self.campaign.require_open()
        config = CampaignConfig.of(self.campaign)
        config.require_inputs_unchanged()
        require_no_edit(config.edit(), "A run needs the working tree to itself")
        return config

    def _begin(self) -> Stop | None:
        """Does what needs no agent. A failure there ends only a run that has none."""
        campaign, alone = self.campaign, self.options.agent == NO_AGENT
        names, last = unaided.entries_for(campaign, self._say), self._history.library
        is_done = last and last["commit"] == campaign.ledger.summary().head
        if not alone and names <= {*(last["entries"] if last and is_done else ())}:
            return None
        step: LibraryEvent = {
            "event": "library",
            "began": time.time_ns(),
            "commit": None,
            "entries": sorted(names),
            "detail": "the run itself was cut off",
            "seconds": 0,
        }
        with campaign.locked(timeout=math.inf):
            self._ready()
            self._save(step)

        def watch() -> Stop | None:
            self._save(step)
            return self._left_branch() or self._must_stop_midway()

        stop, failure = unaided.supervise(campaign, alone, self._run_lock, watch, self._say)
        head = None if stop or failure else campaign.ledger.summary().head
        self._save(step | {"commit": head, "detail": stop.detail if stop else failure}, always=True)
        self._settle()
        if stop or not alone:
            if failure and not stop:
                self._say(f"note: the library was not tried to its end: {failure}")
            return stop
        if failure:
            return Stop("campaign_error", failure)
        return self._reason_to_stop() or Stop(DONE, "it did all that needs no agent")

    def _iterate(self) -> tuple[Ending, IterationEvent]:
        campaign, history, options = self.campaign, self._history, self.options
        with campaign.locked(timeout=math.inf):
            config = self._ready()
            step = self._new_step()
            self._save(step)
            draft = self._restore_draft(config)
        self._say(f"iteration {history.number}  {history.stage}")
        limit = options.budget.max_cost
        iteration = Iteration(config, options, history.number, limit and limit - history.spent.cost)
        client, verdicts = iteration.client, self._verdicts(campaign.ledger.summary().offset)

        def so_far() -> IterationStep:
            return {
                **step,
                "opening": excerpt(client.first_words, 2000),
                "summary": excerpt(client.last_words, 2000),
                "tokens": client.tokens,
                "cost": client.cost,
            }

        def watch() -> Stop | None:
            self._save(so_far())
            next(verdicts)
            return self._left_branch() or self._must_stop_midway(client.tokens)

        ending = iteration.run(write_brief(config, history, options, draft), watch, self._run_lock)
        next(verdicts)
        self._save(so_far() | {"outcome": ending.outcome, "detail": ending.detail}, always=True)
        record = self._settle()
        assert record and record["event"] == "iteration"
        self._say(show_iteration(record))
        return ending, record

    def _new_step(self) -> IterationStep:
        return {
            "event": "iteration",
            "began": time.time_ns(),
            "iteration": self._history.number,
            "agent": self.options.agent,
            "model": self.options.model,
            "stage": self._history.stage,
            "first_trial": self.campaign.ledger.summary().trials,
            "outcome": "interrupted",
            "detail": "the run itself was cut off",
            "opening": "",
            "summary": "",
            "tokens": 0,
            "cost": None,
            "cost_estimated": False,
            "seconds": 0,
        }

    def _restore_draft(self, config: CampaignConfig) -> int | None:
        draft = self._history.draft
        if not (draft and draft["files"] and all(map(config.layout.is_editable, draft["files"]))):
            return None
        restore(self.campaign, draft["trial"])
        return draft["trial"]

    def _verdicts(self, offset: int) -> Iterator[None]:
        """Each step prints the trials that have ended since the last."""
        while True:
            for end, record in self.campaign.ledger.since(offset):
                offset = end
                if record["event"] == "trial":
                    lines = show_trial(record, with_idea=True).split("\n")[:3]
                    self._say("\n".join(f"  {line}" for line in lines))
            yield

    def _must_stop_midway(self, tokens: int = 0) -> Stop | None:
        stops = (
            self._signal,
            requested(request_file(self.campaign)),
            over_budget(self.options.limits, self._spent(tokens)),
        )
        return max(filter(None, stops), key=lambda stop: stop.at_once, default=None)

    def _left_branch(self) -> Stop | None:
        """The agent would go on to edit the user's own branch."""
        head = decode((self.campaign.repo.git_dir / "HEAD").read_bytes()).strip()
        if (
            head == f"ref: {self.campaign.ref}"
            or self.campaign.repo.branch() == self.campaign.branch
        ):
            return None
        detail = f"{self.campaign.branch} is no longer checked out. With --worktree, it need not be"
        return Stop("campaign_error", detail, at_once=True)

    def _wait(self, earlier: int, why: str | None) -> None:
        first = self.options.retry_wait
        seconds = min(first * 2 ** min(earlier, 20), max(LONGEST_WAIT, first))
        self._say(f"waiting {duration(seconds)} before the next attempt")
        step: WaitEvent = {"event": "wait", "began": time.time_ns(), "detail": why, "seconds": 0}
        until = time.monotonic() + seconds
        while time.monotonic() < until and not self._must_stop_midway():
            self._save(step)
            time.sleep(POLL_SECONDS)
        self._save(step, always=True)
        self._settle()

    def _save(self, step: PendingStep, always: bool = False) -> None:
        now, (then, saved) = time.monotonic(), self._saved
        if always or step != saved or now - then > _SECONDS_BETWEEN_SAVES:
            timed = step.copy()
            timed["seconds"] = round(now - self._lap, 3)
            save_step(self.campaign, timed)
            self._saved = now, step

    def _settle(self) -> IterationEvent | LibraryEvent | WaitEvent | None:
        if record := settle_step(self.campaign):
            self._lap += record["seconds"]
            self._history = History.of(self.campaign)
        return record

    def _note(self, stop: Stop) -> None:
        self._signal = stop
