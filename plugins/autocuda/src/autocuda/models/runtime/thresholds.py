"""Finds the thresholds of the original's operators, and scales that take their inputs past them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from autocuda.operators.runtime.nesting import Tensor, is_float, is_tensor, tensors_in
from autocuda.operators.runtime.precise import EagerMode

Scales = dict[str, float]  # by weight
INPUTS = ""  # stands for the example's floats among the weights

_EITHER_WAY = {"minimum", "maximum", "min", "max", "fmin", "fmax"}
_LIMITED = _EITHER_WAY | {"clamp", "clamp_min", "clamp_max", "clip", "hardtanh", "threshold"}
_LIMITED |= {"gt", "ge", "lt", "le", "hardshrink", "softshrink"}
# A soft cap has no edge. At twice this one, it takes two fifths off.
_IMPLIED = {"tanh": (0.75,), "relu6": (6,), "hardswish": (-3, 3), "hardsigmoid": (-3, 3)}
_ADDING = {"add", "sub", "cat", "stack", "where", "copy"}
_WELL_PAST, _MOST_STEPS, _MOST_SCALE = 2, 8, 2.0**16


class Threshold(NamedTuple):
    name: str  # as in `clamp(50)`
    weights: frozenset[str]  # the last that its input has met

    @property
    def goal(self) -> float:
        """A soft cap keeps the order of scores, so a softmax shows it only where several tie."""
        return _WELL_PAST * (5 if self.name == "tanh" else 1)

    @property
    def kind(self) -> tuple[str, frozenset[str]]:
        """Which the layers of a stack share."""
        return self.name, frozenset(re.sub(r"\d+", "*", each) for each in self.weights)


Spans = dict[Threshold, tuple[float, float]]  # the least and greatest input, in units of the limit


class _Origin(NamedTuple):
    weights: frozenset[str] = frozenset()
    varies: bool = False  # with the model's arguments


class Thresholds(EagerMode):
    def __init__(self, model: Any, coarsest: Any) -> None:
        super().__init__()
        self.spans: Spans = {}
        self._coarsest = coarsest
        self._origins = {
            _storage(each): _Origin(frozenset([name]))
            for name, each in model.named_parameters()
            if is_float(each) and each.element_size() > 1
        }

    def admit(self, arguments: Any) -> None:
        for each in tensors_in(arguments):
            self._origins.setdefault(_storage(each), _Origin(varies=True))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__.strip("_"), kwargs or {}
        if name in _IMPLIED:
            self._note(name, args[0], _IMPLIED[name])
        elif name in _EITHER_WAY and len(args) > 1 and is_tensor(args[1]):
            self._note(name, args[0], args[1:2])
            self._note(name, args[1], args[:1])
        elif name in _LIMITED - _EITHER_WAY:
            defaults = [each.default_value for each in func._schema.arguments[len(args) :]]
            self._note(name, args[0], (*args[1:], *defaults))
        made = func(*args, **kwargs)
        origins = [self._origin(each) for each in tensors_in([args, kwargs])]
        own = [] if name in _ADDING else [e.weights for e in origins if e.weights and not e.varies]
        weights = frozenset[str]().union(*(own or (each.weights for each in origins)))
        origin = _Origin(weights, any(each.varies for each in origins))
        for each in () if func.is_view else tensors_in(made):
            self._origins[_storage(each)] = origin
        return made

    def _origin(self, tensor: Tensor) -> _Origin:
        return self._origins.get(_storage(tensor), _Origin())

    def _note(self, name: str, tensor: Tensor, limits: Any) -> None:
        if not is_float(tensor) or not tensor.numel() or self._origin(tensor) == _Origin():
            return
        for limit in limits:
            if self._origin(limit).varies if is_tensor(limit) else type(limit) not in (int, float):
                continue
            size = float(limit.abs().max()) if is_tensor(limit) else abs(limit)
            ends = torch.finfo(tensor.dtype), torch.finfo(self._coarsest)
            if not all(each.tiny < size < each.max / 2 for each in ends):  # the type's own limit
                continue
            shares = tensor.detach().float() / limit
            least, most = (shares.abs() if name == "tanh" else shares).nan_to_num(0).aminmax()
            said = "" if name in _IMPLIED else "(…)" if is_tensor(limit) else f"({limit:g})"
            said = f"({limit})" if len(_IMPLIED.get(name, ())) > 1 else said
            key = Threshold(name + said, self._origin(tensor).weights)
            low, high = self.spans.get(key, (math.inf, -math.inf))
            self.spans[key] = min(low, float(least)), max(high, float(most))


def _storage(tensor: Tensor) -> Any:
    return StorageWeakRef(tensor.untyped_storage()) if tensor.layout == torch.strided else None


def unreached(spans: Spans) -> Iterator[list[Threshold]]:
    """Of each kind the last alone, whose effect no later layer blurs, and then all together."""
    kinds: dict[Any, list[Threshold]] = {}
    for each, (least, most) in spans.items():
        if 0 < most < _WELL_PAST or least > 1:
            kinds.setdefault(each.kind, []).append(each)
    for alike in kinds.values():
        yield from [alike[-1:], alike] if len(alike) > 1 else [alike]


def scales_past(
    thresholds: list[Threshold], spans: Spans, measure: Callable[[Scales], Spans], by_inputs: bool
) -> Scales:
    """Powers of two, and none if no threshold can be crossed so."""
    falls = {each: spans[each][0] > 1 for each in thresholds}

    def reach(each: Threshold, spans: Spans) -> float:
        least, most = spans.get(each, (math.inf, 0))
        return 1 / max(least, 1e-30) if falls[each] else most

    reached, scales, found = {each: reach(each, spans) for each in thresholds}, Scales(), Scales()
    for _ in range(_MOST_STEPS):
        steps = Scales()
        for each, share in reached.items():
            # Half of the way, as an input may grow with the square of its weights.
            power = max(1, int(math.log2(each.goal / max(share, 1 / _MOST_SCALE)) / 2))
            names = [INPUTS] if by_inputs else each.weights
            steps |= dict.fromkeys(names, 2.0 ** (-power if falls[each] else power))
        scales = scales | {name: scales.get(name, 1) * step for name, step in steps.items()}
        if not steps or any(max(each, 1 / each) > _MOST_SCALE for each in scales.values()):
            break
        spans = measure(scales)
        moved = {e: new for e, old in reached.items() if (new := reach(e, spans)) > 1.001 * old}
        found = scales if any(share > 1 for share in moved.values()) else found
        reached = {each: share for each, share in moved.items() if share < each.goal}
    return found
