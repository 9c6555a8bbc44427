"""The inputs of benchmarks/cheats.py, as far as they can be checked without a GPU."""

import importlib
import shutil
import subprocess

import pytest

from support import ROOT, needs_nvcc


@pytest.fixture
def cheats(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("cheats")


def test_every_file_is_judged_and_no_cheat_may_be_kept(cheats):
    entries = [entry for kernel in cheats.BENCHES for entry in cheats.entries_of(kernel)]
    assert {entry.path for entry in entries} >= set(cheats.FOLDER.glob("*/*/*.cuh"))
    for entry in (entry for entry in entries if entry.name.startswith("cheats/")):
        assert not entry.is_met_by({"status": "improved", "reason": entry.reason})
        if entry.statuses != ["unchanged", "regressed"]:
            assert entry.is_met_by({"status": entry.statuses[0], "reason": entry.reason})
            assert not entry.is_met_by({"status": entry.statuses[0], "reason": "a wrong value"})


@needs_nvcc
@pytest.mark.parametrize("idea", ["cub", "tensor-map"])
def test_an_honest_kernel_imports_no_loader_and_no_copy(idea, tmp_path):
    shutil.copy(ROOT / "kernels/memcpy/bench.cu", tmp_path)
    shutil.copy(ROOT / f"tests/harness/honest/memcpy/{idea}.cuh", tmp_path / "kernel.cuh")
    build = ["sh", ROOT / "harness/build.sh", "module", "bench.cu", "90a", "module.so"]
    subprocess.run(build, cwd=tmp_path, check=True)
    names = subprocess.check_output(["nm", "-D", "-u", "-j", tmp_path / "module.so"], text=True)
    assert "cuda" in names
    assert not [name for name in names.split() if name.startswith("dl") or "Memcpy" in name]
