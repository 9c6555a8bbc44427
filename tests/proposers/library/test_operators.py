"""Entries for operators are found by what a task computes. References stand in for kernels."""

import json

import pytest

torch = pytest.importorskip("torch")

from autocuda.operators.builtin import OPERATORS, write_task  # noqa: E402
from autocuda.operators.reading import read_task  # noqa: E402
from autocuda.operators.runtime.matching import match  # noqa: E402
from autocuda.operators.runtime.problem import Problem  # noqa: E402
from autocuda.proposers.library.catalogue import Catalogue  # noqa: E402
from autocuda.proposers.library.operators import (  # noqa: E402
    adapted,
    function_like,
    function_of,
    is_built_in,
    kernel_of,
)
from operators.judge import FunctionJudge, ModelJudge  # noqa: E402
from operators.tasks import write_folder  # noqa: E402
from support import Project  # noqa: E402

NORM = (
    "v = h.float()\nreturn (v * torch.rsqrt(v.pow(2).mean(-1, keepdim=True) + {})).to(h.dtype) * g"
)
TINY = "self.zero, self.parts = 0.0, nn.Sequential(nn.LayerNorm(64, eps=1e-9))"


def functions():
    entries = (each for each in Catalogue.read().entries if each.kind == "operator")
    return {each.name: function_of(each) for each in entries if each.name != "copy"}


def matched(judge):
    problem = judge.server._problem
    found = {
        n: match(problem, **f.model_dump(), needs_triton=False) for n, f in functions().items()
    }
    return {name: each for name, each in found.items() if "binding" in each}


def function(home, body, width=64, **inputs):
    inputs = inputs or {"g": f"bfloat16 {width}", "h": f"bfloat16 batch 3 {width}"}
    workloads = [{"uuid": "a", "axes": {"batch": 4}, "inputs": {}}]
    return FunctionJudge(home, body, inputs, f"bfloat16 batch 3 {width}", workloads)


def fault(judge, name, found):
    """With a kernel that fails on whatever the entry does not claim to take."""
    own = functions()[name]
    names = ", ".join(own.parameters)
    kernel = (
        f"{own.reference}\nexact, calls = run, []\n\ndef run({names}):\n"
        f"    assert x.dim() == 2 and {own.takes} and not torch.is_grad_enabled()\n"
        f"    return exact({names})\n"
    )
    judge.source = lambda: adapted(judge.server._task, kernel, own, found)
    return judge.fault()


def test_a_function_gets_its_kernel_under_other_names_and_in_another_order(tmp_path):
    found = matched(judge := function(tmp_path, NORM.format("1e-6")))
    assert list(found) == ["rmsnorm"]
    assert found["rmsnorm"]["binding"] == {"x": "h", "weight": "g", "eps": "1e-06"}
    assert fault(judge, "rmsnorm", found["rmsnorm"]) is None


def test_a_module_gets_its_kernel_and_keeps_its_other_sizes_and_its_gradients(tmp_path):
    judge = ModelJudge(tmp_path, "self.parts(x)", "torch.randn(2, 5, 64)", TINY)
    found = matched(judge)
    assert list(found) == ["layernorm"]
    own = {name: f"self.parts[0].{name}" for name in ("weight", "bias", "eps")}
    assert found["layernorm"]["binding"] == {"x": "x", **own}
    assert fault(judge, "layernorm", found["layernorm"]) is None


@pytest.mark.parametrize(
    ("body", "width"),
    [
        (NORM.format("1e-6"), 96),
        (NORM.format("1e-6") + ".add(1)", 64),
        ("h / (h.float().pow(2).mean(-1, keepdim=True).sqrt() + 1e-3).to(h.dtype) * g", 64),
        (NORM.format("1e-6").replace("return ", "return h.copy_(") + ")", 64),
    ],
    ids=["a width that it lacks", "one plus the weight", "epsilon outside the root", "in place"],
)
def test_what_would_fail_is_not_proposed(tmp_path, body, width):
    assert not matched(function(tmp_path, body, width))


@pytest.mark.parametrize(
    ("forward", "inputs", "takes", "init", "name"),
    [
        ("torch.softmax(x, dim=1)", "torch.rand(4, 64)", "x", "", "softmax"),
        ("torch.softmax(x, dim=0)", "torch.rand(64, 64)", "x", "", None),
        ("x.sum(dim)", "torch.rand(4, 64), -1", "x, dim", "", "reduction_sum"),
        ("a * F.silu(b)", "torch.rand(4, 9), torch.rand(4, 9)", "a, b", "", "swiglu"),
        ("a * F.gelu(b)", "torch.rand(4, 9), torch.rand(4, 9)", "a, b", "", None),
        ("b + a", "torch.rand(9), torch.rand(9)", "a, b", "", "vector_add"),
        ("x * s", "torch.rand(9), 3.14", "x, s", "", "scale"),
        ("self.p(x)", "torch.rand(2, 4, 32)", "x", "self.p = nn.Linear(32, 8, False)", "matmul"),
        ("self.p(x)", "torch.rand(99, 32)", "x", "self.p = nn.Linear(32, 8, False)", None),
        (
            "F.scaled_dot_product_attention(q[:, :, None], k, v, enable_gqa=True)[:, :, 0]",
            "torch.rand(2, 2, 9, 16), torch.rand(2, 2, 9, 16), torch.rand(2, 8, 16)",
            "v, k, q",
            "",
            "decode_attention",
        ),
    ],
)
def test_each_operator_is_told_from_the_others(tmp_path, forward, inputs, takes, init, name):
    found = matched(judge := ModelJudge(tmp_path, forward, inputs, init, takes))
    assert list(found) == ([name] if name else [])
    if name:
        kernel = kernel_of(Catalogue.read().named(name)).read_text()
        compile(adapted(judge.server._task, kernel, functions()[name], found[name]), "", "exec")
        assert found[name]["fixed"] == ({"dim": "-1"} if name == "reduction_sum" else {})


def test_each_built_in_operator_has_an_entry_for_its_own_task(tmp_path):
    for name in OPERATORS:
        task = read_task(write_task(name, tmp_path / name))
        assert is_built_in(task, Catalogue.read().named(name).operator)
    assert not is_built_in(task, "copy")


def test_a_stored_kernel_is_offered_only_at_the_sizes_that_it_was_made_for(tmp_path):
    mine = function_like(read_task(write_task("rmsnorm", tmp_path / "mine")))
    for width, fits in ((4096, True), (2048, False)):
        inputs = {"g": f"bfloat16 {width}", "h": f"bfloat16 batch {width}"}
        task = function(tmp_path / str(width), NORM.format("1e-6"), **inputs).server._task
        found = match(Problem(task, "cpu"), **mine.model_dump(), needs_triton=False)
        assert ("binding" in found) == fits


def test_a_stored_kernel_that_narrowly_loses_is_tuned(tmp_path, own_library):
    def task(name, takes, milliseconds):
        reference = (
            f"import time\n\ndef run({', '.join(takes)}):\n    time.sleep({milliseconds} / 1000)\n"
            f"    return {min(takes)} - 2 * {max(takes)}\n"
        )
        tensor = {"dtype": "float32", "shape": ["rows"]}
        definition = {"name": name, "axes": {"rows": {"type": "var"}}, "reference": reference}
        definition |= {"inputs": dict.fromkeys(takes, tensor), "outputs": {"y": tensor}}
        write_folder(tmp_path / name, definition, [{"axes": {"rows": 8}, "inputs": {}}])
        return read_task(tmp_path / name)

    earlier = task("earlier", "ab", 1)
    kernel = "WAIT = 5.1  # tune: 0, 5.1\n" + earlier.reference.replace("1 /", "WAIT /")
    entry = {"format": 1, "kind": "operator", "title": "Wait", "applies_to": "a - 2b", "patch": ""}
    entry |= {"files": {"solution.py": kernel}, "task": "another", "structure": None}
    entry["function"] = function_like(earlier).model_dump()
    Project(own_library).write({"earlier.json": json.dumps(entry)})
    task("task", "qp", 5)
    Project(tmp_path).run("new", "work", "--from", "task")
    (project := Project(tmp_path / "work")).start()
    said = project.text("library", "try")
    assert said.endswith("1 of 2 kept\n"), said
    assert "launch(p, q)" in project.read("solution.py") and not project.dirty()
    project.run("library", "add", "again")
    assert list(Catalogue.read().named("again").function.parameters) == ["q", "p"]
