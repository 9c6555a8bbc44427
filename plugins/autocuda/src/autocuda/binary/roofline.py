"""`inspect roofline`: the least time that a launch can take, and the resource that sets it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial

from typing_extensions import TypedDict

from autocuda.binary.architectures import number_of
from autocuda.binary.basis import Basis
from autocuda.binary.cards import Card
from autocuda.binary.facts import Named, gathered, named
from autocuda.binary.files.inputs import Inputs
from autocuda.binary.launch import Launch
from autocuda.binary.program import Program
from autocuda.binary.sweep import analyse_all
from autocuda.core.errors import Refusal

_SCHEDULERS = 4


class Limit(TypedDict):
    """`amount` is in bytes for bandwidth, wavefronts for shared, warps' instructions for issue, and
    otherwise in FLOPs. `rate` is that a second; it and `seconds` are null if the card's is unknown.
    """

    resource: str
    amount: float
    rate: float | None
    seconds: float | None


class Floor(TypedDict):
    """`waves` is the grid over the blocks that the card holds at once."""

    kernel: Named | None
    seconds: float
    binds: str
    limits: list[Limit]
    waves: float | None
    basis: Basis
    reason: str | None


class Roofline(TypedDict):
    """`inspect roofline`. There is one floor for each kernel, or one alone with no binary."""

    card: str
    floors: list[Floor]
    warnings: list[str]


def roofline(
    card: Card, given: Mapping[str, float], inputs: Inputs | None, launch: Launch
) -> Roofline:
    """`given` are amounts, by resource, which replace those that are counted."""
    if not inputs:
        return {"card": card.name, "floors": [_floor(card.ceilings, given)], "warnings": []}
    floors = list(
        analyse_all(inputs.kernels(), partial(_counted, card=card, given=given, launch=launch))
    )
    kernels = [floor["kernel"] for floor in floors if floor["kernel"]]
    foreign = f"it is not built for the {card.name}, an sm_{card.arch}"
    others = (
        ("code", foreign, k) for k in kernels if card.arch and number_of(k["arch"]) != card.arch
    )
    return {"card": card.name, "floors": floors, "warnings": inputs.warnings + gathered(others)}


def _floor(rates: Mapping[str, float], amounts: Mapping[str, float]) -> Floor:
    limits: list[Limit] = [
        {
            "resource": name,
            "amount": amount,
            "rate": rates.get(name),
            "seconds": amount / rates[name] if name in rates else None,
        }
        for name, amount in amounts.items()
        if amount
    ]
    limits.sort(key=lambda limit: -(limit["seconds"] or 0))
    unknown = [limit["resource"] for limit in limits if not limit["seconds"]]
    if not limits or not limits[0]["seconds"]:
        raise Refusal(
            f"This GPU's ceiling for {', '.join(unknown)} is not known. "
            "Give --ceilings, from `autocuda ceilings --json`."
        )
    return {
        "kernel": None,
        "seconds": limits[0]["seconds"],
        "binds": limits[0]["resource"],
        "limits": limits,
        "waves": None,
        "basis": "estimate" if unknown else "exact",
        "reason": f"the GPU's ceiling for {', '.join(unknown)} is not known" if unknown else None,
    }


def _counted(program: Program, card: Card, given: Mapping[str, float], launch: Launch) -> Floor:
    from autocuda.binary.work import work_of

    kernel, threads = program.kernel, launch.threads_of(program.kernel)
    if not launch.grid or not threads or threads.source == "bound":
        raise Refusal(
            "To count a kernel's work, give its launch: --grid, --threads and each size as --arg."
        )
    work = work_of(program, launch)
    flops = work.flops if given.keys() <= {"bandwidth"} else {}
    amounts = {"bandwidth": work.distinct_bytes or 0, **flops, "shared": work.requests["shared"]}
    # The FP32 ceiling gives the clocks of all SMs together.
    lanes = 64 if (card.arch or number_of(kernel.arch)) <= 80 else 128
    clocks = card.ceilings["fp32"] / (2 * lanes)
    rates = {**card.ceilings, "shared": clocks, "issue": _SCHEDULERS * clocks}
    floor = _floor(rates, {**amounts, "issue": work.instructions, **given})
    doubts = ["one block is counted for all", *work.doubts, *filter(None, [floor["reason"]])]
    if work.distinct_bytes is None and "bandwidth" not in given:
        doubts.append("the bytes that it moves are unknown; give --bytes")
    demand = launch.demand_of(kernel)
    if card.sms and demand and demand.blocks:
        floor["waves"] = math.prod(launch.grid) / (card.sms * demand.blocks)
    floor["kernel"], floor["basis"], floor["reason"] = named(kernel), "estimate", "; ".join(doubts)
    return floor
