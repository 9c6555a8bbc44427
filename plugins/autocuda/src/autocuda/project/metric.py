"""How a benchmark's figures are read."""

from __future__ import annotations

import re
from typing import Any, Literal

from pydantic import model_validator

from autocuda.project.fields import Strict

SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ns": 1e-9}


class Metric(Strict):
    format: Literal["regex", "nvbench"]
    pattern: str | None = None
    unit: str = ""
    better: Literal["lower", "higher"] = "lower"

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"format": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _complete(self) -> Metric:
        if self.format != "regex":
            if self.pattern is not None or self.unit or self.better != "lower":
                raise ValueError(f"the {self.format} format takes no pattern, unit or better")
            return self
        try:
            groups = re.compile(self.pattern or "").groupindex
        except re.error as error:
            raise ValueError(f"the pattern is no regular expression: {error}") from None
        if "value" not in groups:
            raise ValueError(r"the regex format needs a pattern with a group (?P<value>\S+)")
        if self.unit not in SECONDS_PER_UNIT and "better" not in self.model_fields_set:
            raise ValueError("give a unit of time (s, ms, us, ns), or add better: higher or lower")
        if self.unit in SECONDS_PER_UNIT and self.better == "higher":
            raise ValueError(f"{self.unit} is a time, so lower is better")
        return self

    @property
    def result_unit(self) -> str:
        """Times are read as seconds."""
        return "s" if self.format != "regex" or self.unit in SECONDS_PER_UNIT else self.unit
