"""What `new` learnt by running a task, kept in the workspace to spare each server the time."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from autocuda.operators.signature import Signature
from autocuda.operators.task import DTYPES, Argument, Task


def label_of(axes: Mapping[str, int]) -> str:
    return " ".join(f"{name}={value}" for name, value in axes.items())


@dataclass(frozen=True)
class TaskFacts:
    """`flops` are those of matrix products and convolutions. The rest is for KernelBench."""

    flops: dict[str, int]  # by workload
    inputs: list[Argument] = field(default_factory=list)  # those of `forward`, then the weights
    outputs: list[Argument] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> TaskFacts:
        saved = json.loads(path.read_bytes())
        inputs, outputs = (
            [
                Argument(name, shape if shape is None else tuple(shape), dtype)
                for name, shape, dtype in saved[key]
            ]
            for key in ("inputs", "outputs")
        )
        return cls(saved["flops"], inputs, outputs)

    def write(self, path: Path) -> None:
        lists = {key: [each[:3] for each in getattr(self, key)] for key in ("inputs", "outputs")}
        saved = {"schema": 1, "flops": self.flops, **lists}
        path.write_text(json.dumps(saved) + "\n")

    def signature(self, task: Task) -> Signature:
        return Signature(self.inputs, self.outputs) if task.is_model else Signature.of(task)

    def states(self, task: Task, precision: str | None = None) -> list[dict[str, Any]]:
        """For the paired protocol's greeting. `precision` is a lower one that is declared."""
        signature, states = self.signature(task), []
        tensors = [e for e in (*signature.inputs, *signature.outputs) if e.dtype in DTYPES]
        types = {each.dtype for each in tensors if each.shape is not None}
        # Products and convolutions are all that is counted, and the tensor cores can do those.
        pipe = "tensor_f64" if "float64" in types else "tensor_tf32x3"
        if precision:
            pipe = "tensor_tf32" if precision == "tf32" else "tensor_f16"
        if any("float" in each and DTYPES[each][0] <= 2 for each in types):
            pipe = "tensor_f16"
        for axes, workload in zip(task.states(), task.workloads, strict=True):
            sizes = task.resolved(workload.axes)
            work = {"bytes": sum(each.bytes(sizes) for each in tensors), "pipe": pipe}
            states.append({"axes": axes, **work, "flops": self.flops.get(label_of(workload.axes))})
        return states
