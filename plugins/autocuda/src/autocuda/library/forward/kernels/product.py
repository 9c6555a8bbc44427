"""A linear layer with its epilogue, so that the bare product never goes to memory."""

from collections.abc import Sequence

import triton
import triton.language as tl
from torch import Tensor
from torch.nn import functional

from ...cards import card_of
from .epilogue import Steps, finish, fused_pointwise, step_arguments

_KNOWS_GLUON = triton.__version__.startswith(("3.6.", "3.7.", "3.8.", "3.9."))  # it still changes
if _KNOWS_GLUON:
    from .ping_pong import ping_pong

# cuBLAS's loop is the faster one. The deeper a product is, the less a saved pass makes up for that.
DEEPEST_PRODUCT = 1536  # tune: 0, 512, 1024, 1536, 4096
# Hopper's kernel is the faster one, but its descriptors cost the host time.
LEAST_FOR_PING_PONG = 32  # tune: 0, 32, 64; the log2 of its multiplications
TILE_M = 128  # tune: 64, 128
PRODUCT_WARPS = 8  # tune: 4, 8
TILE_N = 128  # two such blocks fit on an SM, so the epilogue of one runs beside the other's loop
GROUP = tl.constexpr(16)  # rows of tiles that take each tile of the weight from the L2 together


@triton.jit(do_not_specialize=["count"])
def _product(
    x, weight, y, count, WIDTH: tl.constexpr, DEPTH: tl.constexpr,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
    bias, mean, variance, gain, shift, scale, up, up_gap, residual,
    EPS: tl.constexpr, ACTIVATION: tl.constexpr, LAST: tl.constexpr,
):  # fmt: skip
    IN_GROUP: tl.constexpr = GROUP * ((WIDTH + N - 1) // N)
    group, place = tl.program_id(0) // IN_GROUP * GROUP, tl.program_id(0) % IN_GROUP
    height = tl.minimum(tl.cdiv(count, M) - group, GROUP)
    top, left = (group + place % height) * M, place // height * N
    rows, columns = top.to(tl.int64) + tl.arange(0, M), left + tl.arange(0, N)
    depth = tl.arange(0, K)[None, :]  # past an edge it reads the last row again, and stores nothing
    x += tl.minimum(rows, count - 1)[:, None] * DEPTH + depth
    weight += tl.minimum(columns, WIDTH - 1).to(tl.int64)[:, None] * DEPTH + depth
    total = tl.zeros((M, N), tl.float32)
    for start in range(0, DEPTH, K):
        if DEPTH % K == 0:
            a, b = tl.load(x + start), tl.load(weight + start)
        else:
            inside = start + depth < DEPTH
            a, b = tl.load(x + start, inside, 0), tl.load(weight + start, inside, 0)
        total = tl.dot(a, b.T, total)
    # Half at a time, as the whole would take so many registers that only one block fits on an SM.
    halves = total.reshape(M, 2, N // 2).permute(0, 2, 1).split()
    for half in tl.static_range(2):
        finish(
            halves[half], y, rows, left + half * (N // 2) + tl.arange(0, N // 2), count, WIDTH,
            bias, mean, variance, gain, shift, scale, up, up_gap, residual, EPS, ACTIVATION, LAST,
        )  # fmt: skip


def beats_cublas(count: int, weight: Tensor, device: object, has_steps: bool) -> bool:
    """For so many rows. A weight on the meta device will do."""
    width, depth = weight.shape
    if weight.element_size() != 2 or depth % 8 or count >= 2**31:
        return False
    fills = 2 * -(-count // TILE_M) * -(-width // TILE_N) >= card_of(device).multiprocessors
    # cuBLAS falls back on an older kernel if the rows of the result are not aligned.
    pays = (has_steps and depth <= DEEPEST_PRODUCT) or (width % 8 > 0 and width > TILE_N)
    return pays and fills and 2 * count >= TILE_M


def fused_linear(x: Tensor, weight: Tensor, steps: Steps, axes: Sequence[int] = ()) -> Tensor:
    width, depth = weight.shape
    count = x.numel() // depth
    if not beats_cublas(count, weight, x.device, has_steps=bool(steps.keys() - {"bias"})):
        rest = {name: each for name, each in steps.items() if name != "bias"}
        return fused_pointwise(functional.linear(x, weight, steps.get("bias")), rest, axes, True)
    y, x, weight = x.new_empty(*x.shape[:-1], width), x.contiguous(), weight.contiguous()
    card, given, tile_n = card_of(x.device), step_arguments(steps), TILE_N
    if -width % tile_n >= tile_n // 2 and width < 4 * tile_n:
        tile_n //= 2
    starts = (each.data_ptr() for each in (x, weight, *given) if isinstance(each, Tensor))
    is_large = card.capability == 90 and count * width * depth >= 2**LEAST_FOR_PING_PONG
    is_aligned = width % 8 == 0 and not any(each % 16 for each in starts)
    if _KNOWS_GLUON and is_large and is_aligned and "up" not in steps:
        ping_pong(x, weight, y, given, tile_n, card.multiprocessors)
    else:
        _product[(-(-count // TILE_M) * -(-width // tile_n),)](
            x, weight, y, count, width, depth, TILE_M, tile_n,
            32 if depth % 64 and depth < 256 else 64, *given, num_warps=PRODUCT_WARPS, num_stages=3,
        )  # fmt: skip
    return y.permute(axes) if axes else y
