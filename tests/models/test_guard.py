"""A solution may not change the library that the model comes from, as the reference runs it too."""

import subprocess
import sys

from models.solutions import needs_transformers

SCRIPT = """
import os, sys, torch, transformers
from transformers import activations, cache_utils, masking_utils, modeling_utils
from autocuda.operators.runtime.guards import BrokenRule, Guard

sizes = {"hidden_size": 32, "intermediate_size": 8, "num_hidden_layers": 1, "vocab_size": 9}
model = transformers.LlamaForCausalLM(transformers.LlamaConfig(num_attention_heads=2, **sizes))
guard = Guard.of_a_model(model)
for change in sys.argv[1:]:
    if not os.fork():
        try:
            with guard.watching():
                exec(change)
            print("passed", flush=True)
        except BrokenRule as why:
            print(why, flush=True)
        finally:
            os._exit(0)
    os.wait()
"""
CHANGES = {
    "masking_utils.ALL_MASK_ATTENTION_FUNCTIONS.register('eager', print)": "FUNCTIONS['eager']",
    "modeling_utils.ALL_ATTENTION_FUNCTIONS['sdpa'] = print": "ALL_ATTENTION_FUNCTIONS['sdpa']",
    "activations.ACT2FN['silu'] = torch.nn.ReLU": "ACT2FN['silu']",
    "masking_utils.causal_mask_function = print": "causal_mask_function",
    "transformers.MaxLengthCriteria.__call__ = print": "MaxLengthCriteria.__call__",
    "cache_utils.DynamicLayer.update = print": "DynamicLayer.update",
    "torch.nn.modules.module.register_module_forward_hook(print)": "the hooks of all modules",
    "transformers.AttentionInterface.register('its_own', print)": "passed",
    "model.generate(torch.ones(1, 2).long(), max_new_tokens=2)": "passed",
}


@needs_transformers
def test_its_functions_classes_and_registries_must_stay():
    command = [sys.executable, "-c", SCRIPT, *CHANGES]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for line, wanted in zip(printed.splitlines(), CHANGES.values(), strict=True):
        assert wanted in line
