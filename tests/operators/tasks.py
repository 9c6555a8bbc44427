"""Small tasks in each format, whose references waste enough time for a verdict to be clear."""

import json
from importlib.util import find_spec

import pytest

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
in_one_worker = pytest.mark.xdist_group("torch")  # as PyTorch's first calls load much more of it

REFERENCE = """import torch


def run(x, norm_weight, eps):
    for _ in range(150):
        x = x + 0
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * norm_weight
"""
DEFINITION = {
    "name": "rms norm",
    "op_type": None,
    "axes": {
        "rows": {"type": "var"},
        "half": {"type": "const", "value": 32},
        "width": {"type": "expr", "expression": "half * 2"},
    },
    "inputs": {
        "x": {"shape": ["rows", "width"], "dtype": "float32"},
        "norm_weight": {"shape": ["64"], "dtype": "float32"},
        "eps": {"shape": None, "dtype": "float32"},
    },
    "outputs": {"y": {"shape": ["rows", "width"], "dtype": "float32"}},
    "reference": REFERENCE,
}
EPS = {"eps": {"type": "scalar", "value": 1e-5}}
WORKLOADS = [{"uuid": str(rows), "axes": {"rows": rows}, "inputs": EPS} for rows in (8, 256)]

MODEL = '''import torch
import torch.nn as nn


class Model(nn.Module):
    """A wide softmax, whose values are all under the tolerance."""

    def __init__(self, width):
        super(Model, self).__init__()
        self.gain = nn.Parameter(torch.rand(width))

    def forward(self, x):
        for _ in range(150):
            x = x + 0
        return torch.softmax(x * self.gain, dim=1)


def get_inputs():
    return [torch.rand(2, 50000)]


def get_init_inputs():
    return [50000]
'''


def write_folder(folder, definition=DEFINITION, workloads=WORKLOADS):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "definition.json").write_text(json.dumps(definition, indent=1))
    (folder / "workload.jsonl").write_text("".join(json.dumps(each) + "\n" for each in workloads))
    return folder


def write_trace_set(root):
    """flashinfer-bench's tree, with one input in a file. Returns the definition."""
    import torch
    from safetensors.torch import save_file

    for folder in ("definitions/norm", "workloads/norm", "blob"):
        (root / folder).mkdir(parents=True)
    save_file({"w": torch.rand(64) + 1}, root / "blob/w.safetensors")
    stored = {"type": "safetensors", "path": "./blob/w.safetensors", "tensor_key": "w"}
    lines = [
        {"definition": "rms", "workload": each | {"inputs": EPS | {"norm_weight": stored}}}
        for each in WORKLOADS
    ]
    (root / "workloads/norm/rms.jsonl").write_text("\n".join(map(json.dumps, lines)))
    (root / "definitions/norm/rms.json").write_text(json.dumps(DEFINITION))
    return root / "definitions/norm/rms.json"
