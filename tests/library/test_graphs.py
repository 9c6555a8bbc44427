"""A recording does what the call does, or is not made."""

import logging
import os
import random
from collections import Counter, deque
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from types import SimpleNamespace

import numpy
import pytest

from library.tiny import Module, llama, prompts, torch
from operators.tasks import in_one_worker

from torch.nn.attention import SDPBackend, sdpa_kernel  # isort: skip
from torch.utils.checkpoint import checkpoint  # isort: skip
from autocuda.library.fitting import Unfit  # isort: skip
from autocuda.library.graphs import program, replay  # isort: skip
from autocuda.library.graphs.recording import record  # isort: skip

pytestmark = in_one_worker
F, nn = torch.nn.functional, torch.nn
same = torch.testing.assert_close


def programmed(model):
    """Gives the list of the recordings that are made."""
    made = []
    program.program_of(model, "forward").rules.append(made.append)
    return made


@torch.no_grad()
def test_a_decoder_gives_the_same_logits_and_cache_with_and_without_padding():
    model, plain = llama(), llama()
    made = programmed(model)
    program.program_of(model, "forward").stages[0] = replay.Replays()
    for padded in (True, False, True, False):
        given = prompts(3, 7)
        given["attention_mask"] |= not padded
        got, wanted = model(**given), plain(**given)
        assert type(got) is type(wanted) and torch.equal(got.logits, wanted.logits)
        same(got.past_key_values.layers[1].keys, wanted.past_key_values.layers[1].keys)
    assert len(made) == 2


@pytest.mark.parametrize("casting", [False, True])
def test_training_gives_the_same_gradients_and_draws_the_same_dropout(casting):
    model, plain = (llama(attention_dropout=0.2).train() for _ in range(2))
    made, given = programmed(model), prompts(2, 6)
    for each in (model, plain, model, plain):
        torch.manual_seed(1)
        with torch.autocast("cpu", enabled=casting):
            loss = each(**given, labels=given["input_ids"]).loss
        loss.backward()
    same([e.grad for e in model.parameters()], [e.grad for e in plain.parameters()], rtol=0, atol=0)
    assert len(made) == 1


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x.view_as(x))
    backward = staticmethod(lambda _, gradient: -gradient)


def counts(model, x):
    model.calls += 1
    return x * model.calls


def is_caught(model, x):
    try:
        return x.view(3, -1)
    except RuntimeError:
        return x * 2


def seeds(model, x):
    torch.manual_seed(3)
    return torch.rand_like(x)


def without_cudnn(model, x):
    with torch.backends.cudnn.flags(enabled=False):
        return x + 1


SPARSE = torch.eye(4).to_sparse()
HISTORY, DEPTH = deque(maxlen=2), ContextVar("depth")
UNREPEATABLE = {
    "attribute": counts,
    "list": lambda m, x: m.seen.append(1) or x * len(m.seen),
    "buffer": lambda m, x: x + m.total.add_(1),
    "statistics": lambda m, x: F.batch_norm(x, m.total, m.total.exp(), training=True) + m.total,
    "argument": lambda m, x: x[0].mul_(2),
    "branch on a weight": lambda m, x: x if (x * m.gain).sum() > 0 else -x,
    "shape from values": lambda m, x: x * len(x[x > 0]),
    "slice by a tensor": lambda m, x: x[:, : x[0].argmax() + 1] + 1,
    "numpy": lambda m, x: torch.from_numpy(x.numpy() * 2),
    "global": lambda m, x: HISTORY.append(x) or x + HISTORY[0],
    "context": lambda m, x: x * DEPTH.set(DEPTH.get() + 1).old_value,
    "marked result": lambda m, x: setattr(y := x + 1, "unit", "metres") or y,
    "sparse": lambda m, x: SPARSE @ x,
    "switched flag": without_cudnn,
    "iterator": lambda m, x: x * next(m.counter),
    "numpy's random": lambda m, x: x * float(numpy.random.rand()),
    "environment": lambda m, x: x * len(os.environ.get("SCALE", "a")),
    "caught error": is_caught,
    "seed": seeds,
    "cuts": lambda m, x: x * len(x.tensor_split(x[0].argmax().view(1), 1)[0].T),
    "data": lambda m, x: setattr(m.total, "data", m.total + 1) or x + m.total,
    "python's random": lambda m, x: x * random.random(),
    "own backward": lambda m, x: Reversed.apply(x * m.gain),
    "checkpoint": lambda m, x: checkpoint(torch.mul, x, m.gain, use_reentrant=False),
    "tensor's hook": lambda m, x: (y := x * m.gain).register_hook(torch.neg) and y,
}


@pytest.mark.parametrize("name", UNREPEATABLE)
def test_a_call_that_a_graph_cannot_repeat_runs_its_own_code_once(name):
    @torch.inference_mode(name in ("argument", "slice by a tensor"))
    def results(is_programmed):
        torch.manual_seed(0), random.seed(0), numpy.random.seed(0), HISTORY.clear(), DEPTH.set(1)
        model, inputs = Module(UNREPEATABLE[name]), [torch.randn(4, 16) for _ in range(3)]
        made = programmed(model) if is_programmed else []
        return [model(each) for each in inputs], inputs, model.total, len(made)

    same(results(True), results(False))


@torch.no_grad()
def test_it_follows_a_private_setting_a_weight_and_a_value_that_python_reads():
    model = Module(lambda m, x, n: x[: int(n)] * m.gain * m._scale)
    model._scale, made, x = 2, programmed(model), torch.randn(4, 16)
    for scale, rows in ((2, 1), (2, 3), (2, 1), (5, 1)):
        model._scale = scale
        model.gain.data.normal_()
        same(model(x, torch.tensor(rows)), x[:rows] * model.gain * scale)
    assert len(made) == 3


@pytest.mark.parametrize("place", ["attribute", "tuple", "list", "closure"])
def test_it_tells_a_whole_number_from_an_equal_float(place):
    """With integers, the one gives integers and the other floats."""
    model, closed = Module(lambda m, x: x * m.scale * m.pair[0] * m.seen[0] * closed), 1
    model.scale, model.pair, model.seen, x = 1, (1, 2), [1], torch.arange(3)
    made = programmed(model)
    same(model(x), x)
    if place == "attribute":
        model.scale = 1.0
    elif place == "tuple":
        model.pair = 1.0, 2
    elif place == "list":
        model.seen[0] = 1.0
    else:
        closed = 1.0
    same(model(x), x.float())
    assert len(made) == 2


@dataclass(slots=True)
class Slotted:
    scale: float = 1


SCALES, LAST_LOSS, SHIFT = {"all": 1}, 0, ContextVar("shift", default=[0])  # noqa: B039


@torch.no_grad()
def test_it_follows_whatever_the_models_code_names_and_nothing_else(monkeypatch):
    class Scaled(Module):
        factor = 1

    def forward(m, x):
        own = m.factor * m.slotted.scale * m.deep.a[0]["k"] * len(m.skip) * next(iter(m.order))
        own *= SCALES["all"] * closed * getattr(m.gain, "scale", 1)
        return F.gelu(m.norm(m.times(x))) * own + SHIFT.get()[0]

    model, closed, x = Scaled(forward), 1, torch.randn(2, 16)
    model.slotted, model.deep, model.skip = Slotted(), SimpleNamespace(a=[{"k": 1}]), {1}
    model.times, model.norm = partial(torch.add, other=1), nn.LayerNorm(16, 1.0)
    model.order, made = {1: 0, 2: 0}, programmed(model)

    def close_over_another():
        nonlocal closed
        closed = 2

    changes = [
        lambda: monkeypatch.setitem(SCALES, "all", 2),
        lambda: setattr(Scaled, "factor", 2),
        lambda: setattr(model.slotted, "scale", 2),
        lambda: model.deep.a[0].update(k=2),
        lambda: model.skip.add(2),
        lambda: model.order.update({1: model.order.pop(1)}),
        lambda: model.times.keywords.update(other=x),
        lambda: monkeypatch.setattr(nn.LayerNorm, "forward", lambda _, x: x),
        close_over_another,
        lambda: SHIFT.get().insert(0, 2),
        lambda: SHIFT.set([1]),
        lambda: setattr(model.gain, "scale", 2),
        lambda: setattr(model.norm, "__class__", nn.Tanh),
        lambda: monkeypatch.setattr(F, "gelu", torch.sin),
        lambda: monkeypatch.setattr(torch, "tanh", torch.cos),
        lambda: monkeypatch.setattr(torch.backends.cudnn, "deterministic", True),
    ]
    for count, change in enumerate([int, *changes], 1):
        change()
        for loss in (1, 2):
            monkeypatch.setitem(globals(), "LAST_LOSS", loss)
            same(model(x), forward(model, x))
        assert len(made) == count
    heard = []
    with nn.modules.module.register_module_forward_hook(lambda *_: heard.append(1)):
        model(x)
    assert len(heard) == 2


@torch.no_grad()
def test_what_the_caller_can_see_is_as_it_was():
    def forward(m, given):
        try:
            y = given["x"].index_select(0, given["rows"])
        except IndexError:
            y = given["x"] * 1
        given.update({"y": y} if "y" in given else {})
        return y, y[0]

    model, x = Module(forward), torch.randn(2, 16)
    made = programmed(model)
    program.program_of(model, "forward").stages[0] = replay.Replays()
    whole, first = model({"x": x, "rows": torch.tensor([1])})
    same(whole.zero_()[0], first)
    same(model({"x": x, "rows": torch.tensor([5])})[0], x)
    assert model(given := {"x": x, "rows": torch.tensor([1]), "y": None})[0] is given["y"]
    batched = torch.vmap(lambda each: model({"x": each, "rows": torch.tensor([1])})[1])
    same(batched(x[None]), x[1:])
    assert len(made) == 1


@torch.no_grad()
def test_a_write_that_a_view_can_see_stays_and_a_result_is_never_shared():
    def forward(model, x):
        y, hidden = x + 1, x * 2
        row = y[0]
        y += 1
        hidden += row
        return hidden, torch.zeros(2)

    model, x = Module(forward), torch.randn(3, 16)
    made = programmed(model)
    model(x)[1].add_(1)
    same(model(x), forward(model, x))
    assert sum(bool(each.meta.get("writes")) for each in made[0].graph.nodes) == 1


@torch.no_grad()
@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_an_encoder_gives_zeros_for_padding_as_it_does_unrecorded():
    layer = nn.TransformerEncoderLayer(16, 2, 16, batch_first=True)
    model, x = nn.TransformerEncoder(layer, 1, mask_check=False).eval(), torch.randn(2, 3, 16)
    plain, made = model.forward, programmed(model)
    for mask in (None, *[torch.arange(3) > torch.tensor([[0], [2]])] * 3):
        same(model(x, src_key_padding_mask=mask), plain(x, src_key_padding_mask=mask))
    assert len(made) == 1


@torch.no_grad()
def test_attention_keeps_the_backend_that_the_model_asks_for():
    def forward(m, q):
        with sdpa_kernel(SDPBackend.MATH):
            return F.scaled_dot_product_attention(q, q, q)

    model, q = Module(forward), torch.randn(1, 2, 64, 16)
    made = programmed(model)
    assert not torch.equal(forward(model, q), F.scaled_dot_product_attention(q, q, q))
    assert torch.equal(model(q), forward(model, q)) and len(made) == 1


@torch.no_grad()
def test_no_message_is_lost_and_one_that_comes_once_costs_no_recording(caplog):
    logger = logging.getLogger("a.model")
    warn_once = cache(logger.warning)
    model = Module(lambda m, x: warn_once("slow") or logger.info("a call") or x + 1)
    made = programmed(model)
    for level, lines, recordings in (("WARNING", 1, 1), ("INFO", 4, 1), ("WARNING", 4, 2)):
        caplog.set_level(level, logger.name)
        for _ in range(3):
            same(model(MEAN), MEAN + 1)
        assert (len(caplog.records), len(made)) == (lines, recordings)


@torch.no_grad()
def test_a_recording_that_is_dropped_makes_room_for_another_graph(monkeypatch):
    captures, model = [], Module(lambda m, x: x * m.scale)
    monkeypatch.setattr(replay, "MOST_HELD", 2 * MEAN.nbytes)
    monkeypatch.setattr(replay, "captured", lambda work, _: captures.append(1) or work)
    program.program_of(model, "forward").stages[0] = replay.Replays()
    for model.scale in (2, 3):
        same(model(MEAN), MEAN * model.scale)
        same(model(MEAN[None]), MEAN[None] * model.scale)
    assert len(captures) == 2


def test_a_shape_that_comes_once_is_not_recorded_for_ever(monkeypatch):
    monkeypatch.setattr(program, "FREE_RECORDINGS", 2)
    model = Module(lambda m, x: x + 1)
    made = programmed(model)
    with torch.inference_mode():
        for rows in (1, 2, 3, 4, *[5] * program.RECURS):
            same(model(torch.zeros(rows)), torch.ones(rows))
    assert [len(each.inputs[0].meta["val"]) for each in made] == [1, 2, 5]


MEAN = torch.ones(1)


def test_an_object_is_refused_and_an_inner_hook_only_while_it_is_there():
    model = Module(lambda m, x, cache=None: x)
    with pytest.raises(Unfit, match="Counter"):
        record(model, model.forward, [torch.ones(1), Counter()], {})
    model = nn.Sequential(Module(lambda m, x: x - MEAN))
    made, heard = programmed(model), []
    model.register_forward_hook(lambda *_: heard.append("outer"))
    with model[0].register_forward_hook(lambda *_: heard.append("inner")):
        model(MEAN + 1)
    same(model(MEAN + 1), torch.ones(1))
    assert heard == ["inner", "outer", "outer"] and len(made) == 1
