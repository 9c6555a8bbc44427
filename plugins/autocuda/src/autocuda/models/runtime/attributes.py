"""The values of a model's attributes, so that they can be put back."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from autocuda.models.portable.twin import ABSENT, Fields, changed_keys, fields_of


class Attribute(NamedTuple):
    fields: Fields
    path: str
    key: str
    value: Any

    def has_changed(self) -> bool:
        now = self.fields.get(self.key, ABSENT)
        return now is not self.value and bool(changed_keys({"": self.value}, {"": now}))


def attributes_of(model: Any, named: list[list[str]] | None = None) -> list[Attribute]:
    """Those that it has now, or with None all of them."""
    found = fields_of(model)
    keys = [(path, key) for path in found for key in found[path]] if named is None else named
    return [
        Attribute(found[path], path, key, found[path][key])
        for path, key in keys
        if key in found.get(path, ())
    ]


def put_back(attributes: Iterable[Attribute]) -> None:
    for each in attributes:
        each.fields[each.key] = each.value
