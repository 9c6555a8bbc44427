"""Path patterns: `*` and `?` stay within one folder, `**` spans any, a folder covers its files."""

import re
from functools import cache

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@cache
def _compile(pattern: str) -> re.Pattern[str]:
    pieces = re.split(r"(\*\*/|\*\*|\*|\?)", pattern)
    body = "".join(_WILDCARDS.get(piece) or re.escape(piece) for piece in pieces)
    return re.compile(body + ("(?:/.*)?" if len(pieces) == 1 else ""), re.DOTALL)


def matches(path: str, patterns: list[str]) -> bool:
    return any(_compile(pattern).fullmatch(path) for pattern in patterns)
