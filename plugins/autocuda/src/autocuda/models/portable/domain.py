"""What was validated: the card, the model's settings, and the forms of the calls."""

from __future__ import annotations

import re
import zlib
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import torch

from .twin import HOOKS, owners

Form = dict[str, tuple[str, tuple[int, ...]]]
"""For each part of a call: its kind, which must be a known one, and its sizes, which may vary."""

LEFT_OUT = "left out"
_PLAIN = bool, int, float, str, type(None)
_NO_SETTING = re.compile(r"^_|name_or_path|_version$|_token_id$|^training$|^architectures$|dtype$")
_STRUCTURE = "is "  # opens the value of a setting that both models must have
_DEEPEST, _LARGEST = 4, 32


def card_of(model: Any) -> str:
    device = next((each.device for each in model.parameters()), torch.device("cpu"))
    return str(torch.cuda.get_device_name(device) if device.type == "cuda" else device.type)


def settings_of(model: Any, entries: Collection[str] = ()) -> dict[str, str]:
    found: dict[str, str] = {}
    for path, owner in owners(model).items():
        own = vars(owner)
        for name, value in own.items():
            found |= {} if _NO_SETTING.search(name) else _plain_values(path + name, value)
        if not isinstance(owner, torch.nn.Module):
            # Code may ask for any key of a configuration. One that its class does not declare
            # has come from a file or from the caller, and not from another version.
            for name in own.keys() - {
                *dir(type(owner)),
                *getattr(owner, "__dataclass_fields__", ()),
            }:
                if own[name] is not None and path + name in found:
                    found[path + name] = _STRUCTURE + found[path + name]
            continue
        # transformers leaves hooks of its own, which act only for a call that asks for them.
        hooks = [str(getattr(h, "__module__", "")) for name in HOOKS for h in own[name].values()]
        count = sum(not each.startswith("transformers.") for each in hooks)
        patched = (n for n in own if callable(getattr(type(owner), n, None)) and n[0] != "_")
        added = [f"its own {name}" for name in sorted(patched) if path + name not in entries]
        added += [f"hooks ({count})"] if count else []
        additions = f" with {' and '.join(added)}" if added else ""
        found[path[:-1] or "the model"] = f"{_STRUCTURE}{type(owner).__name__}{additions}"
        for name, each in own["_parameters"].items():
            if each is not None:
                found[path + name] = f"{_STRUCTURE}{_kind(each)} of {list(each.shape)}"
    return found


def _plain_values(path: str, value: Any) -> dict[str, str]:
    if isinstance(value, dict) and len(value) <= _LARGEST:
        named = (_plain_values(f"{path}.{k}", v) for k, v in value.items() if isinstance(k, str))
        return {name: text for each in named for name, text in each.items()}
    parts = value if isinstance(value, tuple | list) else [value]
    is_plain = len(parts) <= _LARGEST and all(isinstance(each, _PLAIN) for each in parts)
    return {path: ", ".join(map(repr, parts))[:200]} if is_plain else {}


def mode_of(model: Any) -> tuple[str, str]:
    """Which of its modules train, and which of its weights learn."""

    def said(flags: dict[str, bool], yes: str, no: str) -> str:
        if len({*flags.values()}) > 1:
            usual, mark = 2 * sum(flags.values()) > len(flags), zlib.crc32(bytes(flags.values()))
            odd = [name or "the model" for name, flag in flags.items() if flag != usual]
            return f"{yes if usual else no} but for {odd[0]} (1 of {len(odd)}, pattern {mark:08x})"
        return yes if any(flags.values()) else no

    return (
        said({n: e.training for n, e in model.named_modules()}, "in train()", "in eval()"),
        said({n: e.requires_grad for n, e in model.named_parameters()}, "learning", "frozen"),
    )


def form_of(
    arguments: dict[str, Any],
    positional: int,
    mode: tuple[str, str],
    device: str,
    infers: bool = False,
) -> Form:
    """`infers` tells of inference mode, for which torch.compile cannot ask."""
    context = f"{mode[0]}, without gradients"
    if torch.is_grad_enabled():
        context = ", ".join([each for each in (*mode, "with gradients") if each])
    elif infers or (not torch.compiler.is_compiling() and torch.is_inference_mode_enabled()):
        context = f"{mode[0]}, in inference mode"
    if torch.is_autocast_enabled(device):
        context += f", under autocast to {torch.get_autocast_dtype(device)}"
    if torch.get_default_dtype() != torch.float32:
        context += f", with {torch.get_default_dtype()} as the default type"
    if torch._C._are_functorch_transforms_active():
        context += ", under a transform of torch.func"
    if torch.autograd.forward_ad._current_level >= 0:
        context += ", under forward-mode AD"
    for name in HOOKS:
        if getattr(torch.nn.modules.module, f"_global{name}"):
            context += f", with global {name[1:]}"
    form: Form = {
        "the call": (context, ()),
        "the count of positional arguments": (str(positional), ()),
    }
    for name, value in arguments.items():
        _describe(form, name, value, 0)
    return form


def _kind(tensor: Any) -> str:
    plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) or torch.compiler.is_compiling()
    return (
        f"a {tensor.dtype} {'tensor' if plain else type(tensor).__name__} on {tensor.device.type}"
    )


def _describe(form: Form, path: str, value: Any, depth: int) -> None:
    if value is None:
        return
    if isinstance(value, torch.Tensor):
        layout = "contiguous" if value.is_contiguous() else "strided"
        is_transformed = torch._C._are_functorch_transforms_active()  # vmap knows no other format
        if value.dim() == 4 and layout == "strided" and not is_transformed:
            is_last = value.is_contiguous(memory_format=torch.channels_last)
            layout = "channels last" if is_last else layout
        learns = ", which needs a gradient" if value.requires_grad else ""
        form[path] = f"{_kind(value)}, {value.dim()}D and {layout}{learns}", tuple(value.shape)
    elif path.endswith("_token_id"):
        form[path] = f"any {type(value).__name__}", ()
    elif type(value) is float and torch.compiler.is_compiling():  # where it may be a symbol
        form[path] = str(torch.fx.experimental.symbolic_shapes.guard_scalar(value)), ()
    elif isinstance(value, bool | float | str | torch.dtype):
        form[path] = str(value), ()
    elif isinstance(value, int):
        form[path] = "a whole number", (value,)
    elif isinstance(value, list | tuple):
        form[path] = "a sequence", (len(value),)
        if value and depth < _DEEPEST:  # its ends stand for the rest
            _describe(form, f"{path}[0]", value[0], depth + 1)
            _describe(form, f"{path}[-1]", value[-1], depth + 1)
    else:
        form[path] = f"a {type(value).__name__}", ()
        parts = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        for name, part in parts.items() if depth < _DEEPEST else ():
            if not str(name).startswith("_") and name != "transformers_version":
                _describe(form, f"{path}.{name}", part, depth + 1)


@dataclass
class Domain:
    """All of it is plain JSON."""

    card: str
    settings: dict[str, str]
    moving: list[list[str]]  # the attributes that calls set, each as its dict's path and its key
    # By the method that a step calls, by part and by kind: each size's least and greatest value.
    calls: dict[str, dict[str, dict[str, list[list[int]]]]] = field(default_factory=dict)
    learns: bool = True  # whether the step records gradients, so that frozen weights matter
    fixed_weights: bool = False  # if so, a solution is applied anew whenever one is written to

    def learn(self, entry: str, form: Form) -> None:
        known = self.calls[entry]
        for path in form if known else ():
            known.setdefault(path, {LEFT_OUT: []})
        for path in known.keys() | form.keys():
            kind, sizes = form.get(path, (LEFT_OUT, ()))
            ends = known.setdefault(path, {}).setdefault(kind, [[each, each] for each in sizes])
            for each, size in zip(ends, sizes, strict=True):
                each[:] = min(each[0], size), max(each[1], size)

    def mode_of(self, model: Any) -> tuple[str, str]:
        trains, learns = mode_of(model)
        return trains, learns if self.learns else ""

    def why_not_the_call(self, entry: str, form: Form) -> str:
        known = self.calls[entry]
        for path, (kind, sizes) in form.items():
            if path not in known:
                return f"it was validated without {path}"
            if kind not in known[path]:
                return f"{path} is {kind}, and was validated as {' or '.join(known[path])}"
            for (least, most), size in zip(known[path][kind], sizes, strict=True):
                if size < least or size > most:
                    ends = "" if torch.compiler.is_compiling() else f" {least} to {most}"  # symbols
                    return f"a size of {path} is outside the validated{ends}"
        for path, kinds in known.items():
            if path not in form and LEFT_OUT not in kinds:
                return f"it was validated only with {path}"
        return ""

    def why_not_the_model(self, model: Any, cards: Collection[str]) -> str:
        """With no `cards`, any will do."""
        if cards and (card := card_of(model)) not in cards:
            return f"the model is on {card}, and was validated on {self.card}"
        now, moving = settings_of(model, self.calls), {path + key for path, key in self.moving}
        for path in (path for path in self.settings | now if path not in moving):
            old, new = self.settings.get(path, ""), now.get(path, "")
            # Another version of a library may have attributes that this one lacks.
            counts = (old and new) or (old + new).startswith(_STRUCTURE)
            old, new = (each.removeprefix(_STRUCTURE) or "absent" for each in (old, new))
            if counts and old != new:
                return f"{path} is {new}, and was validated as {old}"
        return ""
