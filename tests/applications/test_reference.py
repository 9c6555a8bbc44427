"""What passes for the original's results, and what does not."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from autocuda.benches.application.arrays import ExpectedArray
from autocuda.benches.application.downloads import ExpectedDownloads
from autocuda.benches.application.judge import Judge
from autocuda.benches.application.memory import ExpectedMemory
from autocuda.benches.application.observation import Observation
from autocuda.benches.application.replacements import draw_replacements
from autocuda.benches.application.text import ExpectedText, OtherText
from autocuda.core.errors import Failure
from autocuda.trace.copies import Download, Upload
from autocuda.trace.elements import FLOAT32, FLOAT64, INT32, declared, guessed

RNG = np.random.default_rng(0)
NORMAL = RNG.standard_normal(5000)
SINGLES = NORMAL.astype("f4")


def as_bytes(values):
    return np.ascontiguousarray(values).view("u1")


def changed(values, index, value):
    values = values.copy()
    values[index] = value
    return values


def rounded(values):
    return np.nextafter(values, values * 2)


@pytest.mark.parametrize(
    ("values", "name"),
    [
        (NORMAL, "float64"),
        (np.arange(1000.0), "float64"),
        (np.array([3.3]), "float64"),
        (SINGLES, "float32"),
        (SINGLES[:7], "float32"),
        (np.ones(64, "f4"), "float32"),
        (np.arange(-500, 500, dtype="i4"), "int32"),
        (np.arange(1000, dtype="i8"), "int32"),
        (RNG.integers(0, 2**32, 1000, dtype="u4"), "int32"),
        (np.zeros(7, "u1"), "byte"),
    ],
)
def test_a_type_is_guessed_from_the_values(values, name):
    assert guessed(as_bytes(values)).name == name


def test_a_type_is_read_from_the_kernels_name():
    kernel = "_Z1kPKdP6float4PjP13__nv_bfloat16P4MeshiPPf"
    names = [getattr(declared(kernel, index), "name", None) for index in range(8)]
    assert names == ["float64", "float32", "int32", "bfloat16", None, None, None, None]
    assert declared("plain_c_name", 0) is None


@pytest.mark.parametrize(
    ("found", "passes"),
    [
        (NORMAL * (1 + 1e-13), True),
        (changed(NORMAL, 4999, 0), False),
        (changed(NORMAL, 7, np.nan), False),
        (changed(NORMAL, 7, np.inf), False),
        (SINGLES.astype(float), False),
        (NORMAL[::-1], False),
    ],
)
def test_floats_may_differ_only_by_roundings(found, passes):
    expected = ExpectedArray(NORMAL, [NORMAL, rounded(NORMAL)], FLOAT64.epsilon)
    assert (expected.mismatch(found) is None) == passes


def test_the_error_allowed_follows_the_originals_own():
    noisy = ExpectedArray(NORMAL, [NORMAL + 1e-6 * NORMAL[::-1]], FLOAT64.epsilon)
    assert noisy.mismatch(NORMAL + 2e-6 * np.roll(NORMAL, 1)) is None
    assert "on average" in noisy.mismatch(NORMAL + 1.2e-5)
    chaotic = ExpectedArray(NORMAL, [NORMAL * np.roll(NORMAL, 1)], FLOAT64.epsilon)
    assert not chaotic.is_evidence and "nan" in chaotic.mismatch(changed(NORMAL, 0, np.nan))


def test_a_sentinel_does_not_widen_the_error():
    values = changed(SINGLES, 0, 3e38)
    assert ExpectedArray(values, [values], FLOAT32.epsilon).mismatch(changed(values, 1, 9))


def test_tiny_probabilities_count():
    values = np.exp(-(np.linspace(0, 3, 2000) ** 4)).astype("f4")
    expected = ExpectedArray(values, [rounded(values)], FLOAT32.epsilon)
    assert expected.mismatch(values * np.float32(1 + 1e-6)) is None
    assert "is 0.0" in expected.mismatch(np.where(values < 1e-20, 0, values))


def test_integers_are_exact_but_may_come_in_any_order_if_the_originals_do():
    values = np.arange(1000) + 2**60
    assert ExpectedArray(values, [values], 0).mismatch(changed(values, 5, values[5] + 1))
    values = np.arange(1000)
    assert ExpectedArray(values, [values], 0).mismatch(values[::-1])
    appended = ExpectedArray(values, [RNG.permutation(values)], 0)
    assert appended.mismatch(values[::-1]) is None and appended.mismatch(changed(values, 5, 6))


def test_each_field_of_a_struct_is_judged_as_its_own_type():
    particles = np.zeros(5000, "f4,f4,f8,i4,i4")
    particles["f0"], particles["f1"], particles["f2"] = SINGLES, SINGLES[::-1], NORMAL * 1.6e-19
    particles["f3"] = np.arange(5000)
    expected = ExpectedMemory(as_bytes(particles), [as_bytes(particles)], None)

    def mismatch(field, values):
        other = particles.copy()
        other[field] = values
        return expected.mismatch(as_bytes(other))

    assert mismatch("f2", rounded(particles["f2"])) is None
    assert mismatch("f0", rounded(SINGLES)) is None
    assert "float64 fields" in mismatch("f2", particles["f2"].astype("f4"))
    assert "float32 fields" in mismatch("f0", SINGLES * 1.001)
    assert "is 1, and the original has 0" in mismatch("f4", changed(particles["f4"], 9, 1))


def download(values, site="a", element=FLOAT32, times=1, followed=False, blocks=0, earlier=None):
    earlier = None if earlier is None else as_bytes(earlier)
    place = "process", ord(site) << 32
    return Download(site, place, as_bytes(values), times, followed, blocks, element, "", earlier)


def mismatch(original, found, felt=""):
    return ExpectedDownloads(original, [original], felt).mismatch(found)


def test_one_download_cannot_stand_for_two():
    both = [download(SINGLES), download(SINGLES, "b")]
    assert mismatch(both, both[::-1]) is None
    assert "download 2" in mismatch(both, [both[0], download(0 * SINGLES, "b")])


def test_what_only_steers_the_host_may_go():
    flag, result = download(np.zeros(1, "i4"), "b", INT32, times=9), download(SINGLES)
    assert mismatch([flag, result], [result], felt="b") is None
    assert "is missing" in mismatch([flag, result], [download(SINGLES + 0)])
    assert "is missing" in mismatch([flag], [], felt="b")


def test_partial_sums_may_be_grouped_otherwise():
    sums = abs(SINGLES[:100])
    original = [download(sums, blocks=100)]
    total = download(np.array([sums.sum(dtype=float)]), element=FLOAT64)
    assert mismatch(original, [total], felt="a") is None
    assert mismatch(original, [download(sums[::2] + sums[1::2])], felt="a") is None
    assert mismatch(original, [total])
    assert mismatch(original, [download(changed(sums, sums.argmin(), 0.5))], felt="a")


def test_earlier_frames_count_while_they_still_come_back():
    def frames(earlier):
        return [download(SINGLES[:1000], times=5, earlier=earlier)]

    original = frames(SINGLES[1000:])
    assert "before its last time" in mismatch(original, frames(changed(SINGLES[1000:], 3, 9)))
    assert mismatch(original, [download(SINGLES[:1000])]) is None


PRINTED = """Started on Mon Mar  4 10:15:00 2024, using 512 MiB
step 1: loss 4.250000 (12.50 ms)
step 2: loss 3.125000 (12.25 ms)
max error 0.000000e+00
traffic served: 975.5 MB
checksum 123456789012345678901
"""


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("12.50", "0.75", None),
        ("Mon Mar  4 10:15:00", "Tue Apr 15 23:01:09", None),
        ("512", "64", None),
        ("975.5", "1219.6", "traffic"),
        ("4.250000", "4.250003", None),
        ("0.000000e+00", "2.400000e-07", None),
        ("0.000000e+00", "2.400000e-02", "max error"),
        ("4.250000", "4.260000", "is 4.26, and the original has 4.25"),
        ("4.250000", "nan", "is nan"),
        ("8901", "8902", "checksum"),
        ("step 2: loss 3.125000 (12.25 ms)\n", "", "1 lines read"),
        ("max error", "PASS\nmax error", "`PASS` is not the original's"),
    ],
)
def test_what_is_printed_must_match_but_for_costs(old, new, why):
    slowed = OtherText(PRINTED.replace("12.", "1."), shows_times=True, has_same_results=False)
    found = ExpectedText(PRINTED, [slowed], FLOAT32.epsilon, 1).mismatch(PRINTED.replace(old, new))
    assert why in found if why else found is None


def test_only_the_floats_of_large_uploads_are_replaced():
    arrays = np.append(SINGLES, np.float32(0.5)), np.full(4, 0.5, "f4"), np.arange(999, dtype="i4")
    table = draw_replacements([Upload(a.nbytes, as_bytes(a)) for a in arrays], 0.25, RNG)
    old, new = (table[:, column].astype("u4").view("f4") for column in (1, 2))
    assert set(table[:, 0]) == {4} and len(table) > 4900 and {*old} <= {*SINGLES}
    assert (new / old >= 0.749).all() and (new / old <= 0.876).all() and not {*old} & {*new}


@pytest.mark.parametrize("form", ["%d", "%.4f"])
def test_a_long_table_of_numbers_is_compared_like_a_short_one(form):
    def printed(rows):
        return "P3\n" + "".join(" ".join(form % x for x in row) + "\n" for row in rows) + "done\n"

    rows = RNG.integers(1, 256, (3000, 3))
    expected = ExpectedText(printed(rows), [], FLOAT32.epsilon, 1)
    assert expected.mismatch(printed(rows).replace(" ", "  ")) is None
    assert "value 2,999 of 3,000 is 0" in expected.mismatch(printed(changed(rows, (2999, 1), 0)))
    assert expected.mismatch(printed(rows[:-1]))
    assert expected.mismatch(printed(rows).replace(form % rows[9, 0], "1-2", 1))


@pytest.mark.parametrize("is_busy", [False, True])
def test_a_spoilt_run_that_hangs_counts_only_if_a_sound_one_ends_in_time(is_busy, tmp_path):
    flag = replace(download(np.zeros(1, np.int32)), site="flag", times=9, is_followed=True)
    run = Observation("", {}, SimpleNamespace(seconds=1), [flag])

    class Machine(Judge):
        def __init__(self):
            pass

        def run_original(self, command, conditions, logs, timeout=0):
            if is_busy or conditions.spoilt_site:
                raise Failure("timeout", "the original took too long")
            return run

    assert Machine()._felt(None, run, [run], [], tmp_path) == ([] if is_busy else ["flag"])
