"""What commands print with --json, as docs/commands.md describes it."""

from typing import Any, Literal

from typing_extensions import NotRequired, TypedDict

from autocuda.records.events import FinishEvent, TrialEvent
from autocuda.records.figures import States
from autocuda.records.machine import CardRecord, Environment
from autocuda.records.runs import BudgetRecord
from autocuda.records.searches import TuneSummary

SabotageOutcome = Literal["caught", "passed", "inconclusive", "not possible", "right"]


class RecipeGain(TypedDict):
    """The speed-up of a build that ends with these commands."""

    speedup: float
    commands: list[str]


class RunStatus(TypedDict):
    active: bool
    stop_reason: str | None
    detail: str | None


class AgentStatus(TypedDict):
    agent_number: int
    iteration: int
    agent: str
    model: str | None
    stage: str
    version: int | None
    focus: str | None
    plan: str | None
    doing: str
    seconds: float  # for which it has been doing that


class StatusResult(TypedDict):
    tag: str
    branch: str
    state: str
    folder: str
    commit: str
    trials: int
    counts: dict[str, int]
    speedup: float
    states: States
    with_recipes: RecipeGain | None
    branch_is_sound: bool
    merge: str | None
    caveats: list[str]
    benchmarks: list[str]
    axes: dict[str, list[str]]
    limits: dict[str, Any]  # the fields of `Limits`
    gpu: CardRecord | None
    remote: str | None
    notes: list[str]
    finish_failed: str | None
    run: RunStatus
    agents: NotRequired[list[AgentStatus]]  # these two only from the command
    queue: NotRequired[list[int]]
    last: TrialEvent
    next: str


class CheckedBenchmark(TypedDict):
    """One that fails early lacks what was not reached."""

    states: States
    left_out: dict[str, str]
    side_effects: list[str]
    round_seconds: NotRequired[float]
    noise: NotRequired[float]
    smallest_gain: NotRequired[float]
    edit_is_timed: NotRequired[bool | None]
    sabotage: NotRequired[dict[str, SabotageOutcome]]
    trial_seconds: NotRequired[list[float]]


class CheckResult(TypedDict):
    ok: bool
    problems: list[str]
    notes: list[str]
    benchmarks: dict[str, CheckedBenchmark]
    environment: Environment | None
    uncommitted: list[str]


class FinishResult(FinishEvent):
    advice: str
    next: str


class TuneResult(TuneSummary):
    trials: list[TrialEvent]


class Spending(TypedDict):
    tokens: int
    cost: float | None
    seconds: float


class RunTotals(Spending):
    iterations: int
    trials: int
    kept: int


class RunResult(RunTotals):
    tag: str
    branch: str
    speedup: float
    running: bool
    stop_reason: str | None
    detail: str | None
    stall: int
    finish: FinishResult | None
    report: str | None
    next: str
    pid: NotRequired[int]  # these once it is detached
    log: NotRequired[str]
    answered: NotRequired[bool]  # if it has an agent


class BatchRow(RunTotals):
    name: str
    tag: str
    project: str
    failure: str | None
    log: str | None
    branch: str | None
    speedup: float | None
    interval: list[float] | None
    gpu: str | None
    stop_reason: str | None
    detail: str | None
    finish: FinishResult | None
    report: str | None


class BatchResult(RunTotals):
    batch: str
    stop_reason: str
    detail: str
    budget: BudgetRecord
    failed: list[str]
    campaigns: list[BatchRow]
    report: str | None
    next: str
