"""The tree of versions that a ledger describes. The experiment branch is one line of it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from autocuda.records.events import Event, TrialEvent
from autocuda.records.limits import KEPT
from autocuda.referee.estimate import weighted_mean


class Carry(Enum):
    """How a version that has advanced may reach the branch."""

    MERGED = auto()  # its line's change, on top of the head
    WHOLE = auto()  # in place of the head's design
    BY_AN_AGENT = auto()
    NOT_YET = auto()


@dataclass(eq=False)
class Node:
    """A valid version: the baseline, or a candidate that was timed against its parent."""

    record: TrialEvent
    parent: Node | None
    gains: dict[str, float]  # by state, the logarithm of its speed-up over the baseline
    children: list[Node] = field(default_factory=list, repr=False)

    @property
    def trial(self) -> int:
        return self.record["trial"]

    @property
    def is_kept(self) -> bool:
        return self.record["status"] in KEPT

    @property
    def commit(self) -> str | None:
        """A loser has one only if it was judged in an agent's worktree."""
        return self.record["commit"] or self.record.get("version")

    @property
    def line(self) -> list[Node]:
        """From where it left the branch, which comes first, to itself."""
        nodes = [self]
        while not nodes[-1].is_kept and (parent := nodes[-1].parent):
            nodes.append(parent)
        return nodes[::-1]

    @property
    def is_rival(self) -> bool:
        """Whether its line began with a loss, as a new design does, and not just too late."""
        return not self.is_kept and self.line[1].record["status"] != "advanced"

    def with_descendants(self) -> list[Node]:
        nodes = [self]
        for node in nodes:  # which grows meanwhile
            nodes += node.children
        return nodes

    @property
    def design(self) -> int | None:
        """The trial that began its line, if that is a rival of the branch."""
        return self.line[1].trial if self.is_rival else None


class VersionTree:
    def __init__(self) -> None:
        self.nodes: dict[int, Node] = {}  # by trial
        self.head: Node
        self.merged: set[int] = set()  # the trials whose change has been judged on another version
        self.landed: set[int] = set()  # those of them whose change was kept
        self._weights: Mapping[str, float] = {}
        self._by_commit: dict[str, Node] = {}

    @classmethod
    def of(cls, records: Iterable[Event]) -> VersionTree:
        tree = cls()
        for record in records:
            tree.add(record)
        return tree

    def add(self, record: Event) -> None:
        if record["event"] == "start":
            self._weights = record["weights"]
        if record["event"] != "trial" or "repeats" in record:
            return
        if "merges" in record and (record["states"] or record["status"] == "unchanged"):
            self.merged.add(record["merges"])
            self.landed.update([record["merges"]] if record["commit"] else [])
        if not record["states"]:
            return
        parent = self.parent_of(record)
        gains = dict(parent.gains) if parent else {}
        for name, state in record["states"].items():
            gains[name] = gains.get(name, 0) + math.log(state["speedup"])
        node = self.nodes[record["trial"]] = Node(record, parent, gains)
        if parent:
            parent.children.append(node)
        if node.commit:
            self._by_commit[node.commit] = node
        if node.is_kept:
            self.head = node

    def at(self, commit: str) -> Node | None:
        return self._by_commit.get(commit)

    def parent_of(self, trial: TrialEvent) -> Node | None:
        """The version that it was judged against. The baseline has none."""
        return self._by_commit.get(trial["base"], self.head) if trial["trial"] else None

    def lead(self, node: Node, over: Node) -> float:
        """The logarithm of its overall speed-up, from the verdicts between the two."""
        return weighted_mean(self.leads(node, over), self._weights)

    def untaken(self) -> list[Node]:
        """The versions off the branch whose change no later one has taken up."""
        return [
            node
            for node in self.nodes.values()
            if "version" in node.record
            and node.trial not in self.merged
            and not any(child.record["status"] == "advanced" for child in node.children)
        ]

    def way_to_carry(self, node: Node, merges_cleanly: bool, min_gain: float) -> Carry:
        if not node.is_rival:
            return Carry.MERGED if merges_cleanly else Carry.BY_AN_AGENT
        if merges_cleanly and self.lead(node, node.line[0]) > math.log1p(min_gain):
            return Carry.MERGED
        return Carry.WHOLE if self.lead(node, self.head) > math.log1p(min_gain) else Carry.NOT_YET

    @staticmethod
    def leads(node: Node, over: Node) -> dict[str, float]:
        return {name: gain - over.gains.get(name, 0) for name, gain in node.gains.items()}

    def weight(self, state: str) -> float:
        return self._weights.get(state, 1)
