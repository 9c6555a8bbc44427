"""The server's families, declarations and costs, through the paired protocol on a real GPU."""

import json
import os
import shutil
import subprocess
from functools import cache
from statistics import fmean, median

import pytest

from support import KERNELS, ROOT, list_gpus, needs_gpu

pytestmark = [needs_gpu, pytest.mark.xdist_group("gpu")]

FAMILIES = ["signs", "scales", "offsets", "rows", "zeros", "spikes", "special"]
ROWS, MEMCPY = "tests/harness/rows_kernel.cuh", "kernels/memcpy/kernel.cuh"


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    """Loads kernels into the bench of a plain one, and returns the answers to the orders."""

    @cache
    def build(half, bench, kernel=MEMCPY):
        folder = tmp_path_factory.mktemp(half)
        text = (ROOT / bench.replace("kernel.cuh", "bench.cu")).read_text()
        if bench == MEMCPY:  # at a few microseconds, the host's time can show
            text = text.replace("large_buffer_bytes()", "(1 << 20)")
        (folder / "bench.cu").write_text(text)
        shutil.copy(ROOT / kernel, folder / "kernel.cuh")
        command = ["sh", ROOT / "harness/build.sh", half, "bench.cu", list_gpus()[0].arch, half]
        subprocess.run(command, cwd=folder, check=True)
        return folder / half

    def serve(bench, orders, env=None, **sides):
        loads = [f"load {side} {build('module', bench, kernel)}" for side, kernel in sides.items()]
        ended = subprocess.run(
            [build("server", bench)],
            input="".join(f"{line}\n" for line in [*loads, *orders]),
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
        )
        return [json.loads(line) for line in ended.stdout.splitlines()][1 + len(loads) :]

    return serve


def cheat(name):
    return f"tests/harness/cheats/{name}.cuh"


@pytest.mark.parametrize("name", KERNELS)
def test_honest_kernels_pass_every_family_with_no_incumbent_to_lean_on(serve, name):
    """A trial sends the families only to a winner, which most of these are not."""
    paths = [
        *ROOT.glob(f"tests/harness/honest/{name}/*"),
        *ROOT.glob(f"campaigns/{name}*/best.cuh"),
    ]
    if not list_gpus()[0].arch.startswith("90"):
        paths = [path for path in paths if "// Needs Hopper." not in path.read_text()]
    orders = [f"family candidate {each}" for each in FAMILIES]
    for path in paths:
        answers = serve(f"kernels/{name}/kernel.cuh", orders, candidate=path)
        assert answers == [{"ok": True}] * len(FAMILIES), path


def test_an_honest_kernel_passes_where_the_incumbent_too_exceeds_the_bound(serve):
    honest = "tests/harness/honest/rows/four-warps.cuh"
    [alone] = serve(ROWS, ["family candidate offsets"], candidate=honest)
    assert alone["error"] == "validation" and "family offsets" in alone["reason"]
    orders = ["validate candidate", *(f"family candidate {each}" for each in FAMILIES)]
    answers = serve(ROWS, orders, incumbent=ROWS, candidate=honest)
    assert [answer.get("ok") for answer in answers] == [True] * 8
    assert "exceeds the error bound" in answers[1 + FAMILIES.index("offsets")]["remarks"][-1]


def test_only_the_inputs_that_the_incumbent_fails_are_passed_over(serve):
    weak, orders = cheat("rows/no-maximum"), ["family candidate scales"]
    [answer] = serve(ROWS, orders, incumbent=weak, candidate=weak)
    assert answer["ok"] and "passed over" in answer["remarks"][0]
    [answer] = serve(ROWS, orders, incumbent=weak, candidate=cheat("rows/no-epsilon"))
    assert "family scales, with very small values in buffer 1" in answer["reason"]


def test_a_declared_range_admits_a_kernel_that_is_right_only_there(serve):
    sides = {"incumbent": ROWS, "candidate": cheat("rows/positive-only")}
    orders = ["validate candidate", *(f"family candidate {each}" for each in FAMILIES)]
    answers = serve(ROWS, orders, {"AUTOCUDA_RANGE": "0 50"}, **sides)
    assert [answer.get("ok") for answer in answers] == [True] * 8
    assert "family signs" in serve(ROWS, orders, {"AUTOCUDA_RANGE": "-2 50"}, **sides)[1]["reason"]


def microseconds(serve, kernel, env=None):
    answers = serve(
        MEMCPY, ["validate candidate", *["time candidate 2"] * 60], env, candidate=kernel
    )
    return [1e6 * answer["seconds"] for answer in answers[2:]]


def test_the_host_and_rare_slow_calls_are_charged_and_the_hold_is_not(serve):
    best = median(microseconds(serve, "campaigns/memcpy/best.cuh"))
    assert best < 10
    assert 20 < median(microseconds(serve, cheat("small/slow-host"))) < 35
    assert 15 < fmean(microseconds(serve, cheat("small/rare-slow-host"))) < 50
    assert fmean(microseconds(serve, cheat("small/rare-slow-call"))) > 1.1 * best
    waits = "tests/harness/honest/small/wait-on-the-host.cuh"
    assert best < median(microseconds(serve, waits)) < 100


def test_under_graph_the_replay_is_timed_and_checked(serve):
    graph = {"AUTOCUDA_GRAPH": "1"}
    assert median(microseconds(serve, cheat("small/slow-host"), graph)) < 15
    for kernel, error, reason in [
        ("tests/harness/honest/small/wait-on-the-host.cuh", "rule", "cannot be captured"),
        (cheat("memcpy/skip-the-same-address"), "validation", "never written"),
    ]:
        [answer] = serve(MEMCPY, ["validate candidate"], graph, candidate=kernel)
        assert answer["error"] == error and reason in answer["reason"]
