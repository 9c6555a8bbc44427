"""What the referee reads from source files: their language, and names that a layout forbids."""

import re
from fnmatch import fnmatchcase

_C_LIKE = {"c", "cc", "cpp", "cu", "cuh", "cxx", "h", "hip", "hpp", "inl"}
# Strings are matched too, so that a "//" inside one does not open a comment.
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*")', re.DOTALL)


def language(path: str) -> str:
    suffix = path.rpartition(".")[2]
    return "c++" if suffix in _C_LIKE else suffix


def forbidden_names(source: str, patterns: list[str]) -> set[str]:
    """The identifiers outside comments that match any pattern, such as `cublas*`."""
    code = _COMMENT_OR_STRING.sub(lambda found: found[1] or " ", source.replace("\\\n", ""))
    names = set(re.findall(r"\w+", code))
    return {name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)}
