"""A bench builds a version, validates it and yields paired samples."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol

from autocuda.benches.shell import Shell
from autocuda.project.fields import Command
from autocuda.project.layout import Benchmark
from autocuda.records.samples import BenchmarkInfo, Round

if TYPE_CHECKING:
    from autocuda.benches.shell import Shell
    from autocuda.project.fields import Command
    from autocuda.project.layout import Benchmark
    from autocuda.trace.timeline import Timeline


@dataclass(frozen=True)
class Version:
    """One copy of the project, and a folder beside it for what is built from it."""

    folder: Path
    products: Path


@dataclass(frozen=True)
class LaunchCommand:
    """A command that launches one state's kernels, for a profiler to run."""

    command: Command
    folder: Path
    isolated: bool  # whether it runs that state alone
    marked: bool  # whether it may call cudaProfilerStart and cudaProfilerStop around the launches


@dataclass(frozen=True)
class Abilities:
    """What a kind of bench can do. Code outside this package asks these, and never for the kind."""

    cheap_samples: bool = False  # a sample takes milliseconds, so a test can afford many
    selects_states: bool = False  # it can run any one state alone
    has_server: bool = False  # a lasting process loads each version, and checks it on families
    runs_one_module: bool = False  # `module_of` names all that a version runs
    concurrent: bool = False  # its commands may run beside others in one copy of the project
    has_reference: bool = False  # autocuda itself holds the outputs to a reference
    is_traced: bool = False  # a whole program, whose every copy and stream autocuda watches
    runs_pytorch: bool = False  # it loads slowly, and compiles kernels as it runs
    runs_a_model: bool = False  # a whole one, so that a server may fill the card


class Original(Protocol):
    """The version that others are held to, where a bench has no other reference."""

    @property
    def tree(self) -> str: ...

    def built(self, benchmark: str, rounded: bool, logs: Path) -> Version:
        """With `rounded`, under another legal rounding. Raises Failure."""


class Session(Protocol):
    """One independent sitting: for a paired bench, one process. Every method may raise Failure."""

    processes: int  # how many it keeps on the GPU between samples

    def ready(self) -> None:
        """Waits until the session has finished starting, and so leaves the GPU quiet."""

    def load(self, side: str, version: Version, logs: Path) -> None: ...

    def validate(self, side: str) -> None: ...

    def validate_further(self, side: str, families: bool = True) -> None:
        """Checks that cost too much for every candidate, and come before a keep."""

    def families(self) -> list[str]:
        """The families of inputs among those checks."""

    def validate_family(self, side: str, family: str) -> list[str]:
        """Returns what the server remarks on it."""

    def remarks(self) -> list[str]:
        """What `check` should tell the user of the benchmark."""

    def info(self, side: str) -> BenchmarkInfo: ...

    def warm_up(self, sides: Sequence[str], info: BenchmarkInfo) -> None: ...

    def sample(self, sides: Sequence[str], info: BenchmarkInfo) -> Round:
        """Times each of the benchmark's states once a side, in the order given.

        YARDSTICK may be among the sides; its values are left out where there is none.
        """

    def digests(self, side: str, info: BenchmarkInfo) -> dict[str, str]:
        """For each state, text that is the same exactly when the output for fixed inputs is."""

    def workload(self, side: str, state: str | None, info: BenchmarkInfo) -> LaunchCommand:
        """It outlasts the session. With no state, a whole run is not narrowed."""

    def timeline(self, side: str) -> Timeline | None:
        """Where the time of one run goes, if the bench is traced."""

    def stop(self) -> None:
        """Begins to end the session, so that several can end at once."""

    def close(self, wait: bool = True) -> None:
        """With `wait`, returns only once the session has let go of the GPU."""


class Bench(Protocol):
    abilities: ClassVar[Abilities]
    name: str
    incremental: bool  # whether its build leans on what the last one left in the copy
    original: Original | None  # the runner gives it

    def __init__(self, benchmark: Benchmark, shell: Shell, shared: Path) -> None:
        """`shared` is a folder for what all versions have in common."""

    def set_up(self, version: Version, logs: Path) -> None:
        """Builds what all versions share, unless that is done."""

    def build(self, version: Version, logs: Path) -> None: ...

    def sanitize(self, tool: str, version: Version, logs: Path, timeout: float) -> None:
        """Validates under one tool of compute-sanitizer."""

    def leave_out(self, families: Iterable[str]) -> None:
        """From now on no session checks these families of inputs."""

    def stand_by(self, version: Version) -> None:
        """Gets ready for the next command's trial against this version, if that saves time."""

    def can_open_early(self) -> bool:
        """Whether opening a session now, while versions still build, would save time."""

    def open(self, timeout: float | None = None) -> Session:
        """Returns at once. `timeout` takes the place of the layout's."""


def state_name(benchmark: str, label: str) -> str:
    return f"{benchmark} {label}".strip()


def module_of(name: str, version: Version) -> Path:
    return version.products / f"{name}.so"
