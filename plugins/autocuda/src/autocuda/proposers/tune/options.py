"""What a search is asked to do."""

from dataclasses import dataclass

LIBRARY_BUDGET = 30.0  # seconds, for the marks of the library's entries


@dataclass(frozen=True)
class TuneOptions:
    jobs: int
    budget: float = 120.0  # seconds, for the search and the finals
    max_configs: int | None = None  # for each space, in this search
    seed: int = 0
    exhaustive: bool = False
    allow_spills: bool = False
    overlap: bool | None = None  # whether to build while measuring; None decides by the bench
    fresh: bool = False
    capture: str | None = None  # the kernel whose capture is timed, in place of whole runs
    message: str | None = None
