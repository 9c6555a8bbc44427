"""The entries for a forward pass give what the model gives."""

import copy

import pytest

from library.tiny import llama, prompts, tiny, torch, transformers
from operators.tasks import in_one_worker

pytest.importorskip("triton", reason="needs Triton")

from autocuda.library.fitting import Call, Unfit  # isort: skip
from autocuda.library.forward import compiled, fused, replayed  # isort: skip
from autocuda.library.graphs import replay  # isort: skip
from autocuda.library.graphs.nesting import flatten  # isort: skip
from autocuda.library.graphs.nodes import name_of  # isort: skip
from autocuda.library.graphs.program import program_of  # isort: skip

pytestmark = in_one_worker
F, nn = torch.nn.functional, torch.nn
LINEARS, CONVOLUTIONS = "linear layers with their epilogues", "convolutions with their epilogues"
PASSES = "batch norms, gates and activations"


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


class Module(nn.Module):
    def __init__(self, forward):
        super().__init__()
        torch.manual_seed(0)
        self.code, self.linear, self.conv = forward, nn.Linear(8, 8), nn.Conv2d(8, 8, 3, padding=1)
        self.gain, self.norm = nn.Parameter(torch.randn(8)), nn.BatchNorm2d(8).eval()

    def forward(self, x):
        return self.code(self, x)


def applied(entry, model, *args, name="forward", **kwargs):
    fit = entry.fit([Call(model, name, args, kwargs, False)])
    for _ in range(2):
        entry.apply(model, **fit.options)
    return fit


def operators_of(model):
    """Gives a list that gets the names of each recording's operators."""
    names = []
    program_of(model, "forward").rules.append(
        lambda made: names.extend(map(name_of, made.graph.nodes))
    )
    return names


def assert_alike(model, plain, *args, **kwargs):
    """With the same strides, and no further from a wider run than three times the original."""

    def widened(value):
        return value.double() if value.is_floating_point() else value

    def result(version, args, kwargs):
        torch.manual_seed(1)
        return flatten(version(*args, **kwargs))[1]

    wide = [*map(widened, args)], {name: widened(each) for name, each in kwargs.items()}
    exact = result(copy.deepcopy(plain).double(), *wide)
    triples = zip(result(model, args, kwargs), result(plain, args, kwargs), exact, strict=True)
    for got, wanted, best in triples:
        assert (got.shape, got.stride(), got.dtype) == (wanted.shape, wanted.stride(), wanted.dtype)
        assert (got - best).norm() <= 3 * (wanted - best).norm() + 1e-6 * best.norm()


def images(batch, height, width):
    return {"pixel_values": torch.randn(batch, 3, height, width).half()}


def of_images(kind, **settings):
    return tiny(kind, "AutoModelForImageClassification", torch.float16, num_labels=40, **settings)


MODELS = {
    "bert": (
        lambda: tiny("bert", "AutoModelForMaskedLM", torch.float16, num_hidden_layers=1),
        lambda: prompts(3, 47),
        {"attentions under a mask": 1, LINEARS: 3, "norms": 4},
    ),
    "llama": (
        lambda: llama(dtype=torch.float16, num_hidden_layers=1),
        lambda: prompts(2, 17),
        {"attentions under a mask": 1, "rotary embeddings": 2, LINEARS: 1, "norms": 3},
    ),
    "convnext": (
        lambda: of_images("convnext", hidden_sizes=[8, 16], depths=[1, 1], num_stages=2),
        lambda: images(2, 17, 35),
        {CONVOLUTIONS: 4, LINEARS: 4, "norms": 5},
    ),
    "resnet": (
        lambda: of_images("resnet", hidden_sizes=[32, 32], depths=[1, 1], embedding_size=8),
        lambda: images(2, 37, 41),
        {CONVOLUTIONS: 9},
    ),
    "vit": (
        lambda: of_images(
            "vit", hidden_size=32, num_hidden_layers=1, num_attention_heads=2,
            intermediate_size=64, image_size=16, patch_size=4,
        ),
        lambda: images(3, 16, 16),
        {CONVOLUTIONS: 1, LINEARS: 1, "norms": 3},
    ),
    "swin": (
        lambda: of_images(
            "swin", embed_dim=16, depths=[2], num_heads=[2], window_size=4, image_size=32
        ),
        lambda: images(2, 32, 32),
        {"attentions under a mask": 2, CONVOLUTIONS: 1, LINEARS: 2, "norms": 6},
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", MODELS)
def test_a_fused_model_gives_the_same_with_weights_that_came_later(name, kernels_run, monkeypatch):
    from autocuda.library.forward.kernels import product

    card = product.card_of(torch.device(kernels_run))
    monkeypatch.setattr(product, "card_of", lambda _: type(card)(card.capability, 4))
    build, draw, found = MODELS[name]
    model = build().to(kernels_run)
    plain, given = copy.deepcopy(model), {n: e.to(kernels_run) for n, e in draw().items()}
    assert applied(fused, model, **given).found == found
    names = operators_of(model)
    model(**given)
    for one, other in zip(*(e.state_dict().values() for e in (model, plain)), strict=True):
        if one.is_floating_point():
            other.data.copy_(one.data.add_(torch.rand_like(one), alpha=0.05))
    assert_alike(model, plain, **given)
    left = {"layer_norm", "rsqrt", "gelu", "silu", "relu", "batch_norm", "conv2d", "neg"}
    assert names and not left & {*names}


def written(model, x):
    y = model.conv(x) * 2
    y.flatten(1)[:, 0] = 7
    return y


def shared(model, x):
    y = model.linear(x)
    return F.gelu(y), y


def summed(model, x):
    total = model.linear(x) + x
    return total * 2, F.layer_norm(total, [8]), F.rms_norm(total.transpose(1, 2), [8], eps=1e-6)


def gated(model, x):
    gate, up = x.flatten(1, 2).chunk(2, -1)
    return F.silu(gate) * up


def norms_twice(model, x):
    return F.relu6(model.norm(model.norm(x.exp())) + x)


CASES = {
    "a view": (lambda m, x: m.conv(x).relu().view(2, -1), {CONVOLUTIONS: 1}),
    "a view as bytes": (lambda m, x: m.conv(x).view(torch.int32).view(x.dtype), {CONVOLUTIONS: 1}),
    "parts": (lambda m, x: m.conv(x)[:1, 1:, :1].expand(3, -1, 2, -1).chunk(2), {CONVOLUTIONS: 1}),
    "a write": (written, {CONVOLUTIONS: 1}),
    "random numbers": (lambda m, x: F.dropout(m.conv(x)), {CONVOLUTIONS: 1}),
    "a scale along another axis": (lambda m, x: m.conv(x) * m.gain + x, {CONVOLUTIONS: 1}),
    "a weighted sum": (lambda m, x: m.conv(x).add(x, alpha=2), {CONVOLUTIONS: 1}),
    "a square": (lambda m, x: (y := m.conv(x).relu()) * y + y, {CONVOLUTIONS: 1}),
    "a residual that is transposed": (
        lambda m, x: F.hardswish((m.linear(x) * m.gain).permute(0, 3, 1, 2) + x),
        {LINEARS: 1},
    ),
    "a bare product": (lambda m, x: F.gelu(x @ m.linear.weight.T), {LINEARS: 1}),
    "a product of two inputs": (lambda m, x: F.gelu(x @ x.mT), {}),
    "a norm along another axis": (lambda m, x: m.norm(m.linear(x)), {PASSES: 1}),
    "two batch norms": (norms_twice, {PASSES: 2}),
    "a gate of halves": (gated, {PASSES: 1}),
    "a sum with other uses": (summed, {"norms": 2}),
    "a product with other uses": (shared, {}),
    "a batch's own statistics": (lambda m, x: F.batch_norm(x, None, None, training=True), {}),
    "another threshold": (lambda m, x: F.hardtanh(m.linear(x), 0, 5), {}),
    "a look at the storage": (lambda m, x: m.conv(x).as_strided([9], [3]), {}),
}


@pytest.mark.parametrize("name", CASES)
def test_only_what_computes_the_same_is_fused(name, kernels_run, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)  # which depends on the layout
    forward, found = CASES[name]
    model = Module(forward).to(kernels_run)
    plain, x = copy.deepcopy(model), torch.randn(2, 8, 8, 8, device=kernels_run)
    if found:
        assert applied(fused, model, x).found == found
        program_of(model, "forward").stages.clear()  # a graph would give dense copies
        assert_alike(model, plain, x)
    else:
        with pytest.raises(Unfit, match="no norm"):
            applied(fused, model, x)


@pytest.mark.parametrize("writes_late", [False, True])
def test_attention_reads_a_cache_unless_that_changed_after_its_copy(writes_late, kernels_run):
    def forward(model, x):
        cache = x[:, :1] * 0
        cache[:, :, :9] = x[:, 1:, :9]
        keys = cache.repeat_interleave(2, 1)
        if writes_late:
            cache[:, :, 0] = 5
        return F.scaled_dot_product_attention(x, keys, keys, x[0, 0] > -1)

    model, x = fused.apply(Module(forward)), torch.randn(1, 2, 16, 16, device=kernels_run).half()
    names = operators_of(model)
    torch.testing.assert_close(model(x), forward(model, x), atol=5e-3, rtol=5e-3)
    assert ("masked_attention" in names) != writes_late


def test_a_call_that_needs_gradients_keeps_them(kernels_run):
    model = Module(lambda m, x: F.layer_norm(m.linear(x).relu(), [8]) * x).to(kernels_run)
    x = torch.randn(4, 8, device=kernels_run)
    with pytest.raises(Unfit, match="trains"):
        fused.fit([Call(model, "forward", (x,), {}, True)])
    applied(fused, model, x)
    with torch.enable_grad():
        model(x).sum().backward()
    assert model.linear.weight.grad.any()


def test_a_method_that_loops_over_forward_is_served_there():
    class Looping(Module):
        def generate(self, x):
            return self(self(x))

        def encode(self, x):
            return self(x) + 1

    model, x = Looping(lambda m, x: m.linear(x)), torch.randn(2, 8)
    wanted = model.generate(x)
    assert replayed.fit([Call(model, "encode", (x,), {}, False)]).options["methods"] == ["encode"]
    assert "forward" not in vars(model)
    assert applied(replayed, model, x, name="generate").options["methods"] == ["forward"]
    assert torch.equal(model.generate(x), wanted)
    with pytest.raises(Unfit, match="transformers"):
        applied(replayed, llama(), name="generate", **prompts(1, 3))


@pytest.mark.parametrize(("lengths", "has_room"), [([8, 8], True), ([8], False), ([4, 8], True)])
def test_a_graph_may_be_large_only_in_the_place_of_a_steps_peak(lengths, has_room, monkeypatch):
    graphs = []
    monkeypatch.setattr(replay, "captured", lambda work, _: graphs.append(work) or work)
    monkeypatch.setattr(replayed, "_has_room_for_a_graph", lambda *_: has_room)
    for module in (replay, replayed):
        monkeypatch.setattr(module, "LARGEST_TENSOR", 4500)
    model = tiny("bert", "AutoModel")
    fit = replayed.fit([Call(model, "forward", (), prompts(2, n), False) for n in lengths])
    replayed.apply(replayed.apply(model, **fit.options))  # a later entry leaves it so
    model(**prompts(2, 9))
    assert not graphs
    model(**prompts(2, 8))
    assert len(graphs) == (lengths == [8, 8])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("rows", "has_room"), [(2**19, True), (2**22, False)])
def test_a_graph_that_would_copy_too_much_has_no_room(rows, has_room):
    model, x = Module(lambda m, x: x.sin().sum()).cuda(), torch.randn(rows, 8, device="cuda")
    assert ("large" in applied(replayed, model, x).options) == has_room
    torch.testing.assert_close(model(x), x.sin().sum())


def test_large_logits_do_not_cost_the_graph(monkeypatch):
    graphs, length = [], 4
    monkeypatch.setattr(replay, "captured", lambda work, _: graphs.append(work) or work)
    monkeypatch.setattr(replayed, "LARGEST_TENSOR", 4500)
    model, plain = (tiny("bert", "AutoModelForMaskedLM") for _ in range(2))
    given = prompts(2, length)
    fit = applied(replayed, model, **given)
    assert fit.options == {"methods": ["forward"]}
    assert torch.equal(model(**given).logits, plain(**given).logits)
    assert [each.shape for each in graphs[0]()] == [(2, length, 48)]


def test_like_pieces_are_compiled_once_and_only_for_the_examples(kernels_run, monkeypatch):
    def forward(model, x):
        for _ in range(3):
            one, other = F.layer_norm(x, [8]).chunk(2, -1)
            x = torch.cat([one.sin(), other.cos()], -1) * model.gain
        return F.dropout(x)

    pieces = []
    monkeypatch.setattr(compiled, "_compile", lambda module, _: pieces.append(module) or module)
    model, x = Module(forward).to(kernels_run), torch.randn(5, 8, device=kernels_run)
    plain = copy.deepcopy(model)
    applied(compiled, model, x), applied(fused, model, x)
    assert_alike(model, plain, x[:3])
    assert not pieces
    assert_alike(model, plain, x)
    assert len(pieces) == 1 and "dropout" not in pieces[0].code


@pytest.mark.parametrize("is_gated", [False, True])
def test_a_norm_beside_other_passes_is_compiled_with_them(is_gated, kernels_run, monkeypatch):
    def forward(model, x):
        x = x + (model.linear(x).sin() if is_gated else model.linear(x))
        return model.linear(F.layer_norm(x, [8], model.gain).flatten(1)), x

    pieces = []
    monkeypatch.setattr(compiled, "_compile", lambda module, _: pieces.append(module) or module)
    model, x = Module(forward).to(kernels_run), torch.randn(5, 8, device=kernels_run)
    plain = copy.deepcopy(model)
    applied(fused, model, x), compiled.apply(model, [[[5, 8]]])
    assert_alike(model, plain, x)
    assert ["_plain_norm" in each.code for each in pieces] == ([True] if is_gated else [])


def test_a_table_that_transformers_has_cached_is_a_constant_unless_a_tensor_chose_it():
    model = tiny("dinov3_vit", "AutoModel", patch_size=4)
    plain, given = (
        copy.deepcopy(model),
        [{"pixel_values": torch.randn(2, 3, n, 8)} for n in (8, 12)],
    )
    plain(**given[0])
    applied(replayed, model, **given[0])
    names = operators_of(model)
    for each in given * 2:
        assert torch.equal(model(**each)[0], plain(**each)[0])
    assert names.count("conv2d") == 2

    def doubled(x):
        return 2 * x

    doubled.__module__ = "transformers.tables"
    cached, x = (
        transformers.pytorch_utils.compile_compatible_method_lru_cache()(doubled),
        torch.ones(8),
    )
    cached(x)
    with pytest.raises(Unfit, match="no operator made"):
        applied(replayed, Module(lambda _, x: cached(x) + 1), x)
