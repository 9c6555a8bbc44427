"""Loads a solution as something to call with a task's inputs."""

from __future__ import annotations

import copy
import ctypes
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from importlib.util import decode_source
from pathlib import Path
from typing import Any

import torch

from autocuda.operators import PYTHON_SOLUTION
from autocuda.operators.runtime.importing import import_apart
from autocuda.operators.runtime.inputs import torch_dtype
from autocuda.operators.runtime.nesting import Tensor, is_tensor
from autocuda.operators.runtime.problem import Entry, Problem
from autocuda.operators.runtime.subject import Implementation
from autocuda.operators.signature import Signature

_DEFINES = re.compile(
    r"""(?:custom_op|triton_op|define|Library)\(\s*(?:\w+\s*=\s*)?f?["'](\w+)(?:::|["'])"""
)
_PYTORCHS_NAMESPACES = frozenset({"aten", "prim", "prims", "inductor", "quantized", "triton"})
_LIBRARY = "solution.so"
_NAMESPACES: set[str] = set()  # those that a loaded version has taken


def unpacked(path: Path, home: Path) -> Path:
    """What `pack` built, in a folder of its own, whose name no other version has."""
    data = path.read_bytes()
    folder, files = home / "solutions" / sha256(data).hexdigest()[:16], {_LIBRARY: data}
    if not data.startswith(b"\x7fELF"):
        texts = _in_own_namespaces(json.loads(data), folder.name)
        files = {name: text.encode("latin-1") for name, text in texts.items()}
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if not (folder / name).exists() or (folder / name).read_bytes() != content:
            (folder / name).write_bytes(content)
    return folder


def load_module(path: Path, problem: Problem, signature: Signature, home: Path) -> Implementation:
    if (library := (folder := unpacked(path, home)) / _LIBRARY).exists():
        model = copy.deepcopy(problem.reference) if problem.task.is_model else None
        return _CudaImplementation(CudaSolution(library, signature, model), model)
    with imported(folder / PYTHON_SOLUTION, _entry_of(problem)) as defined:
        entry = problem.model(defined) if problem.task.is_model else defined
    code = [decode_source(each.read_bytes()) for each in sorted(folder.glob("*.py"))]
    return Implementation(entry, construct=partial(problem.model, defined), code=code)


def _entry_of(problem: Problem) -> str:
    return "ModelNew" if problem.task.is_model else "run"


def _in_own_namespaces(texts: Mapping[str, str], suffix: str) -> dict[str, str]:
    """Operators have one registry, in which a second version would replace the first one's."""
    whole = "\n".join(texts.values())
    named = {each[1] for each in re.finditer(_DEFINES, whole)}
    names = {name for name in named | _NAMESPACES if name in whole} - _PYTORCHS_NAMESPACES
    taken, edited = names & _NAMESPACES, dict(texts)
    _NAMESPACES.update(names)
    for name in taken:
        use = re.compile(rf"""(?<=["']){name}(?=::|["'])|(?<=\bops\.){name}\b""")
        edited = {file: use.sub(f"{name}_{suffix}", text) for file, text in edited.items()}
    return edited


def load_python(path: Path, problem: Problem) -> Entry:
    with imported(path, _entry_of(problem)) as defined:
        entry: Entry = problem.model(defined) if problem.task.is_model else defined
        return entry


@contextmanager
def imported(path: Path, wanted: str) -> Iterator[Any]:
    before = set(torch.library._defs)
    with import_apart(path) as module:
        if not callable(entry := getattr(module, wanted, None)):
            raise RuntimeError(f"{PYTHON_SOLUTION} does not define {wanted}")
        yield entry
    _NAMESPACES.update(each.partition("::")[0] for each in torch.library._defs - before)


class CudaSolution:
    """Allocates the outputs, and passes everything as `task.h` declares it."""

    def __init__(self, library: Path, signature: Signature, model: Any = None) -> None:
        self._run, self._signature = ctypes.CDLL(str(library)).run, signature
        self._run.restype = None
        self._weights = list(model.state_dict().values()) if model is not None else []
        self.axes: dict[str, int] = {}  # of the next call; not every axis shows in an input

    def __call__(self, *inputs: Any) -> Any:
        signature, passed = self._signature, list[Any]()
        given = [_dense(e) if is_tensor(e) else e for e in (*inputs, *self._weights)]
        axes = dict(self.axes)
        for argument, value in zip(signature.inputs, given, strict=True):
            if argument.shape is not None:
                axes = dict(zip(argument.shape, value.shape, strict=False)) | axes
                passed.append(ctypes.c_void_p(value.data_ptr()))
            elif "float" in argument.dtype:
                passed.append(ctypes.c_double(value))
            else:
                passed.append(ctypes.c_int64(int(value)))
        outputs = [
            torch.empty(each.size(axes), dtype=torch_dtype(each.dtype), device="cuda")
            for each in signature.outputs
        ]
        passed += [ctypes.c_void_p(each.data_ptr()) for each in outputs]
        passed += [ctypes.c_int64(axes[name]) for name in signature.variables]
        self._run(*passed, ctypes.c_void_p(torch._C._cuda_getCurrentRawStream(0)))
        return outputs[0] if len(outputs) == 1 else outputs


class _CudaImplementation(Implementation):
    def __init__(self, solution: CudaSolution, model: Any) -> None:
        super().__init__(solution, model)
        self._solution = solution
        if model is not None:  # it is written for one call, and its export leaves others alone
            self.leaves_out = "sizes", "modes", "gradients", "instances", "programs"

    def aim(self, axes: dict[str, int]) -> None:
        self._solution.axes = axes


def _dense(tensor: Tensor) -> Tensor:
    """As the header promises."""
    tensor = tensor.contiguous()
    return tensor.clone() if tensor.data_ptr() % 16 else tensor
