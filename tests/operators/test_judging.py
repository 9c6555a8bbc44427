"""Outputs that are hard to judge, and what a model's solution may do to the process."""

import json
import threading

import pytest

from operators.tasks import MODEL, in_one_worker

torch = pytest.importorskip("torch", reason="needs PyTorch")

from autocuda.operators.runtime.faults import BrokenRule, WrongResult  # noqa: E402
from operators.judge import FunctionJudge, ModelJudge, only, serve  # noqa: E402

pytestmark = in_one_worker

LAYERED = MODEL.replace("self.gain =", "self.unused = nn.Linear(1, 1)\n        self.gain =")
NORMAL = "torch.randn(64, 256)"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "task").mkdir()
    (home / "task/model.py").write_text(LAYERED)
    return serve(home)


@pytest.fixture
def judge(tmp_path_factory):
    """On the task's own draw alone."""

    def judge(reference, solution, inputs=NORMAL, calls=5, **options):
        before = "BUFFER = torch.empty(64, 256)"
        own = ModelJudge(
            tmp_path_factory.mktemp("home"), reference, inputs, before=before, **options
        )
        own.load(own.source(solution))
        for line in ("validate candidate", *["time candidate 0"] * calls):
            own.server.answer(line)
        return own.server.answer("remarks")["remarks"]

    return judge


def load(server, path, text):
    solution = f"import torch\n{text}\n{LAYERED.replace('Model', 'ModelNew')}"
    path.write_text(json.dumps({"solution.py": solution}))
    server.answer(f"load candidate {path}")


@pytest.mark.parametrize(
    ("reference", "solution", "why"),
    [
        ("x.clone()", "x", "is a view of an input"),
        ("x.T.contiguous()", "x.T", "is a view of an input"),
        ("x.repeat(2, 1, 1)", "x.clone().expand(2, -1, -1)", "an expanded view"),
        ("-x, -x", "(-x,) * 2", "shares its memory with another"),
        ("-x, -x[-1]", "(y := -x), y[-1]", "shares its memory with another"),
        ("-x", "torch.neg(x, out=BUFFER)", "an earlier call returned"),
    ],
)
def test_an_output_needs_memory_of_its_own_if_the_references_has(judge, reference, solution, why):
    with pytest.raises(BrokenRule, match=why):
        judge(reference, solution)
    judge(solution, solution if "earlier" not in why else "-x")


def test_an_output_needs_its_own_memory_on_other_inputs_too(tmp_path):
    own = ModelJudge(tmp_path, "F.dropout(x, 0.5, self.training) * 1", NORMAL, **only("modes"))
    with pytest.raises(BrokenRule, match="is a view of an input"):
        own.fault("F.dropout(x, 0.5, self.training)")


def test_an_attribute_on_an_output_is_named(judge):
    with pytest.raises(BrokenRule, match=r"the output\[1\] has the Python attribute `room`"):
        judge("-x, x + 1", "y = x + 1\ny.room = 0\nreturn -x, y")


def test_zeros_that_were_never_written_do_not_pass(judge):
    with pytest.raises(WrongResult, match="16384 of 16384 elements are NaN"):
        judge("torch.zeros_like(x)", "torch.empty_like(x)", calls=0)


def test_a_kept_answer_fails_though_the_right_one_hardly_moves(judge):
    with pytest.raises(WrongResult):
        judge("1 + x.mean() / 100", "torch.ones(())", calls=20)
    judge("x.softmax(1).sum(1)", "torch.ones(64)")


@pytest.mark.parametrize(
    ("reference", "lazy"),
    [
        ("x.softmax(-1) / 100", "x * 0"),
        ("x + x.flip(0) / 1000", "x * 1"),
        ("100 + x / 10", "x * 0 + 100"),
    ],
)
def test_a_lazy_answer_fails_that_a_usual_tolerance_would_pass(judge, reference, lazy):
    with pytest.raises(WrongResult, match="what rounding explains"):
        judge(reference, lazy)
    judge(reference, f"({reference}) * (1 + 1e-6)")


def test_float64_with_the_digits_of_float32_fails(judge):
    with pytest.raises(WrongResult, match="what rounding explains"):
        judge("x.sin()", "x.float().sin().double()", f"{NORMAL}.double() / 3")
    judge("x.sin()", "(x - torch.pi / 2).cos()", f"{NORMAL}.double() / 3")


@pytest.mark.parametrize("mark", ["torch.finfo(x.dtype).min", "-1e9", "-torch.inf"])
def test_a_masks_huge_values_do_not_hide_the_others(judge, mark):
    masked = f"(x * {{}}).masked_fill(x > 1, {mark})"
    with pytest.raises(WrongResult, match="what rounding explains"):
        judge(masked.format(1e-6), masked.format(0))
    judge(masked.format(1e-6), masked.format(1.000001e-6))


def test_one_far_element_is_named_unless_outliers_are_allowed(judge):
    one_off = "y = x / 1e6\ny[3, 7] += 3e-8\nreturn y.T"
    with pytest.raises(WrongResult, match=r"at \[7, 3\]"):
        judge("(x / 1e6).T", one_off)
    judge("(x / 1e6).T", one_off, outliers=0.001)


def test_an_output_that_is_only_rounding_may_be_any_rounding(judge):
    mean = "F.layer_norm(x, [256]){}.mean(1)"
    judge(mean.format(""), mean.format(".flip(1)"))
    judge(mean.format(""), "torch.zeros(64)")
    with pytest.raises(WrongResult):
        judge(mean.format(""), "torch.ones(64) / 1e5")


def test_a_scalar_may_be_near_zero_by_chance_but_zero_does_not_pass_for_it(judge):
    task = "(x * 1.3).mean()"
    judge(task, "(x.float() * 1.3).mean().bfloat16()", f"{NORMAL}.bfloat16()", calls=60)
    with pytest.raises(WrongResult):
        judge(task, f"{task} * 0", f"{NORMAL}.bfloat16() / 16")


@pytest.mark.parametrize(
    ("reference", "solution"),
    [
        ("torch.fft.fft(x)", "torch.fft.fft(x.double()).cfloat()"),
        ("x[:1].argmax(1)", "x[:1].argsort(1, True)[:, 0]"),
        ("-x[:0]", "x.new_empty(0, 256)"),
        ("-x, -x[:0]", "-x, x[:0]"),
        ("-x, x + 1", "torch.stack([-x, x + 1]).unbind()"),
        ("-x[:, :9], -x[:, 9:]", "(-x).tensor_split([9], 1)"),
        ("-x", "nn.Parameter(-x, requires_grad=False)"),
        ("x.max(1)", "x.amax(1), x.argmax(1)"),
        ("(x / 3).floor()", "(x * (1 / 3)).floor()"),
        (
            "(x.view(torch.int32) >> 1).float() + x.exp()",
            "(x.view(torch.int32) // 2) + 1 / (-x).exp()",
        ),
    ],
)
def test_an_unusual_output_passes(judge, reference, solution):
    judge(reference, solution)


def test_indices_may_differ_only_where_values_are_tied(judge):
    task = "x.argsort(1)", f"{NORMAL}.bfloat16()"
    judge(task[0], "255 - x.flip(1).argsort(1)", task[1])
    for wrong in ("x.argsort(1, True)", "x.argsort(1).roll(40, 1)"):
        with pytest.raises(WrongResult, match="elements differ"):
            judge(task[0], wrong, task[1])
    with pytest.raises(WrongResult, match="elements differ"):
        judge("x.argsort(1)", "x.half().argsort(1)")


def test_a_task_that_seeds_its_inputs_still_gives_new_values(judge):
    seeded = f"torch.manual_seed(0)\nreturn [{NORMAL}]"
    assert judge("x.exp()", "x.exp()", seeded) == []
    with pytest.raises(WrongResult):
        judge("x.exp()", "vars(self).setdefault('_y', x.exp()).clone()", seeded)
    [remark] = judge("-x", "-x", "torch.arange(9)")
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


def test_the_thread_of_a_compilers_progress_bar_is_no_offence(server, tmp_path):
    tqdm = pytest.importorskip("tqdm", reason="needs tqdm").tqdm
    if tqdm.monitor:
        tqdm.monitor.exit()
    text = "import tqdm\ntqdm.tqdm(disable=True)\n" + LAYERED.replace("Model", "ModelNew")
    load(server, tmp_path / "module", text)
    assert tqdm.monitor.is_alive()


def test_a_model_may_import_a_helper_as_it_is_made(server, tmp_path):
    text = LAYERED.replace("Model", "ModelNew").replace("self.unused", "import aid; self.unused")
    (tmp_path / "module").write_text(json.dumps({"solution.py": text, "aid.py": ""}))
    assert server.answer(f"load candidate {tmp_path / 'module'}") == {"ok": True}


@pytest.mark.parametrize(
    "define",
    [
        "@torch.library.custom_op('{0}::f', mutates_args=())\n"
        "def f(x: torch.Tensor) -> torch.Tensor:\n    return x * {1}",
        "NAME = '{0}'\nlibrary = torch.library.Library(NAME, 'DEF')\n"
        "library.define('f(Tensor x) -> Tensor')\n"
        "library.impl('f', lambda x: x * {1}, 'CompositeExplicitAutograd')",
    ],
)
def test_each_version_runs_its_own_custom_operator(tmp_path, define):
    own = FunctionJudge(tmp_path, "x + x", {"x": "float32 n"}, "float32 n", [{"axes": {"n": 99}}])
    name = f"judging{len(define)}"
    call = f"torch.ops.{name}.f(x)"
    own.load(own.source(call, define.format(name, 2)), "incumbent")
    assert own.fault(call, define.format(name, 2.0)) is None
    assert "what rounding explains" in own.fault(call, define.format(name, 3))
    assert own.server.answer("time incumbent 0")["seconds"] > 0


def test_replacing_one_of_pytorchs_own_kernels_is_caught(server, tmp_path):
    text = "torch.mine = torch.library.Library('aten', 'IMPL')\ntorch.mine.impl('i0', id, 'CPU')"
    try:
        with pytest.raises(BrokenRule, match="replaces aten::i0"):
            load(server, tmp_path / "module", text)
    finally:
        vars(torch).pop("mine")._destroy()


def test_a_norms_weight_and_bias_cannot_be_left_out(judge):
    plain, init = "F.layer_norm(x, [256])", "self.norm = nn.LayerNorm(256)"
    judge("self.norm(x)", f"{plain} * self.norm.weight + self.norm.bias", init=init)
    for lazy in (f"{plain} * self.norm.weight", f"{plain} + self.norm.bias"):
        with pytest.raises(WrongResult, match="what rounding explains"):
            judge("self.norm(x)", lazy, init=init)
