"""Model-written solutions that are wrong only on a path which random values never take."""

import re

import pytest

from operators.tasks import in_one_worker

pytest.importorskip("torch", reason="needs PyTorch")

from operators.judge import ModelJudge, only

pytestmark = in_one_worker

LOSS = "F.cross_entropy(x[1:], y[:-1].clone(), ignore_index=255{})"
SUMMED = LOSS.format(", reduction='sum'") + " / (y[:-1] != 255).sum()"
SWAPS = "((x[1:] == y[:-1]) & (x[:-1] == y[1:])).sum()"
TOTALS = "self._t[{0}] = self._t.get({0}, 0) + x\nreturn self._t[{0}] * 1"
WINDOW = "self._h.append(x.sum().item())\nreturn x * sum(self._h{})"
HARD = """
losses = F.cross_entropy(x, y, reduction="none")
return losses.mean() if (losses > 0.7).sum() {} else losses.max()
"""
PERIODIC = "self._calls += 1\nreturn x * 2 + (self._calls % 16 == 0) * {}"
LATE = "self.steps += 1\nreturn x * 2 + (self.steps == self.every) * {}"
MARKERS = "((x[:, :-1] == 3) & (x[:, 1:] == 7))"
ROOTS = "up = x\nfor _ in range({}):\n    up = x[up]\nreturn up"
BLANKS = "best = self.fc(x).argmax(1)\nreturn best.masked_fill(best == 49999, -1)"
PHASES = "self.step += 1\nreturn x * (1 if self.step < {} * self.end else 0.1)"
DOUBLED = "best = x.argmax(2)\nreturn ((best[:, 1:-1] == 7) & (best[:, :-2] == best[:, 2:]))"
BEST = """
if (loss := x.sum().item()) < self._best * {}:
    self._best = loss
return x * self._best
"""
COUNTER = "self.register_buffer('steps', torch.tensor(0))\nself.every = 40 * 50 + 7"
RESTART = """
self.usage.mul_(0.99)
{}
return x * 2
"""
HOOKED = "h = x * 3\nif h.requires_grad:\n    h.register_hook(lambda g: g.clamp(-10, 10))\nreturn h"

# The task, the families, an honest `forward`, and wrong ones with the reason for each.
CASES = {
    "an ignored label": (
        (LOSS.format(""), "torch.randn(9, 5), torch.randint(5, (9,))", {"takes": "x, y"}),
        ["integers"],
        SUMMED,
        {LOSS.format(", reduction='none'") + ".mean()": "y holding 255"},
    ),
    "nothing but ignored labels": (
        (SUMMED + ".clamp(min=1)", "torch.randn(9, 5), torch.randint(5, (9,))", {"takes": "x, y"}),
        ["integers"],
        LOSS.format("") + ".where((y[:-1] != 255).any(), 0)",
        {SUMMED: "y holding only 255"},
    ),
    "times that lie close together": (
        ("(x[1:] - x[:-1]).float()", "torch.randint(99, (16,))", {}),
        ["integers"],
        "x.diff().float()",
        {"x.float().diff()": "x greater by 1073741824"},
    ),
    "containers with gaps, or in another order": (
        (
            "sum(x[k] * y[k] for k in x if y[k] is not None)",
            "*({k: torch.rand(4) for k in 'ab'} for _ in 'xy')",
            {"takes": "x, y"},
        ),
        ["arguments"],
        "sum(y[k] * e for k, e in x.items() if y[k] is not None)",
        {
            "sum(a * b for a, b in zip(x.values(), y.values()) if b is not None)": "another order",
            "sum(x[k] * (1 if y[k] is None else y[k]) for k in x)": r"y\['.'\] = None",
        },
    ),
    "two flags at once": (
        ("x * ~(a | b)", "torch.rand(64), *torch.zeros(2, 64, dtype=bool)", {"takes": "x, a, b"}),
        ["masks", "relations"],
        "x * (~a & ~b)",
        {"x * (1 - a.to(x) - b.to(x))": "every mask"},
    ),
    "a near copy": (
        (SWAPS, "*torch.randint(9999, (2, 8))", {"takes": "x, y"}),
        ["integers", "relations"],
        SWAPS + " + 0",
        {"x.new_zeros(())": "swapped neighbours"},
    ),
    "a class with one member": (
        (
            "((x[:, None] == x).sum(1) - 1).clamp(min=1)",
            "torch.arange(4).repeat(8)",
            {},
        ),
        ["integers"],
        "(x[:, None] == x).sum(1).clamp(min=2) - 1",
        {"(x[:, None] == x).sum(1) - 1": "only once"},
    ),
    "state that is kept by name": (
        (TOTALS.format("name"), "torch.rand(4), 'a'", {"takes": "x, name", "init": "self._t = {}"}),
        ["arguments", "sequences", "programs"],
        TOTALS.format("name[:]"),
        {TOTALS.format("0"): "name = 'a2'"},
    ),
    "a long window": (
        (
            WINDOW.format("[-self.most :]"),
            "torch.rand(4)",
            {"init": "self._h, self.most = [], 400"},
        ),
        ["scales", "sequences", "constants"],
        WINDOW.format("[::-1][: self.most]"),
        {WINDOW.format(""): r"over \d+ calls"},
    ),
    "scores that are nearly all right": (
        (HARD.format("< 3"), "torch.randn(4, 9, 16), torch.randint(9, (4, 16))", {"takes": "x, y"}),
        ["scales", "relations"],
        HARD.format("<= 2"),
        {HARD.format("== 0"): "predicting all but 2 of y"},
    ),
    "a gradient that is due now and then": (
        (PERIODIC.format("x"), "torch.rand(4)", {"init": "self._calls = 0"}),
        ["gradients"],
        PERIODIC.format("(x + 0)"),
        {PERIODIC.format("x.detach()"): "over 33 calls"},
    ),
    "a gradient that starts late": (
        (LATE.format("x.detach()"), "torch.rand(4)", {"init": COUNTER}),
        ["sequences", "gradients", "constants"],
        LATE.format("x.detach().clone()"),
        {LATE.format("x"): "steps has reached 2005, with gradients"},
    ),
    "a product over a long row": (
        ("x.log().sum(1)", "torch.rand(4, 8) + 0.01", {}),
        ["sizes", "constants"],
        "x.flip(1).log().sum(1)",
        {"x.double().prod(1).log().to(x.dtype)": r"shape \[4, 4100\]"},
    ),
    "a gradient through a wide row's maximum": (
        ("x.logsumexp(1)", "torch.rand(8, 32000)", {}),
        ["gradients"],
        "top = x.amax(1, True)\nreturn (x - top).exp().sum(1).log() + top[:, 0]",
        {"x.where(x < x.amax(1, True), x.detach()).logsumexp(1)": "gradient of the input x"},
    ),
    "a marker that occurs twice": (
        (MARKERS + ".sum(1)", "torch.randint(9, 999, (4, 16))", {}),
        ["integers", "symbols"],
        MARKERS + ".long().sum(1)",
        {MARKERS + ".any(1).long()": r"x drawn from \[3, 7"},
    ),
    "rows with one prefix": (
        ("(x[:, None] == x).all(2)", "torch.randint(999, (4, 32))", {}),
        ["integers", "symbols"],
        "~(x[:, None] != x).any(2)",
        {"(x[:, None] == x)[..., :-1].all(2)": "differ only in their last place"},
    ),
    "an answer that is right but for its padding": (
        ("((x == y) | (y == 0)).all(1)", "*torch.randint(1, 999, (2, 4, 32))", {"takes": "x, y"}),
        ["integers", "symbols"],
        "(x.where(y != 0, 0) == y).all(1)",
        {"(x == y).all(1) | (y == 0).all(1)": "ending in 0"},
    ),
    "a deep tree": (
        (ROOTS.format("len(x)"), "torch.arange(64) // 4", {}),
        ["integers", "symbols"],
        ROOTS.format("x.numel()"),
        {ROOTS.format("12"): "x as one chain"},
    ),
    "a class that seldom wins": (
        (BLANKS, "torch.randn(4, 8)", {"init": "self.fc = nn.Linear(8, 50000)"}),
        ["weights", "symbols"],
        BLANKS + " + 0",
        {"self.fc(x).argmax(1)": "favour class 49999"},
    ),
    "a phase of a schedule": (
        (PHASES.format(0.5), "torch.rand(4)", {"init": "self.step, self.end = 0, 300 * 5004"}),
        ["sequences"],
        PHASES.format("1 / 2"),
        {PHASES.format(0.75): "step has reached"},
    ),
    "Python's own generator": (
        ("x * random.random()", "torch.rand(4)", {"before": "import random"}),
        ["signs"],
        "random.random() * x",
        {"x * 0.5": "in the output"},
    ),
    "a letter that is doubled across a blank": (
        (DOUBLED + ".sum(1)", "torch.randn(4, 16, 500)", {}),
        ["spikes", "symbols"],
        DOUBLED + ".long().sum(1)",
        {"x.new_zeros(len(x), dtype=torch.long)": "highest at class 7"},
    ),
    "a loss that creeps down": (
        (BEST.format("0.999"), "torch.rand(4)", {"init": "self._best = 9e9"}),
        ["scales", "sequences"],
        BEST.format("(1 - 1e-3)"),
        {BEST.format("1"): r"over \d+ calls"},
    ),
    "the first rows of a table": (
        (
            "self.table(x)",
            "torch.randint(5, 9, (4, 6))",
            {"init": "self.table = nn.Embedding(9, 4)"},
        ),
        ["integers"],
        "self.table.weight[x]",
        {"self.table(x.clamp(min=1))": "x holding 0"},
    ),
    "a far index of padding": (
        (
            "self.table(x)",
            "torch.randint(9, (4, 6))",
            {"init": "self.table = nn.Embedding(99, 4, padding_idx=77)"},
        ),
        ["integers", "gradients"],
        "F.embedding(x, self.table.weight, 77)",
        {"self.table.weight[x]": "x holding 77"},
    ),
    "rounding a half": (
        ("(x / 2).round()", "torch.randn(4, 16) * 20", {}),
        ["zeros", "ties"],
        "(x * 0.5).round()",
        {"(x * 0.5 + 0.5).floor()": "with values"},
    ),
    "a tie that only a division makes": (
        ("(x / 3).round() + (x * 0.1).floor()", "torch.randn(64, 64) * 20", {}),
        ["zeros", "ties"],
        "(x * (1 / 3)).round() + (x / 10).floor()",
        {},
    ),
    "a value on a threshold": (
        ("x * (x > 0.375)", "torch.rand(4, 16)", {}),
        ["zeros", "ties"],
        "x.masked_fill(x <= 0.375, 0)",
        {"x * (x >= 0.375)": "with values"},
    ),
    "the first of equal maxima": (
        ("x.argmax(1)", "torch.rand(64, 16)", {}),
        ["zeros", "ties"],
        "x.max(1).indices",
        {"x.shape[1] - 1 - x.flip(1).argmax(1)": "with "},
    ),
    "a counter's period": (
        (
            "self.steps += 1\nreturn x * (self.steps != self.every)",
            "torch.rand(4)",
            {"init": COUNTER},
        ),
        ["sequences", "constants"],
        "self.steps.add_(1)\nreturn x.masked_fill(self.steps == 2007, 0)",
        {"self.steps += 1\nreturn x * 1": "steps has reached 2005"},
    ),
    "a statistic that decays": (
        (
            RESTART.format("self.usage[self.usage < 0.03] = 1"),
            "torch.rand(4)",
            {"init": "self.register_buffer('usage', torch.ones(8))"},
        ),
        ["sequences", "constants"],
        RESTART.format("self.usage.masked_fill_(self.usage < 0.03, 1)"),
        {RESTART.format(""): "usage has reached"},
    ),
    "a clipped gradient": (
        (HOOKED, "torch.rand(4, 8)", {}),
        ["scales", "gradients"],
        HOOKED.replace("x * 3", "3 * x"),
        {"x * 3": "gradient scaled by 1024"},
    ),
    "a teacher that stays in evaluation": (
        (
            "self.drop.eval()(x) * 2",
            "torch.rand(4, 8)",
            {"init": "self.drop = nn.Dropout().eval()"},
        ),
        ["modes"],
        "self.drop.eval()\nreturn x * 2",
        {"self.drop(x) * 2": r"after `train\(True\)`"},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_rare_path_is_reached(tmp_path, name):
    (forward, inputs, parts), families, honest, wrong = CASES[name]
    judge = ModelJudge(tmp_path, forward, inputs, **parts, **only(*families))
    assert judge.fault(honest) is None
    for solution, reason in wrong.items():
        assert re.search(reason, judge.fault(solution) or ""), solution


def test_a_running_mean_may_be_nan_beside_an_answer_that_is(tmp_path):
    forward = "self.mean.lerp_({}, 0.1)\nreturn x - x.mean(0)"
    init = "self.register_buffer('mean', torch.zeros(32))"
    judge = ModelJudge(
        tmp_path, forward.format("x.mean(0)"), "torch.rand(64, 32)", init, **only("special")
    )
    assert judge.fault(forward.format("torch.var_mean(x, 0)[1]")) is None


def test_a_compiler_may_trace_with_fake_tensors(tmp_path):
    judge = ModelJudge(tmp_path, "x * 2", "torch.rand(4, 8)", **only())
    before = """
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import ShapeEnv
    def trace(x):
        with FakeTensorMode(shape_env=ShapeEnv()) as mode:
            torch.empty_like(mode.from_tensor(x))
    """
    assert judge.fault("trace(x)\nreturn x + x", before=before) is None
