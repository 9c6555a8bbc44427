"""Advice on the arithmetic: the wrong pipe, the wrong precision, division and register banks."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from autocuda.binary.advice.fix import Analysis, Confidence, Fix, Rule, fact, fix
from autocuda.binary.architectures import number_of
from autocuda.binary.cards import CARDS
from autocuda.binary.sass.flow import code_in
from autocuda.binary.sass.instruction import Instruction

_FAST_DOUBLES = (80, 90, 100)
_BETTER_MMA = {90: "wgmma, for sm_90a", 100: "tcgen05, for sm_100a", 103: "tcgen05, for sm_103a"}
# A multiply-add's opcode: its type, and its pipe and the tensor cores' in a card's ceilings.
_TYPES = {
    "FFMA": ("F32", "fp32", "tensor_tf32"),
    "FFMA2": ("F32", "fp32", "tensor_tf32"),
    "HFMA2": ("F16", "fp32", "tensor_f16"),
    "DFMA": ("F64", "fp64", "tensor_f64"),
    "IDP": ("INT8", "", ""),
}
_LEAST_SUMS = 8


def _bodies(case: Analysis) -> list[list[Instruction]]:
    """Each loop's own instructions, without its inner loops'. With no loops, the whole kernel."""
    flow = case.program.flow
    bodies = [code_in(b for b in loop.blocks if b.loop is loop) for loop in flow.loops]
    return bodies or [code_in(flow.reachable)]


def _product(body: Sequence[Instruction]) -> list[Instruction]:
    """The multiply-adds of a matrix product, in which a row's factors all meet the same column's.

    A filter also uses each factor for several sums, but each of its taps meets other values.
    """
    written: dict[int, int] = {}
    terms = []
    for instruction in body:
        op = instruction.op
        if op.opcode in _TYPES and len(op.spans) == 4 and all(op.spans[1:]):
            factors = [(span[0], written.get(span[0])) for span in op.spans[1:3]]
            terms.append((instruction, factors))
        for span in op.spans[: op.results]:
            written.update(dict.fromkeys(span, instruction.offset))
    met: dict[tuple[int, int | None], frozenset[tuple[int, int | None]]] = defaultdict(frozenset)
    for _, (a, b) in terms:
        met[a] |= {b}
        met[b] |= {a}
    alike = Counter(met.values())
    # A polynomial reuses its factors too, but computes one from the other: a product loads both.
    computed = {each.offset for each, _ in terms}
    return [
        each
        for each, (a, b) in terms
        if a != b
        and min(alike[met[a]], alike[met[b]]) >= 2
        and computed.isdisjoint((a[1], b[1]))
        and (a[1], b[1]) != (None, None)
    ]


def _tensor_cores(case: Analysis) -> Iterator[Fix]:
    arch = number_of(case.program.kernel.arch)
    body, product = max(((body, _product(body)) for body in _bodies(case)), key=lambda x: len(x[1]))
    if len({each.op.spans[0] for each in product}) < _LEAST_SUMS or 3 * len(product) < len(body):
        return
    kind, simt, tensor = _TYPES[product[0].op.opcode]
    if kind == "F32" and sum(e.op.opcode == "HADD2" and "F32" in e.op.modifiers for e in body) >= 4:
        kind, tensor = "F16", "tensor_f16"  # halves, summed as floats
    if (kind == "F32" and arch < 80) or (kind == "F64" and arch not in (80, 90)):
        return
    evidence = [
        case.at(
            product[0].offset,
            f"{len(product)} of its loop's {len(body)} instructions form a matrix product",
        )
    ]
    card = next((c for c in CARDS.values() if c.arch == arch and tensor in c.ceilings), None)
    ratio = (
        card.ceilings[tensor] / card.ceilings[simt] / (1 + (product[0].op.opcode == "HFMA2"))
        if card
        else 2
    )
    if card:
        evidence.append(
            fact(f"on the {card.name}, tensor cores have {ratio:.0f} times that pipe's peak")
        )
    action = f"Multiply with {_BETTER_MMA.get(arch, 'mma.sync') if kind != 'F64' else 'mma.sync'}."
    confidence: Confidence = "high" if card else "medium"
    if kind == "F32":
        action += (
            " TF32 keeps 10 bits of the fraction; for F32's accuracy, split each product in three."
        )
        confidence = "medium" if ratio > 3 else "low"
    yield fix(
        "tensor-cores",
        f"A matrix product of {kind} runs without tensor cores",
        action,
        confidence=confidence,
        harm=1 - 1 / ratio,
        evidence=evidence,
        guide="tensor-cores",
    )


def _older_mma(case: Analysis) -> Iterator[Fix]:
    better = _BETTER_MMA.get(number_of(case.program.kernel.arch))
    found = max(
        ([e for e in body if e.op.opcode in ("HMMA", "IMMA")] for body in _bodies(case)), key=len
    )
    if better and len(found) >= 2 * _LEAST_SUMS:
        yield fix(
            "tensor-cores",
            "mma.sync does not reach this GPU's peak",
            f"Multiply with {better}.",
            confidence="medium",
            harm=0.4,
            evidence=[case.at(found[0].offset, f"{len(found)} x {found[0].op.opcode} in one loop")],
            guide="tensor-cores",
        )


def _doubles(case: Analysis) -> Iterator[Fix]:
    """A float that goes to double and back is the mark of a literal such as 0.5."""
    program, own = case.program, code_in(case.program.flow.own)
    up, down = (
        [each for each in own if each.op.opcode == "F2F" and each.op.modifiers[:2] == types]
        for types in (("F64", "F32"), ("F32", "F64"))
    )
    if up and down:
        up.sort(key=lambda each: -program.depth(each.offset))
        slow = number_of(program.kernel.arch) not in _FAST_DOUBLES
        yield fix(
            "double-precision",
            "Floats are widened to double and rounded back",
            "Unless that is meant, write literals as 0.5f, and call the float functions.",
            confidence="medium",
            harm=(0.9 if slow else 0.4) * case.heat(program.depth(up[0].offset)),
            evidence=[case.at(each.offset, each.text) for each in up],
            guide="precision",
        )


def _division(case: Analysis) -> Iterator[Fix]:
    """Integer division by a variable starts from a reciprocal that is rounded up."""
    looped = code_in(case.program.flow.looped)
    found = [each for each in looped if each.op.opcode == "I2F" and "RP" in each.op.modifiers]
    if found:
        yield fix(
            "integer-division",
            "A loop divides integers by a variable",
            "Make the divisor a constant, or keep a quotient and a remainder as you go.",
            confidence="medium",
            harm=0.25 + len(found) / 20,
            evidence=[
                case.at(each.offset, "each division takes about 20 instructions") for each in found
            ],
            guide="pipes",
        )


def _register_banks(case: Analysis) -> Iterator[Fix]:
    banks, flow = case.report["register_banks"], case.program.flow
    looped = sum(len(block.instructions) for block in flow.reachable if block.loop)
    if banks["in_loops"] >= 8 and (share := banks["in_loops"] / looped) >= 0.1:
        yield fix(
            "register-banks",
            f"{share:.0%} of its loops' instructions wait for a register bank",
            "Vector loads and stores tie values to banks. Let `autocuda sass` reorder the "
            "products, or try scalar stores of the results.",
            confidence="low",
            harm=2 * share,
            evidence=[
                case.at(line["offset"], f"{line['count']} conflicts")
                for line in banks["by_line"][:4]
            ],
            guide="register-banks",
        )


RULES: tuple[Rule, ...] = _tensor_cores, _older_mma, _doubles, _division, _register_banks
