"""Which pipe runs an instruction, for how long, and when its result arrives.

Cycles are those of one scheduler, of which an SM has four. The rates are NVIDIA's table of
arithmetic throughput, and the gaps that ptxas leaves between instructions. The memory latencies
are those that Huerta et al. measured on Ampere (MICRO 2025). A fixed latency is not needed, as
ptxas has written it into the stall counts. benchmarks/loop_cycles.py checks them on a card.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Literal, NamedTuple

from autocuda.binary.architectures import architecture
from autocuda.binary.sass.instruction import Operation
from autocuda.binary.sass.roles import access_bytes, matrices, mma_shape

Pipe = Literal["fp32", "imad", "alu", "half", "fp64", "mufu", "tensor", "lsu", "uniform", "other"]

TAKEN_BRANCH = 11  # from a branch's issue to its target's
GLOBAL_LATENCY = 500  # a miss in L1, between a hit in L2 and DRAM; assumed
BACKLOG = 3  # a queued pipe holds up the warp while it has more instructions than this to start

_SHARED, _CONSTANT, _L1, _MUFU, _SLOW_FP64, _OTHER = 24, 29, 32, 18, 48, 24
_RELEASE = 9


class Cost(NamedTuple):
    pipe: Pipe
    interval: int  # until the pipe takes another, for a warp that has the SM to itself
    load: tuple[tuple[Pipe, int], ...]  # what it takes of each pipe when every scheduler is busy
    queued: bool = False  # it reads its registers later, on leaving a queue
    latency: int = _OTHER  # until a scoreboard that guards its result clears
    release: int = _RELEASE  # and one that guards its operands
    is_global: bool = False  # `latency` is then that of a hit in L1


class Rates(NamedTuple):
    """The cycles that one instruction takes of its pipe."""

    fp32: int
    fp64: int  # 64 where the four schedulers share two lanes
    mma: int  # a 16x8x16 of halves
    least_mma: int
    dmma: int  # an 8x8x4
    lsu: int


_AMPERE, _BLACKWELL = Rates(1, 64, 16, 8, 512, 8), Rates(1, 64, 8, 8, 512, 8)
_RATES = {
    75: Rates(2, 64, 16, 4, 512, 8),
    80: Rates(2, 4, 8, 4, 16, 4),
    86: _AMPERE,
    87: _AMPERE._replace(mma=8, least_mma=4),
    88: _AMPERE,
    89: _AMPERE,
    90: Rates(1, 2, 6, 4, 8, 4),
    100: Rates(1, 2, 8, 8, 16, 4),
    101: _BLACKWELL,
    103: _BLACKWELL._replace(lsu=4),
    110: _BLACKWELL,
    120: _BLACKWELL._replace(mma=16, least_mma=16),
    121: _BLACKWELL._replace(mma=16, least_mma=16),
}

_OPCODES: dict[Pipe, str] = {
    "fp32": "FFMA FADD FMUL FFMA2 FADD2 FMUL2 FSWZADD",
    "imad": "IMAD IMUL IDP VIADD IADD",
    "alu": """IADD3 LOP3 PLOP3 SHF LEA PRMT MOV SEL FSEL ISETP FSETP FSET IMNMX FMNMX FMNMX3 VIMNMX
        VIMNMX3 VIADDMNMX IABS BMSK SGXT P2R R2P CS2R F2FP F2IP I2FP I2I I2IP VABSDIFF VABSDIFF4
        VOTE HMNMX2""",
    "half": "HFMA2 HADD2 HMUL2 HSET2 HSETP2",
    "fp64": "DFMA DADD DMUL DSETP DMNMX",
    "mufu": "MUFU F2F F2I I2F FRND POPC FLO BREV FCHK",
    "tensor": "HMMA IMMA QMMA OMMA BMMA DMMA HGMMA IGMMA QGMMA BGMMA",
    "lsu": """LDS STS LDSM STSM ATOMS SHFL MOVM LDL STL LD ST LDG STG LDGSTS ATOM ATOMG RED REDG
        TEX TLD TLD4 TXD SULD SUST SUATOM SURED""",
    "uniform": """UIADD3 UIMAD UISETP ULDC ULEA ULOP3 UPLOP3 UMOV UPRMT USEL USHF USGXT UBMSK UBREV
        UFLO UPOPC UP2UR UR2UP UIABS UIMNMX UVIMNMX UFADD UFMUL UFFMA UFSEL UFSETP UI2FP VOTEU""",
}
_PIPES = {opcode: pipe for pipe, opcodes in _OPCODES.items() for opcode in opcodes.split()}
_ON_CHIP = frozenset("LDS STS LDSM STSM ATOMS SHFL MOVM LDL STL".split())  # a stack stays in L1
_STORES = frozenset("STS STSM STL ST STG RED REDG SUST SURED".split())
_FULL_RATE_ON_120 = frozenset("MOV SEL FSEL ISETP FSETP IMNMX FMNMX VIMNMX CS2R".split())
_MMA_BITS = {"H": 16, "I": 8, "Q": 8, "O": 4, "B": 1}


def cost_of(op: Operation, arch: str) -> Cost:
    return _cost(op.opcode, op.modifiers, arch)


@cache
def _cost(opcode: str, modifiers: tuple[str, ...], arch: str) -> Cost:
    number = architecture(arch).number
    rates, pipe = _RATES[number], _PIPES.get(opcode, "other")
    if pipe == "fp32":
        return _plain(pipe, rates.fp32 * (2 if opcode.endswith("2") else 1))
    if pipe == "imad":
        cycles = 4 if "WIDE" in modifiers or "HI" in modifiers else 2
        if rates.fp32 == 2:
            return _plain("fp32", cycles)
        return Cost(pipe, cycles, ((pipe, cycles), ("fp32", cycles // 2)))  # half the FP32 lanes
    if pipe == "half":
        if "MMA" in modifiers:
            return _plain("tensor", 2)
        if number >= 86:  # the same half
            return Cost(pipe, 2, ((pipe, 2), ("imad", 2), ("fp32", 1)))
        return _plain(pipe, 2)._replace(latency=6, release=4)
    if pipe == "alu":
        return _plain(pipe, 1 if number >= 120 and opcode in _FULL_RATE_ON_120 else 2)
    if pipe == "uniform":
        return _plain(pipe, 1 if number >= (90 if opcode in ("UMOV", "ULDC") else 120) else 2)
    if pipe == "fp64" or (pipe == "mufu" and any(m in ("F64", "S64", "U64") for m in modifiers)):
        if rates.fp64 == 64:
            return Cost("fp64", 16, (("fp64", 64),), True, _SLOW_FP64)
        if pipe == "fp64":
            return _plain(pipe, rates.fp64)._replace(latency=8, release=4)
    if pipe == "mufu":
        return Cost(pipe, 8, ((pipe, 8),), True, _MUFU)
    if pipe == "tensor":
        return _tensor(opcode, modifiers, rates)
    if pipe == "lsu":
        return _memory(opcode, modifiers, rates)
    return Cost(pipe, 1, (), True, _CONSTANT if opcode in ("LDC", "LDCU") else _OTHER)


def _plain(pipe: Pipe, cycles: int) -> Cost:
    return Cost(pipe, cycles, ((pipe, cycles),))


def _tensor(opcode: str, modifiers: tuple[str, ...], rates: Rates) -> Cost:
    products = math.prod(mma_shape(modifiers) or (16, 8, 16)) // (2 if "SP" in modifiers else 1)
    bits = 32 if "TF32" in modifiers else _MMA_BITS.get(opcode[0], 64)
    bits = 4 if "S4" in modifiers or "U4" in modifiers else bits
    work = products * bits / (16 * 8 * 16 * 16)
    if opcode.endswith("GMMA"):  # four warps share it, each at 4 cycles for a 16x8x16
        cycles = math.ceil(work)
        return _plain("tensor", cycles)._replace(queued=True, latency=cycles + _SHARED)
    if opcode == "DMMA":
        cycles = max(16, rates.dmma * products // (8 * 8 * 4))
        alone = cycles // 4 if rates.fp64 == 64 else cycles
        return Cost("tensor", alone, (("tensor", cycles),), latency=alone + 10)
    cycles = max(rates.least_mma, math.ceil(work * rates.mma))
    return _plain("tensor", cycles)._replace(latency=cycles + 10)


def _memory(opcode: str, modifiers: tuple[str, ...], rates: Rates) -> Cost:
    """Addresses are not known here, so each access is taken to be as cheap as its width allows."""
    is_matrix = opcode in ("LDSM", "STSM")
    words = matrices(modifiers) if is_matrix else max(1, access_bytes(modifiers) // 4)
    # L1 moves 128 bytes a clock for the whole SM; lanes that share a wide LDS halve its share.
    load = max(rates.lsu, words * (2 if opcode == "LDS" else 4))
    more = 2 * (words - 1)  # registers move at 64 bytes a clock
    latency = _L1 + more
    if opcode in _ON_CHIP and opcode != "LDL":
        latency = _SHARED + (more if is_matrix else 2 * (words == 4))
    release = _RELEASE + (3 + more if opcode in _STORES else 0) + 2 * (opcode not in _ON_CHIP)
    is_global = opcode not in _ON_CHIP and opcode not in _STORES
    interval = 4 if opcode == "LDS" else max(4, 2 * words)
    return Cost("lsu", interval, (("lsu", load),), True, latency, release, is_global)
