"""The small kinds of value that a layout is made of."""

from __future__ import annotations

import re
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def _inside_project(path: str) -> str:
    parts = PurePosixPath(path).parts
    if not parts or parts[0] == "/" or ".." in parts:
        raise ValueError(f"{path!r} must be a path inside the project, relative to its root")
    return "/".join(parts)


def _folder(path: str) -> str:
    return _inside_project(path) if PurePosixPath(path).parts else ""


def _filled_in(text: str) -> str:
    if not text.strip() or text.startswith("TODO"):
        raise ValueError("a shell command is still to be filled in here")
    if text[0] in "\u2018\u2019\u201c\u201d":
        raise ValueError("it opens with a curly quote; retype the quotes as plain ' or \"")
    return text


def _pattern(text: str) -> str:
    try:
        if re.compile(text, re.MULTILINE).search(""):
            raise ValueError("the pattern matches even an empty output; make it stricter")
    except re.error as error:
        raise ValueError(f"the pattern is no regular expression: {error}") from None
    return text


def _number(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"\d[\d.]*(,\d+|([\s']\d{3})+)", value):
        raise ValueError(f"write {value} with a decimal point, and no separator of thousands")
    return value


def _variable(value: Any) -> Any:
    """YAML reads `1` as a number, `010` as eight and `on` as true."""
    if isinstance(value, bool | float) or value is None:
        raise ValueError("put the value in 'single quotes', so that it stays as written")
    return str(value) if isinstance(value, int) else value


def one_or_more(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


ProjectPath = Annotated[str, AfterValidator(_inside_project)]
ShellText = Annotated[str, Field(pattern=r"^[^\x00]*$"), AfterValidator(_filled_in)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Seconds = Annotated[float, Field(gt=0, le=7 * 86400), BeforeValidator(_number)]
Weight = Annotated[float, Field(ge=1e-6, le=1e6), BeforeValidator(_number)]
Environment = dict[
    Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")],
    Annotated[str, Field(pattern=r"^[^\x00]*$"), BeforeValidator(_variable)],
]


class Command(Strict):
    """A shell command, written as text alone or with these keys."""

    command: ShellText
    folder: Annotated[str, AfterValidator(_folder)] = ""
    env: Environment = Field(default_factory=dict)
    must_print: Pattern | None = Field(default=None, alias="pass")
    must_not_print: Pattern | None = Field(default=None, alias="fail")

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("YAML reads this as yes or no; put the command in 'single quotes'")
        return {"command": _filled_in(value)} if isinstance(value, str) else value

    @property
    def has_patterns(self) -> bool:
        return bool(self.must_print or self.must_not_print)

    def merged_with(self, other: Command) -> Command | None:
        """One command with the patterns of both, if a single run can stand for the two."""
        mine, theirs = (each.model_dump(exclude_none=True) for each in (self, other))
        if any(theirs.get(key, value) != value for key, value in mine.items()):
            return None
        return self.model_copy(update=theirs)
