"""The fast bench: one server process loads both versions and times them on the same buffers."""

import json
import re
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar
from uuid import uuid4

from autocuda.benches.bench import (
    Abilities,
    LaunchCommand,
    Original,
    Session,
    Version,
    module_of,
    state_name,
)
from autocuda.benches.causes import cause_in
from autocuda.benches.imports import imported_names
from autocuda.benches.sanitizer import sanitize
from autocuda.benches.shell import KEPT_LOG_BYTES, Shell, Step
from autocuda.core.errors import Failure, Unreadable, name_some
from autocuda.core.files import read_up_to, shorten, write_atomically
from autocuda.core.lock import FileLock
from autocuda.core.process import Process
from autocuda.core.text import decode
from autocuda.core.units import measurement
from autocuda.gpu.pipes import DEFAULT_PIPE, PIPES
from autocuda.project.declarations import EVERY_INPUT, Declarations
from autocuda.project.fields import Command
from autocuda.project.layout import Benchmark
from autocuda.project.sources import matching
from autocuda.records.samples import CANDIDATE, INCUMBENT, PEAK_OF, YARDSTICK, BenchmarkInfo, Round

PROTOCOL = 1


@dataclass(frozen=True)
class Server:
    """A server's file, and what it is told."""

    path: Path
    declared: Declarations
    left_out: set[str]  # families of inputs
    is_kept_warm: bool = False
    capture: Path | None = None  # of a model's module, which it then serves in the model's place

    def command(self) -> str:
        # Only a declaration may set these, since the report names declarations.
        steps = ["unset AUTOCUDA_GRAPH AUTOCUDA_RANGE"]
        steps.append(f"export AUTOCUDA_CAPTURE={shlex.quote(str(self.capture or ''))}")
        if self.declared.graph:
            steps.append("export AUTOCUDA_GRAPH=1")
        if ends := self.declared.range.get(EVERY_INPUT):
            steps.append(f"export AUTOCUDA_RANGE='{ends[0]!r} {ends[1]!r}'")
        return "; ".join([*steps, f"exec {shlex.quote(str(self.path))}"])

    def fed(self, module: Path, order: str) -> Command:
        """As a command of its own, which loads the module, obeys one order and ends."""
        feed = shlex.join(["printf", r"%s\n", f"load {CANDIDATE} {module}", order])
        return Command.model_validate(
            {"command": f"{feed} | ({self.command()})", "fail": '"error":'}
        )


class PairedBench:
    abilities: ClassVar = Abilities(
        cheap_samples=True,
        selects_states=True,
        has_server=True,
        runs_one_module=True,
        concurrent=True,
    )
    incremental = False
    original: Original | None = None

    def __init__(self, benchmark: Benchmark, shell: Shell, shared: Path) -> None:
        assert benchmark.paired
        self.name = benchmark.name
        self._commands, self._timeout = benchmark.paired, benchmark.timeout
        self._forbid = benchmark.forbid
        self._shell = shell
        unused = {"weights"} if benchmark.declare.fixed_weights else set()
        unused.update(benchmark.declare.without)
        path, capture = shared / f"{self.name}.server", getattr(benchmark, "capture", None)
        self._server = Server(path, benchmark.declare, unused, self.abilities.runs_pytorch, capture)

    def set_up(self, version: Version, logs: Path) -> None:
        path, log = self._server.path, logs / f"{self.name}.server.log"
        with FileLock(path.with_suffix(".building")):  # several agents may find it missing
            if not path.exists():
                self._make(self._commands.server, path, version, log)

    def build(self, version: Version, logs: Path) -> None:
        module = module_of(self.name, version)
        self._make(self._commands.module, module, version, logs / f"{self.name}.build.log")
        if self._forbid:
            library = module.read_bytes()
            if found := matching(imported_names(library), self._forbid):
                used = name_some(sorted(found))
                raise Failure("rejected", f"its module imports {used}, which the layout forbids")

    def sanitize(self, tool: str, version: Version, logs: Path, timeout: float) -> None:
        command = self._server.fed(module_of(self.name, version), f"validate {CANDIDATE}")
        log = logs / f"{self.name}.{tool}.log"
        sanitize(self._shell, tool, command, self._server.path.parent, log, timeout)

    def leave_out(self, families: Iterable[str]) -> None:
        self._server.left_out.update(families)

    def stand_by(self, version: Version) -> None:
        if self._server.is_kept_warm and (module := module_of(self.name, version)).exists():
            write_atomically(copy := self._server.path.with_suffix(".next"), module.read_bytes())
            self._shell.stand_by(self._server.path, copy)

    def can_open_early(self) -> bool:
        return self._server.path.exists()

    def open(self, timeout: float | None = None) -> Session:
        return PairedSession(self.name, self._shell, self._server, timeout or self._timeout)

    def _make(self, command: Command, product: Path, version: Version, log: Path) -> None:
        partial = product.with_stem(f"{product.stem}.partial")
        partial.unlink(missing_ok=True)
        step = Step("the build", command, self._timeout, "build_error")
        self._shell.run(step, version.folder, log, partial)
        try:
            partial.replace(product)
        except FileNotFoundError:
            raise Failure("build_error", "the build wrote nothing to {out}", log) from None


def _remarks_in(reply: dict[str, Any]) -> list[str]:
    remarks = reply.get("remarks")
    return [str(each)[:400] for each in remarks[:20]] if isinstance(remarks, list) else []


class PairedSession:
    processes = 1

    def __init__(self, name: str, shell: Shell, server: Server, timeout: float) -> None:
        folder = server.path.parent
        self._name, self._shell, self._folder, self._timeout = name, shell, folder, timeout
        # A session may start before it is known which trial it serves; its log moves there later.
        self._log = self._first_log = folder / f"{name}.{uuid4().hex}.log"
        self._prints = self._log.with_suffix(".prints")
        env = {"AUTOCUDA_PRINTS": str(self._prints), "AUTOCUDA_CAPTURE": str(server.capture or "")}
        export = f"export AUTOCUDA_PRINTS={shlex.quote(str(self._prints))}"
        warm = shell.talk_to_warm(server.path, env, self._log) if server.is_kept_warm else None
        self._process = warm or shell.talk_to(f"{export}; {server.command()}", folder, self._log)
        self._survey: BenchmarkInfo | None = None
        self._indices: dict[str, int] = {}
        self._server, self._extras = server, set[str]()  # the optional commands that it has
        self._modules: dict[str, Path] = {}
        self._families: list[str] = []

    def ready(self) -> None:
        self.info("")

    def info(self, side: str) -> BenchmarkInfo:
        if self._survey is None:
            self._survey = self._read_greeting(self._ask(None))
            self._indices = {state: index for index, state in enumerate(self._survey.states)}
        return self._survey

    def load(self, side: str, version: Version, logs: Path) -> None:
        self._move_log(logs)
        self.ready()
        if isinstance(self._process, Process):
            self._process.mount(self._shell.overlays(version.folder))
        self._modules[side] = module_of(self._name, version)
        self._order(f"load {side} {self._modules[side]}")

    def validate(self, side: str) -> None:
        self._order(f"validate {side}")

    def validate_further(self, side: str, families: bool = True) -> None:
        if "further" in self._extras:
            self._order(f"further {side}")
        for family in self.families() if families else ():
            self.validate_family(side, family)

    def families(self) -> list[str]:
        self.ready()
        return [family for family in self._families if family not in self._server.left_out]

    def validate_family(self, side: str, family: str) -> list[str]:
        try:
            return _remarks_in(self._order(f"family {side} {family}"))
        except Failure as failure:
            if family in failure.reason:
                raise
            reason = f"in the family {family}, {failure.reason}"
            raise Failure(failure.status, reason, failure.log) from None

    def remarks(self) -> list[str]:
        return _remarks_in(self._ask("remarks")) if "remarks" in self._extras else []

    def warm_up(self, sides: Sequence[str], info: BenchmarkInfo) -> None:
        self.sample(sides, info)

    def sample(self, sides: Sequence[str], info: BenchmarkInfo) -> Round:
        values: Round = {side: {} for side in sides}
        for state in info.states:
            index = self._index(state)
            for side in sides:
                if side != YARDSTICK:
                    with self._shell.watch.timing(side):
                        reply = self._ask(f"time {side} {index}")
                    seconds = reply.get("seconds")
                    if isinstance(peak := reply.get("peak_bytes"), int):
                        values.setdefault(PEAK_OF + side, {})[state] = peak
                elif info.yardstick:
                    seconds = self._ask(f"yardstick {index}").get("seconds")
                    if seconds is None:
                        continue
                else:
                    continue
                try:
                    values[side][state] = measurement(seconds, state)
                except Unreadable as problem:
                    raise self._failure(str(problem)) from None
        return values

    def digests(self, side: str, info: BenchmarkInfo) -> dict[str, str]:
        if "digest" not in self._extras:
            reason = (
                f"the server of {self._name} has no `digest` command, so no patch can be shown to "
                "leave its output bit-identical; add one as docs/paired-protocol.md says"
            )
            raise Failure("rejected", reason)
        found = {}
        for state in info.states:
            digest = self._ask(f"digest {side} {self._index(state)}").get("digest")
            if not digest or not isinstance(digest, str):
                raise self._failure(f"the server gave no digest for {state}")
            found[state] = digest
        return found

    def workload(self, side: str, state: str | None, info: BenchmarkInfo) -> LaunchCommand:
        can_mark = "profile" in self._extras
        order = f"{'profile' if can_mark else 'time'} {CANDIDATE} {self._index(state)}"
        command = self._server.fed(self._modules[side], order)
        return LaunchCommand(command, self._folder, isolated=True, marked=can_mark)

    def request(self, command: str) -> dict[str, Any]:
        """For an order that only autocuda's own server for a model knows."""
        return self._ask(command)

    def timeline(self, side: str) -> None:
        """A server is not traced."""

    def stop(self) -> None:
        self._process.kill()

    def close(self, wait: bool = True) -> None:
        self._process.close(wait)
        self._log_prints()
        shorten(self._log, KEPT_LOG_BYTES)
        if self._log == self._first_log and not read_up_to(self._log, 1):
            self._log.unlink(missing_ok=True)

    def _move_log(self, logs: Path) -> None:
        if self._log == self._first_log:
            self._log = logs / self._first_log.name
            self._log.parent.mkdir(parents=True, exist_ok=True)
            self._first_log.replace(self._log)

    def _index(self, state: str | None) -> int:
        if state not in self._indices:
            raise self._failure(f"the server no longer has the state {state}")
        return self._indices[state]

    def _read_greeting(self, greeting: dict[str, Any]) -> BenchmarkInfo:
        if greeting.get("protocol") != PROTOCOL:
            raise self._failure(f"the server does not speak paired protocol {PROTOCOL}")
        self._extras = {name for name, value in greeting.items() if value is True}
        self._families = greeting.get("families", [])
        if not isinstance(self._families, list) or not all(
            isinstance(name, str) and re.fullmatch(r"[\w.+-]+", name) for name in self._families
        ):
            raise self._failure("the families in the server's greeting must be a list of words")
        self._require_declarations_honoured()
        info, described = BenchmarkInfo({}, yardstick=greeting.get("yardstick")), {}
        with suppress(KeyError, TypeError, AttributeError):
            for state in greeting["states"]:
                axes = {name: str(value) for name, value in state["axes"].items()}
                label = " ".join(f"{name}={value}" for name, value in axes.items())
                name = state_name(self._name, label)
                info.states[name], described[name] = axes, state
        if not described or len(described) != len(greeting["states"]):
            raise self._failure("the server's greeting must list states with distinct axes")
        for name, state in described.items():
            self._read_work(info, name, state)
        return info

    def _require_declarations_honoured(self) -> None:
        declared = self._server.declared
        for key in ("graph", "range"):
            if getattr(declared, key) and key not in self._extras:
                raise self._failure(
                    f"the layout declares `{key}`, and the server's greeting does not offer it; "
                    "leave it out, or update the server as docs/paired-protocol.md says"
                )
        unknown = [name for name in declared.without if name not in self._families]
        if unknown and not self._server.capture:
            raise self._failure(
                f"`without` names {unknown[0]}, which is not among the server's families of "
                f"inputs: {', '.join(self._families) or 'it has none'}"
            )

    def _read_work(self, info: BenchmarkInfo, name: str, state: dict[str, Any]) -> None:
        try:
            if state.get("bytes"):
                info.bytes_moved[name] = measurement(state["bytes"], f"the bytes of {name}")
            if state.get("flops"):
                info.flops[name] = measurement(state["flops"], f"the flops of {name}")
                info.pipes[name] = state.get("pipe", DEFAULT_PIPE)
        except Unreadable as problem:
            raise self._failure(f"in the server's greeting, {problem}") from None
        if info.pipes.get(name, DEFAULT_PIPE) not in PIPES:
            raise self._failure(f"the pipe of {name} must be one of {', '.join(PIPES)}")

    def _order(self, command: str) -> dict[str, Any]:
        if (reply := self._ask(command)).get("ok") is not True:
            raise self._failure(f"the server did not confirm `{command.split()[0]}`")
        return reply

    def _ask(self, command: str | None) -> dict[str, Any]:
        try:
            line = self._process.ask(command, self._timeout)
        except TimeoutError:
            reason = f"the server gave no answer to `{command or 'start'}` in {self._timeout:g} s"
            raise Failure("timeout", reason, self._log) from None
        except EOFError:
            raise self._failure(f"the server {self._ending()}") from None
        try:
            reply = json.loads(line)
        except ValueError:
            reply = None
        if not isinstance(reply, dict):
            raise self._failure(f"the server's answer is no JSON object: {line[:200]}")
        if "error" not in reply:
            return reply
        reason = str(reply.get("reason") or "the server gave no reason")
        if (command or "").split()[1:2] == [INCUMBENT]:
            raise self._failure(f"the incumbent failed: {reason}")
        if reply["error"] == "validation":
            raise Failure("validation_error", reason, self._log)
        if reply["error"] == "rule":
            raise Failure("rejected", reason, self._log)
        raise self._failure(reason)

    def _ending(self) -> str:
        try:
            ending = self._shell.explain(self._process.wait(10), self._log, self._folder)
        except TimeoutError:
            return "closed its output"
        printed = cause_in(self._log_prints(), killed=True)
        return f"{ending}, after it printed: {printed}" if printed else ending

    def _log_prints(self) -> str:
        """Moves into the log what a module printed, and the server did not live to pass on."""
        if not self._prints.exists():
            return ""
        shorten(self._prints, KEPT_LOG_BYTES)
        if printed := read_up_to(self._prints, KEPT_LOG_BYTES):
            with self._log.open("ab") as log:
                log.write(printed)
        self._prints.unlink(missing_ok=True)
        return decode(printed)

    def _failure(self, reason: str) -> Failure:
        return Failure("runtime_error", reason, self._log)
