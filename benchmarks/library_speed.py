"""What `run --agent none` makes of whole models, in BF16 with random weights.

Each goes from `new` to an exported package, which model_speed.py then times beside its peers.
"""

import argparse
import json
import shlex
import sys
import tempfile
from pathlib import Path
from typing import Any

from scratch import ROOT, Clone


def shape(kind: str, name: str, **sizes: object) -> dict[str, object]:
    """A config.json, where the defaults of transformers give the rest."""
    return {"model_type": kind, "architectures": [name], **sizes}


def decoder(kind: str, name: str, *sizes: int, **more: object) -> dict[str, object]:
    keys = "num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads"
    more |= zip((*keys, "num_key_value_heads", "vocab_size"), sizes, strict=True)
    return shape(kind, f"{name}ForCausalLM", **more)


LLAMA: dict[str, Any] = {"max_position_embeddings": 131072, "rms_norm_eps": 1e-5, "rope_theta": 5e5}
LLAMA |= {"bos_token_id": 128000, "eos_token_id": 128001}
TIED: dict[str, Any] = {"tie_word_embeddings": True}
GRANITE: dict[str, Any] = {"num_local_experts": 32, "num_experts_per_tok": 8, "logits_scaling": 6.0}
GRANITE |= {
    "embedding_multiplier": 12.0,
    "residual_multiplier": 0.22,
    "attention_multiplier": 2**-6,
}
LLAMA_1B = decoder("llama", "Llama", 16, 2048, 8192, 32, 8, 128256, **LLAMA, **TIED)
LLAMA_8B = decoder("llama", "Llama", 32, 4096, 14336, 32, 8, 128256, **LLAMA)
OLMO2_1B = decoder("olmo2", "Olmo2", 16, 2048, 8192, 16, 16, 100352, rope_theta=5e5)
STABLELM_1B = decoder("stablelm", "StableLm", 24, 2048, 5632, 32, 32, 100352, use_qkv_bias=True)
GRANITE_MOE = decoder("granitemoe", "GraniteMoe", 24, 1024, 512, 16, 8, 49152, **GRANITE, **TIED)
CONVNEXT_T = shape("convnext", "ConvNextForImageClassification", num_labels=1000)
SWIN_T = shape("swin", "SwinForImageClassification", num_labels=1000)
CASES = {  # the configuration or the workload, and the options of `new` and of model_speed.py
    "decode": (LLAMA_1B, "--batch 1", "--tokens 128"),
    "decode_16": (LLAMA_1B, "--batch 16", ""),
    "decode_8b": (LLAMA_8B, "--batch 1", "--tokens 128"),
    "train": (LLAMA_1B, "--task train --batch 4 --length 2048", "--curve 200"),
    "convnext": (CONVNEXT_T, "--batch 128", ""),
    "bert": (shape("bert", "BertModel"), "--batch 32 --length 512", ""),
    # These were chosen after the library was written.
    "olmo2": (OLMO2_1B, "--batch 1", "--tokens 128"),
    "stablelm": (STABLELM_1B, "--batch 1", "--tokens 128"),
    "granite_moe": (GRANITE_MOE, "--batch 1", ""),
    "modernbert": (shape("modernbert", "ModernBertModel"), "--batch 32 --length 512", ""),
    "swin": (SWIN_T, "--batch 128", ""),
    "dit": (ROOT / "benchmarks/diffusion_transformer.py", "", ""),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "case",
        nargs="*",
        help=f"{', '.join(CASES)} (default: all), or what follows `new --from`, in quotes",
    )
    parser.add_argument("--mode", action="append", default=[], help="for model_speed.py")
    given = parser.parse_args()
    for case in given.case or CASES:
        with tempfile.TemporaryDirectory(prefix="autocuda-benchmark-") as folder:
            print(f"\n{case}", flush=True)
            run_case(Path(folder), case, [f"--mode={each}" for each in given.mode])


def source_of(case: str, folder: Path) -> list[str]:
    """What follows `new --from`."""
    if case not in CASES:
        return shlex.split(case)
    model, options, _ = CASES[case]
    if isinstance(model, Path):
        return [str(model)]
    (folder / "config.json").write_text(json.dumps(model))
    return [f"hf:{folder}", "--random-weights", "--dtype=bfloat16", *options.split()]


def run_case(folder: Path, case: str, modes: list[str]) -> None:
    measuring = CASES[case][2] if case in CASES else ""
    Clone(Path.cwd(), ROOT).autocuda("new", folder / "work", "--from", *source_of(case, folder))
    work = Clone(folder / "work", ROOT)
    run, seconds = work.timed("run", "--agent", "none")
    print(f"run: {seconds:.0f} s, and {run['kept']} kept", flush=True)
    if run["kept"]:
        work.autocuda("export", folder / "out", "--package", "faster")
        script = ROOT / "benchmarks/model_speed.py"
        command = "env", f"PYTHONPATH={folder / 'out'}", sys.executable, script, "faster"
        print(work.run(*command, *modes, *measuring.split(), check=False)[0], flush=True)


if __name__ == "__main__":
    main()
