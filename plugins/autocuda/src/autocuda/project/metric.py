"""How a benchmark's figures are read."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, field_validator, model_validator

from autocuda.core.units import seconds_in
from autocuda.project.fields import Pattern, Strict, one_or_more
from autocuda.project.formats import Format


class Metric(Strict):
    format: Format
    pattern: Pattern | None = None
    label: Pattern | None = None
    unit: str = ""
    better: Literal["lower", "higher"] = "lower"
    decimal: Literal["point", "comma"] | None = None
    best_of: Annotated[list[str], BeforeValidator(one_or_more)] = []

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        if isinstance(value, dict) and "pattern" in value and "format" not in value:
            raise ValueError("add format: regex")
        if isinstance(value, str) and value.startswith("TODO"):
            raise ValueError("a format's name, or a regex and its unit, is still to be filled in")
        return {"format": value} if isinstance(value, str) else value

    @field_validator("pattern", "label", mode="before")
    @classmethod
    def _python_groups(cls, value: Any) -> Any:
        if isinstance(value, str) and (group := re.search(r"(?<!\\)\(\?<(\w+)>", value)):
            raise ValueError(f"write {group[0]} as (?P<{group[1]}>")
        return value

    @model_validator(mode="after")
    def _complete(self) -> Metric:
        if self.format == "regex":
            self._check_groups()
            self._check_unit()
            return self
        extra = [key for key in ("pattern", "label", "unit", "decimal") if getattr(self, key)]
        extra += ["better"] if self.better != "lower" else []
        extra += ["best_of"] if self.best_of and self.format == "wall" else []
        if extra:
            raise ValueError(
                f"the {self.format} format gives times, and takes no {' or '.join(extra)}; "
                "remove that, or use format: regex to read another figure"
            )
        return self

    def _check_groups(self) -> None:
        if "value" not in _groups(self.pattern):
            raise ValueError(r"the regex format needs a pattern with a group (?P<value>\S+)")
        if "value" in _groups(self.label):
            raise ValueError("the group `value` belongs in the pattern; take it out of the label")
        if self.label and not _groups(self.label):
            raise ValueError(r"the label needs a named group, as in 'KERNEL (?P<kernel>\d+)'")
        axes = [name for name in self._all_groups() if name not in ("value", "unit")]
        if unknown := [axis for axis in self.best_of if axis not in axes]:
            choice = f", or choose from: {', '.join(axes)}" if axes else ""
            raise ValueError(
                f"best_of names {unknown[0]}, which is no axis; give the pattern a named group "
                f"for it{choice}"
            )

    def _check_unit(self) -> None:
        if not self._is_time():
            if "better" not in self.model_fields_set:
                raise ValueError(
                    "give a unit of time (s, ms, us, ns), or add better: higher or lower"
                )
        elif self.better == "higher":
            raise ValueError(
                f"{self.unit} is a time, so lower is better"
                if self.unit
                else "give the unit that the readings are to be converted to, as in unit: GB/s"
            )

    def _all_groups(self) -> list[str]:
        return list(dict.fromkeys(_groups(self.label) + _groups(self.pattern)))

    def _is_time(self) -> bool:
        if self.unit:
            return seconds_in(self.unit) is not None
        return self.format != "regex" or "unit" in self._all_groups()

    @property
    def result_unit(self) -> str:
        """Times are read as seconds."""
        return "s" if self._is_time() else self.unit


def _groups(pattern: str | None) -> list[str]:
    return list(re.compile(pattern or "").groupindex)
