"""Gives attention its arguments in the form for which PyTorch has the fastest kernel.

PyTorch still chooses that kernel. On Hopper it takes cuDNN's, but for the versions that it knows to
be faulty. So the plans for new shapes, and the results of fully masked rows, are the original's.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch.fx import Node
from torch.nn.attention import SDPBackend

from ..graphs.nodes import (
    ancestors,
    arguments,
    as_function,
    is_pure,
    is_steady,
    last_first,
    name_of,
    replace,
    value_of,
)
from ..graphs.patterns import as_attention
from ..graphs.recording import Recording
from .checks import laid_out


def _has_fused_kernel(q: Any, k: Any, v: Any, options: dict[str, Any]) -> bool:
    """The plain one would keep every score. If that is switched off, to ask may be an error."""
    can_ask = torch.backends.cuda.math_sdp_enabled()
    return bool(can_ask and torch._fused_sdp_choice(q, k, v, **options) != int(SDPBackend.MATH))


def _attention(is_causal: bool, scale: float, strides: tuple[int, ...]) -> Callable[..., Any]:
    def grouped_attention(q: Any, k: Any, v: Any, mask: Any) -> Any:
        options = {"attn_mask": mask, "is_causal": is_causal, "scale": scale}
        options["enable_gqa"] = not q.shape[1] == k.shape[1] == v.shape[1]
        if options["enable_gqa"] and not _has_fused_kernel(q, k, v, options):
            k, v = (each.repeat_interleave(q.shape[1] // each.shape[1], 1) for each in (k, v))
            options["enable_gqa"] = False
        out = torch.nn.functional.scaled_dot_product_attention(q, k, v, **options)
        return laid_out(out, strides)

    return grouped_attention


def simplify_attention(recording: Recording) -> dict[str, int]:
    found, is_always_causal = Counter[str](), cache(_is_always_causal)
    for node in last_first(recording.graph):
        if not (one := as_attention(node)) or not is_steady(one.k, one.v):
            continue
        lengths = value_of(one.q).shape[2], value_of(one.k).shape[2]
        is_causal = bool(one.mask and is_always_causal(one.mask, lengths))
        is_repeated = one.k is not arguments(node, "query", "key")[1]
        if is_causal or is_repeated:
            function = _attention(is_causal or one.is_causal, one.scale, value_of(node).stride())
            replace(node, function, one.q, one.k, one.v, None if is_causal else one.mask)
            found["causal masks"] += is_causal
            found["attentions with repeated heads"] += is_repeated
    return +found


def _is_always_causal(mask: Node, lengths: tuple[int, int]) -> bool:
    """Told so, a kernel skips half of the scores."""
    sources = ancestors([mask])
    is_made = all(e.meta.get("is_constant") or name_of(e) not in ("", "empty") for e in sources)
    if not (is_made and is_steady(*sources) and all(map(is_pure, sources))):
        return False
    (values,) = as_function([], [mask])()
    if values.shape[-2:] != lengths or lengths[0] != lengths[1]:
        return False
    wanted = values.new_ones(lengths, dtype=torch.bool).tril()
    if values.is_floating_point():
        wanted = torch.where(wanted, 0.0, -torch.inf)
    return bool((values == wanted).all())
