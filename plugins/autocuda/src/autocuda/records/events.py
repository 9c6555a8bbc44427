"""The lines of a ledger, as docs/ledger.md describes them.

A key is required only if release 0.6.0 always wrote it too. What a job sends to or from a worker
keeps only the keys that its type names, and takes their order.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, Literal, TypeGuard, TypeVar

from typing_extensions import NotRequired, TypedDict

from autocuda.records.figures import ComparedStates, States
from autocuda.records.hotspots import Breakdown
from autocuda.records.limits import Status
from autocuda.records.machine import Environment, Sitting
from autocuda.records.runs import IterationEvent, LibraryEvent, RunEvent, StopEvent, WaitEvent
from autocuda.records.samples import BenchmarkInfo
from autocuda.records.searches import SassEvent, TuneEvent
from autocuda.records.stamp import Stamp


class Fingerprint(TypedDict):
    dates: str | None  # a submodule has none
    content: str


Fingerprints = dict[str, Fingerprint]


class SlotSources(TypedDict):
    """What build slots are made from."""

    unchecked: NotRequired[bool]  # whenever they are a campaign's
    from_commit: str
    submodules: list[str]
    untracked: list[str]
    fingerprints: Fingerprints  # of the declared inputs and the submodules


class LayoutPin(TypedDict, total=False):
    private_layout: str  # its SHA-256, if no commit holds it


class StartEvent(Stamp, SlotSources, LayoutPin):
    event: Literal["start"]
    tag: str
    from_branch: str | None
    axes: dict[str, list[str]]
    side_effects: list[str]
    weights: dict[str, float]
    baseline: str
    declared: NotRequired[list[str]]
    limits: dict[str, Any]  # the fields of `Limits`
    benchmarks: dict[str, dict[str, Any]]  # those of `BenchmarkInfo`; see `benchmarks_of`
    sitting: Sitting


def has_started(sources: SlotSources) -> TypeGuard[StartEvent]:
    return "baseline" in sources


def benchmarks_of(start: StartEvent) -> dict[str, BenchmarkInfo]:
    """Without any key that a later release has added."""
    known = {field.name for field in fields(BenchmarkInfo)}
    return {
        name: BenchmarkInfo(**{key: saved[key] for key in known & saved.keys()})
        for name, saved in start["benchmarks"].items()
    }


class ResumeEvent(Stamp):
    event: Literal["resume"]
    tag: str
    branch: str
    commit: str
    sitting: Sitting
    notes: list[str]


class NoteEvent(Stamp):
    event: Literal["note"]
    text: str


class BinaryChanges(TypedDict):
    identical: bool
    changed: int | None
    kernels: Sequence[Mapping[str, Any]]  # each is a `binary.changes.Change`
    unread: str | None


class RecipeChange(TypedDict):
    path: str
    status: str
    plan: str | None


class Origin(TypedDict, total=False):
    """Where a trial came from, if that is one of several agents' worktrees."""

    agent_number: int
    iteration: int
    parent: int  # the trial whose version it was judged against
    merges: int  # the trial whose change it brings onto that version
    replaces: bool  # whether it took that version whole instead, in place of the head's design
    simplifies: bool  # whether it has advanced only by being smaller
    carried: bool  # whether the referee made that merge, and no agent


class _Ruling(Origin):
    status: Status
    reason: str
    tree: NotRequired[str]  # the candidate's
    version: NotRequired[str]  # the commit of a valid candidate that is not on the branch
    repeats: NotRequired[int]  # the trial that had judged the same code
    pairs: NotRequired[int]
    deficits: NotRequired[dict[str, list[float]]]
    interrupted: NotRequired[bool]
    unjudged: NotRequired[bool]
    protected: NotRequired[dict[str, int]]
    binary: NotRequired[BinaryChanges]
    hotspots: NotRequired[dict[str, Breakdown]]  # by application, at the baseline and at a keep
    recipes: NotRequired[list[RecipeChange]]
    new_recipes: NotRequired[list[str]]
    environment: NotRequired[Environment]


class Judgement(_Ruling, total=False):
    """The part of a trial that is known only once it has ended."""

    speedup: float
    interval: list[float]
    commit: str
    log: str
    states: States
    seconds: dict[str, float]
    notes: list[str]


class TrialEvent(Stamp, _Ruling):
    event: Literal["trial"]
    trial: int
    kind: Literal["source", "sass"]
    message: str
    speedup: float | None
    interval: list[float] | None
    commit: str | None  # unless it was not kept
    log: str | None
    states: States
    seconds: dict[str, float]
    notes: list[str]
    base: str
    files: list[str]


class PatchedBenchmark(TypedDict):
    paths: list[str]
    states: list[str]


class WithRecipes(ComparedStates):
    commands: list[str]
    benchmarks: dict[str, PatchedBenchmark]


class _Reached(TypedDict, total=False):
    """A finish that fails early lacks what it did not reach."""

    caveats: list[str]
    identical: list[str]
    pairs: int
    environment: Environment
    other_states: States
    with_recipes: WithRecipes | None


class ProofFindings(_Reached, total=False):
    """The part of a finish that is found on the GPU's machine."""

    ok: bool
    reason: str
    log: str | None
    speedup: float
    interval: list[float]
    tests: Literal["passed", "failed"] | None
    states: States
    notes: list[str]
    data: list[str]
    broken_before: bool


class FinishEvent(Stamp, _Reached):
    event: Literal["finish"]
    tag: str
    branch: str
    commit: str
    kept: int
    left_open: bool
    reason: str | None
    log: str | None
    speedup: float | None
    interval: list[float] | None
    tests: Literal["passed", "failed"] | None
    merge: str | None
    onto: NotRequired[str | None]
    ok: bool
    states: States
    notes: list[str]
    against: NotRequired[str]
    merged: NotRequired[bool]
    data: NotRequired[Fingerprints]
    broken_before: NotRequired[bool]
    gains: NotRequired[bool]


Event = (
    StartEvent | ResumeEvent | TrialEvent | NoteEvent | FinishEvent | TuneEvent | SassEvent
) | (RunEvent | LibraryEvent | IterationEvent | WaitEvent | StopEvent)
AnyEvent = TypeVar("AnyEvent", bound=Event)
