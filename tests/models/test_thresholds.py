"""A solution may not drop a threshold that the examples never reach."""

import pytest

from models.solutions import solution

WORKLOAD = """
import torch
from torch import nn

class Cap(nn.Module):
    def forward(self, x):
        return {}

def build():
    first = {}
    return nn.Sequential(first, nn.LayerNorm(16), nn.Linear(16, 16), Cap(), nn.Linear(16, 4))

def examples():
    return [dict(input={})]
"""
TOKENS = "nn.Embedding(50, 16)", "torch.randint(50, (4, 8))"
FLOATS = "Cap()", "torch.randn(32, 16)"


def refusal(server, family, *parts):
    from autocuda.operators.runtime.faults import WrongResult

    server.load(solution(*parts))
    try:
        server.ask(f"family candidate {family}")
    except WrongResult:
        return server.server.context
    return ""


@pytest.mark.parametrize(
    ("original", "honest", "without"),
    [
        ("x.clamp(0, 50)", "x.relu().clamp(max=50)", "x.relu()"),
        ("nn.functional.hardtanh(x, -300, 300)", "x.clamp(-300, 300)", "x.clamp(max=300)"),
        ("torch.tensor(40.).minimum(x)", "x.clamp(max=40)", "x"),
        ("torch.where(x > 60, 60, x)", "x.clamp(max=60)", "x"),
        ("(x / 9e3).tanh() * 9e3", "(x.double() / 9e3).tanh().float() * 9e3", "x"),
        ("x / x.std().clamp(min=1e-3)", "x * x.var().clamp(min=1e-6).rsqrt()", "x / x.std()"),
    ],
)
def test_weights_reach_a_threshold_behind_tokens_and_a_norm(judged, original, honest, without):
    server = judged(WORKLOAD.format(original, *TOKENS))
    assert not refusal(server, "weights", f"model[3].forward = lambda x: {honest}")
    assert "reach the" in refusal(server, "weights", f"model[3].forward = lambda x: {without}")


def test_floats_reach_a_threshold_that_no_weight_comes_before(judged):
    server = judged(WORKLOAD.format("x.clamp(max=900)", *FLOATS))
    assert not refusal(server, "values")
    assert "`clamp(900)`" in refusal(server, "values", "model[0].forward = lambda x: x")


def test_the_limit_of_a_type_is_no_threshold(judged):
    server = judged(WORKLOAD.format("x.clamp(min=torch.finfo(x.dtype).min)", *TOKENS))
    assert not server.server._source.thresholds[1]
