"""OpenSSH and rsync, over one connection that commands share. Host keys are the user's affair."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from autocuda.core.errors import Refusal
from autocuda.core.text import decode
from autocuda.executors.target import Target

_SETTINGS = {
    "BatchMode": "yes",  # nobody is there to answer at night
    "ControlMaster": "auto",
    "ControlPersist": "300",
    "ConnectTimeout": "15",
    "ServerAliveInterval": "5",
    "ServerAliveCountMax": "3",
    "ClearAllForwardings": "yes",
    "RemoteCommand": "none",
}
_BARRED = re.compile(
    r"Host key verification failed|Permission denied \(|Too many authentication failures"
    r"|Bad owner or permissions|[Bb]ad configuration option"
)
_SSH_FAILED = 255
_RSYNC_CUT = (10, 12, 20, 30, 35, _SSH_FAILED)


class Lost(Exception):
    """The connection failed, in a way that may pass."""


class Ssh:
    def __init__(self, target: Target) -> None:
        for tool in ("ssh", "rsync"):
            if not shutil.which(tool):
                raise Refusal(f"A GPU on another machine needs {tool} here. Install it.")
        self.target = target
        # %C alone is the same for two names that differ only in their proxy or their key.
        name = hashlib.sha256(ascii([target.host, target.options]).encode()).hexdigest()[:8]
        settings = _SETTINGS | {"ControlPath": f"{_private_folder()}/{name}-%C"}
        options = [f"-o{name}={value}" for name, value in settings.items()]
        self._ssh = ["ssh", "-Tax", *target.options, *options]

    def require_known(self) -> None:
        """A bare word that no SSH config names is more likely a slip than a machine."""

        def settings(host: str) -> str:
            shown = subprocess.run(["ssh", "-G", host], capture_output=True, text=True).stdout
            return re.sub(rf"(?im)^(host|hostname) {re.escape(host)}$", "", shown)

        name = self.target.name
        if not re.search(r"[:@.]", name) and settings(self.target.host) == settings("no.invalid"):
            raise Refusal(
                f"There is no GPU {name}, and your SSH config has no such Host. Give a GPU's "
                f"index, or ssh://{name}."
            )

    def start(self, script: str, errors: IO[bytes]) -> subprocess.Popen[bytes]:
        """Runs it in the target's folder. A login shell has the PATH that the user knows."""
        command = shlex.join(["bash", "-lc", f"{self._enter('.')} && {script}"])
        return subprocess.Popen(
            [*self._ssh, self.target.host, command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        )

    def run(self, script: str, doing: str) -> None:
        with tempfile.TemporaryFile() as errors, self.start(script, errors) as process:
            try:
                process.communicate()
            finally:
                process.kill()
            if process.returncode:
                raise self.failure(process.returncode, errors, doing)

    def push(self, source: Path, folder: str, *options: str) -> None:
        self._rsync(folder, ["-rlp", *options, f"{source}/", f"{self._host()}:./"])

    def pull(self, folder: str, destination: Path, *options: str) -> None:
        """Ordinary files only, so that nothing from there can point elsewhere here."""
        destination.mkdir(parents=True, exist_ok=True)
        self._rsync(folder, ["-rt", *options, f"{self._host()}:./", f"{destination}/"])

    def failure(
        self, code: int, errors: IO[bytes], doing: str, cut: Sequence[int] = (_SSH_FAILED,)
    ) -> Exception:
        errors.seek(0)
        text, name = decode(errors.read()[-20_000:]), self.target.name
        said = " ".join(text.strip().splitlines()[-3:])[-500:] or f"it ended with {code}"
        if code in cut and (barred := _BARRED.search(text)):
            line = text[barred.start() :].splitlines()[0].rstrip(".")
            by_hand = shlex.join(["ssh", *self.target.options, self.target.host])
            return Refusal(
                f"ssh cannot log in to {name}: {line}. Run `{by_hand}` and mend that; it must "
                "work with no question and no password."
            )
        if re.search(r"rsync: (command )?not found", text):
            return Refusal(f"{name} has no rsync. Install it there.")
        if "is your shell clean" in text:
            return Refusal(f"rsync cannot work while ~/.bashrc on {name} prints. Silence it.")
        if code in cut or code < 0:
            return Lost(said.rstrip("."))
        return Refusal(f"On {name}, {doing} failed: {said}")

    def _rsync(self, folder: str, arguments: list[str]) -> None:
        # Versions of rsync differ on how a remote path is quoted, so none is passed.
        there = f"--rsync-path={self._enter(folder)} && rsync"
        shell = " ".join("'" + word.replace("'", "''") + "'" for word in self._ssh)
        with tempfile.TemporaryFile() as errors:
            code = subprocess.run(
                ["rsync", "-z", "-e", shell, there, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
            ).returncode
            if code:
                raise self.failure(code, errors, "copying files", _RSYNC_CUT)

    def _enter(self, folder: str) -> str:
        path = shlex.quote(os.path.join(".", self.target.folder, folder))  # noqa: PTH118
        return f"cd && mkdir -p {path} && cd {path}"

    def _host(self) -> str:
        user, at, host = self.target.host.rpartition("@")
        return f"{user}{at}[{host}]" if ":" in host else self.target.host


def _private_folder() -> Path:
    """Not under TMPDIR, which on a Mac is too long for a socket's name."""
    folder = Path(f"/tmp/autocuda-ssh-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise Refusal(f"{folder} must be a folder that you alone can open. Remove it.")
    return folder
