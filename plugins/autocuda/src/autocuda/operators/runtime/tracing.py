"""Watches the reference's operators: what it does with its inputs, and whether it may have them."""

from __future__ import annotations

from typing import Any

import torch

from autocuda.operators.runtime.nesting import Tensor, is_float, is_tensor, tensors_in
from autocuda.operators.runtime.precise import RANDOM, EagerMode

_SUMMING = frozenset({"index_add", "index_reduce", "scatter_add", "scatter_reduce"})
_ALONG_A_DIMENSION = _SUMMING | {"gather", "index_select", "index_copy", "index_fill", "scatter"}
_COMPARISONS = frozenset({"eq", "ne", "lt", "le", "gt", "ge", "clamp", "clamp_min", "clamp_max"})
_READING = frozenset({"local_scalar_dense", "bincount", "repeat_interleave", "unique2", "nonzero"})
_COPYING = frozenset({"clone", "to_copy", "cat", "stack", "index", "roll", "constant_pad_nd"})
_STEPS = (_COMPARISONS - {"clamp", "clamp_min", "clamp_max"}) | {
    *("round", "floor", "ceil", "trunc", "frac", "sign", "remainder", "fmod", "floor_divide"),
    *("bucketize", "searchsorted", "histc", "threshold", "hardshrink", "heaviside"),
    *("argmax", "argmin", "max", "min"),
}
_MOST_EDGES = 64
_MASKED = -9e3
_PRODUCTS = 32  # so many terms of a matrix product cost as much as writing an element
_OPERATOR = 20_000  # a traced call costs about as much as so many elements


class Trace(EagerMode):
    """Raises ValueError where a GPU would assert, or where PyTorch defines no answer."""

    def __init__(self, thorough: bool = False) -> None:
        super().__init__()
        self._thorough = thorough
        self.can_assert = self.draws = self.has_refused = False
        self.compares_floats = False
        self.empties_a_row = False  # of a softmax, by masking all of it
        self.reads_integers = False  # on the host, or for a size
        self.thresholds: set[int] = set()  # at which integers are cut off
        self.epsilon = 0.0  # of the coarsest type that it computes in
        self.factors: set[float] = set()  # the numbers that it multiplies or divides by
        # By storage, the numbers that are singled out in an integer tensor.
        self.sentinels: dict[int, set[int]] = {}
        self.labels: dict[int, set[int]] = {}  # those it ignores or looks for, and a table's ends
        self.sought: set[int] = set()  # all that it tests any integers to be equal to
        self._origins: dict[int, set[int]] = {}  # of each integer tensor that copies others' values
        self.has_steps = False  # whether an answer jumps at some value of a float
        self.edges: set[float] = set()  # some of those values
        self.indices: set[int] = set()  # the storages of those that may count from the end
        # By storage, whether all that is written at these indices is added up, so they may repeat.
        self.summed: dict[int, bool] = {}
        self.cuts: set[tuple[int, int]] = set()  # the lengths before and after each `[:n]`
        self.work = 0  # the elements that it writes, and something for each operator

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        self.draws |= name in RANDOM
        name = name.strip("_")
        if name in _READING and is_tensor(args[0]) and not is_float(args[0]):
            self.reads_integers = True
        if name in (*_COMPARISONS, "tril", "triu") and (name[:3] == "tri" or not is_float(args[0])):
            self.thresholds |= {abs(each) for each in args[1:] if type(each) is int}
        self.compares_floats |= name in (*_COMPARISONS, "maximum", "minimum") and is_float(args[0])
        if name in (*_SUMMING, "index_copy", "scatter"):
            self._note_writes([args[2]], name in _SUMMING)
        elif name in ("index_put", "index_put_impl"):
            self._note_writes(args[1], len(args) > 3 and args[3])
        if name == "slice" and len(args) > 3 and not args[2] and (args[3] or 0) > 0:
            self.cuts.add((args[0].size(args[1]), args[3]))
        if name in _COMPARISONS and len(args) > 1:
            self._note(args[0], args[1], is_label=name in ("eq", "ne"))
        elif name in ("mul", "div") and type(args[1]) in (int, float):
            self.factors.add(args[1])
        elif name in _ALONG_A_DIMENSION:
            self._require(args[2], 0, args[0].size(args[1]) - 1 if args[0].dim() else 0)
        elif name == "embedding":
            self._require(args[1], 0, len(args[0]) - 1)
            for origin in self._origins_of(args[1]):
                self.labels.setdefault(origin, set()).update((0, 1, len(args[0]) - 1))
            self._note(args[1], args[2] if len(args) > 2 and args[2] >= 0 else None)
        elif name in ("embedding_bag", "embedding_bag_forward_only"):
            self._require(args[1], 0, len(args[0]) - 1)
            self._require(args[2][:1], 0, 0)
            self._require(args[2].diff(append=args[2].new_tensor([len(args[1])])), 0, len(args[1]))
        elif name == "take":
            self._require(args[1], -args[0].numel(), args[0].numel() - 1)
        elif name in ("index", "index_put", "index_put_impl"):
            self._require_indices(args[0], args[1])
        elif name in ("nll_loss_forward", "nll_loss2d_forward"):
            self._require(
                args[1][args[1] != args[4]], 0, args[0].size(min(1, args[0].dim() - 1)) - 1
            )
            self._note(args[1], args[4])
        elif name == "binary_cross_entropy":
            self._require(args[0], 0, 1)
            self._require(args[1], 0, 1)
        elif name.startswith("scaled_dot_product") and not name.endswith("backward"):
            self._require_attention(*args[:3])
        elif name == "multinomial":
            self._require(args[0], 0, torch.finfo(args[0].dtype).max)
        elif name == "assert_async":
            self._require(args[0].bool().int(), 1, 1)
        if self._thorough and name in ("softmax", "safe_softmax", "log_softmax"):
            self.empties_a_row |= bool((args[0] <= _MASKED).all(args[1]).any())
        elif self._thorough and name.startswith("scaled_dot_product"):
            for mask in filter(is_float, [*args[3:], *(kwargs or {}).values()]):
                self.empties_a_row |= bool((mask <= _MASKED).all(-1).any())
        made = func(*args, **(kwargs or {}))
        self.work += _OPERATOR + (made.numel() if is_tensor(made) and not func.is_view else 0)
        if name.endswith("mm") and is_tensor(made) and is_tensor(args[-1]) and args[-1].dim() > 1:
            self.work += made.numel() * args[-1].shape[-2] // _PRODUCTS
        if self._thorough:
            self._note_steps(name, args, made)
            self._note_copy(name, args, made)
        if is_float(made):
            self.epsilon = max(self.epsilon, torch.finfo(made.dtype).eps)
        return made

    def _require_attention(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        """Its kernels do not check their shapes, and differ on scores that are not finite."""
        limit = torch.finfo(query.dtype).max
        self._require(query, -limit, limit)
        self._require(key, -limit, limit)
        fits = key.shape[:-1] == value.shape[:-1] and not query.shape[-3] % key.shape[-3]
        if not fits or (len(query), query.shape[-1]) != (len(key), key.shape[-1]):
            self._refuse("the queries, the keys and the values do not fit each other")

    def _require_indices(self, tensor: Tensor, indices: list[Tensor | None]) -> None:
        dimension = 0
        for each in indices:
            is_mask = each is not None and each.dtype in (torch.bool, torch.uint8)
            if each is not None and not is_mask:
                self._require(each, -tensor.size(dimension), tensor.size(dimension) - 1)
                self.indices.add(place_of(each))
            dimension += each.dim() if each is not None and is_mask else 1

    def _require(self, values: Tensor, least: float, most: float) -> None:
        self.can_assert = True
        if not ((values >= least) & (values <= most)).all():
            self._refuse(f"a value is outside {least} to {most}")

    def _refuse(self, why: str) -> None:
        self.has_refused = True
        raise ValueError(why)

    def _note_writes(self, indices: list[Tensor | None], adds: bool) -> None:
        for place in (place_of(each) for each in indices if each is not None):
            self.summed[place] = adds and self.summed.get(place, True)

    def _note(self, tensor: Any, number: Any, is_label: bool = True) -> None:
        if is_tensor(tensor) and not is_float(tensor) and type(number) is int:
            self.sentinels.setdefault(place_of(tensor), set()).add(number)
            self.sought |= {number} if is_label else set()
            for origin in self._origins_of(tensor) if is_label else ():
                self.labels.setdefault(origin, set()).add(number)

    def _origins_of(self, tensor: Tensor) -> set[int]:
        return self._origins.get(place_of(tensor), {place_of(tensor)})

    def _note_copy(self, name: str, args: Any, made: Any) -> None:
        if name in _COPYING and not is_float(made):
            origins = [self._origins_of(each) for each in tensors_in(args[0])]
            self._origins[place_of(made)] = set().union(*origins)

    def _note_steps(self, name: str, args: Any, made: Any) -> None:
        is_step = name in _STEPS or (name == "to_copy" and not is_float(made))
        if not is_step or not is_float(args[0]) or (name in ("max", "min") and is_tensor(made)):
            return
        self.has_steps = True
        is_search = name in ("bucketize", "searchsorted")
        edge: Any = args[name != "searchsorted"] if name in _COMPARISONS or is_search else None
        if is_tensor(edge) and edge.numel() <= _MOST_EDGES:
            self.edges.update(edge.flatten().tolist())
        elif isinstance(edge, int | float):
            self.edges.add(edge)


def place_of(tensor: Tensor) -> int:
    return int(tensor.untyped_storage().data_ptr())
