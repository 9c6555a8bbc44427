"""The reference in a wider type: float32 for a 16-bit model, and otherwise float64."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

from autocuda.models.runtime.facts import on_optimizer_steps
from autocuda.models.runtime.side import Side
from autocuda.models.runtime.workload import Example, Workload
from autocuda.operators.runtime.nesting import Tensor, is_float, is_tensor, replaced

_CASTS = "float", "half", "bfloat16"
_LEFT_ALONE = (
    "__get__",
    "__set__",
    "view",
    "size",
    "dim",
    "numel",
    "data_ptr",
    "__hash__",
    "backward",
)
_DRAWS = "rand", "randn", "rand_like", "randn_like"


def is_large(model: Any) -> bool:
    """Whether the card could not hold many copies of it."""
    size = sum(each.nbytes for each in model.parameters() if each.is_cuda)
    return bool(size and size > torch.cuda.get_device_properties(0).total_memory / 12)


class PreciseSide(Side):
    def __init__(self, workload: Workload, reference: Side) -> None:
        """A large model's matrices stay the reference's own, and are widened at each use."""
        super().__init__(workload, reference.facts, reference)
        self.meter.is_on, self.is_widening = False, True
        self._own = self.facts.float_type
        self._wide = torch.float32 if self._own.itemsize < 4 else torch.float64
        shares = is_large(self.model)
        for name, each in self.tensors.items():
            learns = name in self.facts.written or (self.facts.learns and each.requires_grad)
            if shares and each.dim() > 1 and not learns:
                each.data = reference.tensors[name].data
            else:
                each.data = _widened(each.data, self._wide)
        self.watch()

    def inputs(self, example: Example) -> Example:
        def widened(each: Tensor) -> Tensor:
            return _widened(each.detach().clone(), self._wide).requires_grad_(each.requires_grad)

        copy: Example = replaced(example, widened)
        return copy

    def modes(self) -> ExitStack:
        modes, mode = ExitStack(), _Widening(self._own, self._wide)
        if self.is_widening:
            modes.enter_context(mode)
            # A fused optimiser counts its steps in float32, whatever the weights are.
            modes.enter_context(on_optimizer_steps(mode.toggle, mode.toggle))
        backends = torch.backends
        modes.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
        modes.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        backends.cudnn.allow_tf32 = False
        torch.set_float32_matmul_precision("highest")
        return modes


def _widened(value: Any, wide: Any) -> Any:
    """FP8 stays, as it is part of what a model computes."""
    kind = value.dtype if is_tensor(value) else value
    is_narrow = (
        isinstance(kind, torch.dtype)
        and kind.is_floating_point
        and 1 < kind.itemsize < wide.itemsize
    )
    return value if not is_narrow else value.to(wide) if is_tensor(value) else wide


class _Widening(TorchFunctionMode):  # type: ignore[misc]
    """Overrides casts and autocast. Random numbers are drawn in the model's own type."""

    def __init__(self, own: Any, wide: Any) -> None:
        super().__init__()
        self._own, self._wide, self._is_on = own, wide, True

    def toggle(self, *_: Any) -> None:
        self._is_on = not self._is_on

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs, wide = getattr(func, "__name__", ""), kwargs or {}, self._wide
        if not self._is_on or name in _LEFT_ALONE or "autocast" in name:
            return func(*args, **kwargs)
        if name in _CASTS:
            return args[0].to(wide)
        if name == "dropout" and kwargs.get("training") and 0 < kwargs["p"] < 1:
            kept = func(torch.ones_like(args[0], dtype=self._own), **kwargs) != 0
            return args[0] * kept / (1 - kwargs["p"])
        drops = name == "scaled_dot_product_attention" and kwargs.get("dropout_p")
        if drops or name in _DRAWS:
            narrow = tree_map(
                lambda e: e.to(self._own) if is_float(e) else self._own if e is wide else e,
                (args, kwargs),
            )
            return func(*narrow[0], **narrow[1]).to(wide)
        written = int(
            name.startswith(("__i", "__setitem")) or (name.endswith("_") and name[:1] != "_")
        )
        rest, kwargs = tree_map(lambda each: _widened(each, wide), (args[written:], kwargs))
        with ExitStack() as modes:
            for device in (each for each in ("cuda", "cpu") if torch.is_autocast_enabled(each)):
                modes.enter_context(torch.autocast(device, enabled=False))
            return func(*args[:written], *rest, **kwargs)
