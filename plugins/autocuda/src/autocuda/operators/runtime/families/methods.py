"""The public methods that a task's classes offer their callers, with arguments that fit."""

from __future__ import annotations

import ast
import copy
import inspect
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, product, zip_longest
from typing import Any, NamedTuple

import torch

from autocuda.operators.runtime import uses
from autocuda.operators.runtime.calls import Call
from autocuda.operators.runtime.case import Case, Use
from autocuda.operators.runtime.families import surface, untimed, variants
from autocuda.operators.runtime.families.optional import Guess
from autocuda.operators.runtime.families.slots import NAMED_AS_A_FILE, shown
from autocuda.operators.runtime.families.source import CaseSource
from autocuda.operators.runtime.nesting import is_float, is_tensor, tensors_in

_MOST_TRIED, _MOST_KEPT, _MOST_SHAPES = 12, 3, 6
_PICKS_ROWS = re.compile(r"(?<![a-z])(idx|ids|index|indices|order|perm|beams?|rows|slots)$")
# A method that works on files, or on settings of the process, is never called.
_REACHES_OUT = re.compile(
    rf"{NAMED_AS_A_FILE}|\b(open|save|load|dump|export|system)\(|backends|torch\.(set|use)_"
)


class _Method(NamedTuple):
    path: str  # from the model, as in `rope.set_base`
    owner: Any
    function: Any
    is_helper: bool  # whether the task calls it too


def cases(source: CaseSource, usual: Case) -> Iterator[Case]:
    """One case of each method in turn, so that all are met if the time runs out."""
    if methods := [
        e for e in _methods(source) if not _REACHES_OUT.search(inspect.getsource(e.function))
    ]:
        variables = source.variables(usual)
        turns = zip_longest(*(_of(source, usual, each, variables) for each in methods))
        every = (case for turn in turns for case in turn if case)
        yield from source.within_time(every, least=2 * len(methods))


def offered(source: CaseSource) -> list[str]:
    """The methods that the task itself never calls."""
    return [each.path for each in _methods(source) if not each.is_helper]


def _methods(source: CaseSource) -> Iterator[_Method]:
    """Those that serve `forward` are a solution's to change."""
    calls = _calls(source.problem.task.reference)
    serving = {"forward", "__call__"}
    while more := {name for each in serving for name in calls[each]} - serving:
        serving |= more
    for path, owner, name, member in surface.members(source.reference.model):
        function = member.fset if isinstance(member, property) else member
        is_public = name[0] != "_" or name in untimed.AS_A_CONTAINER
        if not is_public or hasattr(torch.nn.Module, name) or not inspect.isfunction(function):
            continue
        if isinstance(member, property) or name not in serving:
            is_helper = any(name in own for caller, own in calls.items() if caller != name)
            yield _Method(path, owner, function, is_helper)


def _calls(reference: str) -> defaultdict[str, set[str]]:
    """By the name of each function, the attributes that it names."""
    found = defaultdict[str, set[str]](set)
    for function in ast.walk(ast.parse(reference)):
        if isinstance(function, ast.FunctionDef):
            found[function.name] |= {
                each.attr
                for each in ast.walk(function)
                if isinstance(each, ast.Attribute) and ast.unparse(each.value) not in ("torch", "F")
            }
    return found


def _of(
    source: CaseSource, usual: Case, method: _Method, variables: dict[str, Any]
) -> Iterator[Case]:
    """The call that follows it is compared, and so is what the method itself gives."""
    first = Call(usual.inputs)

    def case(about: str, *steps: Use | Call, **changes: Any) -> Case:
        return replace(usual, about=about, uses=[uses.constructed, first, *steps], **changes)

    def on_a_copy(case: Case) -> Case:
        """That is quicker to make than an instance."""
        return replace(case, uses=[uses.copied, *case.uses[1:]])

    parameters = list(inspect.signature(method.function).parameters.values())[1:]
    by_place = [each for each in parameters if each.kind < each.VAR_POSITIONAL]
    choices = [_guesses(source, usual, method, each, variables) for each in by_place]
    want, kept = source.expected(on_a_copy(case("")), 0), 0
    for guesses in islice(product(*choices), _MOST_TRIED):
        given = [source.in_range(p.name, e.value) for p, e in zip(by_place, guesses, strict=True)]
        is_sure = all(each.is_sure for each in guesses)
        text = f"`{method.path}({', '.join(map(shown, given))})`"
        after = case(f"after {text}", call := Call(given, method=method.path))
        if "contextmanager" in inspect.getsource(method.function).partition("def ")[0]:
            yield case(f"within {text}", partial(uses.within, call=call))
            yield case(f"after leaving {text}", partial(uses.within, call=call, leaves=True))
            continue
        through = case(
            f"in the method `{method.path}`, called as {text}",
            partial(uses.through, path=method.path),
            inputs=given,
            names=[each.name for each in by_place],
        )
        later = source.expected(on_a_copy(after), 0)
        if not (want and later and (own := source.expected(on_a_copy(through), 0))):
            continue
        if any(map(_repeats, given)) and not all(
            source.trace(on_a_copy(through))[0].summed.values()
        ):
            continue  # of two writes to one place, either may win
        matters = not later.resembles(want)
        # A setter shows in the next call, and may keep its results in any form.
        is_setter = matters and all(each is None for each in own.outputs.values())
        if is_compared := not (is_setter or method.is_helper):
            yield through
            if source.checks("gradients") and any(map(is_float, own.outputs.values())):
                about = f"{through.about}, with gradients recorded"
                yield replace(through, about=about, gradients="inputs")
        if matters or not given:
            yield (after := replace(after, unlike=None if is_sure else case(usual.about)))
        # One that does nothing now may do something after another, as `unmerge` does.
        if source.was_right(after) or (is_sure and not matters) or source.was_right(through):
            source.methods.append((text, call._replace(name=text if is_compared else "")))
        if source.was_right(through) and not given:
            source.readers.append(call._replace(name=text))
        if (kept := kept + 1) == _MOST_KEPT:
            return


def _another_layer(layer: Any) -> Any:
    made = copy.deepcopy(layer)
    for each in filter(is_float, made.parameters()):
        each.detach().copy_(variants.redrawn(each))
    return made


def _repeats(value: Any) -> bool:
    return is_tensor(value) and value.dtype == torch.int64 and len(value.unique()) < value.numel()


def _guesses(
    source: CaseSource,
    usual: Case,
    method: _Method,
    taken: inspect.Parameter,
    known: dict[str, Any],
) -> list[Guess]:
    """Like the attribute that it sets, the variable of its name or its default, if there is one."""
    own, name = next(iter(inspect.signature(method.function).parameters)), taken.name
    code = re.sub(rf"\b{own}\.", "self.", inspect.getsource(method.function))
    setting = rf"self\.(\w+)(?:\.data)?(?:\s*=\s*|\.copy_\()(?:[\w.]+\()?{name}\b\)*\s*(?:;|$)"
    held = [getattr(method.owner, e, None) for e in (*re.findall(setting, code, re.M), name)]
    if keys := re.findall(rf"""\b{name}(?:\[|\.get\()["'](\w+)["']""", code):
        return [Guess(dict.fromkeys(keys, each), True) for each in (0.375, 3)]
    joined = re.findall(rf"self\.(\w+)(?:\.append\(|\[\w+\]\s*=\s*){name}\b", code)
    lists = [getattr(method.owner, each, None) for each in joined]
    members = [e for each in lists if isinstance(each, torch.nn.Module) for e in each.children()]
    if layers := [each for each in members + held if isinstance(each, torch.nn.Module)]:
        return [Guess(_another_layer(layers[0]), True)]
    given = dict(zip(source.problem.input_names, usual.inputs, strict=False))
    reference = source.problem.task.reference
    examples: list[Any] = [*held, given.get(name), known.get(name), taken.default]
    for example in examples:
        if is_tensor(example):
            guesses = [Guess(variants.redrawn(example), True)]
            return guesses + ([] if example.dim() else [Guess(0.375)])
        if others := variants.others(example, reference) + variants.other_lists(example, set()):
            return [Guess(each, True) for each in others if each != example]
    if _PICKS_ROWS.search(name) and (batch := [e for e in tensors_in(usual.inputs) if e.dim()]):
        turned = torch.arange(len(batch[0]), device=batch[0].device).roll(1)
        repeated = [] if "perm" in name else [Guess(turned // 2, True)]
        return [Guess(turned, True), *repeated, Guess(1, True)]
    if taken.default is not taken.empty:
        return [Guess(taken.default, True)]
    tensors = tensors_in([usual.inputs, known, dict(method.owner.state_dict())])
    shapes = list({each.shape: each for each in reversed(tensors)}.values())[::-1][:_MOST_SHAPES]
    guesses = [Guess(variants.redrawn(each)) for each in shapes]
    return [*guesses[:1], Guess(3), Guess(0.375), *guesses[1:]]
