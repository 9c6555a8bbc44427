"""One fresh agent process: started with a brief, watched, and ended with all that it began."""

from __future__ import annotations

import os
import shlex
import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Protocol

from autocuda.campaign.campaign import Campaign, command_lock
from autocuda.campaign.config import CampaignConfig
from autocuda.core.process import Process
from autocuda.core.text import decode
from autocuda.core.words import clip, duration, excerpt
from autocuda.executors.pods.records import KEY_VARIABLE
from autocuda.proposers.agent import ITERATION_VARIABLE, WORKTREE_VARIABLE
from autocuda.proposers.agent.client import LIMITED, Assignment, Tail, own_command
from autocuda.proposers.agent.clients import client_named
from autocuda.proposers.agent.options import RunOptions
from autocuda.proposers.agent.steps import StepFile, iteration_folder, private_folder
from autocuda.proposers.agent.stops import Stop
from autocuda.records.runs import IterationStep
from autocuda.report.runs import FAILURES

POLL_SECONDS = 0.1
SECONDS_TO_SAY_ITS_COST = 5
_FOR_SSH = "SSH_AUTH_SOCK", "XDG_STATE_HOME"  # the keys, and the records of pods


@dataclass(frozen=True)
class Ending:
    outcome: str
    detail: str | None = None
    stop: Stop | None = None


class AgentProcess(Protocol):
    def has_ended(self) -> bool: ...

    def interrupt(self, timeout: float) -> None: ...

    def close(self) -> None: ...


Launcher = Callable[[Campaign, str, Mapping[str, str], Path], AgentProcess]
"""Starts a client's command line in the campaign's working tree, with further variables."""


def launch_here(
    locks: list[int], campaign: Campaign, command: str, variables: Mapping[str, str], log: Path
) -> Process:
    """The locks last until the agent is gone, even if this process is killed."""
    env = {**os.environ, **variables}
    env.pop("CLAUDECODE", None)  # with it, a client may refuse to run inside another
    env.pop(KEY_VARIABLE, None)  # no command of an agent's needs it, and `env` would log it
    return Process(command, campaign.repo.root, env, log, False, locks)


class Iteration:
    def __init__(
        self,
        config: CampaignConfig,
        options: RunOptions,
        step: IterationStep,
        dollars: float | None,
    ) -> None:
        self.campaign, self._step, number = config.campaign, step, step["iteration"]
        self.options = options = replace(options, agent=step["agent"], model=step["model"])
        self.step_file = StepFile(self.campaign, step)
        self.folder = iteration_folder(self.campaign, number)
        if self.folder.exists():  # an attempt that did not count
            names = (self.folder.with_name(f"{self.folder.name}-attempt-{n}") for n in count(1))
            self.folder.rename(next(name for name in names if not name.exists()))
        self.folder.mkdir(parents=True)

        private = private_folder(self.campaign)
        shutil.rmtree(private, ignore_errors=True)
        private.mkdir(mode=0o700)
        command = private / "bin" / "autocuda"
        command.parent.mkdir()
        command.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(own_command())} "$@"\n'))
        command.chmod(0o700)
        path = os.pathsep.join([str(command.parent), os.environ.get("PATH", os.defpath)])
        self._env = {"PATH": path, ITERATION_VARIABLE: str(number)}
        if self.campaign.agent_number:
            self._env[WORKTREE_VARIABLE] = str(self.campaign.worktree)
        if config.remote:  # the user's settings may keep these from a client's commands
            self._env |= {name: os.environ[name] for name in _FOR_SSH if name in os.environ}
        self.client = client_named(options.agent)(
            Assignment(config, options, private, command, self._env, dollars)
        )
        self._transcript = Tail(self.folder / "transcript.jsonl")

    def run(self, brief: str, must_stop: Callable[[], Stop | None], launch: Launcher) -> Ending:
        """Its step on disk is kept up to date, and left for the caller to settle."""
        file = self.step_file

        def watch() -> Stop | None:
            file.renew(self._so_far())
            return must_stop()

        ending = self._run(brief, watch, launch)
        file.renew(self._so_far() | {"outcome": ending.outcome, "detail": ending.detail}, True)
        return ending

    def _so_far(self) -> IterationStep:
        return {
            **self._step,
            "opening": excerpt(self.client.first_words, 2000),
            "summary": excerpt(self.client.last_words, 2000),
            "tokens": self.client.tokens,
            "cost": self.client.cost,
        }

    def _run(self, brief: str, watch: Callable[[], Stop | None], launch: Launcher) -> Ending:
        (self.folder / "brief.md").write_text(brief, encoding="utf-8")
        arguments, variables = self.client.prepare()
        source, errors = (shlex.quote(str(self.folder / n)) for n in ("brief.md", "errors.log"))
        command = f"exec {shlex.join([self.client.find(), *arguments])} <{source} 2>{errors}"
        log = self.folder / "transcript.jsonl"
        process = launch(self.campaign, command, self._env | variables, log)
        referee = command_lock(self.campaign.repo)
        try:
            cut_short = self._supervise(process, watch, referee.acquire, referee.is_taken)
        finally:
            try:
                process.interrupt(SECONDS_TO_SAY_ITS_COST)
            finally:
                process.close()
                referee.release()
        self._listen()
        return self._ending(cut_short)

    def _supervise(
        self,
        process: AgentProcess,
        watch: Callable[[], Stop | None],
        bar_trials: Callable[[float], bool],
        is_judging: Callable[[], bool],
    ) -> Ending | None:
        """Returns None if the agent ends by itself."""
        began = lively = time.monotonic()
        options = self.options
        while not process.has_ended():
            now = time.monotonic()
            if self._listen() or is_judging():
                lively = now
            if self.client.hopeless:
                return Ending("refused")
            ending = None
            if stop := watch():
                ending = Ending("interrupted", stop.detail, stop)
            elif now - lively > options.idle_timeout:
                ending = Ending("hung", f"it did nothing for {duration(options.idle_timeout)}")
            elif now - began > options.iteration_timeout:
                ending = Ending(
                    "interrupted", f"it took over {duration(options.iteration_timeout)}"
                )
            # A trial under way gets its verdict first, and no other can begin.
            if ending and (
                (stop and stop.at_once) or not self.campaign.repo.git_dir.exists() or bar_trials(0)
            ):
                return ending
            time.sleep(POLL_SECONDS)
        return None

    def _listen(self) -> bool:
        alive = False
        for event in self._transcript.read():
            alive = True
            with suppress(KeyError, TypeError, AttributeError):  # an event of a shape unknown here
                self.client.hear(event)
        return self.client.poll() or alive

    def _ending(self, cut_short: Ending | None) -> Ending:
        client, trouble = self.client, self.client.trouble
        stop = cut_short.stop if cut_short else None
        if client.completed and not cut_short:
            return Ending("done")
        if trouble and trouble.kind in FAILURES and not stop:
            cause, step = {
                "auth": ("was refused its credentials", client.how_to_sign_in),
                "no_credit": ("has no credit left", "Add some"),
                "agent_error": ("cannot use its model", "Name another with --model"),
            }[trouble.kind]
            detail = f"{client.program} {cause} ({clip(trouble.words, 300)}). {step}"
            return Ending("refused", detail, Stop(trouble.kind, detail))
        if client.unguarded:
            return Ending("refused", client.unguarded, Stop("campaign_error", client.unguarded))
        if trouble and trouble.kind == LIMITED:
            return Ending("limited", clip(trouble.words, 300), stop)
        if cut_short:
            return cut_short
        if client.cost and client.cost >= (client.assignment.dollars or float("inf")):
            part = "its part" if self.options.agents else "what was left"
            return Ending("interrupted", f"it spent {part} of --max-cost")
        return Ending("crashed", clip(trouble.words if trouble else self._last_error(), 300))

    def _last_error(self) -> str:
        with suppress(OSError), (self.folder / "errors.log").open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 4096))
            if lines := decode(log.read()).strip().splitlines():
                return f"{self.client.program} ended with no result; it last said: {lines[-1]}"
        return f"{self.client.program} ended with no result"
