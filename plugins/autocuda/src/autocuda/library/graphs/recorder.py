"""Records the operators of one call, and notes the first thing that a graph could not repeat.

It costs little more than the call, where torch.compile takes seconds for each new shape.
"""

from __future__ import annotations

import numbers
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from types import EllipsisType, NoneType
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_aggregate
from torch.nn.attention import sdpa_kernel
from torch.overrides import TorchFunctionMode, resolve_name
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from ..fitting import Unfit
from .backends import attention_backends, backend_flags
from .nodes import describe
from .state import State

_LITERALS = {NoneType, EllipsisType, bool, int, float, str}
_LITERALS |= {torch.dtype, torch.device, torch.layout, torch.memory_format}
_READS_VALUES = {"__bool__", "__int__", "__float__", "__index__", "item", "tolist", "equal"}
_READS_FORM = {"size", "dim", "ndimension", "numel", "nelement", "stride", "element_size"}
_READS_FORM |= {"__len__", "__hash__", "__get__", "get_device", "result_type"}
_READS_FORM |= {"is_contiguous", "is_floating_point", "is_complex"}
_CUTS_BY_VALUES = {"tensor_split", "_pack_padded_sequence", "_pad_packed_sequence"}
_IN_PARTS = torch._C.DispatchKey.CompositeImplicitAutograd


def autocast_state(device: str) -> tuple[bool, Any]:
    return torch.is_autocast_enabled(device), torch.get_autocast_dtype(device)


def _saving_hooks() -> Any:
    return torch._C._autograd._top_saved_tensors_default_hooks(True)


class Recorder(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, inputs: list[Any], state: State, buffers: Iterable[Any]) -> None:
        """The call may write to `buffers`, if doing so twice does no harm."""
        super().__init__()
        self.graph, self.effects, self._state = Graph(), _Effects(self), state
        self.guards: list[tuple[Node, Any]] = []  # what the call's Python read, and found
        self.refusal = ""  # from then on, the call only runs to its end
        self._nodes, self._writable = WeakIdKeyDictionary(), {id(each) for each in buffers}
        self._outer: set[Any] = set()  # the storages that the call may not write to
        self._device = next((each.device.type for each in inputs), "cpu")
        self._autocast, self._learns = autocast_state(self._device), torch.is_grad_enabled()
        self._saving = _saving_hooks()
        self._flags, self._backends = backend_flags(), attention_backends()
        self.inputs = [self._placeholder(each) for each in inputs]

    def node_for(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            if type(value).__module__ == "numpy" and isinstance(value, numbers.Real):
                return int(value) if isinstance(value, numbers.Integral) else float(value)
            if type(value) not in _LITERALS:
                raise Unfit(f"it gives an operator a {type(value).__name__}")
            return value
        if value not in self._nodes:
            if id(value) not in self._state.tensors and id(value) not in self._writable:
                raise Unfit("it uses a tensor that no operator made and no module holds")
            self._placeholder(value).meta["tensor"] = value
        node = self._nodes[value]
        if value.requires_grad and not node.meta["learns"] and not node.meta["storage"].is_written:
            raise Unfit("it has a backward pass of its own")
        return node

    def _placeholder(self, tensor: Any) -> Node:
        with self.graph.inserting_before(None):
            node = self.graph.placeholder(f"given{len(self.graph.nodes)}")
        self._note(tensor, node)
        if id(tensor) not in self._writable:
            self._outer.add(node.meta["storage"])
        return node

    def _note(self, tensor: Any, node: Node, storages: dict[int, Any] | None = None) -> None:
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_nested
        if not is_plain or tensor.layout != torch.strided:
            raise Unfit("it uses a special kind of tensor")
        with torch._C._DisableTorchDispatch():
            node.meta |= describe(tensor, (storages or {}).get(_address(tensor)))
        self._nodes[tensor] = node

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if self.refusal or (name in _READS_FORM and name != "__get__"):
            return func(*args, **kwargs)
        tracer, leaves = sys.gettrace(), list[Any]()
        sys.settrace(None)
        try:
            map_aggregate((args, kwargs), leaves.append)
            tensors = [each for each in leaves if isinstance(each, torch.Tensor)]
            with self.noting_refusal():
                known = [self.node_for(each).meta["storage"] for each in tensors]
                storages = dict(zip(map(_address, tensors), known, strict=True))
            footprint = self.effects.footprint = _Footprint()
            try:
                result = func(*args, **kwargs)
            except Exception:
                self.refusal = self.refusal or f"it goes on after an error in {name}"
                raise
            finally:
                self.effects.footprint = None
            if not self.refusal:
                with self.noting_refusal():
                    self._record(func, args, kwargs, tensors, storages, footprint, result)
            return result
        finally:
            sys.settrace(tracer)

    @contextmanager
    def noting_refusal(self) -> Iterator[None]:
        try:
            yield
        except Unfit as why:
            self.refusal = self.refusal or str(why)

    def _record(
        self,
        func: Any,
        args: Any,
        kwargs: Any,
        tensors: list[Any],
        storages: dict[int, Any],
        footprint: _Footprint,
        result: Any,
    ) -> None:
        name = getattr(func, "__name__", "")
        writes = [storages[each] for each in footprint.written if each in storages]
        if not self._outer.isdisjoint(writes):
            raise Unfit("it changes an argument, a weight or a buffer in place")
        parts = result if isinstance(result, tuple | list) else [result]
        if not (writes or any(isinstance(each, torch.Tensor) for each in parts)):
            if name in _READS_VALUES:
                self.guards.append((self._add(func, args, kwargs), result))
            elif tensors and name != "__get__":
                raise Unfit(f"it calls {name}, which a graph cannot repeat")
            return
        if footprint.reads_values or (name in _CUTS_BY_VALUES and len(tensors) > 1):
            raise Unfit(f"{name} reads a tensor's values on the host")
        if not writes and any(result is each for each in tensors):  # as dropout in evaluation
            if name == "requires_grad_":
                raise Unfit("it takes gradients of its own")
            return
        if self._learns != torch.is_grad_enabled() and any(e.requires_grad for e in tensors):
            raise Unfit("it has a backward pass of its own, or switches gradients itself")
        if self._learns and _saving_hooks() != self._saving:
            raise Unfit("it checkpoints or offloads activations, which a graph would not")
        if backend_flags() != self._flags:
            raise Unfit("it switches TF32, cuDNN or determinism within a call")
        node = self._add(func, args, kwargs)
        node.meta |= {"writes": writes, "is_random": footprint.is_random}
        for storage in writes:
            storage.is_written = True
        for place, part in enumerate(parts):
            if isinstance(part, torch.Tensor):
                own = result is part
                picked = node if own else self.graph.call_function(operator.getitem, (node, place))
                self._note(part, picked, storages)

    def _add(self, func: Any, args: Any, kwargs: Any) -> Node:
        args, kwargs = map_aggregate((tuple(args), kwargs), self.node_for)
        owner, _, method = (resolve_name(func) or "").rpartition(".")
        if "attention" in method and (backends := attention_backends()) != self._backends:
            func = _within(partial(sdpa_kernel, backends), func)
        if (autocast := autocast_state(self._device)) != self._autocast:
            casting = partial(torch.autocast, self._device, autocast[1], autocast[0])
            return self.graph.call_function(_within(casting, func), args, kwargs)
        if method == "__get__":
            return self.graph.call_function(getattr, (args[0], owner.rpartition(".")[2]))
        if owner == "torch.Tensor":
            return self.graph.call_method(method, args, kwargs)
        return self.graph.call_function(func, args, kwargs)


def _within(context: Callable[[], Any], func: Any) -> Callable[..., Any]:
    def within_a_context(*args: Any, **kwargs: Any) -> Any:
        with context():
            return func(*args, **kwargs)

    return within_a_context


def _address(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


class _Footprint:
    def __init__(self) -> None:
        self.written = set[int]()
        self.is_random = self.reads_values = False


class _Effects(TorchDispatchMode):  # type: ignore[misc]
    """Learns from the schemas of its kernels what an operator does."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder
        self.footprint: _Footprint | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise it would import the compiler, which takes seconds."""
        return False

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        schema, kwargs, recorder = func._schema, kwargs or {}, self._recorder
        if not (footprint := self.footprint):
            outside = f"it runs {func} from outside PyTorch's Python, as for a NumPy array"
            recorder.refusal = recorder.refusal or outside
            return func(*args, **kwargs)
        has = partial(torch._C._dispatch_has_kernel_for_dispatch_key, func.name())
        if has(_IN_PARTS) and not (has("CPU") or has("CUDA")):
            with self:  # only in inference mode does it come whole
                return func._op_dk(_IN_PARTS, *args, **kwargs)
        named = dict(zip((each.name for each in schema.arguments), args, strict=False)) | kwargs
        written = [e.name for e in schema.arguments if e.alias_info and e.alias_info.is_write]
        if "norm" in schema.name and named.get("training"):  # whose schemas hide it
            written += "running_mean", "running_var"
        for value in map(named.get, written):
            each = value if isinstance(value, list) else [value]
            footprint.written |= {_address(tensor) for tensor in each if tensor is not None}
        if torch.Tag.nondeterministic_seeded in func.tags:
            footprint.is_random |= bool(named.get("dropout_p", "attention" not in schema.name))
        if func is torch.ops.aten.index.Tensor:
            kinds = {each.dtype for each in args[1] if each is not None}
            footprint.reads_values |= bool(kinds & {torch.bool, torch.uint8})
        elif {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & {*func.tags}:
            footprint.reads_values = True
        footprint.reads_values |= schema.name.endswith("check_errors")
        return func(*args, **kwargs)
