"""Sends each validated call to the solution, and any other to the model's own code."""

from __future__ import annotations

import copy
import inspect
import threading
import warnings
from collections.abc import Callable, Collection
from typing import Any

import torch

from .domain import Domain, Form, form_of
from .twin import ABSENT, HOOK_PATHS, HOOKS, Snapshot, Twin, Watch, put

Apply = Callable[[Any], Any]

_MOST_WARNINGS = 8


class OriginalCodeWarning(UserWarning):
    """A call was outside what was validated, so it is right but no faster."""


class Entry:
    """Stands on a module in the place of one of its methods."""

    stands_for: Any = None
    operators: Any = None  # if the call may be one in the caller's compiled graph

    def __init__(self, dispatcher: Dispatcher, name: str) -> None:
        self.dispatcher, self.name = dispatcher, name
        self.path, _, self.method = name.rpartition(".")
        self.module = dispatcher.model.get_submodule(self.path)
        self.own = vars(self.module).get(self.method, ABSENT)
        self.stands_for = self.__wrapped__ = getattr(self.module, self.method)
        self.__name__, self.__doc__ = self.method, self.stands_for.__doc__
        takes = inspect.signature(self.stands_for).parameters.values()
        self.parameters = [each.name for each in takes if each.kind <= each.POSITIONAL_OR_KEYWORD]
        if (
            self.parameters[:1] == ["inputs"] and self.method == "generate"
        ):  # as transformers has it
            self.parameters[0] = getattr(self.module, "main_input_name", "inputs")

    @property
    def __code__(self) -> Any:
        """torch.export reads it."""
        return self.stands_for.__code__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            return self.dispatcher.while_compiling(self, args, kwargs)(*args, **kwargs)
        if torch.jit.is_tracing():  # which would take a solution's own tensors for constants
            return self.stands_for(*args, **kwargs)
        return self.uncompiled(*args, **kwargs)

    def uncompiled(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.dispatcher.call(self, args, kwargs)

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        names = (
            self.parameters
            + [f"argument {n + 1}" for n in range(len(args))][len(self.parameters) :]
        )
        return {names[place]: value for place, value in enumerate(args)} | kwargs

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        """A copy of the model has its own code, and so has one that was pickled."""
        return copy.deepcopy(self.stands_for, memo)

    def __reduce__(self) -> Any:
        return _itself, (self.stands_for,)


def _give_own_storage(model: Any) -> None:
    """safetensors refuses weights that lie end to end. They stay there, but no longer show it."""
    for weight in model.parameters():
        storage, start = weight.untyped_storage(), weight.storage_offset() * weight.element_size()
        if storage.nbytes() > weight.nbytes and weight.is_contiguous():
            own = storage[start : start + weight.nbytes]
            weight.data = weight.data.new_empty(0).set_(own, 0, weight.shape, weight.stride())


def _is_exporting() -> bool:
    return bool(torch.compiler.is_exporting())


# Where torch.compile traces `is_exporting` itself, some versions take it to be true. This is what
# `assume_constant_result` does, without the second that it takes to import the compiler.
vars(_is_exporting)["_dynamo_marked_constant"] = True


def _itself(value: Any) -> Any:
    return value


class Dispatcher:
    """The model itself gets only an `Entry` for each method that the step calls."""

    def __init__(
        self, model: Any, apply: Apply, domain: Domain, any_card: bool = False, traces: bool = False
    ) -> None:
        """`traces` says that torch.compile can trace the solution."""
        self.model, self.domain, self._apply, self.traces = model, domain, apply, traces
        self._cards = [] if any_card else [domain.card]
        self._moving = [(path, key) for path, key in domain.moving]
        self._strides = [(each, each.stride()) for each in model.parameters()]
        self._busy, self._said = threading.Lock(), set[str]()
        self.twin: Twin | None = None
        self._is_undone = False  # the caller may still hold an entry
        self._modules: dict[str, Any] = {}  # the twin's, by the entry that each serves
        self.entries = [Entry(self, name) for name in domain.calls]
        for entry in self.entries:
            vars(entry.module)[entry.method] = entry
        try:
            self._look_at_the_model()
        except BaseException:
            self.undo()
            raise

    def undo(self) -> None:
        for entry in self.entries:
            put(vars(entry.module), entry.method, entry.own)
        self.twin, self._modules, self._is_undone = None, {}, True
        for weight, strides in self._strides:
            if weight.stride() != strides:
                kind = {"dtype": weight.dtype, "device": weight.device}
                weight.data = torch.empty_strided(weight.shape, strides, **kind).copy_(weight.data)

    def use_operators(self, names: Collection[str]) -> None:
        """Under torch.compile, a call of those entries is one operator, unless it is traced."""
        for entry in self.entries:
            entry.operators = None
            if entry.name in names:
                from .operator import Operators  # which imports the compiler

                entry.operators = Operators(entry)

    def call(self, entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A solution may have buffers of its own, so it serves one call at a time."""
        if not self._is_undone and self._busy.acquire(blocking=False):
            try:
                if not (why := self._why_not(entry, args, kwargs)):
                    return self._call_the_twin(entry, args, kwargs)
            finally:
                self._busy.release()
            self.decline(entry, why)
        return entry.stands_for(*args, **kwargs)

    def why_not_the_model(self) -> str:
        return self.domain.why_not_the_model(self.model, self._cards)

    def why_not_the_call(self, entry: Entry, form: Form) -> str:
        return self.domain.why_not_the_call(entry.name, form)

    def decline(self, entry: Entry, why: str) -> None:
        if why not in self._said and len(self._said) < _MOST_WARNINGS:
            self._said.add(why)
            warnings.warn(
                f"{entry.name} runs its original code, as {why}", OriginalCodeWarning, stacklevel=4
            )

    def target(self, entry: Entry) -> Any:
        module = self._modules[entry.name]
        return module if entry.method == "forward" else getattr(module, entry.method)

    def while_compiling(self, entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """This is traced, so each test here becomes one of the compiler's guards."""
        if self._is_undone or self._moving or not torch.compiler.is_dynamo_compiling():
            return entry.stands_for
        if _is_exporting():  # what it makes must run without this package
            return entry.stands_for
        # No guard would see that a folded weight is stale.
        can_trace = self.traces and not self.domain.fixed_weights and self.twin is not None
        if can_trace and not self.refusal and self._snapshot.holds():
            form = form_of(entry.named(args, kwargs), len(args), self._mode, self._device.type)
            if not self.domain.why_not_the_call(entry.name, form):
                return self.target(entry)
        return entry.stands_for if entry.operators is None else entry.operators.call

    def _why_not(self, entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        if self.twin:
            self.twin.take(self._watch, self._moving)
        if not self._watch.is_same():
            self._follow_changes()
        if self.refusal:
            return self.refusal
        if self._device.type == "cuda":
            if torch.cuda.current_device() != self._device.index:
                return f"the model is on {self._device}, which is not the current device"
            if torch.cuda.is_current_stream_capturing():
                return "the caller is capturing a CUDA graph"
        form = form_of(entry.named(args, kwargs), len(args), self._mode, self._device.type)
        return self.why_not_the_call(entry, form)

    def _call_the_twin(self, entry: Entry, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        assert self.twin
        try:
            return self.target(entry)(*args, **kwargs)
        finally:
            self.twin.give(self._watch, self._moving)

    def _follow_changes(self) -> None:
        """A mode or a private value is passed on. `apply` may have read anything else."""
        changes = [each for each in self._watch.changes() if not each[0].endswith(HOOK_PATHS)]
        is_rebuilt = self._watch.weights_have_moved() or self._watch.classes_have_changed()
        is_rebuilt |= any(
            hasattr(self._watch.fields[path].get(key), "__dict__")
            or not (key == "training" or key[0] == "_")
            for path, key in changes
        )
        if self.twin and not is_rebuilt:
            self.twin.take(self._watch, changes)
            for flag in {self.model.training} if self._has_one_mode() else ():
                for module in self.twin.model.modules():  # those that the solution added
                    module.training = flag
        else:
            self.twin = None
        self._look_at_the_model()

    def _has_one_mode(self) -> bool:
        return len({each.training for each in self.model.modules()}) == 1

    def _look_at_the_model(self) -> None:
        model = self.model
        self.refusal = self.why_not_the_model()
        if not self.refusal and not self.twin:
            with torch.inference_mode(False), torch.no_grad():
                self.twin = Twin(model, self._prepare)
            _give_own_storage(model)
            self._modules = {e.name: self.twin.model.get_submodule(e.path) for e in self.entries}
        self._watch, self._snapshot = Watch(model, self.domain.fixed_weights), Snapshot(model)
        self._mode = self.domain.mode_of(model)
        self._device = next((each.device for each in model.parameters()), torch.device("cpu"))

    def _prepare(self, twin: Any) -> Any:
        for entry in self.entries:
            module = twin.get_submodule(entry.path)
            if entry.own is ABSENT:
                del vars(module)[entry.method]
            for name in HOOKS if entry.method == "forward" else ():  # those have run by then
                getattr(module, name).clear()
        if not isinstance(changed := self._apply(twin), torch.nn.Module):
            raise TypeError(f"apply returns {type(changed).__name__}, and must return the model")
        return changed
