"""A state's share of the roofline: the least time that its work needs, over the time it takes."""

from __future__ import annotations

from contextlib import suppress

from autocuda.core.errors import Unreadable
from autocuda.core.machine import Machine
from autocuda.core.units import scale
from autocuda.gpu.ceilings import BANDWIDTH, Ceilings, NoCeilings, ceilings_of
from autocuda.gpu.device import Gpu
from autocuda.gpu.pipes import DEFAULT_PIPE, NEXT_PIPE, with_derived
from autocuda.records.figures import RooflineShare, States
from autocuda.records.samples import BenchmarkInfo

_BEYOND_DOUBT = 1.1


def ceilings_for(
    benchmarks: dict[str, BenchmarkInfo], gpu: Gpu | None, machine: Machine, notes: list[str]
) -> Ceilings:
    """None are measured unless a state's work is known. A campaign can do without them."""
    if gpu and _resources(benchmarks):
        try:
            return ceilings_of(gpu, machine)
        except NoCeilings as why:
            notes.append(f"there is no roofline: the GPU has no ceilings, as {why}")
    return {}


def roofline_notes(
    states: States, benchmarks: dict[str, BenchmarkInfo], ceilings: Ceilings
) -> list[str]:
    """Why a baseline lacks a roofline, or has one that cannot be right."""
    ceilings = with_derived(ceilings)
    unknown = sorted(_resources(benchmarks) - ceilings.keys()) if ceilings else []
    notes = [
        f"states that use {pipe} have no roofline: this GPU has no ceiling for it"
        for pipe in unknown
    ]
    for name, state in states.items():
        info = next(each for each in benchmarks.values() if name in each.states)
        for resource, rate in _rates(info, name, state["after"]).items():
            if resource != BANDWIDTH and rate > _BEYOND_DOUBT * ceilings.get(resource, rate):
                advice = "if it uses another pipe, name that in the layout's `work`"
                return [*notes, f"{name} outruns the GPU's {resource} ceiling; {advice}"]
    return notes


def roofline(info: BenchmarkInfo, state: str, value: float, ceilings: Ceilings) -> RooflineShare:
    """`of_roofline` and what `binds`; nothing if the work, or a ceiling for it, is unknown."""
    rates, ceilings = _rates(info, state, value), with_derived(ceilings)
    if not rates or not rates.keys() <= ceilings.keys():
        return {}
    shares = []
    for declared, rate in rates.items():
        if not (resource := _able_to_reach(rate, declared, ceilings)):
            return {}
        shares.append((rate / ceilings[resource], resource))
    share, binds = max(shares)
    return {"of_roofline": share, "binds": binds}


def _able_to_reach(rate: float, resource: str | None, ceilings: Ceilings) -> str | None:
    """Work that outruns a ceiling ran on a faster unit. A cache, or FP8's, has no ceiling here."""
    while resource and rate > _BEYOND_DOUBT * ceilings.get(resource, 0):
        resource = NEXT_PIPE.get(resource)
    return resource


def _resources(benchmarks: dict[str, BenchmarkInfo]) -> set[str]:
    return {name for s in benchmarks.values() for state in s.states for name in _rates(s, state, 1)}


def _rates(info: BenchmarkInfo, state: str, value: float) -> dict[str, float]:
    """Bytes or FLOPs a second, for each resource that the state is known to use."""
    pipe = info.pipes.get(state, DEFAULT_PIPE)
    work = {BANDWIDTH: info.bytes_moved.get(state), pipe: info.flops.get(state)}
    if info.unit == "s":
        return {resource: amount / value for resource, amount in work.items() if amount}
    for resource, unit in ((BANDWIDTH, "B/s"), (pipe, "FLOP/s")):
        with suppress(Unreadable):
            rate, counted = value * scale(info.unit, unit), work[resource]
            if not counted:
                return {resource: rate}
            return {each: rate * amount / counted for each, amount in work.items() if amount}
    return {}
