"""What a kernel may assume of the device that its tensors are on."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch


@dataclass(frozen=True)
class Card:
    capability: int  # 90 for Hopper
    multiprocessors: int

    @property
    def launches_early(self) -> bool:
        """With dependent launch, a kernel starts while the one before it still runs."""
        return self.capability >= 90


# Triton's interpreter runs kernels on a CPU, slowly, which is enough to see that they are right.
interpreted = Card(80, 4) if os.environ.get("TRITON_INTERPRET") == "1" else None


def card_of(device: Any) -> Card | None:
    """None where the library's kernels cannot run."""
    if device.type != "cuda":
        return interpreted
    card = _read(device)
    return card if card.capability >= 80 and not torch.version.hip else None


@cache
def _read(device: Any) -> Card:
    found = torch.cuda.get_device_properties(device)
    return Card(found.major * 10 + found.minor, found.multi_processor_count)
