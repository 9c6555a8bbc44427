"""A workload file: `build`, `examples` and `step`."""

from __future__ import annotations

import importlib.util
import random
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from autocuda.models.runtime.missing import missing_library
from autocuda.operators.runtime.faults import BadTask, described
from autocuda.operators.runtime.nesting import is_tensor, leaves
from autocuda.operators.runtime.problem import seed_generators

Example = dict[str, Any]
Axes = dict[str, Any]

MOST_EXAMPLES = 64


def seed_all(seed: int) -> None:
    seed_generators(seed)
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)


@contextmanager
def blaming_the_workload(what: str) -> Iterator[None]:
    try:
        yield
    except BadTask:
        raise
    except torch.OutOfMemoryError as error:
        raise BadTask(
            f"the model does not fit: {what} ran out of the GPU's memory, where the referee holds "
            "three copies of the weights. Use a smaller batch or length, or a larger card"
        ) from error
    except Exception as error:
        why = missing_library(error)
        said = f"failed, as {why}" if why else f"failed with {described(error)}"
        raise BadTask(f"{what} {said}") from error


class Workload:
    """Each is a new instance of the file, with globals of its own, such as an optimiser."""

    _count = 0

    def __init__(self, path: Path) -> None:
        Workload._count += 1
        spec = importlib.util.spec_from_file_location(f"workload_{Workload._count}", path)
        assert spec and spec.loader
        self._file = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        with blaming_the_workload(f"loading {path.name}"):
            spec.loader.exec_module(self._file)
        for name in ("build", "examples"):
            if not callable(getattr(self._file, name, None)):
                raise BadTask(f"{path.name} does not define {name}()")

    def close(self) -> None:
        vars(sys.modules.pop(self._file.__name__)).clear()

    def build(self) -> Any:
        with blaming_the_workload("build()"):
            model = self._file.build()
        if not isinstance(model, torch.nn.Module):
            raise BadTask(f"build() returns {type(model).__name__}, and must return a Module")
        return model

    def examples(self) -> list[Example]:
        with blaming_the_workload("examples()"):
            found = self._file.examples()
        if not isinstance(found, list | tuple) or not all(isinstance(e, dict) for e in found):
            raise BadTask("examples() must return a list of dicts of arguments")
        if not 0 < len(found) <= MOST_EXAMPLES:
            raise BadTask(f"examples() returns {len(found)}; give 1 to {MOST_EXAMPLES}")
        return list(found)

    def step(self, model: Any, example: Example) -> Any:
        if own := getattr(self._file, "step", None):
            return own(model, **example)
        with torch.no_grad():
            return model(**example)

    def states(self) -> list[Axes]:
        """Named by the first tensor's shape, and by each number that tells examples apart."""
        examples, states = self.examples(), list[Axes]()
        for example in examples:
            shapes = [shape_text(e) for e in leaves(example, "").values() if is_tensor(e)]
            numbers = {name: e for name, e in example.items() if type(e) is int}
            apart = {n: e for n, e in numbers.items() if any(o.get(n) != e for o in examples)}
            states.append(({"shape": shapes[0]} if shapes else {}) | apart)
        counts = Counter(map(str, states))
        return [s | ({"example": n} if counts[str(s)] > 1 else {}) for n, s in enumerate(states, 1)]


def shape_text(tensor: Any) -> str:
    return "x".join(map(str, tensor.shape)) or "1"
