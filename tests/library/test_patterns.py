"""A model's parts are known by what they compute."""

import numpy
import pytest

from library.tiny import Module, prompts, tiny, torch
from operators.tasks import in_one_worker

from autocuda.library.graphs import patterns  # isort: skip
from autocuda.library.graphs.recording import record  # isort: skip

pytestmark = in_one_worker
F = torch.nn.functional


def last_node(forward, *inputs):
    model = Module(forward)
    with torch.no_grad():
        return record(model, model.forward, inputs or [torch.randn(2, 5, 16)], {}).outputs[0]


def squares(x, axis=-1):
    return (x * x).mean(axis, keepdim=True)


@pytest.mark.parametrize(
    ("forward", "found"),
    [
        (lambda m, x: F.rms_norm(x, [16], m.gain, 1e-6), (1e-6, False, 0, False)),
        (lambda m, x: x / (squares(x) + 1e-5).sqrt() * (1 + m.gain), (1e-5, False, 1, False)),
        (lambda m, x: m.bias + F.layer_norm(x, [16]) * m.gain, (1e-5, True, 0, True)),
        (lambda m, x: x / (squares(x).sqrt() + 1e-5) * m.gain, None),
        (lambda m, x: x * (squares(x, 1) + 1e-5).rsqrt() * m.gain, None),
        (lambda m, x: x * (squares(x).clamp(max=1e4) + 1e-5).rsqrt(), None),
        (lambda m, x: x / (x.var(-1, keepdim=True) + 1e-5).sqrt(), None),
        (lambda m, x: F.layer_norm(x, [5, 16]), None),
        (lambda m, x: x * (squares(x).detach() + 1e-5).rsqrt(), None),
    ],
)
def test_a_norm_is_known_by_what_it_computes(forward, found):
    norm = patterns.as_norm(last_node(forward))
    assert found == (norm and (norm.eps, norm.is_centred, norm.offset, bool(norm.bias)))


@pytest.mark.parametrize(
    ("forward", "kind"),
    [
        (lambda m, x: x * 0.5 * (1 + torch.erf(x / numpy.sqrt(2))), "gelu"),
        (lambda m, x: 0.5 * x * (1 + torch.tanh(0.79788456 * (x + 0.044715 * x**3))), "gelu_tanh"),
        (lambda m, x: x / (1 + (-x).exp()), "silu"),
        (lambda m, x: x.relu().square(), "relu_squared"),
        (lambda m, x: x * (1.01 * x).sigmoid(), None),
        (lambda m, x: F.relu6(x), None),
        (lambda m, x: x.relu() + 1e-8, None),
        (lambda m, x: x.relu().bfloat16().float(), None),
    ],
)
def test_and_so_is_an_activation(forward, kind):
    found = patterns.as_activation(last_node(forward))
    assert kind == (found and found.kind)


@pytest.mark.parametrize(
    ("kind", "settings", "norms", "gates"),
    [
        ("llama", {"num_key_value_heads": 2}, 5, 2),
        ("gemma3_text", {"num_key_value_heads": 1, "head_dim": 16}, 13, 2),
        ("gpt_neox", {"rotary_pct": 0.5}, 5, 0),
        ("cohere", {"num_key_value_heads": 2}, 3, 2),
    ],
)
@torch.no_grad()
def test_the_parts_of_real_models_are_found(kind, settings, norms, gates):
    model = tiny(kind, dtype=torch.bfloat16, **settings)
    nodes = record(model, model.forward, [], prompts(2, 5)).graph.nodes

    def sources(find, part):
        return {getattr(each, part) for each in map(find, nodes) if each}

    attentions = [each for each in map(patterns.as_attention, nodes) if each]
    assert len({each.gain for each in map(patterns.as_norm, nodes) if each} - {None}) == norms
    assert len(sources(patterns.as_gate, "up")) == gates
    assert all(patterns.as_rotary(each.q) for each in attentions)
    heads = settings.get("num_key_value_heads", 4)
    assert [each.k.meta["val"].shape[1] for each in attentions] == [heads, heads]
