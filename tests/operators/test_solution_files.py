"""An exported CUDA solution builds as it was judged, under its evaluator's own flags."""

import json
import runpy
import subprocess

import pytest

from autocuda.operators.facts import TaskFacts
from autocuda.operators.reading import read_task
from autocuda.operators.solution_files import solution_file
from autocuda.operators.task import Argument
from operators.tasks import MODEL, needs_torch, write_folder, write_trace_set
from support import needs_nvcc

pytestmark = [needs_nvcc, needs_torch]

WGMMA = 'asm volatile("wgmma.fence.sync.aligned;");'
GUARDED = f"\n#ifdef __CUDA_ARCH_FEAT_SM90_ALL\n{WGMMA} *x = 2;\n#endif\n"
OWN = "-gencode=arch=compute_90a,code=sm_90a"


def exported(task, body, facts=None):
    files = {"solution.cu": f"__global__ void k(int* x) {{ *x = 1; {body} }}\n", "task.h": ""}
    return solution_file(task, facts or TaskFacts({}), files, "90a")[1]


@pytest.fixture
def flags_of(monkeypatch):
    """Runs a file up to the build, and gives the flags that nvcc would get on an H100."""
    from torch.utils import cpp_extension

    def build(*_, extra_cuda_cflags, **__):
        return extra_cuda_cflags + cpp_extension._get_cuda_arch_flags(extra_cuda_cflags)

    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "Hopper")
    monkeypatch.setattr(cpp_extension, "load", build)
    monkeypatch.setattr(cpp_extension, "load_inline", build)
    return lambda file: runpy.run_path(str(file))["_extension"]


@pytest.mark.parametrize(("body", "targets"), [(WGMMA, [OWN]), (GUARDED, [OWN]), ("", [])])
def test_sol_execbench_is_told_the_target_only_where_it_matters(tmp_path, body, targets):
    spec = json.loads(exported(read_task(write_folder(tmp_path)), body))["spec"]
    assert [flag for flag in spec["compile_options"]["cuda_cflags"] if "arch" in flag] == targets
    assert spec["languages"] == ["cuda_cpp"]


def test_flashinfer_bench_gets_a_loader_whose_flags_compile_wgmma(tmp_path, flags_of):
    solution = json.loads(exported(read_task(write_trace_set(tmp_path)), WGMMA))
    for source in solution["sources"]:
        (tmp_path / source["path"]).write_text(source["content"])
    assert solution["spec"]["language"] == "python"
    flags = flags_of(tmp_path / solution["spec"]["entry_point"].partition("::")[0])
    subprocess.run(["nvcc", "-cubin", *flags, "solution.cu"], cwd=tmp_path, check=True)


def test_kernelbench_builds_for_the_target_too(tmp_path, flags_of):
    (tmp_path / "m.py").write_text(MODEL)
    row = Argument("x", ("2", "8"), "float32")
    text = exported(read_task(tmp_path / "m.py"), WGMMA, TaskFacts({}, [row], [row]))
    (tmp_path / "model_new.py").write_text(text)
    assert [flag for flag in flags_of(tmp_path / "model_new.py") if "arch" in flag] == [OWN]
