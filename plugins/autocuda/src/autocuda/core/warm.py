"""The referee's end of a keeper: a lasting process that forks a server for each session.

A server then starts with its libraries loaded, and still shares nothing with an earlier one.
The keeper itself is in `operators/runtime/keeper.py`.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import socket
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from autocuda.core.errors import Refusal
from autocuda.core.lock import FileLock
from autocuda.core.paths import AGENT_SETTINGS
from autocuda.core.process import MARK, Conversation, Copier

IDLE_VARIABLE, USUAL_IDLE_SECONDS = "AUTOCUDA_IDLE_SECONDS", 300
KEEPER_VARIABLE = "AUTOCUDA_KEEPER"
STANDBY_SUFFIX = ".standby"
_FOR_ONE_SESSION = re.compile(rf"{MARK}|AUTOCUDA_(PRINTS|CAPTURE)$")
_READ_AT_THE_START = re.compile(
    r"PATH$|HOME$|TMPDIR$|PYTHON|LD_|CU|NVIDIA|(PY)?TORCH|TRITON|HF_|TRANSFORMERS|OMP_|MKL_|XDG_"
    r"|AUTOCUDA_(TRITON|IDLE)"
)


def idle_seconds(env: Mapping[str, str]) -> float:
    """How long a server may wait on the card for the next command."""
    if not (text := env.get(IDLE_VARIABLE) or str(USUAL_IDLE_SECONDS)).isdecimal():
        raise Refusal(f"{IDLE_VARIABLE} is {text[:40]}. Give whole seconds, or 0 for no waiting.")
    return float(text)


def standing_by(folder: Path) -> int:
    """How many of that folder's servers hold the card while they wait for a session."""
    return sum(FileLock(path).is_taken() for path in folder.glob(f"*{STANDBY_SUFFIX}"))


class Keeper:
    """That of one server's file, under one environment. Its methods may raise OSError."""

    def __init__(self, server: Path, env: Mapping[str, str]) -> None:
        self._server = server
        self._env = {name: value for name, value in env.items() if not _FOR_ONE_SESSION.match(name)}
        # Each agent's PATH opens with a folder of its own, and a keeper each would fill the memory.
        folders = self._env.get("PATH", os.defpath).split(os.pathsep)
        self._env["PATH"] = os.pathsep.join(f for f in folders if f"/{AGENT_SETTINGS}" not in f)
        read = sorted(each for each in self._env.items() if _READ_AT_THE_START.match(each[0]))
        key = hashlib.sha256(ascii([server.name, server.stat().st_mtime_ns, read]).encode())
        self._socket = server.with_name(f"{key.hexdigest()[:16]}.keeper")

    def send(self, request: Mapping[str, object], descriptors: list[int]) -> socket.socket:
        """Starts the keeper if there is none."""
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        try:
            with self._address() as address:
                if connection.connect_ex(address):
                    self._start(address)
                    connection.connect(address)
            socket.send_fds(connection, [json.dumps(request).encode()], descriptors)
        except OSError:
            connection.close()
            raise
        return connection

    @contextmanager
    def _address(self) -> Iterator[str]:
        """By descriptor, as a socket's path may have only 107 bytes."""
        folder = os.open(self._socket.parent, os.O_PATH)
        try:
            yield f"/proc/self/fd/{folder}/{self._socket.name}"
        finally:
            os.close(folder)

    def _start(self, address: str) -> None:
        """It is nobody's child and has no command's mark, so that no watchdog ends it."""
        self._socket.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(address)
            self._socket.chmod(0o600)
            listener.listen()
            with self._socket.with_suffix(".log").open("wb") as log:
                subprocess.run(
                    ["/bin/sh", "-c", '"$0" &', self._server],
                    cwd=self._server.parent,
                    env=self._env | {KEEPER_VARIABLE: f"{listener.fileno()} {self._socket}"},
                    pass_fds=[listener.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                    check=False,
                )


class KeptProcess(Conversation):
    """A keeper's child. It is killed once this end closes, as it does if the referee dies."""

    def __init__(self, keeper: Keeper, env: Mapping[str, str], log: Path, shared: list[int]):
        """The keeper holds the `shared` descriptors until the child is gone."""
        (its_input, orders), (replies, its_output), (printed, its_errors) = (
            os.pipe() for _ in range(3)
        )
        theirs = [its_input, its_output, its_errors]
        try:
            self._connection = keeper.send({"env": dict(env)}, [*theirs, *shared])
        except OSError:
            theirs += [orders, replies, printed]
            raise
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        super().__init__(os.fdopen(orders, "wb", 0), os.fdopen(replies, "rb", 0))
        self._copier = Copier(os.fdopen(printed, "rb", 0), log.open("wb", buffering=0))
        self._code: int | None = None

    def wait(self, timeout: float) -> int:
        if self._code is None:
            self._connection.settimeout(timeout)
            try:
                self._code = int(self._connection.recv(16) or 1)
            except ConnectionError:
                self._code = 1
        self._copier.finish()
        return self._code

    def kill(self) -> None:
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)

    def close(self, wait: bool = True) -> None:
        if self.closed:
            return
        self.kill()
        self.closed = True
        if wait:
            with suppress(TimeoutError):
                self.wait(60)
        self._copier.finish()
        for each in (self._connection, self._input, self._output):
            if each:
                each.close()
