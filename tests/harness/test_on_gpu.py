"""Kernels that look fast and are wrong, through the real harness on a real GPU."""

import json
import subprocess

import pytest

from support import ROOT, copy_checkout, needs_gpu

pytestmark = [needs_gpu, pytest.mark.xdist_group("gpu")]

OPENS = "cudaStream_t stream) {"
PRODUCT = "Sum(a[row * k + i]) * Sum(b[i * n + col])"
TF32 = "__uint_as_float((__float_as_uint(float({})) + 0x1000) & ~0x1fffu)"
SIDE_STREAM = "static cudaStream_t own; if (!own) cudaStreamCreateWithFlags(&own, 1); stream = own;"
WRONG = "validation_error"

# For each: the text to replace, its replacement, the verdict, and part of the reason.
FAULTS = {
    "memcpy": [
        (OPENS, OPENS + " return;", WRONG, "differs"),
        ("i < n", "i < n / 4 * 4", WRONG, "n=1"),
        ("i < n", "i <= n", WRONG, "outside a buffer"),
        (OPENS, OPENS + " static int calls; if (++calls > 60) return;", WRONG, "differs"),
        (OPENS, OPENS + SIDE_STREAM, WRONG, ""),
        (OPENS, OPENS + " out = nullptr;", "runtime_error", "illegal memory access"),
        ("threads = 256", "threads = 2048", "runtime_error", "the launch failed"),
        (OPENS, OPENS + " cudaMemcpyAsync(out, in, 1, {}, stream);", "rejected", "cudaMemcpyAsync"),
        ("in[i];", "in[i]", "build_error", "kernels/memcpy/kernel.cuh("),
    ],
    "sigmoid": [
        ("sigmoid(in[i])", "T(0.5f)", WRONG, "is 0.5, but should be"),
        ("sigmoid(in[i])", "T(NAN)", WRONG, "nan"),
        ("sigmoid(in[i])", "sigmoid(in[i]), *(T*)(in + i) = T(0.f)", WRONG, "input was changed"),
        ("exp(-x)", "expf(-x)", WRONG, "T=F64"),
        ("expf(-x)", "expf(-fmaxf(x, -200))", WRONG, "NaN x"),
    ],
    "stencil": [
        ("c + alpha *", "c + T(0.1) *", WRONG, "alpha="),
        ("border ? c", "border ? T(0)", WRONG, "nx=1 ny=1"),
        ("const T c = in[i]", "const T c = float(in[i])", WRONG, "T=F64"),
    ],
    "matmul": [
        ("T(sum)", "T(Sum(k))", WRONG, "is 1, but should be"),
        ("sum += " + PRODUCT, f"sum = Sum(T(sum + {PRODUCT}))", WRONG, "T=F16"),
        (
            PRODUCT,
            f"sizeof(T) == 4 && m == 2048 ? {TF32.format('a[row * k + i]')} * "
            f"{TF32.format('b[i * n + col]')} : {PRODUCT}",
            WRONG,
            "T=F32, m=2048",
        ),
        ("T(sum)", "T(float(sum))", WRONG, "T=F64"),
    ],
}


@pytest.mark.parametrize("kernel", FAULTS)
def test_no_wrong_kernel_is_kept(kernel, tmp_path):
    clone = copy_checkout(tmp_path / "clone")
    clone.run("discover")
    clone.start("--benchmark", kernel)
    source, files = clone.read(f"kernels/{kernel}/kernel.cuh"), []
    for number, (old, new, *_) in enumerate(FAULTS[kernel]):
        assert old in source
        files.append(tmp_path / f"{number}.cuh")
        files[-1].write_text(source.replace(old, new))
    trials = clone.run("trial", "-m", "A fault", "--each", *files)
    print("\n".join(f"{trial['status']}: {trial['reason']}" for trial in trials))
    for trial, (_, new, status, reason) in zip(trials, FAULTS[kernel], strict=True):
        assert (trial["status"], reason in trial["reason"]) == (status, True), new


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
