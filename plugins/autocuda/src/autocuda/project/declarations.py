"""What a layout may declare to hold candidates to less. The report names each declaration."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat

from autocuda.project.fields import Strict, one_or_more

EVERY_INPUT = "*"


def _ascending(ends: list[float]) -> list[float]:
    if ends[0] >= ends[1]:
        raise ValueError("give the least value, and then a greater one")
    return ends


def _by_input(value: Any) -> Any:
    return {EVERY_INPUT: value} if isinstance(value, list) else value


Range = Annotated[list[FiniteFloat], Field(min_length=2, max_length=2), AfterValidator(_ascending)]


class Declarations(Strict):
    range: Annotated[dict[str, Range], BeforeValidator(_by_input)] = {}
    without: Annotated[list[str], BeforeValidator(one_or_more)] = []  # families of inputs
    fixed_weights: bool = False
    precision: Literal["tf32", "float16", "bfloat16"] | None = None
    tolerance: Literal["task"] | None = None
    graph: bool = False

    def for_operators_alone(self) -> list[str]:
        """The keys in use that need a PyTorch task."""
        keys = [key for key in ("fixed_weights", "precision", "tolerance") if getattr(self, key)]
        return [*keys, "a range by name"] if set(self.range) - {EVERY_INPUT} else keys

    def for_other_than_models(self) -> bool:
        return bool(self.range or self.tolerance or self.graph)

    def in_words(self) -> list[str]:
        said = [
            f"{'every input' if name == EVERY_INPUT else name} lies between {low:g} and {high:g}"
            for name, (low, high) in self.range.items()
        ]
        if self.without:
            said.append(f"these families of inputs are not checked: {', '.join(self.without)}")
        if self.fixed_weights:
            said.append("the weights never change after construction")
        if self.precision:
            said.append(f"the precision of {self.precision} is enough")
        if self.tolerance:
            said.append("the task's own tolerance decides the error")
        if self.graph:
            said.append("calls are replayed from a CUDA graph, so host time is not counted")
        return said
