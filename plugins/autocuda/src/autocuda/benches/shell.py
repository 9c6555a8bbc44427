"""Runs a layout's commands inside one copy of the project, and words their failures."""

import errno
import os
import re
import shlex
import shutil
import signal
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from string import Template

from autocuda.benches.causes import cause_in
from autocuda.core.errors import Failure, FailureStatus
from autocuda.core.files import read_up_to, shorten
from autocuda.core.git import LOCAL_VARIABLES
from autocuda.core.machine import Machine
from autocuda.core.overlay import Overlay
from autocuda.core.process import MAX_OUTPUT_BYTES, Conversation, Process
from autocuda.core.text import decode
from autocuda.gpu.device import Gpu
from autocuda.gpu.watch import GpuWatch
from autocuda.project.fields import Command

KEPT_LOG_BYTES = 2 << 20

_LAUNCHER = Path(__file__).parent.parent / "operators/launch.py"
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")
_FULL_DISK = ("No space left on device", "Disk quota exceeded")


@dataclass(frozen=True)
class Step:
    """One of a layout's commands, and what its failures mean."""

    name: str  # for messages
    command: Command
    timeout: float
    fails: FailureStatus  # the status for a non-zero exit
    read: bool = False  # whether the caller wants the output
    line_buffered: bool = False  # so that a crash loses no line; it slows whatever prints much


@dataclass(frozen=True)
class Outcome:
    seconds: float
    output: bytes


@dataclass(frozen=True)
class Shell:
    machine: Machine
    root: Path  # the user's own working tree, where no command runs
    gpu: Gpu | None
    env: Mapping[str, str]  # the layout's, for every command
    watch: GpuWatch
    overlays: Callable[[Path], Sequence[Overlay]] = lambda _: ()  # for a command in that copy

    def talk_to(self, command: str, folder: Path, log: Path) -> Process:
        env = self._environment(Command(command=command), folder)
        return self.machine.start(
            _apart_from_git(command, env),
            folder,
            env,
            log,
            talk=True,
            overlays=self.overlays(folder),
        )

    def talk_to_warm(self, server: Path, env: dict[str, str], log: Path) -> Conversation | None:
        """For one of autocuda's own servers, which need no slot's overlay."""
        return self.machine.start_warm(server, self._for_a_server(server) | env, log)

    def stand_by(self, server: Path, module: Path) -> None:
        self.machine.stand_by(server, self._for_a_server(server), module)

    def _for_a_server(self, server: Path) -> dict[str, str]:
        return self._environment(Command(command=server.name), server.parent)

    def run(self, step: Step, copy: Path, log: Path, out: Path | None = None) -> Outcome:
        """Raises Failure unless it exits 0 in time, with output that its patterns accept."""
        command, folder = step.command, copy / step.command.folder
        overlays = self.overlays(copy)
        if not folder.exists() and not any(each.shows(folder) for each in overlays):
            reason = f"{step.name} has no folder {command.folder} to run in; `build` must make it"
            raise Failure("build_error" if step.fails == "build_error" else "runtime_error", reason)
        text = command.command.replace("{arch}", self.gpu.arch) if self.gpu else command.command
        text = text.replace("{out}", shlex.quote(str(out))) if out else text
        text = _line_buffered(text, step.read) if step.line_buffered else text
        try:
            env = self._environment(command, copy)
            text = _apart_from_git(text, env)
            process = self.machine.start(text, folder, env, log, overlays=overlays)
            with closing(process), self.machine.giving_way(process):
                code = process.wait(step.timeout)
            if code != 0:
                raise self._exit_failure(step, code, log, copy)
            return Outcome(process.seconds, self._accepted_output(step, log))
        except TimeoutError:
            reason = f"{step.name} took over {step.timeout:g} s"
            raise Failure("timeout", reason, log, killed=True) from None
        finally:
            shorten(log, KEPT_LOG_BYTES)

    def explain(self, code: int, log: Path, folder: Path) -> str:
        """How a command ended, with the first real error that it printed."""
        shorten(log, KEPT_LOG_BYTES)
        text = decode(read_up_to(log, KEPT_LOG_BYTES))
        if any(words in text for words in _FULL_DISK):
            # That is no fault of the candidate's, so it must not become a verdict.
            raise OSError(errno.ENOSPC, f"a command ran out of disk space; see {log}")
        cause = cause_in(text.replace(f"{folder}/", ""), killed=bool(_signal(code)))
        ending = f"was killed by {_signal(code)}" if _signal(code) else f"exited with {code}"
        return f"{ending}: {cause}" if cause else ending

    def _exit_failure(self, step: Step, code: int, log: Path, copy: Path) -> Failure:
        # A crash is not a finding of the check, but a failed assert, which aborts, is.
        crashed = _signal(code) not in (None, "SIGABRT")
        status = "runtime_error" if crashed and step.fails == "validation_error" else step.fails
        reason = f"{step.name} {self.explain(code, log, copy)}"
        return Failure(status, reason, log, killed=_signal(code) is not None)

    def _accepted_output(self, step: Step, log: Path) -> bytes:
        command = step.command
        if not step.read and not command.has_patterns:
            return b""
        if log.stat().st_size > MAX_OUTPUT_BYTES:
            reason = f"{step.name} printed over 256 MiB, which is too much to read; print less"
            raise Failure("runtime_error", reason, log)
        output = read_up_to(log, MAX_OUTPUT_BYTES)
        text = decode(output) if command.has_patterns else ""
        status: FailureStatus = "build_error" if step.fails == "build_error" else "validation_error"
        if command.must_not_print and (found := re.search(command.must_not_print, text, re.M)):
            start = max(text.rfind("\n", 0, found.start()) + 1, found.start() - 100)
            line = text[start : start + 300].strip().split("\n")[0]
            raise Failure(status, f"{step.name} printed: {line}", log)
        if command.must_print and not re.search(command.must_print, text, re.M):
            raise Failure(status, f"{step.name} never printed `{command.must_print}`", log)
        return output

    def _environment(self, command: Command, copy: Path) -> dict[str, str]:
        """Makes a copy run its own code, where the user's settings point at the working tree."""
        env = {"PWD": str(copy / command.folder)}
        # PyTorch would build both sides' extensions in one folder, under one name and one lock.
        env["TORCH_EXTENSIONS_DIR"] = str(copy / ".torch-extensions")
        for name in _SEARCH_PATHS:
            if name in os.environ:
                entries = [self._moved(entry, copy) for entry in os.environ[name].split(":")]
                env[name] = ":".join(entries)
        if any((copy / name).exists() for name in ("pyproject.toml", "setup.py")):
            # PYTHONPATH is searched before an editable install.
            own = [str(copy / "src"), str(copy), env.get("PYTHONPATH", "")]
            env["PYTHONPATH"] = ":".join(filter(None, own))
        env["AUTOCUDA_ARCH"] = self.gpu.arch if self.gpu else ""
        for name, value in (*self.env.items(), *command.env.items()):
            env[name] = Template(value).safe_substitute(defaultdict(str, os.environ | env))
        env |= {"AUTOCUDA_PYTHON": sys.executable, "AUTOCUDA_LAUNCHER": str(_LAUNCHER)}
        if self.gpu:
            env["CUDA_VISIBLE_DEVICES"] = self.gpu.uuid
        return env

    def _moved(self, entry: str, copy: Path) -> str:
        path = Path(entry)
        if not path.is_relative_to(self.root) or (path.parent / "pyvenv.cfg").exists():
            return entry
        return str(copy / path.relative_to(self.root))


def with_nvcc_flags(env: Mapping[str, str], flags: str) -> dict[str, str]:
    """A layout's `env`, under which every nvcc gets these flags after the user's own."""
    name = "NVCC_APPEND_FLAGS"
    return {**env, name: f"{env.get(name, f'${name}')} {flags}"}


def _apart_from_git(command: str, env: Mapping[str, str]) -> str:
    """With these inherited, git in a copy would act on the user's own repository."""
    inherited = [name for name in LOCAL_VARIABLES if name in os.environ and name not in env]
    return f"unset {' '.join(inherited)}; {command}" if inherited else command


def _line_buffered(command: str, read: bool) -> str:
    """Into a pipe, C and Python print by the block, and a crash drops the last one."""
    if not (stdbuf := shutil.which("stdbuf")):
        return command
    # stdbuf preloads a library, which AddressSanitizer refuses unless it is told not to.
    env = 'ASAN_OPTIONS="verify_asan_link_order=0:$ASAN_OPTIONS"'
    if not read:  # Python would write half lines, and stderr could land inside a result
        env += " PYTHONUNBUFFERED=1"
    return f"export {env}; exec {shlex.join([stdbuf, '-oL', '/bin/sh', '-c', command])}"


def _signal(code: int) -> str | None:
    """The signal behind an exit code, whether or not a shell stood in between."""
    try:
        return signal.Signals(-code if code < 0 else code - 128).name
    except ValueError:
        return None
