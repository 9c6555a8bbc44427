"""The scheduler, on invented records."""

import sys
from collections import Counter
from statistics import median

from autocuda.proposers.agent.scheduler import Brief, Scheduler
from support import ROOT


class Ledger:
    def __init__(self, hotspots=(), benchmarks=("a",)):
        self.scheduler, self.trials, self.iterations = Scheduler(), 0, 0
        infos = {name: {"states": {name: {}}} for name in benchmarks}
        self.scheduler.add({"event": "start", "weights": {"b": 3}, "benchmarks": infos})
        found = [{"name": name, "share": share} for name, share in dict(hotspots).items()]
        self.trial("baseline", 1, None, hotspots={"a": {"hotspots": found}} if found else {})

    def trial(self, status, speedup, parent, **more):
        number, self.trials = self.trials, self.trials + 1
        is_kept = status in ("baseline", "improved")
        record = {"event": "trial", "trial": number, "status": status, "speedup": speedup}
        record |= {"base": str(parent), "commit": str(number) if is_kept else None}
        record |= {"states": {"a": {"speedup": speedup}}, "files": ["k"], "iteration": -1}
        self.scheduler.add(record | ({} if is_kept else {"version": str(number)}) | more)
        return number

    def iteration(self, brief, *trials, alone=False):
        self.iterations += 1
        record = {"event": "iteration", "iteration": self.iterations, "counted": True}
        record |= {"stage": brief.kind, "version": brief.version, "focus": brief.focus}
        self.scheduler.add(record | {"trials": trials} | ({} if alone else {"agent_number": 1}))

    def deal(self, agents):
        running = []
        for _ in range(agents):
            running.append(self.scheduler.deal(running, agents, None))
        return running

    def kinds(self, agents):
        return Counter(brief.kind for brief in self.deal(agents))


def test_a_lone_agent_takes_the_stages_in_turn_and_begins_again_after_a_gain():
    ledger, stages = Ledger(), []
    for number in range(13):
        brief = ledger.scheduler.deal([], None, None)
        gain = [ledger.trial("improved", 2, 0)] if number == 11 else []
        ledger.iteration(brief, *gain, alone=True)
        stages.append(brief.kind)
    ladder = ["refine"] * 2 + ["research"] * 2
    assert stages == [*ladder, *["draft"] * 4, *ladder, "refine"]


def test_agents_go_where_the_gains_come_from_and_a_stall_replaces_their_briefs():
    ledger = Ledger()
    assert ledger.kinds(8).keys() == {"refine", "research", "draft"}
    for parent in range(3):
        ledger.iteration(Brief("refine"), ledger.trial("improved", 1.3, parent))
        ledger.iteration(Brief("research"))
    assert ledger.kinds(8)["refine"] >= 6
    for _ in range(16):
        ledger.iteration(Brief("refine"))
    assert ledger.kinds(8)["draft"] >= 6


def test_hotspots_get_agents_by_their_share_and_fewer_where_briefs_have_failed():
    ledger = Ledger({"large": 0.6, "medium": 0.3, "tiny": 0.01})
    before = Counter(brief.focus for brief in ledger.deal(13) if brief.focus)
    assert before["large"] == 2 * before["medium"] and not before["tiny"]
    assert "hotspot" in ledger.kinds(13) and "refine" not in ledger.kinds(13)
    for _ in range(2):
        ledger.iteration(Brief("hotspot", focus="large"))
    assert ledger.deal(2)[0].focus == "medium"


def test_benchmarks_are_shared_out_by_their_weight():
    foci = [brief.focus for brief in Ledger(benchmarks="ab").deal(6) if brief.focus]
    assert Counter(foci) == {"b": 3, "a": 1}


def test_a_design_is_continued_by_one_agent_while_it_is_promising():
    ledger = Ledger()
    first = ledger.trial("regressed", 0.5, 0)
    ledger.iteration(Brief("draft"), first, tip := ledger.trial("advanced", 1.5, first))
    hopeless = ledger.trial("regressed", 0.1, 0)
    ledger.iteration(Brief("draft"), hopeless)
    assert [b.version for b in ledger.deal(16) if b.kind == "continue"] == [tip]
    for _ in range(2):
        ledger.iteration(Brief("continue", tip), ledger.trial("unchanged", 1, tip))
    assert "continue" not in ledger.kinds(16)
    assert [node.trial for node in ledger.scheduler.lines.designs] == [first, hopeless]


def test_a_version_is_offered_for_combining_twice_at_most():
    ledger = Ledger()
    ledger.trial("improved", 1.5, 0)
    late = ledger.trial("advanced", 1.01, 0)
    for _ in range(2):
        assert ledger.kinds(8)["combine"] == 1
        ledger.iteration(Brief("combine", late))
    assert "combine" not in ledger.kinds(8)


def test_eight_agents_reach_one_agents_night_in_ninety_minutes(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT / "benchmarks"), *sys.path])
    from search import FAMILIES, Campaign, Landscape

    ratios = []
    for family, seed in ((family, seed) for family in FAMILIES for seed in range(5)):
        one, tree = (Campaign(Landscape(family, seed), agents) for agents in (None, 8))
        one.run(8, 0)
        tree.run(1.5, 0)
        ratios.append(tree.curve[-2][1] / one.curve[-2][1])
    assert median(ratios) >= 1
