"""Seeded landscapes and simulated agents, on which a scheduler of briefs can be judged.

A design has a floor for each state, and each useful idea removes a share of the time above it.
As in the recorded campaigns, a few ideas gain tens of percent and the last gain about one.
The shares of useless ideas, bugs and conflicts are assumptions, and were not measured.
Times are exact, so the caller adds the referee's noise and its rule against slower states.
"""

import math
import random
from dataclasses import dataclass, field, replace
from statistics import fmean, geometric_mean

FAMILIES = ("smooth", "local_optima", "separable", "buggy", "mixed")
DESIGNS = 6
USEFUL = 16  # This many of each design's ideas gain on some state.
REGIONS = 10  # An idea edits one to three regions, so about 35% of all pairs conflict.


@dataclass(frozen=True)
class Kernel:
    design: int
    ideas: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Code:
    """A version of the source: the kernel that each state runs, and the edits that are wrong."""

    kernels: tuple[Kernel, ...]
    bugs: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Edit:
    code: Code
    idea: str


@dataclass
class Known:
    """The ideas that a brief names."""

    lost: set[str] = field(default_factory=set)
    buggy: set[str] = field(default_factory=set)
    in_progress: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class _Idea:
    effects: list[float]  # By state, a gain shrinks the time above the floor, and a loss all of it.
    guesses: list[float]  # By state, this is what all agents believe.
    regions: frozenset[int]
    needs: frozenset[int]
    rare: bool
    risk: float


@dataclass(frozen=True)
class _Design:
    starts: list[float]
    floors: list[float]
    guess: float
    ideas: list[_Idea]


class Landscape:
    """The truth about one kernel. A scheduler must learn it only through trials."""

    def __init__(self, family: str, seed: int) -> None:
        if family not in FAMILIES:
            raise ValueError(f"The family {family!r} is not one of {', '.join(FAMILIES)}.")
        self.family, self.seed = family, seed
        self._rugged = family in ("local_optima", "mixed")
        self._split = family in ("separable", "mixed")
        self._risk = 0.5 if family in ("buggy", "mixed") else 0.12
        rng = random.Random(f"{family} {seed}")
        self.states = [f"state {i}" for i in range(rng.randint(3, 5) if self._split else 2)]
        self._seconds = [10 ** rng.uniform(-4.5, -2.5) for _ in self.states]
        cap = rng.uniform(1.4, 2.2) if self._rugged else rng.uniform(2.0, 4.0)
        better = rng.randint(1, 3) if self._rugged else 0
        ceilings = [
            cap * (rng.uniform(1.25, 2.0) if i < better else rng.uniform(0.7, 0.95))
            for i in range(DESIGNS - 1)
        ]
        rng.shuffle(ceilings)
        self._designs = [self._design(rng, 1.0, cap)]
        self._designs += [self._design(rng, rng.uniform(0.6, 1.05), top) for top in ceilings]
        self._designs[0].starts[:] = [1.0] * len(self.states)
        self.baseline = Code((Kernel(0),) * len(self.states))
        # A dispatch reaches this bound, with each state's best design and all that helps it.
        self.best = geometric_mean(
            max(1 / self._time(self._ideal(d, s), s) for d in range(DESIGNS))
            for s in range(len(self.states))
        )

    def _design(self, rng: random.Random, speed: float, ceiling: float) -> _Design:
        spread = 0.25 if self._split else 0.04
        fits = [rng.lognormvariate(0, spread) for _ in self.states]
        floors = [min(1 / (ceiling * fit), 0.9 / max(speed, speed * fit)) for fit in fits]
        count = 60 if self._rugged or self._split else 150
        useful = rng.sample(range(count), USEFUL)
        weights = [rng.lognormvariate(0, 0.9) for _ in useful]
        gains = {i: 3 * weight / sum(weights) for i, weight in zip(useful, weights, strict=True)}
        ideas: list[_Idea] = []
        for i in range(count):
            gain = gains.get(i, 0.0)
            loss = 0.0 if rng.random() < 0.4 else -rng.expovariate(1 / 0.06)
            effects = [(gain or loss) * rng.uniform(0.7, 1.3) for _ in self.states]
            if gain and self._split and rng.random() < 0.6:
                helped = rng.sample(range(len(effects)), rng.randint(1, len(effects) - 1))
                other = rng.choice((0.0, -rng.uniform(0.02, 0.15)))
                effects = [1.5 * e if s in helped else other for s, e in enumerate(effects)]
            error = rng.gauss(0, 0.15)
            guesses = [min(e, 0.3) + error + rng.gauss(0, 0.05) for e in effects]
            rungs = [j for j, idea in enumerate(ideas) if min(idea.effects) > 0 and not idea.rare]
            builds_on = self._rugged and bool(rungs) and rng.random() < 0.3
            needs = frozenset([rng.choice(rungs)] if builds_on else [])
            regions = frozenset(rng.sample(range(REGIONS), rng.randint(1, 3)))
            risk = self._risk * rng.uniform(0.4, 1.6)
            ideas.append(_Idea(effects, guesses, regions, needs, rng.random() < 0.2, risk))
        starts = [1 / (speed * fit) for fit in fits]
        return _Design(starts, floors, 0.3 * (math.log(ceiling) + rng.gauss(0, 0.5)), ideas)

    def _ideal(self, design: int, state: int) -> Kernel:
        ideas = self._designs[design].ideas
        return Kernel(
            design, frozenset(i for i, idea in enumerate(ideas) if idea.effects[state] > 0)
        )

    def _time(self, kernel: Kernel, state: int) -> float:
        design = self._designs[kernel.design]
        effects = [design.ideas[i].effects[state] for i in kernel.ideas]
        gain = math.fsum(e for e in effects if e > 0)
        loss = math.fsum(-e for e in effects if e < 0)
        floor = design.floors[state]
        return (floor + (design.starts[state] - floor) * math.exp(-gain)) * math.exp(loss)

    def times(self, code: Code) -> dict[str, float] | None:
        """Return the true seconds by state, or None if the code is buggy."""
        if code.bugs:
            return None
        return {
            name: self._seconds[s] * self._time(code.kernels[s], s)
            for s, name in enumerate(self.states)
        }

    def merge(self, base: Code, ours: Code, theirs: Code) -> Code | None:
        """Return git's three-way merge, or None for a conflict. A clean merge may be buggy."""
        kernels = []
        bugs = set(base.bugs ^ ((base.bugs ^ ours.bugs) | (base.bugs ^ theirs.bugs)))
        for old, left, right in zip(base.kernels, ours.kernels, theirs.kernels, strict=True):
            if left == right or old in (left, right):
                kernels.append(right if left == old else left)
                continue
            if not old.design == left.design == right.design:
                return None
            ideas = self._designs[old.design].ideas
            changes = (left.ideas ^ old.ideas, right.ideas ^ old.ideas)
            for i, j in (sorted((i, j)) for i in changes[0] for j in changes[1]):
                if ideas[i].regions & ideas[j].regions:
                    return None
                pair = f"design {old.design}, ideas {i} and {j}"
                if random.Random(f"{self.family} {self.seed} {pair}").random() < self._risk / 4:
                    bugs.add(pair)
            kernels.append(Kernel(old.design, old.ideas ^ (changes[0] | changes[1])))
        return Code(tuple(kernels), frozenset(bugs))


class SimulatedAgent:
    """One iteration's agent, which knows its brief and remembers only its own edits."""

    def __init__(self, landscape: Landscape, rng: random.Random) -> None:
        self._land, self._rng = landscape, rng
        self.trials = rng.randint(3, 6)
        self._pace = rng.lognormvariate(math.log(330), 0.2)
        self._tried: set[str] = set()
        self._biases: dict[str, tuple[float, float]] = {}

    def think_seconds(self) -> float:
        """Return the time before a trial, which is six minutes on average."""
        return min(max(self._pace * self._rng.lognormvariate(0, 0.35), 120.0), 1200.0)

    def refine(
        self, code: Code, known: Known, focus: str | None = None, researched: bool = False
    ) -> Edit:
        """Apply one idea. Half of the edits with a focus are confined to that state."""
        states = range(len(code.kernels))
        aims = states if focus is None else [self._land.states.index(focus)]
        confined = focus is not None and self._rng.random() < 0.5
        options: dict[str, tuple[float, int, list[int]]] = {}
        scores = {}
        for d in sorted({code.kernels[s].design for s in aims}):
            for i, idea in enumerate(self._land._designs[d].ideas):
                targets = [
                    s
                    for s in (aims if confined else states)
                    if (kernel := code.kernels[s]).design == d
                    and i not in kernel.ideas
                    and idea.needs <= kernel.ideas
                ]
                name = f"design {d}, idea {i}"
                error, obscurity = self._bias(name)
                recall = (0.7 if researched else 0.03) if idea.rare else 0.8
                if obscurity < recall and any(s in targets for s in aims):
                    name += f", only for {focus}" if confined else ""
                    scores[name] = error + fmean(idea.guesses[s] * (s in targets) for s in aims)
                    options[name] = (idea.risk, i, targets)
        if not options:
            return Edit(code, "no idea left")
        name = self._choose(scores, known)
        risk, i, targets = options[name]
        kernels = tuple(
            replace(kernel, ideas=kernel.ideas | {i}) if s in targets else kernel
            for s, kernel in enumerate(code.kernels)
        )
        return self._write(Code(kernels, code.bugs), name, risk)

    def redesign(self, code: Code, known: Known) -> Edit:
        """Rewrite every state in a design that the code does not use, with no idea applied."""
        used = {kernel.design for kernel in code.kernels}
        options = {f"rewrite as design {d}": d for d in range(DESIGNS) if d not in used}
        scores = {n: self._land._designs[d].guess + self._bias(n)[0] for n, d in options.items()}
        name = self._choose(scores, known)
        fresh = Code((Kernel(options[name]),) * len(code.kernels))
        return self._write(fresh, name, self._land._risk + 0.15)

    def combine(self, ours: Code, theirs: Code) -> Edit:
        """Give each state the faster version, or the ideas of both where that is no slower."""
        kernels = []
        for s, (left, right) in enumerate(zip(ours.kernels, theirs.kernels, strict=True)):
            options = [left, right]
            if left.design == right.design:
                options.insert(0, Kernel(left.design, left.ideas | right.ideas))
            times = [self._land._time(kernel, s) for kernel in options]
            kernels.append(options[times.index(min(times))])
        code = Code(tuple(kernels), ours.bugs | theirs.bugs)
        return self._write(code, "combine two versions", self._land._risk)

    def mend(self, edit: Edit) -> Edit:
        """Fix each bug with a chance of 60%. The edit keeps its idea."""
        bugs = frozenset(bug for bug in sorted(edit.code.bugs) if self._rng.random() > 0.6)
        return Edit(replace(edit.code, bugs=bugs), edit.idea)

    def _bias(self, name: str) -> tuple[float, float]:
        """Return this agent's own error about an idea, and how hard the idea is to think of."""
        if name not in self._biases:
            self._biases[name] = (self._rng.gauss(0, 0.05), self._rng.random())
        return self._biases[name]

    def _choose(self, scores: dict[str, float], known: Known) -> str:
        avoided: set[str] = set()
        for names, heed in ((known.lost, 0.9), (known.in_progress, 0.85), (known.buggy, 0.5)):
            if self._rng.random() < heed:
                avoided |= names
        name = max(scores, key=lambda n: (n not in self._tried, n not in avoided, scores[n]))
        self._tried.add(name)
        return name

    def _write(self, code: Code, name: str, risk: float) -> Edit:
        if self._rng.random() < risk:
            code = replace(code, bugs=code.bugs | {name})
        return Edit(code, name)
