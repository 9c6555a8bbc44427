"""Runs a job in a worker on another machine, which is reached over ssh."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, Generic, Protocol, get_type_hints

from pydantic import TypeAdapter

from autocuda.core.errors import Refusal
from autocuda.executors.job import Context, Job, Result
from autocuda.executors.link import Handler, Link, Unreachable
from autocuda.executors.ssh import Lost, Ssh
from autocuda.executors.target import Target
from autocuda.executors.wire import Message
from autocuda.records.events import TrialEvent


class Project(Protocol):
    """This side of a project that the worker mirrors."""

    notes: list[str]
    trials: list[TrialEvent]  # those that have a verdict, over all attempts
    handlers: dict[str, Handler]  # for what the worker asks

    def describe(self, job: Job[Any, Any]) -> Message:
        """What the worker needs to know to open its mirror."""

    def connection_lost(self) -> None: ...

    def advice(self) -> str:
        """What else the user can do if the machine stays out of reach."""


class SshExecutor(Generic[Context]):
    def __init__(self, link: Link, project: Project | None = None) -> None:
        self._link, self._project = link, project
        self.card, self.notes = link.ssh.target.card, project.notes if project else []

    def run(self, job: Job[Context, Result]) -> Result:
        result: TypeAdapter[Result] = TypeAdapter(get_type_hints(job.run)["return"])
        return result.validate_python(dict(self._talk(job))["result"])

    def stream(self, job: Job[Context, Iterator[TrialEvent]]) -> Iterator[TrialEvent]:
        return (value["record"] for kind, value in self._talk(job) if kind == "conclude")

    def _talk(self, job: Job[Context, Any]) -> Iterator[tuple[str, Any]]:
        project, began = self._project, time.monotonic()

        def request() -> Message:
            trials, now = project.trials if project else [], job
            if trials or self._link.losses:
                now = job.resumed(trials, time.monotonic() - began)
            return {
                "job": f"{type(now).__module__}:{type(now).__name__}",
                "fields": asdict(now),  # type: ignore[call-overload]
                "project": project and project.describe(now),
            }

        try:
            for kind, value in self._link.talk(request, project.handlers if project else {}):
                if kind == "lost" and project:
                    project.connection_lost()
                yield kind, value
        except Unreachable as why:
            raise Refusal(f"{why}{project.advice() if project else ''}") from None


def why_unreachable(remote: str) -> str | None:
    """Raises Refusal where waiting will not help, as for a pod that has ended."""
    try:
        Ssh(Target.parse(remote)).run("true", "logging in")
    except Lost as why:
        return f"{remote} is out of reach: {why}"
    return None
