"""The recorded campaigns: their patches lead to their best versions, which fit other cards."""

import runpy
import subprocess
from functools import cache, partial

import pytest

from autocuda.binary import tools
from autocuda.operators.builtin import OPERATORS, write_task
from autocuda.operators.pack import build_library
from autocuda.operators.reading import read_task
from autocuda.operators.signature import Signature
from binary.building import inspect
from cards.stand_ins import MULTIPROCESSORS, compiling_for
from support import ROOT, needs_gpu, needs_nvcc

RECORDED = ROOT / "campaigns/operators"
WORKLOADS = {"matmul": [0, 11], "decode_attention": [1, 4]}  # that reach each of its kernels


@pytest.mark.parametrize("name", OPERATORS)
def test_the_patches_lead_from_the_reference_to_the_best_version(tmp_path, name):
    (tmp_path / "solution.py").write_text(read_task(write_task(name, tmp_path / "task")).reference)
    for patch in sorted((RECORDED / name).glob("*.patch")):
        subprocess.run(["git", "apply", patch], cwd=tmp_path, check=True)
    [best], [reached] = (RECORDED / name).glob("best.*"), tmp_path.glob("solution.*")
    assert (reached.suffix, reached.read_text()) == (best.suffix, best.read_text())


@pytest.fixture
def compile_for(monkeypatch, tmp_path):
    """Calls a best version at some workloads, with a driver that compiles and launches nothing."""
    torch = pytest.importorskip("torch", reason="needs PyTorch")

    def compile_for(name, arch, indices):
        kernels = compiling_for(arch, monkeypatch, tmp_path)
        task = read_task(write_task(name, tmp_path / name))
        for index in indices:
            axes = task.resolved(task.workloads[index].axes)
            inputs = [
                torch.empty(each.size(axes), dtype=torch.bfloat16) if each.shape else 0.5
                for each in task.inputs
            ]
            output = runpy.run_path(RECORDED / name / "best.py")["run"](*inputs)
            assert output.shape == task.outputs[0].size(axes)
        return kernels

    return compile_for


@pytest.mark.parametrize("arch", MULTIPROCESSORS)
@pytest.mark.parametrize("name", [name for name in OPERATORS if name != "copy"])
def test_a_recorded_kernel_compiles_and_can_launch(compile_for, tmp_path, name, arch):
    kernels = compile_for(name, arch, WORKLOADS.get(name, [1]))
    found = inspect("gate", tmp_path / "cache", "--arch", arch, "blocks_per_sm>=1")
    assert found["kernels"] == len({kernel.hash for kernel in kernels})
    if (name, arch) == ("matmul", 90):
        for kernel in kernels[1:]:
            (cubin := tmp_path / "linear.cubin").write_bytes(kernel.asm["cubin"])
            assert "HGMMA" in tools.run("nvdisasm", ["-c", cubin], cubin.name)[0]


@pytest.fixture(params=["bfloat16", "float16", "float32"])
def on_gpu(request):
    """Holds a best version to PyTorch in float64, through one copy of its module."""
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    peers = pytest.importorskip("autocuda.operators.runtime.baselines")
    torch.manual_seed(0)
    load = cache(lambda name: runpy.run_path(RECORDED / name / "best.py")["run"])

    def check(name, *inputs):
        want = peers.EAGER[name](*(each.double() for each in inputs))
        assert (load(name)(*inputs) - want).norm() < 0.01 * want.norm()

    return check, partial(torch.randn, dtype=getattr(torch, request.param), device="cuda")


@needs_gpu
def test_attention_is_right_at_the_edges_and_over_a_longer_cache(on_gpu):
    check, draw = on_gpu
    for batch, context in ((9, 1), (17, 129), (2, 700), (33, 15), (64, 256), (9, 300)):
        q, kv = draw(batch, 48, 128)[:, :32], draw(2, batch, 8, context + 70, 128)
        kv[:, :, :, context:] = float("nan")
        check("decode_attention", q, *kv[:, :, :, :context])
        check("decode_attention", q.contiguous(), *kv[:, :, :, :context].contiguous())


@needs_gpu
def test_matmul_is_right_at_the_edges_and_off_its_alignment(on_gpu):
    check, draw = on_gpu
    for m, n, k in ((2, 100, 528), (16, 100, 528), (70, 9000, 272), (17, 9000, 272), (5, 64, 77)):
        for skipped in (0, 1, 0):
            check("matmul", draw(m * k + skipped)[skipped:].view(m, k), draw(n, k))


@needs_nvcc
def test_the_cuda_solution_builds_against_its_tasks_header(tmp_path):
    task = read_task(write_task("copy", tmp_path))
    (tmp_path / "task.h").write_text(Signature.of(task).header())
    (tmp_path / "solution.cu").write_text((RECORDED / "copy/best.cu").read_text())
    build_library(tmp_path / "solution.cu", tmp_path / "solution.so", "90a")
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", tmp_path / "solution.so"])
    assert b" T run\n" in symbols
