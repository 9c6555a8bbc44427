"""The events of `autocuda run`."""

from typing import Literal

from typing_extensions import NotRequired, TypedDict

from autocuda.records.stamp import Stamp

NO_AGENT = "none"  # for `--agent`
SUBAGENT = "subagent"  # in place of a client's name, for an iteration that no run has started

BudgetRecord = dict[str, float | None]  # by flag; None is no limit


class RunEvent(Stamp):
    event: Literal["run"]
    budget: BudgetRecord
    agent: str
    model: str | None
    goal: str | None
    web: bool
    worktree: bool
    convert_after: int | None
    iteration_timeout: float
    idle_timeout: float
    retry_wait: float
    batch: str | None
    renewed: bool
    agents: NotRequired[int | None]
    mix: NotRequired[list[str]]  # each CLIENT or CLIENT:MODEL, where agents differ
    cards: NotRequired[list[str]]  # each as `--gpu` names it


class _IterationSoFar(TypedDict):
    event: Literal["iteration"]
    began: int
    iteration: int
    agent: str
    model: str | None
    stage: str  # the kind of its brief
    agent_number: NotRequired[int]  # if it had a worktree of its own
    version: NotRequired[int]  # the trial that its brief was to continue or combine
    focus: NotRequired[str]  # the hotspot or benchmark that its brief named
    outcome: str
    detail: str | None
    summary: str
    tokens: int
    cost: float | None
    cost_estimated: bool
    seconds: float


class IterationStep(_IterationSoFar):
    """As `step.json` holds one that is under way."""

    first_trial: int
    opening: str


class IterationEvent(Stamp, _IterationSoFar):
    counted: bool
    trials: list[int]
    kept: int
    saved: int | None


class WaitEvent(Stamp):
    event: Literal["wait"]
    began: int
    detail: str | None
    seconds: float


class LibraryEvent(Stamp):
    """The part of a run that needs no agent."""

    event: Literal["library"]
    began: int
    commit: str | None  # the head that it left, unless it was cut short
    entries: list[str]
    detail: str | None
    seconds: float


class StopEvent(Stamp):
    event: Literal["stop"]
    stop_reason: str
    detail: str
