"""Runs one version on one case, and collects all that it did. The version is left as it was."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch

from autocuda.operators.runtime.calls import Call, CallHistory
from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.errors import resembles
from autocuda.operators.runtime.nesting import (
    CachingAllocator,
    Leaves,
    Tensor,
    fits,
    identical,
    is_float,
    is_tensor,
    memory_of,
    overwrite,
    relocated,
    tensors_in,
    without_repeats,
)
from autocuda.operators.runtime.problem import Entry, Problem, seed_generators
from autocuda.operators.runtime.state import Snapshot
from autocuda.operators.runtime.subject import Implementation

Prepare = Callable[[], list[Any]]
Invoke = Callable[[Prepare, Entry], tuple[list[Any], Any]]
"""Makes the arguments and the call. Returns the arguments, and what the call returned."""

GRADIENT, CARRIES = "the gradient of ", " carries a gradient"


class Effect(NamedTuple):
    value: Any
    before: Any = None  # for a tensor that was changed, of which the change is what counts


@dataclass
class Effects:
    """By name. `outputs` must all be there, and `changes` has only what differs from before."""

    outputs: Leaves = field(default_factory=dict)
    changes: dict[str, Effect] = field(default_factory=dict)
    arguments: list[Any] = field(default_factory=list)
    held: set[str] = field(default_factory=set)  # the outputs whose memory is the model's state
    inference: set[str] = field(default_factory=set)  # the outputs that are inference tensors
    layouts: dict[str, Any] = field(default_factory=dict)  # of each weight's gradient, zeros too
    idle: set[str] = field(default_factory=set)  # the weights that have none, but had one before
    overwritten: set[str] = field(default_factory=set)  # the outputs that a later call changed
    spoilt: set[str] = field(default_factory=set)  # those whose incoming gradient was written to

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple(each.shape) for each in tensors_in(self.outputs)]

    @property
    def is_finite(self) -> bool:
        values = [*self.outputs.values(), *(each.value for each in self.changes.values())]
        return all(each.float().isfinite().all() for each in values if is_float(each))

    def resembles(self, other: Effects) -> bool:
        """For two runs of the reference, which may add in any order."""
        ours, theirs = (
            each.outputs | {name: effect.value for name, effect in each.changes.items()}
            for each in (self, other)
        )
        return ours.keys() == theirs.keys() and all(resembles(ours[n], theirs[n]) for n in ours)

    def get(self, name: str) -> Effect | None:
        return Effect(self.outputs[name]) if name in self.outputs else self.changes.get(name)


def call_plainly(prepare: Prepare, entry: Entry) -> tuple[list[Any], Any]:
    arguments = prepare()
    return arguments, entry(*arguments)


def observe(
    problem: Problem,
    subject: Implementation,
    case: Case,
    seed: int,
    invoke: Invoke = call_plainly,
    *,
    thorough: bool = True,
    keeps_its_own: bool = False,
) -> Effects:
    """Unless `thorough`, only the attributes that are known to move are looked at.

    With `keeps_its_own`, attributes that the reference lacks are left, as they may be caches.
    """

    asks = case.gradients == "inputs"
    placed = partial(relocated, allocate=CachingAllocator()) if case.frees_inputs else relocated

    def asking(arguments: list[Any]) -> Leaves:
        named = problem.named(arguments, case.names) if asks else {}
        floats = {n: e for n, e in named.items() if is_float(e) and n not in case.constant}
        return {name: each.requires_grad_() for name, each in floats.items()}

    def prepare() -> list[Any]:
        asking(arguments := list(placed(case.inputs)))
        seed_generators(seed)  # with dropout, both versions must draw the same numbers
        return arguments

    found, given, history = Effects(), case.inputs, CallHistory(seed, problem.trains)
    later: Leaves = {}  # the inputs of further calls that ask for a gradient
    with (
        torch.set_grad_enabled(problem.trains or bool(case.gradients)),
        _seeding_python(seed) if problem.draws_in_python else nullcontext(),
        _used(subject, case, seed, history) as (subject, was),
    ):
        keywords = relocated(case.keywords) if case.keywords else {}
        entry = partial(subject.entry, **keywords) if keywords else subject.entry
        try:
            found.arguments, returned = invoke(prepare, entry)
            found.outputs = problem.outputs(returned)
            found.inference = {
                n for n, e in found.outputs.items() if is_tensor(e) and e.is_inference()
            }
            overwrites = case.overwrites_inputs
            for number, inputs in enumerate(case.later, 2):
                if case.frees_inputs:
                    found.arguments = arguments = []  # so that their memory is free
                    found.arguments = arguments = placed(given := inputs)
                elif overwrites and fits(inputs, found.arguments):
                    overwrite(arguments := found.arguments, given := inputs)
                else:
                    arguments = relocated(inputs)
                later |= {f"{name} of call {number}": e for name, e in asking(arguments).items()}
                outputs = problem.outputs(entry(*arguments))
                found.outputs |= {f"{name} of call {number}": e for name, e in outputs.items()}
            if torch.is_grad_enabled():
                _collect_gradients(problem, subject, case, found, later)
            _collect_inputs(problem, case, given, found)
            found.overwritten = history.overwritten()
            found.outputs = history.outputs | found.outputs
        finally:
            changed = was.changed(None if thorough else subject.moving)
            for name, (before, now) in changed.items():
                if was.is_public(name):
                    found.changes |= _differences(before, now, apart=True)
            if thorough or changed:
                found.held = was.sharing(found.outputs)
            if changed:  # an output may be a view of what is about to be put back
                found.outputs |= {n: found.outputs[n].detach().clone() for n in found.held}
            undone = (
                changed.keys() & problem.weights().keys() if keeps_its_own and changed else changed
            )
            subject.moving.update(undone)
            was.restore(undone)
            if subject.model is not None and (thorough or problem.trains):
                subject.model.zero_grad()
    return found


@contextmanager
def _seeding_python(seed: int) -> Iterator[None]:
    """Seeds `random` and NumPy for one call, and then afresh, as new cases come from them too."""
    modules = [each for name in ("random", "numpy.random") if (each := sys.modules.get(name))]
    with ExitStack() as undo:
        for module in modules:
            undo.callback(module.seed)
            module.seed(seed)
        yield


@contextmanager
def _used(
    subject: Implementation, case: Case, seed: int, history: CallHistory
) -> Iterator[tuple[Implementation, Snapshot]]:
    """What to call after the case's uses, and what it then holds."""
    if not case.uses:
        yield subject, subject.snapshot
        return
    with ExitStack() as undo:
        own = subject.snapshot
        undo.callback(lambda moving: own.restore(own.changed(moving)), subject.moving)
        undo.callback(subject.model.zero_grad)
        seed_generators(seed)
        used, subject.uses_done = subject, 0
        for use in case.uses:
            if isinstance(use, Call):
                history.run(used.model, use)
            else:
                used = undo.enter_context(use(used, case))
            subject.uses_done += 1
        yield used, Snapshot(used.model)


def _collect_gradients(
    problem: Problem, subject: Implementation, case: Case, found: Effects, later: Leaves
) -> None:
    floats = {name: each for name, each in found.outputs.items() if is_float(each)}
    draws, losses = torch.Generator(problem.device).manual_seed(0), []
    inputs, incoming = problem.named(found.arguments, case.names), list[tuple[str, Any, Any]]()

    def flowing_in(name: str, gradient: Tensor) -> Tensor:
        gradient = case.upstream(gradient) if case.upstream else gradient
        incoming.append((name, gradient, gradient.clone()))
        return gradient

    for name, each in floats.items():
        found.outputs[f"whether {name}{CARRIES}"] = each.requires_grad
        if case.gradients and each.numel():
            # Eighths, which every type holds exactly.
            steps = torch.randint(-16, 17, each.shape, generator=draws, device=problem.device)
            # To start from a tensor, PyTorch would import SymPy, which takes a second.
            if each.requires_grad:
                own = each.view_as(each) if each.element_size() > 1 else each.float()
                own.register_hook(partial(flowing_in, name))
                losses.append((own * (steps.to(own) / 8)).sum())
    with _cleared((found.outputs | inputs).get(case.edited)):
        for number, some in enumerate(case.passes, 1):
            if losses[some]:
                torch.autograd.backward(losses[some], retain_graph=number < len(case.passes))
            # A leaf may have taken one as its own, and the next pass would add to it.
            found.spoilt |= {name for name, now, before in incoming if not identical(now, before)}
            incoming.clear()
    weights = dict(subject.model.named_parameters()) if subject.model is not None else {}
    found.layouts = {name: e.grad.layout for name, e in weights.items() if e.grad is not None}
    subject.learning.update(found.layouts)
    found.idle = subject.learning - found.layouts.keys()
    for name, each in (inputs | later | weights).items():
        if is_tensor(each) and each.is_leaf and each.grad is not None:
            gradient = each.grad.detach().to_dense()
            if gradient.any():
                nothing = gradient.new_zeros(()).expand(gradient.shape)
                found.changes[GRADIENT + name] = Effect(gradient.clone(), nothing)


@contextmanager
def _cleared(tensor: Tensor | None) -> Iterator[None]:
    """In place, which raises its version. It gets its values back afterwards."""
    if tensor is None:
        yield
        return
    values = (own := without_repeats(tensor)).clone()
    try:
        own.zero_()
        yield
    finally:
        own.copy_(values)


def _collect_inputs(problem: Problem, case: Case, given: list[Any], found: Effects) -> None:
    before, now = (problem.named(each, case.names) for each in (given, found.arguments))
    changes = _differences(before, now)
    for name, each in now.items() if not changes else ():
        if is_tensor(each) and each.untyped_storage().nbytes() > each.nbytes:
            place = f"the memory beside {name}"
            changes |= _differences({place: memory_of(before[name])}, {place: memory_of(each)})
    found.changes |= changes


def _differences(before: Leaves, now: Leaves, apart: bool = False) -> dict[str, Effect]:
    found = {}
    for name in before | now:
        old: Any = before.get(name)
        value: Any = now.get(name)
        if not identical(old, value):
            alike = is_tensor(old) and is_tensor(value) and old.shape == value.shape
            old = old.to(value.device) if alike else old
            own = value.detach().clone() if apart and is_tensor(value) else value
            found[name] = Effect(own, old if alike else None)
    return found
