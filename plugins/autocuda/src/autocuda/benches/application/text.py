"""Holds what a program prints, or writes as text, to the original's words and numbers.

Lines with the same words make a table, whose columns are compared as arrays.
"""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autocuda.benches.application.arrays import ExpectedArray
from autocuda.core.words import clip
from autocuda.project.discover.own_timer import PrintedCost
from autocuda.trace.elements import Array

NUMBER = re.compile(
    r"(?<![\w.])([-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?)\b))"
)
_BULK = 5000  # numbers in lines that hold nothing else
_ONLY_NUMBERS = re.compile(rf"(?<![-+\d.eE ,;\t\n])[-+\d.eE ,;\t\n]{{{2 * _BULK},}}")
_MALFORMED = re.compile(r"(?<!\S)(?![-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)? )\S")
_WIDEST = 64  # a table with more columns is one array
_DAY = "Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_NO_RESULT = re.compile(
    rf"\b(?:{_DAY})\b(?: +\d\d?\b)?|\b\d{{4}}[-/]\d\d[-/]\d\dT?|\d\d?:\d\d:\d\d(?:[.,]\d+)?"
    r"|\b0x[57][0-9a-f]{11}\b"  # an address
)
_BYTES = re.compile(r"(?i)^\s*(?:[KMGT]i?B|[KMGT]?bytes)\b|\([KMGT]i?B\)")
_OF_MEMORY = re.compile(
    r"(?i)mem|alloc|\bus(?:ed|ing|age)|free|reserv|workspace|buffer|footprint|/s"
)
_A_COST = re.compile(r"(?i)speed.?up|memory")
_AN_ERROR = re.compile(r"(?i)err|diff|resid|delta|deviation|rms")

Words = tuple[str, ...]  # what stands around a line's numbers


@dataclass(frozen=True)
class Table:
    lines: int
    columns: list[list[str]]
    first: list[str]  # the numbers of its first line


def tables_in(text: str) -> dict[Words, Table]:
    tables: dict[Words, Table] = {}

    def take_out(found: re.Match[str]) -> str:
        """Line by line, an image that is printed as numbers would take many seconds."""
        head, _, rest = found[0].partition("\n")
        block, _, tail = rest.rpartition("\n")
        numbers = block.replace(",", " ").replace(";", " ").split()
        if len(numbers) < _BULK or _MALFORMED.search(" ".join([*{*numbers}, ""])):
            return found[0]
        lines = block.count("\n") + 1
        width = len(numbers) // lines if len(numbers) % lines == 0 else 1
        width = width if width <= _WIDEST else 1
        words = (f"table {len(tables) + 1} of numbers:", *[""] * width)
        tables[words] = Table(lines, [numbers[i::width] for i in range(width)], numbers[:width])
        return f"{head}\n{tail}"

    rows: dict[Words, list[list[str]]] = defaultdict(list)
    for line in re.split(r"[\r\n]+", _NO_RESULT.sub("", _ONLY_NUMBERS.sub(take_out, text))):
        if line.strip():
            parts = NUMBER.split(line)
            rows[tuple(" ".join(part.split()) for part in parts[::2])].append(parts[1::2])
    return tables | {words: Table(len(own), _columns(own), own[0]) for words, own in rows.items()}


def _columns(rows: list[list[str]]) -> list[list[str]]:
    if len(rows[0]) > _WIDEST:
        return [[number for row in rows for number in row]]
    return [list(column) for column in zip(*rows, strict=True)]


def _is_whole(numbers: Sequence[str]) -> bool:
    return not re.search(r"[^-+\d]", "".join(numbers))


def _as_array(numbers: Sequence[str], whole: bool) -> Array:
    if whole and max(map(len, numbers)) > 18:  # a hash keeps its lowest bits
        return np.array([(int(n[-99:]) + 2**63) % 2**64 - 2**63 for n in numbers], np.int64)
    return np.fromiter(map(int if whole else float, numbers), np.int64 if whole else float)


def _last_places(numbers: Sequence[str]) -> Array:
    def power(number: str) -> int:
        digits, _, exponent = number.lower().partition("e")
        return max(-300, min(int(exponent or 0) - len(digits.partition(".")[2]), 300))

    return np.fromiter(map(power, numbers), np.int16)


def _is_alike(one: Table, other: Table) -> bool:
    return (one.lines, *map(len, one.columns)) == (other.lines, *map(len, other.columns))


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()


@dataclass(frozen=True)
class OtherText:
    text: str
    shows_times: bool  # whether its clock was slowed
    has_same_results: bool  # whether all that it brought back from the GPU was the same


@dataclass
class _Column:
    places: Array  # what the last digit of each is worth, as a power of ten
    is_whole: bool
    expected: ExpectedArray | None  # none for a time, or another cost
    slack: float = 0


class ExpectedText:
    """`epsilon` is that of the program's floats, and `typical` the size of its results."""

    def __init__(
        self, text: str, others: Sequence[OtherText], epsilon: float, typical: float
    ) -> None:
        self._epsilon, self._typical, self._accepted = epsilon, typical, {_digest(text)}
        own = tables_in(text)
        theirs = [own if other.text == text else tables_in(other.text) for other in others]
        self._known = {words for tables in (own, *theirs) for words in tables}
        # Lines may come with words that are never the same, such as a checksum's.
        strange = ([tables[words].lines for words in tables.keys() - own] for tables in theirs)
        self._spare_lines = 2 * max(map(sum, strange), default=0)
        self._tables: dict[Words, tuple[int, list[_Column]]] = {}
        for words, table in own.items():
            if all(words in each and _is_alike(each[words], table) for each in theirs):
                alike = zip(*(tables[words].columns for tables in (own, *theirs)), strict=True)
                columns = [self._learn(words, i, each, others) for i, each in enumerate(alike)]
                self._tables[words] = table.lines, columns

    def mismatch(self, text: str) -> str | None:
        if _digest(text) in self._accepted:
            return None
        found = tables_in(text)
        strange = [words for words in found if words not in self._known]
        if sum(found[words].lines for words in strange) > self._spare_lines:
            return f"the line `{_line(strange[0], found[strange[0]].first)}` is not the original's"
        for words, (count, columns) in self._tables.items():
            line, table = _line(words, ["#"] * (len(words) - 1)), found.get(words, Table(0, [], []))
            if table.lines != count:
                return f"{table.lines:,} lines read `{line}`, and in the original {count:,} do"
            for column, numbers in zip(columns, table.columns, strict=True):
                if why := _mismatch(column, numbers):
                    return f"in `{line}`, {why}"
        self._accepted.add(_digest(text))
        return None

    def costs_in(self, text: str) -> list[PrintedCost]:
        """The times, rates and sizes in another run's text."""
        return [
            PrintedCost(words, index, numbers)
            for words, table in tables_in(text).items()
            if words in self._tables
            for index, numbers in enumerate(table.columns)
            if not self._tables[words][1][index].expected
        ]

    def _learn(
        self, words: Words, index: int, alike: Sequence[list[str]], others: Sequence[OtherText]
    ) -> _Column:
        is_whole = all(map(_is_whole, alike))
        values = _as_array(alike[0], is_whole)
        theirs = [values if each is alike[0] else _as_array(each, is_whole) for each in alike[1:]]
        column = _Column(_last_places([] if is_whole else alike[0]), is_whole, None)
        is_bytes = _BYTES.match(words[index + 1]) or _BYTES.search(f"#{words[index]}")
        if _A_COST.search(words[index]) or (is_bytes and _OF_MEMORY.search(" ".join(words))):
            return column
        for other, own in zip(others, theirs, strict=True):
            if other.has_same_results and not np.array_equal(values, own, equal_nan=True):
                return column
            with np.errstate(all="ignore"):
                moved = ~np.isclose(own, values, rtol=0.3, atol=0, equal_nan=True)
            if other.shows_times and moved.sum() > np.count_nonzero(values) / 2:
                return column
        column.expected = ExpectedArray(values, theirs, 0 if is_whole else self._epsilon)
        if not is_whole and _AN_ERROR.search(words[index]):  # it is only as exact as the results
            column.slack = self._epsilon ** (2 / 3) * self._typical
        return column


def _mismatch(column: _Column, numbers: list[str]) -> str | None:
    if not column.expected:
        return None
    if len(numbers) != (size := column.expected.values.size):
        return f"there are {len(numbers):,} numbers, and the original has {size:,}"
    if column.is_whole and not _is_whole(numbers):
        return f"{next(n for n in numbers if not _is_whole([n]))} stands for an integer"
    values, slack = _as_array(numbers, column.is_whole), None
    if not column.is_whole:
        differing, slack = np.flatnonzero(values != column.expected.values), np.zeros(size)
        places = np.minimum(column.places[differing], _last_places([numbers[i] for i in differing]))
        slack[differing] = 1.001 * 10.0 ** places.astype(float) + column.slack
    return column.expected.mismatch(values, slack)


def _line(words: Words, numbers: list[str]) -> str:
    parts = [part for pair in zip(words, [*numbers, ""], strict=True) for part in pair]
    return clip(" ".join(filter(None, parts)), 100)
