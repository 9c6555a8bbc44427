"""The proof of a whole kernel."""

from __future__ import annotations

from collections.abc import Sequence

from autocuda.binary.architectures import number_of
from autocuda.binary.files.cubin import WORD_BYTES
from autocuda.binary.program import Program
from autocuda.binary.proof.borders import Borders
from autocuda.binary.proof.reuse import require_fresh_reuse
from autocuda.binary.proof.rules import ARCHITECTURES, KNOWN, Unproven, is_plain
from autocuda.binary.proof.timing import require_safe_timing
from autocuda.binary.proof.values import require_same_values
from autocuda.binary.sass.decode import UNKNOWN
from autocuda.binary.sass.flow import Block
from autocuda.binary.sass.instruction import Instruction
from autocuda.binary.sass.operands import GENERAL

_STACK_POINTER = 1 << 1


class Checker:
    def __init__(self, original: Program) -> None:
        self._original, self._arch = original, original.kernel.arch
        self._borders = Borders(original)

    def fault(self, code: Sequence[Instruction]) -> str | None:
        """Why this version of the kernel's code is not proven, or None."""
        try:
            self._require(code)
        except Unproven as fault:
            return str(fault)
        return None

    def _require(self, code: Sequence[Instruction]) -> None:
        first = self._original.instructions[0]
        if number_of(self._arch) not in ARCHITECTURES:
            raise Unproven(first, f"begins code for {self._arch}, of which nothing is proven")
        if len(code) != len(self._original.instructions):
            raise Unproven(first, "begins code whose length has changed")
        for block in self._original.flow.blocks:
            start = block.start // WORD_BYTES
            new = code[start : start + len(block.instructions)]
            if any(a.word != b.word for a, b in zip(block.instructions, new, strict=True)):
                self._require_block(block, new)

    def _require_block(self, block: Block, new: Sequence[Instruction]) -> None:
        old, arch = block.instructions, self._arch
        if block.rank < 0:
            raise Unproven(old[0], "begins a block to which nothing is seen to lead")
        border, used = self._borders.of(block), self._original.liveness.live_in[block]
        for each in old:
            used |= each.op.reads | each.op.writes
        # A register above these may not be the warp's at this point.
        allowed = (1 << (used & GENERAL).bit_length()) - 1 & ~_STACK_POINTER | used
        for was, now in zip(old, new, strict=True):
            self._require_slot(was, now)
            if (now.op.reads | now.op.writes) & ~allowed:
                raise Unproven(now, "uses a register that the block may not")
        traces = require_same_values(old, new, border.live, arch)
        for (was, _), (now, _) in zip(traces[0].others, traces[1].others, strict=True):
            if now.offset != was.offset and (now.op.opcode != "LDS" or now.offset > was.offset):
                raise Unproven(now, "has moved, and only a shared load may, to an earlier slot")
            if now.offset != was.offset and was.offset in self._borders.named:
                raise Unproven(now, "has moved, though the cubin refers to its place")
        require_safe_timing(old, new, traces, border, arch)
        require_fresh_reuse(new, arch)

    def _require_slot(self, was: Instruction, now: Instruction) -> None:
        before, after = was.control, now.control
        if now.op.opcode == UNKNOWN:
            raise Unproven(was, "became a word that nvdisasm does not read")
        if was.op.opcode not in KNOWN and was.offset not in self._borders.jumps:
            raise Unproven(was, "is not understood well enough for its block to be patched")
        if (before.stall, before.wait) != (after.stall, after.wait):
            raise Unproven(now, "has another stall count or wait than its slot had")
        if was.offset in self._original.kernel.relocated and was.word[:13] != now.word[:13]:
            raise Unproven(now, "stands where the linker writes")
        plain = is_plain(now, self._arch)
        if before.yields != after.yields and not (plain or now.op.opcode == "LDS"):
            raise Unproven(now, "has another yield flag than it had")
        if not after.yields and not 0 < after.stall < 12:
            raise Unproven(now, "must yield, with that stall count")
        if plain and any(span[0] % len(span) for span in now.op.spans):
            raise Unproven(now, "has a pair of registers that begins at an odd one")
