"""The designs that agents are building beside the branch, and how promising each is."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from autocuda.campaign.versions import Node, VersionTree
from autocuda.records.events import TrialEvent
from autocuda.records.runs import IterationEvent

_IN_THE_CHECKOUT = 0  # the key of a lone agent's draft
_PATIENCE = 2  # iterations in a row that leave a line where it was
_PROGRESS = 0.01
_HOPE = 0.15  # what a design that nobody has refined is expected to gain in an iteration
_MEMORY = 0.5  # the weight of that hope, or of earlier iterations, beside the latest
_HORIZON = 2  # iterations
_DOUBT = 0.3  # the benefit of it, for a line that has had one iteration


@dataclass
class Line:
    tip: TrialEvent  # its best version; or its latest edit, if no commit holds one
    pace: float = _HOPE  # the logarithm of what it gains in an iteration
    idle: int = 0
    iterations: int = 0


class Lines:
    def __init__(self, versions: VersionTree) -> None:
        self._versions = versions
        self.designs: list[Node] = []  # the first valid version of each
        self._open: dict[int, Line] = {}

    def add(self, record: IterationEvent, trials: list[TrialEvent]) -> None:
        """Takes in an iteration, with its trials."""
        nodes, is_meant = self._versions.nodes, record["stage"] in ("draft", "continue")
        valid = [nodes[trial["trial"]] for trial in trials if trial["states"]]
        if is_meant and valid and record.get("version") not in nodes:
            self.designs.append(valid[0])
        line = self._open.pop(self._key_of(record), None) if is_meant else None
        edits = [trial for trial in trials if trial["files"] and trial["status"] != "rejected"]
        if is_meant and any(trial["commit"] for trial in trials):
            return  # it has become the head
        if "agent_number" not in record:
            if line := Line(edits[-1]) if is_meant and edits else line:
                self._open[_IN_THE_CHECKOUT] = line
            return
        rivals = [node for node in valid if node.is_rival and (is_meant or len(node.line) > 2)]
        if line := self._moved_on(line, rivals, edits if is_meant else []):
            line.iterations += 1
            if line.idle < _PATIENCE:
                self._open[record["iteration"]] = line

    def _moved_on(
        self, line: Line | None, rivals: list[Node], edits: list[TrialEvent]
    ) -> Line | None:
        """After an iteration that made these versions of it, and these edits in all."""
        former = self._versions.nodes.get(line.tip["trial"]) if line else None
        if not (former or rivals):  # a design that has only been buggy so far
            tip = edits[-1] if edits else line and line.tip
            return Line(tip, idle=line.idle + 1 if line else 0) if tip else None
        best = max([former, *rivals] if former else rivals, key=self._lead)
        line = line or Line(best.record)
        line.tip = best.record
        if (start := former or best.line[1]) is not best or former:
            gain = self._versions.lead(best, start)
            line.pace = _MEMORY * line.pace + (1 - _MEMORY) * gain
            line.idle = 0 if gain > _PROGRESS else line.idle + 1
        return line

    def drop_draft(self) -> None:
        self._open.pop(_IN_THE_CHECKOUT, None)

    def draft(self) -> int | None:
        """The trial that holds a lone agent's."""
        return line.tip["trial"] if (line := self._open.get(_IN_THE_CHECKOUT)) else None

    def promising(self) -> Iterator[tuple[float, int]]:
        """Each tip's trial, after the lead over the head that it would have at its present pace."""
        for key, line in self._open.items():
            if line.tip["trial"] in self._versions.landed:
                continue
            node = self._versions.nodes.get(line.tip["trial"])
            prospect = (self._lead(node) if node else -2 * _HOPE) + _HORIZON * line.pace
            if key != _IN_THE_CHECKOUT and (prospect := prospect + _DOUBT / line.iterations) > 0:
                yield prospect, line.tip["trial"]

    def _lead(self, node: Node) -> float:
        return self._versions.lead(node, self._versions.head)

    def _key_of(self, record: IterationEvent) -> int:
        """Of the line that its brief named, or else one that no line has."""
        if "agent_number" not in record:
            return _IN_THE_CHECKOUT
        tip = record.get("version")
        return next((key for key, line in self._open.items() if line.tip["trial"] == tip), -1)
