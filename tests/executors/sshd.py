"""A real sshd of the tests' own, on loopback, with a home folder and keys of its own."""

import getpass
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from support import wait_until

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
needs_sshd = pytest.mark.skipif(
    not (SSHD and shutil.which("ssh") and shutil.which("rsync")), reason="needs OpenSSH and rsync"
)


def make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


def quoted(path):
    """For OpenSSH's configuration files."""
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"') + '"'


class Sshd:
    def __init__(self, folder, authorized_key_text=None):
        self.folder, self.user, self.home = folder, getpass.getuser(), folder / "home"
        self.home.mkdir(parents=True)
        self.host_key = make_key(folder / "host_key")
        self.authorize(authorized_key_text or "")
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        (self.home / ".profile").write_text(f"echo Welcome\nexport PATH={shlex.quote(path)}\n")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        own = f"HOME={self.home}", f"TMPDIR={os.environ['TMPDIR']}", "OPENBLAS_NUM_THREADS=1"
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\n"
            f"HostKey {quoted(folder / 'host_key')}\n"
            f"AuthorizedKeysFile {quoted(folder / 'authorized_keys')}\n"
            f"SetEnv {' '.join(map(quoted, own))}\n"
            "PidFile none\nStrictModes no\nUsePAM no\nPermitUserRC no\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        )

    def __enter__(self):
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # which only its service would make
        began = self.log().count("Server listening")
        options = "-D", "-f", self.folder / "sshd_config", "-E", self.folder / "log"
        self._process = subprocess.Popen([SSHD, *options], stdin=subprocess.DEVNULL)
        wait_until(lambda: self.log().count("Server listening") > began, 20)
        return self

    def __exit__(self, *_):
        self._process.send_signal(signal.SIGSTOP)  # so that it takes no new connection meanwhile
        self.cut()
        self._process.kill()
        self._process.wait()

    def authorize(self, public_key_text):
        with (self.folder / "authorized_keys").open("a") as file:
            file.write(f"{public_key_text}\n")

    def log(self):
        return (self.folder / "log").read_text() if (self.folder / "log").exists() else ""

    def cut(self, how=signal.SIGKILL):
        """Drops every connection. What runs through them gets no signal. Returns the servers."""
        servers = [self._process.pid]
        for pid in servers:
            with suppress(OSError):
                for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                    if Path(f"/proc/{child}/comm").read_text().startswith("sshd"):
                        servers.append(int(child))
        for pid in servers[1:]:
            with suppress(ProcessLookupError):
                os.kill(pid, how)
        return servers[1:]
