"""What an entry is. A built-in one is a Markdown file, and the user's own is JSON."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from autocuda.core.errors import Refusal
from autocuda.core.text import decode
from autocuda.core.words import clip
from autocuda.project.fields import Strict
from autocuda.project.layout import Layout
from autocuda.project.yaml_model import read_yaml
from autocuda.records.events import TrialEvent

Kind = Literal["model", "operator", "project"]

_TRAILER = "Library entry: "
_MOST_SPEEDUP = 1e9


def _as_bytes_allow(text: str) -> str:
    os.fsencode(text)
    return text


_Line = Annotated[str, AfterValidator(lambda text: clip(text, 300))]
_Code = Annotated[str, AfterValidator(_as_bytes_allow)]


class Needs(Strict):
    gpu: bool = False
    capability: int = 0  # the least, as in 80
    triton: bool = False


class Gain(Strict):
    card: _Line
    workload: _Line
    speedup: float = Field(gt=1 / _MOST_SPEEDUP, lt=_MOST_SPEEDUP, allow_inf_nan=False)
    against: _Line


class Function(Strict):
    """What an operator's kernel computes. The expressions are in terms of its parameters."""

    reference: str  # defines `run`
    parameters: dict[str, bool]  # whether each is a tensor
    takes: str  # whether the kernel can be given these
    call: str  # of `run`


class Entry(Strict):
    title: str
    applies_to: str
    order: int = 0
    needs: Needs = Field(default_factory=Needs)
    gains: list[Gain] = Field(default_factory=list)
    notes: str = ""
    path: Path = Field(default=Path(), exclude=True)

    @field_validator("needs", "gains", mode="before")
    @classmethod
    def _left_empty(cls, value: object, info: ValidationInfo) -> object:
        return value if value is not None else {} if info.field_name == "needs" else []

    @property
    def name(self) -> str:
        return self.path.stem

    def message(self, *details: str) -> str:
        """For its trial. The ledger then shows what was tried."""
        return "\n\n".join(filter(None, [self.title, *details, _TRAILER + self.name]))


class ModelEntry(Entry):
    kind: Literal["model"] = "model"
    module: str = Field(pattern=r"^[a-z_]\w*(\.[a-z_]\w*)*$")  # below the folder above its own
    part_of: list[str] = Field(default_factory=list)  # the entries that apply it too


class OperatorEntry(Entry):
    kind: Literal["operator"] = "operator"
    operator: str  # the built-in one whose reference and recorded kernel are its own
    takes: str
    call: str


class StoredEntry(Entry):
    """What a campaign kept."""

    format: Literal[1]
    title: _Line
    applies_to: _Line
    kind: Kind
    patch: _Code
    files: dict[_Code, _Code]  # for a model or an operator, as the patch leaves them
    task: str | None  # and the hash of its task's tree
    structure: str | None  # of a model
    function: Function | None  # for an operator that is one, whose solution is one Python file


AnyEntry = ModelEntry | OperatorEntry | StoredEntry


def read_built_in(path: Path) -> ModelEntry | OperatorEntry:
    parts = re.fullmatch(r"(\s*---\s*\n.*?)^---\s*$(.*)", decode(path.read_bytes()), re.S | re.M)
    if not parts:
        raise Refusal(f"{path} must open with YAML between two lines of `---`.")
    front, rest = parts[1], {"path": path, "notes": parts[2].strip()}
    if re.search(r"^module:", front, re.M):
        return read_yaml(front, ModelEntry, str(path)).model_copy(update=rest)
    return read_yaml(front, OperatorEntry, str(path)).model_copy(update=rest)


def kind_of(layout: Layout) -> Kind:
    first = layout.benchmarks[0]
    return "model" if first.model else "operator" if first.operator else "project"


def entry_in(trial: TrialEvent) -> str | None:
    """The name of the entry that it judged, if any."""
    last = trial["message"].rpartition("\n")[2]
    return last.removeprefix(_TRAILER) if last.startswith(_TRAILER) else None


def entries_kept(trials: Iterable[TrialEvent]) -> set[str]:
    return {name for trial in trials if trial["commit"] and (name := entry_in(trial))}
