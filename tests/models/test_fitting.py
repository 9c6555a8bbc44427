"""What a model's server tells the library."""

import json

from models.solutions import WORKLOADS


def structure(server):
    (question := server.home / "question.json").write_text(json.dumps({"structure": True}))
    return server.ask(f"fit {question}")["structure"]


def test_models_are_alike_whatever_their_sizes_but_not_if_they_are_built_otherwise(judged):
    def edited(old, new):
        return structure(judged((WORKLOADS / "images.py").read_text().replace(old, new)))

    assert edited("32", "8") == edited("32", "4") != edited("AvgPool", "MaxPool")


SCALING = """
import torch

class Act(torch.nn.Module):
    def forward(self, x):
        return x.clamp(0, 50) * x.shape[1] ** -0.5

def build():
    return torch.nn.Sequential(torch.nn.Linear(16, 16), Act())

def examples():
    return [{"input": torch.randn(8, 16)}]
"""


def test_models_are_alike_by_their_operators_and_constants_and_not_by_their_names(judged):
    own = structure(judged(SCALING))
    assert own == structure(judged(SCALING.replace("Act", "Other").replace("16", "24")))
    for old, new in (("50", "20"), ("clamp(0, 50)", "relu()")):
        assert own != structure(judged(SCALING.replace(old, new)))
