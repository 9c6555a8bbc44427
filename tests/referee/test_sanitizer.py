"""compute-sanitizer before a keep: against a stand-in that prints as it does, and on a GPU."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from autocuda.benches.sanitizer import sanitize
from autocuda.core.errors import Failure
from autocuda.project.fields import Command
from benches.paired_project import paired_project
from support import LAYOUT, Project, copy_checkout, needs_gpu

STAND_IN = """#!/bin/sh
tool=$2; echo "$tool" >> "$(dirname "$0")/calls"
while [ "$1" != /bin/sh ]; do shift; done
echo "========= COMPUTE-SANITIZER"; "$@" || exit
[ ! -e built.sh ] || . ./built.sh
[ ! -e "$(dirname "$0")/machine.sh" ] || . "$(dirname "$0")/machine.sh"
case "$tool $fault" in
  "memcheck bounds") printf '========= Invalid __global__ read of size 4 bytes
=========     at k()+0x70\\n========= ERROR SUMMARY: 32 errors\\n' ;;
  "racecheck race") printf '========= Error: Race reported between Write access at k()
========= RACECHECK SUMMARY: 1 hazard displayed (1 error, 0 warnings)\\n' ;;
  *silent) ;;
  *device) printf '========= Error: Device not supported\n========= ERROR SUMMARY: 1 error\n' ;;
  *cpu) echo "========= Error: Target application terminated before first instrumented API call"
    exit 255 ;;
  "memcheck endless") echo "========= Invalid __global__ write of size 4 bytes"; sleep 60 ;;
  memcheck*) echo "========= ERROR SUMMARY: 0 errors" ;;
  *) echo "========= RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)" ;;
esac
"""
SANITIZE = "sanitize: [memcheck, racecheck]\n    timeout:"


@pytest.fixture
def tools(tmp_path, monkeypatch):
    tools = Project(tmp_path / "bin")
    tools.write({"compute-sanitizer": STAND_IN})
    (tools.root / "compute-sanitizer").chmod(0o755)
    monkeypatch.setenv("PATH", str(tools.root), prepend=":")
    return tools


def test_only_a_winner_is_sanitized_and_a_finding_stops_the_keep(toy, tools):
    toy.write({"project-layout.md": LAYOUT.replace("timeout:", SANITIZE)})
    toy.start()
    assert toy.trial("small=20")["status"] == "regressed"
    assert tools.read("calls").split() == ["memcheck", "racecheck"]  # the baseline's
    for fault, status, reason in [
        (
            "bounds",
            "validation_error",
            "memcheck found: Invalid __global__ read of size 4 bytes at",
        ),
        ("race", "validation_error", "racecheck found: Error: Race reported"),
        ("silent", "runtime_error", "gave no summary"),
        ("none", "improved", "faster"),
    ]:
        trial = toy.trial(f"small=5 fault={fault}")
        assert (trial["status"], reason in trial["reason"]) == (status, True)


def test_with_a_gpu_two_tools_run_by_default(toy, tools, card):
    assert not [note for note in toy.start()["baseline"]["notes"] if "check" in note]
    for fault, reason in [
        ("bounds", "memcheck found: Invalid __global__ read"),
        ("race", "racecheck found"),
        ("endless", "memcheck found: Invalid __global__ write"),
    ]:
        trial = toy.trial(f"small=5 fault={fault}")
        assert (trial["status"], trial["reason"].startswith(reason)) == ("validation_error", True)
    assert toy.trial("small=5")["status"] == "improved"
    assert toy.trial("small=2 fault=bounds")["status"] == "validation_error"

    tools.write({"machine.sh": "fault=device"})  # as after a move to a machine that it refuses
    trial = toy.trial("small=2")
    assert trial["status"] == "improved"
    assert "Device not supported" in "".join(trial["notes"])


def test_a_tool_that_a_keep_cannot_afford_is_left_to_finish(toy, tools, card):
    tools.write({"machine.sh": "[ $tool = memcheck ] || sleep 60"})
    assert "no time for racecheck, which `finish` runs" in "".join(toy.start()["baseline"]["notes"])
    tools.write({"machine.sh": "", "calls": ""})
    assert toy.trial("small=5 fault=race")["status"] == "improved"
    assert tools.read("calls") == "memcheck\n"
    assert toy.run("finish", code=1)["reason"].startswith("racecheck found")


@pytest.mark.parametrize("fault", ["bounds", "cpu"])
def test_what_the_baseline_fails_too_is_left_out_and_named(toy, tools, card, fault):
    tools.write({"machine.sh": f"fault={fault}"})
    assert "toy is not checked by memcheck" in "".join(toy.start()["baseline"]["notes"])
    assert toy.trial("small=5")["status"] == "improved"
    assert "toy is not checked by memcheck" in "".join(toy.run("finish")["notes"])


def test_a_server_is_sanitized_by_default(tools, card, tmp_path, monkeypatch):
    own = paired_project(tmp_path, monkeypatch)
    own.start()
    tools.write({"machine.sh": 'case "$*" in *.slots/001/*) fault=race;; esac'})
    own.write({"kernel.json": '{"seconds": [1, 1]}'})
    assert own.run("trial", "-m", "A race")["reason"].startswith("racecheck found")


def test_an_empty_list_turns_them_off(toy, tools, card):
    toy.write({"project-layout.md": LAYOUT.replace("timeout:", "sanitize: []\n    timeout:")})
    toy.start()
    assert toy.trial("small=5 fault=bounds")["status"] == "improved"
    assert toy.run("finish")["ok"] and not (tools.root / "calls").exists()


PROGRAM = """#include <cstdio>
#include "kernel.cuh"
int main() {
  float *data, first;
  cudaMalloc(&data, 256), kernel<<<1, 64>>>(data);
  cudaMemcpy(&first, data, 4, cudaMemcpyDeviceToHost);
  printf("n=1 time: %d\\n", cost);
  return first != 1;
}
"""
KERNEL = """const int cost = {};
__global__ void kernel(float* data) {{
  __shared__ volatile float s[64];
  s[threadIdx.x] = 1; {}
  data[threadIdx.x] = s[63 - threadIdx.x] * 0 == 0 || true; {}
}}
"""


@needs_gpu
@pytest.mark.xdist_group("gpu")
def test_the_real_tool_finds_what_validation_misses(tmp_path):
    layout = LAYOUT.replace("timeout:", SANITIZE).replace("kernel.sh, ", "kernel.cuh, ")
    layout = layout.replace("sh -n kernel.sh && cp kernel.sh built.sh", "nvcc -arch=sm_{arch} m.cu")
    layout = layout.replace("sh check.sh", "./a.out").replace("sh bench.sh", "./a.out")
    safe = "__syncthreads();"
    files = {"m.cu": PROGRAM, "kernel.cuh": KERNEL.format(9, safe, ""), "project-layout.md": layout}
    project = Project(tmp_path / "project", files)
    project.start("--max-pairs", "12")
    versions = {"0.cuh": (safe, "data[64] = 0;"), "1.cuh": ("", ""), "2.cuh": (safe, "")}
    Project(tmp_path).write({name: KERNEL.format(5, *v) for name, v in versions.items()})
    trials = project.run("trial", "-m", "x", "--each", *(tmp_path / name for name in versions))
    reasons = [trial["reason"] for trial in trials]
    assert reasons[0].startswith("memcheck found: Invalid __global__ write")
    assert reasons[1].startswith("racecheck found: Error: Race reported")
    assert trials[2]["status"] == "improved"


@needs_gpu
@pytest.mark.xdist_group("gpu")
def test_the_harness_runs_under_the_real_tool(tmp_path):
    clone = copy_checkout(tmp_path)
    clone.run("discover")
    clone.write(
        {"project-layout.md": clone.read("project-layout.md").replace("timeout:", SANITIZE)}
    )
    clone.start("--benchmark", "stencil")
    clone.write({"kernels/stencil/kernel.cuh": clone.read("campaigns/stencil/best.cuh")})
    trial = clone.run("trial", "-m", "The best")
    assert (trial["status"], trial["seconds"]["sanitize"] > 0) == ("improved", True)


SOURCES = {"0/warps.py": "def k(x):\n    x.store(1)\n    gl.warp_specialize(parts)\n"}
SOURCES |= {"0/plain.py": "def k(x):\n    pass\n"}
NVJET = "nvjet_sm90_tst_96x128_64x7_2x1_v_bz_bias_TNN+0xa60"


@pytest.mark.parametrize(
    ("read", "write", "errors", "is_race"),
    [
        ("k+0x110 in warps.py:1", "k+0xbc50 in warps.py:3", 1, False),
        ("k+0x110 in warps.py:1", "k+0xbc50 in warps.py:3", 2, True),
        ("k+0x110 in warps.py:1", "k+0xbc50 in warps.py:2", 1, True),
        ("k+0x110 in warps.py:1", "k+0xbc50", 1, True),
        ("k+0x110 in plain.py:1", "k+0xbc50 in plain.py:1", 1, True),
        (NVJET, NVJET, 1, False),
        ("k+0x110", "k+0xbc50", 1, True),
    ],
)
def test_what_racecheck_is_known_to_mistake_is_no_race(tmp_path, read, write, errors, is_race):
    """The report's form is that of CUDA 13.0 on an H100."""
    report = f"""========= COMPUTE-SANITIZER
========= Error: Race reported between Read access at {read}
=========     and Write access at {write} [6 hazards]
=========
========= RACECHECK SUMMARY: {errors} hazards displayed ({errors} errors, 0 warnings)
"""
    Project(tmp_path).write(SOURCES | {"log": report})
    shell, command = SimpleNamespace(run=lambda *_: None), Command.model_validate("true")
    with pytest.raises(Failure, match="racecheck found") if is_race else nullcontext():
        sanitize(shell, "racecheck", command, tmp_path, tmp_path / "log", 1)
