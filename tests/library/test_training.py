"""The training entry gives the original's losses and gradients, and keeps less for them."""

import copy

import pytest

from library.tiny import llama, prompts, tiny, torch
from operators.tasks import in_one_worker

pytest.importorskip("triton", reason="needs Triton")

from autocuda.library import cards  # isort: skip
from autocuda.library.fitting import Call, Unfit  # isort: skip
from autocuda.library.graphs import patterns, program  # isort: skip
from autocuda.library.training import attention, fused  # isort: skip
from autocuda.library.training.kernels import cross_entropy, gate, norm  # isort: skip

pytestmark = in_one_worker
F, nn = torch.nn.functional, torch.nn
CLASSES, WIDTH = 263, 20
KEPT = "inputs of linear layers that need not be kept"


class Net(nn.Module):
    def __init__(self, forward):
        super().__init__()
        torch.manual_seed(0)
        self.code, self.head = forward, nn.Linear(WIDTH, CLASSES)
        self.one, self.two = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH, bias=False)
        self.gain, self.bias = (nn.Parameter(torch.randn(WIDTH)) for _ in range(2))

    def forward(self, *args):
        return self.code(self, *args)


def close(got, wanted, tolerance=1e-4):
    for one, other in zip(got, wanted, strict=True):
        assert (one is None) == (other is None)
        if other is not None:
            assert (one.requires_grad, one.stride()) == (other.requires_grad, other.stride())
            size = float(other.detach().nan_to_num(0, 0, 0).abs().max()) + 1e-2
            torch.testing.assert_close(one, other, rtol=0, atol=tolerance * size, equal_nan=True)


def counted(model):
    """A copy with the entry, and what its rules found in the last recording."""
    model, found = copy.deepcopy(model), {}
    rules = program.program_of(fused.apply(fused.apply(model)), "forward").rules
    (rule,) = rules
    rules[:] = [lambda recording: found.update(rule(recording))]
    return model, found


def results(model, *args, used=slice(None), passes=1, **kwargs):
    """Outputs and gradients, from a sum that weighs each element differently."""
    torch.manual_seed(1)
    model.zero_grad()
    returned = model(*args, **kwargs)
    returned = returned.to_tuple() if isinstance(returned, dict) else returned
    outputs = [*returned] if isinstance(returned, tuple) else [returned]
    learning = [each for each in outputs[used] if each.requires_grad]
    incoming = [torch.randn(each.shape).to(each) for each in learning]
    for _ in range(passes):
        torch.autograd.backward(learning, incoming, retain_graph=True)
    return [*outputs, *(each.grad for each in model.parameters())]


def compared(plain, *args, tolerance=1e-4, **options):
    model, found = counted(plain)
    close(results(model, *args, **options), results(plain, *args, **options), tolerance)
    return found


def text(batch, length, device):
    given = prompts(batch, length, device)
    labels = given["input_ids"].masked_fill(given["attention_mask"] == 0, -100)
    return given | {"labels": labels, "use_cache": False}


def drawn(device, *shape):
    torch.manual_seed(2)
    x = torch.randn(*shape, WIDTH, device=device)
    return x, torch.randint(CLASSES, shape, device=device)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float16, 2e-2)])
def test_llama_through_its_loss_and_its_logits_twice(kernels_run, dtype, tolerance):
    model = llama(dtype=dtype, device=kernels_run, tie_word_embeddings=True).train()
    found = compared(model, **text(2, 3, kernels_run), passes=2, tolerance=tolerance)
    assert found == {
        "projections with their loss": 1,
        "attentions with repeated heads": 2,
        "rotary embeddings": 4,
        "norms": 5,
        "residuals": 4,
        "gates": 2,
        KEPT: 7,
    }


@pytest.mark.parametrize(
    ("kind", "auto", "norms"), [("gpt2", "CausalLM", 3), ("bert", "MaskedLM", 4)]
)
def test_other_layouts_with_dropout_and_a_count_of_items(kernels_run, kind, auto, norms):
    model = tiny(kind, f"AutoModelFor{auto}", device=kernels_run, num_hidden_layers=1).train()
    count = {"num_items_in_batch": torch.tensor(7)} if kind == "gpt2" else {}
    found = compared(model, **text(2, 3, kernels_run), **count, used=slice(1))
    assert (found["norms"], found["activations"], found["residuals"]) == (norms, 1, 2)
    assert found["projections with their loss"] == 1


@pytest.mark.parametrize("learnt", ["k_proj", "post_attention_layernorm", "down_proj", "lm_head"])
def test_frozen_weights(kernels_run, learnt):
    model = llama(device=kernels_run, num_hidden_layers=1).train()
    for name, weight in model.named_parameters():
        weight.requires_grad_(learnt in name)
    assert compared(model, **text(1, 2, kernels_run))["norms"] == 3


def test_autocast_with_float32_weights(kernels_run):
    model = llama(device=kernels_run, num_hidden_layers=1).train()
    with torch.autocast(kernels_run, torch.float16, cache_enabled=False):
        found = compared(model, **text(1, 3, kernels_run), tolerance=2e-2)
    assert (found["norms"], found["gates"], found["losses"]) == (3, 1, 1)


def test_the_loss_curve_with_accumulated_gradients(kernels_run):
    plain = llama(device=kernels_run, num_hidden_layers=1).train()
    batches, curves = [text(1, 3, kernels_run) for _ in range(2)], []
    for model in (counted(plain)[0], plain):
        optimizer, curve = torch.optim.AdamW(model.parameters(), 1e-2), []
        for step in range(6):
            (loss := model(**batches[step % 2]).loss).backward()
            curve.append(loss.detach())
            if step % 2:
                optimizer.step(), optimizer.zero_grad()
        curves.append(curve)
    close(*curves)


def test_a_layer_keeps_only_what_it_cannot_have_for_free(kernels_run):
    # In float32, a GPU's attention would need a copy of the keys for each head.
    (model, _), kept = counted(llama(device=kernels_run, dtype=torch.float16).train()), {}
    weights = {each.data_ptr() for each in model.parameters()}

    def note(tensor):
        if (storage := tensor.untyped_storage()).data_ptr() not in weights:
            kept[storage.data_ptr()] = storage.nbytes() // 2 // 5
        return tensor

    model(**text(1, 5, kernels_run))  # the call that is recorded keeps all
    with torch.autograd.graph.saved_tensors_hooks(note, lambda each: each):
        model(**text(1, 5, kernels_run))
    sums, attention, gate, last, logits = 2 * 48, 2 * 64 + 2 * 32, 2 * 80, 2 * 48, 150
    wide = sum(each for each in kept.values() if each > 16)
    assert wide <= 2 * (sums + attention + gate) + last + logits


entropy = F.cross_entropy
FUSED, ALONE = {"projections with their loss": 1}, {"losses": 1}


def banned(logits):
    logits[..., :200] = -torch.inf
    return logits


def rewritten(logits, labels):
    labels = labels.clone()
    labels[0] = -100
    return entropy(logits.mT, labels)


LOSSES = {
    "shifted logits": (
        lambda z, y: entropy(z[..., :-1, :].contiguous().view(-1, CLASSES), y[:, 1:].flatten()),
        FUSED,
    ),
    "each row": (lambda z, y: entropy(z[:, :-1].mT, y[:, 1:], reduction="none"), FUSED),
    "time first": (lambda z, y: entropy(z.permute(1, 2, 0), y.t(), reduction="none"), FUSED),
    "last row": (lambda z, y: entropy(z[:, -1], y[:, 0], reduction="sum") * 1024, FUSED),
    "ignored class": (lambda z, y: entropy(z.mT, y % 2, ignore_index=1), FUSED),
    "all ignored": (lambda z, y: entropy(z.mT, y * 0 - 100), FUSED),
    "large": (lambda z, y: entropy((z * 1e4).mT, y), ALONE),
    "banned": (lambda z, y: entropy((banned(z * 1) * 1).mT, y.clamp(min=200)), ALONE),
    "own labels": (lambda z, y: entropy(z.mT, z.argmin(-1)), FUSED),
    "written labels": (rewritten, FUSED),
    "written logits": (lambda z, y: entropy(banned(z).mT, y.clamp(min=200)), {}),
    "some classes": (lambda z, y: entropy(z[..., 1:].mT, y % 100), {}),
    "other axis": (lambda z, y: entropy(z.view(2, CLASSES, 3), y), {}),
    "smoothed": (lambda z, y: entropy(z.mT, y, label_smoothing=0.1), {}),
    "weighed": (lambda z, y: entropy(z.mT, y, torch.arange(CLASSES).to(z)), {}),
    "soft": (lambda z, y: entropy(z.mT, z.softmax(-1).mT), {}),
}


@pytest.mark.parametrize("name", LOSSES)
def test_losses(kernels_run, name):
    loss, found = LOSSES[name]
    model = Net(lambda m, x, y: (loss(z := m.head(x), y), z)).to(kernels_run)
    assert compared(model, *drawn(kernels_run, 2, 3), used=slice(1)) == found


def test_rows_of_several_blocks_and_programs_of_several_tiles(kernels_run, monkeypatch):
    for module, name in [
        (cross_entropy, "LOSS_BLOCK"),
        (cross_entropy, "LOSS_GRADIENT_BLOCK"),
        (norm, "NORM_GRADIENT_TILE"),
        (gate, "GATE_TILE"),
    ]:
        monkeypatch.setattr(module, name, 64)
    monkeypatch.setattr(norm, "NORM_PROGRAMS", 1)

    def forward(m, x, y):
        hidden = F.layer_norm(F.silu(m.one(x)) * m.two(x), [WIDTH], m.gain, m.bias)
        return entropy(banned(m.head(hidden) * 1)[8:] * 1, y[8:].clamp(min=200)), hidden

    assert len(compared(Net(forward).to(kernels_run), *drawn(kernels_run, 11))) == 3


@pytest.mark.parametrize("label", [-1, CLASSES, 2**40])
def test_a_label_out_of_range_is_an_error(kernels_run, label):
    if kernels_run == "cuda":
        pytest.skip("a failed assertion would end this process's use of the GPU")
    model, _ = counted(Net(lambda m, x, y: entropy(m.head(x), y)))
    x, labels = drawn(kernels_run, 1)
    model(x, labels)
    with pytest.raises(RuntimeError, match="out of range"):
        model(x, labels.fill_(label))


@pytest.mark.parametrize("kind", sorted(gate.SLOPES))
def test_each_activation_alone_and_as_a_gate_of_one_tensor_s_halves(kernels_run, kind):
    activation = patterns.ACTIVATIONS[kind]

    def forward(m, x):
        first, up = (m.one(x) * 4).chunk(2, -1)
        return activation(first) * up, m.head(activation(m.two(x) * 30))

    found = compared(Net(forward).to(kernels_run), drawn(kernels_run, 3)[0])
    assert (found["gates"], found.get("activations", 0)) == (1, kind != "relu")


def blocks(m, x):
    total = m.one(x) + x
    y = total * (total.square().mean(-1, keepdim=True) + 1e-5).rsqrt() * (1 + m.gain)
    return total * 2, y * 2, m.one(y), m.two(y), m.head(F.layer_norm(y, [WIDTH]))


@pytest.mark.parametrize("used", [slice(0, 1), slice(1, 2), slice(3, 4), slice(None)])
def test_results_that_get_no_gradient(kernels_run, used):
    found = compared(Net(blocks).to(kernels_run), drawn(kernels_run, 1)[0], used=used)
    assert found == {"norms": 2, "residuals": 1, KEPT: 2}


@pytest.mark.parametrize("batch", [1, 2])
def test_a_norm_of_transposed_heads(kernels_run, batch):
    def forward(m, x):
        heads = (m.one(x) + x).transpose(1, 2)
        return heads * (heads.square().mean(-1, keepdim=True) + 1e-5).rsqrt() * m.gain

    assert compared(Net(forward).to(kernels_run), drawn(kernels_run, batch, 3, 2)[0]) == {
        "norms": 1
    }


def test_two_norms_of_one_sum_and_a_layer_that_is_used_twice(kernels_run):
    def forward(m, x):
        for _ in range(2):
            x = x + x
            one, two = (F.layer_norm(x, [WIDTH], *each) for each in ([m.gain], [m.bias, m.gain]))
            x = x + m.one(one) + m.one(F.gelu(m.two(two)))
        return x

    found = compared(Net(forward).to(kernels_run), drawn(kernels_run)[0])
    assert (found["norms"], found["residuals"], found[KEPT]) == (4, 2, 6)


def test_a_returned_tensor_gets_its_whole_gradient(kernels_run):
    def forward(m, x):
        return (total := m.one(x) + x), (y := F.layer_norm(total, [WIDTH])), m.two(y)

    plain, (x, _) = Net(forward).to(kernels_run), drawn(kernels_run, 2)
    outputs = [model(x) for model in (counted(plain)[0], plain)]
    close(*(torch.autograd.grad(last.sin().sum(), inner) for *inner, last in outputs))


@pytest.mark.parametrize(("is_interleaved", "turned"), [(False, 8), (True, WIDTH)])
@pytest.mark.parametrize("learnt", [False, True])
def test_rotary_embeddings_with_any_tables(kernels_run, is_interleaved, turned, learnt):
    def forward(m, x, cos, sin):
        cos = cos * m.gain[:turned] if learnt else cos
        return patterns.rotated(m.one(x).transpose(1, 2), cos, sin, is_interleaved)

    tables = torch.randn(2, 3, turned, device=kernels_run)
    found = compared(Net(forward).to(kernels_run), drawn(kernels_run, 2, 3, 2)[0], *tables)
    assert found == ({} if learnt else {"rotary embeddings": 1})


@pytest.mark.parametrize(("diagonal", "found"), [(0, {"causal masks": 1}), (1, {})])
def test_a_mask_that_is_always_causal(kernels_run, diagonal, found):
    def forward(m, x):
        mask = torch.ones(3, 3, dtype=torch.bool, device=x.device).tril(diagonal)
        return F.scaled_dot_product_attention(m.one(x), m.two(x), x, mask)

    assert compared(Net(forward).to(kernels_run), drawn(kernels_run, 1, 2, 3)[0]) == found


@pytest.mark.parametrize(("length", "width", "sharing"), [(200, 64, 2), (65, 40, 1)])
def test_long_causal_attention_over_narrow_heads(kernels_run, monkeypatch, length, width, sharing):
    def forward(_, q, k, v):
        options = {"is_causal": True, "scale": 0.3, "enable_gqa": True}
        return F.scaled_dot_product_attention(q.transpose(1, 2), k, v[..., 1:], **options)

    def gradients(model, dtype):
        given = [each.to(kernels_run, dtype, copy=True).requires_grad_() for each in (q, k, v)]
        return [each.float() for each in (results(model, *given)[0], *(e.grad for e in given))]

    monkeypatch.setattr(attention, "SHORTEST_OWN", 65)
    monkeypatch.setattr(attention, "card_of", lambda _: cards.Card(90, 4))
    plain, q = Net(forward), torch.randn(2, length, 2 * sharing, width).half()
    k, v = (torch.randn(2, 2, length, each).half() for each in (width, width + 1))
    model, found = counted(plain)
    for got, wanted in zip(gradients(model, q.dtype), gradients(plain, torch.double), strict=True):
        assert (got - wanted).abs().max() < 3e-3 * wanted.abs().max()
    assert found == {"causal attentions": 1}


@pytest.mark.parametrize("kernel", ["MATH", "FLASH_ATTENTION"])
def test_grouped_heads_are_repeated_where_no_fused_kernel_is_known_to_take_them(kernel):
    def forward(m, q, x):
        k, v = (each.repeat_interleave(2, 1) for each in (m.one(x), m.two(x)))
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    with nn.attention.sdpa_kernel(getattr(nn.attention.SDPBackend, kernel)):
        found = compared(Net(forward), drawn("cpu", 1, 4, 3)[0], drawn("cpu", 1, 2, 3)[0])
    assert found == {"attentions with repeated heads": 1}


def test_a_linear_layer_may_be_a_bare_product(kernels_run):
    def forward(m, x):
        y = F.layer_norm(x + m.bias, [WIDTH], m.gain)
        return y @ m.one.weight, torch.matmul(y, m.two.weight.t())

    assert compared(Net(forward).to(kernels_run), drawn(kernels_run, 2, 3)[0])[KEPT] == 1


def test_a_second_derivative_is_an_error(kernels_run):
    model, _ = counted(Net(lambda m, x, y: entropy(m.head(x), y)).to(kernels_run))
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(model(*drawn(kernels_run, 1)), model.head.weight, create_graph=True)


def test_it_says_whether_it_fits(kernels_run):
    def fit(model, with_gradients=True, args=(), **kwargs):
        return fused.fit([Call(model, "forward", args, kwargs, with_gradients)])

    model, given = llama(device=kernels_run, num_hidden_layers=1).train(), text(1, 2, kernels_run)
    assert fit(model, **given).options == {"methods": ["forward"]}
    with pytest.raises(Unfit, match="no gradients"):
        fit(model, False, **given)
    with pytest.raises(Unfit, match="no norm"):
        fit(Net(lambda m, x: m.one(x)).to(kernels_run), args=drawn(kernels_run, 1)[:1])
    model.gradient_checkpointing_enable({"use_reentrant": False})
    model.disable_input_require_grads()
    with pytest.raises(Unfit, match=r"checkpoints|backward pass of its own"):
        fit(model, **given)


@pytest.mark.parametrize("capability", [86, 90])
def test_the_kernels_compile_once_for_a_real_width_with_wide_loads(kernels_compile, capability):
    kernels = kernels_compile(capability)
    for rows in (1, 3, 16):
        x, wide, logits = (torch.empty(rows, n, dtype=torch.bfloat16) for n in (2048, 8192, 128256))
        labels, both = torch.zeros(rows, dtype=torch.int64), {"with_output": True}
        norm.norm_backward(x, x[0], None, x, x, 1e-5, False, 0.0, **both, with_weights=True)
        gate.gate_backward(wide, wide, wide, "silu", **both)
        losses, statistics = cross_entropy.losses_of(logits, labels, -100)
        cross_entropy.logits_gradient(logits, labels, -100, statistics, losses, slice(0, 64128))
    assert len({each.hash for each in kernels}) == 4
    for each in kernels[:4]:
        assert "ld.global.v4" in each.asm["ptx"] and "st.global.b16" not in each.asm["ptx"]


def test_attention_compiles_once_for_all_lengths(kernels_compile):
    kernels = kernels_compile(90)
    for batch, length in ((4, 2048), (1, 1025)):
        q, k = (torch.empty(batch, n, length, 64, dtype=torch.bfloat16) for n in (32, 8))
        y, levels = attention.causal_attention(q, k, k, 0.125)
        attention.causal_attention_backward(q, k, k, y, levels, y, 0.125)
    assert len({each.hash for each in kernels}) == 3
    assert all("wgmma" in each.asm["ptx"] for each in kernels)


@pytest.mark.parametrize("is_cast", [False, True])
@pytest.mark.parametrize("way", ["hook", "retain_grad", "grad"])
def test_the_gradient_of_the_returned_logits_can_be_read(kernels_run, way, is_cast):
    def forward(model, x, labels):
        logits = model.head(x).float()
        return F.cross_entropy(logits, labels), logits

    def seen_by(model):
        (loss, logits), seen = model(x, labels), []
        if way == "grad":
            return torch.autograd.grad(loss, [logits, model.head.weight])
        logits.register_hook(seen.append) if way == "hook" else logits.retain_grad()
        loss.backward()
        return [*(seen or [logits.grad]), model.head.weight.grad]

    plain = Net(forward).to(kernels_run, torch.float16 if is_cast else torch.float32)
    x, labels = drawn(kernels_run, 2)[:2]
    (model, found), x = counted(plain), x.to(plain.gain)
    close(seen_by(model), seen_by(plain), 2e-3)
    assert found == {"losses" if is_cast else "projections with their loss": 1}
