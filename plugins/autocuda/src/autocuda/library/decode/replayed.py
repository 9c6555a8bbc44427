"""The entry that takes the host out of `generate`. The model's own operators still do the work."""

from __future__ import annotations

import functools
from typing import Any

import torch
from transformers import GenerationMixin
from transformers.generation import GenerateDecoderOnlyOutput

from ..fitting import Call, Fit, Unfit
from ..graphs.replay import take_turn
from ..graphs.state import State
from .cache import one_slot
from .decoder import Decoder, Extensions, rounded_up
from .request import CACHE, Request, intercept

SLOTS_AT_A_TIME = 128
MOST_IDLE_BYTES = 2**25  # in the caches for other batch sizes, and in the unused end of its own


class Generate:
    """Stands in for the method. A call that it cannot serve goes to the original."""

    def __init__(self, model: Any) -> None:
        self.model, self.original, self.extensions = model, model.generate, Extensions()
        self._decoders: dict[int, Decoder] = {}  # by batch size, the latest last
        self._state: State | None = None
        self._one_slot: list[Any] = []
        self._unfit: Unfit | None = None
        functools.update_wrapper(self, self.original, updated=())

    def __call__(self, *args: Any, **options: Any) -> Any:
        try:
            return intercept(self.original, self._serve, args, options)
        except Unfit:
            pass
        return self.original(*args, **options)

    def _serve(self, request: Request) -> Any:
        with torch.inference_mode(False), torch.no_grad():
            take_turn(request.prompt.device)
            decoder = self.decoder_for(request)
            tokens, logits = decoder.generate(request)
            if request.cache is None:
                return tokens
            seen = [each[:, :, : tokens.shape[1] - 1] for each in decoder.cache]
            for layer, pair in enumerate(zip(seen[::2], seen[1::2], strict=True)):
                request.cache.update(*pair, layer)  # which copies them
        return GenerateDecoderOnlyOutput(tokens, logits=logits or None, **{CACHE: request.cache})

    def decoder_for(self, request: Request) -> Decoder:
        if not (self._state and self._state.is_same()):
            self._one_slot = one_slot(self.model, request.prompt.device)
            self._state, self._decoders, self._unfit = State(self.model), {}, None
        if self._unfit:
            raise Unfit(*self._unfit.args)
        batch, idle = len(request.prompt), 0
        capacity = rounded_up(request.max_length, SLOTS_AT_A_TIME)
        most = capacity + MOST_IDLE_BYTES // (batch * sum(each.nbytes for each in self._one_slot))
        own = self._decoders.pop(batch, None)
        if own and not request.max_length <= own.capacity <= most:
            own.free()
            own = None
        for other in [*reversed(self._decoders)]:
            size = sum(each.nbytes for each in self._decoders[other].cache)
            if idle + size > MOST_IDLE_BYTES:
                self._decoders.pop(other).free()
            else:
                idle += size
        try:
            own = own or Decoder(
                self.model, request, capacity, self._one_slot, self.extensions, self._state
            )
        except Unfit as why:
            self._unfit = Unfit(*why.args)
            raise
        self._decoders[batch] = own
        return own


def survey(calls: list[Call], extensions: Extensions) -> dict[str, int]:
    """What these extensions find in a step of the first call of `generate`."""
    call = next((each for each in calls if each.name == "generate"), None)
    if not call or getattr(type(call.model), "generate", None) is not GenerationMixin.generate:
        raise Unfit("the step does not call the `generate` of transformers")
    generate = Generate(call.model)
    generate.extensions = extensions
    found: dict[str, int] = intercept(
        generate.original, lambda each: generate.decoder_for(each).found, call.args, call.kwargs
    )
    return found


def fit(calls: list[Call]) -> Fit:
    return Fit({"loop of decoding": 1} | survey(calls, Extensions()))


def apply(model: Any) -> Any:
    if not isinstance(model.generate, Generate):
        model.generate = Generate(model)
    return model
