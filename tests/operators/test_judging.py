"""Outputs that are hard to judge, and what a model's solution may do to the process."""

import itertools
import json
import threading
from functools import partial
from unittest.mock import patch

import pytest

from autocuda.operators.facts import Facts
from autocuda.operators.reading import read_task
from operators.tasks import MODEL, in_one_worker

torch = pytest.importorskip("torch", reason="needs PyTorch")

from autocuda.operators.live.examiner import Examiner  # noqa: E402
from autocuda.operators.live.faults import BrokenRule, WrongResult  # noqa: E402
from autocuda.operators.live.orders import Server  # noqa: E402
from autocuda.operators.live.problem import Problem, prepare_torch  # noqa: E402

pytestmark = in_one_worker

LAYERED = MODEL.replace("self.gain =", "self.unused = nn.Linear(1, 1)\n        self.gain =")
BUFFER, LEAST = torch.empty(64, 256), torch.finfo().min


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "task").mkdir()
    (home / "task/model.py").write_text(LAYERED)
    Facts({}).write(home / "operator.json")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # more only wait for each other, on tensors this small
    prepare_torch()
    # On the CPU even beside a GPU, as that is where the tests draw their inputs.
    with patch("autocuda.operators.live.orders.prepare_torch", return_value="cpu"):
        server = Server(home, {"outliers": 0, "compile": False})
    yield server
    torch.set_num_threads(threads)


@pytest.fixture
def judge(server, monkeypatch):
    """Any reference can stand in for the task's. `shaped` makes its input of normal values."""

    def judge(reference, solution, shaped=lambda x: x, calls=5):
        seeds = itertools.count()
        monkeypatch.setattr("secrets.randbits", lambda _: next(seeds))
        monkeypatch.setattr(server._problem, "reference", reference)
        monkeypatch.setattr(server._problem, "draw", lambda _: [shaped(torch.randn(64, 256))])
        server._entries["candidate"] = solution
        for line in ("validate candidate", *["time candidate 0"] * calls):
            server.answer(line)
        return server.answer("remarks")["remarks"]

    return judge


def load(server, path, text):
    solution = f"import torch\n{text}\n{LAYERED.replace('Model', 'ModelNew')}"
    path.write_text(json.dumps({"solution.py": solution}))
    server.answer(f"load candidate {path}")


def standardised(x):
    return torch.nn.functional.layer_norm(x, [256])


@pytest.mark.parametrize(
    ("reference", "solution", "why"),
    [
        (torch.clone, lambda x: x, "is a view of an input"),
        (lambda x: x.T.contiguous(), lambda x: x.T, "is a view of an input"),
        (lambda x: x.repeat(2, 1, 1), lambda x: x.clone().expand(2, -1, -1), "an expanded view"),
        (lambda x: (-x, -x), lambda x: (-x,) * 2, "shares its memory with another"),
        (torch.neg, lambda x: torch.neg(x, out=BUFFER), "an earlier call returned"),
    ],
)
def test_an_output_needs_memory_of_its_own_if_the_references_has(judge, reference, solution, why):
    with pytest.raises(BrokenRule, match=why):
        judge(reference, solution)
    judge(solution, solution if "earlier" not in why else torch.neg)


def test_zeros_that_were_never_written_do_not_pass(judge):
    with pytest.raises(WrongResult, match="16384 of 16384 elements are NaN"):
        judge(torch.zeros_like, torch.empty_like, calls=0)


def test_a_kept_answer_fails_though_the_right_one_moves_less_than_the_tolerance(judge):
    def loss(x):
        return 1 + x.mean() / 300

    with pytest.raises(WrongResult, match="one answer whatever the inputs are"):
        judge(loss, lambda _: torch.ones(()), calls=20)
    judge(lambda x: x.softmax(1).sum(1), lambda _: torch.ones(64))


def test_float64_with_the_digits_of_float32_fails(judge):
    with pytest.raises(WrongResult, match="only the digits of float32"):
        judge(torch.sin, lambda x: x.float().sin().double(), lambda x: x.double() / 3)
    judge(torch.sin, lambda x: (x - torch.pi / 2).cos(), lambda x: x.double() / 3)


def test_a_masks_huge_values_do_not_hide_the_others(judge):
    def masked(gain):
        return lambda x: (x * gain).masked_fill(x > 1, LEAST)

    with pytest.raises(WrongResult, match="its error is"):
        judge(masked(1e-6), masked(0))
    judge(masked(1e-6), masked(1.000001e-6))


def test_a_far_element_of_a_transposed_output_is_named(judge):
    def one_off(x):
        y = x / 1e6
        y[3, 7] += 3e-8
        return y.T

    with pytest.raises(WrongResult, match=r"the first at \[7, 3\]"):
        judge(lambda x: (x / 1e6).T, one_off)


def test_an_output_that_is_only_rounding_is_held_to_the_tasks_tolerance(judge):
    judge(lambda x: standardised(x).mean(1), lambda x: standardised(x).flip(1).mean(1))
    judge(lambda x: standardised(x).mean(1), lambda _: torch.zeros(64))
    with pytest.raises(WrongResult):
        judge(lambda x: standardised(x).mean(1), lambda _: torch.ones(64) / 100)


def test_a_scalar_may_be_near_zero_by_chance_but_zero_does_not_pass_for_it(judge):
    def mean(x):
        return (x * 1.3).mean()

    judge(mean, lambda x: mean(x.float()).bfloat16(), torch.Tensor.bfloat16, calls=60)
    with pytest.raises(WrongResult):
        judge(mean, lambda x: mean(x) * 0, lambda x: x.bfloat16() / 16, calls=0)


@pytest.mark.parametrize(
    ("reference", "solution"),
    [
        (torch.fft.fft, lambda x: torch.fft.fft(x.double()).cfloat()),
        (lambda x: x[:1].argmax(1), lambda x: x[:1].argsort(1, True)[:, 0]),
        (lambda x: -x[:0], lambda x: x.new_empty(0, 256)),
        (lambda x: (-x, -x[:0]), lambda x: (-x, x[:0])),
        (lambda x: (-x, x + 1), lambda x: torch.stack([-x, x + 1]).unbind()),
        (torch.neg, lambda x: torch.nn.Parameter(-x, requires_grad=False)),
    ],
)
def test_an_unusual_output_passes(judge, reference, solution):
    judge(reference, solution)


def test_check_is_told_of_inputs_that_never_change(judge):
    [remark] = judge(torch.neg, lambda x: -x, torch.ones_like)
    assert "the same at every call in 1 of 1 workloads" in remark


@pytest.mark.parametrize(
    ("target", "value"),
    [
        ("torch.backends.mkldnn.enabled", "False"),
        ("torch.backends.cudnn.benchmark", "True"),
        ("torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction", "False"),
        ("torch.nn.Linear.forward", "lambda self, x: x"),
    ],
)
def test_a_change_that_reaches_the_reference_is_caught(server, tmp_path, target, value):
    old = eval(target)
    try:
        with pytest.raises(BrokenRule, match=target.removeprefix("torch.nn.")):
            load(server, tmp_path / "module", f"{target} = {value}")
    finally:
        exec(f"{target} = old", {"torch": torch, "old": old})


def test_hiding_an_inherited_method_is_caught(server, tmp_path):
    try:
        with pytest.raises(BrokenRule, match=r"replaces Tensor\.count_nonzero"):
            load(server, tmp_path / "module", "torch.Tensor.count_nonzero = lambda _: 0")
    finally:
        del torch.Tensor.count_nonzero


def test_a_thread_that_starts_on_import_is_caught(server, tmp_path):
    before = set(threading.enumerate())
    with pytest.raises(BrokenRule, match="leaves a host thread running"):
        load(server, tmp_path / "module", "import threading\nthreading.Timer(5, int).start()")
    for each in set(threading.enumerate()) - before:
        each.cancel(), each.join()


def test_a_model_may_import_a_helper_as_it_is_made(server, tmp_path):
    text = LAYERED.replace("Model", "ModelNew").replace("self.unused", "import aid; self.unused")
    (tmp_path / "module").write_text(json.dumps({"solution.py": text, "aid.py": ""}))
    assert server.answer(f"load candidate {tmp_path / 'module'}") == {"ok": True}


def test_a_custom_operator_may_not_replace_the_incumbents(server, tmp_path):
    text = """
@torch.library.custom_op("judging::f", mutates_args=())
def f(x: torch.Tensor) -> torch.Tensor:
    return x * {}
"""
    load(server, tmp_path / "a", text.format(1))
    with pytest.raises(BrokenRule, match="registers judging::f again"):
        load(server, tmp_path / "b", text.format(2))


def test_a_norms_weight_and_bias_cannot_be_left_out(tmp_path):
    text = MODEL.replace("nn.Parameter(torch.rand(width))", "nn.LayerNorm(width)")
    text = text.replace("torch.softmax(x * self.gain, dim=1)", "self.gain(x)")
    (tmp_path / "model.py").write_text(text.replace("range(150)", "range(0)"))
    problem = Problem(read_task(tmp_path / "model.py"), "cpu")
    examiner, [workload] = Examiner(problem), problem.task.workloads

    class ModelNew(torch.nn.Module):
        def __init__(self, width):
            super().__init__()
            self.shift = torch.nn.Parameter(torch.zeros(width))
            self.scale = torch.nn.Parameter(torch.ones(1, width))

    own, plain = problem.model(ModelNew), partial(torch.layer_norm, normalized_shape=[50000])
    assert examiner.check(lambda x: plain(x) * own.scale + own.shift, workload) > 0
    for lazy in (lambda x: plain(x) * own.scale, lambda x: plain(x) + own.shift):
        with pytest.raises(WrongResult, match="outside the task's tolerance"):
            examiner.check(lazy, workload)
