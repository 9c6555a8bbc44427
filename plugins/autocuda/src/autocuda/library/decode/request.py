"""One call of `generate`, after transformers has read its options."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from transformers import GenerationMixin, cache_utils, generation

from ..fitting import Unfit

# The argument and the field that hold the keys and values, which transformers has renamed.
_FIELDS = generation.GenerateDecoderOnlyOutput.__dataclass_fields__
CACHE = "cache" if "cache" in _FIELDS else "past_key_values"

_OPTIONS = {"input_ids", "attention_mask", "use_cache", "generation_config", "num_beams"}
_OPTIONS |= {"max_new_tokens", "min_new_tokens", "max_length", "min_length"}
_OPTIONS |= {"eos_token_id", "pad_token_id", "bos_token_id", "num_return_sequences"}
_OPTIONS |= {"do_sample", "temperature", "top_k", "top_p", "min_p", "repetition_penalty"}
_OPTIONS |= {"output_logits", "return_dict_in_generate"}
_INPUTS = {"attention_mask", "position_ids", CACHE, "use_cache", "logits_to_keep"}
_STEPPING = ["prepare_inputs_for_generation", "_update_model_kwargs_for_generation", "_sample"]
_LAYERS = {cache_utils.DynamicLayer, cache_utils.DynamicSlidingWindowLayer}
# These never wait for the host, and do not mind a token that is listed twice.
_PROCESSORS = {
    generation.RepetitionPenaltyLogitsProcessor,
    generation.TemperatureLogitsWarper,
    generation.TopKLogitsWarper,
    generation.TopPLogitsWarper,
    generation.MinPLogitsWarper,
}


@dataclass(frozen=True)
class Request:
    prompt: Any
    mask: Any
    positions: Any  # None for a model that takes none
    settings: dict[str, Any]  # the model's other arguments
    min_length: int
    max_length: int
    longest: int  # that the model has positions for
    stops: list[int]  # the tokens that end a row
    pad: int
    processors: list[Any]
    first_penalised: Any  # each row's slot from which a repeat counts, or None for all of them
    samples: bool
    wants_logits: bool
    windows: list[int]  # how many tokens each layer of the model's own cache would keep
    cache: Any  # the empty one that transformers made, if the call is to return it


def intercept(generate: Any, serve: Callable[[Request], Any], args: Any, options: Any) -> Any:
    """Has `serve` take the place of the loop. Raises `Unfit` before anything is generated."""
    if len(args) > 1 or (others := options.keys() - _OPTIONS - {"inputs"}):
        raise Unfit(f"`generate` is given {min(others) if len(args) < 2 else 'a configuration'}")

    def loop(
        model: Any,
        input_ids: Any,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        **inputs: Any,
    ) -> Any:
        given = input_ids, logits_processor, stopping_criteria, generation_config, inputs
        return serve(_read(model, *given))

    return generate(*args, custom_generate=loop, **options)


def _read(
    model: Any, prompt: Any, processors: Any, criteria: Any, config: Any, inputs: dict[str, Any]
) -> Request:
    cache, mask = inputs.get(CACHE), inputs.get("attention_mask")
    shape = model.config.get_text_config()
    longest = getattr(shape, "max_position_embeddings", None) or 2**31
    own_ways = [
        name
        for name in _STEPPING
        if getattr(getattr(model, name), "__func__", None) is not getattr(GenerationMixin, name)
    ]
    # A model with two sets of rotary angles reads the whole sequence again where it switches.
    switches = getattr(shape, "original_max_position_embeddings", 0)
    switches = switches if own_ways == _STEPPING[:1] else 0
    longest = min(longest, switches or longest)
    stops = [] if config._eos_token_tensor is None else config._eos_token_tensor.flatten().tolist()
    pad = int(config._pad_token_tensor) if stops else 0
    least, others, first_penalised = 0, [], None
    for each in processors:
        if type(each) is generation.MinLengthLogitsProcessor:
            least = max(least, each.min_length)
        elif type(each) is generation.MinNewTokensLengthLogitsProcessor:
            least = max(least, each.prompt_length_to_skip + each.min_new_tokens)
        elif type(each) is generation.RepetitionPenaltyLogitsProcessor:
            # A graph would hold on to the first call's lengths of padding.
            first_penalised, each.prompt_ignore_length = each.prompt_ignore_length, None
            others.append(each)
        else:
            others.append(each)
    usual_stops = generation.MaxLengthCriteria, generation.EosTokenCriteria
    wants_more = config.output_scores or config.output_attentions or config.output_hidden_states
    reasons = {
        "it is neither greedy nor plain sampling": config.get_generation_mode()
        not in ("greedy_search", "sample"),
        "it returns scores, attentions or states": config.return_dict_in_generate and wants_more,
        "the model has its own way to take a step": own_ways and not switches,
        "the model takes more than tokens": any(
            value is not None for name, value in inputs.items() if name not in _INPUTS
        ),
        "the model's cache is not one of keys and values": type(cache)
        is not cache_utils.DynamicCache
        or not {*map(type, inputs[CACHE].layers)} <= _LAYERS
        or not inputs.get("use_cache")
        or config.prefill_chunk_size,
        "it processes the logits in other ways": not {*map(type, others)} <= _PROCESSORS,
        "it stops in other ways": any(type(each) not in usual_stops for each in criteria)
        or not all(0 <= token < shape.vocab_size for token in (*stops, pad)),
        "its lengths are unusual": not prompt.numel()
        or prompt.dtype != torch.long
        or (mask is not None and mask.shape != prompt.shape)
        or not prompt.shape[1] < config.max_length
        or config.max_length > longest,
        # A token with nothing to attend to may give a mean over all slots, however many there are.
        "a prompt ends in padding": mask is not None and not mask[..., -1:].all(),
        "the model is training, under autocast or on another device": model.training
        or torch.is_autocast_enabled(prompt.device.type)
        or prompt.device != model.device,
    }
    if why := next((why for why, holds in reasons.items() if holds), None):
        raise Unfit(why)
    return Request(
        prompt,
        torch.ones_like(prompt) if mask is None else mask,
        inputs.get("position_ids"),
        {name: inputs[name] for name in ("use_cache", "logits_to_keep") if name in inputs},
        least,
        config.max_length,
        longest,
        stops,
        pad,
        others,
        first_penalised,
        bool(config.do_sample),
        bool(config.return_dict_in_generate and config.output_logits),
        [getattr(each, "sliding_window", longest) for each in inputs[CACHE].layers],
        cache if config.return_dict_in_generate else None,
    )
