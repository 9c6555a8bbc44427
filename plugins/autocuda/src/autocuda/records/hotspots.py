"""Where a program's time goes, as `hotspots` prints it and the ledger keeps it."""

from typing import Literal

from typing_extensions import NotRequired, TypedDict

HotspotKind = Literal["kernel", "copy", "idle", "module"]


class Hotspot(TypedDict):
    name: str
    kind: HotspotKind
    seconds: float  # of all its calls
    gain: float  # the most that could be gained: its seconds, with what overlaps split evenly
    share: float  # of all the gains
    calls: int
    bytes: int  # of a copy
    source: str | None  # PATH:LINE
    shapes: NotRequired[list[str]]  # in a model: of its first input, the commonest first
    operators: NotRequired[list[str]]


class Breakdown(TypedDict):
    seconds: float  # of the whole run
    before_seconds: float  # until the GPU's first work
    starting_seconds: float  # the part of that until CUDA had made a context
    span_seconds: float  # from its first work to its last
    kinds: dict[str, float]  # the gains of each kind, listed or not
    hotspots: list[Hotspot]  # the most to gain first
    notes: list[str]


class CaptureResult(TypedDict):
    kernel: str
    benchmark: str
    ok: bool
    reason: NotRequired[str]  # why it cannot be captured. Otherwise it has the keys below.
    folder: NotRequired[str]
    launches: NotRequired[list[int]]  # from 1
    bytes: NotRequired[int]
    seconds: NotRequired[float]  # of one launch, as it is replayed
    seconds_in_program: NotRequired[float]
    share: NotRequired[float]
    values_vary: NotRequired[bool]
    # A model's has these, with `folder` and `bytes`.
    module: NotRequired[str]  # the path of the one that stands for its kind
    calls: NotRequired[int]
    states: NotRequired[dict[str, float]]  # the seconds of one call of each shape
