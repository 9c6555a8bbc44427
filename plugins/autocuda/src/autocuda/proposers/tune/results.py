"""What became of each configuration, on disk as it happens, so that any later search goes on."""

from __future__ import annotations

import csv
import io
import json
import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from autocuda.core.files import write_atomically
from autocuda.proposers.tune.choices import number
from autocuda.proposers.tune.config_timer import Figures
from autocuda.proposers.tune.space import Point, Space
from autocuda.proposers.tune.spills import Spills
from autocuda.records.ledger import Record
from autocuda.records.limits import Limits
from autocuda.referee.estimate import weighted_mean
from autocuda.referee.sampling import Scoring
from autocuda.report.spreadsheet import inert

MEASURED, SPILLED = "measured", "spilled"
_PENALTY = 5  # for each unit by which a state falls past the referee's limit


@dataclass
class Result:
    status: str  # MEASURED, SPILLED, or the status that a trial would have
    gains: Figures = field(default_factory=dict)  # over the incumbent, as logarithms
    rounds: int = 0
    reason: str | None = None
    log: str | None = None


@dataclass(frozen=True)
class Scale:
    """Turns gains into one number, as the referee would see them."""

    scoring: Scoring
    limits: Limits

    def mean(self, gains: Figures) -> float:
        return weighted_mean(gains, self.scoring.weights)

    def overdraft(self, gains: Figures) -> float:
        """By how much the worst state is slower than the referee allows."""
        return max(0.0, -min(gains.values()) - math.log1p(self.limits.state_loss))

    def score(self, gains: Figures) -> float:
        return self.mean(gains) - _PENALTY * self.overdraft(gains)

    def is_gain(self, gains: Figures) -> bool:
        """Whether the referee would keep it, if these figures held."""
        mean, best = self.mean(gains), max(gains.values())
        in_one = mean >= 0 and best >= math.log1p(self.limits.state_gain)
        return in_one or mean >= math.log1p(self.limits.min_gain)


class ConfigResults:
    """The file holds times and rates, not gains, so it stays true when the incumbent changes."""

    def __init__(self, folder: Path, spaces: list[Space], scale: Scale) -> None:
        self.path, self.scale = folder / "results.jsonl", scale
        self.of: dict[Space, dict[Point, Result]] = {space: {} for space in spaces}
        self._reference: Figures = {}
        self._records: list[Record] = []
        with suppress(FileNotFoundError):
            for line in self.path.read_bytes().split(b"\n"):
                with suppress(ValueError):  # a line that a kill cut short
                    if isinstance(record := json.loads(line), dict):
                        self._records.append(record)

    def spills(self, trees: list[str], names: list[str]) -> Spills | None:
        """What an earlier search found to be usual for these trees and benchmarks."""
        return next((r["spills"] for r in self._records if r.get("of") == [trees, names]), None)

    def note_spills(self, trees: list[str], names: list[str], spills: Spills) -> None:
        self._append({"of": [trees, names], "spills": spills})

    def resume(self, head: str, figures: Figures, spills_count: bool) -> None:
        """Reads the earlier results. `figures` are the incumbent's, unless it has earlier ones."""
        earlier = (r["figures"] for r in self._records if r.get("incumbent") == head)
        self._reference = figures | next(iter(list(earlier)[-1:]), {})
        self._append({"incumbent": head, "figures": self._reference})
        for space, point, record in self.earlier():
            if spills_count or record["status"] != SPILLED:
                with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
                    self.of[space][point] = self._result(space, record)

    def earlier(self) -> list[tuple[Space, Point, Record]]:
        records = [record for record in self._records if {"values", "status"} <= record.keys()]
        found = ((s, s.point(record["values"]), record) for s in self.of for record in records)
        return [(space, point, record) for space, point, record in found if point]

    def add(self, space: Space, point: Point, result: Result, lasting: bool = True) -> None:
        self.of[space][point] = result
        if lasting:
            details = {"rounds": result.rounds, "reason": result.reason, "log": result.log}
            figures = self.figures(result.gains)
            record = {"values": space.values(point), "status": result.status, "figures": figures}
            self._append(record | details)

    def figures(self, gains: Figures) -> Figures:
        """In each state's own unit, with the drift taken out."""
        return {s: self._reference[s] * math.exp(-self._sign(s) * g) for s, g in gains.items()}

    def ranked(self, space: Space) -> list[tuple[Point, Result]]:
        """Those that were measured and are allowed, the best first."""
        found = (item for item in self.of[space].items() if item[1].gains and space.allows(item[0]))
        return sorted(found, key=lambda item: -self.scale.score(item[1].gains))

    def counts(self, space: Space) -> dict[str, int]:
        return dict(Counter(result.status for result in self.of[space].values()).most_common())

    def write_table(self, space: Space, path: Path) -> None:
        failed = [item for item in self.of[space].items() if not item[1].gains]
        text = io.StringIO()
        table = csv.writer(text, lineterminator="\n")
        labels = [parameter.label for parameter in space.parameters]
        table.writerow([*labels, "status", "speedup", *space.states, "rounds", "reason", "log"])
        for point, result in self.ranked(space) + failed:
            cells = [""] * (1 + len(space.states))
            if result.gains:
                speedup, figures = (
                    math.exp(self.scale.mean(result.gains)),
                    self.figures(result.gains),
                )
                cells = [f"{value:.6g}" for value in (speedup, *map(figures.get, space.states))]
            values = (inert(v) if number(v) is None else v for v in space.values(point).values())
            details = result.rounds, inert(result.reason or ""), result.log
            table.writerow([*values, result.status, *cells, *details])
        write_atomically(path, text.getvalue().encode(errors="replace"))

    def _result(self, space: Space, record: Record) -> Result:
        result = Result(record["status"], {}, record["rounds"], record["reason"], record["log"])
        for state in space.states if result.status == MEASURED else []:
            gain = self._sign(state) * math.log(self._reference[state] / record["figures"][state])
            if not math.isfinite(gain):
                raise ValueError(f"{state} has no measurement")
            result.gains[state] = gain
        return result

    def _sign(self, state: str) -> int:
        return -1 if state in self.scale.scoring.higher_is_better else 1

    def _append(self, record: Record) -> None:
        """The line end comes first, and so closes a line that a kill left open."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a") as file:
            file.write("\n" + json.dumps(record, allow_nan=False))
