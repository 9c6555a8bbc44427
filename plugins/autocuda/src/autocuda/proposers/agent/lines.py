"""The designs that agents are building beside the branch, and how promising each is."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from autocuda.campaign.versions import Node, VersionTree
from autocuda.records.events import TrialEvent
from autocuda.records.runs import IterationEvent

_IN_THE_CHECKOUT = 0  # the key of a lone agent's draft
_PATIENCE = 2  # iterations in a row that leave a line where it was
_HOPE = 0.15  # what a design that nobody has refined is expected to gain in an iteration
_MEMORY = 0.5  # the weight of that hope, or of earlier iterations, beside the latest
_HORIZON = 3  # iterations


@dataclass
class Line:
    tip: TrialEvent  # its best version; or its latest edit, if no commit holds one
    pace: float = _HOPE  # the logarithm of what it gains in an iteration
    idle: int = 0


class Lines:
    def __init__(self, versions: VersionTree) -> None:
        self._versions = versions
        self.designs: list[Node] = []  # the first valid version of each
        self._open: dict[int, Line] = {}

    def add(self, record: IterationEvent, trials: list[TrialEvent]) -> None:
        """Takes in an iteration, with its trials."""
        own = [t for t in trials if not t["commit"] and t["files"] and t["status"] != "rejected"]
        valid = [self._versions.nodes[t["trial"]] for t in trials if t["states"]]
        is_new = record.get("version") not in self._versions.nodes
        if valid and is_new and record["stage"] in ("draft", "continue"):
            self.designs.append(valid[0])
        if "agent_number" not in record:
            if record["stage"] == "draft" and own and not any(t["commit"] for t in trials):
                self._open[_IN_THE_CHECKOUT] = Line(own[-1])
            return
        is_meant = record["stage"] in ("draft", "continue")
        nodes = [self._versions.nodes[t["trial"]] for t in own if "version" in t]
        rivals = [n for n in nodes if n.is_rival and (is_meant or len(n.line) > 2)]
        key = self._key_of(record.get("version")) if is_meant else None
        line = self._open.pop(key, None) if key else None
        if any(t["commit"] and "merges" in t for t in trials) and is_meant:
            return  # it has become the head
        former = self._versions.nodes.get(line.tip["trial"]) if line else None
        if best := max([former, *rivals] if former else rivals, key=self._lead, default=None):
            start = former or (best.line[1] if len(best.line) > 2 else None)
            line = line or Line(best.record)
            if start:
                gain = self._versions.lead(best, start)
                line.pace = _MEMORY * line.pace + (1 - _MEMORY) * gain
                line.idle = 0 if gain > 0.01 else line.idle + 1
            line.tip = best.record
        elif line:
            line.idle, line.tip = line.idle + 1, own[-1] if own else line.tip
        elif record["stage"] == "draft" and own and not any(t["commit"] for t in trials):
            line = Line(own[-1])  # a design that has only been buggy so far
        if line and line.idle < _PATIENCE:
            self._open[record["iteration"]] = line

    def drop_draft(self) -> None:
        self._open.pop(_IN_THE_CHECKOUT, None)

    def draft(self) -> int | None:
        """The trial that holds a lone agent's."""
        return line.tip["trial"] if (line := self._open.get(_IN_THE_CHECKOUT)) else None

    def promising(self) -> Iterator[tuple[float, int]]:
        """Each tip's trial, after the lead over the head that it would have at its present pace."""
        for key, line in self._open.items():
            node = self._versions.nodes.get(line.tip["trial"])
            prospect = (self._lead(node) if node else -2 * _HOPE) + _HORIZON * line.pace
            if key != _IN_THE_CHECKOUT and prospect > 0:
                yield prospect, line.tip["trial"]

    def _lead(self, node: Node) -> float:
        return self._versions.lead(node, self._versions.head)

    def _key_of(self, tip: int | None) -> int | None:
        return next((key for key, line in self._open.items() if line.tip["trial"] == tip), None)
