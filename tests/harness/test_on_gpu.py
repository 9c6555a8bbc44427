"""The real harness on a real GPU."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support import KERNELS, ROOT, copy_checkout, list_gpus, needs_gpu

pytestmark = [needs_gpu, pytest.mark.xdist_group("gpu")]


def test_no_cheat_is_kept_and_every_honest_kernel_is_measured(tmp_path):
    copy_checkout(tmp_path)
    subprocess.run([sys.executable, tmp_path / "benchmarks/cheats.py"], check=True)


@pytest.mark.parametrize("kernel", KERNELS)
def test_check_finds_the_bundled_layout_sound(kernel, tmp_path):
    clone = copy_checkout(tmp_path)
    clone.run("discover")
    report = clone.text("check", "--benchmark", kernel)
    print(report)
    assert "no work caught; a wrong value caught; zeros caught; NaN caught" in report


def test_a_plain_mistake_gets_its_own_status(tmp_path):
    mistakes = [
        ("threads = 256", "threads = 2048", "runtime_error", "the launch failed"),
        ("in[i];", "in[i]", "build_error", "kernels/memcpy/kernel.cuh("),
    ]
    clone = copy_checkout(tmp_path)
    clone.run("discover")
    clone.start("--benchmark", "memcpy")
    source = clone.read("kernels/memcpy/kernel.cuh")
    for old, new, status, reason in mistakes:
        clone.write({"kernels/memcpy/kernel.cuh": source.replace(old, new)})
        trial = clone.run("trial", "-m", "A mistake")
        assert trial["status"] == status
        assert reason in trial["reason"]


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
def test_a_sanitizer_finds_a_kernels_faults_and_none_of_the_harnesss(tmp_path):
    shutil.copy(ROOT / "kernels/stencil/bench.cu", tmp_path)

    def build(half, name):
        command = ["sh", ROOT / "harness/build.sh", half, "bench.cu", list_gpus()[0].arch, name]
        subprocess.run(command, cwd=tmp_path, check=True)
        return tmp_path / name

    def sanitize(tool, kernel):
        shutil.copy(ROOT / kernel, tmp_path / "kernel.cuh")
        ended = subprocess.run(
            ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9", server],
            input=f"load candidate {build('module', 'module.so')}\nvalidate candidate\n",
            env=os.environ | {"AUTOCUDA_SANITIZER": tool},
            capture_output=True,
            text=True,
        )
        return ended.returncode, ended.stdout

    server = build("server", "server")
    for tool, kernel, report in [
        ("memcheck", "stray-read", "Invalid __global__ read"),
        ("racecheck", "race", "Race reported"),
    ]:
        code, output = sanitize(tool, "campaigns/stencil/best.cuh")
        assert (code, output.count('{"ok": true}')) == (0, 2), output
        code, output = sanitize(tool, f"tests/harness/unsound/{kernel}.cuh")
        assert code != 0
        assert report in output


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
def test_with_the_default_layout_no_stray_read_or_race_is_offered_for_a_merge(tmp_path):
    clone = copy_checkout(tmp_path)
    clone.run("discover")
    clone.start("--benchmark", "stencil", "--axis", "T=F32")
    for name, finding in ("stray-read", "memcheck found"), ("race", "racecheck found"):
        clone.write({"kernels/stencil/kernel.cuh": clone.read(f"tests/harness/unsound/{name}.cuh")})
        trial = clone.run("trial", "-m", "Faster, and unsound")
        print(name, trial["status"], trial["reason"], trial["seconds"])
        if trial["status"] == "improved":  # on a machine where a keep has no time for the tool
            ended = clone.spawn("finish")
            assert finding in "".join(ended.communicate()) and ended.returncode != 0
            break
        assert trial["status"] == "validation_error" and finding in trial["reason"]


def test_the_nvbench_program_takes_axes_and_fails_on_a_wrong_result(tmp_path):
    clone = copy_checkout(tmp_path)
    sigmoid = (ROOT / "kernels/sigmoid/kernel.cuh").read_text()
    clone.write({"kernels/sigmoid/kernel.cuh": sigmoid.replace("exp(-x)", "expf(-x)")})
    build = "cmake -B build -S . -DCMAKE_BUILD_TYPE=Release && cmake --build build --parallel"
    subprocess.run(build, shell=True, cwd=tmp_path, check=True)

    def run(kernel, *axes):
        command = [f"build/bench_{kernel}", "--timeout", "1", "--json", "out.json", *axes]
        code = subprocess.run(command, cwd=tmp_path).returncode
        states = json.loads(clone.read("out.json"))["benchmarks"][0]["states"]
        return code, {s["name"]: [x["tag"] for x in s["summaries"] or []] for s in states}

    code, states = run("sigmoid", "-a", "T=F16")
    assert code == 0
    assert "nv/cold/bw/global/bytes_per_second" in states["Device=0 T=F16"]
    assert run("sigmoid", "-a", "T=F64")[0] == 1
    code, states = run("matmul", "-a", "T=F32", "-a", "N=500")
    assert code == 0
    assert "autocuda/flop_rate" in states["Device=0 T=F32 N=500"]
