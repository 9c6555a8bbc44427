"""Other values of one sort with a given one."""

from __future__ import annotations

import re
from enum import Enum
from typing import Any

import torch

from autocuda.operators.runtime.errors import typical_size
from autocuda.operators.runtime.families.integers import shuffled
from autocuda.operators.runtime.families.slots import is_whole_numbers, rebuilt
from autocuda.operators.runtime.nesting import Tensor, holds_counts, is_float, replaced

_REDUCTIONS = ("mean", "sum", "none")
_NAMED_AS_POSITIVE = re.compile("scal|eps|temp|cap|theta|base", re.IGNORECASE)
_NAMED_AS_AN_AXIS = re.compile("^(dim|axis)", re.IGNORECASE)
_TESTS_A_WORD = re.compile(r"""([=!]=|case|in [(\[{]|with\() *["']|["'] in """)
_MOST = 8
ACTIVATIONS = torch.tanh, torch.relu
# After those come functions of two tensors, and reductions. The reference shows which fit.
FUNCTIONS = ACTIVATIONS, (torch.mul, torch.nn.functional.mse_loss), (torch.mean, torch.sum)


def at_the_ends(name: str, value: Any) -> list[Any]:
    """Where code tends to take another path. No caller makes a scale or an ε zero or negative."""
    if type(value) is float:
        return [1.0] if _NAMED_AS_POSITIVE.search(name) else [0.0, 1.0, -value]
    if type(value) is int:
        return [0, 1, -1, -2] if _NAMED_AS_AN_AXIS.search(name) else [0, 1]
    return []


def others(value: Any, reference: str) -> list[Any]:
    if isinstance(value, Enum):
        return list(type(value))[:_MOST]
    if isinstance(value, str):
        words = re.findall(r"""["'](\w{1,20})["']""", reference)
        known = [*_REDUCTIONS, *words] if value in _REDUCTIONS else words
        # Code that tests for no word uses this one as a key, which may have any name.
        keys = [] if _TESTS_A_WORD.search(reference) else [f"{value}2"]
        return [*dict.fromkeys(keys + known)][:_MOST]
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [value + 1, value // 2 or 5]
    if isinstance(value, torch.dtype):
        return [torch.float32, torch.bfloat16] if value.is_floating_point else []
    return [value / 2 + 0.125, value * 3] if isinstance(value, float) else []


def other_lists(value: Any, sizes: set[int]) -> list[Any]:
    """Of whole numbers. Offsets keep their ends, and lengths that add up to a size their sum."""
    if not is_whole_numbers(value):
        return []
    own, count = list(value), len(value)

    def moved(steps: dict[int, int]) -> list[int]:
        return [each + steps.get(place, 0) for place, each in enumerate(own)]

    if count > 2 and own[0] == 0 and own == sorted(own) and own[-1] in sizes:
        made = [moved({n: -((own[n] - own[n - 1]) // 2)}) for n in range(1, count - 1)[:_MOST]]
    elif count > 1 and min(own) > 1 and sum(own) in sizes:
        made = [moved({n - 1: own[n] // 2, n: -(own[n] // 2)}) for n in range(1, count)[:_MOST]]
        made += [own[::-1], [*own[:-1], own[-1] - 1, 1]] if type(value) is list else []
    else:
        made = [moved({n: -1 if own[n] > 1 else 1}) for n in range(count)[-_MOST:]]
    return [rebuilt(value, each) for each in made]


def redrawn(value: Any) -> Any:
    """A copy whose tensors have other values."""
    return replaced(value, _redrawn)


def _redrawn(tensor: Tensor) -> Tensor:
    own = tensor.detach().clone()
    if not own.numel() or own.is_complex() or own.layout != torch.strided:
        return own
    if not is_float(own) or own.element_size() == 1:
        return own if own.dtype.is_floating_point or not own.dim() else shuffled(own)
    if own.min() != own.max() and (holds_counts(own) or not own.isfinite().all()):
        return shuffled(own) if own.dim() else own
    values = torch.randn_like(own) * (typical_size(own.float()) or 1)
    return (values.abs() + own / 4 if own.min() > 0 else values).requires_grad_(
        tensor.requires_grad and tensor.is_leaf
    )
