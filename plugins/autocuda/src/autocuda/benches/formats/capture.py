r"""Makes sure that a pattern takes the whole of a number: `[\d.]+` takes only the 12 of 12,5."""

import re
from itertools import islice

from autocuda.core.errors import Unreadable
from autocuda.core.numbers import APOSTROPHES, SPACES, readings

_REACH = 40  # characters on each side of a capture that may belong to its number
_MARKS = f".{APOSTROPHES}\u066b\u066c\uff0c\uff0e"  # the last four are Arabic and full-width
_GOES_BACK = re.compile(
    rf"(?<=\d)|(?<=\d[{_MARKS}eE])|(?<=\d[eE][-+])"
    r"|(?<=\.)(?<![\w.]\.)|(?<=[-\u2212])(?<![\w-][-\u2212])"
)
_GOES_ON = re.compile(rf"[{_MARKS}]?\d|\.?[eE][-+]?\d")
_WITH_COMMAS = re.compile(rf"\d+(?:[.,{APOSTROPHES}]\d+)+")
_WITH_SPACES = re.compile(rf"(?<![\w.,])[1-9]\d{{0,2}}(?:[{SPACES}]\d{{3}})+(?:[.,]\d+)?(?!\d)")
_NOT_PLAIN = re.compile(
    rf"(?<![\d.])\d[\d.]*(?:(?:[,{APOSTROPHES}{SPACES[1:]}]| (?=\d{{3}}(?!\d))|[eE][-+]?)\d[\d.]*)+"
)
_MOST_PROBES = 10_000
_WIDEN = r"widen the group, as in (?P<value>\S+) or (?P<value>[\d., ]+)"


class ValueGroup:
    """The `value` group of a pattern.

    `128,512.5` and `128 512.5` are one number or two columns. They are two where the pattern
    spells out the separator and what lies beyond it.
    """

    def __init__(self, pattern: re.Pattern[str]) -> None:
        self._pattern = pattern
        source = pattern.pattern
        self._has_comma = "," in re.sub(r"\{\d*,\d*\}", "", source)
        self._commas = _columns(source, r",(?:(?: |\\s)[*?])?", left="")
        self._spaces = _columns(
            source, r"(?: |\\s|\[ ?(?:\\[st])? ?\])[+*]?", left=r"(?:[)\]}\d]|(?<!\.)\+)"
        )

    def figure(self, found: re.Match[str]) -> str:
        """What the group holds, without padding or closing punctuation. Raises Unreadable."""
        raw = found["value"] or ""
        figure = raw.strip().rstrip(".,;")
        start = found.start("value") + len(raw) - len(raw.lstrip())
        if re.search(r"\d", figure) and (
            cut := self._cut(found.string, start, start + len(figure))
        ):
            raise Unreadable(
                f"the pattern takes only {figure} of {cut}; {_WIDEN}, or if those are two "
                "columns, match both"
            )
        return figure

    def require_none_missed(self, text: str) -> None:
        """A line that fails to match only for the way its number is written would go unnoticed."""
        for number in islice(_NOT_PLAIN.finditer(text), _MOST_PROBES):
            start, end = number.span()
            before = text[max(0, start - 1000) : start].rpartition("\n")[2]
            after = text[end : end + 1000].partition("\n")[0]
            as_printed = before + number[0] + after
            if not readings(number[0]) or self._pattern.search(as_printed):
                continue
            if before.endswith('"') and after.startswith('"') and '"' not in self._pattern.pattern:
                before, after = before[:-1], after[1:]  # CSV quotes a number that has a comma
            for simple in ("1", "1.0"):
                found = self._pattern.search(before + simple + after)
                if found and found.span("value") == (len(before), len(before) + len(simple)):
                    line = text.count("\n", 0, start) + 1
                    raise Unreadable(
                        f"in line {line}, the pattern misses {number[0]}, which has "
                        f"{_oddity(number[0])}; {_WIDEN}"
                    )

    def _cut(self, text: str, start: int, end: int) -> str | None:
        """The longer number of which text[start:end] is a part, if there is one."""
        near = max(0, start - _REACH), end + _REACH
        for form, (left, right) in ((_WITH_SPACES, self._spaces), (_WITH_COMMAS, self._commas)):
            for number in form.finditer(text, *near):
                before, after = (
                    number.start() < start < number.end(),
                    number.start() < end < number.end(),
                )
                if not (before or after) or not readings(number[0]):
                    continue
                if form is _WITH_SPACES:
                    columns = " " in number[0] and ((before and left) or (after and right))
                else:
                    columns = (before and left) or (after and right) or self._are_fields(number)
                if not columns:
                    return f"{number[0]}, which has {_oddity(number[0])}"
        if _GOES_BACK.match(text, start) or _GOES_ON.match(text, end):
            head = re.split(rf"[^-+{_MARKS}\deE\u2212]", text[near[0] : start])[-1]
            tail = re.split(rf"[^-+{_MARKS}\deE]", text[end : near[1]])[0]
            return head + text[start:end] + tail
        return None

    def _are_fields(self, number: re.Match[str]) -> bool:
        """Whether it reaches from the edge of one field of a CSV row to the edge of another."""
        text = number.string
        return bool(
            self._has_comma
            and re.compile(r"(?m)^|(?<=[\w,])").match(text, number.start())
            and re.compile(r"(?m)$|,(?! )").match(text, number.end())
        )


def _columns(source: str, separator: str, left: str) -> tuple[bool, bool]:
    """Whether the pattern has a column before its value, and one after it."""
    before, _, rest = source.partition("(?P<value>")
    repeated = rf"{separator}\)(?:[+*]|\{{[\d,]+\}})?"
    return (
        bool(re.search(rf"(?:{left}{separator}|{repeated})\Z", before)),
        bool(re.match(rf"(?:[^()]|\([^()]*\))*\){separator}(?:[(\[]|\\[dS])", rest)),
    )


def _oddity(number: str) -> str:
    if re.fullmatch(r"\d+\.\d+", number):
        return "a decimal point"
    if re.fullmatch(r"[\d.]+[eE][-+]?\d+", number):
        return "an exponent"
    return "a decimal comma or a thousands separator"
