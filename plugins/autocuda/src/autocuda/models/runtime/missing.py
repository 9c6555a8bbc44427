"""Names the library that a model needs and does not find."""

from __future__ import annotations

import re
import sys


def missing_library(problem: BaseException | None) -> str | None:
    """transformers names it over several lines, and may wrap that error in a vaguer one."""
    if not isinstance(problem, ImportError):
        return None
    named = re.search(r"pip install (?:-\S+ )*([\w.-]*\w)", str(problem))
    if not named:
        return missing_library(problem.__cause__)
    return f"it needs {named[1]}, which `{sys.executable} -m pip install {named[1]}` installs"
