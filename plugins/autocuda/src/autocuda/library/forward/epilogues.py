"""Gathers the light steps that follow a linear layer, a convolution or each other into one call."""

from __future__ import annotations

from collections import Counter
from typing import Any

from torch.fx import Node
from torch.nn import functional

from ..graphs.nodes import arguments, is_like, is_only_for, is_steady, is_weight, name_of, value_of
from ..graphs.patterns import as_activation, as_linear, as_sum
from ..graphs.recording import Recording
from .kernels.convolution import fused_conv2d
from .kernels.epilogue import fused_pointwise
from .kernels.product import beats_cublas, fused_linear
from .layouts import can_replace, candidates, keep_strides, replace_freely

CHANNELS_LAST = True  # tune: True, False; or else convolutions stay as they are

Activations = dict[Node, tuple[Node, str]]  # the last node and the kind, by the input


class Chain:
    """Follows a tensor through the steps of `kernels.epilogue`, for as long as it has one use."""

    def __init__(self, start: Node, activations: Activations, is_image: bool = False) -> None:
        self.end, self.steps, self._activations = start, dict[str, Any](), activations
        self._axes = [0, 3, 1, 2] if is_image else [*range(value_of(start).dim())]

    @property
    def axes(self) -> tuple[int, ...]:
        """What permutes a tensor with its channels last into `end`. Empty if nothing need."""
        return () if self._axes == sorted(self._axes) else tuple(self._axes)

    def follow(self) -> Chain:
        if (user := self._user()) and self._take_batch_norm(user):
            self.end = user
        self._take_activation("activation")
        return self.follow_activation()

    def follow_activation(self) -> Chain:
        if (other := self._operand("mul")) and is_weight(other) and self._is_by_channel(other):
            self._take("scale", other)
        if (
            "activation" in self.steps
            and (other := self._operand("mul"))
            and is_like(other, self.end)
        ):
            self._take("up", (other, self.axes))
        if (other := self._operand("add")) and as_sum(self._user()):
            self._take("residual", (other, self.axes))
            self._take_activation("last")
        return self

    def _user(self) -> Any:
        """The one use, beyond any permutations."""
        while len(self.end.users) == 1 and can_replace(user := next(iter(self.end.users))):
            if value_of(user).dtype != value_of(self.end).dtype:
                break
            if name_of(user) != "permute" or user.kwargs:
                return user
            order = user.args[1] if isinstance(user.args[1], tuple | list) else user.args[1:]
            self.end, self._axes = user, [self._axes[each] for each in order]
        return None

    def _operand(self, name: str) -> Any:
        user = self._user()
        if (
            name_of(user) != name
            or user.kwargs
            or len(user.args) != 2
            or not is_like(user, self.end)
        ):
            return None
        others = [each for each in user.all_input_nodes if each is not self.end]
        return others[0] if others and is_steady(*others) and value_of(others[0]).dim() else None

    def _take(self, step: str, operand: Any) -> None:
        self.steps[step], self.end = operand, self._user()

    def _take_activation(self, step: str) -> None:
        self._user()
        end, kind = self._activations.get(self.end, (None, ""))
        if end and not end._erased and is_only_for(self.end, end):
            self.steps[step], self.end = kind, end

    def _take_batch_norm(self, node: Node) -> bool:
        found = _as_batch_norm(node)
        if found and self._axes[1] == len(self._axes) - 1:
            self.steps |= found
        return "mean" in self.steps

    def _is_by_channel(self, weight: Node) -> bool:
        shape, last = value_of(self.end).shape, len(self._axes) - 1
        wanted = [size if axis == last else 1 for size, axis in zip(shape, self._axes, strict=True)]
        return [*[1] * (len(shape) - value_of(weight).dim()), *value_of(weight).shape] == wanted


def fuse_epilogues(recording: Recording) -> dict[str, int]:
    graph, counts, activations = recording.graph, Counter[str](), Activations()
    for node in candidates(graph):
        if found := _as_activation(node):
            activations.setdefault(found[0], (node, found[1]))
    for node in candidates(graph):
        if _fuse_linear(node, activations):
            counts["linear layers with their epilogues"] += 1
        elif CHANNELS_LAST and _fuse_convolution(node, activations):
            counts["convolutions with their epilogues"] += 1
    for node in candidates(graph):
        if _fuse_batch_norm(node, activations) or _fuse_activation(node, activations):
            counts["batch norms, gates and activations"] += 1
    keep_strides(graph)
    return dict(counts)


def _fuse_linear(node: Node, activations: Activations) -> bool:
    if not (found := as_linear(node)) or found.is_transposed or not value_of(found.x).numel():
        return False
    chain, weight = Chain(node, activations).follow(), value_of(found.weight)
    count = value_of(node).numel() // len(weight)
    if not chain.steps.keys() - {"residual"}:  # which a norm is likely to take, at no cost
        chain = Chain(node, {})
        if not beats_cublas(count, weight, node.meta["device"], has_steps=False):
            return False
    steps = chain.steps | ({"bias": found.bias} if found.bias else {})
    _replace(chain, activations, fused_linear, found.x, found.weight, steps)
    return True


def _fuse_convolution(node: Node, activations: Activations) -> bool:
    if name_of(node) != "conv2d" or value_of(node).dim() != 4:
        return False
    defaults = {"bias": None, "stride": 1, "padding": 0, "dilation": 1, "groups": 1}
    x, weight, bias, *settings, groups = arguments(node, "input", "weight", **defaults)
    parts = [each for each in (x, weight, bias) if each]
    if not is_steady(*parts) or any(value_of(e).dtype != value_of(node).dtype for e in parts):
        return False
    chain = Chain(node, activations, is_image=True).follow()
    steps = chain.steps | ({"bias": bias} if bias else {})
    _replace(chain, activations, fused_conv2d, x, weight, (*map(_pair, settings), groups), steps)
    return True


def _fuse_batch_norm(node: Node, activations: Activations) -> bool:
    """One that follows no convolution. Such a model has its channels last by now."""
    if not CHANNELS_LAST or value_of(node).dim() != 4 or not (found := _as_batch_norm(node)):
        return False
    chain = Chain(node, activations, is_image=True).follow()
    if "mean" in chain.steps:  # a second one
        return False
    _replace(chain, activations, fused_image_steps, node.args[0], found | chain.steps)
    return True


def fused_image_steps(x: Any, steps: dict[str, Any], axes: tuple[int, ...]) -> Any:
    return fused_pointwise(x.permute(0, 2, 3, 1), steps, axes)


def _fuse_activation(node: Node, activations: Activations) -> bool:
    """One that takes several operators, or has more steps after it, as in a gate."""
    if not (found := _as_activation(node)) or value_of(node).dim() > 3:
        return False
    x, chain = found[0], Chain(node, activations)
    chain.steps["activation"] = found[1]
    is_one_pass = len(chain.follow_activation().steps) == 1 and node.all_input_nodes == [x]
    if is_one_pass or value_of(x).stride(-1) != 1:
        return False
    _replace(chain, activations, fused_pointwise, x, chain.steps)
    return True


def _replace(chain: Chain, activations: Activations, function: Any, *args: Any) -> None:
    new = replace_freely(chain.end, function, *args, chain.axes)
    if chain.end in activations:
        activations[new] = activations[chain.end]


def _as_activation(node: Node) -> tuple[Node, str] | None:
    if found := as_activation(node):
        return found.x, found.kind
    kind = name_of(node)
    if kind == "hardtanh" and arguments(node, "input", min_val=-1, max_val=1)[1:] == [0, 6]:
        kind = "relu6"
    x = arguments(node, "input")[0]
    return (x, kind) if kind in ("relu6", "hardswish") and is_steady(x) else None


def _as_batch_norm(node: Node) -> dict[str, Any]:
    if node.target is not functional.batch_norm:
        return {}
    names = "running_mean", "running_var", "weight", "bias", "training", "momentum"
    _, *vectors, is_training, _, eps = arguments(node, "input", *names, eps=1e-5)
    if is_training or not is_steady(node.args[0], *vectors):
        return {}
    named = zip(("mean", "variance", "gain", "shift"), vectors, strict=True)
    return {name: each for name, each in named if each} | {"eps": eps}


def _pair(setting: Any) -> Any:
    """A padding may be a word too."""
    if isinstance(setting, str):
        return setting
    return (setting,) * 2 if isinstance(setting, int) else (*setting, *setting)[:2]
