"""The entry: a training step with fused kernels, which keeps less for its backward pass."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..fitting import Call, Fit, Unfit
from ..graphs.program import program_of, record_call
from ..graphs.recording import Recording
from .attention import simplify_attention
from .layers import fuse_layers
from .loss import fuse_losses
from .rotary import fuse_rotaries


def fuse_training(recording: Recording) -> dict[str, int]:
    found = Counter[str]()
    if any(each.meta["learns"] for each in recording.outputs):
        # The loss takes its projection before the last norm could.
        for rule in (fuse_losses, simplify_attention, fuse_rotaries, fuse_layers):
            found.update(rule(recording))
    return dict(found)


def fit(calls: Sequence[Call]) -> Fit:
    learning = {each.name: each for each in reversed(calls) if each.with_gradients}
    found, names = Counter[str](), []
    why = Unfit("the step takes no gradients")
    for name, call in learning.items():
        try:
            counts = fuse_training(record_call(call))
        except Unfit as error:
            why = error
            continue
        why = Unfit("it has no norm, gate, rotary embedding or loss that the kernels can take")
        if counts:
            found.update(counts)
            names.append(name)
    if not names:
        raise why
    return Fit(dict(found), {"methods": sorted(names)})


def apply(model: Any, methods: Sequence[str] = ("forward",)) -> Any:
    for name in methods:
        if fuse_training not in (rules := program_of(model, name).rules):
            rules.append(fuse_training)
    return model
