"""A linear layer with its epilogue, so that the bare product never goes to memory."""

from collections.abc import Sequence

import triton
import triton.language as tl
from torch import Tensor
from torch.nn import functional
from triton.tools.tensor_descriptor import TensorDescriptor

from ...cards import card_of
from .epilogue import Steps, finish, fused_pointwise, step_arguments

# cuBLAS's loop is the faster one. The deeper a product is, the less a saved pass makes up for that.
DEEPEST_PRODUCT = 1536  # tune: 0, 512, 1024, 1536, 4096
# Two such blocks fit on an SM of Hopper, so the epilogue of one runs beside the loop of the other.
TILE_M = 128  # tune: 64, 128
TILE_N = 128  # tune: 128, 256
PRODUCT_WARPS = 8  # tune: 4, 8
PRODUCT_STAGES = 3  # tune: 3, 4
# tune require: TILE_M * TILE_N <= 4096 * PRODUCT_WARPS
# The TMA unit spares the threads their copies, but its descriptors cost the host time.
LEAST_TMA_DEPTH = 384  # tune: 0, 384, 768, 100000
GROUP = tl.constexpr(16)  # rows of tiles that take each tile of the weight from the L2 together


@triton.jit(do_not_specialize=["count"])
def _product(
    x, weight, y, count, WIDTH: tl.constexpr, DEPTH: tl.constexpr,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, USES_TMA: tl.constexpr,
    bias, mean, variance, gain, shift, scale, up, up_gap, residual,
    EPS: tl.constexpr, ACTIVATION: tl.constexpr, LAST: tl.constexpr,
):  # fmt: skip
    IN_GROUP: tl.constexpr = GROUP * ((WIDTH + N - 1) // N)
    group, place = tl.program_id(0) // IN_GROUP * GROUP, tl.program_id(0) % IN_GROUP
    height = tl.minimum(tl.cdiv(count, M) - group, GROUP)
    top, left = (group + place % height) * M, place // height * N
    rows, columns = top.to(tl.int64) + tl.arange(0, M), left + tl.arange(0, N)
    if not USES_TMA:  # past an edge it reads the last row again, and stores nothing
        depth = tl.arange(0, K)[None, :]
        x += tl.minimum(rows, count - 1)[:, None] * DEPTH + depth
        weight += tl.minimum(columns, WIDTH - 1).to(tl.int64)[:, None] * DEPTH + depth
    total = tl.zeros((M, N), tl.float32)
    for start in range(0, DEPTH, K):
        if USES_TMA:
            a, b = x.load([top, start]), weight.load([left, start])
        elif DEPTH % K == 0:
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
    is_hopper = card_of(x.device).capability == 90  # other cards may have less shared memory
    tile_n, stages = (TILE_N, PRODUCT_STAGES) if is_hopper else (128, 3)
    while tile_n > 64 and -width % tile_n >= tile_n // 2 and width < 4 * tile_n:
        tile_n //= 2
    tile_k = 32 if depth % 64 and depth < 256 else 64
    is_aligned = x.data_ptr() % 16 == weight.data_ptr() % 16 == 0
    if uses_tma := is_hopper and is_aligned and depth >= LEAST_TMA_DEPTH:
        x = TensorDescriptor(x, [count, depth], [depth, 1], [TILE_M, tile_k])
        weight = TensorDescriptor(weight, [width, depth], [depth, 1], [tile_n, tile_k])
    _product[(-(-count // TILE_M) * -(-width // tile_n),)](
        x, weight, y, count, width, depth, TILE_M, tile_n, tile_k, uses_tma,
        *step_arguments(steps), num_warps=PRODUCT_WARPS, num_stages=stages,
    )  # fmt: skip
    return y.permute(axes) if axes else y
