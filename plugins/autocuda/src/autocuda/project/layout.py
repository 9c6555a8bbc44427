"""project-layout.md: YAML front matter for the referee, then prose for the agent."""

from __future__ import annotations

import re
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from autocuda.errors import Refusal
from autocuda.project import LAYOUT_FILE
from autocuda.project.globs import matches
from autocuda.text import decode

SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ns": 1e-9}
MAX_BYTES = 1 << 20


def _inside_project(path: str) -> str:
    parts = PurePosixPath(path).parts
    if not parts or parts[0] == "/" or ".." in parts:
        raise ValueError(f"{path!r} must be a path inside the project, relative to its root")
    return "/".join(parts)


def _command(text: str) -> str:
    if not text.strip() or text.startswith("TODO"):
        raise ValueError("a shell command is still to be filled in here")
    return text


ProjectPath = Annotated[str, AfterValidator(_inside_project)]
Command = Annotated[str, AfterValidator(_command)]
Seconds = Annotated[float, Field(gt=0, le=7 * 86400)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Metric(_Strict):
    format: Literal["regex", "nvbench"]
    pattern: str | None = None
    unit: str = ""
    better: Literal["lower", "higher"] = "lower"

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"format": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _complete(self) -> Metric:
        if self.format != "regex":
            if self.pattern is not None or self.unit or self.better != "lower":
                raise ValueError(f"the {self.format} format takes no pattern, unit or better")
            return self
        try:
            groups = re.compile(self.pattern or "").groupindex
        except re.error as error:
            raise ValueError(f"the pattern is no regular expression: {error}") from None
        if "value" not in groups:
            raise ValueError(r"the regex format needs a pattern with a group (?P<value>\S+)")
        if self.unit not in SECONDS_PER_UNIT and "better" not in self.model_fields_set:
            raise ValueError("give a unit of time (s, ms, us, ns), or add better: higher or lower")
        if self.unit in SECONDS_PER_UNIT and self.better == "higher":
            raise ValueError(f"{self.unit} is a time, so lower is better")
        return self

    @property
    def result_unit(self) -> str:
        """Times are read as seconds."""
        return "s" if self.format != "regex" or self.unit in SECONDS_PER_UNIT else self.unit


class Paired(_Strict):
    """Commands that each write one file to {out}; see docs/paired-protocol.md."""

    server: Command
    module: Command

    @field_validator("server", "module")
    @classmethod
    def _writes_out(cls, command: str) -> str:
        if "{out}" not in command:
            raise ValueError("the command must write its product to {out}")
        return command


class Benchmark(_Strict):
    name: str = Field(pattern=r"^\w[\w.+-]*$", max_length=64)
    editable: list[ProjectPath] = Field(min_length=1)
    forbid: list[str] = []
    timeout: Seconds = 600
    build: Command | None = None
    check: Command | None = Field(default=None, alias="validate")
    run: Command | None = None
    metric: Metric | None = None
    paired: Paired | None = None

    @model_validator(mode="after")
    def _one_way_to_measure(self) -> Benchmark:
        whole_runs = {"validate": self.check, "run": self.run, "metric": self.metric}
        if self.paired and (self.build or any(whole_runs.values())):
            raise ValueError("paired takes the place of build, validate, run and metric")
        missing = [key for key, value in whole_runs.items() if value is None]
        if missing and not self.paired:
            raise ValueError(f"add {' and '.join(missing)}")
        return self


class Layout(_Strict):
    version: Literal[1] = Field(alias="schema")
    benchmarks: list[Benchmark] = Field(min_length=1)
    inputs: list[ProjectPath] = []
    test: Command | None = None
    test_timeout: Seconds = 3600

    @field_validator("benchmarks")
    @classmethod
    def _distinct(cls, benchmarks: list[Benchmark]) -> list[Benchmark]:
        names = [benchmark.name for benchmark in benchmarks]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"two benchmarks are named {min(repeated)}")
        return benchmarks

    def select(self, names: list[str]) -> Layout:
        """This layout with only the named benchmarks; all of them if none is named."""
        known = [benchmark.name for benchmark in self.benchmarks]
        if unknown := [name for name in names if name not in known]:
            raise Refusal(f"There is no benchmark {unknown[0]}. Choose from: {', '.join(known)}.")
        chosen = [benchmark for benchmark in self.benchmarks if benchmark.name in (names or known)]
        return self.model_copy(update={"benchmarks": chosen})

    def edited_by(self, paths: list[str]) -> list[Benchmark]:
        """The benchmarks for which any of these files is editable."""
        paths = [path for path in paths if not matches(path, [LAYOUT_FILE, *self.inputs])]
        return [b for b in self.benchmarks if any(matches(path, b.editable) for path in paths)]

    def commands(self) -> list[str]:
        found = [self.test]
        for b in self.benchmarks:
            found += [b.paired.server, b.paired.module] if b.paired else [b.build, b.check, b.run]
        return [command for command in found if command]

    def is_editable(self, path: str) -> bool:
        return bool(self.edited_by([path]))


def parse_layout(data: bytes) -> Layout:
    if len(data) > MAX_BYTES:
        raise Refusal(f"{LAYOUT_FILE} is over 1 MiB. Move the long text to another file.")
    text = decode(data)
    found = re.match(r"(\s*---[ \t]*\n.*?)^---[ \t]*$", text, re.DOTALL | re.MULTILINE)
    if not found:
        raise Refusal(
            f"{LAYOUT_FILE} must open with YAML between two lines of `---`. Add them, or delete "
            "the file and run `autocuda discover`."
        )
    front = found[1]
    if "\ufffd" in front:
        raise Refusal(f"{LAYOUT_FILE} is not UTF-8. Save it as UTF-8.")
    try:
        return Layout.model_validate(yaml.safe_load(front))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", error)
        advice = "Correct the YAML; patterns and commands are safest in 'single quotes'."
        raise Refusal(f"{LAYOUT_FILE}{where}: {problem}. {advice}") from None
    except ValidationError as error:
        problems = "\n".join(
            _describe(front, e["loc"], e["type"], e["msg"]) for e in error.errors()
        )
        raise Refusal(f"Correct {LAYOUT_FILE}:\n{problems}") from None


def _describe(front: str, location: tuple[int | str, ...], kind: str, message: str) -> str:
    node = yaml.compose(front, Loader=yaml.SafeLoader)
    line = 0
    for step in location:
        if isinstance(node, yaml.MappingNode):
            entry = next((pair for pair in node.value if pair[0].value == step), None)
            if entry is None:
                break
            line, node = entry[0].start_mark.line, entry[1]
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
            line = node.start_mark.line
    plain = {"extra_forbidden": "there is no such key", "model_type": "expected `key: value` lines"}
    message = plain.get(kind, message.removeprefix("Value error, "))
    return f"  line {line + 1}, {'.'.join(map(str, location)) or 'front matter'}: {message}"
