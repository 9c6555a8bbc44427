"""Puts a call into the caller's compiled graph as one operator of `torch.library`.

Its body is the dispatcher, with all its tests. Its fake is the original code, run for shapes only.
"""

from __future__ import annotations

import copy
import itertools
import weakref
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import torch
from torch._guards import detect_fake_mode
from torch._subclasses import FakeTensor
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .domain import form_of
from .nesting import OTHER, Outline, Path, filled, outline_of, tensors_in
from .twin import Snapshot

if TYPE_CHECKING:
    from .dispatch import Entry

Tensors = list[Any]

_NAMESPACE = __name__.partition(".")[0]
_TAGS = (
    torch.Tag.cudagraph_unsafe,  # a replay would pass over the dispatcher's tests
    torch.Tag.needs_exact_strides,
    torch.Tag.nondeterministic_seeded,  # or two calls with the same arguments would become one
)
_PLAIN_TENSORS = torch.Tensor, torch.nn.Parameter
_numbers = itertools.count(1)


class Operators:
    """Of one entry. It gets an `Operator` as an attribute each time that a call is traced."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry

    def call(self, *args: Any, **kwargs: Any) -> Any:
        """This is traced, so each test here becomes one of the compiler's guards."""
        entry, leaves = self.entry, {}  # type: ignore[var-annotated]
        outline = outline_of((args, kwargs), leaves, True)
        numbers = {path: each for path, each in leaves.items() if type(each) is int}
        tensors = {path: each for path, each in leaves.items() if type(each) in _PLAIN_TENSORS}
        if len(numbers) + len(tensors) < len(leaves):
            return entry.stands_for(*args, **kwargs)
        operator = getattr(self, self._add(outline, tuple(tensors), tuple(numbers)))
        named = entry.named(args, kwargs)
        form = form_of(named, len(args), operator.mode, operator.device, operator.infers)
        given, sizes = [*tensors.values(), *operator.weights()], [*numbers.values()]
        if (
            operator.snapshot.holds()
            and operator.is_allowed
            and not entry.dispatcher.domain.why_not_the_call(entry.name, form)
            and not (torch.is_grad_enabled() and any(each.requires_grad for each in given))
        ):
            operator.probe(given, sizes)
            if operator.op is not None:
                written = [given[place] for place in operator.written]
                read = [e for place, e in enumerate(given) if place not in operator.written]
                made = operator.op(read, sizes, *written)
                made = [made] if len(operator.orders) == 1 else made
                results = {path: made[place] for place, path in enumerate(operator.results)}
                return filled(operator.returns, results)
        return entry.stands_for(*args, **kwargs)

    @torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
    def _add(self, outline: Outline, tensors: tuple[Path, ...], numbers: tuple[Path, ...]) -> str:
        """The compiler runs this for real, while it traces."""
        name = f"{self.entry.method}_{next(_numbers)}"
        setattr(self, name, Operator(self.entry, name, outline, tensors, numbers))
        return name


class Operator:
    """For one form of call, on the model as it is now. `probe` defines `op`, if that can be."""

    def __init__(
        self,
        entry: Entry,
        name: str,
        outline: Outline,
        tensors: tuple[Path, ...],
        numbers: tuple[Path, ...],
    ) -> None:
        model = entry.dispatcher.model
        self._entry, self._name, self._outline = entry, name, outline
        self._tensors, self._numbers = tensors, numbers
        self.snapshot, self.mode = Snapshot(model), entry.dispatcher.domain.mode_of(model)
        self.places = [
            (module, name)
            for module in model.modules()
            for name, each in (module._parameters | module._buffers | vars(module)).items()
            if isinstance(each, torch.Tensor)
        ]
        self.device = next((each.device.type for each in model.parameters()), "cpu")
        self._has_gradients = torch.is_grad_enabled()
        # The compiler hides inference mode. The body enters it, if that alone was validated.
        [(part, (context, _)), *_] = form_of({}, 0, self.mode, self.device).items()
        known = entry.dispatcher.domain.calls[entry.name].get(part, ())
        self.infers = not self._has_gradients and context not in known
        self._casts = torch.get_autocast_dtype(self.device), torch.is_autocast_enabled(self.device)
        self.is_allowed = not (
            entry.dispatcher.why_not_the_model()
            or torch._C._are_functorch_transforms_active()
            or torch.autograd.forward_ad._current_level >= 0
            or any(type(each) not in _PLAIN_TENSORS for each in self.weights())
        )
        self.op: Any = None
        self._is_probed = False
        self._library = torch.library.Library(_NAMESPACE, "FRAGMENT")
        schema = "(Tensor[] given, SymInt[] numbers) -> ()"
        self.probe = self._define(f"{name}_probe", schema, lambda *_: None, _weakly(self._probe))

    def weights(self) -> Tensors:
        """They are inputs, so that the compiler keeps a call in order with any write to them."""
        return [getattr(module, name) for module, name in self.places]

    def _define(self, name: str, schema: str, body: Any, fake: Any, tags: Any = ()) -> Any:
        self._library.define(name + schema, tags=tags)
        self._library.impl(name, body, "CompositeExplicitAutograd")
        self._library.impl(name, torch.library.fallthrough_kernel, "Autograd")
        torch.library.register_fake(f"{_NAMESPACE}::{name}", fake, lib=self._library)
        return getattr(getattr(torch.ops, _NAMESPACE), name).default

    def _probe(self, given: Tensors, numbers: list[int]) -> None:
        """A fake is the one place where the compiler shows its own tensors, with their symbols."""
        if not self._is_probed:
            self._is_probed = True
            with suppress(Exception):  # so the original is compiled
                self._learn(given, numbers)

    def _learn(self, given: Tensors, numbers: list[int]) -> None:
        arguments, results = self._arguments(given, numbers), dict[Path, Any]()
        before = repr(outline_of(arguments, {}, True))
        with _Writes(given) as writes:
            returned = self._run(self._original(given), arguments)
        returns = outline_of(returned, results, False)
        memory = [_memory_of(each) for each in given]
        written = tuple(place for place, each in enumerate(memory) if each in writes.found)
        if (
            len(written) > len({memory[place] for place in written})  # one is a view of another
            or before != repr(outline_of(arguments, {}, True))
            or any(e is OTHER or e.layout != torch.strided for e in results.values())
            or not results
        ):
            return
        self.returns, self.results, self.written = returns, tuple(results), written
        self.orders = [sorted(range(e.dim()), key=lambda d: -e.stride(d)) for e in results.values()]
        self._known = _signature(given, numbers), self._kinds(returned)
        # The compiler's caches outlast a process, and know an operator only by its name.
        mark = zlib.crc32(repr([self._known[1], self.orders, written]).encode())
        name = f"{self._name}_{mark:08x}"
        changed = "".join(f", Tensor(a{place}!) written{place}" for place in written)
        made = ", ".join("Tensor" for _ in results)
        schema = f"(Tensor[] read, SymInt[] numbers{changed}) -> ({made})"
        self.op = self._define(name, schema, _weakly(self._body), _weakly(self._fake), _TAGS)

    def _fake(self, read: Tensors, numbers: list[int], *written: Any) -> Any:
        given, (signature, kinds) = self._in_order(read, written), self._known
        if signature != _signature(given, numbers):  # each pass of the compiler asks again
            kinds = self._kinds(self._run(self._original(given), self._arguments(given, numbers)))
        return _as_returned(self._empty(kinds))

    def _body(self, read: Tensors, numbers: list[int], *written: Any) -> Any:
        given, entry = self._in_order(read, written), self._entry
        pairs = zip(given[len(self._tensors) :], self.weights(), strict=True)
        method: Callable[..., Any] = entry.uncompiled
        if not all(theirs is own or theirs.is_set_to(own) for theirs, own in pairs):
            entry.dispatcher.decline(entry, "the compiled graph has its own copy of a weight")
            method = self._original(given)
        # If neither infers, this brings back autograd, as the compiler may call from below it.
        with torch.inference_mode(self.infers or torch.is_inference_mode_enabled()):
            returned = self._run(method, self._arguments(given, numbers))
        # The compiler relies on the strides of a result, and may write over it.
        copies = zip(self._empty(self._kinds(returned)), self._results_in(returned), strict=True)
        return _as_returned([each.copy_(result) for each, result in copies])

    def _in_order(self, read: Tensors, written: tuple[Any, ...]) -> Tensors:
        given = list(read)
        for place, each in zip(self.written, written, strict=True):
            given.insert(place, each)
        return given

    def _arguments(self, given: Tensors, numbers: list[int]) -> Any:
        leaves = zip(self._numbers + self._tensors, [*numbers, *given], strict=False)
        return filled(self._outline, dict(leaves))

    def _original(self, given: Tensors) -> Any:
        """The method of a copy of the model, which has the given weights."""
        weights = zip(map(id, self.weights()), given[len(self._tensors) :], strict=True)
        return copy.deepcopy(self._entry, dict(weights))

    def _run(self, method: Callable[..., Any], arguments: Any) -> Any:
        """In the modes of the traced call, which a compiled graph no longer has."""
        with torch.set_grad_enabled(self._has_gradients), torch.autocast(self.device, *self._casts):
            return method(*arguments[0], **arguments[1])

    def _kinds(self, returned: Any) -> list[Any]:
        return [(each.shape, each.dtype, each.device) for each in self._results_in(returned)]

    def _empty(self, kinds: list[Any]) -> Tensors:
        return [
            torch.empty_permuted(shape, order, dtype=dtype, device=device)
            for (shape, dtype, device), order in zip(kinds, self.orders, strict=True)
        ]

    def _results_in(self, returned: Any) -> Tensors:
        found = dict[Path, Any]()
        outline_of(returned, found, False)
        if found.keys() != set(self.results):
            raise RuntimeError(
                f"{self._entry.name} returns other tensors than when it was compiled. "
                "Call torch.compiler.reset() after you change what it returns."
            )
        return [found[path] for path in self.results]


class _Writes(TorchDispatchMode):  # type: ignore[misc]
    """Notes the memory that fake code writes to, and stops it where no operator could follow."""

    def __init__(self, given: Tensors) -> None:
        super().__init__()
        self._given, self.found = {*map(id, given)}, set[int]()
        self._symbols = given[0].fake_mode.shape_env

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, takes = kwargs or {}, func._schema.arguments
        named = dict(zip((each.name for each in takes), args, strict=False)) | kwargs
        is_real = any(not isinstance(each, FakeTensor) for each in tensors_in(named))
        if is_real and func is not torch.ops.aten.lift_fresh.default:
            raise NotImplementedError("it reads a tensor that is neither given nor the model's")
        if torch.Tag.inplace_view in func.tags and id(args[0]) in self._given:
            raise NotImplementedError("it reshapes an argument in place")
        names = [each.name for each in takes if each.alias_info and each.alias_info.is_write]
        if named.get("training") or named.get("use_input_stats"):  # a norm's schema hides these
            names += ["running_mean", "running_var"]
        self.found.update(map(_memory_of, tensors_in([named.get(name) for name in names])))
        with self._symbols.ignore_fresh_unbacked_symbols():
            made = func(*args, **kwargs)
        sized = torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool
        if free_unbacked_symbols([each for each in tree_leaves(made) if isinstance(each, sized)]):
            raise NotImplementedError("it depends on a tensor's values")
        return made


def _signature(fakes: Tensors, numbers: list[int]) -> tuple[Any, str]:
    """The table of their symbols, and their sizes in those."""
    sizes = [(each.shape, each.dtype, each.device) for each in fakes]
    return detect_fake_mode(fakes).shape_env, repr([sizes, numbers])


def _as_returned(results: Tensors) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def _memory_of(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


def _weakly(method: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch holds a kernel for good, and would hold the whole model with it."""
    held: Any = weakref.WeakMethod(method)
    return lambda *args: held()(*args)
