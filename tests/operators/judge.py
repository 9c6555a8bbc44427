"""The operators' server within this process, on tasks and solutions that are given as text."""

import json
import textwrap
from unittest.mock import patch

import torch

from autocuda.operators.facts import TaskFacts
from autocuda.operators.runtime.families import FAMILIES
from autocuda.operators.runtime.faults import WrongResult
from autocuda.operators.runtime.problem import prepare_torch
from autocuda.operators.runtime.requests import Server
from operators.tasks import write_folder

IMPORTS = "import torch\nimport torch.nn as nn\nimport torch.nn.functional as F\n"


def serve(home, device="cpu", outliers=0, **declared):
    """On the CPU even beside a GPU, unless a test asks for that."""
    TaskFacts({}).write(home / "operator.json")
    prepare_torch()
    with patch("autocuda.operators.runtime.requests.prepare_torch", return_value=device):
        return Server(home, {"outliers": outliers, "compile": False, "declared": declared})


def block(text, depth):
    return textwrap.indent(textwrap.dedent(text).strip() or "pass", "    " * depth)


def module(name, forward, init="", takes="x", before="", methods=""):
    forward = forward if "return" in forward else f"return {forward}"
    return (
        f"{IMPORTS}{textwrap.dedent(before)}\nclass {name}(nn.Module):\n"
        f"    def __init__(self):\n        super().__init__()\n{block(init, 2)}\n"
        f"    def forward(self, {takes}):\n{block(forward, 2)}\n{block(methods, 1)}\n"
    )


class Judge:
    def __init__(self, home, **options):
        self.home, self.server, self.count = home, serve(home, **options), 0
        self.without = {*options.get("without", ()), *["weights"] * ("fixed_weights" in options)}

    def load(self, text, side="candidate"):
        self.count += 1
        (path := self.home / f"module{self.count}").write_text(json.dumps({"solution.py": text}))
        self.server.answer(f"load {side} {path}")

    def fault(self, *solution, **options):
        """All that comes before a keep. Returns the reason for a `validation_error`, or None."""
        self.load(self.source(*solution, **options))
        families = [each for each in self.server.greeting()["families"] if each not in self.without]
        orders = ["validate candidate", *["time candidate 0"] * 2]
        try:
            for order in [*orders, *(f"family candidate {each}" for each in families)]:
                self.server.answer(order)
        except WrongResult as error:
            return self.server.context + str(error)
        return None

    def source(self, text):
        return text


class ModelJudge(Judge):
    """A KernelBench task. A solution is the body of `forward`."""

    def __init__(self, home, forward, inputs, init="", takes="x", before="", methods="", **options):
        self.parts = {"init": init, "takes": takes, "before": before, "methods": methods}
        makers = f"def get_inputs():\n{block(inputs, 1)}\ndef get_init_inputs():\n    return []\n"
        makers = makers if "return" in inputs else makers.replace(inputs, f"return [{inputs}]")
        (home / "task").mkdir(parents=True)
        (home / "task/task.py").write_text(module("Model", forward, **self.parts) + makers)
        super().__init__(home, **options)

    def source(self, forward, **parts):
        return module("ModelNew", forward, **self.parts | parts)


class FunctionJudge(Judge):
    """A definition whose tensors are `{name: "dtype axis..."}`. A solution is the body of `run`."""

    def __init__(self, home, body, inputs, output, workloads, definition=(), **options):
        def spec(text):
            dtype, *shape = text.split()
            return {"dtype": dtype, "shape": shape}

        self.takes = ", ".join(inputs)
        axes = (workloads[0].get("workload") or workloads[0])["axes"]
        definition = {
            "name": "task",
            "axes": {name: {"type": "var"} for name in axes},
            "inputs": {name: spec(text) for name, text in inputs.items()},
            "outputs": {"y": spec(output)},
            "reference": self.source(body),
            **dict(definition),
        }
        write_folder(home / "task", definition, workloads)
        super().__init__(home, **options)

    def source(self, body, before=""):
        body = body if "return" in body else f"return {body}"
        return f"{IMPORTS}{textwrap.dedent(before)}\ndef run({self.takes}):\n{block(body, 1)}\n"


def on_gpu():
    return {"device": "cuda"} if torch.cuda.is_available() else {}


def only(*families):
    return {"without": [each for each in FAMILIES if each not in families], **on_gpu()}
