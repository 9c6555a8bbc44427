"""The scheduler on seeded landscapes: several agents over a tree of versions, against one agent.

Agents, builds and the card are simulated. The scheduler, the tree and the choice of how to carry a
change over are the product's own, and read records like those of a ledger.
"""

import argparse
import heapq
import math
import random
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from statistics import geometric_mean, median
from typing import Any

from autocuda.campaign.versions import Carry, Node
from autocuda.proposers.agent.scheduler import Brief, Scheduler
from autocuda.records.limits import Limits
from landscapes import FAMILIES, Code, Edit, Known, Landscape, SimulatedAgent
from scratch import print_row

HOUR = 3600
NOISE = 0.002  # of a verdict's figure for one state
VERDICT_SECONDS, CARD_SECONDS = 10, 5
REMEMBERED = 25  # ideas that were not kept, which is about what a brief has room for


class Campaign:
    """`agents` is None for a lone agent in the checkout, as under `run` without `--agents`."""

    def __init__(self, landscape: Landscape, agents: int | None) -> None:
        self.land, self.agents, self.scheduler = landscape, agents, Scheduler()
        self.rng, self.tree = random.Random(landscape.seed), self.scheduler.versions
        self.now = self.card_free = 0.0
        self.edits: list[Edit] = []  # by trial
        # By design: each idea that was not kept, and whether it was only buggy.
        self.failures: dict[int | None, list[tuple[str, bool]]] = defaultdict(list)
        self.designs: set[str] = set()
        self.running: dict[int, Brief] = {}
        self.plans: dict[int, str] = {}
        self.curve: list[tuple[float, float]] = []  # after each proposal: the time, and the head
        self._iterations = count(1)
        self.judge(Edit(landscape.baseline, "baseline"), None, {})

    def run(self, hours: float, proposals: int) -> None:
        """Until both have passed."""
        queue = [(0.0, n, self.work(n)) for n in range(1, (self.agents or 1) + 1)]
        while self.now < hours * HOUR or len(self.curve) < proposals:
            self.now, number, agent = heapq.heappop(queue)
            heapq.heappush(queue, (self.now + next(agent), number, agent))

    def code(self, node: Node) -> Code:
        return self.edits[node.trial].code

    def gains(self, code: Code, over: Code) -> dict[str, float] | None:
        after, before = self.land.times(code), self.land.times(over)
        return after and before and {state: before[state] / after[state] for state in after}

    def judge(self, edit: Edit, parent: Node | None, origin: dict[str, Any]) -> dict[str, Any]:
        number, limits = len(self.edits), Limits()
        true = self.gains(edit.code, self.code(parent) if parent else edit.code) or {}
        seen = {s: g * self.rng.lognormvariate(0, NOISE * bool(parent)) for s, g in true.items()}
        overall = geometric_mean(seen.values()) if seen else None
        if not parent:
            status = "baseline"
        elif not overall:
            status = "validation_error"
        elif min(seen.values()) < 1 - limits.state_loss or overall < 1 - limits.min_gain:
            status = "regressed"
        elif overall < 1 + limits.min_gain + 2 * NOISE:
            status = "unchanged"
        else:
            status = "improved" if parent is self.tree.head else "advanced"
        is_kept = status in ("baseline", "improved")
        record: Any = {
            **origin,
            **{"event": "trial", "trial": number, "status": status, "speedup": overall},
            **{"base": parent and parent.commit, "files": ["kernel"]},
            "commit": str(number) if is_kept else None,
            "states": {s: {"speedup": g, "interval": [g - 3 * NOISE]} for s, g in seen.items()},
        }
        if self.agents and seen and not is_kept:
            record["version"] = str(number)
        if parent and status in ("validation_error", "regressed", "unchanged"):
            self.failures[parent.design].append((edit.idea, not seen))
        self.edits.append(edit)
        self.scheduler.add(record)
        return dict(record)

    def known(self, number: int, parent: Node) -> Known:
        recent = self.failures[parent.design][-REMEMBERED:]
        lost = {idea for idea, is_buggy in recent if not is_buggy} | self.designs
        others = {idea for other, idea in self.plans.items() if other != number}
        return Known(lost, {idea for idea, _ in recent} - lost, others)

    def turn(self) -> float:
        """The seconds until a verdict."""
        self.card_free = max(self.card_free, self.now) + CARD_SECONDS
        return self.card_free - CARD_SECONDS + VERDICT_SECONDS - self.now

    def work(self, number: int) -> Iterator[float]:
        """One agent after another. Each step yields the seconds that it takes."""
        while True:
            brief = self.scheduler.deal([*self.running.values()], self.agents, None)
            brief = Brief(brief.kind, brief.version, brief.focus, next(self._iterations))
            self.running[number], trials = brief, list[int]()
            yield from Iteration(self, number, brief, trials).steps()
            del self.running[number]
            record: Any = {"event": "iteration", "iteration": brief.iteration, "counted": True}
            record |= {"stage": brief.kind, "version": brief.version, "focus": brief.focus}
            record |= {"agent_number": number} if self.agents else {}
            self.scheduler.add(record | {"trials": trials})


class Iteration:
    def __init__(self, campaign: Campaign, number: int, brief: Brief, trials: list[int]) -> None:
        self.campaign, self.number, self.brief, self.trials = campaign, number, brief, trials
        self.agent, tree = SimulatedAgent(campaign.land, campaign.rng), campaign.tree
        self.parent = tree.head
        self.draft: Code | None = None  # a lone agent's, which is judged against the head
        self.buggy: Edit | None = None
        self.merging: Node | None = None
        self.needs_design = brief.kind == "draft" and brief.version is None
        if brief.version is None:
            return
        node, edit = tree.nodes.get(brief.version), campaign.edits[brief.version]
        if brief.kind == "combine":
            self.merging = node
        elif not node:
            self.buggy, self.needs_design = edit, True
        elif node.commit:
            self.parent = node
        else:
            self.draft = edit.code

    def steps(self) -> Iterator[float]:
        campaign = self.campaign
        for _ in range(self.agent.trials):
            edit = self.propose()
            campaign.plans[self.number] = edit.idea
            yield self.agent.think_seconds()
            yield campaign.turn()
            record = self.judge(edit, self.parent, self.merging)
            was_mended, self.buggy = self.buggy, None
            if not record["states"]:
                self.buggy = edit if self.needs_design or not was_mended else None
                self.merging = self.buggy and self.merging
            else:
                yield from self.go_on(campaign.tree.nodes[record["trial"]])
            if self.parent.is_kept and not self.buggy:
                self.parent = campaign.tree.head
            head = campaign.gains(campaign.code(campaign.tree.head), campaign.land.baseline)
            campaign.curve.append((campaign.now, geometric_mean((head or {}).values())))
        del campaign.plans[self.number]

    def propose(self) -> Edit:
        campaign, brief = self.campaign, self.brief
        code, known = (
            self.draft or campaign.code(self.parent),
            campaign.known(self.number, self.parent),
        )
        if self.buggy:
            return self.agent.mend(self.buggy)
        if self.merging:
            return self.agent.combine(code, campaign.code(self.merging))
        if self.needs_design:
            return self.agent.redesign(code, known)
        return self.agent.refine(code, known, brief.focus, brief.kind == "research")

    def judge(self, edit: Edit, parent: Node, merges: Node | None) -> dict[str, Any]:
        origin = {"iteration": self.brief.iteration} | ({"merges": merges.trial} if merges else {})
        record = self.campaign.judge(edit, parent, origin)
        self.trials.append(record["trial"])
        return record

    def go_on(self, node: Node) -> Iterator[float]:
        """After a valid candidate, as the brief and `autocuda trial` have it."""
        campaign, status, tree = self.campaign, node.record["status"], self.campaign.tree
        was_design, self.needs_design, self.merging = self.needs_design, False, None
        if was_design:
            campaign.designs.add(campaign.edits[node.trial].idea)
        if status == "improved":
            self.parent, self.draft = node, None
        elif not campaign.agents:  # it reads the figures, and goes back to its best draft
            gains = self.draft and campaign.gains(campaign.code(node), self.draft)
            if was_design or (gains and math.prod(gains.values()) > 1):
                self.draft = campaign.code(node)
        elif was_design or status == "advanced":
            self.parent = node
        if status != "advanced":
            return
        head, edit = tree.head, campaign.edits[node.trial]
        merged = campaign.land.merge(campaign.code(node.line[0]), campaign.code(head), edit.code)
        way = tree.way_to_carry(node, merged is not None, Limits.min_gain)
        if way is Carry.BY_AN_AGENT:
            self.parent, self.merging = head, node
        elif way is not Carry.NOT_YET:  # the head stands still meanwhile
            code = merged if merged and way is Carry.MERGED else edit.code
            is_kept = self.judge(Edit(code, edit.idea), head, node)["commit"]
            self.parent = node if node.is_rival and not is_kept else tree.head
            yield campaign.turn()


def compare(family: str, seed: int, agents: int) -> tuple[float, ...]:
    one, tree = (Campaign(Landscape(family, seed), each) for each in (None, agents))
    one.run(32, 0)
    night, target = max((n, at[1]) for n, at in enumerate(one.curve) if at[0] <= 8 * HOUR)
    tree.run(8, len(one.curve))
    reached = next((at for at, head in tree.curve if head >= target - 1e-9), math.inf)
    ratios = (tree.curve[n][1] / one.curve[n][1] for n in (night, len(one.curve) - 1))
    by_morning = max(head for at, head in tree.curve if at <= 8 * HOUR) / target
    return target, reached / HOUR, *ratios, by_morning


def print_medians(name: str, rows: list[tuple[float, ...]]) -> None:
    targets, hours, *ratios = zip(*rows, strict=True)
    cells = (f"{median(each):.3f} ({geometric_mean(each):.3f})" for each in ratios)
    print_row(name, f"{median(targets):.2f}x", f"{median(hours):.2f} h", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=8)
    parser.add_argument("--first-seed", type=int, default=1000, help="tuning used 0 to 99")
    parser.add_argument("--seeds", type=int, default=100)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    print("Medians. The last three are the tree's result over one agent's (and the mean).")
    equal = "With its 8 hours' trials", "With its 32 hours' trials"
    print_row("Landscape", "One agent, 8 h", "The tree gets there in", *equal, "Both 8 h")
    every = []
    for family in FAMILIES:
        print_medians(family, rows := [compare(family, seed, given.agents) for seed in seeds])
        every += rows
    print_medians("all", every)


if __name__ == "__main__":
    main()
