"""Gives attention its arguments in the form that has the fastest kernel.

On Hopper, long causal attention over narrow heads has the library's own. For the rest PyTorch still
chooses, so the plans for new shapes, and the results of fully masked rows, are the original's.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch.fx import Node
from torch.nn.attention import SDPBackend

from ..cards import card_of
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
from ..graphs.patterns import Attention, as_attention
from ..graphs.recording import Recording
from .checks import laid_out, refuse_second_order
from .kernels.attention import WIDTH, aligned, causal_attention, causal_attention_backward

SHORTEST_OWN = 1024  # tune: 256, 1024, 1000000; shorter sequences are left to PyTorch


class _Causal(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, q: Any, k: Any, v: Any, scale: float) -> Any:
        q, k, v = map(aligned, (q, k, v))
        with torch.cuda.device_of(q):
            y, levels = causal_attention(q, k, v, scale)
        ctx.save_for_backward(q, k, v, y, levels)
        ctx.scale = scale
        return y

    @staticmethod
    def backward(ctx: Any, dy: Any) -> Any:
        refuse_second_order()
        q, k, v, y, levels = ctx.saved_tensors
        return *causal_attention_backward(q, k, v, y, levels, aligned(dy), ctx.scale), None


def _has_own_kernel(node: Node, found: Attention) -> bool:
    q, k, v = map(value_of, (found.q, found.k, found.v))
    card, (_, _, length, width) = card_of(node.meta["device"]), q.shape
    is_plain = k.shape == v.shape and k.shape[2:] == (length, width) and found.scale > 0
    is_narrow = width in (40, 48, 56, WIDTH.value) and q.element_size() == 2
    is_long = length >= SHORTEST_OWN and q.numel()
    return bool(card and card.capability == 90 and is_plain and is_narrow and is_long)


def _own_attention(q: Any, k: Any, v: Any, scale: float, strides: tuple[int, ...]) -> Any:
    return laid_out(_Causal.apply(q, k, v, scale), strides)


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
        is_only_causal = is_causal or (one.is_causal and not one.mask)
        if is_only_causal and _has_own_kernel(node, one):
            replace(node, _own_attention, one.q, one.k, one.v, one.scale, value_of(node).stride())
            found["causal attentions"] += 1
        elif is_causal or is_repeated:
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
