"""The ways in which a solution fails, other than by raising an error of its own."""

import re
import traceback
from pathlib import Path

_USERS = re.compile(r"/solutions/|/task/")


class WrongResult(Exception):
    pass


class BrokenRule(Exception):
    pass


class BadTask(Exception):
    """The reference or its inputs fail, which is no fault of a solution's."""


def described(error: BaseException) -> str:
    """An error of a solution's own, in one line, with where it arose."""
    own = [f for f in traceback.extract_tb(error.__traceback__) if _USERS.search(f.filename)]
    where = f"{Path(own[-1].filename).name}:{own[-1].lineno}: " if own else ""
    # A compiler's error opens with its source, and ends with what is wrong.
    lines = [line for line in str(error).splitlines() if line.strip(" ^")] or [""]
    said = lines[-1] if "Compilation" in type(error).__name__ else lines[0]
    return f"{where}{type(error).__name__}: {said}"
