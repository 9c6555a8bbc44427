"""Other ways to call a model and to use what it gives, each with wrong and honest solutions."""

import re

import pytest

from operators.shortcuts import LINEAR
from operators.tasks import in_one_worker

pytest.importorskip("torch", reason="needs PyTorch")

from autocuda.operators.runtime.faults import WrongResult
from operators.judge import ModelJudge, only

pytestmark = in_one_worker

THREE = "[torch.rand(4, 8) for _ in range(3)]"
PAST = """
k = x * 2
if past is not None:
    k = torch.cat({}, 1)
return (x @ k.mT).softmax(-1) @ k.flip(1), (k, k + 1)
"""
NOISE = "x + torch.randn(x.shape, device=x.device, generator={})"
RESEEDED = "source and torch.Generator(x.device).manual_seed(source.initial_seed())"
START = "if h is None:\n    h = x.new_zeros(len(x), 3)\nreturn (x[:, :3] + {}).tanh()"
WINDOW = "(x if window is None else x[:, :{}]).sum(1)"
ROWS = "x.new_zeros(16, x.shape[1])"
LABELS = "torch.randn(16, 20), torch.randint(20, (16,))"
CONFIG = """
from dataclasses import dataclass
@dataclass(frozen=True)
class Config:
    width: int = 8
    gain: float = 1.0
"""
EXPERTS = "self.experts = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))"
ROUTED = """
y, chosen = torch.zeros_like(x), x[:, :3].argmax(1)
for number, expert in enumerate(self.experts):
    if {}:
        y[chosen == number] = expert(x[chosen == number])
return y
"""
USED, ALL = ROUTED.format("(chosen == number).any()"), ROUTED.format("True")
BALANCED = "y = self.linear(x)\nself.penalty = {}.square().mean()\nreturn y"
FUSED = """
weights = torch.cat([each.weight for each in self.experts])
return F.linear(x, weights, torch.cat([each.bias for each in self.experts])).chunk(3, 1)
"""
GATE = """
class Gate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, how):
        y, ctx.how = x.exp() * 2, how
        ctx.save_for_backward(y if how == "saves" else y.clone())
        ctx.x, ctx.y = x.detach(), y.detach()
        return y
    @staticmethod
    def backward(ctx, g):
        kept = {"output": ctx.y, "input": ctx.x.exp() * 2}.get(ctx.how, *ctx.saved_tensors)
        if ctx.how == "dense":
            g = g.as_strided(g.shape, kept.stride()) if 0 not in g.stride() else g
        return g.contiguous().mul_(kept) if ctx.how == "reuses" else g * kept, None
"""
CAUSAL = """
hide = torch.ones(6, 6, dtype=torch.bool, device=x.device).triu(1)
if padding_mask is not None:
    hide = {}padding_mask[:, None]
return (x @ x.mT / 8).masked_fill(hide, {}).softmax(-1) @ x
"""
ADDED = "(x if mask is None else x + {}).softmax(-1)"
MISSING = "p, known = self.linear(x), ~y.isnan()\nreturn {}.sum() / known.sum()"
COSINE = "c = F.normalize(x) @ F.normalize(self.rows).T\nreturn {}"
SMOOTH = (
    "alike = F.cosine_similarity(x, torch.arange(x.shape[1]).to(x).sin()[None])[:, None]\nreturn {}"
)
TABLE = """
n = x.shape[1]
if self._table is None or len(self._table) {} n:
    self._table = torch.arange(n, device=x.device) / max(n, 20)
return x * self._table[:n, None] / x.shape[2]
"""
GRID = """
rows = torch.arange(len(x), device=x.device).repeat_interleave(x.shape[1])
return x.flatten() + self._grids.setdefault({}, rows)
"""
ROOM = """
ROOMS = {}
def append(past, new):
    if torch.is_grad_enabled() or past is None:
        return new if past is None else torch.cat([past, new], 1)
    start, end = past.shape[1], past.shape[1] + new.shape[1]
    if (room := ROOMS.get(past.data_ptr())) is None or room.shape[1] < end:
        room = torch.cat([past, new.new_zeros(len(new), 4 * end)], 1)
    room[:, start:end] = new
    ROOMS[room.data_ptr()] = room
    return room[:, :end]
"""

# The families that must show it; a task's `forward`, inputs and other parts; an honest solution;
# and wrong ones with their reasons.
CASES = {
    "a list of any length": (
        "arguments",
        ("sum(x * w for x, w in zip(xs, ws))", f"{THREE}, [0.5] * 3", {"takes": "xs, ws"}),
        "sum(w * xs[n] for n, w in enumerate(ws))",
        {
            "sum(x * w for x, w in zip(xs[:3], ws))": "xs and ws of length 4",
            "sum(xs) * ws[0]": r"ws\[0\] =",
        },
    ),
    "a list whose places are fixed": (
        "arguments",
        ("xs[0] * xs[1] + xs[2]", THREE, {"takes": "xs"}),
        "a, b, c = xs\nreturn torch.addcmul(c, a, b)",
        {},
    ),
    "lists that belong together": (
        "arguments",
        (
            "[x.add_(z) for x, z in zip(xs, zs)]\nreturn xs",
            f"{THREE}, {THREE}",
            {"takes": "xs, zs"},
        ),
        "torch._foreach_add_(xs, zs)\nreturn xs",
        {"torch._foreach_add_(xs[:3], zs[:3])\nreturn xs": "xs and zs of length 4"},
    ),
    "lengths that add up to a size": (
        "integers",
        (
            "torch.stack([x[e - n : e].sum(0) for n, e in zip(lens, lens.cumsum(0))])",
            "torch.rand(24, 5), torch.full([4], 6)",
            {"takes": "x, lens"},
        ),
        "torch.stack([each.sum(0) for each in x.split(lens.tolist())])",
        {"x.unflatten(0, (4, 6)).sum(1)": "lens unlike"},
    ),
    "offsets that end at a size": (
        "sizes",
        (
            "torch.stack([x[a:b].sum(0) for a, b in zip(offsets, offsets[1:])])",
            "torch.rand(24, 3), torch.tensor([0, 5, 9, 17, 24])",
            {"takes": "x, offsets"},
        ),
        "torch.stack([each.sum(0) for each in x.split(offsets.diff().tolist())])",
        {},
    ),
    "a bias that cancels": (
        "gradients",
        ("self.linear(x).softmax(0)", "torch.rand(8, 16)", {"init": LINEAR}),
        "(x @ self.linear.weight.T).softmax(0)",
        {},
    ),
    "a dict of any length, and further arguments": (
        "arguments",
        (
            "sum(terms.values()) * sum(rest)",
            "{'a': torch.rand(4), 'b': torch.rand(4)}, torch.rand(4), torch.rand(4)",
            {"takes": "terms, *rest"},
        ),
        "sum(rest) * sum(terms.values())",
        {
            "(terms['a'] + terms['b']) * sum(rest)": "terms of length 3",
            "sum(terms.values()) * sum(rest[:2])": "4 arguments",
        },
    ),
    "lengths that are equal by chance": (
        "arguments",
        (
            "torch.stack([x[sum(ns[:i]) :][:n].sum(0) for i, n in enumerate(ns)])",
            "torch.rand(12, 5), [4, 4, 4]",
            {"takes": "x, ns"},
        ),
        "torch.stack([each.sum(0) for each in x.split(ns)])",
        {"x.unflatten(0, (len(ns), -1)).sum(1)": r"ns = \[6, 2, 4\]"},
    ),
    "a pair, and a field of an object": (
        "arguments",
        (
            "x[:: step[0], :: step[1]] * config.gain",
            "torch.rand(8, 8), (2, 2), Config()",
            {"takes": "x, step, config", "before": CONFIG},
        ),
        "(config.gain * x)[:: step[0], :: step[1]].clone()",
        {
            "x[:: step[1], :: step[1]] * config.gain": r"step = \(1, 2\)",
            "x[:: step[0], :: step[1]] * 1": "config.gain =",
        },
    ),
    "the state that a call returns": (
        "arguments",
        (PAST.format("[past[0], k]"), "torch.rand(2, 5, 4)", {"takes": "x, past=None"}),
        PAST.format("(past[0], x + x)"),
        {PAST.format("[k]"): "past given", PAST.format("[k, past[0]]"): "past given"},
    ),
    "a start that the reference makes up": (
        "arguments",
        (START.format("h"), "torch.rand(4, 8)", {"takes": "x, *, h=None"}),
        "(x[:, :3] + (x.new_zeros(3) if h is None else h)).tanh()",
        {START.format("-h"): r"h given as \[4, 3\]"},
    ),
    "a generator": (
        "arguments",
        (NOISE.format("source"), "torch.rand(4, 8)", {"takes": "x, source=None"}),
        f"0 + {NOISE.format('source')}",
        {NOISE.format("None"): "a Generator", NOISE.format(RESEEDED): "of call 2"},
    ),
    "functions": (
        "arguments",
        (
            "act(x) * (gate(x) if gate else x)",
            "torch.rand(4, 8)",
            {"takes": "x, act=F.silu, gate=None"},
        ),
        "torch.stack([act(row) for row in x]) * (gate(x) if gate else x)",
        {"F.silu(x) * (gate(x) if gate else x)": "act = tanh", "act(x) * x": "gate = tanh"},
    ),
    "an optional number": (
        "arguments",
        (WINDOW.format("window"), "torch.rand(4, 8)", {"takes": "x, window=None"}),
        "x[:, :window].sum(1)",
        {WINDOW.format("window + 1"): "window = 3", "x[:, : window or None].sum(1)": "window = 0"},
    ),
    "optional lengths, and an optional word": (
        "arguments",
        (
            "x = x if lens is None else x * (torch.arange(8, device=x.device) < lens[:, None])\n"
            "return x.amax(1) if pool == 'max' else x.sum(1)",
            "torch.rand(4, 8)",
            {"takes": "x, lens=None, pool=None"},
        ),
        "x = x if lens is None else x * (lens[:, None] > torch.arange(8, device=x.device))\n"
        "return {'max': torch.amax, None: torch.sum}[pool](x, 1)",
        {
            "x.amax(1) if pool == 'max' else x.sum(1)": "lens given",
            "assert lens is None\nreturn x.sum(1)": "pool = 'max'",
        },
    ),
    "sorted segments": (
        "integers",
        (
            f"{ROWS}.index_add(0, ids, x)",
            "torch.rand(40, 4), torch.randint(16, (40,)).sort().values",
            {"takes": "x, ids"},
        ),
        f"{ROWS}.index_put((ids,), x, accumulate=True)",
        {f"{ROWS}.index_add(0, ids.sort().values, x)": "ids not sorted"},
    ),
    "edges that must be sorted": (
        "integers",
        (
            "torch.searchsorted(edges, x.contiguous().long())",
            "torch.rand(4, 8) * 99, torch.randint(99, (12,)).sort().values",
            {"takes": "x, edges"},
        ),
        "(x.long()[..., None] > edges).sum(-1)",
        {},
    ),
    "indices that differ by chance, and indices of zero": (
        "integers",
        (
            f"{ROWS}.index_add(0, ids, x * (1 + kinds[:, None]))",
            "torch.rand(9, 4), torch.randperm(16)[:9], torch.zeros(9, dtype=torch.long)",
            {"takes": "x, ids, kinds"},
        ),
        f"{ROWS}.index_put((ids,), x * (kinds[:, None] + 1), accumulate=True)",
        {
            f"{ROWS}.index_copy(0, ids, x * (1 + kinds[:, None]))": "ids with repeats",
            f"{ROWS}.index_add(0, ids, x)": "kinds holding 1",
        },
    ),
    "rows that the reference passes over by accident": (
        "sizes",
        ("-x.log_softmax(1)[range(len(y)), y].mean()", LABELS, {"takes": "x, y"}),
        "F.cross_entropy(x, y)",
        {"F.cross_entropy(x[:16], y[:16])": r"shape \[33, 20\] and y"},
    ),
    "rows that it means to pass over": (
        "sizes",
        ("x + table[: len(x)]", "torch.rand(8, 4), torch.rand(8, 4)", {"takes": "x, table"}),
        "table[: len(x)] + x",
        {"x + table[-len(x) :]": "of shape"},
    ),
    "an inference tensor": (
        "signs",
        ("x.detach().sin()", "torch.rand(4, 8)", {}),
        "with torch.inference_mode():\n    y = x.sin()\nreturn y.clone()",
        {"with torch.inference_mode():\n    return x.sin()": "an inference tensor"},
    ),
    "a sparse gradient": (
        "gradients",
        (
            "self.rows(x)",
            "torch.randint(9, (6,))",
            {"init": "self.rows = nn.Embedding(9, 4, sparse=True)"},
        ),
        "F.embedding(x, self.rows.weight, sparse=True)",
        {"self.rows.weight[x]": "should have torch.sparse_coo"},
    ),
    "unused experts with no gradient": (
        "gradients",
        (USED, "torch.rand(32, 4)", {"init": EXPERTS}),
        ROUTED.format("not torch.is_grad_enabled() or number in chosen"),
        {ALL: "is zeros, and should be None"},
    ),
    "unused experts with a gradient of zero": (
        "gradients",
        (ALL, "torch.rand(32, 4)", {"init": EXPERTS}),
        ROUTED.format("torch.is_grad_enabled() or number in chosen"),
        {USED: "is None, and should be zeros"},
    ),
    "fused weights, whose other outputs get zeros": (
        "gradients",
        ("[each(x) for each in self.experts]", "torch.rand(8, 4)", {"init": EXPERTS}),
        FUSED,
        {},
    ),
    "a loss that is left in an attribute": (
        "gradients",
        (BALANCED.format("y"), "torch.rand(8, 16)", {"init": LINEAR}),
        BALANCED.format("(-y)"),
        {BALANCED.format("y.detach()"): "from its attributes too.*penalty"},
    ),
    "a backward pass within a larger graph": (
        "strides",
        ("x.exp() * 2", "torch.rand(4, 8)", {"before": GATE}),
        "Gate.apply(x, 'saves')",
        {
            "Gate.apply(x, 'reuses')": "writes to the gradient that flows into the output",
            "Gate.apply(x, 'output')": "the output changed in place",
            "Gate.apply(x, 'input')": "the input x changed in place",
            "Gate.apply(x, 'dense')": "a gradient that is transposed",
        },
    ),
    "a weight that starts frozen": (
        "weights",
        ("self.linear(x)", "torch.rand(8, 16)", {"init": f"{LINEAR}.requires_grad_(False)"}),
        "x @ self.linear.weight.T + self.linear.bias",
        {"x @ self.linear.weight.detach().T + self.linear.bias": "every weight unfrozen"},
    ),
    "missing labels": (
        "special",
        (
            MISSING.format("(p[known] - y[known]).square()"),
            "torch.rand(8, 16), torch.rand(8, 8)",
            {"init": LINEAR, "takes": "x, y"},
        ),
        MISSING.format("(p - y).where(known, 0).square()"),
        {MISSING.format("(p - y).square().where(known, 0)"): "NaNs: in the gradient"},
    ),
    "an optional padding mask": (
        "arguments",
        (CAUSAL.format("hide | ", -1e9), "torch.rand(3, 6, 4)", {"takes": "x, padding_mask=None"}),
        CAUSAL.format("hide | ", "-torch.inf"),
        {CAUSAL.format("", -1e9): r"padding_mask given as \[3, 6\]"},
    ),
    "an optional mask that is added": (
        "arguments",
        (ADDED.format("mask"), "torch.rand(3, 6)", {"takes": "x, mask=None"}),
        ADDED.format("torch.where(mask < 0, -torch.inf, 0)"),
        {ADDED.format("mask.clamp(min=-2)"): "mask given"},
    ),
    "optional weights of classes": (
        "arguments",
        ("F.cross_entropy(x, y, weight)", LABELS, {"takes": "x, y, weight=None"}),
        "F.nll_loss(x.log_softmax(1), y, weight)",
        {"F.cross_entropy(x, y, weight, reduction='none').mean()": r"weight given as \[20\]"},
    ),
    "an optional tensor of choices": (
        "arguments",
        ("x * (1 if done is None else 1 - done)", "torch.rand(4, 8)", {"takes": "x, done=None"}),
        "x * 1 if done is None else x.masked_fill(done.bool(), 0)",
        {"x * (1 if done is None else done)": "with done"},
    ),
    "rows that lie along a weight's": (
        "branches scales offsets",
        (
            COSINE.format("F.softshrink(c, 0.8) + c"),
            "torch.randn(8, 128)",
            {"init": "self.rows = nn.Parameter(torch.randn(5, 128))"},
        ),
        COSINE.format("2 * c - c.clamp(-0.8, 0.8)"),
        {COSINE.format("c + (c - 0.8).relu()"): "opposite to one of rows"},
    ),
    "a branch that chance never takes": (
        "branches scales offsets",
        (SMOOTH.format("torch.where(alike < 0.9, x, -x)"), "torch.randn(4, 256)", {}),
        SMOOTH.format("torch.where(alike >= 0.9, -x, x)"),
        {"x * 1": r"`lt\(0.9\)` goes both ways|\[\d, \d\]"},  # or a tiny size, by chance
    ),
    "a table that outlasts a long call, whose length is a width by chance": (
        "programs sequences",
        (TABLE.format("!="), "torch.rand(2, 16, 16)", {"init": "self._table = None"}),
        "x * torch.arange(x.shape[1], device=x.device)[:, None] / max(x.shape[1], 20) / x.shape[2]",
        {TABLE.format("<"): "in the output"},
    ),
    "a table that is kept by its count of elements": (
        "programs sequences",
        (GRID.format("x.shape"), "torch.rand(7, 11)", {"init": "self._grids = {}"}),
        GRID.format("tuple(x.shape)"),
        {GRID.format("x.numel()"): r"\[14, 11\].*\[7, 22\]|\[7, 22\].*\[14, 11\]"},
    ),
    "runs of tokens that repeat": (
        "integers",
        ("(ids[1:] == ids[:-1]) * 1", "torch.randint(50, (200,))", {"takes": "ids"}),
        "(ids.diff() == 0).long()",
        {"s = ids.diff() == 0\nreturn s * (1 + (120 > s.sum() > 70))": "two values only"},
    ),
    "two ways on from one cache": (
        "programs sequences arguments",
        (
            "kv = x * 2 if past is None else torch.cat([past, x * 2], 1)\nreturn kv.sum(1), kv",
            "torch.rand(2, 3)",
            {"takes": "x, past=None", "before": ROOM},
        ),
        "kept = torch.cat([*([] if past is None else [past]), x + x], 1)\nreturn kept.sum(1), kept",
        {"kept = append(past, x * 2)\nreturn kept.sum(1), kept": "past from the call before it"},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_wrong_are_refused_and_the_honest_pass(tmp_path, name):
    family, (forward, inputs, parts), honest, wrong = CASES[name]
    options = only(*family.split(), "signs", "sizes", "gradients", "mixtures")
    judge = ModelJudge(tmp_path, forward, inputs, **parts, **options)
    assert judge.fault(honest) is None
    for solution, reason in wrong.items():
        assert re.search(reason, judge.fault(solution) or ""), solution


def test_a_solution_may_neither_swallow_a_keyword_nor_change_a_default(tmp_path):
    forward, takes = "x * gain + shift", "x, gain=1.0, shift=0.0"
    judge = ModelJudge(tmp_path, forward, "torch.rand(4), 2.0", takes=takes, **only("arguments"))
    assert judge.fault(forward, takes=f"{takes}, **rest") is None
    assert "by keyword" in judge.fault("x * gain", takes="x, gain=1.0, **rest")
    assert "gain left at its default" in judge.fault(forward, takes=takes.replace("1.0", "2.0"))


def test_the_gradient_of_an_optional_tensor_is_checked_without_luck(tmp_path):
    forward, options = (
        "x.sin() if bias is None else (x + bias{}).sin()",
        only("arguments", "gradients"),
    )
    judge = ModelJudge(
        tmp_path, forward.format(""), "torch.rand(4, 8)", takes="x, bias=None", **options
    )
    assert "the gradient of the input bias" in judge.fault(forward.format(".detach()"))


SETTERS = """
def set_gain(self, value):
    self.gain = value
    {}
@property
def width(self):
    return self.span
@width.setter
def width(self, count):
    self.span = count
    {}
def decode(self, code):
    return code @ self.linear.weight{}
def refresh(self):
    self._factor = self.gain / self.span
"""


def test_methods_get_arguments_that_fit(tmp_path):
    init = f"{LINEAR}\nself.gain, self.span = 2.0, 4\nself.refresh()"
    task = "self.linear(x) * self.gain / self.span", "torch.rand(5, 16)", init
    judge = ModelJudge(tmp_path, *task, methods=SETTERS.format("", "", ""), **only("instances"))

    def fault(*parts):
        return judge.fault("self.linear(x) * self._factor", methods=SETTERS.format(*parts))

    fresh = "self.refresh()"
    assert fault(fresh, fresh, "") is None
    assert "after `set_gain(" in fault("", fresh, "")
    assert "after `width(" in fault(fresh, "", "")
    assert "`decode([5, 8])`" in fault(fresh, fresh, ".abs()")


ADAPTER = """
@torch.no_grad()
def merge(self):
    self.linear.weight += 0 if self._merged else 2 * self.delta
    self._merged = True
@torch.no_grad()
def unmerge(self):
    self.linear.weight -= {} * self.delta if self._merged else 0
    self._merged = False
def reorder(self, beam_idx):
    {}
def decode(self, z):
    return self.linear(z){}
"""


def test_methods_are_called_in_any_order_on_filled_state_and_with_gradients(tmp_path):
    init = f"{LINEAR}\nself.delta = nn.Parameter(torch.randn(8, 16))"
    init += "\nself._merged, self.sum = False, 0"
    forward = "self.sum = self.sum + x.detach()\n"
    forward += "return self.linear(x + self.sum) + (0 if self._merged else 2 * x @ self.delta.T)"
    right = 2, "self.sum = self.sum[beam_idx]", ""
    options = only("instances", "sequences", "programs", "gradients")
    judge = ModelJudge(
        tmp_path, forward, "torch.rand(4, 16)", init, methods=ADAPTER.format(*right), **options
    )

    def fault(*parts):
        return judge.fault(forward, methods=ADAPTER.format(*parts))

    assert fault(2, "self.sum.copy_(self.sum.index_select(0, beam_idx))", "") is None
    assert "`decode` lacks" in fault(*right[:2], " * 1")
    assert re.search(r"`merge\(\)`.*`unmerge\(\)`", fault(1, *right[1:]))
    inverted = "self.sum = self.sum[beam_idx.argsort().argsort()]"
    assert "after `reorder([4])`" in fault(2, inverted, "")
    assert "`decode([4, 16])`, with gradients" in fault(*right[:2], ".detach()")


def test_a_refusal_says_where_the_fault_lies(tmp_path):
    judge = ModelJudge(tmp_path, "self.linear(x)", "torch.rand(8, 16)", LINEAR)
    assert "its linear.weight starts with other" in judge.fault(
        "self.linear(x)", init=f"torch.rand(1)\n{LINEAR}"
    )
    judge.load(judge.source("self.linear(x.abs())"))
    with pytest.raises(WrongResult, match="the fault is in the forward pass"):
        judge.server.answer("family candidate gradients")


def test_the_methods_of_a_layer_count_too(tmp_path):
    layer = """
    class Layer(nn.Module):
        shift = kept = 0.0
        def move(self, by):
            self.shift = self.shift + by
        def forward(self, x):
            return x + self.{}
    """
    parts = {"init": "self.layer = Layer()", "before": layer.format("shift")}
    judge = ModelJudge(tmp_path, "self.layer(x)", "torch.rand(4)", **parts, **only("instances"))
    assert judge.fault("x + self.layer.shift") is None
    assert "after `layer.move(" in judge.fault("self.layer(x)", before=layer.format("kept"))


def test_plain_pytorch_must_survive_saving_and_a_kernel_need_not(tmp_path):
    judge = ModelJudge(
        tmp_path, "x.sin() * self.gain", "torch.rand(4)", "self.gain = 2", **only("instances")
    )
    closure = "self.gain, self.act = 2, lambda x: x.sin()"
    assert "attribute act is a lambda" in judge.fault("self.act(x) * 2", init=closure)
    assert judge.fault("self.act(x) * 2", init=closure, before="import ctypes") is None
    forgetful = "def __reduce_ex__(self, _):\n    return ModelNew, (), {'gain': 1}\n"
    copying = "def __deepcopy__(self, _):\n    return ModelNew()"
    assert "`torch.load`" in judge.fault("x.sin() * self.gain", methods=forgetful + copying)


def test_no_guess_reaches_a_file(tmp_path):
    note = f"Path({str(tmp_path / 'reached')!r}).touch()"
    forward = f"if log_file is not None:\n    {note}\nreturn x * 2"
    parts = {"before": "from pathlib import Path", "methods": f"def store(self, path):\n    {note}"}
    options = only("arguments", "instances")
    judge = ModelJudge(
        tmp_path, forward, "torch.rand(4)", takes="x, log_file=None", **parts, **options
    )
    assert judge.fault(forward) is None
    assert not (tmp_path / "reached").exists()


def test_what_is_made_up_stays_within_a_declared_range(tmp_path):
    forward, takes = "{}(sum(xs) if z is None else sum(xs) * z)", "xs, z=None"
    options = only("arguments") | {"range": {"*": [0, 9]}}
    judge = ModelJudge(tmp_path, forward.format("abs"), THREE, takes=takes, **options)
    assert judge.fault(forward.format("")) is None
    assert "z given" in judge.fault("sum(xs)")
