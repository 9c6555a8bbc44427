"""Generation gives the tokens and the logits that transformers gives."""

import logging
from contextlib import contextmanager
from functools import cache, partial

import pytest

from binary.building import inspect
from library.tiny import VOCABULARY, llama, prompts, tiny, torch, transformers
from models.conftest import judged  # noqa: F401
from operators.tasks import in_one_worker

from autocuda.library.decode import decoder, fused, replayed  # isort: skip
from autocuda.library.decode.kernels import attention, products  # isort: skip
from autocuda.library.fitting import Call, Unfit  # isort: skip

pytestmark = in_one_worker
LOGITS = {"output_logits": True, "return_dict_in_generate": True}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def both(entry, model, given, is_served=True, **options):
    """The entry's result and the original's, from the same random numbers."""
    generate, results = entry.apply(model).generate, []
    calls = []
    serve, generate._serve = generate._serve, lambda each: calls.append(serve(each)) or calls[-1]
    for method in (generate, generate.original):
        torch.manual_seed(1)
        results.append((method(**given, **options), torch.rand(1, device=model.device)))
    del generate._serve
    assert bool(calls) == is_served and results[0][1] == results[1][1]
    return results[0][0], results[1][0]


def holds(entry, model, given, tolerance=1e-4, new=3):
    got, wanted = both(entry, model, given, max_new_tokens=new, min_new_tokens=new, **LOGITS)
    torch.testing.assert_close(got.logits, wanted.logits, atol=tolerance, rtol=tolerance)
    assert torch.equal(got.sequences, wanted.sequences)
    for one, other in zip(got.past_key_values.layers, wanted.past_key_values.layers, strict=True):
        assert one.get_seq_length() == other.get_seq_length()
        torch.testing.assert_close(one.keys[0], other.keys[0], atol=tolerance, rtol=tolerance)


def fit(entry, model, batch=1, **options):
    given = prompts(batch, 5, model.device) | {"max_new_tokens": 2} | options
    with torch.no_grad():
        return entry.fit([Call(model, "generate", (), given, False)]).found


class NoHost(torch.utils._python_dispatch.TorchDispatchMode):
    def __torch_dispatch__(self, func, _, args=(), kwargs=None):
        name = func.__name__.split(".")[0]
        assert name not in ("_local_scalar_dense", "nonzero")
        assert name != "lift_fresh" or not args[0].dim()  # a number goes with the launch
        return func(*args, **kwargs or {})


def as_in_a_capture(work):
    """A CUDA graph can hold no read of a value, and no copy from the host."""
    with NoHost():
        return work()


@pytest.fixture(scope="module")
def model():
    return llama(device=DEVICE)


@pytest.mark.parametrize(
    "options",
    [
        {"max_new_tokens": 23, "min_new_tokens": 23},
        {"max_new_tokens": 1},
        {"max_new_tokens": 30, "eos_token_id": list(range(3, 30))},
        {"max_new_tokens": 30, "eos_token_id": list(range(3, 140)), "min_new_tokens": 6},
        {"max_new_tokens": 12, "repetition_penalty": 3.0},
        {"max_new_tokens": 20, "do_sample": True, "top_p": 0.9, "temperature": 0.7, "min_p": 0.01},
        {"max_new_tokens": 30, "do_sample": True, "eos_token_id": list(range(3, 40))},
        {"max_length": 130, "eos_token_id": None},
    ],
)
def test_options_give_the_same_tokens(model, options, monkeypatch):
    if DEVICE == "cpu":
        monkeypatch.setattr(decoder, "captured", lambda work, _: partial(as_in_a_capture, work))
    torch.manual_seed(2)
    with torch.inference_mode("do_sample" in options):
        assert torch.equal(*both(replayed, model, prompts(3, 6, DEVICE), **options))


@pytest.mark.parametrize(
    "options",
    [
        {"num_beams": 2},
        {"no_repeat_ngram_size": 1},
        {"generation_config": transformers.GenerationConfig(no_repeat_ngram_size=1)},
        {"use_cache": False},
    ],
)
def test_other_options_go_to_the_original(model, options):
    given = prompts(2, 4, DEVICE)
    assert torch.equal(*both(replayed, model, given, False, max_new_tokens=3, **options))
    with pytest.raises(Unfit):
        fit(replayed, llama(), **options)


def test_padding_is_penalised_as_transformers_has_it_in_each_call(model):
    given = prompts(3, 40, DEVICE)
    for padded in ((30, 0, 5), (0, 38, 20)):
        for row, length in enumerate(padded):
            given["attention_mask"][row] = torch.arange(40) >= length
        assert torch.equal(*both(replayed, model, given, max_new_tokens=9, repetition_penalty=9.0))


def test_a_window_is_served_only_if_the_mask_has_it_too():
    given, window = prompts(2, 9, DEVICE), {"sliding_window": 4, "device": DEVICE}
    assert torch.equal(*both(replayed, llama(**window), given, False, max_new_tokens=5))
    holds(replayed, tiny("phi3", **window), given)


def test_a_prompt_that_ends_in_padding_goes_to_the_original(model):
    given = prompts(2, 5, DEVICE)
    given["attention_mask"][0, -1] = 0
    assert torch.equal(*both(replayed, model, given, False, max_new_tokens=3))


def test_it_follows_the_registry_of_attention_functions(monkeypatch):
    model, registry = llama(device=DEVICE), transformers.AttentionInterface._global_mapping
    sdpa = registry["sdpa"]
    for scale in (0.1, 2.0):
        monkeypatch.setitem(
            registry, "sdpa", lambda *a, s=scale, **k: sdpa(*a, **k | {"scaling": s})
        )
        holds(replayed, model, prompts(2, 5, DEVICE))


def test_a_message_of_the_first_step_alone_is_no_obstacle():
    model, warn_once = llama(device=DEVICE), cache(logging.getLogger("a.model").warning)
    norm = model.model.norm.forward
    model.model.norm.forward = lambda x: warn_once(len(x)) or norm(x)
    holds(replayed, model, prompts(2, 5, DEVICE))


def test_it_follows_the_weights_and_forgets_an_earlier_call():
    model = llama(device=DEVICE)
    weight = model.model.layers[0].self_attn.v_proj.weight.data
    weight.fill_(torch.nan)
    replayed.apply(model).generate(**prompts(2, 9, DEVICE), max_new_tokens=4)
    weight.normal_(0, 0.1)
    holds(replayed, model, prompts(2, 3, DEVICE))


def test_idle_decoders_hold_little(monkeypatch):
    monkeypatch.setattr(replayed, "MOST_IDLE_BYTES", 2 * 4 * 2 * 128 * 16 * 4)
    model = replayed.apply(llama(device=DEVICE))
    for batch in (1, 2, 3, 1):
        model.generate(**prompts(batch, 4, DEVICE), max_new_tokens=2)
    assert [*model.generate._decoders] == [2, 1]
    for length, capacity in ((390, 512), (130, 512), (4, 128)):
        model.generate(**prompts(1, length, DEVICE), max_new_tokens=2)
        assert model.generate._decoders[1].capacity == capacity


def test_prompts_of_many_lengths_share_a_few_recordings():
    model = tiny("gpt2", device=DEVICE, num_hidden_layers=1, max_position_embeddings=150)
    made = []
    replayed.apply(model).generate.extensions.prompt_rules.append(made.append)
    for length in (2, 31, 32, 33, 147, 130, 5, 9):
        holds(replayed, model, prompts(2, length, DEVICE))
    assert [each.inputs[0].meta["val"].shape[1] for each in made] == [32, 64, 150, 32]


def test_a_model_that_reads_its_positions_on_the_host_does_not_fit():
    model = llama(rope_parameters={"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4})
    with pytest.raises(Unfit, match="on the host"):
        fit(replayed, model)
    assert torch.equal(*both(replayed, model, prompts(1, 4), False, max_new_tokens=3))


def test_a_model_with_its_own_way_to_step_is_served_only_until_that_counts():
    model = tiny("phi3", device=DEVICE, num_hidden_layers=1, original_max_position_embeddings=8)
    for new, is_served in ((3, True), (6, False)):
        given = prompts(1, 5, DEVICE) | {"max_new_tokens": new, "min_new_tokens": new}
        assert torch.equal(*both(replayed, model, given, is_served))


ONE_LAYER = {"num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 24}
EXPERTS = {"num_local_experts": 3}
ARCHITECTURES = {
    "llama": ({"num_key_value_heads": 1, "attention_bias": True, "mlp_bias": True}, 5),
    "gemma3_text": ({"num_key_value_heads": 1, "head_dim": 16, "sliding_window": 3}, 7),
    "gpt2": ({}, 7),
    "gpt_neox": ({"rotary_pct": 0.5}, 5),
    "cohere": ({"num_key_value_heads": 2}, 5),
    "phi3": ({"num_key_value_heads": 2}, 5),
    "mixtral": ({"num_key_value_heads": 1} | EXPERTS, 7),
}


@contextmanager
def switching_experts(model):
    """As transformers 5.17 does on a GPU."""
    before = model.get_experts_implementation()
    model.set_experts_implementation("batched_mm")
    yield
    model.set_experts_implementation(before)


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_the_kernels_fit_by_what_a_model_computes(kernels_run, kind):
    settings, launches = ARCHITECTURES[kind]
    model = tiny(kind, device=kernels_run, **ONE_LAYER | settings)
    if kind == "mixtral" and kernels_run == "cpu":
        model._optimize_model_for_decode = partial(switching_experts, model)
    found = fit(fused, model, 2)
    assert (found["attention"], sum(found.values())) == (1, launches + 1), found
    holds(fused, model, prompts(2, 5, kernels_run))


def test_many_rows_and_a_long_cache_are_split_over_blocks(kernels_run, monkeypatch):
    monkeypatch.setattr(attention, "TILE_BYTES", 512)
    monkeypatch.setattr(products, "TILE_BYTES", 32)
    sizes = ONE_LAYER | {"hidden_size": 72, "num_key_value_heads": 1, "mlp_bias": True}
    model = llama(dtype=torch.float16, device=kernels_run, **sizes)
    torch.manual_seed(3)
    holds(fused, model, prompts(3, 40, kernels_run), 0.03)


def test_the_kernels_stop_rows_and_take_the_first_of_equals(kernels_run):
    model = llama(device=kernels_run, **ONE_LAYER)
    model.lm_head.weight.data[VOCABULARY // 2 :] = model.lm_head.weight.data[: VOCABULARY // 2]
    torch.manual_seed(2)
    stops = {"eos_token_id": list(range(3, 60)), "min_new_tokens": 2, "max_new_tokens": 7}
    got, wanted = both(fused, model, prompts(2, 4, kernels_run), **stops)
    assert torch.equal(got, wanted) and got.shape[1] < 11


@pytest.mark.parametrize(("capability", "batch"), [(90, 1), (90, 16), (86, 64)])
def test_a_large_layer_compiles_with_wide_loads_and_no_spills(
    kernels_compile, tmp_path, capability, batch
):
    kernels = kernels_compile(capability)
    weight, x = (torch.empty(rows, 2048, dtype=torch.bfloat16) for rows in (2048, batch))
    cache = [x.new_empty(batch, 8, 1024, 64) for _ in range(2)]
    norm = (x[0], None, 1e-5, False, 0.0) if batch == 1 else None
    new = products.products(x, [weight, weight[:512], weight[:512]], [None] * 3, norm)
    mask, angles = torch.ones(batch, 1, 1, 1024, dtype=torch.bool), x[:, :64].contiguous()
    attention.attention(new, cache, torch.tensor(5), mask, 0.1, (angles, angles, False), None)
    products.products(x, [weight, weight], [None] * 2, norm, "silu")
    products.products(x, [weight], [None], None, None, x)
    for kernel in kernels:
        (cubin := tmp_path / "kernel.cubin").write_bytes(kernel.asm["cubin"])
        assert kernel.metadata.shared <= 99 * 1024
        assert ("griddepcontrol.wait" in kernel.asm["ptx"]) == (capability == 90)
        is_wide = any(each in kernel.asm["ptx"] for each in (".v4.b32", "0x10, "))
        assert is_wide or kernel.name == "join_kernel"
        assert inspect("gate", cubin, "spill_instrs==0")


WORKLOAD = """
from library.tiny import llama, prompts, torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def build():
    return llama(dtype=torch.bfloat16, device=DEVICE, num_hidden_layers=1)


def examples():
    return [prompts(2, 6, DEVICE)]


def step(model, **example):
    return model.generate(**example, max_new_tokens=6, min_new_tokens=6, do_sample=False)
"""


def test_the_referee_finds_no_fault_in_any_family(judged, monkeypatch):  # noqa: F811
    served, serve = [], replayed.Generate._serve
    monkeypatch.setattr(replayed.Generate, "_serve", lambda *a: served.append(1) or serve(*a))
    entry = "fused" if DEVICE == "cuda" else "replayed"
    assert judged(WORKLOAD).verdict(f"from autocuda.library.decode.{entry} import apply") is None
    assert len(served) > 30
