"""Inputs at and beyond the numbers that the code names, which is where its paths part."""

from __future__ import annotations

import ast
import operator
import random
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any

import torch

from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.families import arguments, integers, sequences, shapes
from autocuda.operators.runtime.families.source import CaseSource
from autocuda.operators.runtime.families.values import ABOVE, Pattern, redraw, redrawn_case
from autocuda.operators.runtime.nesting import Tensor, relocated

_MOST = 12
_FOLDED = {ast.Mult: operator.mul, ast.Pow: operator.pow, ast.LShift: operator.lshift}
# Where a type that the code names stops holding every whole number, or any.
_LIMITS_OF_TYPES: dict[str, tuple[float, ...]] = {
    **dict.fromkeys(("int8", "uint8", "char", "byte"), (127, 255)),
    **dict.fromkeys(("int16", "uint16", "short"), (32767, 65535)),
    **dict.fromkeys(("int32", "int"), (2**32,)),
    **dict.fromkeys(("float16", "half"), (2048, 65504)),
    "bfloat16": (256,),
}
_LARGE = 256  # a task may be much smaller than its uses


def cases(source: CaseSource) -> Iterator[Case]:
    """One case of each number in turn, so that all are met if the time runs out."""
    ours = [number for each in source.solution.code for number in numbers_in(each)]
    theirs = [*_compared_attributes(source), *numbers_in(source.problem.task.reference)]
    numbers = list(dict.fromkeys([*(each for each in ours if each not in theirs), *ours, *theirs]))
    large = (
        shapes.reaching(source, _LARGE) if source.checks("sizes") and source.is_tiny else iter(())
    )
    turns = zip_longest(*(_at(source, each) for each in numbers[:_MOST]), large)
    yield from source.within_time(case for turn in turns for case in turn if case)
    yield from shapes.longest(source) if source.checks("sizes") and source.is_tiny else ()
    if source.reference.moving and source.checks("sequences"):
        counts = [*numbers, *source.problem.init_inputs()]
        yield from sequences.long_run(source, [each for each in counts if type(each) is int])


def _compared_attributes(source: CaseSource) -> list[float]:
    """The values of those that the reference compares with or cuts at, wherever they came from."""
    nodes = ast.walk(ast.parse(source.problem.task.reference))
    tests = (each for each in nodes if isinstance(each, ast.Compare | ast.Slice))
    names = {each.attr for test in tests for each in ast.walk(test) if type(each) is ast.Attribute}
    modules = source.reference.model.modules() if source.reference.model is not None else ()
    held: list[Any] = [vars(module).get(name) for module in modules for name in names]
    return [abs(each) for each in held if type(each) in (int, float) and _is_telling(abs(each))]


def _is_telling(number: float) -> bool:
    return 1e-6 <= number <= 2**31 and number not in (0.5, 1, 2)


def numbers_in(code: str) -> list[float]:
    """Without their signs. Those that something is compared with or cut off at come first."""
    found: dict[float, bool] = {}

    def visit(node: ast.AST, is_limit: bool) -> None:
        if isinstance(node, ast.FunctionDef) and node.name in ("get_inputs", "get_init_inputs"):
            return
        if (value := _folded(node)) is not None:
            if _is_telling(value):
                found[value] = found.get(value, False) or is_limit
            return
        if isinstance(node, ast.Attribute):
            found.update(dict.fromkeys(_LIMITS_OF_TYPES.get(node.attr, ()), True))
        called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        limits = isinstance(node, ast.Compare | ast.Slice)
        limits |= any(word in called for word in ("min", "max", "clamp", "clip", "topk", "range"))
        for each in ast.iter_child_nodes(node):
            visit(each, is_limit or limits)

    visit(ast.parse(code), False)
    return sorted(random.sample(list(found), len(found)), key=lambda each: not found[each])


def _folded(node: ast.AST) -> float | None:
    if isinstance(node, ast.Constant) and type(node.value) in (int, float):
        assert isinstance(node.value, int | float)
        return node.value
    if isinstance(node, ast.BinOp) and (fold := _FOLDED.get(type(node.op))):
        left, right = _folded(node.left), _folded(node.right)
        if type(left) is type(right) is int and (fold is operator.mul or right < 32):
            return int(fold(left, right))
    return None


def _at(source: CaseSource, number: float) -> Iterator[Case]:
    if source.checks("sequences"):
        yield from sequences.near(source, number)
    patterns = [Pattern(f"at and near ±{number:g} in places", partial(_near, number))]
    if 3 < number <= 1e5:
        patterns.append(Pattern(f"spread beyond ±{number:g}", lambda x: x.normal_(0, 2 * number)))
    for pattern in patterns if source.checks("scales") and number <= 1e6 else ():
        yield redrawn_case(source, f"with every float input {pattern.about}", pattern)
    if source.checks("arguments"):
        yield from arguments.reaching(source, number)
    if type(number) is not int:
        return
    if source.checks("integers"):
        yield from integers.reaching(source, number)
    for case in shapes.reaching(source, number) if source.checks("sizes") else ():
        yield case
        # A cap on what is selected is reached only where much is.
        for pattern in [ABOVE] if source.checks("offsets") else ():
            inputs = redraw(source, relocated(case.inputs), pattern)
            yield replace(case, inputs=inputs, about=f"{case.about}, and values {pattern.about}")


def _near(number: float, x: Tensor) -> Tensor:
    steps = x.new_tensor([1, 1, 0.9, 0.99, 0.999, 1.001, 1.01, 1.1]) * number
    near = steps[torch.randint_like(x, len(steps), dtype=torch.long)] * torch.randn_like(x).sign()
    made = near.where(torch.rand_like(x) < 0.5, torch.randn_like(x)).contiguous()
    for exact in (-number, number):
        made.view(-1)[random.randrange(x.numel())] = exact
    return made
