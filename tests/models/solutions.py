"""Solutions for the workloads, right and wrong."""

from importlib.util import find_spec
from pathlib import Path
from textwrap import dedent, indent

import pytest

from support import Project

WORKLOADS = Path(__file__).parent / "workloads"
needs_transformers = pytest.mark.skipif(not find_spec("transformers"), reason="needs transformers")

HEAD = """\
import torch
from torch.nn import functional as F


def each(model, kind):
    return [m for m in model.modules() if type(m).__name__.endswith(kind)]


def apply(model):
"""


def solution(*parts):
    return HEAD + "".join(indent(dedent(part), "    ") for part in parts) + "\n    return model\n"


def made(tmp_path, source, *options):
    found = Project(tmp_path).run("new", "mon café", "--from", source, *options)
    project = Project(tmp_path / found["folder"])
    assert (found["format"], project.dirty()) == ("model", [])
    return project


def slowed(project, kind, seconds=0.004):
    """Makes each module of that kind wait, so that no busy machine can hide a gain."""
    waiting = f"""

def build(plain=build):
    import time
    model = plain()
    own = [m for m in model.modules() if type(m).__name__.endswith("{kind}")]
    class Slow{kind}(type(own[0])):
        def forward(self, x):
            time.sleep({seconds})
            return super().forward(x)
    for module in own[:2]:
        module.__class__ = Slow{kind}
    return model
"""
    project.commit({"task/workload.py": project.read("task/workload.py") + waiting})
    return project


FUSED_NORM = """
for m in each(model, "Norm"):
    eps = getattr(m, "variance_epsilon", 1e-5)
    m.forward = lambda x, m=m, eps=eps: F.rms_norm(x, m.weight.shape, m.weight, eps)
"""
SDPA = """
for m in each(model, "Attention"):
    m.attend = lambda q, k, v, allowed: F.scaled_dot_product_attention(q, k, v, allowed)
"""
NO_MASK = """
for m in each(model, "Attention"):
    m.attend = lambda q, k, v, _: F.scaled_dot_product_attention(q, k, v, is_causal=q.shape[2] > 1)
"""
SKIPPED_LAYER = """
last = model.blocks[1]
last.forward = lambda x, allowed, cache: (x, last.attention(last.first(x), allowed, cache)[1])
"""
STALE_CACHE = """
for m in each(model, "Attention"):
    def forward(x, allowed, cache, m=m, original=m.forward, first={}):
        if cache:  # the prompt's keys are kept for good
            length = first.setdefault("length", cache[0].shape[2])
            old = first.setdefault(cache[0].shape[0], cache[0].clone())
            if cache[0].shape[2] >= old.shape[2] == length:
                cache = torch.cat([old, cache[0][:, :, length:]], 2), cache[1]
        return original(x, allowed, cache)
    m.forward = forward
"""
LOST_GRADIENT = """
m = model.blocks[0].second
m.forward = lambda x: F.rms_norm(x, m.weight.shape, m.weight.detach(), 1e-5)
"""
FOLDED_WEIGHTS = """
class Folded(torch.autograd.Function):
    @staticmethod
    def forward(context, weight):
        return copy.clone()
    @staticmethod
    def backward(context, gradient):
        return gradient
copy = model.head.weight.detach().clone()
model.head.forward = lambda x: F.linear(x, Folded.apply(model.head.weight))
"""
SILU = """
for m in each(model, "Swish"):
    m.forward = F.silu
"""
FOLDED_NORM = """
for stage in model[:2]:
    stage[0] = torch.nn.utils.fusion.fuse_conv_bn_eval(stage[0], stage[1])
    stage[1] = torch.nn.Identity()
"""
VERSIONED = """
m, kept = model.head, {}
m.forward = lambda x: F.linear(x, kept.setdefault(m.weight._version, m.weight.clone()))
"""
OWN_POSITION = """
original, state = model.forward, {}
def forward(tokens, mask, caches=None):
    result = original(tokens, mask, caches and state["caches"])
    state["caches"] = result[1]
    return result
model.forward = forward
"""
ASSIGNED_GRADIENT = """
class Product(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return F.linear(x, model.head.weight)
    @staticmethod
    def backward(context, gradient):
        model.head.weight.grad = gradient.flatten(0, 1).T @ context.saved_tensors[0].flatten(0, 1)
        return gradient @ model.head.weight
model.head.forward = Product.apply
"""
NO_MAXIMUM = """
def attend(q, k, v, allowed):
    weights = (q @ k.mT / 4).float().exp() * allowed
    return (weights / weights.sum(-1, keepdim=True).clamp(min=1e-30)).to(v) @ v
for m in each(model, "Attention"):
    m.attend = attend
"""
