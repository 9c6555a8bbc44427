"""What watching the original's steps shows. The first server stores it for the others."""

from __future__ import annotations

import inspect
import json
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cache, wraps
from itertools import compress
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from autocuda.core.files import write_atomically
from autocuda.models.portable.twin import ABSENT, HOOK_PATHS, MODULES_OWN, Watch, fields_of, put
from autocuda.models.runtime.choices import Choices
from autocuda.models.runtime.workload import Axes, Workload, blaming_the_workload, seed_all
from autocuda.operators.runtime.faults import BadTask
from autocuda.operators.runtime.nesting import (
    Tensor,
    identical,
    is_float,
    is_tensor,
    leaves,
    tensors_in,
)

_PLAIN = int, float, str, type(None), torch.dtype, torch.device


@dataclass
class Facts:
    states: list[Axes]
    entries: list[str]  # the methods that a step calls, as `generate` or `encoder.forward`
    moving: list[list[str]]  # the attributes that a step sets
    settles: bool  # whether only the first steps do, as they fill a cache or clamp a size
    counters: list[list[str]]  # those of them that each step raises
    written: dict[str, bool]  # the tensors that it writes to, and whether that raises the version
    learns: bool  # whether it records gradients
    chooses: bool  # whether it takes an argmax, or samples
    chooses_itself: bool  # and does so outside the model's methods
    routes: bool  # whether it takes a `topk`
    ignored_labels: list[int]  # those of its losses
    repeats_examples: bool
    coarsest: str  # of the types that it computes in
    errors: dict[str, list[float]] = field(default_factory=dict)  # the reference's own, by effect
    tie: float = 0  # the gap between two scores that rounding can close
    peaks: list[int] = field(default_factory=list)  # the reference's bytes, in each state
    remarks: list[str] = field(default_factory=list)
    yardsticks: list[str] = field(default_factory=list)  # the fastest peer of each state

    @classmethod
    def read(cls, path: Path) -> Facts | None:
        return cls(**json.loads(path.read_bytes())) if path.exists() else None

    def write(self, path: Path) -> None:
        write_atomically(path, json.dumps(asdict(self)).encode())

    @property
    def float_type(self) -> Any:
        return getattr(torch, self.coarsest)


def tensors_of(model: Any) -> dict[str, Tensor]:
    """Its parameters, its buffers, and the tensors within its other attributes."""
    found = dict(model.named_parameters()) | dict(model.named_buffers())
    seen = set(map(id, found.values()))
    for path, module in model.named_modules():
        for name, value in vars(module).items():
            if name not in MODULES_OWN and not isinstance(value, torch.optim.Optimizer):
                inner = leaves(value, f"{path}.{name}".lstrip("."))
                found |= {n: e for n, e in inner.items() if is_tensor(e) and id(e) not in seen}
    return found


def fingerprints(tensors: dict[str, Tensor]) -> dict[str, int]:
    """Sums of their bits, which any real change moves."""
    whole = {1: torch.int8, 2: torch.int16, 4: torch.int32}
    flat = (each.detach().reshape(-1).contiguous() for each in tensors.values())
    sums = [e.view(whole.get(e.element_size(), torch.int64)) for e in flat]
    return dict(
        zip(
            tensors,
            (int(e.sum(dtype=e.dtype)) ^ int(e[::7].sum()) << 16 for e in sums),
            strict=True,
        )
    )


class _Losses(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.ignored: set[int] = set()

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self.ignored.update([kwargs["ignore_index"]] if "ignore_index" in kwargs else [])
        return func(*args, **kwargs)


def observe_steps(workload: Workload) -> Facts:
    """On a model of its own, which they leave changed."""
    model, states = workload.build(), workload.states()
    watch, tensors = Watch(model), tensors_of(model)
    before, versions = fingerprints(tensors), {n: e._version for n, e in tensors.items()}
    entries, moving, stepped = dict[str, None](), dict[tuple[str, str], None](), set[int]()
    types, learns, choices = {e.dtype for e in model.parameters() if is_float(e)}, [], Choices()

    def note_changes() -> None:
        for path, key in watch.changes():
            if is_a_setting(path, key, watch.fields[path].get(key)):
                moving[path, key] = None

    @contextmanager
    def around(name: str, given: Any, returned: list[Any]) -> Iterator[None]:
        note_changes()
        with choices.inside():
            yield
        note_changes()
        if tensors_in([given, returned]):
            entries[name] = None
            learns.append(any(each.requires_grad for each in tensors_in(returned)))
            devices = {each.device.type for each in tensors_in(returned)}
            types.update(
                torch.get_autocast_dtype(d) for d in devices if torch.is_autocast_enabled(d)
            )
            types.update(each.dtype for each in tensors_in(returned) if is_float(each))

    def note_step(optimizer: Any, *_: Any) -> None:
        stepped.update(id(each) for group in optimizer.param_groups for each in group["params"])

    seed_all(random.SystemRandom().getrandbits(31))
    examples = workload.examples()
    pairs = zip(tensors_in(examples), tensors_in(workload.examples()), strict=False)
    repeats = all(identical(one, other) for one, other in pairs)
    with (
        on_optimizer_steps(note_step),
        _wrapping_methods(model, around),
        choices,
        _Losses() as losses,
    ):
        for example in examples:
            with blaming_the_workload("step()"):
                workload.step(model, example)
            note_changes()
    if not entries:
        raise BadTask("step() calls no method of the model with a tensor, so nothing can be faster")
    if states != workload.states():
        raise BadTask("examples() gives other shapes each time; draw new values of the same shapes")
    after = fingerprints(tensors)
    changed = {name for name in tensors if before[name] != after[name]}
    if any(
        tensors[name].requires_grad for name in changed
    ):  # another's update may have rounded away
        stepped.update(id(each) for each in model.parameters() if each.requires_grad)
    written = (name for name, each in tensors.items() if id(each) in stepped or name in changed)
    wide = [each for each in types if each.itemsize > 1] or [torch.float32]
    settles, counters = _in_further_steps(workload, model, [*moving]) if moving else (False, [])
    return Facts(
        states=states,
        entries=list(entries),
        moving=[list(each) for each in moving],
        settles=settles,
        counters=counters,
        written={name: tensors[name]._version != versions[name] for name in written},
        learns=any(learns),
        chooses=bool(choices.made),
        chooses_itself=any(not each.is_inside for each in choices.made),
        routes=choices.has_routed,
        ignored_labels=sorted(losses.ignored),
        repeats_examples=repeats,
        coarsest=str(max(wide, key=lambda each: torch.finfo(each).eps)).removeprefix("torch."),
    )


def is_a_setting(path: str, key: str, value: Any) -> bool:
    """Whether a change to this attribute counts as a step's own."""
    return not (path.endswith(HOOK_PATHS) or key == "training" or callable(value))


def _in_further_steps(
    workload: Workload, model: Any, attributes: list[tuple[str, str]]
) -> tuple[bool, list[list[str]]]:
    """Whether those leave the attributes as they are, and which of them are counters."""

    def read() -> tuple[list[Any], dict[str, Any]]:
        fields = fields_of(model)
        values = [fields.get(path, {}).get(key) for path, key in attributes]
        found = leaves(values, "")
        sums = fingerprints({name: each for name, each in found.items() if is_tensor(each)})
        return values, found | {name: (id(found[name]), total) for name, total in sums.items()}

    first, marks = read()  # which keeps the tensors, and so their ids
    last = first
    # An object might change unseen.
    settles = all(is_tensor(e) or isinstance(e, _PLAIN) for e in leaves(first, "").values())
    try:
        for example in workload.examples():
            workload.step(model, example)
            last, now = read()
            settles &= now == marks
    except Exception:  # a step that carries its state on may run out of room
        settles = False
    rises = (type(a) is type(b) is int and a < b for a, b in zip(first, last, strict=True))
    return settles, [[*each] for each in compress(attributes, rises)]


@contextmanager
def on_optimizer_steps(
    before: Callable[..., None], after: Callable[..., None] = lambda *_: None
) -> Iterator[None]:
    from torch.optim.optimizer import (
        register_optimizer_step_post_hook,
        register_optimizer_step_pre_hook,
    )

    with register_optimizer_step_pre_hook(before), register_optimizer_step_post_hook(after):
        yield


@contextmanager
def _wrapping_methods(model: Any, around: Callable[..., Any]) -> Iterator[None]:
    """Only the outermost call of each nest is shown to `around`."""
    depth, replaced = [0], []

    def wrapper(name: str, method: Any) -> Any:
        @wraps(method)
        def call(*args: Any, **kwargs: Any) -> Any:
            # Checkpointing calls modules again in the backward pass.
            if depth[0] or torch._C._current_graph_task_id() != -1:
                return method(*args, **kwargs)
            depth[0], returned = 1, list[Any]()
            try:
                with around(name, [args, kwargs], returned):
                    returned.append(method(*args, **kwargs))
            finally:
                depth[0] = 0
            return returned[0]

        return call

    for path, module in model.named_modules():
        for name in _public_methods(module.__class__):
            replaced.append((vars(module), name, vars(module).get(name, ABSENT)))
            vars(module)[name] = wrapper(f"{path}.{name}".lstrip("."), getattr(module, name))
    try:
        yield
    finally:
        for each in replaced:
            put(*each)


@cache
def _public_methods(kind: Any) -> list[str]:
    own = (n for n in dir(kind) if n[0] != "_" and not hasattr(torch.nn.Module, n))
    return ["forward", *(n for n in own if inspect.isfunction(inspect.getattr_static(kind, n)))]
