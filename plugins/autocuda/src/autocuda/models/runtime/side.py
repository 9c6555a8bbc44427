"""One version of the model: the reference, a solution or a yardstick. Each has its own weights."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from functools import partial
from typing import Any

import torch

from autocuda.models.portable.dispatch import Apply, Entry
from autocuda.models.portable.domain import Domain, Form, card_of, settings_of
from autocuda.models.portable.twin import fields_of
from autocuda.models.runtime.attention import without_plans
from autocuda.models.runtime.attributes import Attribute, attributes_of, put_back
from autocuda.models.runtime.case import Arguments, Case
from autocuda.models.runtime.choices import Choices
from autocuda.models.runtime.effects import (
    CHANGE,
    EARLIER,
    GRADIENT,
    RETURNED,
    Effects,
    leading_padding,
)
from autocuda.models.runtime.examples import changed, is_data, is_text
from autocuda.models.runtime.facts import Facts, is_a_setting, on_optimizer_steps, tensors_of
from autocuda.models.runtime.memory import Meter
from autocuda.models.runtime.recording import Call, Recorder, RefereesDispatcher, integers_in
from autocuda.models.runtime.workload import Example, Workload, seed_all
from autocuda.operators.runtime.faults import BadTask
from autocuda.operators.runtime.nesting import (
    Tensor,
    identical,
    is_float,
    is_tensor,
    leaves,
    overwrite,
    relocated,
    replaced,
    tensors_in,
)
from autocuda.operators.runtime.timer import synchronize

Timer = Callable[[Callable[[], Any]], tuple[float, Any]]


def by_the_wall_clock(step: Callable[[], Any]) -> tuple[float, Any]:
    """Until every stream is done."""
    synchronize()
    began = time.perf_counter()
    returned = step()
    synchronize()
    return time.perf_counter() - began, returned


def _add_attribute(effects: Effects, path: str, key: str, value: Any) -> None:
    if key[0] != "_" and not isinstance(value, torch.optim.Optimizer):
        effects.add(f"the attribute {path.replace('_buffers.', '')}{key}", value)


class _Heard(BaseException):
    pass


class Side:
    def __init__(self, workload: Workload, facts: Facts, reference: Side | None = None) -> None:
        self.workload, self.facts, self.meter = workload, facts, Meter()
        with self.meter.counting():
            seed_all(0)
            self.model = workload.build()
        self.tensors = tensors_of(self.model)
        # Every step starts from one of these, so that any two can be compared.
        self._as_built, self._settled = attributes_of(self.model, facts.moving), list[Attribute]()
        self._settling: list[Example] = (
            reference._settling if reference else workload.examples() if facts.settles else []
        )
        if reference:
            self.start: dict[str, Tensor] = reference.start
            self._take_weights(reference)
        else:
            self.start = {name: self.tensors[name].detach().clone() for name in facts.written}
        self._rates: dict[Any, list[Any]] = {}  # by optimiser: its first learning rates
        self.dispatcher: RefereesDispatcher | None = None
        self.forms: list[tuple[str, Form]] = []  # of the calls in its latest checked run
        self.has_strayed = False  # in that run
        # Those of all sides, and whether a package must pass each on to the caller's model.
        self.strays: dict[tuple[str, str], bool] = reference.strays if reference else {}
        self.peaks: dict[int, int] = {}  # by state

    def _take_weights(self, reference: Side) -> None:
        parameters = dict(self.model.named_parameters())
        for name, own in self.tensors.items():
            theirs = reference.tensors.get(name)
            if theirs is None or (theirs.shape, theirs.dtype) != (own.shape, own.dtype):
                raise BadTask(f"build() is not repeatable: {name} differs between two models")
            wanted = self.start.get(name, theirs.detach())
            # A write to a checkpoint that is mapped from its file would copy each page.
            if (own.is_contiguous() or name in parameters) and not identical(own, wanted):
                own.detach().copy_(wanted)

    def watch(self, apply: Apply | None = None) -> RefereesDispatcher:
        """With a solution, the step's calls go to that."""
        model, facts = self.model, self.facts
        calls: dict[str, Any] = {name: {} for name in facts.entries}
        domain = Domain(
            card_of(model), settings_of(model, calls), facts.moving, calls, facts.learns
        )
        with self.meter.counting():
            self.dispatcher = RefereesDispatcher(model, apply or (lambda twin: twin), domain)
        self.dispatcher.has_solution = bool(apply)
        return self.dispatcher

    @property
    def is_the_original(self) -> bool:
        """Whether its `apply` only returns the model."""
        return bool(
            self.dispatcher and self.dispatcher.has_solution and self.dispatcher.does_nothing
        )

    def reset(self, for_timing: bool = False) -> None:
        """A timed step finds its optimiser's state and its caches in place, as a user's does."""
        put_back(self._once_settled() if for_timing else self._as_built)
        if self.dispatcher:
            self.dispatcher.follow(self.strays)
        for name, raises_version in self.facts.written.items():
            # A fused optimiser leaves the version as it was, so a solution may not rely on it.
            own = self.tensors[name]
            (own.detach() if raises_version else own.data).copy_(self.start[name])
        for weight in self.model.parameters() if self.facts.learns else ():
            weight.grad = None
        for optimizer in self._rates:
            for each in tensors_in(list(optimizer.state.values())) if for_timing else ():
                each.zero_()
            if not for_timing:
                optimizer.state.clear()

    def _once_settled(self, has_own_weights: bool = True) -> list[Attribute]:
        """The attributes as the first steps leave them, if later ones then change none."""
        if not self.facts.settles:
            return self._as_built
        if self._settled and has_own_weights:
            return self._settled
        self.reset()
        seed_all(0)
        unheard = self.dispatcher.without_listener() if self.dispatcher else nullcontext()
        with unheard, self.modes(), on_optimizer_steps(self._note_optimizer):
            for example in self._settling:
                self.workload.step(self.model, self.inputs(example))
        found = attributes_of(self.model, self.facts.moving)
        if has_own_weights:
            self._settled = found
        return found

    def exercise(self, example: Example) -> None:
        """One step, of which nothing is kept."""
        self.reset(for_timing=True)
        with on_optimizer_steps(self._note_optimizer):
            self.workload.step(self.model, relocated(example))

    def listen_to(self, example: Example, listener: Callable[..., Any]) -> None:
        """One such step, whose calls of the model go through the listener."""
        assert self.dispatcher
        self.dispatcher.listener, before = listener, attributes_of(self.model)
        try:
            self.exercise(example)
        finally:
            self.dispatcher.listener = None
            self._undo_strays(before, is_passed_on=False)

    def first_calls(
        self, example: Example, read: Callable[[Entry, tuple[Any, ...], Arguments], Any]
    ) -> dict[str, Any]:
        """What `read` makes of the first call of each method. The step ends at the last of them."""
        found: dict[str, Any] = {}

        def listen(entry: Entry, call: Call, args: tuple[Any, ...], kwargs: Arguments) -> Any:
            if entry.name not in found:
                found[entry.name] = read(entry, args, kwargs)
            if len(found) == len(self.facts.entries):
                raise _Heard
            return call(args, kwargs)

        with suppress(_Heard):
            self.listen_to(example, listen)
        return found

    def time(self, case: Case, timer: Timer, records: bool = False) -> tuple[float, Effects]:
        effects, example, integers = Effects(case.seed), relocated(case.example), list[Any]()

        def listen(_: Entry, call: Call, args: tuple[Any, ...], kwargs: Arguments) -> Any:
            integers.append(integers_in(returned := call(args, kwargs))[:4])
            return returned

        self.reset(for_timing=True)
        seed_all(case.seed)
        if self.dispatcher:
            self.dispatcher.is_timed = True
            self.dispatcher.listener = (
                listen if self.facts.chooses and not self.facts.chooses_itself else None
            )
        seconds, returned = timer(lambda: self.workload.step(self.model, example))
        if self.dispatcher:
            self.dispatcher.listener, self.dispatcher.is_timed = None, False
        if records:
            effects.add(RETURNED, returned, leading_padding(case.example))
            effects.lead.returned = [[e.to("cpu", copy=True) for e in each] for each in integers]
        return seconds, effects

    def run(self, case: Case, choices: Choices | None = None) -> Effects:
        before = attributes_of(self.model)
        with self.meter.counting() as given_away:
            try:
                given_away.append(effects := self._run(case, choices))
            except BaseException:
                self._undo_strays(before, is_passed_on=False)
                raise
            else:
                strays = self._undo_strays(before, is_passed_on=not case.is_resized)
                for each in () if case.is_resized else strays:
                    _add_attribute(effects, each.path, each.key, each.value)
            finally:
                self.reset()
        return effects

    def _undo_strays(self, before: list[Attribute], is_passed_on: bool) -> list[Attribute]:
        """A stray is an attribute that no example changes, and another input has changed.

        Returns them with the values that they had been given.
        """
        changed = (e for e in before if e.has_changed() and is_a_setting(e.path, e.key, e.value))
        strays = [each for each in changed if [each.path, each.key] not in self.facts.moving]
        if self.dispatcher and self.dispatcher.has_solution:  # which may not change the others
            strays = [each for each in strays if (each.path, each.key) in self.strays]
        given = [each._replace(value=each.fields.get(each.key)) for each in strays]
        put_back(strays)
        for name in ((each.path, each.key) for each in strays):
            self.strays[name] = self.strays.get(name, False) or is_passed_on
        self.has_strayed = bool(strays)
        return given

    def modes(self) -> ExitStack:
        """Those under which its steps run."""
        modes, is_reference = ExitStack(), not (self.dispatcher and self.dispatcher.has_solution)
        may_drop_out = any(each.training for each in self.model.modules())  # each kernel in its way
        if self.facts.chooses and is_reference and not may_drop_out:
            modes.enter_context(without_plans())
        return modes

    def inputs(self, example: Example) -> Example:
        copy: Example = relocated(example)
        return copy

    def _run(self, case: Case, choices: Choices | None) -> Effects:
        assert self.dispatcher
        effects, example, earlier = Effects(case.seed), self.inputs(case.example), None
        self.dispatcher.listener = recorder = Recorder(case, effects, choices)
        self.forms = recorder.forms
        if case.between is not None:
            recorder.interlude = partial(self._interlude, self.inputs(case.between))

        def before_an_update(optimizer: Any, *_: Any) -> None:
            self._note_optimizer(optimizer)
            for group, rate in zip(optimizer.param_groups, self._rates[optimizer], strict=False):
                group["lr"] = rate  # a schedule is further on in a side that has run more
            self._add_gradients(effects)

        with ExitStack() as modes:
            modes.callback(setattr, self.dispatcher, "listener", None)
            start = self._as_built if case.is_first else self._once_settled(not case.weights)
            self.reset()
            put_back(start)
            for each in attributes_of(self.model, self.facts.counters) if case.counted else ():
                each.fields[each.key] = case.counted + (each.value or 0)
            seed_all(case.seed)
            modes.enter_context(self.modes())
            modes.enter_context(on_optimizer_steps(before_an_update))
            modes.enter_context(torch.inference_mode() if case.in_inference_mode else nullcontext())
            modes.enter_context(choices or nullcontext())
            if case.earlier is not None:
                first = self.inputs(case.earlier)
                as_given = replaced(first, lambda each: each)  # a step may add to a dict of it
                with self.dispatcher.declining(case.unserved == 0):
                    earlier = self.workload.step(self.model, first)
                if self._rates:  # two right versions would go on from slightly different weights
                    self.reset()
                    put_back(start)
                if case.in_place:
                    overwrite(as_given, example)
                    example = as_given
            with self.dispatcher.declining(case.unserved == 1):
                returned = self.workload.step(self.model, example)
        padding = leading_padding(case.example)
        effects.add(RETURNED, returned, padding)
        effects.add("the example, afterwards", example, padding)
        if case.earlier is not None and not case.in_place:
            for name, value in ({RETURNED: earlier} | recorder.first).items():
                effects.add(name + EARLIER, value, leading_padding(case.earlier))
        self._add_state(effects, returned, example)
        effects.choices = choices.made if choices else []
        effects.lead.outside = [each.chosen for each in effects.choices if not each.is_inside]
        return effects

    def _interlude(
        self, example: Example, entry: Entry, args: tuple[Any, ...], kwargs: Arguments
    ) -> None:
        """In training, only a call and its backward pass, as an update would spoil the first."""
        if not self.facts.learns:
            self.workload.step(self.model, example)
            return
        rolled = changed(
            lambda each: is_data(each) or is_text(each),
            lambda each: each.roll(1, -1),
            {"args": args, "kwargs": kwargs},
        )
        outputs = [
            each for each in tensors_in(entry(*rolled["args"], **rolled["kwargs"])) if each.grad_fn
        ]
        if outputs:
            outputs[0].square().mean().backward()

    def _add_state(self, effects: Effects, returned: Any, example: Example) -> None:
        weights = [each for each in self.model.parameters() if each.grad is not None]
        has_gradients = weights or any(name.startswith(GRADIENT) for name in effects.values)
        outputs = [each for each in tensors_in(returned) if each.grad_fn]
        if (
            outputs
            and not has_gradients
            and not self.facts.written.keys() & dict(self.model.named_parameters())
        ):
            draws = torch.Generator(outputs[0].device).manual_seed(effects.seed)
            incoming = [
                torch.randn(e.shape, generator=draws, device=e.device).to(e) for e in outputs
            ]
            torch.autograd.backward(outputs, incoming)
        self._add_gradients(effects)
        for name, each in leaves(example, "").items():
            if is_tensor(each) and each.is_leaf and each.grad is not None:
                effects.add_tensor(f"{GRADIENT}the example's {name}", each.grad)
        for name in self.facts.written:
            effects.add_tensor(CHANGE + name, own := self.tensors[name])
            if is_float(own):
                start = effects.sample(self.start[name])
                effects.values[CHANGE + name] -= start
                largest = float(start.nan_to_num(0, 0, 0).abs().max()) if len(start) else 0
                effects.steps[CHANGE + name] = largest * torch.finfo(own.dtype).eps
        fields = fields_of(self.model) if self.facts.moving else {}
        for path, key in self.facts.moving:
            _add_attribute(effects, path, key, fields.get(path, {}).get(key))

    def _add_gradients(self, effects: Effects) -> None:
        for name, weight in self.model.named_parameters():
            if weight.grad is not None:
                effects.add_tensor(GRADIENT + name, weight.grad)

    def _note_optimizer(self, optimizer: Any, *_: Any) -> None:
        if optimizer not in self._rates:
            rates = (group.get("lr") for group in optimizer.param_groups)
            self._rates[optimizer] = [each.clone() if is_tensor(each) else each for each in rates]
