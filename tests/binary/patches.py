"""Kernels to patch, and a small machine that runs a block with its results arriving late."""

import random

from autocuda.binary.sass.operands import members
from binary.building import SOURCES

_PRIME = 2**61 - 1


def products(build, *shapes):
    text = f'#include "{SOURCES}/products.cu"\n'
    text += "".join(f"void* kept{n} = (void*)product<{each}>;\n" for n, each in enumerate(shapes))
    return build.written("products.cu", text)


def gemm(build):
    return products(build, "float, 8, 8, 2, ahead")


def outcome(code, live):
    """What the block's other instructions read, and the live registers at its end.

    An FFMA's result takes 4 cycles. A shared load's comes with the first wait on its scoreboard, or
    on that of a later shared load. What is read too soon is the register's old value.
    """
    rng, seen, now = random.Random(0), [], 0
    held = [rng.randrange(_PRIME) for _ in range(528)]
    coming, loads = [], []
    for instruction in code:
        op, control = instruction.op, instruction.control
        waited = [n for n, (b, _) in enumerate(loads) if b is not None and control.wait >> b & 1]
        arrived = max(waited, default=-1) + 1
        due = [each for _, results in loads[:arrived] for each in results]
        for register, value in due + [(r, value) for time, r, value in coming if time <= now]:
            held[register] = value
        loads, coming = loads[arrived:], [each for each in coming if each[0] > now]
        if op.opcode == "FFMA":
            a, b, c = (held[each.register] for each in op.operands[1:])
            coming.append((now + 4, op.operands[0].register, (a * b + c) % _PRIME))
        else:
            seen.append((op.opcode, *(held[register] for register in members(op.reads))))
            results = [(r, hash((len(seen), r, *seen[-1][1:]))) for r in members(op.writes)]
            if op.opcode == "LDS":
                loads.append((control.write_barrier, results))
            else:
                coming += [(now + 1, *each) for each in results]
        now += control.stall
    for register, value in [each[1:] for each in coming] + [e for _, own in loads for e in own]:
        held[register] = value
    return seen, [held[register] for register in members(live)]
