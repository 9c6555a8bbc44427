"""Generates for one batch size, up to one length, with several steps in each CUDA graph."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from ..fitting import Unfit
from ..graphs.nodes import as_function, is_pure, is_steady, is_weight
from ..graphs.program import Program, Rule
from ..graphs.recording import Recording, Unrepeatable, keeping_random_numbers, record
from ..graphs.replay import Replays, captured, is_on_one_device
from ..graphs.state import State
from .cache import cache_over
from .request import CACHE, Request
from .sequences import Sequences

MOST_STEPS = 16  # in one graph
STEPS_BETWEEN_CHECKS = 4  # of whether every row has stopped, each of which waits for the GPU


def rounded_up(length: int, least: int) -> int:
    """By under a quarter, beyond the first few multiples of `least`, so that few lengths occur."""
    step = max(least, 2 ** (length.bit_length() - 3))
    return int(-(-length // step) * step)


@dataclass
class Extensions:
    """What entries may add."""

    prompt_rules: list[Rule] = field(default_factory=list)
    step_rules: list[Rule] = field(default_factory=list)
    sequences: type[Sequences] = Sequences


class Decoder:
    def __init__(
        self,
        model: Any,
        request: Request,
        capacity: int,
        one_slot: list[Any],
        extensions: Extensions,
        state: State,
    ) -> None:
        self.model, self.settings, self.device = model, request.settings, request.prompt.device
        batch, vocabulary = len(request.prompt), model.config.get_text_config().vocab_size
        self.cache = [e.new_zeros(batch, e.shape[1], capacity, e.shape[3]) for e in one_slot]
        self.capacity = capacity
        self.sequences = extensions.sequences(batch, capacity, vocabulary, self.device)
        self.read_prompt = Program(model, self._read, self.cache)
        self.read_prompt.rules, self.read_prompt.stages = extensions.prompt_rules, {0: Replays()}
        self._takes_positions = request.positions is not None
        self._graphs: dict[int, Callable[[], Any]] = {}
        self._policy = ""

        self._require_masked_windows(request)
        step = self._record_step(vocabulary, state)
        self.found = {
            what: n for rule in extensions.step_rules for what, n in rule(step).items() if n
        }
        token, *places = step.inputs
        needed = [
            each
            for each in step.graph.nodes
            if each.meta.get("is_hoisted") and not all(u.meta.get("is_hoisted") for u in each.users)
        ]
        self._prepare = as_function(places, needed)
        self._step = as_function([token, *needed], step.outputs, whole=True)

    def free(self) -> None:
        """Its graphs refer to it, so its memory would otherwise wait for a collection."""
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        vars(self).clear()

    def _logits(self, tokens: Any, mask: Any, positions: Any, slot: Any, **more: Any) -> Any:
        more |= {"position_ids": positions} if self._takes_positions else {}
        more |= {CACHE: cache_over(self.cache, slot)}
        return self.model(input_ids=tokens, attention_mask=mask, **self.settings | more).logits

    def _forward(self, tokens: Any, mask: Any, positions: Any, slot: Any) -> Any:
        # With experts, transformers decodes by another route than it reads a prompt.
        with getattr(self.model, "_optimize_model_for_decode", contextlib.nullcontext)():
            return self._logits(tokens, mask, positions, slot)[:, -1]

    def _read(self, tokens: Any, mask: Any, positions: Any, last: Any) -> Any:
        if "logits_to_keep" in self.settings:
            return self._logits(tokens, mask, positions, None, logits_to_keep=last)[:, 0]
        return self._logits(tokens, mask, positions, None).index_select(1, last)[:, 0]

    def _read_lengthened(self, request: Request) -> Any:
        """Copies of its last token bring a prompt to a length that has a recording.

        No token attends to a later one, and the steps write over what those leave in the cache.
        """
        now, length = self.sequences, request.prompt.shape[1]
        columns = now.slots[: min(rounded_up(length, 32), request.longest)].clamp(max=length - 1)
        given = request.prompt, request.mask, request.positions
        parts = (each if each is None else each.index_select(1, columns) for each in given)
        return self.read_prompt(*parts, now.slot.view(1))

    def _require_masked_windows(self, request: Request) -> None:
        """The model's own cache forgets what lies before a window, and this one keeps it."""
        end = min(self.capacity, request.longest)
        if not (slot := max((each for each in request.windows if each < end), default=0)):
            return
        now = self.sequences
        given = now.newest, now.mask, now.offsets + slot, now.slot + slot
        with keeping_random_numbers():
            logits = self._forward(*given)
        for values, window in zip(self.cache[1::2], request.windows, strict=False):
            values[:, :, : max(slot + 1 - window, 0)] = 1000
        with keeping_random_numbers():
            if not torch.equal(logits, self._forward(*given)):
                raise Unfit("its cache has a sliding window, and its mask has none")

    def _record_step(self, vocabulary: int, state: State) -> Recording:
        """Marks what depends on the slot but on no token, such as the mask and the angles."""
        now = self.sequences
        given = now.newest, now.mask, now.offsets, now.slot
        attempt = partial(record, self.model, self._forward, given, {}, self.cache, state)
        try:
            step = attempt()
        except Unrepeatable:  # perhaps for a message that only a first step logs
            step = attempt()
        if step.guard or not is_on_one_device(step):
            raise Unfit("a step reads a tensor's values on the host, or uses several devices")
        if step.outputs[0].meta["val"].shape[1:] != (vocabulary,):
            raise Unfit("the logits are not one for each token of the vocabulary")
        late, early = {step.inputs[0]}, {*step.inputs[1:]}
        for node in step.graph.nodes:
            if not late.isdisjoint(node.all_input_nodes) or not (is_pure(node) and is_steady(node)):
                late.add(node)
            elif node in early or (not is_weight(node) and early & {*node.all_input_nodes}):
                early.add(node)
                node.meta["is_hoisted"] = True
        return step

    def _take_steps(self, count: int, request: Request) -> Any:
        """The small kernels of the marked part run once for all of these steps."""
        now = self.sequences
        slots = now.slot + now.slots[:count]
        prepared = torch.vmap(lambda s: self._prepare(now.mask, now.offsets + s, s))(slots)
        for index in range(count):
            [logits] = self._step(now.newest, *(each[index] for each in prepared))
            now.choose(logits, slots[index], request)
        now.slot += count
        return logits

    def _plan(self, request: Request, end: int) -> int:
        """How many steps to take at once. A step too many would use up random numbers."""
        most = 1 if request.wants_logits else request.max_length - end
        if request.stops:
            unchecked = 1 if request.samples else STEPS_BETWEEN_CHECKS
            most = min(most, max(request.min_length - end, unchecked))
        return next(each for each in (MOST_STEPS, STEPS_BETWEEN_CHECKS, 1) if each <= most)

    def generate(self, request: Request) -> tuple[Any, tuple[Any, ...]]:
        now, length = self.sequences, request.prompt.shape[1]
        policy = repr([request.samples, *((type(e), vars(e)) for e in request.processors)])
        torch._foreach_zero_(self.cache)  # a mask would not hide a NaN that is left there
        if policy != self._policy:
            with keeping_random_numbers():  # compiles the kernels, which a capture cannot
                now.rewind()
                self._take_steps(1, request)
            self._policy, self._graphs = policy, {}
        now.load(request)
        logits = self._read_lengthened(request)
        now.choose(logits, now.slot, request)
        now.slot += 1
        end, kept = (
            length + 1,
            [logits.to(torch.float32, copy=True)] if request.wants_logits else [],
        )
        while end < request.max_length:
            if request.stops and end > request.min_length and now.is_done.all():
                break
            count = self._plan(request, end)
            if count not in self._graphs:
                self._graphs[count] = captured(
                    partial(self._take_steps, count, request), self.device
                )
            logits, end = self._graphs[count](), end + count
            if request.wants_logits:
                kept.append(logits.to(torch.float32, copy=True))
        return now.result(request, end), tuple(kept)
