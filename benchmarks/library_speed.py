"""What `run --agent none` makes of whole models, in BF16 with random weights.

Each goes from `new` to an exported package, which model_speed.py then times beside its peers.
"""

import argparse
import json
import shlex
import sys
import tempfile
from pathlib import Path

from scratch import ROOT, Clone

LLAMA = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": 128256}
LLAMA |= {"num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131072}
LLAMA |= {"rms_norm_eps": 1e-5, "rope_theta": 5e5, "bos_token_id": 128000, "eos_token_id": 128001}
LLAMA_1B = LLAMA | {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}
LLAMA_1B |= {"tie_word_embeddings": True}
LLAMA_8B = LLAMA | {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32}
# The defaults of transformers are ConvNeXt-T and BERT-base.
CONVNEXT = {"model_type": "convnext", "architectures": ["ConvNextForImageClassification"]}
BERT = {"model_type": "bert", "architectures": ["BertModel"]}
CASES = {  # the configuration, and the options of `new` and of model_speed.py
    "decode": (LLAMA_1B, "--batch 1", "--tokens 128"),
    "decode_16": (LLAMA_1B, "--batch 16", ""),
    "decode_8b": (LLAMA_8B, "--batch 1", "--tokens 128"),
    "train": (LLAMA_1B, "--task train --batch 4 --length 2048", "--curve 200"),
    "convnext": (CONVNEXT | {"num_labels": 1000}, "--batch 128", ""),
    "bert": (BERT, "--batch 32 --length 512", ""),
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


def run_case(folder: Path, case: str, modes: list[str]) -> None:
    source, measuring = shlex.split(case), ""
    if case in CASES:
        config, options, measuring = CASES[case]
        (folder / "config.json").write_text(json.dumps(config))
        source = [f"hf:{folder}", "--random-weights", "--dtype=bfloat16", *options.split()]
    Clone(Path.cwd(), ROOT).autocuda("new", folder / "work", "--from", *source)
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
