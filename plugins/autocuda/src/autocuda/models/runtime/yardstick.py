"""What PyTorch gives with no help: the fastest of eager mode and torch.compile's modes."""

from __future__ import annotations

import math
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from statistics import median

import torch

from autocuda.models.portable.dispatch import Dispatcher
from autocuda.models.runtime.case import Case
from autocuda.models.runtime.judge import Judge, release_memory
from autocuda.models.runtime.recording import generates
from autocuda.models.runtime.side import Side, by_the_wall_clock
from autocuda.operators.runtime.evaluator import gpu_survives

EAGER = "eager"
_LONG_SECONDS = 1  # a longer step is timed once
_WARMING_STEPS = 3  # one compiles, and one records CUDA graphs


class Yardstick:
    def __init__(self, judge: Judge, modes: Sequence[str]) -> None:
        self._judge, self._modes = judge, modes if torch.cuda.is_initialized() else ()
        self._peers, self._warm = {EAGER: judge.reference}, set[tuple[str, int]]()

    def keep_to(self, mode: str) -> list[str]:
        """Returns the modes that it will not try."""
        others = [each for each in self._modes if each != mode]
        self._modes = [each for each in self._modes if each == mode]
        return others

    def time(self, state: int) -> float:
        facts = self._judge.facts
        if not facts.yardsticks:
            facts.yardsticks = self._fastest() if self._modes else [EAGER] * len(facts.states)
            facts.write(self._judge.stored)
        return self._time(facts.yardsticks[state], state)

    def compile(self) -> None:
        """Readies every peer. It times none, so others may be using the card."""
        for mode in () if self._judge.facts.yardsticks else (EAGER, *self._modes):
            with self._unless_it_fails(mode):
                for state in range(len(self._judge.facts.states)):
                    self._warmed(mode, state)

    def _fastest(self) -> list[str]:
        """Only the winners stay in memory."""
        states, tried = range(len(self._judge.facts.states)), set[str]()
        best = [(math.inf, EAGER) for _ in states]
        for mode in (EAGER, *self._modes):
            with self._unless_it_fails(mode):
                times = [self._typical(mode, state) for state in states]
                best = [min(old, (new, mode)) for old, new in zip(best, times, strict=True)]
            tried.add(mode)
            self._drop(tried - {EAGER, *(each for _, each in best)})
        return [mode for _, mode in best]

    @contextmanager
    def _unless_it_fails(self, mode: str) -> Iterator[None]:
        """A mode that fails on this model is passed over."""
        try:
            yield
        except Exception:
            if mode == EAGER or not gpu_survives():
                raise
            traceback.print_exc()
            self._judge.facts.remarks.append(f"torch.compile fails on it in the mode {mode}")
            self._modes = [each for each in self._modes if each != mode]
            self._drop({mode})

    def _drop(self, modes: set[str]) -> None:
        for mode in modes & self._peers.keys():
            self._peers.pop(mode).workload.close()
        self._judge.reference.reset()
        release_memory()

    def _typical(self, mode: str, state: int) -> float:
        if (first := self._time(mode, state)) >= _LONG_SECONDS:
            return first
        return median([first, self._time(mode, state), self._time(mode, state)])

    def _time(self, mode: str, state: int) -> float:
        side = self._warmed(mode, state)
        return side.time(Case(self._judge.source.example(state)), by_the_wall_clock)[0]

    def _warmed(self, mode: str, state: int) -> Side:
        if mode not in self._peers:
            self._peers[mode] = self._compiled(mode)
        side, steps = self._peers[mode], 1 if mode == EAGER else _WARMING_STEPS
        for _ in range(0 if (mode, state) in self._warm else steps):
            side.exercise(self._judge.source.example(state))
        self._warm.add((mode, state))
        return side

    def _compiled(self, mode: str) -> Side:
        """As a user would write it, with none of a package's tests."""
        side, reference = self._judge.new_side(), self._judge.reference
        for name, each in side.tensors.items():
            if name not in side.facts.written and not side.facts.learns:
                each.data = reference.tensors[name].data
        assert isinstance(reference.dispatcher, Dispatcher)
        for entry in reference.dispatcher.entries:
            module = side.model.get_submodule(entry.path)
            if generates(entry):
                from transformers import CompileConfig

                options = {
                    "cache_implementation": "static",
                    "compile_config": CompileConfig(mode=mode),
                }
                module.generate = partial(module.generate, **options)
            else:  # a method of its own is probably a loop around `forward`
                name = (
                    entry.method if type(module).forward is torch.nn.Module.forward else "forward"
                )
                setattr(module, name, torch.compile(getattr(module, name), mode=mode))
        return side
