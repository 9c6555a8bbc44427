"""A reuse flag must not leave a stale value in the operand cache."""

from __future__ import annotations

from collections.abc import Sequence

from autocuda.binary.proof.rules import Unproven, is_plain
from autocuda.binary.sass.instruction import Instruction


def require_fresh_reuse(code: Sequence[Instruction], arch: str) -> None:
    """What a flag keeps must be the next thing that its slot reads from that bank, unchanged."""
    kept: dict[tuple[int, int], tuple[int, Instruction]] = {}  # by slot and bank
    for instruction in code:
        op, flags = instruction.op, instruction.control.reuse
        if is_plain(instruction, arch):
            for slot, span in enumerate(op.spans[1:]):
                if bool(flags >> slot & 1) != (".reuse" in op.operands[slot + 1].text):
                    raise Unproven(instruction, "has a reuse flag that nvdisasm does not show")
                for register in span:
                    held, by = kept.pop((slot, register & 1), (register, instruction))
                    if held != register:
                        raise Unproven(by, f"keeps R{held}, which is not the next to be read")
                    if flags >> slot & 1:
                        kept[slot, register & 1] = register, instruction
        elif flags:
            raise Unproven(instruction, "has a reuse flag, and is no plain multiply-add")
        for held, by in kept.values():
            if op.writes >> held & 1:
                raise Unproven(by, f"keeps R{held}, which is overwritten before it is read")
    for held, by in kept.values():
        raise Unproven(by, f"keeps R{held} past the end of its block")
