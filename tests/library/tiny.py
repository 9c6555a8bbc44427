"""Small models of real architectures, with weights on which a mistake shows."""

import itertools

import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")
transformers = pytest.importorskip("transformers", reason="needs transformers")

VOCABULARY = 150
_SIZES = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
_SIZES |= {"vocab_size": VOCABULARY, "intermediate_size": 80, "max_position_embeddings": 400}
_SIZES |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


def tiny(kind, auto="AutoModelForCausalLM", dtype=torch.float32, device="cpu", **settings):
    sizes = {} if "Image" in auto else _SIZES
    config = transformers.AutoConfig.for_model(kind, **sizes | settings)
    torch.manual_seed(0)
    model = getattr(transformers, auto).from_config(config, dtype=dtype).eval()
    with torch.no_grad():
        for weight in model.parameters():
            weight.add_(torch.randn_like(weight), alpha=0.1 if weight.dim() > 1 else 0.2)
    return model.to(device)


def llama(**settings):
    return tiny("llama", **{"num_key_value_heads": 2, "head_dim": 16} | settings)


def prompts(batch, length, device="cpu"):
    """Each row has more padding on its left than the one before."""
    tokens = torch.randint(3, VOCABULARY, (batch, length)).to(device)
    mask = torch.arange(length, device=device) >= torch.arange(batch, device=device)[:, None]
    return {"input_ids": tokens, "attention_mask": mask.long()}


class Module(torch.nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.code, self.calls, self.seen = forward, 0, []
        self.counter = itertools.count()
        self.gain, self.bias = (torch.nn.Parameter(torch.randn(16)) for _ in range(2))
        self.register_buffer("total", torch.zeros(16))

    def forward(self, *args, **kwargs):
        return self.code(self, *args, **kwargs)
