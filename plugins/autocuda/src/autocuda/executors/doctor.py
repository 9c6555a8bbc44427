"""What this machine has and lacks."""

import platform
import re
import shutil
import subprocess
from dataclasses import asdict, dataclass
from typing import Any

from autocuda.binary import tools
from autocuda.core.errors import Refusal
from autocuda.core.progress import Progress
from autocuda.executors.job import Job
from autocuda.executors.link import Link
from autocuda.executors.local import LocalExecutor
from autocuda.executors.remote import SshExecutor
from autocuda.executors.target import remote_of
from autocuda.gpu.device import list_gpus, toolkit_version

OLDEST_GIT = (2, 32)


@dataclass
class Requirement:
    name: str
    found: str | None
    needed_for: str
    advice: str  # shown only where it is lacking
    required: bool = False


@dataclass(frozen=True)
class DoctorJob(Job[None, dict[str, Any]]):
    def run(self, _: None) -> dict[str, Any]:
        return examine()


def examine_machine(gpu: str | None, progress: Progress) -> dict[str, Any]:
    remote = remote_of(gpu)
    executor = SshExecutor[None](Link(remote, progress, 10)) if remote else LocalExecutor(None)
    return executor.run(DoctorJob()) | {"remote": remote}


def examine() -> dict[str, Any]:
    """`ok` says that the referee can run at all, and `gpu_ready` that it can judge CUDA kernels."""
    gpus = [asdict(gpu) | {"limits": gpu.limits(), **gpu.condition()} for gpu in list_gpus()]
    git, toolkit = _version("git"), toolkit_version()
    if git and tuple(map(int, git.split(".")[:2])) < OLDEST_GIT:
        git = None
    driver = str(gpus[0]["driver"]) if gpus else None
    findings = [
        Requirement("python", platform.python_version(), "everything", "", required=True),
        Requirement("git", git, "everything", "install git 2.32 or later", required=True),
        Requirement("c++", _version("c++"), "nvcc and the demo", "install g++"),
        Requirement(
            "nvcc", toolkit, "CUDA kernels", "install the CUDA toolkit, and put it on PATH"
        ),
        Requirement(
            "driver", driver, "CUDA kernels", "no NVIDIA GPU answers; see if nvidia-smi works"
        ),
        Requirement(
            "compute-sanitizer",
            _version("compute-sanitizer"),
            "finding stray reads and races",
            "it comes with the CUDA toolkit",
        ),
        Requirement("ncu", _version("ncu"), "`profile`", "it comes with the CUDA toolkit"),
        Requirement("nvdisasm", _nvdisasm(), "`inspect`", "`pip install nvidia-cuda-nvdisasm`"),
        Requirement(
            "cmake", _version("cmake"), "the nvbench programs", "install CMake 3.22 or later"
        ),
    ]
    return {
        "ok": all(finding.found for finding in findings if finding.required),
        "gpu_ready": bool(toolkit and any(gpu["limits"] for gpu in gpus)),
        "tools": [asdict(finding) for finding in findings],
        "gpus": gpus,
    }


def _nvdisasm() -> str | None:
    try:
        return _version(tools.find("nvdisasm"))
    except Refusal:
        return None


def _version(program: str) -> str | None:
    if not shutil.which(program):
        return None
    banner = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    found = re.search(r"\d+\.\d+(\.\d+)?", banner)
    return found[0] if found else None
