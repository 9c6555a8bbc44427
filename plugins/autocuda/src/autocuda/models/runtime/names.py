"""The names by which `hotspots` lists a model's modules, and `capture` finds them again."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from typing import Any

from autocuda.models import BACKWARD


def group_of(path: str, model: Any) -> str:
    """The layers of a stack share one name."""
    return re.sub(r"(?<![^.])\d+(?=\.)", "*", path) or type(model).__name__


def modules_named(name: str, model: Any) -> list[str]:
    """By a path, a pattern, a class or the name of a chain."""
    wanted = name.removesuffix(BACKWARD).partition(":")[0].strip()
    return [
        path
        for path, module in model.named_modules()
        if type(module).__name__ == wanted
        or group_of(path, model) == wanted
        or (fnmatchcase(path, wanted) and path.count(".") == wanted.count("."))
    ]
