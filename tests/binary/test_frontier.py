import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from autocuda.binary.architectures import architecture
from autocuda.binary.frontier.pairing import families, title
from autocuda.binary.frontier.points import mark_frontier, telling_caps
from autocuda.binary.occupancy import Demand
from autocuda.report.inspect.frontier import show_frontier
from binary.building import SOURCES, by_name, inspect, inspect_text, refusal

CAPPED = SOURCES / "capped.cu"
SM_90 = ("--arch", "sm_90")


def with_flags(*arguments, flags):
    return json.loads(inspect_text("tune-regs", *arguments, *SM_90, "--json", "--", *flags))


def curves(result):
    return {curve["title"]: curve for curve in result["kernels"]}


def at_cap(curve, cap):
    return next(point for point in curve["points"] if point["cap"] == cap)


def figures(kernel):
    return kernel["registers"], kernel["spill_store_bytes"], kernel["spill_load_bytes"]


@pytest.fixture(scope="module")
def swept(build):
    return inspect("tune-regs", build.ptx("capped.cu"), *SM_90, "--threads", 256)


def test_each_default_cap_gains_a_block(swept):
    points = curves(swept)["plain"]["points"]
    blocks = [point["occupancy"]["blocks_per_sm"] for point in points]
    assert points[0]["cap"] is None and points[-1]["cap"] == 32
    assert blocks == sorted(set(blocks)) and len(blocks) > 2
    assert all(point["registers"] <= point["cap"] for point in points[1:])


def test_a_capped_build_agrees_with_ptxas(swept, build):
    cubin = build.cubin("capped.cu", ptxas=["-maxrregcount=32"])
    log = (cubin.parent / "log").read_text()
    said = re.search(r"for plain\n.*?(\d+) bytes spill stores, (\d+) bytes spill loads", log)
    point = at_cap(curves(swept)["plain"], 32)
    assert figures(point) == (32, int(said[1]), int(said[2]))
    assert point["spills"]["total_bytes"] == int(said[1]) + int(said[2]) > 0


def test_launch_bounds_outrank_the_flag_so_they_are_overridden_and_named(swept, build):
    flagged = by_name(inspect("ls", build.cubin("capped.cu", ptxas=["-maxrregcount=32"])))
    assert flagged["bounded"]["registers"] > 32
    found = curves(swept)
    assert [found[name]["own_limits"] for name in ("plain", "bounded", "limited")] == [
        [],
        ["maxntid"],
        ["maxnreg"],
    ]
    assert at_cap(found["bounded"], 32)["registers"] == 32
    text = "\n".join(show_frontier(swept))
    assert "because of its .maxntid" in text and "predicts no speed" in text


def test_a_kernel_that_spills_also_gets_higher_caps(swept):
    limited = curves(swept)["limited"]
    assert at_cap(limited, None)["spill_instrs"] and not at_cap(limited, 255)["spill_instrs"]


def test_spills_in_a_loop_are_told_from_those_outside(build):
    ptx = build.ptx("capped.cu")
    result = inspect("tune-regs", ptx, *SM_90, "--kernel", "plain", "--caps", "24,48")
    (curve,) = result["kernels"]
    tight, loose = at_cap(curve, 24)["spills"], at_cap(curve, 48)["spills"]
    assert 0 < tight["loop_bytes"] < tight["total_bytes"]
    assert loose["total_bytes"] and not loose["loop_bytes"]
    assert tight["sites"][0]["loop_depth"] and tight["sites"][0]["place"] == f"{CAPPED}:14"
    fit = curve["points"][0]["occupancy"]
    assert (fit["basis"], fit["threads_from"]) == ("estimate", None)
    assert "taken to be 256 threads" in result["warnings"][0]


def test_a_function_called_from_a_loop_spills_in_that_loop(build):
    ptx = build.ptx("capped.cu", "-DCALLS")
    (curve,) = inspect("tune-regs", ptx, *SM_90, "--caps", 24)["kernels"]
    point = at_cap(curve, 24)
    own = point["spill_store_bytes"] + point["spill_load_bytes"]
    assert point["spills"]["loop_bytes"] >= point["spills"]["total_bytes"] - own > 0


def test_a_kernel_that_cannot_meet_a_cap_costs_only_its_own_row(build, tmp_path):
    registers = ", ".join(f"%f{index}" for index in range(32))
    stores = "".join(f"st.global.f32 [%rd+{4 * index}], %f{index};\n" for index in range(32))
    (tmp_path / "two.ptx").write_text(
        ".version 8.0\n.target sm_90a\n.address_size 64\n"
        "// .entry ghost() .maxnreg 32 {\n.visible .entry small() { ret; }\n"
        ".visible .entry wide(.param .u64 p) {\n.reg .f32 %f<32>;\n.reg .b64 %rd;\n"
        "ld.param.u64 %rd, [p];\nwgmma.fence.sync.aligned;\n"
        f"wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {{{registers}}}, %rd, %rd, "
        "0, 1, 1, 0, 0;\nwgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;\n"
        f"{stores}ret; }}\n"
    )
    result = inspect("tune-regs", tmp_path / "two.ptx", "--caps", 24)
    assert [(each["kernel"], each["cap"]) for each in result["failures"]] == [("wide", 24)]
    assert "registers" in result["failures"][0]["error"]
    assert {name: len(c["points"]) for name, c in curves(result).items()} == {"small": 2, "wide": 1}


def test_a_matrix_pairs_templates_and_goes_on_past_an_error(build):
    launch = "--threads", "WIDTH, 8", "--smem-dynamic", "WIDTH * 1024"
    result = inspect("tune", CAPPED, *SM_90, "-DWIDTH=3,4,8", "-DTEMPLATES", *launch)
    names = sorted([point["short_name"] for point in c["points"]] for c in result["kernels"])
    assert names == [["walk<float, 4>", "walk<float, 8>"], ["walk<float, 8>", "walk<float, 16>"]]
    fits = [point["occupancy"] for point in result["kernels"][0]["points"]]
    assert [(f["threads"], f["dynamic_shared_bytes"]) for f in fits] == [(32, 4096), (64, 8192)]
    (failure,) = result["failures"]
    assert failure["defines"]["WIDTH"] == "3"
    assert re.search(r"capped.cu\(5\): error.*no threes", failure["error"])
    assert "not built: WIDTH=3" in "\n".join(show_frontier(result))


def test_values_and_paths_arrive_as_typed_and_nothing_is_left(build, tmp_path, monkeypatch):
    folder = tmp_path / "a $HOME, `b`"
    folder.mkdir()
    monkeypatch.chdir(folder)
    (folder / "sizes.h").write_text("template <int A, int B> struct Pair { char c[A * B]; };\n")
    Path("k$1.cu").write_text(
        '#include "sizes.h"\nstatic_assert(sizeof(TEXT) == sizeof("$(echo)`echo`"), "");\n'
        "__global__ void k(char* out) { __shared__ TYPE held; held.c[*out] = 1; __syncthreads();"
        " *out = held.c[0]; }\n"
    )
    values = "-DTYPE=Pair<8, 16>", '-DTEXT="$(echo)`echo`"'
    result = with_flags("k$1.cu", *values, flags=["--keep"])
    assert result["kernels"][0]["points"][0]["shared_bytes"] == 128
    assert "none would raise its occupancy" in result["warnings"][-1]
    assert sorted(path.name for path in folder.iterdir()) == ["k$1.cu", "sizes.h"]


def test_ptxas_flags_reach_the_capped_builds_too(build):
    flags = "-Xptxas", "-O1", "-maxrregcount", "40"
    result = with_flags(CAPPED, "--kernel", "plain", "--caps", 40, flags=flags)
    given, capped = result["kernels"][0]["points"]
    assert figures(given) == figures(capped) and given["instructions"] == capped["instructions"]
    assert "only ptxas saw the caps" in result["warnings"][-1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-DA=1..100", "-DB=1..100"], "10,000 configurations pass the limit"),
        (["-DA=1..100", "--caps", "auto"], "of up to 11 builds each"),
        (["-DA=1", "-DA=2"], "given twice"),
        (["-D1A=1"], "a name and its values"),
        (["-DA=1,,2"], "is no value"),
        (["-DA=1\n#include <x>"], "line end"),
        (["-DA=1,", "2"], "ends in a comma"),
        (["-DA=1", "2"], "neither the one FILE nor a flag"),
        (["-DA=1", "--caps", "16"], "from 24 to 255"),
        (["-DA=1", "--threads", "B"], "the known names are A"),
        (["-DA=1", "--threads", "2048"], "at most 1024"),
        (["-DA=1,3", "--smem-dynamic", "8/A"], "with A=3"),
        (["-DA=1", "--", "-Xcompiler", "a;b"], "to a shell"),
        (["-DA=1", "--", "-DB=$C"], "to a shell"),
        (["-DA=1", "--", "--json"], "Put it before"),
        (["-DA=1", "--", "-o", "x"], "Leave it out"),
        (["-DA=1", "--", "-arch=sm_80"], "Give --arch"),
    ],
)
def test_a_bad_request_is_refused_before_compiling(arguments, cause):
    assert cause in refusal("tune", CAPPED, *SM_90, *arguments)


def test_a_bad_file_is_refused(build, tmp_path):
    ptx = build.ptx("capped.cu")
    assert "--arch sm_90" in refusal("tune-regs", CAPPED)
    assert "does not exist" in refusal("tune-regs", tmp_path / "no.cu")
    assert "neither CUDA source nor PTX" in refusal("tune-regs", __file__)
    assert "has no macros" in refusal("tune", ptx, "-DA=1,2")
    assert "several values" in refusal("tune-regs", CAPPED, "-DA=1,2")
    assert f"No kernel in {ptx} matches" in refusal("tune-regs", ptx, "--kernel", "other")
    (tmp_path / "none.ptx").write_text(".version 8.0\n.target sm_80\n")
    assert "has no kernel" in refusal("tune-regs", tmp_path / "none.ptx")


def test_an_interrupt_stops_the_compilers_and_their_children(tmp_path):
    nvcc, started, scratch = tmp_path / "nvcc", tmp_path / "started", tmp_path / "scratch"
    nvcc.write_text(f"#!/bin/sh\nsleep 60 &\necho $! >> {started}\nwait\n")
    nvcc.chmod(0o755)
    scratch.mkdir()
    started.touch()
    command = [sys.executable, "-m", "autocuda", "inspect", "tune", CAPPED, *SM_90, "-DA=1..9"]
    env = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}", "TMPDIR": str(scratch)}
    with subprocess.Popen([*command, "--jobs", "2"], env=env) as child:
        while len(started.read_text().split()) < 2 and child.poll() is None:
            time.sleep(0.02)
        # It is handled as Ctrl-C is, and never inherited as ignored. Any thread may be given it.
        threads = {each.id for each in psutil.Process(child.pid).threads()}
        os.kill(max(threads - {child.pid}), signal.SIGTERM)
        assert child.wait(20) == 130
    sleepers = started.read_text().split()
    assert len(sleepers) == 2 and not list(scratch.iterdir())
    states = subprocess.run(["cat", *(f"/proc/{p}/cmdline" for p in sleepers)], capture_output=True)
    assert not states.stdout


def test_caps_stop_where_shared_memory_binds():
    demand = Demand(architecture("sm_90"), 256, 200)
    assert telling_caps(demand, spills=False) == [32, 40, 48, 64, 80, 128]
    assert telling_caps(demand.with_("shared_bytes", 100_000), spills=False) == [128]
    assert telling_caps(demand.with_("registers", 32), spills=False) == []


def test_the_frontier_keeps_ties_and_drops_what_is_beaten_or_cannot_launch():
    builds = [(0.25, 0, 0), (0.25, 0, 0), (0.25, 8, 0), (0.5, 64, 0), (0.5, 32, 32), (0.5, 64, 8)]
    points = [
        {"occupancy": {"fraction": share}, "spills": {"total_bytes": total, "loop_bytes": loop}}
        for share, total, loop in [*builds, (0.0, 0, 0)]
    ]
    mark_frontier(points)
    assert [index for index, point in enumerate(points) if point["on_frontier"]] == [0, 1, 3, 4]
    mark_frontier(points[-1:])
    assert not points[-1]["on_frontier"]


def test_instances_pair_by_likeness_when_one_is_missing():
    float_4, double_4, double_8 = (f"_Z1kI{t}Li{n}EEvv" for t, n in ("f4", "d4", "d8"))
    found = families([[float_4, double_4], [], [double_8, "other"]])
    assert found == [{0: float_4}, {0: double_4, 2: double_8}, {2: "other"}]
    assert [title(family) for family in found] == ["k<float, 4>", "k<double, *>", "other"]
