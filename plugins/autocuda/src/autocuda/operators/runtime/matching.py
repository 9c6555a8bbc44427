"""Finds whether a task computes what a library entry does, by running both references."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import islice, permutations, product
from typing import Any

import torch

from autocuda.operators.runtime.nesting import Tensor, identical, is_tensor, relocated
from autocuda.operators.runtime.problem import Problem

_SPREADS = 1, 2, 3e-3  # the small one shows an epsilon, and where it is added
_TIE_BREAKERS = 1e-4, 1e-6, 0  # tell one tiny epsilon from another, where the type can
_ROUNDINGS = {torch.bfloat16: 4, torch.float16: 8, torch.float32: 500}  # that two forms differ by
_DEFAULTS = 1e-5, *(torch.finfo(each).eps for each in _ROUNDINGS)  # of PyTorch's norms
_MOST_TENSORS, _MOST_BINDINGS = 6, 200


def match(
    problem: Problem,
    reference: str,
    parameters: dict[str, bool],
    takes: str,
    call: str,
    needs_triton: bool,
) -> dict[str, Any]:
    """`parameters` are the entry's, each with whether it is a tensor. The others are its code.

    The answer binds each to an expression in the task's own `run` or `forward`.
    """
    if needs_triton and not find_spec("triton"):
        return {"why_not": "it needs Triton, which the task's Python lacks"}
    if problem.trains:
        return {"why_not": "the task has a backward pass, and the entry has none"}
    own: dict[str, Any] = {"torch": torch}
    exec(reference, own)
    inputs = problem.draw(problem.smallest)
    given = dict(zip(problem.names_of(inputs), inputs, strict=True))
    scope = given | {"self": copy.deepcopy(problem.reference)}
    bindings = (
        each
        for each in _bindings(problem, scope, parameters)
        if _value(takes, own, each, scope) is True
    )
    if not (left := list(islice(bindings, _MOST_BINDINGS))):
        return {"why_not": "the task's arguments are not of a kind and a size that it takes"}
    for spread in (*_SPREADS, *_TIE_BREAKERS):
        if len(left) == 1 and spread not in _SPREADS:
            break
        probe = {n: torch.randn_like(e) * spread if _is_real(e) else e for n, e in given.items()}
        passed = relocated(list(probe.values()))
        want = scope["self"](*passed)
        pairs = zip(passed, probe.values(), strict=True)
        is_pure = all(identical(after, before) for after, before in pairs if is_tensor(before))
        right = [e for e in left if is_pure and _agree(_value(call, own, e, scope | probe), want)]
        if not right and spread in _SPREADS:
            return {"why_not": "the task computes something else"}
        left = right or left
    others = {n: e for n, e in given.items() if n not in left[0].values()}
    if not all(isinstance(each, int | float | str | None) for each in others.values()):
        return {"why_not": "the task has an argument that it does not take"}
    fixed = {name: ascii(value) for name, value in others.items()}
    return {"binding": left[0], "inputs": list(given), "fixed": fixed}


def _is_real(value: Any) -> bool:
    return is_tensor(value) and value.dtype in _ROUNDINGS


def _bindings(
    problem: Problem, scope: dict[str, Any], parameters: dict[str, bool]
) -> Iterator[dict[str, str]]:
    """A number that a caller can change comes before one that happens to equal it."""
    found = dict(scope)
    for path, module in scope["self"].named_modules() if problem.task.is_model else ():
        steps = (f"[{e}]" if e.isdecimal() else f".{e}" for e in filter(None, path.split(".")))
        owner, members = f"self{''.join(steps)}", module._parameters | module._buffers
        fields = members | {n: e for n, e in vars(module).items() if n[0] != "_"}
        found |= {f"{owner}.{name}": each for name, each in fields.items()}
    tensors = [name for name, each in found.items() if _is_real(each)]
    written = [getattr(e, "value", None) for e in ast.walk(ast.parse(problem.task.reference))]
    found |= {ascii(each): each for each in (*written, *_DEFAULTS) if type(each) in (int, float)}
    numbers = [name for name, each in found.items() if type(each) in (int, float)]
    wanted = [name for name, is_a_tensor in parameters.items() if is_a_tensor]
    scalars = [name for name in parameters if name not in wanted]
    if len(tensors) == len(wanted) <= _MOST_TENSORS:
        for order in permutations(tensors):
            for values in product(numbers, repeat=len(scalars)):
                bound = dict(zip(wanted + scalars, order + values, strict=True))
                yield {name: bound[name] for name in parameters}


def _value(code: str, own: dict[str, Any], binding: dict[str, str], scope: dict[str, Any]) -> Any:
    """None if it fails, as most wrong bindings do."""
    try:
        return eval(code, own | {name: eval(text, dict(scope)) for name, text in binding.items()})
    except torch.OutOfMemoryError:
        raise
    except Exception:
        return None


def _agree(got: Any, want: Any) -> bool:
    def size(tensor: Tensor) -> float:
        return float(torch.linalg.vector_norm(tensor, dtype=torch.float32))

    if not (_is_real(got) and _is_real(want)) or (got.shape, got.dtype) != (want.shape, want.dtype):
        return False
    allowed: float = _ROUNDINGS[want.dtype] * torch.finfo(want.dtype).eps
    return size(got - want) <= allowed * size(want)
