"""What callers do to a model between calls. Each is a `Use`, once its options are bound."""

from __future__ import annotations

import copy
import inspect
import io
import re
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager
from operator import attrgetter
from typing import Any

import torch

from autocuda.operators.runtime.calls import Call, call_method
from autocuda.operators.runtime.case import Case
from autocuda.operators.runtime.faults import WrongResult
from autocuda.operators.runtime.nesting import Tensor, is_float, is_tensor, relocated, replaced
from autocuda.operators.runtime.problem import weights_of
from autocuda.operators.runtime.subject import Implementation

_COMPILES = re.compile(
    r"triton|helion|ctypes|cupy|cutlass|cpp_extension|compile|jit|CUDAGraph|graphed|torch\.library"
)


@contextmanager
def called(subject: Implementation, case: Case) -> Iterator[Implementation]:
    """Whatever a model derives at its first call can then go out of date."""
    _call(subject.entry, case)
    yield subject


@contextmanager
def other_mode(subject: Implementation, _: Case, switch: bool = True) -> Iterator[Implementation]:
    """Evaluation for a model that trains, and the reverse. Or its own mode is set anew."""
    model = subject.model
    modes = {module: module.training for module in model.modules()}
    try:
        model.train(model.training != switch)
        yield subject
    finally:
        model.train(modes[model])
        for module, training in modes.items():
            module.training = training


@contextmanager
def learning(subject: Implementation, _: Case, names: Container[str]) -> Iterator[Implementation]:
    """Those weights are unfrozen, and the others frozen."""
    weights = {n: each for n, each in subject.model.named_parameters() if is_float(each)}
    before = {name: each.requires_grad for name, each in weights.items()}
    try:
        for name, each in weights.items():
            each.requires_grad_(name in names)
        yield subject
    finally:
        for name, each in weights.items():
            each.requires_grad_(before[name])


@contextmanager
def loaded(subject: Implementation, case: Case) -> Iterator[Implementation]:
    with _other_weights(subject, case) as weights:
        subject.model.load_state_dict(weights)
        yield subject


@contextmanager
def loaded_between(subject: Implementation, case: Case) -> Iterator[Implementation]:
    """The very same tensors are passed before and after, as a decoder's context is."""

    def entry(*inputs: Any, **keywords: Any) -> Any:
        subject.entry(*inputs, **keywords)
        with loaded(subject, case):  # an output may be a view of a weight that is then put back
            return replaced(subject.entry(*inputs, **keywords), torch.clone)

    yield subject.calling(entry)


@contextmanager
def written(
    subject: Implementation, case: Case, only: str | None = None
) -> Iterator[Implementation]:
    """In place: every weight and buffer, or one."""
    with _other_weights(subject, case) as weights:
        for name, each in weights_of(subject.model).items():
            if only in (None, name):
                each.copy_(weights[name])
        yield subject


@contextmanager
def trained(subject: Implementation, case: Case) -> Iterator[Implementation]:
    """A step of a fused optimiser, which leaves the weights' versions as they were."""
    with _other_weights(subject, case) as weights:
        with torch.enable_grad():
            _call(subject.entry, case)
        for name, each in subject.model.named_parameters():
            if each.requires_grad:
                each.data.copy_(weights[name])
        yield subject


@contextmanager
def assigned(subject: Implementation, case: Case) -> Iterator[Implementation]:
    """Twice, as each time the tensors are new ones of version 0."""
    with _other_weights(subject, case) as weights:
        subject.model.load_state_dict(_cloned(subject.model.state_dict()), assign=True)
        _call(subject.entry, case)
        subject.model.load_state_dict(_cloned(weights), assign=True)
        yield subject


@contextmanager
def counted(subject: Implementation, _: Case, name: str, value: float) -> Iterator[Implementation]:
    """An attribute that calls change has run on."""
    subject.snapshot.assign(name, value)
    yield subject


@contextmanager
def constructed(subject: Implementation, _: Case) -> Iterator[Implementation]:
    assert subject.construct
    yield Implementation(subject.construct(), construct=subject.construct)


@contextmanager
def beside_another(subject: Implementation, case: Case) -> Iterator[Implementation]:
    """Another instance is made and called. Its weights are written as often as this one's were."""
    assert subject.construct
    other = subject.construct()
    other.load_state_dict(other.state_dict())
    _call(other, case)
    yield subject


@contextmanager
def copied(subject: Implementation, _: Case) -> Iterator[Implementation]:
    yield Implementation(copy.deepcopy(subject.model), construct=subject.construct)


@contextmanager
def pickled(subject: Implementation, _: Case) -> Iterator[Implementation]:
    """Kernels, libraries and graphs cannot be saved, but plain PyTorch has no need of a closure."""
    own = type(subject.model).__module__
    closures = [
        f"{prefix}.{name}".removeprefix(".")
        for prefix, module in subject.model.named_modules()
        for name, each in vars(module).items()
        if inspect.isfunction(each) and "<" in each.__qualname__ and each.__module__ == own
    ]
    if closures and not _COMPILES.search("\n".join(subject.code)):
        raise WrongResult(
            f"its attribute {closures[0]} is a lambda or a local function, so the model cannot be "
            "saved or sent to another process; make that a method"
        )
    torch.save(subject.model, saved := io.BytesIO())
    saved.seek(0)
    yield Implementation(torch.load(saved, weights_only=False), construct=subject.construct)


@contextmanager
def through(subject: Implementation, _: Case, path: str) -> Iterator[Implementation]:
    """That method is called in the place of `forward`."""
    yield subject.calling(lambda *inputs: call_method(subject.model, path, inputs))


@contextmanager
def within(
    subject: Implementation, case: Case, call: Call, leaves: bool = False
) -> Iterator[Implementation]:
    """The call is made inside that context manager, or after another that was."""
    with ExitStack() as stack:
        stack.enter_context(call_method(subject.model, call.method, call.inputs))
        if leaves:
            _call(subject.entry, case)
            stack.close()
        yield subject


@contextmanager
def reading(subject: Implementation, _: Case, paths: list[str]) -> Iterator[Implementation]:
    """Those attributes count as outputs, as where a call leaves an auxiliary loss in one."""

    def entry(*inputs: Any, **keywords: Any) -> Any:
        returned = subject.entry(*inputs, **keywords)
        held = {each: attrgetter(each)(subject.model) for each in paths}
        return returned, replaced(held, torch.clone)

    yield subject.calling(entry)


def _call(entry: Any, case: Case) -> None:
    entry(*relocated(case.inputs), **relocated(case.keywords))


def _cloned(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {n: e.clone() if is_tensor(e) else copy.deepcopy(e) for n, e in weights.items()}


@contextmanager
def _other_weights(subject: Implementation, case: Case) -> Iterator[dict[str, Tensor]]:
    """The case's, if they fit. The model gets its own back afterwards."""
    own, weights = _cloned(subject.model.state_dict()), case.weights or {}
    for name in {**weights, **weights_of(subject.model)}:
        if name not in own or name not in weights or own[name].shape != weights[name].shape:
            raise WrongResult(
                f"its state_dict differs from the reference's in {name}, so a checkpoint would "
                "not load; keep the names and shapes, or declare fixed_weights"
            )
    try:
        yield own | weights
    finally:
        subject.model.load_state_dict(own)
