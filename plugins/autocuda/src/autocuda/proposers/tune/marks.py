"""Reads the `tune` comments of one file, and writes the file again with other values."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate

from autocuda.core.errors import Refusal
from autocuda.project.formula import Formula, FormulaError
from autocuda.project.regions import Editable, Unmarked
from autocuda.project.sources import code_of, language
from autocuda.proposers.tune.choices import BadMark, identity, number, read_choices
from autocuda.proposers.tune.sites import find_site, sites_in

MOST_MARKS = 64
LONGEST_LINE = 2000

Scope = tuple[tuple[str, tuple[str, ...]], ...]
"""For each axis that a mark names, the values that it is about."""

_ENCODINGS = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}
_OPENS = re.compile(r"(?://|#|/\*+|;)\s*tune\b([^:;]{0,200}):(?!:)", re.IGNORECASE)
_NO_COLON = re.compile(
    r"(?://|#|/\*)\s*tune(?:\s+(?:require\b|\w+=\w)|[\s=]+\d+\s*(?:,|\.\.))[^:]*$"
)
_AFTER_WORDS = re.compile(r"[\w,.-]\s+tune:\s*\d+\s*(?:,|\.\.)")
_ENDS = re.compile(r";|\*/|(?<=[\w)])\s{2,}\(.*\)\s*$|(?://|#)\s*tune\b")
_AXIS = re.compile(r"([^\s=]+)=([^\s=]+)")
_OPTIONS_LINE = re.compile(r"^\ufeff?[ \t]*//[ \t]*nvcc:", re.MULTILINE)  # see harness/options.sh


@dataclass(frozen=True)
class Mark:
    path: str
    line: int
    name: str
    scope: Scope
    choices: tuple[str, ...]  # with the present value; numbers rise
    value: str
    span: tuple[int, int]

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"


@dataclass(frozen=True)
class Requirement:
    path: str
    line: int
    scope: Scope
    formula: Formula


@dataclass
class MarkedFile:
    path: str
    text: str
    encoding: str
    marks: list[Mark] = field(default_factory=list)
    requirements: list[Requirement] = field(default_factory=list)
    code: list[str] = field(default_factory=list)  # each line, with its comments blanked
    protected: list[int] = field(default_factory=list)  # lines whose marks were passed over

    def with_values(self, values: Mapping[Mark, str]) -> bytes:
        """Every other byte stays as it was."""
        text = self.text
        for mark in sorted(self.marks, key=lambda mark: mark.span, reverse=True):
            if (value := values.get(mark, mark.value)) != mark.value:
                start, end = mark.span
                text = text[:start] + ("" if mark.value else " ") + value + text[end:]
        return text.encode(self.encoding, _keeping_all(self.encoding))

    def constant(self, name: str, line: int) -> float | None:
        """The number that the nearest declaration gives a name, looking above the line first."""
        for code in (*reversed(self.code[:line]), *self.code[line:]):
            if name in code and len(code) <= LONGEST_LINE:
                for site in sites_in(code, flags=not _is_code(self.path)):
                    if site.name == name:
                        return number(site.text)
        return None


def read_marks(path: str, data: bytes, entries: Sequence[Editable] = ()) -> MarkedFile:
    """Where the layout's `entries` for the file are regions, comments outside them are not read."""
    encoding = _ENCODINGS.get(data[:2], "utf-8") if len(data) % 2 == 0 else "utf-8"
    file = MarkedFile(path, data.decode(encoding, _keeping_all(encoding)), encoding)
    # Each of these keeps every character where it is.
    plain = file.text.replace("\r\n", " \n").replace("\r", "\n").replace("\ufeff", " ")
    plain = _OPTIONS_LINE.sub(lambda found: "nvcc =".rjust(len(found[0])), plain)
    lines = plain.split("\n")
    if language(path) == "c++":
        file.code = code_of(plain).split("\n")
    else:  # where C++ may stand inside a string
        file.code = [code_of(s, "c++" if re.search(r"//\s*tune\b", s) else "py") for s in lines]
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    regions = [range(len(lines))]
    with suppress(Unmarked):
        regions = [entry.lines(lines) for entry in entries] or regions
    for index, line in enumerate(lines):
        if not any(index in region for region in regions):
            if _OPENS.search(line[:LONGEST_LINE]):
                file.protected.append(index + 1)
            continue
        try:
            for head, body in _marks_on(line, file.code[index]):
                _add(file, index, head, body, starts)
        except (BadMark, FormulaError) as problem:
            raise Refusal(f"{path}:{index + 1}: the mark cannot be used: {problem}.") from None
    return file


def _keeping_all(encoding: str) -> str:
    return "surrogateescape" if encoding == "utf-8" else "surrogatepass"


def _is_code(path: str) -> bool:
    return language(path) in ("c++", "py")


def _marks_on(line: str, code: str) -> Iterator[tuple[list[str], str]]:
    """The words before each mark's colon, and the text after it."""
    if "tune" not in line.lower():
        return
    if not code.strip() and not re.match(r"(?i)\s*(?://+|#+|/\*+)\s*tune\b", line):
        return  # code that is commented out takes its mark with it
    if (found := _NO_COLON.search(line[:LONGEST_LINE])) and code[found.start()] == " ":
        raise BadMark("it lacks its colon, as in `tune T=F32: 64, 128` or `tune require: a > b`")
    if (found := _AFTER_WORDS.search(line[:LONGEST_LINE])) and code[found.start()] == " ":
        raise BadMark("words come before it. Put a `;` between them and `tune`")
    for found in _OPENS.finditer(line):
        if code[found.end() - 1] != " ":
            continue
        head = re.sub(r"\s*([=,])\s*", r"\1", " ".join(found[1].split())).split()
        if len(head) > 1 and not any("=" in word or word == "require" for word in head):
            continue  # prose, such as "tune this later: it is slow"
        if len(line) > LONGEST_LINE:
            raise BadMark(f"its line has over {LONGEST_LINE:,} characters. Break the line")
        yield head, _ENDS.split(line[found.end() :])[0]


def _add(file: MarkedFile, index: int, head: list[str], body: str, starts: list[int]) -> None:
    axes = [found for word in head if (found := _AXIS.fullmatch(word))]
    scope = tuple((axis[1], tuple(axis[2].split(","))) for axis in axes)
    words = [word for word in head if not _AXIS.fullmatch(word)]
    if len(words) > 1 or not all(word.isidentifier() for word in words):
        raise BadMark("before its colon go only a name or `require`, and a scope such as `T=F32`")
    if len(file.marks) + len(file.requirements) >= 2 * MOST_MARKS:
        raise BadMark(f"a file may have {2 * MOST_MARKS} marks and requirements. Remove some")
    if words == ["require"]:
        file.requirements.append(Requirement(file.path, index + 1, scope, Formula(body)))
        return
    # A mark on a line of its own is about the next line of code.
    index = next((i for i in range(index, len(file.code)) if file.code[i].strip()), index)
    code, name = file.code[index], words[0] if words else None
    if len(code) > LONGEST_LINE:
        raise BadMark(f"its line has over {LONGEST_LINE:,} characters. Break the line")
    choices = read_choices(re.split(r"\s(?://|#)\s", body)[0])
    flags = code.lstrip().startswith("nvcc =") or not _is_code(file.path)
    site = find_site(code, flags, name, choices)
    span = starts[index] + site.start, starts[index] + site.end
    if any(mark.span[0] <= span[1] and span[0] <= mark.span[1] for mark in file.marks):
        raise BadMark(
            f"{site.name} has a mark already. To tune it for each type, declare it for each"
        )
    value = file.text[span[0] : span[1]]
    if number(value) is not None and (wordy := [each for each in choices if " " in each]):
        raise BadMark(f"`{wordy[0]}` is no value for {site.name}. Put a remark after a `;`")
    choices = list(({identity(each): each for each in choices} | {identity(value): value}).values())
    if all(number(choice) is not None for choice in choices):
        choices.sort(key=identity)
    mark = Mark(file.path, index + 1, name or site.name, scope, tuple(choices), value, span)
    file.marks.append(mark)
