"""The types of what `report_data.gather` finds."""

from collections import Counter
from pathlib import Path

from typing_extensions import TypedDict

from autocuda.campaign.offer import Offer
from autocuda.core.redaction import Secrets
from autocuda.records.events import FinishEvent, NoteEvent, StartEvent, TrialEvent
from autocuda.records.figures import Speedup, StateFigures, States
from autocuda.records.machine import CardRecord, Environment
from autocuda.records.results import RecipeGain
from autocuda.records.runs import IterationEvent, RunEvent, StopEvent
from autocuda.records.searches import TuneEvent


class StateFacts(TypedDict, total=False):
    """Known of the head's states alone."""

    better: str
    yardstick_name: str | None
    of_bandwidth: float | None


class ShownState(StateFigures, StateFacts):
    pass


def as_shown(states: States) -> dict[str, ShownState]:
    return {name: {**state, **StateFacts()} for name, state in states.items()}


class ShownTrial(TrialEvent):
    """Its `states` are only those that moved most."""

    at: float  # seconds since the start
    reach: Speedup | None  # over the baseline
    step: float  # the logarithm of its speed-up over its parent, in all the campaign's states
    against: int | None  # its parent, whether or not its record names one
    against_head: bool  # whether that was the head at the time
    outcome: str  # its status, unless it was interrupted, unjudged or repeated
    more_states: int
    patch: Path | None


class ChartStep(Speedup):
    """The best so far, after a keep or a finish."""

    trial: int
    commit: str
    at: float
    measured: bool
    own: Speedup  # without the recipes that only the referee applies
    unapplied: list[str]


class ReportData(TypedDict):
    tag: str
    branch: str
    secrets: Secrets  # for the diffs, which are read as they are needed
    offer: Offer
    gain: ChartStep  # that the branch has, in the project's own build
    with_recipes: RecipeGain | None
    caveats: list[str]
    start: StartEvent
    head: str
    seconds: float
    running: bool
    finished: bool
    finish: FinishEvent | None  # the latest, if it was of the head
    stop: StopEvent | None  # of the latest run
    steps: list[ChartStep]
    states: dict[str, ShownState]
    of_limit: float | None
    trials: list[ShownTrial]
    kept: list[ShownTrial]
    counts: Counter[str]
    notes: list[NoteEvent]
    searches: list[TuneEvent]
    runs: list[RunEvent]
    iterations: list[IterationEvent]
    cards: list[CardRecord]
    environments: list[Environment]
    commands: list[str]
