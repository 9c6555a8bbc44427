"""The numbers on a command line, and the ranges in which they might vary."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

MOST_ARGUMENTS = 6
_FEW, _MANY = 4, 1000
_NUMBER = re.compile(r"(?:(\S+)\s+|(--?[\w-]+)=)(?=(\d+(?:\.\d+)?(?:e[-+]?\d+)?)(?:\s|$))")
# These name a thing, which must not be swapped for another, or they set no part of the input.
_NO_INPUT = re.compile(r"(?i)port|dev|gpu|pid|fd|rank|^-np$|^(?:timeout|sleep|kill|exit|taskset)$")


@dataclass(frozen=True)
class Argument:
    start: int
    text: str

    def options(self) -> Iterator[tuple[str, str]]:
        """A value to try, and the range for which it stands. The widest choice comes first."""
        if not self.text.isdigit():
            value = float(self.text)
            if value < 0.01:  # probably a tolerance
                yield f"{value / 10:.4g}", f"{{{value / 10:.3e}..{value:.3e}}}"
            yield f"{0.8 * value:.4g}", f"{{{0.7 * value:.3e}..{value:.3e}}}"
            return
        size = int(self.text)
        if size < _FEW:
            yield str(size + 3), f"{{{size + 1}..{size + 3}}}"
            yield str(size + 1), f"{{{size}..{size + 1}}}"
            return
        low, high = round(0.7 * size), round(1.3 * size)
        yield str(round(0.8 * size) | 1), f"{{{low}..{high}}}"
        if not size % 8:
            yield str(size // 4 * 3), f"{{{size // 2}..{size // 4 * 5}..{size // 4}}}"
        if not size % 2:
            yield str(size // 2), f"{{{size // 2}..{size}..{size // 2}}}"

    def far_option(self, span: str, larger: bool) -> tuple[str, str]:
        """A size far from the given one, where its usual range `span` has no step."""
        size = int(self.text) if self.text.isdigit() and span.count("..") == 1 else 0
        if size < (_FEW if larger else _MANY):
            return self.text, self.text
        low, high = (2 * size + 1, 5 * size // 2) if larger else (size // 200, size // 20)
        return str((high if larger else low) | 1), f"{{{low}..{high}}}"


def arguments_in(command: str) -> list[Argument]:
    found = (f for f in _NUMBER.finditer(command) if not _NO_INPUT.search(_option(f[1] or f[2])))
    numbers = (Argument(each.start(3), each[3]) for each in found)
    worth = [n for n in numbers if n.text.isdigit() or float(n.text) > 0]
    return sorted(worth, key=lambda n: n.text.isdigit() and int(n.text) < _FEW)[:MOST_ARGUMENTS]


def _option(word: str) -> str:
    """The program's own name says nothing of its first argument."""
    return "" if "/" in word or "." in word else word


def with_arguments(command: str, texts: Mapping[Argument, str]) -> str:
    for argument in sorted(texts, key=lambda each: -each.start):
        end = argument.start + len(argument.text)
        command = command[: argument.start] + texts[argument] + command[end:]
    return command
