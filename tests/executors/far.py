"""A far machine for tests: an sshd, and a laptop whose SSH config knows it as `gpubox`."""

import os
import shlex
import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from executors.sshd import Sshd, make_key, quoted
from support import LAYOUT, TOY, Project

# What a Mac lacks. Only the laptop's side runs under it.
NOT_LINUX = """
import os, sys
del os.sched_getaffinity
for name in ("cuda", "pynvml", "autocuda.binary.files", "autocuda.build.binary_diff"):
    sys.modules[name] = None
"""


ONLY_THERE = {"check.sh": '[ "$SIDE" = far ] || exit 1\n' + TOY["check.sh"]}


def on_laptop(far, folder, files=(), layout=LAYOUT):
    project = Project(folder / """l'été "2" $x""", TOY | ONLY_THERE | dict(files))
    project.write({"project-layout.md": layout})
    project.env = far.laptop_env()
    return project


class Far(Sshd):
    def __init__(self, folder):
        (laptop := folder / "laptop").mkdir()
        super().__init__(folder, make_key(laptop / "key"))
        self.known_hosts = laptop / "known_hosts"
        self.known_hosts.write_text(f"[127.0.0.1]:{self.port} {self.host_key}")
        (laptop / "config").write_text(
            f"Host gpubox\n  HostName 127.0.0.1\n  Port {self.port}\n"
            f"Host *\n  IdentityFile {quoted(laptop / 'key')}\n  IdentityAgent none\n"
            f"  UserKnownHostsFile {quoted(self.known_hosts)}\n"
        )
        # ssh finds its config through the password file, whatever HOME is.
        real = shlex.join([shutil.which("ssh"), "-F", str(laptop / "config")])
        (laptop / "ssh").write_text(f'#!/bin/sh\nexec {real} "$@"\n')
        (laptop / "ssh").chmod(0o755)
        (laptop / "sitecustomize.py").write_text(NOT_LINUX)
        self.store = self.home / """it's a "big" $disk"""
        self.url = f"ssh://{self.user}@127.0.0.1:{self.port}{quote(str(self.store))}"
        self.export(SIDE="far")

    @contextmanager
    def switched_off(self):
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    @contextmanager
    def having(self, **values):
        before = (self.home / ".profile").read_text()
        self.export(**values)
        try:
            yield
        finally:
            (self.home / ".profile").write_text(before)

    def export(self, **values):
        with (self.home / ".profile").open("a") as file:
            file.writelines(f"export {k}={shlex.quote(str(v))}\n" for k, v in values.items())

    def laptop_env(self):
        laptop = self.folder / "laptop"
        return os.environ | {"PATH": f"{laptop}:{os.environ['PATH']}", "PYTHONPATH": str(laptop)}

    def processes(self):
        """All that came in through this sshd and still runs."""
        mark, found = f"HOME={self.home}\0".encode(), []
        for folder in Path("/proc").glob("[0-9]*"):
            try:
                found += [int(folder.name)] * (mark in (folder / "environ").read_bytes())
            except OSError:
                continue
        return found
