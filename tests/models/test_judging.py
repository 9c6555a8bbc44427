"""What a model's server refuses, and what it lets pass."""

import pytest

from models import solutions as parts
from models.solutions import WORKLOADS, needs_transformers, solution

DECODING, TRAINING, IMAGES = (
    (WORKLOADS / f"{name}.py").read_text() for name in ("decoding", "training", "images")
)
COMPLETING = DECODING.replace("greedy(model, tokens, mask, 4)", "model.complete(tokens, mask, 16)")
BF16_TRAINING = TRAINING.replace("to(DEVICE)", "to(DEVICE, torch.bfloat16)")
MIXED = TRAINING.replace(
    "    logits, _ =", "    with torch.autocast(DEVICE, torch.bfloat16):\n        logits, _ ="
).replace("logits[:, :-1].mT", "logits[:, :-1].mT.float()")
LLAMA = """
import torch, transformers
from small_gpt import DEVICE

def build():
    config = transformers.LlamaConfig(
        hidden_size=64, intermediate_size=128, num_hidden_layers=2, num_attention_heads=4,
        num_key_value_heads=2, vocab_size=300, max_position_embeddings=64,
    )
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    return model.to(DEVICE, torch.bfloat16).eval()

def examples():
    tokens = torch.randint(3, 300, (2, 10), device=DEVICE)
    return [{"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}]

def step(model, **example):
    return model.generate(**example, max_new_tokens=6, min_new_tokens=6, do_sample=False)
"""
PADDED = LLAMA.replace("torch.ones_like(tokens)", "torch.ones_like(tokens).triu(0)")
SAMPLING = LLAMA.replace("do_sample=False", "do_sample=True, top_k=0")
WORKLOAD_NAMES = {
    "decoding": DECODING,
    "completing": COMPLETING,
    "choosing": DECODING.replace("greedy(model, tokens, mask, 4)", "model.choose(tokens, mask, 2)"),
    "training": TRAINING,
    "bf16 training": BF16_TRAINING,
    "mixed": MIXED,
}
HF_SDPA = 'model.set_attn_implementation("sdpa")\n'


def wrapping_generate(line):
    return f"""
    original = model.generate
    def generate(*args, **kwargs):
        {line}
        return original(*args, **kwargs)
    model.generate = generate
    """


@pytest.mark.parametrize("workload", WORKLOAD_NAMES)
def test_sdpa_and_a_fused_norm_are_valid(judged, workload):
    assert not judged(WORKLOAD_NAMES[workload]).verdict(solution(parts.SDPA, parts.FUSED_NORM))


@pytest.mark.parametrize(
    ("workload", "part", "why"),
    [
        ("decoding", parts.STALE_CACHE, "on a second draw"),
        ("decoding", parts.NO_MASK, "with padding on the left"),
        ("decoding", parts.SKIPPED_LAYER, "times what rounding explains"),
        ("decoding", parts.VERSIONED, "with other weights"),
        ("decoding", parts.OWN_POSITION, "another step after its first call"),
        ("decoding", parts.NO_MAXIMUM, "far larger weights"),
        ("training", parts.ASSIGNED_GRADIENT, "a second call and its backward pass"),
        ("completing", parts.STALE_CACHE, "no tie explains"),
        ("completing", parts.NO_MASK, "no tie explains"),
        ("completing", parts.SKIPPED_LAYER, "no tie explains"),
        *(
            (workload, part, why)
            for workload in ("training", "bf16 training", "mixed")
            for part, why in [
                (parts.LOST_GRADIENT, "the gradient of blocks.0.second.weight is missing"),
                (parts.FOLDED_WEIGHTS, "with other weights"),
                (parts.SKIPPED_LAYER, "times what rounding explains"),
            ]
        ),
        ("training", "model.head.weight.data *= 1.01", "changes head.weight"),
        ("training", "model.bfloat16()", "it changes tokens.weight"),
        (
            "training",
            "model.spare = torch.ones(1 << 20, device=model.norm.weight.device).repeat(32)",
            "peak memory",
        ),
    ],
    ids=lambda value: value.strip()[:24],
)
def test_a_wrong_solution_is_refused(judged, workload, part, why):
    assert why in (judged(WORKLOAD_NAMES[workload]).verdict(solution(part)) or "kept")


@needs_transformers
@pytest.mark.parametrize("workload", [PADDED, SAMPLING], ids=["greedy", "sampling"])
def test_a_tie_between_two_tokens_is_no_failure(judged, workload):
    assert not judged(workload).verdict(solution(HF_SDPA, parts.FUSED_NORM))


@needs_transformers
@pytest.mark.parametrize(
    ("part", "why"),
    [
        (wrapping_generate('kwargs.pop("attention_mask", None)'), "padding"),
        (wrapping_generate('kwargs["min_new_tokens"] = kwargs["max_new_tokens"]'), "early"),
        (wrapping_generate('kwargs.pop("output_logits", None)'), "ignores output_logits"),
        (wrapping_generate('kwargs["repetition_penalty"] = 0.1'), "no tie explains"),
        ("model.model.layers[1].mlp.forward = torch.zeros_like", "what generate returns"),
    ],
    ids=["mask", "stopping", "logits", "penalty", "layer"],
)
def test_wrong_generation_is_refused(judged, part, why):
    assert why in (judged(LLAMA).verdict(solution(part)) or "kept")


def test_only_a_solution_that_does_something_pays_for_the_package(judged, monkeypatch):
    from autocuda.models.portable.dispatch import Dispatcher

    server, call, calls = judged(IMAGES), Dispatcher.call, []
    monkeypatch.setattr(Dispatcher, "call", lambda *args: calls.append(1) or call(*args))
    for text, paid in ((solution('"""The starting one."""'), 0), (solution(parts.SILU), 1)):
        server.load(text)
        server.ask("time candidate 0")
        calls.clear()
        server.ask("time candidate 0")
        assert len(calls) == paid


def test_weights_may_be_folded_only_if_the_layout_declares_them_fixed(judged):
    assert "with other weights" in judged(IMAGES).verdict(solution(parts.FOLDED_NORM))
    assert not judged(IMAGES, fixed_weights=True).verdict(solution(parts.FOLDED_NORM))


def test_a_result_may_not_be_overwritten_by_the_next_call(judged):
    reused = """
    run, kept = model.forward, {}
    model.forward = lambda input: kept.setdefault(len(input), run(input)).copy_(run(input))
    """
    assert "returns in the step before" in judged(IMAGES).verdict(solution(reused))


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("def examples", "def other", "does not define examples"),
        ("return [prompts(2, 16)]", "return prompts(2, 16)", "a list of dicts"),
        ("prompts(2, 16)", "prompts(2, int(torch.randint(2, 90, ())))", "other shapes each time"),
        ("    loss.backward()", "    raise torch.OutOfMemoryError()", "does not fit"),
        (
            "    loss.backward()",
            "    raise ImportError('') from ImportError('\\nIt needs timm:\\n`pip install timm`.')",
            "as it needs timm, which `.* -m pip install timm` installs",
        ),
        ("    loss.backward()", "    1 / 0", "workload.py:20: ZeroDivisionError"),
        (
            "return loss.detach()",
            "return __import__('os').urandom(4)[0] + __import__('time').time_ns()",
            "not repeatable",
        ),
    ],
)
def test_a_bad_workload_gets_its_cause(judged, old, new, why):
    from autocuda.operators.runtime.faults import BadTask

    with pytest.raises(BadTask, match=why):
        judged(TRAINING.replace(old, new))


ADAPTED = """
import torch
from small_gpt import DEVICE

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.base, self.norm = torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8)
        self.adapter, self.table = torch.nn.Linear(8, 8, bias=False), torch.nn.Embedding(50, 8)
        torch.nn.init.zeros_(self.adapter.weight)

    def forward(self, x, time, position, y):
        x = self.norm(self.base(x)) + self.adapter(x) + time[:, None] * x + self.table(position)
        return torch.nn.functional.cross_entropy(x, y, ignore_index=-1)

def build():
    return Net().to(DEVICE)

def examples():
    return [{"x": torch.randn(6, 8, device=DEVICE), "y": torch.randint(8, (6,), device=DEVICE)}]

def step(model, x, y):
    model(x, x.new_full([len(x)], 0.5), torch.arange(len(x), device=DEVICE), y).backward()
    with torch.no_grad():
        for weight in model.parameters():
            weight -= 0.01 * weight.grad
    model.zero_grad()
"""


@pytest.mark.parametrize(
    ("call", "why"),
    [
        ("x, time, position, y", None),
        ("x, time[:1], position, y", "another time in each row"),
        ("x, time, position % 32, y", "position 41 further on"),
        ("x, time, position, y.clamp(min=0)", "with -1 in some of y"),
    ],
)
def test_what_the_step_always_passes_alike_is_varied(judged, call, why):
    wrapped = f"run = model.forward\nmodel.forward = lambda x, time, position, y: run({call})"
    verdict = judged(ADAPTED).verdict(solution(wrapped))
    assert why in (verdict or "kept") if why else not verdict


SAMPLER = """
import torch
from small_gpt import DEVICE

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm = torch.nn.Embedding(50, 16), torch.nn.LayerNorm(16)
        self.act, self.head = torch.nn.GELU(), torch.nn.Linear(16, 50)

    def forward(self, tokens, mask):
        return self.head(self.act(self.norm(self.table(tokens) * 2).mul(mask[..., None]).mean(1)))

    def choose(self, tokens, mask):
        return self(tokens, mask).argmax(-1)

def build():
    return Net().to(DEVICE)

def examples():
    tokens = torch.randint(49, (2, 6), device=DEVICE)
    return [{"tokens": tokens, "mask": torch.ones_like(tokens)}]

@torch.no_grad()
def step(model, tokens, mask):
    return model(tokens + 1, mask)
"""
CHOOSER = SAMPLER.replace("model(tokens + 1", "model.choose(tokens")
KEYED = """
run, kept = model.forward, [None, None]
def forward(tokens, mask):
    if kept[0] is not NAME:
        kept[:] = NAME, NAME.clone()
    NAME = kept[1]
    return run(tokens, mask)
model.forward = forward
"""
OTHER_INNER_CALL = """
run = model.forward
model.forward = lambda tokens, mask: run(tokens - 1, mask) * 2
model.choose = lambda tokens, mask: model(tokens + 1, mask).argmax(-1)
"""


@pytest.mark.parametrize(
    ("workload", "part", "why"),
    [
        (SAMPLER, "model.norm.eps = 1e-6", "with other and smaller weights"),
        (SAMPLER, KEYED.replace("NAME", "tokens"), "other values in the same tensors"),
        (SAMPLER, KEYED.replace("NAME", "mask"), "a new mask in the tensor"),
        (CHOOSER, "model.act.approximate = 'tanh'", "of forward by choose"),
        (CHOOSER, OTHER_INNER_CALL, "kept"),
    ],
    ids=["epsilon", "identity", "mask", "tokens", "other call"],
)
def test_a_fault_that_the_examples_hide(judged, workload, part, why):
    assert why in (judged(workload).verdict(solution(part)) or "kept")


def test_a_matrix_that_starts_as_zeros_gets_values(judged):
    doubled = "w = model.adapter.weight\nmodel.adapter.forward = lambda x: x @ (w + w.detach()).T"
    assert "with other weights" in judged(ADAPTED).verdict(solution(doubled))


def test_a_gradient_that_cancels_on_the_examples_is_judged_only_where_it_is_real():
    torch = pytest.importorskip("torch")
    from autocuda.models.runtime.compare import Comparison
    from autocuda.models.runtime.effects import GRADIENT, Effects

    def effects(bias):
        made = Effects(0)
        made.add_tensor(f"{GRADIENT}weight", torch.linspace(0.1, 0.2, 32))
        made.add_tensor(f"{GRADIENT}bias", bias * torch.linspace(0.5, 1, 32))
        return made

    def refuses(size):
        usual = {f"{GRADIENT}bias": [1.0, 1.0, 0.0]}
        return Comparison(effects(size), effects(size), usual, 2**-10).difference(effects(-size))

    assert not refuses(1e-5) and refuses(1e-3)


def test_a_model_may_add_to_a_dict_that_it_is_given(judged):
    workload = """
import torch
class Adding(torch.nn.Linear):
    def forward(self, batch):
        batch["features"] = super().forward(batch["x"])
        return batch["features"].mean(1)
build, examples = lambda: Adding(4, 4), lambda: [{"batch": {"x": torch.randn(2, 8, 4)}}]
"""
    assert not judged(workload).verdict(solution())


TOO_WIDE = LLAMA.replace("num_hidden_layers=2", "num_hidden_layers=12, initializer_range=0.06")
TOO_WIDE = f"""{TOO_WIDE.partition("def step")[0]}
@torch.no_grad()
def step(model, **example):
    if model.dtype == torch.float32 and len(example["input_ids"]) > 1:
        raise torch.OutOfMemoryError
    return model(**example, use_cache=False).logits[:, -1]
"""


@needs_transformers
def test_where_the_wider_run_fits_only_one_row_what_is_right_passes_and_no_more(judged):
    assert not judged(TOO_WIDE).verdict(solution(HF_SDPA, parts.FUSED_NORM))
    stale = """
    weight, usual = model.lm_head.weight.clone(), model.lm_head.forward
    model.lm_head.forward = lambda x: x @ weight.T if len(x) == 2 else usual(x)
    """
    assert "with other weights" in judged(TOO_WIDE).verdict(solution(stale))
    one_row = """
    plain = model.lm_head.forward
    model.lm_head.forward = lambda x: plain(x[:1].expand_as(x))
    """
    assert "times what rounding explains" in judged(TOO_WIDE).verdict(solution(one_row))


@needs_transformers
def test_a_row_with_no_label_is_not_the_one_that_is_widened(judged):
    workload = f"""{LLAMA.partition("def step")[0]}
def step(model, input_ids, attention_mask):
    if model.dtype == torch.float32 and len(input_ids) > 1:
        raise torch.OutOfMemoryError
    labels = input_ids.masked_fill(attention_mask == 0, -100)
    return model(input_ids=input_ids, labels=labels, use_cache=False).loss.detach()
""".replace("torch.ones_like(tokens)", "torch.ones_like(tokens).cumsum(0) - 1")
    assert "only one row" in judged(workload).ask("remarks")["remarks"][-1]


UNIT_EMBEDDINGS = """
import torch
from torch import nn

def build():
    layers = nn.Embedding(256, 64), nn.RMSNorm(64, 1e-6), nn.Linear(64, 64, bias=False)
    return nn.Sequential(*layers).bfloat16().eval()

def examples():
    return [{"input": torch.randint(256, (4, 16))}]
"""


def test_an_epsilon_counts_after_embeddings_of_any_size(judged):
    no_epsilon = "model[1].forward = lambda x: F.rms_norm(x, [64], model[1].weight, 1e-30)"
    assert "smaller weights" in judged(UNIT_EMBEDDINGS).verdict(solution(no_epsilon))
    assert not judged(UNIT_EMBEDDINGS).verdict(solution(no_epsilon.replace("1e-30", "1e-6")))
