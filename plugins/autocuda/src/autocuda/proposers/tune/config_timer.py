"""Times one configuration after another, each against the incumbent's latest samples."""

from __future__ import annotations

import math
import shutil
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median

from autocuda.benches.bench import Session, Version
from autocuda.benches.kinds import abilities
from autocuda.campaign.config import CampaignConfig
from autocuda.core.errors import Failure
from autocuda.proposers.tune.build_pool import Configuration
from autocuda.records.samples import CANDIDATE, INCUMBENT, BenchmarkInfo
from autocuda.referee.runner import BenchRunner

Figures = dict[str, float]
"""One for each state."""

_LOADS_A_SERVER = 128  # a server never unloads a module
_TURN_SECONDS = 30  # after which another campaign may have the card
_ANCHOR_RATIO = 4  # the time between the incumbent's samples, over the time that one takes
_LEAST_PATIENCE, _PATIENCE_RATIO = 10.0, 10


class Unanchored(Exception):
    """The incumbent fails, so that nothing can be measured."""


@dataclass
class _Anchor:
    """The incumbent, on one benchmark."""

    info: BenchmarkInfo  # with only the states that are tuned
    cheap_samples: bool
    timeout: float
    prebuilt: bool  # if not, a run may have to compile first, and so take any time
    samples: deque[Figures] = field(default_factory=lambda: deque(maxlen=24))
    due: float = 0.0

    def level(self, state: str) -> float:
        return median(
            sample[state] for sample in list(self.samples)[-5 if self.cheap_samples else -3 :]
        )


class ConfigTimer:
    def __init__(
        self,
        config: CampaignConfig,
        runner: BenchRunner,
        incumbent: Configuration,
        states: Sequence[str],
        folder: Path,
    ) -> None:
        self._runner, self._incumbent, self._copies = runner, incumbent.build, folder / "loaded"
        self._rates = config.scoring().higher_is_better
        self._anchors = {
            b.name: _Anchor(
                _narrowed(config.infos[b.name], states),
                abilities(b).cheap_samples,
                b.timeout,
                prebuilt=abilities(b).runs_one_module or bool(b.build),
            )
            for b in config.layout.select(incumbent.names).benchmarks
        }
        self._sessions: dict[str, Session] = {}
        self._warm: set[tuple[Configuration, str]] = set()
        self._versions: dict[Configuration, Version] = {}
        self._loaded: Configuration | None = None
        self._loads, self._turn_began = 0, time.monotonic()
        self._quiet: Figures = {}
        self._quiet_noise = 0.0
        shutil.rmtree(self._copies, ignore_errors=True)

    @property
    def cheap_samples(self) -> bool:
        return all(anchor.cheap_samples for anchor in self._anchors.values())

    def calibrate(self, start: Configuration) -> Figures:
        """Validates where the search starts, and times the incumbent on a quiet machine.

        From then on a step may take ten times what it took here, so that a hang costs seconds.
        """
        self._runner.hold_gpu()
        began = time.monotonic()
        self.load(start)
        self.validate()
        slowest = time.monotonic() - began
        for _ in range(5 if self.cheap_samples else 3):
            began = time.monotonic()
            self.anchor(self._anchors, now=True)
            slowest = max(slowest, time.monotonic() - began)
        for anchor in filter(lambda anchor: anchor.prebuilt, self._anchors.values()):
            anchor.timeout = min(anchor.timeout, max(_LEAST_PATIENCE, _PATIENCE_RATIO * slowest))
        self.reset()
        self._quiet = {s: a.level(s) for a in self._anchors.values() for s in a.info.states}
        self._quiet_noise = self.noise()
        return self._quiet

    def load(self, job: Configuration) -> None:
        if job not in self._versions:
            # The dynamic loader would take a path that it has seen for the module that was there.
            self._loads += 1
            copy = self._copies / f"{time.monotonic_ns()}"
            shutil.copytree(job.build.version.products, copy)
            self._versions[job] = replace(job.build.version, products=copy)
        self._loaded = job
        for name in job.names:
            if not self._anchors[name].cheap_samples:
                self._sessions.pop(name, None)  # it may hold a run of the last configuration
            self._session(name).load(CANDIDATE, self._versions[job], job.build.logs)

    def unload(self, job: Configuration) -> None:
        if version := self._versions.pop(job, None):
            shutil.rmtree(version.products, ignore_errors=True)

    def validate(self) -> None:
        assert self._loaded
        for name in self._loaded.names:
            self._sessions[name].validate(CANDIDATE)

    def gains(self, states: Sequence[str]) -> Figures:
        """One sample of what is loaded: the logarithm of its speed-up in each of these states."""
        assert self._loaded
        gains = {}
        for name in self._loaded.names:
            anchor, session = self._anchors[name], self._sessions[name]
            info = _narrowed(anchor.info, states)
            if (self._loaded, name) not in self._warm:
                session.warm_up([CANDIDATE], info)
                self._warm.add((self._loaded, name))
            for state, value in session.sample([CANDIDATE], info)[CANDIDATE].items():
                gain = math.log(anchor.level(state)) - math.log(value)
                gains[state] = -gain if state in self._rates else gain
        return gains

    def anchor(self, names: Iterable[str], now: bool = False) -> None:
        """Times the incumbent again on these benchmarks, if that is due."""
        for name in names:
            anchor = self._anchors[name]
            if now or time.monotonic() >= anchor.due:
                session, began = self._session(name), time.monotonic()
                with self._incumbent_at_fault():
                    anchor.samples.append(session.sample([INCUMBENT], anchor.info)[INCUMBENT])
                anchor.due = time.monotonic() + _ANCHOR_RATIO * (time.monotonic() - began)

    def noise(self) -> float:
        """The spread of one sample, from the steps between the incumbent's: drift is no part."""
        spreads = [
            median(abs(math.log(b[state] / a[state])) for a, b in pairwise(anchor.samples))
            for anchor in self._anchors.values()
            for state in anchor.info.states
            if len(anchor.samples) > 1
        ]
        return fmean(spreads or [0.0])  # for a normal spread, that median is 0.95 sigma

    def disturbed_by_builds(self) -> bool:
        """Whether the incumbent's whole runs have strayed from what they were with no build."""
        return any(
            abs(math.log(anchor.level(state) / self._quiet[state]))
            > max(0.03, 4 * self._quiet_noise)
            for anchor in self._anchors.values()
            for state in anchor.info.states
            if anchor.samples and not anchor.cheap_samples
        )

    def forget_anchor(self) -> None:
        """For when the conditions have changed."""
        for anchor in self._anchors.values():
            anchor.samples.clear()
            anchor.due = 0.0

    def reset(self) -> None:
        """Ends the servers. The next `load` starts others."""
        self._runner.close_sessions()
        self._sessions, self._warm, self._loads = {}, set(), 0

    def rest_if_due(self) -> None:
        if self._loads >= _LOADS_A_SERVER or time.monotonic() > self._turn_began + _TURN_SECONDS:
            self.reset()
            self._runner.release_gpu()
            self._runner.hold_gpu()
            self._turn_began = time.monotonic()

    def _session(self, name: str) -> Session:
        if name not in self._sessions:
            anchor, build = self._anchors[name], self._incumbent
            with self._incumbent_at_fault():
                sides = {INCUMBENT: build.version}
                session = self._runner.open(name, sides, build.logs, timeout=anchor.timeout)
                session.warm_up([INCUMBENT], anchor.info)
            self._sessions[name] = session
        return self._sessions[name]

    @contextmanager
    def _incumbent_at_fault(self) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            raise Unanchored(f"{failure.reason}; see {failure.log}") from None


def _narrowed(info: BenchmarkInfo, states: Sequence[str]) -> BenchmarkInfo:
    return replace(info, states={s: axes for s, axes in info.states.items() if s in states})
