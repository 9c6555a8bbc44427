"""What a model offers its callers besides `forward`, and that no trial times."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch

from autocuda.operators.runtime.families import untimed
from autocuda.operators.runtime.families.source import CaseSource
from autocuda.operators.runtime.faults import WrongResult
from autocuda.operators.runtime.nesting import identical, is_tensor

_FREE = frozenset({"__init__", "forward", "extra_repr", "__repr__", "__module__", "__doc__"})
_HOOKS = (
    *("_load_state_dict_pre_hooks", "_load_state_dict_post_hooks"),
    *("_state_dict_pre_hooks", "_state_dict_hooks"),
)


def members(model: Any) -> Iterator[tuple[str, Any, str, Any]]:
    """Of the model's own classes, on each one's first instance: path, owner, name and member."""
    seen = set[type]()
    for prefix, owner in model.named_modules():
        kinds = [e for e in type(owner).__mro__[::-1] if e.__module__ == type(model).__module__]
        found = {} if type(owner) in seen else {n: e for k in kinds for n, e in vars(k).items()}
        seen.add(type(owner))
        for name, member in found.items():
            yield f"{prefix}.{name}".removeprefix("."), owner, name, member


def properties(model: Any) -> list[str]:
    return [
        path
        for path, _, name, member in members(model)
        if name[0] != "_" and isinstance(member, property | cached_property)
    ]


def require_kept(source: CaseSource, offered: list[str]) -> None:
    """What no input is sure to show. `offered` has the paths of the methods for callers."""
    theirs, ours = source.reference.model, source.solution.model
    weights, owners = dict(ours.named_parameters()), dict(ours.named_modules())
    for name, weight in theirs.named_parameters():
        for tag, value in vars(weight).items() if name in weights else ():
            if not identical(value, getattr(weights[name], tag, None)):
                raise WrongResult(f"its {name} lacks the attribute {tag} = {value!r}")
        if name in weights:
            hooks = (each._backward_hooks or {} for each in (weight, weights[name]))
            _require_hooks(f"hook on the gradient of {name}", *hooks)
    for prefix, module in theirs.named_modules():
        for name in module._buffers if prefix in owners else ():
            if is_tensor(vars(owners[prefix]).get(name)):
                raise WrongResult(f"its {name} is no buffer, so `to()` would leave it behind")
        for kind in _HOOKS if prefix in owners else ():
            what = kind.strip("_").removesuffix("s")
            _require_hooks(what, getattr(module, kind), getattr(owners[prefix], kind))
    for path, _, name, member in members(theirs):
        owner = owners.get(path.rpartition(".")[0])
        if not inspect.isfunction(member) or name in _FREE or owner is None:
            continue
        own, usual = getattr(type(owner), name, None), getattr(torch.nn.Module, name, None)
        if usual and own is usual:
            raise WrongResult(f"the reference overrides PyTorch's `{path}`, and it does not")
        if usual:
            untimed.require_same_function(f"`{path}`", member, own)
        elif own is None and path in offered and owner is ours:
            raise WrongResult(
                f"it lacks the method `{path}`, which the reference offers its callers"
            )
    called = {call.method.rpartition(".")[2] for _, call in source.methods}
    untimed.require_unchanged(source.problem.task.reference, source.solution.code, called)


def _require_hooks(what: str, theirs: dict[int, Any], ours: dict[int, Any]) -> None:
    if len(ours) < len(theirs):
        raise WrongResult(f"the reference registers a {what}, and it does not")
    if len(ours) > len(theirs):  # so they cannot be paired
        return
    for pair in zip(theirs.values(), ours.values(), strict=True):
        one, other = (getattr(each, "hook", each) for each in pair)
        untimed.require_same_function(
            what, *(getattr(each, "__func__", each) for each in (one, other))
        )
