"""project-layout.md: YAML front matter for the referee, then prose for the agent."""

from __future__ import annotations

import json
import shlex
from collections.abc import Collection, Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from autocuda.core.errors import Refusal
from autocuda.core.paths import LAYOUT_FILE, recipe_owner
from autocuda.project.application import Application
from autocuda.project.declarations import Declarations
from autocuda.project.fields import (
    Command,
    Environment,
    ProjectPath,
    Seconds,
    Strict,
    Weight,
    one_or_more,
)
from autocuda.project.front_matter import front_matter_of
from autocuda.project.globs import matches
from autocuda.project.metric import Metric
from autocuda.project.regions import Editable
from autocuda.project.work import Work
from autocuda.project.yaml_model import read_yaml

Names = Annotated[list[str], BeforeValidator(one_or_more)]
Paths = Annotated[list[ProjectPath], BeforeValidator(one_or_more)]
Sanitizers = Annotated[
    list[Literal["memcheck", "racecheck", "initcheck", "synccheck"]], BeforeValidator(one_or_more)
]


CompileMode = Literal["default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"]
USUAL_MODES: tuple[CompileMode, ...] = "default", "reduce-overhead", "max-autotune"
USUAL_MEMORY_GROWTH = 0.05


def _modes(value: Any) -> Any:
    if isinstance(value, bool):
        return [*USUAL_MODES] if value else []
    return one_or_more(value)


def _one_mapping_or_more(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


class Paired(Strict):
    """Commands that each write one file to {out}; see docs/paired-protocol.md."""

    server: Command
    module: Command

    @field_validator("server", "module")
    @classmethod
    def _writes_out(cls, step: Command) -> Command:
        if "{out}" not in step.command:
            raise ValueError("the command must write its product to {out}")
        return step


class _PyTorch(Strict):
    """A benchmark whose server is autocuda's own."""

    packer: ClassVar[str]

    python: str | None = Field(default=None, min_length=1)

    def as_paired(self, name: str, declared: Declarations) -> Paired:
        """The referee sets these variables for every command."""
        pack = f'"$AUTOCUDA_PYTHON" "$AUTOCUDA_LAUNCHER" {self.packer}'
        given = {"name": name, **self.model_dump(), "declared": declared.model_dump()}
        settings = shlex.quote(json.dumps(given))
        commands = {
            "server": f"server {{out}} {settings}",
            "module": 'module {out} "$AUTOCUDA_ARCH"',
        }
        return Paired.model_validate({half: f"{pack} {rest}" for half, rest in commands.items()})


class Operator(_PyTorch):
    """A workspace's PyTorch task; see docs/operators.md."""

    packer: ClassVar = "pack"

    compile: bool = True
    outliers: float = Field(default=0, ge=0, le=0.5)


class Model(_PyTorch):
    """A workspace's whole model; see docs/models.md."""

    packer: ClassVar = ".models.pack"

    compile: Annotated[list[CompileMode], BeforeValidator(_modes)] = [*USUAL_MODES]
    memory_growth: float = Field(default=USUAL_MEMORY_GROWTH, ge=0, allow_inf_nan=False)

    @property
    def unusual_growth(self) -> float | None:
        return self.memory_growth if self.memory_growth > USUAL_MEMORY_GROWTH else None


class Sabotage(Strict):
    """An edit that makes the result wrong, for `autocuda check` to try beside its own."""

    file: ProjectPath
    replace: str = Field(min_length=1)
    replacement: str = Field(alias="with")


class Reference(Strict):
    """A folder, file or address for the agent to read."""

    source: str = Field(min_length=1)
    why: str = ""

    @model_validator(mode="before")
    @classmethod
    def _from_source(cls, value: Any) -> Any:
        return {"source": value} if isinstance(value, str) else value


class Benchmark(Strict):
    name: str = Field(pattern=r"^\w[\w.+-]*$", max_length=64)
    editable: Annotated[list[Editable], Field(min_length=1), BeforeValidator(one_or_more)]
    forbid: Names = []
    allow: Names = []
    weight: Weight | None = None
    timeout: Seconds = 600
    build: Command | None = None
    check: Command | None = Field(default=None, alias="validate")
    run: Command | None = None
    digest: Command | None = None
    results: ProjectPath | None = None
    metric: Metric | None = None
    paired: Paired | None = None
    operator: Operator | None = None
    model: Model | None = None
    application: Application | None = None
    declare: Declarations = Declarations()
    sanitize: Sanitizers | None = None  # by default the referee chooses
    sabotage: list[Sabotage] = []
    work: Annotated[list[Work], BeforeValidator(_one_mapping_or_more)] = []

    @model_validator(mode="after")
    def _one_way_to_measure(self) -> Benchmark:
        if self.model and (self.operator or self.declare.for_other_than_models()):
            raise ValueError(
                "a model takes no operator, and declares only without, fixed_weights and precision"
            )
        if pytorch := self.operator or self.model:
            own = pytorch.as_paired(self.name, self.declare)
            if (
                self.paired not in (None, own)
                or self.build
                or self.check
                or self.run
                or self.metric
            ):
                raise ValueError(
                    f"{'model' if self.model else 'operator'} takes the place of build, validate, "
                    "run, metric and paired"
                )
            object.__setattr__(self, "paired", own)
        elif keys := self.declare.for_operators_alone():
            raise ValueError(f"only an operator can declare {keys[0]}; leave it out")
        elif not self.paired and self.declare.in_words():
            raise ValueError(
                "declare is for a paired benchmark or an operator; here your own commands decide"
            )
        if self.application:
            self._require_a_plain_run()
        if self.paired:
            if self.build or self.check or self.run or self.metric or self.results:
                raise ValueError(
                    "paired takes the place of build, validate, run, results and metric"
                )
            if self.digest:
                raise ValueError("a paired benchmark's server gives the digest; leave this one out")
        elif missing := [key for key in ("run", "metric") if getattr(self, key) is None]:
            raise ValueError(f"add {' and '.join(missing)}")
        elif self.run and not (self.check or self.run.has_patterns or self.application):
            raise ValueError(
                "nothing checks the result: add validate, or give run a pass or fail pattern"
            )
        return self

    def _require_a_plain_run(self) -> None:
        if self.paired:
            raise ValueError("an application has build and run; leave out paired and operator")
        is_printed = not self.metric or self.metric.format in ("wall", "regex")
        if not is_printed or self.results or (self.run and "{out}" in self.run.command):
            raise ValueError(
                "an application is timed by `metric: wall`, or by a regex on what it prints; "
                "leave out `results` and {out}"
            )

    @property
    def patterns(self) -> list[str]:
        return [entry.file for entry in self.editable]

    def entries_for(self, path: str) -> list[Editable]:
        return [entry for entry in self.editable if matches(path, [entry.file])]

    def commands(self) -> list[Command]:
        paired = [self.paired.server, self.paired.module] if self.paired else []
        runs = self.application.commands(self.run) if self.application and self.run else [self.run]
        return [step for step in (*paired, self.build, self.check, *runs, self.digest) if step]


class Layout(Strict):
    version: Literal[1] = Field(alias="schema")
    benchmarks: list[Benchmark] = Field(min_length=1)
    inputs: Paths = []
    side_effects: Paths = []
    env: Environment = Field(default_factory=dict)
    setup: Command | None = None
    setup_timeout: Seconds = 3600
    test: Command | None = None
    test_timeout: Seconds = 3600
    references: Annotated[list[Reference], BeforeValidator(one_or_more)] = []

    @field_validator("benchmarks")
    @classmethod
    def _distinct(cls, benchmarks: list[Benchmark]) -> list[Benchmark]:
        names = [benchmark.name for benchmark in benchmarks]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"two benchmarks are named {min(repeated)}; rename one")
        return benchmarks

    @property
    def rewritten(self) -> list[str]:
        """Patterns for the files that commands are known to write."""
        return self.side_effects + [b.results for b in self.benchmarks if b.results]

    def undeclared(self, changed: list[str]) -> list[str]:
        """Those of these files that commands are not known to write."""
        return [path for path in changed if not matches(path, self.rewritten)]

    def weights(self, states: Mapping[str, Collection[str]]) -> dict[str, float]:
        """For each state, given each benchmark's. With no weight set, all states count alike."""
        if not any(benchmark.weight for benchmark in self.benchmarks):
            return {}
        return {
            state: (benchmark.weight or 1) / len(states[benchmark.name])
            for benchmark in self.benchmarks
            for state in states.get(benchmark.name, ())
        }

    def select(self, names: list[str]) -> Layout:
        """This layout with only the named benchmarks; all of them if none is named."""
        known = [benchmark.name for benchmark in self.benchmarks]
        if unknown := [name for name in names if name not in known]:
            raise Refusal(f"There is no benchmark {unknown[0]}. Choose from: {', '.join(known)}.")
        chosen = [benchmark for benchmark in self.benchmarks if benchmark.name in (names or known)]
        return self.model_copy(update={"benchmarks": chosen})

    @property
    def operators(self) -> list[str]:
        """The names of the benchmarks that are PyTorch tasks or models."""
        return [
            benchmark.name for benchmark in self.benchmarks if benchmark.operator or benchmark.model
        ]

    def edited_by(self, paths: list[str]) -> list[Benchmark]:
        """The benchmarks for which any of these files is editable, in whole or in part.

        A benchmark's recipes always are, since the referee proves them.
        """
        never = [LAYOUT_FILE, *self.inputs, *self.rewritten]
        paths = [path for path in paths if not matches(path, never)]
        owners = set(map(recipe_owner, paths))
        return [
            benchmark
            for benchmark in self.benchmarks
            if benchmark.name in owners or any(matches(p, benchmark.patterns) for p in paths)
        ]

    def entries_for(self, path: str) -> list[Editable]:
        return [entry for b in self.edited_by([path]) for entry in b.entries_for(path)]

    def commands(self) -> list[Command]:
        own = [step for step in (self.setup, self.test) if step]
        return own + [step for benchmark in self.benchmarks for step in benchmark.commands()]

    def editable_in_words(self) -> list[str]:
        entries = (entry for benchmark in self.benchmarks for entry in benchmark.editable)
        words = (f"the layout's regions of {e.file}" if e.is_region else e.file for e in entries)
        return list(dict.fromkeys(words))

    def is_editable(self, path: str) -> bool:
        return bool(self.edited_by([path]))


def parse_layout(data: bytes) -> Layout:
    return read_yaml(front_matter_of(data), Layout, LAYOUT_FILE)
