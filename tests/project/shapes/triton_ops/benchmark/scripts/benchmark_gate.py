from functools import partial

import torch
import triton.testing
from fused_ops.gate import gate
from records import record

PROVIDERS = {"fused": gate, "torch": lambda x, y: torch.sigmoid(x) * y}

if __name__ == "__main__":
    for n in (1 << 22, 1 << 24):
        x, y = torch.randn(2, n, device="cuda")
        for provider, function in PROVIDERS.items():
            ms = triton.testing.do_bench(partial(function, x, y), rep=30, return_mode="median")
            record("gate", provider, n, ms)
