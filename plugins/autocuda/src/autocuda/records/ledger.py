"""The append-only record of a campaign, and a summary of it that spares reading it all."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from autocuda.core.errors import Refusal
from autocuda.core.files import write_atomically
from autocuda.core.redaction import Secrets
from autocuda.records import recipe_gains
from autocuda.records.events import (
    AnyEvent,
    Event,
    Fingerprints,
    FinishEvent,
    StartEvent,
    TrialEvent,
    WithRecipes,
)
from autocuda.records.figures import StateFigures, States
from autocuda.records.limits import KEPT
from autocuda.records.machine import Sitting
from autocuda.records.runs import StopEvent
from autocuda.records.stamp import SCHEMA, stamp

RECENT_NOTES = 20
# The referee reads these back, and they hold no one's prose or output. All other text is masked.
IDENTIFIERS = frozenset(
    (
        *("event", "status", "kind", "stage", "outcome", "stop_reason", "agent", "model", "batch"),
        *("tag", "branch", "from_branch", "merge", "remote", "uuid", "axes", "states"),
        *("commit", "base", "baseline", "from_commit", "onto", "private_layout", "fingerprints"),
        *("tree", "version", "mix", "cards"),
        *("files", "edited", "untracked", "submodules", "side_effects", "data", "path", "log"),
    )
)

Record = dict[str, Any]  # JSON that has no type of its own


class ProofSummary(TypedDict):
    ok: bool
    onto: str | None
    merged: bool
    caveats: list[str]
    data: Fingerprints
    gains: bool


@dataclass(kw_only=True)
class LedgerSummary:
    """What the ledger's first `offset` bytes add up to."""

    offset: int = 0
    start: StartEvent
    sitting: Sitting
    head: str = ""
    trials: int = 0
    counts: dict[str, int] = field(default_factory=dict)
    deficits: dict[str, list[float]] = field(default_factory=dict)
    # Each state at the head as the referee builds it, with its recipes, against the baseline.
    states: States = field(default_factory=dict)
    last: TrialEvent
    notes: list[str] = field(default_factory=list)
    finished: bool = False
    unfinished: str | None = None  # why the last `finish` failed, if it did
    merge: str | None = None  # the command, while the head is the one that `finish` passed
    proof: ProofSummary | None = None  # of the head's last `finish`
    unapplied: recipe_gains.Unapplied = field(default_factory=dict)
    stop: StopEvent | None = None  # how the last `run` ended, if it has

    def add(self, record: Event) -> None:
        if record["event"] == "resume":
            self.sitting, self.finished = record["sitting"], False
        elif record["event"] == "finish":
            self.finished = record["ok"] and not record["left_open"]
            self.unfinished, self.merge = record["reason"], record["merge"]
            self._prove(record)
        elif record["event"] == "run":
            self.stop = None
        elif record["event"] == "stop":
            self.stop = record
        elif record["event"] == "note":
            self.notes = [*self.notes, record["text"]][-RECENT_NOTES:]
        elif record["event"] == "trial":
            self.trials, self.last = record["trial"] + 1, record
            self.counts[record["status"]] = self.counts.get(record["status"], 0) + 1
            if record["status"] in KEPT and record["commit"]:
                self.head = record["commit"]
                self._keep(record)

    def _prove(self, finish: FinishEvent) -> None:
        self.proof = {
            "ok": finish["ok"],
            "onto": finish.get("onto", self.start["from_commit"]),
            "merged": finish.get("merged", False),
            "caveats": finish.get("caveats", []),
            "data": finish.get("data", {}),
            "gains": finish.get("gains", True),
        }
        if measured := measured_by(finish, self.unapplied):
            self.states = {name: _without_interval(s) for name, s in measured["states"].items()}
            self.unapplied = recipe_gains.after_finish(self.unapplied, finish)

    def _keep(self, trial: TrialEvent) -> None:
        self.unapplied = recipe_gains.after_keep(self.unapplied, trial, self.start)
        self.deficits, self.proof, self.merge = trial["deficits"], None, None
        for name, state in trial["states"].items():
            now = _without_interval(state)
            if known := self.states.get(name):
                now |= {"before": known["before"], "speedup": known["speedup"] * now["speedup"]}
                if "peak_bytes" in known and "peak_bytes" in now:
                    now["peak_bytes"] = [known["peak_bytes"][0], now["peak_bytes"][1]]
            self.states[name] = now


def measured_by(
    finish: FinishEvent, unapplied: recipe_gains.Unapplied
) -> FinishEvent | WithRecipes | None:
    """Its figures for the head as the referee builds it, if it got that far."""
    if not finish["speedup"] or (unapplied and "against" in finish and not finish["ok"]):
        return finish.get("with_recipes")
    return finish.get("with_recipes") or finish


def _without_interval(state: StateFigures) -> StateFigures:
    state = state.copy()
    state.pop("interval", None)
    return state


class Ledger:
    def __init__(
        self, folder: Path, secrets: Callable[[], Secrets] = lambda: Secrets(os.environ.items())
    ) -> None:
        self._secrets = secrets
        self.path = folder / "ledger.jsonl"
        self._cache = folder / "standing.json"

    def create(self, *records: Event) -> None:
        write_atomically(self.path, b"".join(_line(self._written(record)) for record in records))

    def append(self, record: AnyEvent) -> AnyEvent:
        """For the holder of the campaign's lock. Returns the record as written."""
        record = self._written(record)
        with self.path.open("ab+") as file:
            file.seek(-1, os.SEEK_END)
            # A line that a kill cut short stays, spoilt for good by a byte that JSON cannot hold.
            file.write((b"" if file.read(1) == b"\n" else b"\x18\n") + _line(record))
            file.flush()
            os.fsync(file.fileno())
        self.summary(save=True)
        return record

    def summary(self, save: bool = False) -> LedgerSummary:
        """`save` renews the summary, if it is behind; that is for the holder of the lock."""
        summary = None
        with suppress(OSError, ValueError, TypeError):
            cached = LedgerSummary(**(saved := json.loads(self._cache.read_bytes())))
            if saved.keys() == vars(cached).keys() and cached.offset <= self.path.stat().st_size:
                summary = cached
        summary = summary or self.opening()
        known = summary.offset
        for end, record in self.since(known):
            summary.add(record)
            summary.offset = end
        if save and summary.offset > known:
            with suppress(OSError):
                write_atomically(self._cache, json.dumps(asdict(summary)).encode())
        return summary

    def opening(self) -> LedgerSummary:
        """The summary that the records have yet to be added to."""
        start = next((record for record in self.records() if record["event"] == "start"), None)
        if not start or not (first := next(self.trials(), None)) or not first["commit"]:
            raise Refusal(f"{self.path} holds no baseline. Restore it, or start a new campaign.")
        return LedgerSummary(start=start, sitting=start["sitting"], last=first)

    def summary_at(self, commit: str | None) -> LedgerSummary:
        """As it was when that commit had been kept; at the baseline if it never was."""
        summary, baseline = self.opening(), None
        for record in self.records():
            summary.add(record)
            if summary.head and summary.head == commit:
                return summary
            baseline = baseline or (deepcopy(summary) if summary.head else None)
        return baseline or summary

    def records(self) -> Iterator[Event]:
        return (record for _, record in self.since(0))

    def trials(self, offset: int = 0) -> Iterator[TrialEvent]:
        return (record for _, record in self.since(offset) if record["event"] == "trial")

    def kept(self) -> Iterator[TrialEvent]:
        """The trials that made a commit. The baseline is none of them."""
        return (trial for trial in self.trials() if trial["commit"] and trial["trial"])

    def since(self, offset: int) -> Iterator[tuple[int, Event]]:
        """Each record after that byte, with the offset of its end."""
        with self.path.open("rb") as file:
            file.seek(offset)
            for line in file:
                offset += len(line)
                if line.endswith(b"\n") and not line.endswith(b"\x18\n") and line.strip():
                    yield offset, self._parse(line, offset - len(line))

    def _written(self, record: AnyEvent) -> AnyEvent:
        written: AnyEvent = stamp() | self._secrets().masked_json(record, IDENTIFIERS)
        return written

    def _parse(self, line: bytes, offset: int) -> Event:
        with suppress(ValueError, KeyError, TypeError):
            record: Event = json.loads(line)
            if record["schema"] > SCHEMA:
                raise Refusal(f"A newer autocuda wrote {self.path}. Upgrade to open it.")
            if "event" in record:
                return record
        raise Refusal(
            f"{self.path} is damaged at byte {offset}. Restore it, or start a new campaign."
        )


def _line(record: Event) -> bytes:
    return json.dumps(record, allow_nan=False).encode() + b"\n"
