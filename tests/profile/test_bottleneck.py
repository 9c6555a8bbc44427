"""The classes, from counters that were recorded on an H100."""

from pathlib import Path

import pytest

from autocuda.profile.advice import advise
from autocuda.profile.bottleneck import diagnose
from autocuda.profile.capture import Capture, ProfiledKernel
from autocuda.profile.files import read_saved
from autocuda.profile.summary import summarise

KERNELS = read_saved(Path(__file__).with_name("recorded") / "raw.csv").kernels


def counters_of(name):
    return dict(next(kernel for kernel in KERNELS if name in kernel.name).counters)


@pytest.mark.parametrize(
    ("name", "kind", "cause", "guide"),
    [
        ("scale", "bandwidth", "dram", "roofline"),
        ("walk", "latency", "memory-wait", "latency"),
        ("reverse_runs", "occupancy", "shared", "occupancy"),
        ("transpose", "bank-conflicts", "banks", "bank-conflicts"),
        ("refine_outliers", "divergence", "branches", "divergence"),
        ("polynomial", "pipe", "fp64", "pipes"),
        ("shift_row", "launch-overhead", "launch", "launch-overhead"),
        ("sum_rows", "tail", "imbalance", "tail"),
        ("strided", "bandwidth", "uncoalesced", "coalescing"),
        ("local_array", "bandwidth", "local", "spills"),
        ("one_counter", "latency", "atomics", "atomics"),
        ("barriers", "latency", "barrier-wait", "synchronization"),
        ("one_more_wave", "tail", "last-wave", "tail"),
        ("sines", "pipe", "xu", "pipes"),
        ("small_grid", "occupancy", "grid", "occupancy"),
        ("matmul_elements", "bandwidth", "l1", "bandwidth"),
        ("simt::multiply", "pipe", "issue", "pipes"),
        ("hopper::multiply", "pipe", "tensor", "roofline"),
        ("nvjet", "pipe", "tensor", "tensor-cores"),
        ("sigmoid_elements", "latency", "memory-wait", "latency"),
        ("stencil_vectors", "bandwidth", "dram", "roofline"),
    ],
)
def test_a_recorded_kernel(name, kind, cause, guide):
    counters = counters_of(name)
    findings = diagnose(counters)
    assert (findings[0].kind, findings[0].cause) == (kind, cause)
    assert findings[0].evidence[0] in counters
    assert advise(findings, counters, "ncu")[0]["guide"] == guide


def test_a_lone_producer_lane_beside_tensor_cores_is_no_divergence():
    spinning = counters_of("hopper::multiply") | {"lanes": 30, "issue": 90, "compute": 90}
    assert [(f.kind, f.cause) for f in diagnose(spinning)] == [("pipe", "tensor")]
    starved = counters_of("hopper::multiply") | {"lanes": 30, "tensor": 40, "compute": 40}
    assert [f.cause for f in diagnose(starved)] == ["tensor-feed"]


def test_waste_in_a_unit_that_is_not_the_limit_comes_second():
    findings = diagnose(counters_of("scale") | {"lanes": 40, "conflict_time": 30})
    assert [finding.kind for finding in findings] == ["bandwidth", "bank-conflicts", "divergence"]


@pytest.mark.parametrize(
    ("changes", "kind", "cause"),
    [
        ({"blocks": 16, "sm_active": 12}, "occupancy", "grid"),
        ({"waves": 1.2, "occupancy": 60}, "tail", "last-wave"),
        ({"threads": 8, "lanes": 25}, "divergence", "small-blocks"),
        ({"seconds": 7e-6, "sm_active": 62}, "latency", "memory-wait"),  # the ramp is no tail
    ],
)
def test_the_shape_of_a_launch(changes, kind, cause):
    finding = diagnose(counters_of("walk") | changes)[0]
    assert (finding.kind, finding.cause) == (kind, cause)


@pytest.mark.parametrize(
    "counters",
    [
        {},
        {"seconds": 1e-3, "occupancy": 10},
        {"dram": 20, "occupancy": 90},
        {"dram": 20, "compute": 20},
        {"l1": 90, "dram": 40, "compute": 20, "occupancy": 90},
    ],
)
def test_too_few_counters_give_no_guess(counters):
    findings = diagnose(counters)
    assert findings[0].kind == "unknown"
    assert advise(findings, counters, "ncu") == []


def test_many_short_launches_beside_a_long_one_are_named_too():
    long = ProfiledKernel("long", seconds=2e-4, counters=counters_of("scale"))
    short = [ProfiledKernel(f"k{n}", seconds=3e-6, counters={"seconds": 3e-6}) for n in range(50)]
    profile = summarise(Capture("ncu", [*short, long]))
    assert (profile["kernel"], profile["also"][0]["class"]) == ("long", "launch-overhead")
    assert summarise(Capture("ncu", [*short[:5], long]))["also"] == []
