"""Runs a layout's commands inside one copy of the project, and words their failures."""

import os
import re
import shlex
import signal
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from autocuda.errors import Failure, FailureStatus
from autocuda.measure.gpu import Gpu
from autocuda.measure.machine import Machine, Process
from autocuda.text import decode

_SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")
_ERROR = re.compile(r"(?i)\berror\b|[a-z]Error:|\bfatal\b|\bfail|undefined reference|mismatch")


@dataclass(frozen=True)
class Shell:
    machine: Machine
    root: Path  # the user's own working tree, where no command runs
    gpu: Gpu | None

    def start(self, command: str, folder: Path, log: Path, *, talk: bool = False) -> Process:
        return self.machine.start(command, folder, self._environment(folder), log, talk=talk)

    def run(
        self, step: str, command: str, folder: Path, log: Path, timeout: float, fails: FailureStatus
    ) -> None:
        """Runs one step. A non-zero exit raises a Failure with the status `fails`."""
        with closing(self.start(command, folder, log)) as process:
            try:
                code = process.wait(timeout)
            except TimeoutError:
                raise Failure(
                    "timeout", f"{step} took over {timeout:g} s", log, killed=True
                ) from None
        if code != 0:
            # A crash is not a finding of the check.
            killed = _signal(code) is not None
            status = "runtime_error" if killed and fails == "validation_error" else fails
            reason = f"{step} {self.explain(code, log, folder)}"
            raise Failure(status, reason, log, killed=killed)

    def explain(self, code: int, log: Path, folder: Path) -> str:
        """How a command ended, with the first real error that it printed."""
        text = decode(self.machine.read(log, 4 << 20))
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        line = next((line for line in lines if _ERROR.search(line)), lines[-1] if lines else "")
        ending = f"was killed by {_signal(code)}" if _signal(code) else f"exited with {code}"
        return f"{ending}: {line.replace(f'{folder}/', '')[:300]}" if line else ending

    def fill(self, command: str, out: Path) -> str:
        if self.gpu:
            command = command.replace("{arch}", self.gpu.arch)
        return command.replace("{out}", shlex.quote(str(out)))

    def _environment(self, folder: Path) -> dict[str, str]:
        """Makes a copy run its own code, where the user's settings point at the working tree."""
        env = {"PWD": str(folder)}
        for name in _SEARCH_PATHS:
            if name in os.environ:
                entries = [self._moved(entry, folder) for entry in os.environ[name].split(":")]
                env[name] = ":".join(entries)
        if any(self.machine.exists(folder / name) for name in ("pyproject.toml", "setup.py")):
            # PYTHONPATH is searched before an editable install.
            own = [str(folder / "src"), str(folder), env.get("PYTHONPATH", "")]
            env["PYTHONPATH"] = ":".join(filter(None, own))
        if self.gpu:
            env["CUDA_VISIBLE_DEVICES"] = self.gpu.uuid
        return env

    def _moved(self, entry: str, folder: Path) -> str:
        path = Path(entry)
        if not path.is_relative_to(self.root) or (path.parent / "pyvenv.cfg").exists():
            return entry
        return str(folder / path.relative_to(self.root))


def _signal(code: int) -> str | None:
    """The signal behind an exit code, whether or not a shell stood in between."""
    try:
        return signal.Signals(-code if code < 0 else code - 128).name
    except ValueError:
        return None
