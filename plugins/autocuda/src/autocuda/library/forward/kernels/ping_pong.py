"""`product`'s kernel for Hopper, in Gluon.

A block stays on its SM. One warp loads tiles with the TMA unit, and two groups of four take turns
at the tensor cores, so that the epilogue of one runs beside the loop of the other.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

from .epilogue import activated, by_channel

_M, _K = 128, 64
_STAGES = {128: 5, 64: 8}  # by a tile's width, which fill the shared memory
# Triton has renamed these.
_barrier = getattr(gl, "barrier", None) or gl.thread_barrier
_fetch = getattr(tma, "async_load", None) or tma.async_copy_global_to_shared
_send = getattr(tma, "async_store", None) or tma.async_copy_shared_to_global


@gluon.jit
def _load(x, weight, ring, tiles, ACROSS: gl.constexpr, STEPS: gl.constexpr):
    xs, weights, full, empty = ring
    STAGES: gl.constexpr = xs.shape[0]
    count = 0
    for tile in range(gl.program_id(0), tiles, gl.num_programs(0)):
        top, left = tile // ACROSS * xs.shape[1], tile % ACROSS * weights.shape[1]
        for step in range(STEPS):
            stage, start = count % STAGES, step * xs.shape[2]
            mbarrier.wait(empty.index(stage), (count // STAGES & 1) ^ 1)
            filled = full.index(stage)
            mbarrier.expect(filled, x.block_type.nbytes + weight.block_type.nbytes)
            _fetch(x, [top, start], filled, xs.index(stage))
            _fetch(weight, [left, start], filled, weights.index(stage))
            count += 1


@gluon.jit
def _multiply(
    GROUP: gl.constexpr, y, residual, vectors, ring, outs, turns, arrived, tiles,
    WIDTH: gl.constexpr, ACROSS: gl.constexpr, STEPS: gl.constexpr,
    EPS: gl.constexpr, ACTIVATION: gl.constexpr, LAST: gl.constexpr,
):  # fmt: skip
    xs, weights, full, empty = ring
    STAGES: gl.constexpr = xs.shape[0]
    M: gl.constexpr = xs.shape[1]
    N: gl.constexpr = weights.shape[1]
    LAYOUT: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, N, 16])
    out, turn = outs.index(GROUP), 0
    for tile in range(gl.program_id(0) + GROUP * gl.num_programs(0), tiles, 2 * gl.num_programs(0)):
        top, left, first = tile // ACROSS * M, tile % ACROSS * N, (2 * turn + GROUP) * STEPS
        mbarrier.wait(turns.index(GROUP), (turn & 1) ^ (1 - GROUP))
        tma.store_wait(0)  # the last tile has left `out`
        _barrier()
        if residual is not None:
            mbarrier.expect(arrived.index(GROUP), residual.block_type.nbytes)
            _fetch(residual, [top, left], arrived.index(GROUP), out)
        total = hopper.warpgroup_mma_init(gl.zeros((M, N), gl.float32, LAYOUT))
        for count in range(first, first + STEPS):
            stage = count % STAGES
            mbarrier.wait(full.index(stage), count // STAGES & 1)
            a, b = xs.index(stage), weights.index(stage).permute((1, 0))
            total = hopper.warpgroup_mma(a, b, total, is_async=True)
            total = hopper.warpgroup_mma_init(hopper.warpgroup_mma_wait(1, (total,)))
            _barrier()  # all four warps have read the stage before
            mbarrier.arrive(empty.index((count + STAGES - 1) % STAGES), pred=count > first)
        mbarrier.arrive(turns.index(1 - GROUP))
        values = hopper.warpgroup_mma_wait(0, (total,))
        _barrier()
        mbarrier.arrive(empty.index((first + STEPS - 1) % STAGES))

        columns = left + gl.arange(0, N, gl.SliceLayout(0, LAYOUT))
        values = by_channel(values, columns, WIDTH, *vectors, EPS, ACTIVATION, True)
        if residual is not None:
            mbarrier.wait(arrived.index(GROUP), turn & 1)
            values += out.load(LAYOUT).to(gl.float32)
        out.store(activated(values, LAST, True).to(y.dtype))
        hopper.fence_async_shared()
        _barrier()
        _send(y, [top, left], out)
        turn += 1  # noqa: SIM113
    tma.store_wait(0)


@gluon.jit
def _buffers(like, COUNT: gl.constexpr):
    return gl.allocate_shared_memory(like.dtype, [COUNT] + like.block_type.shape, like.layout)  # noqa: RUF005


@gluon.jit
def _barriers(COUNT: gl.constexpr):
    made = gl.allocate_shared_memory(gl.int64, [COUNT, 1], mbarrier.MBarrierLayout())
    for each in gl.static_range(COUNT):
        mbarrier.init(made.index(each), 1)
    return made


@gluon.jit(do_not_specialize=["tiles"])
def _ping_pong(
    x, weight, y, residual, bias, mean, variance, gain, shift, scale, tiles,
    WIDTH: gl.constexpr, ACROSS: gl.constexpr, STEPS: gl.constexpr, STAGES: gl.constexpr,
    EPS: gl.constexpr, ACTIVATION: gl.constexpr, LAST: gl.constexpr,
):  # fmt: skip
    ring = _buffers(x, STAGES), _buffers(weight, STAGES), _barriers(STAGES), _barriers(STAGES)
    outs, turns, arrived = _buffers(y, 2), _barriers(2), _barriers(2)
    vectors = bias, mean, variance, gain, shift, scale
    hopper.fence_async_shared()
    gl.warp_specialize(
        [
            (_multiply, (gl.constexpr(0), y, residual, vectors, ring, outs, turns, arrived, tiles,
                         WIDTH, ACROSS, STEPS, EPS, ACTIVATION, LAST)),
            (_multiply, (gl.constexpr(1), y, residual, vectors, ring, outs, turns, arrived, tiles,
                         WIDTH, ACROSS, STEPS, EPS, ACTIVATION, LAST)),
            (_load, (x, weight, ring, tiles, ACROSS, STEPS)),
        ],
        [4, 1], [232, 40],
    )  # fmt: skip


@cache
def _layout(rows: int, columns: int, dtype: Any) -> Any:
    kind = gl.float16 if dtype == torch.float16 else gl.bfloat16
    return gl.NVMMASharedLayout.get_default_for([rows, columns], kind)


def _tiled(tensor: Tensor, rows: int, columns: int) -> Any:
    width, layout = tensor.shape[-1], _layout(rows, columns, tensor.dtype)
    shape = [tensor.numel() // width, width]
    return TensorDescriptor(tensor, shape, [width, 1], [rows, columns], layout)


def ping_pong(x: Tensor, weight: Tensor, y: Tensor, steps: list[Any], n: int, blocks: int) -> None:
    """`steps` are from `step_arguments`, with no `up`. All rows are dense, and 16-byte aligned."""
    *vectors, _, _, residual, eps, activation, last = steps
    width, depth = weight.shape
    across = -(-width // n)
    tiles = -(-x.numel() // depth // _M) * across
    _ping_pong[(min(tiles, blocks),)](
        _tiled(x, _M, _K), _tiled(weight, n, _K), _tiled(y, _M, n),
        None if residual is None else _tiled(residual, _M, n), *vectors, tiles,
        width, across, -(-depth // _K), _STAGES[n], eps, activation, last, num_warps=4,
    )  # fmt: skip
