"""Reads a Hugging Face model's configuration: `hub NAME`. It prints what a workload needs."""

from __future__ import annotations

import gc
import json
import sys
from typing import Any

from autocuda.models.runtime.missing import missing_library

_KINDS = (
    *("Seq2SeqLM", "CausalLM", "ImageClassification", "MaskedLM", "SequenceClassification"),
    *("TokenClassification", "QuestionAnswering", ""),
)


def about(name: str) -> dict[str, Any]:
    import transformers

    config, classes = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False), {}
    for kind in _KINDS:
        auto = getattr(transformers, f"AutoModelFor{kind}" if kind else "AutoModel")
        if type(config) in auto._model_mapping:
            found = auto._model_mapping[type(config)]
            classes[kind] = found[0] if isinstance(found, tuple | list) else found
    if not classes:
        raise ValueError(f"transformers has no usual class for {config.model_type}")
    named = [
        kind for kind, each in classes.items() if each.__name__ in (config.architectures or ())
    ]
    is_encoder = "MaskedLM" in classes and "Seq2SeqLM" not in classes
    kind = named[0] if named else "MaskedLM" if is_encoder else next(iter(classes))
    try:
        has_options = bool(transformers.GenerationConfig.from_pretrained(name))
    except OSError:
        has_options = False
    size = getattr(config, "image_size", 224)
    return {
        "kind": kind,
        "input": classes[kind].main_input_name,
        "dtype": str(getattr(config, "dtype", None) or "float32").removeprefix("torch."),
        "vocabulary": getattr(config.get_text_config(), "vocab_size", 0),
        "longest": getattr(config, "max_position_embeddings", None),
        "classes": config.num_labels,
        "channels": getattr(config, "num_channels", 3),
        "image_size": size if isinstance(size, int) else size[0],
        "has_options": has_options,
    }


if __name__ == "__main__":
    gc.disable()  # its imports leave little garbage
    try:
        print(f"\n{json.dumps(about(sys.argv[1]))}")
    except (ImportError, OSError, ValueError) as problem:
        first_line = str(problem).strip().partition("\n")[0]
        sys.exit(f"\n{missing_library(problem) or first_line}")
