"""Campaigns of several agents, whose versions form a tree. Their figures are made up."""

import math

from autocuda.records.limits import KEPT
from report.invented import FAILURES, Invented, some_diff

CLIENTS = ("claude", "a-model", 1.25), ("claude", "a-small-model", 0.4), ("codex", None, None)


class InventedTree(Invented):
    def __init__(self, root, *args, **start):
        super().__init__(root, *args, **start)
        self.commits, self.head_trial = {0: self.head}, 0

    def on(self, parent, status, speedup=None, **more):
        """A trial from an agent's worktree, against that trial's version. Returns its number."""
        number, origin = self.number, {"agent_number": 1, "iteration": 1, "parent": parent}
        if speedup and status not in KEPT and "repeats" not in more:
            origin["version"] = self.commits[number] = f"{number:07x}".ljust(40, "e")
        self.trial(status, speedup, base=self.commits[parent], **origin | more)
        if status in KEPT:
            self.commits[number], self.head_trial = self.head, number
        return number

    def small(self):
        """The branch is 0, 1, 3 and 8. Side lines are 2, and 4, 6 and 7, which 8 merges."""
        self.run(agents=2)
        self.on(0, "improved", 2, message="Tile")
        self.on(0, "advanced", 1.5, message="Vectorise", agent_number=2, iteration=2)
        self.on(1, "improved", 1.25, message="Vectorise", merges=2, carried=True)
        self.on(1, "regressed", 0.5, message="A new design")
        self.on(4, "build_error", message="Stage it")
        self.on(4, "advanced", 2.5, message="Stage it properly")
        self.on(6, "advanced", 1.2, message="Swizzle")
        self.on(3, "improved", 1.2, message="Take the new design", merges=7)
        self.on(8, "regressed", 0.9, message="Unroll")
        self.on(8, "regressed", 0.9, message="Unroll again", repeats=9, states={})
        self.iteration(1, trials=[1, 9, 10], cost=2.0, agent_number=1)
        self.iteration(2, trials=[2, 3], cost=2.0, agent_number=2, stage="hotspot", focus="gemm")
        self.iteration(3, trials=[4, 5, 6, 7, 8], cost=6.0, agent_number=1, stage="draft")
        return self

    def crowd(self, trials, agents=16):
        """Agents take turns at random, each with some eight trials to an iteration."""
        self.run(agents=agents, mix=["claude:a-model", "claude:a-small-model", "codex"])
        briefs, begun = {}, 0
        while self.number <= trials:
            agent = self.rng.randint(1, agents)
            if agent not in briefs:
                begun += 1
                briefs[agent] = self._brief(begun)
            brief = briefs[agent]
            self._try(brief, agent_number=agent, iteration=brief["number"])
            if len(brief["trials"]) >= 8:
                client = dict(zip(("agent", "model", "cost"), CLIENTS[agent % 3], strict=True))
                del briefs[agent], brief["at"]
                self.iteration(**brief, **client, agent_number=agent)
        return self

    def _brief(self, number):
        stages = "refine", "research", "hotspot", "draft", "continue", "combine"
        [stage] = self.rng.choices(stages, (6, 2, 2, 2, 1, 1))
        at = self.rng.choice(list(self.commits)[-40:]) if stage == "continue" else self.head_trial
        return {"number": number, "stage": stage, "at": at, "trials": []}

    def _try(self, brief, **origin):
        rng, own = self.rng, brief["trials"]

        def on(parent, status, speedup=None, **more):
            own.append(self.on(parent, status, speedup, diff=some_diff(rng), **origin, **more))
            return own[-1]

        chance, gain = rng.random(), 1.01 + rng.random() * 6 / (self.number + 20)
        is_aside = brief["stage"] in ("draft", "continue")
        if brief["stage"] == "draft" and not own:
            brief["at"] = on(brief["at"], "regressed", 0.8)
        elif brief["stage"] == "combine" and not own:
            on(brief["at"], "unchanged", 1.001, merges=rng.choice(list(self.commits)[-40:]))
        elif chance > (0.3 if is_aside else 0.02 + 8 / (self.number + 20)):
            status = rng.choice(["unchanged", "regressed"] * 4 + list(FAILURES)[:3])
            loss = {"unchanged": 1.001, "regressed": math.exp(-0.02 - rng.expovariate(9))}
            on(brief["at"], status, loss.get(status))
        elif brief["at"] == self.head_trial:
            brief["at"] = on(brief["at"], "improved", gain)
        else:
            brief["at"] = on(brief["at"], "advanced", gain)
            if not is_aside or rng.random() < 0.1:
                verdict = rng.choice([("improved", gain), ("unchanged", 1.001)])
                on(self.head_trial, *verdict, merges=brief["at"], carried=True)
                brief["at"] = self.head_trial
