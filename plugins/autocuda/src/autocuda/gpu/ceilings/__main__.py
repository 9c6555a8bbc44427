"""Measures the first visible card, whose architecture is the argument, and prints one JSON line."""

from __future__ import annotations

import ctypes
import json
import random
import struct
import sys
from collections.abc import Callable
from itertools import pairwise

from autocuda.gpu.ceilings import BANDWIDTH
from autocuda.gpu.ceilings.kernels import OPERAND_BYTES, THREADS, SpinKernel, kernels_for
from autocuda.gpu.driver import call, limit, seconds_between

_REPEATS, _BURST_SECONDS, _COPY_BYTES = 8, 2e-3, 2 << 30


def _best_seconds(work: Callable[[], object], repeats: int = _REPEATS) -> float:
    """The first run warms the card up, and lets the host get ahead of it."""
    events = [call("cuEventCreate", 0) for _ in range(repeats + 1)]
    for event in events:
        work()
        call("cuEventRecord", event, 0)
    call("cuCtxSynchronize")
    return min(seconds_between(*span) for span in pairwise(events))


def _bandwidth() -> float:
    """Bytes read and written, in buffers far larger than the L2."""
    size = min(_COPY_BYTES, call("cuMemGetInfo") // 4 >> 20 << 20)
    source, target = (call("cuMemAlloc", size) for _ in range(2))
    call("cuMemsetD32", source, 0x9E3779B9, size // 4)
    return float(
        2 * size / _best_seconds(lambda: call("cuMemcpyDtoDAsync", target, source, size, 0))
    )


def _rate(kernel: SpinKernel, multiprocessors: int) -> float:
    count = OPERAND_BYTES // struct.calcsize(kernel.operand)
    values = struct.pack(f"{count}{kernel.operand}", *(random.uniform(-1, 1) for _ in range(count)))
    operands, results = call("cuMemAlloc", OPERAND_BYTES), call("cuMemAlloc", 8 * THREADS)
    call("cuMemcpyHtoD", operands, values, OPERAND_BYTES)
    module = call("cuModuleLoadData", kernel.ptx.encode() + b"\0")
    spin = call("cuModuleGetFunction", module, b"spin")
    resident = call("cuOccupancyMaxActiveBlocksPerMultiprocessor", spin, THREADS, 0)
    blocks: int = multiprocessors * resident

    def launch(rounds: int) -> None:
        types = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint
        arguments = (int(operands), int(results), rounds), types
        call("cuLaunchKernel", spin, blocks, 1, 1, THREADS, 1, 1, 0, 0, arguments, 0)

    rounds = max(1, round(32 * _BURST_SECONDS / _best_seconds(lambda: launch(32), 1)))
    return kernel.flops * blocks * rounds / _best_seconds(lambda: launch(rounds))


def main(arch: str) -> None:
    call("cuInit", 0)
    device = call("cuDeviceGet", 0)
    call("cuCtxSetCurrent", call("cuDevicePrimaryCtxRetain", device))
    multiprocessors = limit(device, "multiprocessors")
    found = {BANDWIDTH: _bandwidth()}
    found |= {pipe: _rate(kernel, multiprocessors) for pipe, kernel in kernels_for(arch).items()}
    print(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1])
