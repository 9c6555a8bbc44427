"""Writes the workload for a model of the Hugging Face hub, or a local folder of that kind."""

from __future__ import annotations

from dataclasses import dataclass, field
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any

from autocuda.core.errors import Refusal
from autocuda.operators.python import answer_of, with_torch

PREFIX = "hf:"
_USUAL_SHAPES = {"decode": (1, 128), "forward": (8, 128), "train": (4, 512)}
_TRAINS = "LM", "Classification"


@dataclass(frozen=True)
class HubOptions:
    task: str | None = None  # decode, forward or train
    random_weights: bool = False
    batch: list[int] = field(default_factory=list)
    length: list[int] = field(default_factory=list)
    new_tokens: int | None = None
    dtype: str | None = None


def rendered(template: str, **values: Any) -> str:
    import jinja2  # slow to load

    text = files(__package__).joinpath("templates", f"{template}.j2").read_text()
    options = {
        "trim_blocks": True,
        "keep_trailing_newline": True,
        "undefined": jinja2.StrictUndefined,
    }
    return str(jinja2.Template(text, **options).render(values))  # type: ignore[arg-type]


def hub_workload(name: str, options: HubOptions) -> str:
    if (folder := Path(name).expanduser()).is_dir():
        name = str(folder.resolve())
    about = answer_of(with_torch(), ".models.runtime.hub", name, what=f"{PREFIX}{name}")
    can_decode, is_vision = (
        about["kind"] in ("CausalLM", "Seq2SeqLM"),
        about["input"] == "pixel_values",
    )
    task = options.task or ("decode" if can_decode else "forward")
    if not is_vision and about["input"] != "input_ids":
        raise Refusal(
            f"{name} takes {about['input']}, and not text or images. Write a workload file."
        )
    if (task == "decode" and not can_decode) or (
        task == "train" and not about["kind"].endswith(_TRAINS)
    ):
        raise Refusal(
            f"{name} has no head to {task} with. Pass --task forward, or write a workload file."
        )
    if options.new_tokens and task != "decode":
        raise Refusal("--new-tokens is for --task decode. Leave it out.")
    batch, length = _USUAL_SHAPES[task]
    longest = None if is_vision else about["longest"]
    new_tokens = options.new_tokens or min(128, (longest or 512) // 4) if task == "decode" else 0
    length = about["image_size"] if is_vision else min(length, (longest or 2 * length) // 2)
    if longest and (most := max(options.length or [length]) + new_tokens) > longest:
        raise Refusal(
            f"{name} takes {longest} tokens, and not {most}. Lower --length or --new-tokens."
        )
    chosen = {
        "name": repr(name),
        "shapes": list(product(options.batch or [batch], options.length or [length])),
        "auto": f"AutoModelFor{about['kind']}" if about["kind"] else "AutoModel",
        "dtype": options.dtype or about["dtype"],
        "random_weights": options.random_weights,
    }
    return rendered(
        "workload.py", **about | chosen, task=task, is_vision=is_vision, new_tokens=new_tokens
    )
