"""What the harness draws, what it excuses and what it charges. No GPU is needed."""

import math
import os
import subprocess
from pathlib import Path
from statistics import fmean, pstdev

import pytest

from support import ROOT, needs_nvcc

pytestmark = [needs_nvcc, pytest.mark.xdist_group("draws")]

REALS = ["F64", "F32", "F16", "BF16", "E4M3", "E5M2"]
FAMILIES = ["signs", "scales", "offsets", "rows", "zeros", "spikes", "special"]
INF, NAN, US = math.inf, math.nan, 1e-6


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    program, source = (
        tmp_path_factory.mktemp("draws") / "draws",
        Path(__file__).with_name("draws.cu"),
    )
    subprocess.run(["nvcc", "-std=c++17", "-I", ROOT, source, "-o", program], check=True)

    def ask(*words, declared=""):
        env = os.environ | {"AUTOCUDA_RANGE": declared}
        return subprocess.check_output([program, *map(str, words)], env=env, text=True)

    return ask


@pytest.fixture
def draw(ask):
    def draw(*words, declared=""):
        found = {}
        for line in ask("draw", *words, declared=declared).splitlines():
            family, *values = line.split()
            found.setdefault(family, []).append([float(value) for value in values])
        return found

    return draw


def all_of(found):
    return [x for draws in found.values() for values in draws for x in values]


@pytest.mark.parametrize("kind", REALS)
def test_each_family_goes_beyond_a_draw_from_0_to_1(draw, kind):
    found = draw(kind, "uniform", 0, 1)
    [own] = found.pop("own")
    assert list(found) == FAMILIES
    assert 0 <= min(own) < 0.01 and 0.99 < max(own) <= 1
    assert fmean(own) == pytest.approx(0.5, abs=0.02)
    special = found.pop("special")
    assert all(map(math.isfinite, all_of(found)))

    assert any(max(each) <= 0 and min(each) < -0.9 for each in found["signs"])
    assert any(min(each) < -0.9 and max(each) > 0.9 for each in found["signs"])
    sizes = sorted(max(each) for each in found["scales"])
    assert 0 < sizes[0] < 0.07 and sizes[-1] > 400
    assert any(max(each) < -60 for each in found["offsets"])
    assert any(min(each) > 60 and len(set(each)) > 4 for each in found["offsets"])
    for values in found["rows"]:
        means = [fmean(values[start : start + 64]) for start in range(0, len(values), 64)]
        assert max(means) > 2 * min(means)
    assert [any(each) for each in found["zeros"]] == [False, True]
    assert 0.4 < found["zeros"][1].count(0) / len(own) < 0.8
    rare, ends = found["spikes"]
    assert 10 < sum(x > 200 for x in rare) < 100
    assert [i for i, x in enumerate(ends) if x > 200] == [0, len(own) - 1]

    largest = 448 if kind == "E4M3" else INF
    assert (max(special[0]), min(special[1])) == (largest, -largest)
    assert 10 < sum(map(math.isnan, special[2])) < 100
    assert any(x == 0 and math.copysign(1, x) < 0 for x in special[3])


def test_an_offset_is_large_enough_to_cancel_in_a_float(draw):
    assert max(fmean(each) / pstdev(each) for each in draw("F32", "radius", 0, 1)["offsets"]) > 1e4


@pytest.mark.parametrize("kind", [*REALS, "I32"])
def test_a_radius_is_drawn_in_every_type(draw, kind):
    [own] = draw(kind, "radius", 0, 12)["own"]
    assert -12 <= min(own) < -11.9 and 11.9 < max(own) <= 12
    assert pstdev(own) == pytest.approx(12 / math.sqrt(3), rel=0.06)


def test_indices_stay_valid_whatever_is_declared(draw):
    for declared in "", "-1 1":
        found = draw("I32", "indices", 0, 100, declared=declared)
        assert set(all_of(found)) == set(found["own"][0]) == set(range(100))
        assert set(found["zeros"][0]) == {0}


def test_integers_stay_in_the_range_that_the_bench_gave(draw):
    assert set(all_of(draw("I32", "uniform", 3, 9))) == set(range(3, 10))
    found = draw("I8", "radius", 0, 1)
    assert set(found["own"][0]) == set(range(-128, 128))
    assert any(min(each) >= 0 for each in found["signs"])


@pytest.mark.parametrize(
    ("kind", "low", "high"),
    [("F64", 0.1, 30.3), ("F32", -7.7, -2.1), ("BF16", 0.1, 30.3), ("E5M2", -7.7, -2.1)],
)
def test_no_value_leaves_a_declared_range(draw, kind, low, high):
    for drawn in ("radius", 0, 1), ("bits", 0, 0):
        values = all_of(draw(kind, *drawn, declared=f"{low} {high}"))
        assert all(low <= x <= high for x in values)
        assert max(values) - min(values) > 0.75 * (high - low)


def test_no_value_leaves_within(draw):
    assert all(0.1 <= x <= 0.9 for x in all_of(draw("F16", "within", 0.1, 0.9)))


def test_a_range_that_cannot_be_drawn_is_an_error(ask):
    assert "AUTOCUDA_RANGE must be" in ask("draw", "F32", "radius", 0, 1, declared="1")
    assert "holds no value" in ask("draw", "I32", "within", 0.2, 0.8)
    assert "from 0 to -1" in ask("draw", "I32", "indices", 0, 0)


@pytest.mark.parametrize(
    ("kind", "draw", "got", "want", "allowed", "excused"),
    [
        ("F32", "-", 1, NAN, 0, True),  # the reference is undefined
        ("F32", "nan_spreads", 1, NAN, 0, False),
        ("F32", "nan_spreads", NAN, NAN, NAN, True),
        ("F32", "-", INF, INF, INF, True),
        ("F32", "-", NAN, INF, INF, False),
        ("F32", "-", -INF, INF, INF, False),
        ("F32", "-", 3e38, INF, INF, False),
        ("E4M3", "-", 448, INF, INF, True),
        ("F16", "-", INF, 7e4, 1, True),  # the result does not fit
        ("F16", "-", 5, 7e4, 1, False),
        ("F16", "-", INF, 6e4, 1, False),
        ("F32", "-", NAN, 1, 1, False),
        ("F32", "-", 0, 1e-40, 0, True),
        ("F32", "-", 0, 1e-30, 0, False),
        ("F16", "-", 0, 3e-5, 0, False),
    ],
)
def test_only_what_is_outside_the_domain_is_excused(ask, kind, draw, got, want, allowed, excused):
    assert int(ask("excuse", kind, draw, got, want, allowed)) == excused


@pytest.mark.parametrize(
    ("in_a_row", "calls", "cost"),
    [
        (3, [(4.5, 9, 0)] * 8, 4.5),  # an ordinary launch, measured cold
        (5.3, [(4.5, 9, 0)] * 8, 4.5),  # the same, on a busy host
        (7, [(4.5, 9, 0)] * 8, 7),
        (20, [(4.5, 26, 0)] * 8, 20),
        (999, [(1000, 200, 0)], 1000),  # the GPU hides the host
        (12, [(9, 2100, 1)] * 8, 12),  # it waited for the hold
        (3, [(4, 5, 0)] * 7 + [(44, 5, 0)], 9),
        (3, [(4, 5, 0)] * 7 + [(4, 203, 0)], 28),
    ],
)
def test_a_call_costs_the_larger_of_the_two_mean_times(ask, in_a_row, calls, cost):
    figures = [x for gpu, host, waited in calls for x in (gpu * US, host * US, waited)]
    assert float(ask("cost", "-", "-", in_a_row * US, *figures)) == pytest.approx(cost * US)


def test_a_type_that_cannot_be_drawn_or_named_does_not_compile(tmp_path):
    (tmp_path / "a.cu").write_text(
        '#include "harness/case.cuh"\nstruct Point { float x; int y; };\n'
        "harness::Input<Point> points(8, harness::uniform(1));\nharness::Types<Point> types;\n"
    )
    command = ["nvcc", "-std=c++17", "-I", ROOT, "--ptx", "a.cu"]
    errors = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "cannot draw this type" in errors.splitlines()[0]
    assert "The axis T takes" in errors
