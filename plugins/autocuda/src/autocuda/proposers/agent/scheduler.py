"""Chooses each iteration's brief, from the ledger and from the briefs that are under way.

Three efforts compete: refining the head, researching it, and exploring other designs. Each gives
way to the next when it has gained nothing for a while, so a lone agent takes them in turn. Several
agents are shared out among them by what each effort has lately gained.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import filterfalse

from autocuda.campaign.versions import Node, VersionTree
from autocuda.proposers.agent.lines import Lines
from autocuda.records.events import Event, TrialEvent
from autocuda.records.hotspots import Breakdown
from autocuda.records.runs import IterationEvent, IterationStep

PATIENCE = {"refine": 2, "research": 2, "draft": 4}  # iterations with no gain, by effort
CONVERSIONS = 2  # iterations of one stall
_EFFORTS = {"hotspot": "refine", "combine": "refine", "continue": "draft"}
_FIRST_GUESS = {"refine": 0.05, "research": 0.12, "draft": 0.08}  # of an iteration's gain
_GUESS_WEIGHT = 0.3  # in iterations
_MEMORY = 0.7  # the weight that is left to an effort's past after each of its iterations
_OF_A_PROSPECT = 0.15  # what a line's hoped-for lead counts for, beside a gain that was made
_WORTH_COMBINING = 0.02
_COMBINATIONS = 2  # briefs for one version, if none leads to a measurement


@dataclass(frozen=True)
class Brief:
    kind: str
    version: int | None = None  # the trial to continue or to combine
    focus: str | None = None  # a hotspot or a benchmark
    iteration: int = 0  # once it is under way

    @classmethod
    def of(cls, record: IterationEvent | IterationStep) -> Brief:
        return cls(record["stage"], record.get("version"), record.get("focus"), record["iteration"])

    @property
    def effort(self) -> str:
        return _EFFORTS.get(self.kind, self.kind)


class Scheduler:
    def __init__(self) -> None:
        self.versions = VersionTree()
        self.lines = Lines(self.versions)
        self.stall = 0  # iterations since the last gain
        self.last_gain = 0  # a trial's number
        self._fruitless = Counter[str]()  # those iterations, by effort
        self._missed = Counter[str | None]()  # iterations since the last gain there, by focus
        self._yields = {effort: [0.0, 0.0] for effort in PATIENCE}  # fading gains, and iterations
        self._offered = Counter[int | None]()  # versions, for combining
        self._unclaimed: dict[int, TrialEvent] = {}  # trials whose iteration has yet to end
        self._benchmarks: dict[str, float] = {}  # the weight of each
        self._hotspots: dict[str, Breakdown] = {}

    def add(self, record: Event) -> None:
        self.versions.add(record)
        if record["event"] == "start":
            for name, info in record["benchmarks"].items():
                self._benchmarks[name] = sum(map(self.versions.weight, info["states"]))
        elif record["event"] == "run" and record["renewed"]:
            self._begin_again()
        elif record["event"] == "trial":
            self._add_trial(record)
        elif record["event"] == "iteration" and record["counted"]:
            self._add_iteration(record)

    def _begin_again(self) -> None:
        self.stall = 0
        self._fruitless.clear()
        self.lines.drop_draft()

    def _add_trial(self, trial: TrialEvent) -> None:
        self._unclaimed[trial["trial"]] = trial
        self._hotspots |= trial.get("hotspots", {}) if trial["commit"] else {}
        if trial["status"] == "improved":
            self.last_gain = trial["trial"]
            self._begin_again()

    def _add_iteration(self, record: IterationEvent) -> None:
        brief = Brief.of(record)
        trials = [self._unclaimed.pop(n) for n in record["trials"] if n in self._unclaimed]
        gains = [math.log(t["speedup"] or 1) for t in trials if t["status"] == "improved"]
        self._offered[brief.version] += brief.kind == "combine"
        self._missed[brief.focus] = 0 if gains else self._missed[brief.focus] + 1
        if past := self._yields.get(brief.effort):
            past[:] = past[0] * _MEMORY + sum(gains), past[1] * _MEMORY + 1
        self.lines.add(record, trials)
        if not gains:
            self.stall += 1
            self._fruitless[brief.effort] += 1
        if brief.effort != "draft" or self.drafts_left == PATIENCE["draft"]:
            self.lines.drop_draft()

    @property
    def drafts_left(self) -> int:
        """Iterations for a lone agent's draft, the next one included."""
        return PATIENCE["draft"] - self._fruitless["draft"] % PATIENCE["draft"]

    def deal(
        self,
        running: Sequence[Brief],
        agents: int | None,
        convert_after: int | None,
        is_in_the_head: Callable[[Node], bool] = lambda _: False,
    ) -> Brief:
        """`agents` is None for a lone one, which works on the branch itself.

        `convert_after` is given only if the head has something to convert.
        """
        busy = Counter(brief.effort for brief in running)
        may_convert = self._fruitless["convert"] < CONVERSIONS and not busy["convert"]
        if convert_after and self.stall >= convert_after and may_convert:
            return Brief("convert")
        if agents and (node := next(filterfalse(is_in_the_head, self._to_combine(running)), None)):
            return Brief("combine", node.trial)
        effort = min(PATIENCE, key=lambda each: self._load(each, busy, agents or 1))
        if not agents:
            return Brief(effort, self.lines.draft() if effort == "draft" else None)
        if effort == "draft":
            taken = {brief.version for brief in running}
            free = [each for each in self.lines.promising() if each[1] not in taken]
            return Brief("continue", max(free)[1]) if free else Brief("draft")
        focus = self._focus(running)
        is_hotspot = focus and self._hotspots and effort == "refine"
        return Brief("hotspot" if is_hotspot else effort, focus=focus)

    def _load(self, effort: str, busy: Counter[str], agents: int) -> float:
        """How often its patience has run out, plus how full its share of the agents is."""
        rounds = self._fruitless[effort] // (PATIENCE[effort] * agents)
        if not busy:
            return rounds
        share = self._expected(effort) / sum(map(self._expected, PATIENCE))
        return rounds + (busy[effort] + 0.5) / (share * agents)

    def _expected(self, effort: str) -> float:
        gains, iterations = self._yields[effort]
        lately = (gains + _GUESS_WEIGHT * _FIRST_GUESS[effort]) / (iterations + _GUESS_WEIGHT)
        if effort != "draft":
            return lately
        return lately + _OF_A_PROSPECT * sum(prospect for prospect, _ in self.lines.promising())

    def _focus(self, running: Sequence[Brief]) -> str | None:
        """By its share of the whole, divided among those who are on it or have failed there."""
        shares: dict[str, float] = defaultdict(float)
        for breakdown in self._hotspots.values():
            for hotspot in breakdown["hotspots"]:
                shares[hotspot["name"]] += hotspot["share"]
        if len(shares := shares or self._benchmarks) < 2:
            return None
        crowd = self._missed + Counter(b.focus for b in running if b.effort != "draft")
        return max(shares, key=lambda name: shares[name] / (1 + crowd[name]))

    def _to_combine(self, running: Sequence[Brief]) -> list[Node]:
        """The versions that no agent has in hand, with the most to give to the head first.

        A gain that has only met a conflict is taken up however small it is.
        """
        iterations, taken = {each.iteration for each in running}, {b.version for b in running}
        worth = {
            node: self._worth(node)
            for node in self.versions.untaken()
            if self._offered[node.trial] < _COMBINATIONS
            and node.trial not in taken
            and not (node.record["status"] == "advanced" and node.record["iteration"] in iterations)
        }
        wanted = (node for node in worth if worth[node] > _WORTH_COMBINING or not node.is_rival)
        return sorted(wanted, key=worth.__getitem__, reverse=True)

    def _worth(self, node: Node) -> float:
        """What the head would gain if it took only the states in which this version is ahead.

        A single edit is worth what it gained on its own parent, however far the head has moved.
        """
        record, versions, line = node.record, self.versions, node.line
        if node.is_rival and (len(line) > 2 or "merges" in record):
            is_tip = record["status"] == "advanced"
            leads = versions.leads(node, versions.head) if is_tip else {}
        else:
            leads = versions.leads(node, line[0])
            noise = (n for n, s in record["states"].items() if s.get("interval", [1])[0] <= 1)
            leads |= dict.fromkeys(noise, 0)
        weights = sum(map(versions.weight, node.gains))
        return sum(versions.weight(name) * max(0, lead) for name, lead in leads.items()) / weights
