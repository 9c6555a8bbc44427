"""Spaces, and the ways through them."""

import importlib

import pytest

from autocuda.benches.shell import with_nvcc_flags
from autocuda.core.errors import Refusal
from autocuda.proposers.tune.marks import read_marks
from autocuda.proposers.tune.optimiser import Optimiser
from autocuda.proposers.tune.results import MEASURED, ConfigResults, Result, Scale
from autocuda.proposers.tune.scopes import Scopes
from autocuda.proposers.tune.sharing import recombined
from autocuda.proposers.tune.spills import REPORT_FLAGS, excess, read_spills
from autocuda.records.limits import Limits
from autocuda.referee.sampling import Scoring
from support import FORMATS, ROOT, needs_shared

AXES = {name: {"benchmark": "mm", "T": name} for name in ("F16", "F32")}
BY_TYPE = """\
namespace half { int m = 1; }    // tune T=F16: 1..4
namespace single { int m = 1; }  // tune T=F32: 1..4
"""


def spaces(source, only=(), axes=AXES, narrowed=()):
    scopes = Scopes(axes, {"k.cu": ["mm"]}, narrowed)
    return scopes.spaces([read_marks("k.cu", source.encode())], only)


def sizes(*arguments, **options):
    return {space.scope: len(space.listed) for space in spaces(*arguments, **options)}


def test_scopes_that_share_no_state_are_searched_apart():
    assert sizes(BY_TYPE + "// tune require: m < 4") == {"mm T=F16": 3, "mm T=F32": 3}
    assert sizes(BY_TYPE + "// tune T=F32 require: m < 3") == {"mm T=F16": 4, "mm T=F32": 2}
    assert sizes(BY_TYPE, only=["T=F32"]) == {"mm T=F32": 4}
    assert sizes(BY_TYPE, axes={"F16": AXES["F16"]}, narrowed=["T"]) == {"mm T=F16": 4}


def test_a_shared_parameter_or_a_requirement_joins_them():
    shared = BY_TYPE + "int stages = 2;  // tune: 1, 2\n"
    assert sizes(shared + "// tune require: m * stages <= 4") == {"mm": 16 + 4}
    assert sizes(shared, only=["stages"]) == {"mm": 2}
    tied = BY_TYPE.replace("single { int m", "single { int n") + "// tune require: m == n"
    assert sizes(tied) == {"mm T=F16,F32": 4}


def test_a_requirement_may_name_constants_and_words():
    source = """int threads = 8; int unused;
int threads = 4;
int m = 1;  // tune: 0..8
auto order = Row;  // tune: Row, Column
// tune require: threads % m == 0 && (order == Row || m == 1)
"""
    [space] = spaces(source)
    found = [" ".join(space.values(point).values()) for point in space.listed]
    assert found == ["1 Row", "1 Column", "2 Row", "4 Row"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("int a = 1;  // tune T=F8: 1, 2", "no state has T=F8. Choose from: T=F16, T=F32"),
        ("int a = 1;  // tune U=1: 1, 2", "no state has U=1"),
        ("// tune require: m < limit", "limit is neither marked nor a plain number"),
        ("// tune require: 4 / (m - 1) > 1", "with the present values"),
        ("int m = 1;  // tune T=F16: 1, 2; tune require: m > 1", "m is marked at k.cu:1, k.cu:3"),
    ],
)
def test_what_fits_no_state_or_name_is_refused(line, message):
    with pytest.raises(Refusal, match=f"^k.cu:3: {message}"):
        spaces(BY_TYPE + line)


def test_each_type_takes_its_best_from_whichever_configuration_found_it(tmp_path):
    [space] = spaces(BY_TYPE + "int stages = 2;  // tune: 1, 2\n")
    results = ConfigResults(tmp_path, [space], Scale(Scoring(), Limits()))
    seen = {(0, 1, 0): (0.5, 0.1), (2, 3, 0): (0.1, 0.4), (1, 2, 1): (0.2, 0.6)}
    for point, gains in seen.items():
        results.add(space, point, Result(MEASURED, dict(zip(AXES, gains, strict=True))), False)
    assert recombined(space, results) == (0, 3, 0)


def test_every_allowed_configuration_is_asked_for_once():
    [space] = spaces(
        "int a = 1;  // tune: 1..20\nauto b = x;  // tune: x, y, z\n// tune require: a % 4 != 0"
    )
    optimiser, asked = Optimiser(space, seed=1), []
    while point := optimiser.ask():
        asked.append(point)
        optimiser.tell(point, None if point[1] == 2 else -abs(point[0] - 9))
    assert not optimiser.exhaustive and sorted(asked) == space.listed


def test_a_huge_space_with_a_tight_requirement_is_climbed_without_being_listed():
    source = "".join(f"int p{n} = 1;  // tune: 1..100\n" for n in range(6))
    [space] = spaces(source + "// tune require: p0 + p1 + p2 + p3 + p4 + p5 <= 30")
    optimiser, asked = Optimiser(space, seed=0), []
    for _ in range(32):
        asked.append(optimiser.ask())
        optimiser.tell(asked[-1], asked[-1][0])
    assert space.listed is None and len(set(asked)) == 32 and all(map(space.allows, asked))
    assert max(point[0] for point in asked) >= 10


def test_a_fifth_of_the_recorded_matmul_comes_within_two_percent(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    replay = importlib.import_module("tuning_replay")
    space, times = replay.recorded()
    assert len(times) >= 500 and times.keys() <= set(space.listed)
    assert sum(replay.shortfall(space, times, seed) <= 0.02 for seed in range(3)) >= 2


@needs_shared
def test_spills_are_read_from_a_real_report():
    spills = read_spills((FORMATS / "ptxas/cuda13_two_archs_spills.txt").read_text())
    assert {name: n for name, n in spills.items() if n} == {"_Z6spillsPfi": 1372}
    assert len(spills) == 6


def test_only_spills_beyond_the_usual_count():
    usual = {"slow_path": 400, "tiles<4>": 16}
    assert excess({"slow_path": 400, "tiles<8>": 16}, usual) is None
    assert excess({"slow_path": 400, "tiles<8>": 24}, usual) == (
        "it spills 24 bytes, up from 16, in tiles<8>"
    )
    assert with_nvcc_flags({"NVCC_APPEND_FLAGS": "-w"}, REPORT_FLAGS) == {
        "NVCC_APPEND_FLAGS": "-w -Xptxas -v"
    }
