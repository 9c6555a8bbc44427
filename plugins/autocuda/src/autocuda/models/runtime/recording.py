"""Watches the calls that a step makes of its model."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from inspect import isfunction
from itertools import takewhile
from typing import Any

import torch
from torch.overrides import _pop_mode_temporarily

from autocuda.models.portable.dispatch import Apply, Dispatcher, Entry
from autocuda.models.portable.domain import Domain, Form
from autocuda.models.runtime.case import Arguments, Case
from autocuda.models.runtime.choices import Choices
from autocuda.models.runtime.effects import INNER, Effects, leading_padding
from autocuda.models.runtime.examples import is_data, is_text
from autocuda.operators.runtime.faults import BrokenRule
from autocuda.operators.runtime.nesting import (
    Tensor,
    is_float,
    is_tensor,
    tensors_in,
    without_repeats,
)

Call = Callable[[tuple[Any, ...], Arguments], Any]

_LENGTHS = "max_new_tokens", "min_new_tokens", "max_length", "min_length"

_IDENTITY = (lambda model: model).__code__.co_code


class RefereesDispatcher(Dispatcher):
    """It does all the work of a package's, but admits every call and notes its form."""

    listener: Callable[[Entry, Call, tuple[Any, ...], Arguments], Any] | None = None
    has_solution = False
    is_direct = False  # for a capture, whose module is quicker than these tests
    is_timed = False
    form: Form | None = None  # of the latest call

    def __init__(self, model: Any, apply: Apply, domain: Domain) -> None:
        self.compiled: dict[str, Any] = {}  # calls an entry as the caller's torch.compile would
        self.uncompiled: set[str] = set()  # the entries that have gone the ordinary way
        # Such a solution stands for the user's own model, which pays for no package's tests.
        self.does_nothing = isfunction(apply) and apply.__code__.co_code == _IDENTITY
        super().__init__(model, apply, domain)

    def call(self, entry: Entry, args: tuple[Any, ...], kwargs: Arguments) -> Any:
        def plainly(args: tuple[Any, ...], kwargs: Arguments) -> Any:
            if not self.has_solution or (self.is_timed and self.does_nothing):
                return entry.stands_for(*args, **kwargs)
            if compiled := self.compiled.pop(entry.name, None):  # an operator calls back here
                try:
                    return compiled(entry, args, kwargs)
                finally:
                    self.compiled[entry.name] = compiled
            self.uncompiled |= {entry.name}
            if self.is_direct:
                return self.target(entry)(*args, **kwargs)
            return Dispatcher.call(self, entry, args, kwargs)

        with self.without_listener() as listener:  # so that it hears no nested call
            return listener(entry, plainly, args, kwargs) if listener else plainly(args, kwargs)

    @contextmanager
    def without_listener(self) -> Iterator[Any]:
        listener, self.listener = self.listener, None
        try:
            yield listener
        finally:
            self.listener = listener

    @contextmanager
    def declining(self, is_on: bool) -> Iterator[None]:
        """The model's own code then runs, as it does for a call that a package does not take."""
        before, self.has_solution = self.has_solution, self.has_solution and not is_on
        try:
            yield
        finally:
            self.has_solution = before

    def follow(self, strays: dict[tuple[str, str], bool]) -> None:
        """The twin gets these attributes from the model. Those marked then also go back to it."""
        if self.twin:
            self.twin.take(self._watch, strays)
        if new := [name for name in strays if strays[name] and name not in self._moving]:
            self._moving += new
            self.domain.moving = [[*name] for name in self._moving]

    def why_not_the_call(self, entry: Entry, form: Form) -> str:
        super().why_not_the_call(entry, form)
        self.form = form
        return ""

    def decline(self, entry: Entry, why: str) -> None:
        raise BrokenRule(f"it changes the caller's own model: {why}")


def generates(entry: Entry) -> bool:
    """Whether it is the `generate` of transformers, whose options are known."""
    return entry.method == "generate" and hasattr(entry.module, "generation_config")


def integers_in(value: Any) -> list[Tensor]:
    return [each for each in tensors_in(value) if not is_float(each) and not each.is_complex()]


class Recorder:
    """Makes each call as the case has it, and adds what the call returns to the effects."""

    def __init__(self, case: Case, effects: Effects, choices: Choices | None) -> None:
        self._case, self._effects, self._choices = case, effects, choices
        self.forms: list[tuple[str, Form]] = []
        self.first: dict[str, Any] = {}  # the first call's result, which no later one may change
        self.interlude: Callable[[Entry, tuple[Any, ...], Arguments], None] | None = None
        self._calls, self._called = 0, set[str]()

    def __call__(self, entry: Entry, call: Call, args: tuple[Any, ...], kwargs: Arguments) -> Any:
        with ExitStack() as watching:
            if entry.name not in self._called:
                self._called.add(entry.name)
                if self._case.repeats_calls:
                    with _other_values_in([args, kwargs]):
                        self._record(entry, call, args, kwargs)
                if self._case.with_inner_call and entry.method != "forward":
                    watching.enter_context(self._inner_call(entry, entry.named(args, kwargs)))
            returned = self._record(entry, call, args, kwargs)
        interlude, self.interlude = self.interlude, None
        if interlude:
            vars(entry.dispatcher)["listener"] = self
            interlude(entry, args, kwargs)
        return returned

    def _record(self, entry: Entry, call: Call, args: tuple[Any, ...], kwargs: Arguments) -> Any:
        dispatcher, case = entry.dispatcher, self._case
        assert isinstance(dispatcher, RefereesDispatcher)
        wants_tokens = not kwargs.get("return_dict_in_generate")
        if is_generation := generates(entry):
            kwargs = for_generation(kwargs, case)
        if (case.edit or case.by_position is not None) and len(args) <= len(entry.parameters):
            args, kwargs = _edited(entry, args, kwargs, case)
        given, self._calls = entry.named(args, kwargs), self._calls + 1
        with _as_the_case_has_it(entry, case), self._watching_choices(dispatcher, entry, given):
            returned = call(args, kwargs)
        self.forms += [(entry.name, dispatcher.form)] if dispatcher.form else []
        self._effects.lead.returned.append(
            [each.to("cpu", copy=True) for each in integers_in(returned)[:4]]
        )
        name = f"what {entry.name} returns" + (f" in call {self._calls}" if self._calls > 1 else "")
        if self._calls == 1 and case.earlier is not None and not is_generation:
            self.first = {name: returned}
        if is_generation and case.with_logits:
            if getattr(returned, "logits", None) is None:
                raise BrokenRule(
                    "its `generate` ignores output_logits and return_dict_in_generate, by which "
                    "its logits are checked; return them, or pass such a call to the original "
                    "method"
                )
            self._effects.add(f"{name}: its tokens", returned.sequences)
            self._effects.add(f"{name}: its logits", _stacked(returned.logits))
            if wants_tokens:
                return returned.sequences
        # Of a long loop, calls 1 to 4, 8, 16 and so on are compared whole.
        is_whole, padding = self._calls < 4 or self._calls.bit_count() == 1, leading_padding(given)
        self._effects.add(name, returned, padding, most=0 if is_whole else 1)
        if is_whole:
            self._effects.add(f"{name.replace('returns', 'is given')}, afterwards", given, padding)
        return returned

    def _inner_call(self, entry: Entry, given: Arguments) -> Any:
        """Tokens hide a small error, which shows in the scores of the first call of `forward`.

        That is named by its arguments, so it is compared only if both versions make the same call.
        """
        dispatcher = entry.dispatcher
        assert isinstance(dispatcher, RefereesDispatcher) and dispatcher.twin
        model = dispatcher.twin.model if dispatcher.has_solution else dispatcher.model

        def listen(_: Any, args: Any, kwargs: Arguments, returned: Any) -> None:
            if torch.compiler.is_compiling():
                return
            hook.remove()
            if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
                return
            told = [e.shape if is_float(e) else e.tolist() for e in tensors_in([args, kwargs])]
            name = f"{INNER}{zlib.crc32(repr(told).encode()):08x} of forward by {entry.name}"
            for scores in [each for each in tensors_in(returned) if is_float(each)][:1]:
                self._effects.add(name, scores, leading_padding(given))

        hook = model.get_submodule(entry.path).register_forward_hook(listen, with_kwargs=True)
        return hook

    def _watching_choices(self, dispatcher: RefereesDispatcher, entry: Entry, given: Any) -> Any:
        if not self._choices:
            return nullcontext()
        if dispatcher.has_solution:  # whose code runs as it would for a user
            return _pop_mode_temporarily()
        starts = getattr(getattr(entry.module, "config", None), "is_encoder_decoder", False)
        return self._choices.inside(integers_in(given), int(starts))


@contextmanager
def _other_values_in(arguments: Any) -> Iterator[None]:
    """They are written in place, as a caller does who uses a tensor again."""
    with ExitStack() as undoing:
        for each in tensors_in(arguments):
            if each.layout == torch.strided and (is_data(each) or is_text(each)):
                old = (own := without_repeats(each)).clone()
                new = (
                    old.roll(1, -1) / 2
                    if is_float(old)
                    else old.repeat_interleave(2, 1)[:, -old.shape[1] :]
                )
                undoing.callback(own.copy_(new).copy_, old)
        yield


def _edited(
    entry: Entry, args: tuple[Any, ...], kwargs: Arguments, case: Case
) -> tuple[tuple[Any, ...], Arguments]:
    given = (case.edit or dict)(entry.named(args, kwargs))
    first = entry.parameters[: len(args) if case.by_position is None else case.by_position]
    return tuple(given.pop(name) for name in takewhile(given.__contains__, first)), given


@contextmanager
def _as_the_case_has_it(entry: Entry, case: Case) -> Iterator[None]:
    with ExitStack() as undoing:
        if case.has_gradients is not None:
            undoing.enter_context(torch.set_grad_enabled(case.has_gradients))
        if case.end_token is not None:
            options = entry.module.generation_config
            undoing.callback(setattr, options, "eos_token_id", options.eos_token_id)
            options.eos_token_id = case.end_token
        yield


def for_generation(kwargs: Arguments, case: Case) -> Arguments:
    if case.new_tokens:
        is_fixed = "min_new_tokens" in kwargs
        kwargs = {name: each for name, each in kwargs.items() if name not in _LENGTHS}
        kwargs |= dict.fromkeys(_LENGTHS[: 1 + is_fixed], case.new_tokens)
    logits = {"output_logits": True, "return_dict_in_generate": True}
    return kwargs | logits if case.with_logits else kwargs


def _stacked(logits: Any) -> Any:
    return torch.stack(list(logits), 1) if logits and all(map(is_tensor, logits)) else logits
