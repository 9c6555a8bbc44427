"""Where something was measured."""

from typing_extensions import NotRequired, TypedDict


class Clocks(TypedDict):
    """None stands for what NVML withholds."""

    sm_mhz: int | None
    memory_mhz: int | None
    celsius: int | None
    throttled_by: list[str] | None


class Environment(TypedDict):
    gpu: str | None
    uuid: str | None
    driver: str | None
    clocks: Clocks | None
    other_processes: int | None
    toolkit: str | None


class CardRecord(TypedDict):
    index: int
    uuid: str
    name: str
    arch: str
    driver: str
    limits: dict[str, int] | None  # as the CUDA driver gives them
    ceilings: dict[str, float]


class Sitting(TypedDict):
    """What holds from a `start` or `resume` until the next."""

    gpu: CardRecord | None
    remote: str | None  # the `--gpu` that named another machine
    edited: list[str]  # the user's own uncommitted changes
    any_card: NotRequired[bool]  # whether the user left the choice of the card open


def card_uuid(sitting: Sitting) -> str | None:
    return card["uuid"] if (card := sitting["gpu"]) else None


def machine_notes(environment: Environment) -> list[str]:
    """Conditions that a reader of the figures should know of. A power cap is normal under load."""
    notes = []
    if others := environment["other_processes"]:
        notes.append(f"other processes held a context on the GPU ({others})")
    causes = clocks["throttled_by"] or [] if (clocks := environment["clocks"]) else []
    if causes := [cause for cause in causes if cause != "power cap"]:
        notes.append(f"the GPU was throttled ({', '.join(causes)}); check its cooling and power")
    return notes
