"""Finds the function definitions in C, C++, CUDA or HIP source, without compiling it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from autocuda.project.sources import code_of, without_directives

_AFTER_PARAMETERS = re.compile(r"\)(?:\s|\b(?:const|noexcept|override|final)\b)*(->[^()]*)?$")
_NAME = re.compile(r"(?<![\w~])(operator\s*\(\)|\w+)\s*(?:<[^<>]*>\s*)?$")


@dataclass(frozen=True)
class Function:
    name: str
    head: str  # all that stands before the name, and a trailing return type
    parameters: list[str]
    start: int  # the position just inside its opening brace
    body: str  # with comments, strings and directives blanked out


def functions(source: str) -> Iterator[Function]:
    """Those in namespaces and classes too. No constructor, lambda, or operator other than `()`."""
    code = without_directives(code_of(source, strings=False))
    stop, position = re.compile(r"[{};]"), 0
    while found := stop.search(code, position):
        header, position = code[position : found.start()], found.end()
        if found[0] != "{" or not (ending := _AFTER_PARAMETERS.search(header)):
            continue
        start, position = position, _closing(code, position)
        opening = _opening(header, ending.start())
        name = _NAME.search(header[max(0, opening - 200) : opening])
        if name and opening >= 0:
            head = header[: opening - len(name[0])]
            if head.strip() and not re.search(r"\)\s*:(?!:)|\boperator\b", head):
                parameters = _split(header[opening + 1 : ending.start()])
                head += (ending[1] or "").replace("->", " ")
                yield Function(name[1], head, parameters, start, code[start : position - 1])


def _closing(code: str, position: int) -> int:
    depth = 1
    for brace in re.compile(r"[{}]").finditer(code, position):
        if (depth := depth + (1 if brace[0] == "{" else -1)) == 0:
            return brace.end()
    return len(code)


def _opening(text: str, closing: int) -> int:
    depth = 0
    for position in range(closing, -1, -1):
        if (depth := depth + (text[position] == ")") - (text[position] == "(")) == 0:
            return position
    return -1


def _split(parameters: str) -> list[str]:
    parts, depth = [""], 0
    for letter in parameters:
        depth += (letter in "(<[") - (letter in ")>]")
        if letter == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += letter
    return [part.partition("=")[0].strip() for part in parts if part.strip()]
