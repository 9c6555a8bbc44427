"""The tokens so far, on the device, and the choice of the next."""

from __future__ import annotations

from typing import Any

import torch

from .request import Request


class Sequences:
    def __init__(self, batch: int, capacity: int, vocabulary: int, device: Any) -> None:
        def zeros(*shape: int, dtype: Any = torch.long) -> Any:
            return torch.zeros(shape, dtype=dtype, device=device)

        self.tokens, self.newest = zeros(batch, capacity), zeros(batch, 1)
        self.mask = zeros(batch, capacity, dtype=torch.bool).fill_(True)
        self.slot = zeros()  # the newest token's
        self.offsets = zeros(batch, 1)  # from a slot to its position
        self.first_penalised = zeros(batch, 1)
        self.is_done = zeros(batch, dtype=torch.bool)
        self.is_stop = zeros(vocabulary, dtype=torch.bool)
        self.min_length, self.pad = zeros(), zeros()
        self.slots = torch.arange(capacity, device=device)

    def rewind(self) -> None:
        """To where any model can take a step."""
        for each in (self.slot, self.offsets, self.min_length):
            each.zero_()
        self.mask.fill_(True)

    def load(self, request: Request) -> None:
        length = request.prompt.shape[1]
        self.tokens[:, :length].copy_(request.prompt)
        self.mask.fill_(True)[:, :length].copy_(request.mask)
        if request.positions is not None:
            self.offsets.copy_(request.positions[:, -1:] - (length - 1))
        self.first_penalised.zero_()
        if request.first_penalised is not None:
            self.first_penalised[:, 0] = request.first_penalised
        self.slot.fill_(length - 1)
        self.is_done.zero_()
        self.is_stop.zero_()
        for token in request.stops:
            self.is_stop[token].fill_(True)
        self.min_length.fill_(request.min_length)
        self.pad.fill_(request.pad)

    def choose(self, logits: Any, slot: Any, request: Request) -> None:
        """Fills the slot after this one, as the loop of transformers would."""
        is_barred = self.is_stop & (slot + 1 < self.min_length)
        scores = logits.float().masked_fill(is_barred, -torch.inf)
        if request.processors:
            counts = (self.first_penalised <= self.slots) & (self.slots <= slot)
            so_far = torch.where(counts, self.tokens, self.tokens.index_select(1, slot.view(1)))
            for processor in request.processors:
                scores = processor(so_far, scores)
        chosen = scores.softmax(-1).multinomial(1)[:, 0] if request.samples else scores.argmax(-1)
        chosen = torch.where(self.is_done, self.pad, chosen)
        self.is_done |= self.is_stop.index_select(0, chosen)
        self.newest.copy_(chosen[:, None])
        self.tokens.index_copy_(1, (slot + 1).view(1), self.newest)

    def result(self, request: Request, end: int) -> Any:
        """Without the steps that were taken after the last row had stopped."""
        length = request.prompt.shape[1]
        if request.stops and end > request.min_length:
            is_running = (self.is_stop[self.tokens[:, length:end]].cumsum(1) == 0).any(0)
            end = min(end, length + int(is_running.sum()) + 1)
        return self.tokens[:, :end].clone(memory_format=torch.contiguous_format)
