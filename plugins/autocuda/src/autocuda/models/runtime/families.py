"""The other inputs on which a model's solution must be right. They set a package's domain too."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch

from autocuda.models.portable.dispatch import Entry
from autocuda.models.runtime import examples
from autocuda.models.runtime.case import Arguments, Case
from autocuda.models.runtime.effects import masks_in
from autocuda.models.runtime.examples import changed, padded, resized, with_value
from autocuda.models.runtime.recording import Call, for_generation, generates
from autocuda.models.runtime.side import Side
from autocuda.models.runtime.thresholds import (
    INPUTS,
    Scales,
    Spans,
    Thresholds,
    scales_past,
    unreached,
)
from autocuda.models.runtime.weights import HUGE, LARGER, OTHER, SCALED, SMALLER, other_weights
from autocuda.models.runtime.workload import Example, seed_all, shape_text
from autocuda.operators.runtime.nesting import Tensor, is_float, is_tensor, tensors_in

FEW_TOKENS = 12
_DRAWS_PAST_A_THRESHOLD = 6
_WITH_STATE: dict[str, Any] = {"is_sure": False, "may_assert": True, "is_usual": False}
_COUNTS = 999, 1000, 10**6  # on either side of a round number, and past any warm-up


class Source:
    """Draws cases from the workload."""

    def __init__(self, reference: Side) -> None:
        assert reference.dispatcher
        self.reference, self.facts = reference, reference.facts
        self.generates = any(map(generates, reference.dispatcher.entries))
        facts = self.facts
        self.hides_scores = facts.chooses and not facts.chooses_itself and not self.generates
        config = getattr(reference.model, "config", None)
        self.longest: int | None = getattr(config, "max_position_embeddings", None)
        sizes = [sum(e.numel() for e in tensors_in(each)) for each in reference.workload.examples()]
        self.smallest, self.largest = sizes.index(min(sizes)), sizes.index(max(sizes))
        self.new_tokens = (
            self.arguments().get("max_new_tokens", FEW_TOKENS) if self.generates else 0
        )
        self.ends = list(dict.fromkeys([self.smallest, self.largest]))
        self.padded_side = "left" if self.facts.chooses else "right"

    def example(self, state: int) -> Example:
        """With new values, even if the workload's are fixed, so that no answer can be kept."""
        seed_all(random.SystemRandom().getrandbits(31))
        example = self.reference.workload.examples()[state]
        return examples.varied(example) if self.facts.repeats_examples else example

    def own(self, state: int, description: str = "", **how: Any) -> Case:
        """Of the state's own shapes."""
        short = {"new_tokens": min(FEW_TOKENS, self.new_tokens)} if self.generates else {}
        return Case(self.example(state), description, **{"is_sure": True, **short, **how})

    def changed(
        self, state: int, description: str, change: Callable[[Example], Example], **how: Any
    ) -> Case:
        case = self.own(state, description, **{"is_sure": False, **how})
        return replace(case, example=change(case.example))

    def after(self, case: Case) -> Case:
        """One of the examples, which must find the model as that case leaves it."""
        said = f"after a step {case.description}"
        own = self.own(self.smallest, said, earlier=case.example, **_WITH_STATE)
        kept = "weights", "scales", "finite_only", "is_resized"
        return replace(own, **{name: getattr(case, name) for name in kept})

    def arguments(self) -> Arguments:
        """Those of the step's first call of each method."""
        found = self.reference.first_calls(self.example(self.largest), Entry.named)
        return {name: value for each in found.values() for name, value in each.items()}

    def watch(self, case: Case, mode: Any, admit: Callable[[Any], Any] = id) -> None:
        """One step of the original, with the model's methods under that mode."""

        def listen(entry: Entry, call: Call, args: tuple[Any, ...], kwargs: Arguments) -> Any:
            admit([args, kwargs])
            with mode:
                return call(args, for_generation(kwargs, case) if generates(entry) else kwargs)

        seed_all(case.seed)
        self.reference.listen_to(case.example, listen)

    @cached_property
    def thresholds(self) -> tuple[Case, Spans]:
        """A case, and how near it comes to each."""
        return (case := self.own(self.smallest)), self.spans(case, {})

    def spans(self, case: Case, scales: Scales) -> Spans:
        case, mode = _scaled(case, scales), Thresholds(self.reference.model, self.facts.float_type)
        # Scaled values may be beyond what the original takes.
        with other_weights(case.weights, [self.reference], scales), suppress(Exception):
            self.watch(case, mode, mode.admit)
        return mode.spans


def sequences(source: Source) -> Iterator[Case]:
    """What one call leaves behind must not reach the next."""
    facts, state = source.facts, source.smallest
    has_state = bool(facts.moving or facts.written) and not facts.learns
    own = partial(source.own, is_sure=not has_state, may_assert=has_state)
    for each in source.ends:
        yield own(each, "after another step", earlier=source.example(each))
    first = source.example(state)
    yield own(
        state, "on new values in the tensors of the step before", earlier=first, in_place=True
    )
    if masks_in(first):
        side = source.padded_side
        said, other = "on a new mask in the tensor of the step before", padded(side, first)
        yield own(state, said, earlier=other, in_place=True, is_sure=False, is_usual=False)
    if not source.generates:  # whose tensors are the example's own
        said = "after a call on other values in the same tensors"
        yield own(state, said, repeats_calls=True, is_sure=False, may_assert=True, is_usual=False)
    case = own(state, "after a step whose input differs only in the middle")
    yield replace(case, earlier=examples.spliced(case.example, first))
    yield replace(case, earlier=case.example, description="on the same input twice")
    if source.largest != state:
        yield own(state, "after a larger step", earlier=source.example(source.largest))
    for count in _COUNTS if facts.counters else ():
        yield own(state, f"with its counters {count:,} further on", counted=count, **_WITH_STATE)
    if facts.learns:
        said = "with a second call and its backward pass before the first one's backward pass"
        yield own(state, said, between=first, is_sure=False, is_usual=False)
    elif not source.generates:
        yield own(state, "with another step after its first call", between=first, is_sure=False)


def padding(source: Source) -> Iterator[Case]:
    facts = source.facts
    for state in source.ends:
        if masks := masks_in(example := source.example(state)):
            starts_padded = any((example[n][:, 0] != real).any() for n, real in masks.items())
            # A loss may take in the places before the first token, which have no one right value.
            on_the_left = facts.chooses or starts_padded or not facts.learns
            for side in ("left", "right", "")[not on_the_left :]:
                said = f"with padding on the {side}" if side else "with no padding"
                yield source.changed(state, said, partial(padded, side))
        for name, each in examples.lengths_in(example).items():
            shorter = (each * torch.rand(len(each), device=each.device)).ceil().to(each)
            yield source.changed(state, f"with shorter {name}", partial(with_value, name, shorter))
    if masks and not facts.chooses:
        said = "with a row that is all padding"
        yield source.changed(source.smallest, said, examples.with_an_empty_row, finite_only=True)


def _with_an_outlier(tensor: Tensor) -> Tensor:
    flat = tensor.flatten().clone()
    flat[random.randrange(len(flat))] = 16 * flat.abs().max()
    return torch.empty_like(tensor).copy_(flat.view(tensor.shape))


def _places(tensor: Tensor) -> Tensor:
    return torch.arange(tensor.shape[-1], device=tensor.device)


_VALUES: dict[str, tuple[Callable[[Tensor], bool], Callable[[Tensor], Tensor]]] = {
    "on floats that are 8 times as large": (examples.is_data, lambda e: e * 8),
    "on floats that are 32 times as small": (examples.is_data, lambda e: e / 32),
    "on floats of the other sign, and off centre": (examples.is_data, lambda e: e.std() * 2 - e),
    "on floats with one outlier": (examples.is_data, _with_an_outlier),
    "on three tokens that repeat": (examples.is_text, lambda e: e[:, _places(e) % 3]),
    "with the token 0 among the others": (examples.is_text, lambda e: e * (_places(e) % 4 > 0)),
    "with positions that start again": (
        examples.is_positions,
        lambda e: e[:, _places(e) % (e.shape[1] // 2)],
    ),
}


def values(source: Source) -> Iterator[Case]:
    state = source.smallest
    example = source.example(state)
    for said, (which, change) in _VALUES.items():
        if any(map(which, tensors_in(example))):
            yield source.changed(state, said, partial(changed, which, change), is_usual=False)
    for name, each in example.items():
        if not is_tensor(each) or each.numel() < 3 or name in masks_in(example):
            continue
        if not each.any() and each.dim():  # as a first state is, or the segment of each token
            other = torch.randn_like(each) if is_float(each) else each + (_places(each) % 3 > 0)
            change = partial(with_value, name, other.requires_grad_(each.requires_grad))
            yield source.changed(
                state, f"with other {name} than zeros", change, may_assert=True, is_usual=False
            )
        for label in source.facts.ignored_labels if each.dtype == torch.int64 else ():
            change = partial(with_value, name, each.masked_fill(_places(each) % 3 == 1, label))
            yield source.changed(state, f"with {label} in some of {name}", change, may_assert=True)
    yield from _inner_values(source)
    if any(map(examples.is_data, tensors_in(example))):
        yield from _past_thresholds(source, by_inputs=True)


def _past_thresholds(source: Source, by_inputs: bool) -> Iterator[Case]:
    """Values so large can make a softmax magnify a rounding, but not on each of several draws."""
    (first, spans), known = source.thresholds, [Scales()]
    for thresholds in unreached(spans):
        scales = scales_past(thresholds, spans, partial(source.spans, first), by_inputs)
        if scales in known:
            continue
        known.append(scales)
        what = "floats" if by_inputs else "weights"
        said, case = f"with {what} that reach the original's `{thresholds[0].name}`", None
        for _ in range(_DRAWS_PAST_A_THRESHOLD):
            case = source.own(source.smallest, said, is_sure=False, is_usual=False, retry=case)
            case = _scaled(case, scales)
        assert case
        yield case


def _scaled(case: Case, scales: Scales) -> Case:
    if INPUTS in scales:
        scale = partial(torch.mul, other=scales[INPUTS])
        return replace(case, example=changed(examples.is_data, scale, case.example))
    return replace(case, weights=SCALED, scales=scales) if scales else case


def _inner_values(source: Source) -> Iterator[Case]:
    """Arguments that the step itself makes, and always makes alike."""
    case = partial(source.own, source.largest, is_sure=False, may_assert=True, is_usual=False)
    for name, each in source.arguments().items():
        if not is_tensor(each) or each.dtype == torch.bool:
            continue
        if "pos" in name and not is_float(each):
            for offset in (3, 41, 300, 1500):
                yield case(
                    f"with {name} {offset} further on",
                    edit=partial(_edited, name, partial(torch.add, other=offset)),
                )
        elif each.dim() == 1 and len(each) > 1 and (each == each[0]).all():
            yield case(f"with another {name} in each row", edit=partial(_edited, name, _uneven))


def _edited(name: str, change: Callable[[Tensor], Tensor], given: Arguments) -> Arguments:
    return given | {name: change(given[name])} if is_tensor(given.get(name)) else given


def _uneven(tensor: Tensor) -> Tensor:
    """From all of its value down to half."""
    scaled = tensor * torch.linspace(1, 0.5, len(tensor), device=tensor.device)
    return (scaled if is_float(tensor) else scaled.ceil()).to(tensor.dtype)


def first_step(case: Case) -> Case:
    said = f"{case.description} on a first step, with the model's attributes as they were built"
    return replace(case, description=said.lstrip(), is_first=True)


def sizes(source: Source) -> Iterator[Case]:
    """The least and the greatest of these bound what a package accepts."""
    yield from _other_sizes(source)
    if source.facts.settles:  # another size may settle it otherwise
        yield from map(first_step, _other_sizes(source))
    for case in _other_sizes(source) if source.facts.moving else ():
        yield from _in_turn(source, case)


def _in_turn(source: Source, case: Case) -> Iterator[Case]:
    """With one of the examples, as what one size leaves in the model may not suit the next."""
    yield source.after(case)
    case = replace(case, earlier=source.example(source.smallest), is_first=True, **_WITH_STATE)
    yield replace(case, description=f"{case.description} after a first step")
    if any(key[0] == "_" for _, key in source.facts.moving):  # the others are compared
        for unserved, which in enumerate(("first", "second")):
            said = f"{case.description}, where the {which} of two steps runs the model's own code"
            yield replace(case, description=said, unserved=unserved)


def _other_sizes(source: Source) -> Iterator[Case]:
    first = next((each for each in tensors_in(source.example(source.largest)) if each.dim()), None)
    if first is None:
        return
    is_image = first.dim() > 3
    growth = 2 if source.facts.learns or is_image else 4
    for along in [[0], [*range(2, first.dim())] if is_image else [1]][: first.dim()]:
        size, is_batch = first.shape[along[0]], along == [0]
        most, tokens = (max(4, 2 * size), 0) if is_batch else (growth * size, 2 * source.new_tokens)
        if source.longest and not (is_batch or is_image):
            most = min(most, source.longest - tokens)
        is_bounded = is_batch or is_image or bool(source.longest)
        lengths = {1, 3 if is_batch else max(2, size // 2 - 1), size + 1, most} - {size}
        for length in sorted(each for each in lengths if 0 < each <= max(most, size)):
            case = _sized(source, along, length, grows=length > size, may_assert=not is_bounded)
            if length == 3:
                case = replace(case, example=padded(source.padded_side, case.example))
            if length == most and tokens:
                said = f"{case.description}, for {tokens} new tokens"
                case = replace(case, new_tokens=tokens, description=said, is_sure=is_bounded)
            yield case
    for axis in range(2, first.dim()) if is_image else ():
        yield _sized(source, [axis], first.shape[axis] * 3 // 2, grows=False)
    if source.generates:
        yield source.own(source.smallest, "for one new token", new_tokens=1)
        yield source.own(source.largest, "for all of its new tokens", new_tokens=None)


def _sized(source: Source, along: list[int], length: int, grows: bool, **how: Any) -> Case:
    state = source.largest if grows else source.smallest
    case = source.changed(state, "", partial(resized, along, length), is_resized=True, **how)
    first = next(each for each in tensors_in(case.example) if each.dim())
    return replace(case, description=f"at the size {shape_text(first)}")


def weights(source: Source) -> Iterator[Case]:
    state, pad = source.smallest, partial(padded, source.padded_side)
    yield source.own(state, f"with {OTHER}", weights=OTHER, is_usual=False)
    yield source.changed(state, f"with {LARGER}", pad, weights=LARGER, is_usual=False)
    if source.facts.coarsest != "float16":  # where any version may overflow or underflow
        yield source.changed(state, f"with {SMALLER}", dict, weights=SMALLER, is_usual=False)
        yield source.changed(state, f"with {HUGE}", dict, weights=HUGE, finite_only=True)
    yield from _past_thresholds(source, by_inputs=False)
    yield source.own(state, "with its own weights again")


def arguments(source: Source) -> Iterator[Case]:
    """Calls that a user may well write otherwise. A solution may raise an error on them."""
    known = source.arguments()
    optional = partial(source.own, source.smallest, is_sure=False, may_refuse=True)
    if not source.facts.learns:
        yield optional("in inference mode", in_inference_mode=True)
    for name in list(known)[1:]:
        if name != "max_new_tokens":
            yield optional(f"without {name}", edit=partial(_without, name))
    for count in range(min(len(known), 3) + 1 if not source.generates else 2):
        yield optional(f"with {count} of its arguments passed by position", by_position=count)
    if source.generates:
        yield optional("with a token to pad with", edit=lambda given: given | {"pad_token_id": 1})
        for is_on in (False, True):
            yield optional(f"with gradients {'on' if is_on else 'off'}", has_gradients=is_on)


def stopping(source: Source) -> Iterator[Case]:
    """A token that the model does choose is named as the last one."""
    if not source.generates:
        return
    case = source.changed(
        source.smallest, "", partial(resized, [0], 3), may_refuse=True, new_tokens=8
    )
    tokens = source.reference.run(case).lead.returned[0][0]
    if tokens.dim() != 2 or tokens.shape[1] < 8:
        return
    one, every = tokens[0, -6].item(), tokens[:, -4].tolist()
    for said, last in (("one row stops", one), ("all rows stop", every)):
        stop = partial(_stopping_at, {"eos_token_id": last, "pad_token_id": random.randrange(2, 9)})
        yield replace(case, description=f"where {said} early", edit=stop)
    said = "where a row stops early, at the end token of its generation_config"
    yield replace(
        case, description=said, edit=partial(_stopping_at, {"pad_token_id": 0}), end_token=one
    )
    yield replace(case, description="where the least length bans an end token", end_token=one)


def _without(name: str, given: Arguments) -> Arguments:
    return {key: value for key, value in given.items() if key != name}


def _stopping_at(options: Arguments, given: Arguments) -> Arguments:
    return _without("min_new_tokens", given) | options


FAMILIES = {
    each.__name__: each
    for each in (sequences, padding, values, sizes, weights, arguments, stopping)
}
