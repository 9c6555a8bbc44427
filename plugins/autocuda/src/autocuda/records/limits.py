"""What counts as a gain or a loss. A campaign's limits are fixed when it starts."""

from dataclasses import dataclass
from typing import Literal

from autocuda.core.errors import FailureStatus

Status = Literal[
    "baseline", "improved", "simplified", "advanced", "unchanged", "regressed", FailureStatus
]
KEPT = ("baseline", "improved", "simplified")
GAINS = (*KEPT, "advanced")  # after these, the next candidate builds on this one
PROTECTED_FILES = "it changes protected files: "  # opens the reason for that rejection


@dataclass(frozen=True)
class Limits:
    min_gain: float = 0.005
    state_gain: float = 0.01
    state_loss: float = 0.01
    simplify_loss: float = 0.005
    budget: float = 60.0  # seconds of sampling for one trial
    max_pairs: int | None = None  # for both stages together; by default the bench's own plan
    gpu_wait: float = 120.0  # seconds for another process to stop computing on the card
    shared_gpu: bool = False  # whether to measure in spite of one
