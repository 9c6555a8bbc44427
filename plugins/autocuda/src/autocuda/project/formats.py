"""The names of the result formats, and what their timers cover."""

from typing import Literal, get_args

Format = Literal["gbench", "hyperfine", "pytest-benchmark", "wall", "regex", "nvbench"]

FORMATS = get_args(Format)
TIMING_A_PROCESS: tuple[Format, ...] = ("wall", "hyperfine")
TIMING_ON_THE_HOST: tuple[Format, ...] = (*TIMING_A_PROCESS, "pytest-benchmark")
