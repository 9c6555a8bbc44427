"""The error that is allowed: the reference's own, or what a layout declares."""

import pytest

from operators.tasks import in_one_worker

pytest.importorskip("torch", reason="needs PyTorch")

from operators.judge import FunctionJudge, ModelJudge, on_gpu

pytestmark = in_one_worker

PRODUCT = "x @ w.T", {"x": "float32 m 128", "w": "float32 64 128"}, "float32 m 64"
TF32 = """
def tf32(x):
    bits = x.contiguous().view(torch.int32) + 4096 & -8192
    return bits.view(torch.float32).where(x.isfinite(), x)
"""
IN_TF32, IN_BF16 = "tf32(x) @ tf32(w).T", "(x.bfloat16() @ w.bfloat16().T).float()"

LLAMA = """
class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.gains = nn.Parameter(torch.ones(2, 64))
        self.qkv, self.out = nn.Linear(64, 192, False), nn.Linear(64, 64, False)
        self.gate, self.down = nn.Linear(64, 256, False), nn.Linear(128, 64, False)

    def forward(self, x):
        q, k, v = self.qkv(norm(x, self.gains[0])).unflatten(2, (3, 4, 16)).permute(2, 0, 3, 1, 4)
        x = x + self.out(attend(q, k, v).transpose(1, 2).flatten(2))
        gate, up = self.gate(norm(x, self.gains[1])).chunk(2, -1)
        return x + self.down(F.silu(gate) * up)

def norm(x, gain):
    wide = x.float()
    return gain * (wide * (wide.square().mean(-1, True) + 1e-6).rsqrt()).to(x.dtype)

def attend(q, k, v):
    mask = torch.full([q.shape[2]] * 2, torch.finfo(q.dtype).min, dtype=q.dtype, device=q.device)
    scores = q @ k.mT / 4 + mask.triu(1)
    return scores.softmax(-1, dtype=torch.float32).to(q.dtype) @ v
"""
LAYERS = """
self.layers = nn.Sequential(nn.Embedding(99, 64), *(Layer() for _ in range(4)), nn.Linear(64, 99))
self.bfloat16()
"""


def product(home, **options):
    return FunctionJudge(home, *PRODUCT, [{"axes": {"m": 32}}], **options, **on_gpu())


def test_float32_stays_float32_unless_a_lower_precision_is_declared(tmp_path):
    judge = product(tmp_path / "a")
    assert "what rounding explains" in judge.fault(IN_TF32, TF32)
    assert "what rounding explains" in judge.fault(IN_BF16)
    assert judge.fault("(w.flip(1) @ x.flip(1).T).T") is None
    judge = product(tmp_path / "b", precision="tf32")
    assert judge.fault(IN_TF32, TF32) is None
    assert "what rounding explains" in judge.fault(IN_BF16)
    assert product(tmp_path / "c", precision="bfloat16").fault(IN_BF16) is None


def test_the_tasks_own_tolerance_decides_only_where_it_is_declared(tmp_path):
    judge = product(tmp_path, tolerance="task")
    assert judge.fault(IN_TF32, TF32) is None
    assert "outside the task's tolerance" in judge.fault("x @ w.T * 1.02")


def test_a_more_exact_answer_is_valid(tmp_path):
    inputs = "torch.randn(32, 65536), torch.randn(65536, 32)"
    judge = ModelJudge(tmp_path, "x @ w", inputs, takes="x, w", **on_gpu())
    judge.load(judge.source("(x.double() @ w.double()).float()"))
    assert judge.server.answer("validate candidate") == {"ok": True}
    assert judge.server.answer("family candidate spikes") == {"ok": True}


def test_an_equally_accurate_bfloat16_llama_is_valid(tmp_path):
    task = "self.layers(x)", "torch.randint(99, (2, 24))", LAYERS
    judge = ModelJudge(tmp_path, *task, before=LLAMA, **on_gpu())
    sdpa = "\nattend = lambda *a: F.scaled_dot_product_attention(*a, is_causal=True)"
    fused = "\nnorm = lambda x, gain: F.rms_norm(x, [64], gain, 1e-6)"
    assert judge.fault(task[0], before=LLAMA + sdpa) is None
    assert judge.fault(task[0], before=LLAMA + fused) is None
    assert judge.fault(task[0], before=LLAMA.replace("/ 4", "/ 5"))


@pytest.mark.parametrize("declared", [{}, {"tolerance": "task"}])
def test_flashinfer_bench_wants_every_element_but_for_a_moe(tmp_path, declared):
    task = "x * 2", {"x": "bfloat16 n"}, "bfloat16 n", [{"workload": {"axes": {"n": 4000}}}]
    off = "y = x * 2\ny[110::111] += 0.25\nreturn y"
    assert FunctionJudge(tmp_path / "a", *task, **declared).fault(off)
    moe = FunctionJudge(tmp_path / "b", *task, {"op_type": "moe"}, **declared)
    assert (moe.fault(off) is None) == bool(declared)


def test_flashinfer_benchs_top_k_may_come_in_any_order(tmp_path):
    task = (
        "x.topk(8).indices",
        {"x": "float32 n 64"},
        "int64 n 8",
        [{"workload": {"axes": {"n": 9}}}],
    )
    judge = FunctionJudge(tmp_path, *task, {"name": "dsa_topk_indexer_f32"})
    assert judge.fault("x.argsort(1)[:, -8:]") is None
    assert "elements differ" in judge.fault("x.argsort(1)[:, -9:-1]")
