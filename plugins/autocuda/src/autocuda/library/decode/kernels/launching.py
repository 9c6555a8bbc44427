"""Dependent launch: a kernel asks for its weights while the one before it still runs."""

from __future__ import annotations

from typing import Any

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from ...cards import card_of

LAUNCH_EARLY = 1  # tune: 0, 1


def early(tensor: Any) -> dict[str, bool]:
    is_early = bool(LAUNCH_EARLY) and card_of(tensor.device).launches_early
    return {"EARLY": True, "launch_pdl": True} if is_early else {"EARLY": False}


@triton.jit
def wait(EARLY: tl.constexpr):
    """The next kernel starts only after this, so all before the last are done when one starts."""
    if EARLY:
        gdc_wait()
        gdc_launch_dependents()
