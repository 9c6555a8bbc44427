"""Runs a command under NVIDIA's compute-sanitizer."""

import re
import shlex
from pathlib import Path

from autocuda.benches.shell import KEPT_LOG_BYTES, Shell, Step
from autocuda.core.errors import Failure
from autocuda.core.files import read_up_to
from autocuda.core.text import decode
from autocuda.project.fields import Command

PROGRAM = "compute-sanitizer"
SLOWDOWN = 10
"""How many times the layout's timeout a sanitized run may take."""

# Parts of the mangled names of kernels that no solution has written.
_VENDORS = ["_ZN2at6native", "at_cuda_detail", "pytorch_flash", "fmha_cutlass", "nvjet_", "_xmma_"]
_VENDORS += ["cudnn_generated", "_ZN5cudnn", "x_cudnn", "_ZN8cublasLt", "cutlass_80_"]

_SUMMARY = re.compile(r"^=+ (?:ERROR SUMMARY: |RACECHECK SUMMARY: .*\()(\d+) error", re.MULTILINE)
_FINDING = re.compile(
    r"^=+ (?:Invalid __|(?i:error): (?:Race reported|Potential \w+ hazard))", re.MULTILINE
)


def sanitize(
    shell: Shell,
    tool: str,
    command: Command,
    copy: Path,
    log: Path,
    timeout: float,
    at_once: bool = False,
    own_kernels: bool = False,
) -> None:
    """Raises Failure unless the tool reports, in so many words, that it found no error.

    With `at_once`, races are reported as they are met, and not only when their kernel has ended.
    With `own_kernels`, it looks for none in PyTorch's and NVIDIA's, which take all the time.
    """
    # Probing for a feature and clearing the error is no fault, so API errors are not counted.
    options = f"--tool {tool} --target-processes all --report-api-errors no"
    if tool == "racecheck":
        options += " --racecheck-report all" if at_once else ""
        options += "".join(f" --kernel-name-exclude kns={e}" for e in _VENDORS if own_kernels)
    wrapped = f"{PROGRAM} {options} /bin/sh -c {shlex.quote(command.command)}"
    env = command.env | {"AUTOCUDA_SANITIZER": tool}
    command = command.model_copy(update={"command": wrapped, "env": env})
    failure = None
    try:
        shell.run(Step(tool, command, timeout, "runtime_error"), copy, log, log.parent / "out")
    except Failure as error:
        if not error.log:
            raise
        failure = error
    text = decode(read_up_to(log, KEPT_LOG_BYTES))
    counts = [int(count) for count in _SUMMARY.findall(text)]
    # A run that was cut short has no summary, but what it had found by then counts.
    if any(counts) or (not counts and _FINDING.search(text)):
        lines = re.findall(r"^=+ +(?!COMPUTE-SANITIZER)(\S.*)", text, re.MULTILINE)
        raise Failure("validation_error", f"{tool} found: {' '.join(lines[:2])[:300]}", log)
    if failure:
        raise failure
    if not counts:
        raise Failure("runtime_error", f"compute-sanitizer's {tool} gave no summary", log)
