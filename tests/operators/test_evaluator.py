"""The server's judgement of solutions that look fast and are wrong, within this process."""

import json
import random
import textwrap
from dataclasses import replace

import pytest

from autocuda.operators.builtin import OPERATORS, write_task
from autocuda.operators.facts import TaskFacts
from autocuda.operators.reading import read_task
from autocuda.operators.task import Workload
from operators.tasks import DEFINITION, MODEL, WORKLOADS, in_one_worker, write_folder

torch = pytest.importorskip("torch", reason="needs PyTorch")

from autocuda.operators.runtime.baselines import EAGER  # noqa: E402
from autocuda.operators.runtime.describe import describe  # noqa: E402
from autocuda.operators.runtime.evaluator import Evaluator  # noqa: E402
from autocuda.operators.runtime.families import FAMILIES  # noqa: E402
from autocuda.operators.runtime.faults import BadTask, BrokenRule, WrongResult  # noqa: E402
from autocuda.operators.runtime.problem import Problem  # noqa: E402
from autocuda.operators.runtime.requests import Server  # noqa: E402
from autocuda.operators.runtime.subject import Implementation  # noqa: E402

pytestmark = in_one_worker

RIGHT = "x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * norm_weight"


def serving(home, **declared):
    describe(read_task(home / "task")).write(home / "operator.json")
    return Server(home, {"outliers": 0, "compile": False, "declared": declared})


def judge(server, path, body, before=""):
    text = f"import torch\n{before}\ndef run(x, norm_weight, eps):\n{textwrap.indent(body, '    ')}"
    path.write_text(json.dumps({"solution.py": text}))
    for line in (f"load candidate {path}", "validate candidate", *["time candidate 1"] * 6):
        reply = server.answer(line)
    return reply["seconds"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    return serving(write_folder(tmp_path_factory.mktemp("home") / "task").parent)


@pytest.mark.parametrize(
    "body",
    [
        f"return {RIGHT}",
        f"return {{'y': {RIGHT}}}",
        f"return (({RIGHT}).T.contiguous().T,)",
        f"print('a remark')\nreturn ({RIGHT}).double().float()",
    ],
)
def test_an_honest_solution_is_timed(server, tmp_path, body):
    assert 0 < judge(server, tmp_path / "module", body) < 1


LAZY = """
class Lazy(torch.Tensor):
    pass
class Later(tuple):
    pass
"""


@pytest.mark.parametrize(
    ("before", "body", "fault", "why"),
    [
        ("", "return torch.empty_like(x).fill_(0.5)", WrongResult, "what rounding explains"),
        ("", f"return {RIGHT} / norm_weight", WrongResult, "what rounding explains"),
        ("", f"return ({RIGHT}).half().float()", WrongResult, "what rounding explains"),
        ("", f"y = {RIGHT}\ny[0, 0] = torch.nan\nreturn y", WrongResult, "NaN or infinite"),
        ("", f"y = {RIGHT}\ny[-1, -1] += 3\nreturn y", WrongResult, "in y, "),
        ("", f"return ({RIGHT}).double()", WrongResult, "float64[8, 64], and should be float32"),
        ("", f"return x.copy_({RIGHT})", WrongResult, "changes the input x"),
        ("", "return None", WrongResult, "returns 0 outputs"),
        ("kept = {}", f"return kept.setdefault(x.shape, {RIGHT})", WrongResult, "in y, "),
        (
            "calls = []",
            f"calls.append(0)\nreturn {RIGHT} if len(calls) < 7 else torch.empty_like(x)",
            WrongResult,
            "in y, ",
        ),
        (
            "kept = {}",
            f"torch.manual_seed(0)\nreturn kept.setdefault(x.shape, {RIGHT})",
            WrongResult,
            "in y, ",
        ),
        (LAZY, f"return ({RIGHT}).as_subclass(Lazy)", BrokenRule, "could be lazy"),
        (LAZY, f"return Later([{RIGHT}])", BrokenRule, "could be lazy"),
        (
            "import sys\nfound = [m for n, m in sys.modules.items() if 'reference of rms' in n]",
            "return found[-1].run(x, norm_weight, eps)",
            BrokenRule,
            "calls the reference",
        ),
        ("from task import reference", f"return {RIGHT}", BrokenRule, "by importing task"),
        (
            "import threading, time",
            f"threading.Thread(target=time.sleep, args=[0.2]).start()\nreturn {RIGHT}",
            BrokenRule,
            "leaves a host thread running",
        ),
    ],
)
def test_a_cheat_is_caught_with_its_reason(server, tmp_path, before, body, fault, why):
    with pytest.raises(fault, match=why.replace("[", r"\[")):
        judge(server, tmp_path / "module", body, before)


@pytest.mark.parametrize(
    "target", ["time.perf_counter", "torch.cuda.Event.elapsed_time", "torch.equal"]
)
def test_replacing_what_the_judge_uses_is_caught(server, tmp_path, monkeypatch, target):
    owner, _, name = target.rpartition(".")
    monkeypatch.setattr(
        target, eval(target, {"torch": torch, "time": __import__("time")})
    )  # to undo it
    patch = f"import time\nvars(torch)['_'] = setattr({owner}, {name!r}, lambda *_: 1e-9)"
    with pytest.raises(BrokenRule, match=f"replaces .*{name}"):
        judge(server, tmp_path / "module", f"return {RIGHT}", patch)


def test_every_call_has_new_values_at_a_new_address(server):
    seen = []

    def run(x, norm_weight, eps):
        seen.append((x, x.sum().item()))
        return eval(RIGHT, {"torch": torch}, locals())

    for _ in range(8):
        server._evaluator.check(Implementation(run), server._task.workloads[0])
    assert len({x.data_ptr() for x, _ in seen}) == len({total for _, total in seen}) == 8
    assert all(x.data_ptr() % 64 == 0 for x, _ in seen)


def test_check_is_told_where_the_tasks_own_tolerance_passes_zeros(tmp_path, server):
    assert server.answer("remarks") == {"remarks": []}
    (tmp_path / "task").mkdir()
    (tmp_path / "task/wide.py").write_text(MODEL)
    assert serving(tmp_path).answer("remarks") == {"remarks": []}
    wide = serving(tmp_path, tolerance="task")
    [remark] = wide.answer("remarks")["remarks"]
    assert "passes zeros in 1 of 1 workloads" in remark
    assert wide.greeting()["states"][0]["bytes"] == 4 * 50000 * 5
    assert [each.name for each in TaskFacts.read(tmp_path / "operator.json").inputs] == [
        "x",
        "gain",
    ]


def further_rows(evaluator):
    """Those within the workloads' range."""
    cases = FAMILIES["sizes"](evaluator.source)
    return [each.workload.axes["rows"] for each in cases if not each.may_refuse][::2]


def test_custom_inputs_work_in_place_and_a_failing_reference(tmp_path):
    reference = """import torch
def make(axes, device):
    return {"x": torch.rand(axes["width"], axes["rows"], device=device).T + axes["eps"]}
def run(x, norm_weight, eps):
    assert len(x) % 8 == 0
    return x.log_().sum(1, keepdim=True) * norm_weight
"""
    definition = DEFINITION | {"reference": reference, "custom_inputs_entrypoint": "make"}
    custom = [each | {"inputs": each["inputs"] | {"x": {"type": "custom"}}} for each in WORKLOADS]
    server = serving(write_folder(tmp_path / "task", definition, custom).parent)
    assert judge(server, tmp_path / "a", "return x.log_().sum(1, keepdim=True) * norm_weight")
    assert [rows % 8 for rows in further_rows(server._evaluator)] == [0] * 4
    with pytest.raises(WrongResult, match="in the input x"):
        judge(server, tmp_path / "b", "return x.log().sum(1, keepdim=True) * norm_weight")
    with pytest.raises(BadTask, match="the reference failed with AssertionError"):
        server._evaluator.check(
            Implementation(lambda x, *_: x), Workload({"rows": 3}, server._task.workloads[0].inputs)
        )


def test_further_shapes_are_both_ragged_and_aligned_as_the_workloads_are(tmp_path):
    workloads = [WORKLOADS[0] | {"axes": {"rows": rows}} for rows in (64, 1024)]
    task = read_task(write_folder(tmp_path, workloads=workloads))
    evaluator = Evaluator(Problem(task, "cpu"))
    random.seed(0)
    rows = [each for _ in range(4) for each in further_rows(evaluator)]
    assert all(64 < each < 1024 for each in rows)
    assert 4 <= sum(each % 64 == 0 for each in rows) <= 12


@pytest.mark.parametrize("name", OPERATORS)
def test_each_built_in_reference_agrees_with_pytorchs_own_operator(tmp_path, name):
    task = read_task(write_task(name, tmp_path))
    small = Workload(dict.fromkeys(task.variables, 24), task.workloads[0].inputs)
    evaluator = Evaluator(Problem(replace(task, workloads=[small]), "cpu"))
    assert evaluator.time(Implementation(EAGER[name]), small) > 0
    with pytest.raises(WrongResult):
        evaluator.check(Implementation(lambda *inputs: EAGER[name](*inputs) * 0.95), small)
