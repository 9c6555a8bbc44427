"""The entry that makes a layer's step five kernels, each launched while the one before it runs."""

from __future__ import annotations

from typing import Any

from ..cards import card_of
from ..fitting import Call, Fit, Unfit
from ..forward.fused import RULES
from ..graphs.nodes import FLOATS
from ..graphs.recording import Recording
from . import replayed
from .attentions import fuse_attentions
from .decoder import Extensions
from .kernels.choice import choose_greedily
from .linears import fuse_linears
from .request import Request
from .sequences import Sequences


class GreedySequences(Sequences):
    def choose(self, logits: Any, slot: Any, request: Request) -> None:
        is_plain = not (request.samples or request.processors) and logits.dtype in FLOATS
        if is_plain and card_of(logits.device):
            choose_greedily(logits, slot, self)
        else:
            super().choose(logits, slot, request)


def _fuse(step: Recording) -> dict[str, int]:
    if not card_of(step.inputs[0].meta["device"]):
        return {}
    return fuse_attentions(step) | fuse_linears(step)


def fit(calls: list[Call]) -> Fit:
    if not (found := replayed.survey(calls, Extensions(step_rules=[_fuse]))):
        raise Unfit("a step has no layer that its kernels know")
    return Fit(found)


def apply(model: Any) -> Any:
    replayed.apply(model).generate.extensions = Extensions(RULES, [_fuse], GreedySequences)
    return model
