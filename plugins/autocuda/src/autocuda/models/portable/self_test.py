"""Holds an exported solution to the original on the user's own machine, and times both."""

from __future__ import annotations

import copy
import os
import random
import runpy
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from .dispatch import Dispatcher, Entry, OriginalCodeWarning
from .nesting import tensors_in

Results = list[tuple[str, Any]]

_MOST_ELEMENTS, _MOST_CALLS = 1 << 18, 4
_TIMES = (
    12  # the referee's margin, between two runs that each have an error, and on a plainer scale
)


class _Version:
    """Both have the package's entries, so that their calls can be heard in the same way."""

    def __init__(self, workload: Path, apply: Callable[[Any], Any], is_fast: bool) -> None:
        _seed()
        self.file, self._is_fast = runpy.run_path(str(workload)), is_fast
        self.model = apply(self.file["build"]())
        entries = (
            e for m in self.model.modules() for e in vars(m).values() if isinstance(e, Entry)
        )
        self._heard: Results | None = None
        vars(next(entries).dispatcher)["call"] = self._call

    def results(self, example: dict[str, Any]) -> Results:
        """What the model's first calls were given and gave, and then the gradients."""
        self._heard = heard = []
        with register_optimizer_step_pre_hook(lambda *_: heard.extend(self._gradients())):
            _seed()
            self._step(copy.deepcopy(example))
        self._heard = None
        return heard + self._gradients()

    def seconds(self, example: dict[str, Any]) -> float:
        times = []
        for own in (copy.deepcopy(example) for _ in range(6)):
            began = _now()
            self._step(own)
            times.append(_now() - began)
        return median(times[3:])

    def _step(self, example: dict[str, Any]) -> Any:
        if "step" in self.file:
            return self.file["step"](self.model, **example)
        with torch.no_grad():
            return self.model(**example)

    def _call(self, entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        def call(**more: Any) -> Any:
            if self._is_fast:
                return Dispatcher.call(entry.dispatcher, entry, args, kwargs | more)
            return entry.stands_for(*args, **kwargs | more)

        heard, self._heard = self._heard, None
        try:
            if heard is None or sum(name == "input" for name, _ in heard) >= _MOST_CALLS:
                return call()
            given = entry.named(args, kwargs)
            heard.append(("input", _sample(next(iter(tensors_in(given)), torch.zeros(1)))))
            mask: Any = given.get("attention_mask")
            if entry.method == "generate" and hasattr(entry.module, "generation_config"):
                both = call(output_logits=True, return_dict_in_generate=True)
                for logits, tokens in zip(
                    both.logits, both.sequences[:, -len(both.logits) :].T, strict=True
                ):
                    heard += [("logits", _sample(logits)), ("input", _sample(tokens))]
                return call()
            for each in tensors_in(returned := call()):
                is_padded = (
                    hasattr(mask, "shape") and each.dim() == 3 and each.shape[:2] == mask.shape
                )
                if each.is_floating_point():
                    heard.append(("outputs", _sample(each[mask.bool()] if is_padded else each)))
                elif entry.method != "forward":
                    heard.append(("tokens", _sample(each)))
            return returned
        finally:
            self._heard = heard

    def _gradients(self) -> Results:
        own = [_sample(each.grad) for each in self.model.parameters() if each.grad is not None]
        return [("gradients", torch.cat(own))] if own else []


def self_test(workload: Path, apply: Callable[[Any], Any], evidence: dict[str, Any]) -> bool:
    os.chdir(workload.parent)
    sys.path.insert(0, str(workload.parent))
    warnings.simplefilter("error", OriginalCodeWarning)
    original, fast = (_Version(workload, apply, is_fast) for is_fast in (False, True))
    most, examples, passes = (
        min(0.25, _TIMES * evidence["error"]),
        original.file["examples"](),
        True,
    )
    try:
        for number, example in enumerate(examples, 1):
            fast.model.load_state_dict(original.model.state_dict())
            error, count = _error(original.results(example), fast.results(example))
            passes &= (is_right := bool(count and error <= most))
            print(
                f"example {number}: {'right' if is_right else 'WRONG'}, with an error of "
                f"{error:.2g} in {count} results, where {most:.2g} is allowed"
            )
        for number, example in enumerate(examples, 1):
            before, after = original.seconds(example), fast.seconds(example)
            print(
                f"example {number}: {before * 1e3:.4g} ms before, {after * 1e3:.4g} ms after, "
                f"{before / after:.2f}x"
            )
    except OriginalCodeWarning as why:
        print(f"FAILED: {why}")
        return False
    print("passed" if passes else "FAILED: do not use this package here")
    return passes


def _error(want: Results, got: Results) -> tuple[float, int]:
    """Up to the first token that differs, after which two right versions have other inputs."""
    errors = [0.0]
    for (name, theirs), (own_name, ours) in zip(want, got, strict=False):
        if name != own_name or ours.shape != theirs.shape:
            return float("inf"), len(errors)
        if name == "input" and (ours != theirs).any() and (theirs == theirs.round()).all():
            return max(errors), len(errors) - 1
        if name == "tokens":  # with no scores to go by, only the start is sure
            agree = float((ours == theirs).double().mean())
            errors.append(0 if agree > 0.25 else 1 - agree)
        elif name != "input":
            judged = theirs.abs() < 1e30
            apart = (ours - theirs)[judged].norm() / theirs[judged].norm().clamp(min=1e-30)
            errors.append(float(apart.nan_to_num(float("inf"))))
    return max(errors) if len(want) == len(got) else float("inf"), len(errors) - 1


def _sample(tensor: Any) -> Any:
    flat = tensor.detach().to_dense().reshape(-1)
    return flat[:: len(flat) // _MOST_ELEMENTS | 1].cpu().double()


def _seed() -> None:
    torch.manual_seed(0)
    random.seed(0)


def _now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()
