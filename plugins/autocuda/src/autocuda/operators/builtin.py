"""The built-in operators, in the shapes of an 8B Llama. Each is written out as an ordinary task."""

from __future__ import annotations

import json
import textwrap
from pathlib import Path
from typing import Any, NamedTuple

from autocuda.operators.task import DEFINITION, WORKLOADS

HIDDEN, FEED_FORWARD, QUERY_HEADS, KV_HEADS, HEAD = 4096, 14336, 32, 8, 128
QKV = (QUERY_HEADS + 2 * KV_HEADS) * HEAD
ROWS, EPSILON = 16384, 1e-5


class BuiltIn(NamedTuple):
    """`shapes` are those of the inputs, and last the output. A number is a scalar's value."""

    about: str
    shapes: dict[str, str | float]
    body: str  # of the reference, which works in float32
    flops: str | None
    constants: dict[str, int]
    workloads: list[dict[str, int]]
    pipe: str = "fp32"


_ROW, _WIDE = "rows hidden", {"hidden": HIDDEN}
_BATCHES = [{"rows": rows} for rows in (1, 2, 4, 8, 16, 24, 32, 48, 64, ROWS)]
_PROJECTIONS = (QKV, HIDDEN), (HIDDEN, HIDDEN), (FEED_FORWARD, HIDDEN), (HIDDEN, FEED_FORWARD)


def _by_rows(about: str, shapes: dict[str, str | float], body: str, flops: int) -> BuiltIn:
    each = f"{flops} * rows * {HIDDEN}" if flops else None
    return BuiltIn(about, {"x": _ROW, "y": _ROW} | shapes, body, each, _WIDE, _BATCHES)


OPERATORS = {
    "copy": _by_rows("A copy of x.", {}, "return x.clone()", 0),
    "scale": _by_rows("alpha * x.", {"alpha": 0.75}, "return (x.float() * alpha).to(x.dtype)", 1),
    "vector_add": _by_rows("x + z.", {"z": _ROW}, "return (x.float() + z.float()).to(x.dtype)", 1),
    "reduction_sum": _by_rows(
        "The sum of each row.", {"y": "rows"}, "return x.float().sum(-1).to(x.dtype)", 1
    ),
    "softmax": _by_rows(
        "The softmax of each row.", {}, "return x.float().softmax(-1).to(x.dtype)", 5
    ),
    "rmsnorm": _by_rows(
        "Each row over its root mean square, times the weight.",
        {"weight": "hidden", "eps": EPSILON},
        """
        wide = x.float()
        inverse = torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)
        return (wide * inverse * weight.float()).to(x.dtype)
        """,
        4,
    ),
    "layernorm": _by_rows(
        "Each row standardised, times the weight, plus the bias.",
        {"weight": "hidden", "bias": "hidden", "eps": EPSILON},
        """
        centred = x.float() - x.float().mean(-1, keepdim=True)
        inverse = torch.rsqrt(centred.square().mean(-1, keepdim=True) + eps)
        return (centred * inverse * weight.float() + bias.float()).to(x.dtype)
        """,
        7,
    ),
    "swiglu": BuiltIn(
        "silu(gate) * up.",
        dict.fromkeys(("gate", "up", "y"), _ROW),
        "return (torch.nn.functional.silu(gate.float()) * up.float()).to(gate.dtype)",
        f"5 * rows * {FEED_FORWARD}",
        {"hidden": FEED_FORWARD},
        _BATCHES,
    ),
    "matmul": BuiltIn(
        "A linear layer: x times the transpose of the weight.",
        {"x": "m k", "weight": "n k", "y": "m n"},
        "return (x.float() @ weight.float().T).to(x.dtype)",
        "2 * m * n * k",
        {},
        [{"m": m, "n": n, "k": k} for m in (1, 16, 64) for n, k in _PROJECTIONS],
        "tensor_f16",
    ),
    "decode_attention": BuiltIn(
        "One query for each head, over a contiguous cache. Neighbouring heads share k and v.",
        {
            "q": "batch heads dim",
            **dict.fromkeys("kv", "batch kv_heads context dim"),
            "y": "batch heads dim",
        },
        """
        grouped = q.float().unflatten(1, (k.shape[1], -1))
        scores = grouped @ k.float().mT * q.shape[-1] ** -0.5
        return (scores.softmax(-1) @ v.float()).flatten(1, 2).to(q.dtype)
        """,
        f"4 * batch * context * {QUERY_HEADS * HEAD}",
        {"heads": QUERY_HEADS, "kv_heads": KV_HEADS, "dim": HEAD},
        [
            {"batch": batch, "context": context}
            for batch, context in (
                (1, 128),
                (1, 8192),
                (4, 2048),
                (16, 4096),
                (64, 1024),
                (64, 8192),
            )
        ],
        "tensor_f16",
    ),
}


def reference_of(name: str) -> str:
    operator = OPERATORS[name]
    body = textwrap.indent(textwrap.dedent(operator.body).strip(), "    ")
    imports = "import torch\n\n\n" if "torch." in body else ""
    return f"{imports}def run({', '.join(n for n in operator.shapes if n != 'y')}):\n{body}\n"


def write_task(name: str, folder: Path, dtype: str = "bfloat16") -> Path:
    operator = OPERATORS[name]
    specs: dict[str, Any] = {
        key: {"shape": shape.split(), "dtype": dtype}
        if isinstance(shape, str)
        else {"shape": None, "dtype": "float32"}
        for key, shape in operator.shapes.items()
    }
    outputs = {"y": specs.pop("y")}
    reference = reference_of(name)
    axes: dict[str, Any] = {axis: {"type": "var"} for axis in operator.workloads[0]}
    axes |= {axis: {"type": "const", "value": n} for axis, n in operator.constants.items()}
    definition = {"name": name, "description": operator.about, "axes": axes, "inputs": specs}
    definition |= {"outputs": outputs, "reference": reference}
    inputs = {
        key: {"type": "random"} if isinstance(shape, str) else {"type": "scalar", "value": shape}
        for key, shape in operator.shapes.items()
        if key in specs
    }
    lines = [
        {
            "uuid": f"{name}-{n}",
            "axes": own,
            "inputs": inputs,
            "tolerance": {"required_matched_ratio": 1},
        }
        for n, own in enumerate(operator.workloads, 1)
    ]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / DEFINITION).write_text(json.dumps(definition, indent=2) + "\n")
    (folder / WORKLOADS).write_text("".join(json.dumps(line) + "\n" for line in lines))
    (folder / "reference.py").write_text(reference)
    return folder


BACKENDS = ("autocuda", "eager", "compile")
STEP = "decode_step"
