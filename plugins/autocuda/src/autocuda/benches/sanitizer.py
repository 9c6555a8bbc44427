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

_SUMMARY = re.compile(r"^=+ (?:ERROR SUMMARY: |RACECHECK SUMMARY: .*\()(\d+) error", re.MULTILINE)
_FINDING = re.compile(
    r"^=+ (?:Invalid __|(?i:error): (?:Race reported|Potential \w+ hazard))", re.MULTILINE
)
_RACE = re.compile(r"^=+ Error: Race reported between .*\n(?:=+ +and .*\n)+", re.MULTILINE)
_NVIDIAS = re.compile(r" access at (?:nvjet_sm|cudnn_generated_)\w+\+0x")
_WARPS = "warp_specialize"
_PLACE = re.compile(r" in ([\w.-]+\.py):(\d+)")


def _is_no_race(race: str, folder: Path) -> bool:
    """racecheck reports Hopper's kernels of cuBLAS and cuDNN, and Triton's hand-over to its warps.

    That is at a kernel's `def` and where it specialises them, between barriers of the whole block.
    """
    if len(_NVIDIAS.findall(race)) == race.count("\n"):
        return True

    def is_tritons(name: str, line: str) -> bool:
        sources = (decode(each.read_bytes()) for each in folder.rglob(name))
        lines = (each.split("\n")[int(line) - 1 :][:1] for each in sources if _WARPS in each)
        return any(text.startswith("def ") or _WARPS in text for each in lines for text in each)

    places = _PLACE.findall(race)
    return len(places) == race.count("\n") and all(is_tritons(*each) for each in places)


def sanitize(
    shell: Shell,
    tool: str,
    command: Command,
    copy: Path,
    log: Path,
    timeout: float,
    at_once: bool = False,
) -> None:
    """Raises Failure unless the tool reports, in so many words, that it found no error.

    With `at_once`, races are reported as they are met, and not only when their kernel has ended.
    """
    # Probing for a feature and clearing the error is no fault, so API errors are not counted.
    options = f"--tool {tool} --target-processes all --report-api-errors no"
    if tool == "racecheck":  # without a limit, so that no race is hidden behind one that is none
        options += " --racecheck-report all" if at_once else " --print-limit 0"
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
    excused = [each for each in _RACE.findall(text) if _is_no_race(each, copy)]
    text = _RACE.sub(lambda race: "" if race[0] in excused else race[0], text)
    counts = [int(count) for count in _SUMMARY.findall(text)]
    # A run that was cut short has no summary, but what it had found by then counts.
    if sum(counts) > len(excused) or _FINDING.search(text):
        lines = re.findall(r"^=+ +(?!COMPUTE-SANITIZER)(\S.*)", text, re.MULTILINE)
        raise Failure("validation_error", f"{tool} found: {' '.join(lines[:2])[:300]}", log)
    if failure:
        raise failure
    if not counts:
        raise Failure("runtime_error", f"compute-sanitizer's {tool} gave no summary", log)
