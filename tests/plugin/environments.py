"""Environments that borrow this Python's packages, which saves a minute each.

test_installs.py has the launcher install them for real.
"""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

from support import PLUGIN

_PYTHON = Path(sys.executable).resolve()


def empty_environment(folder):
    subprocess.run([_PYTHON, "-m", "venv", "--without-pip", folder], check=True)
    [packages] = folder.glob("lib/python*/site-packages")
    return packages


def lend_to(packages):
    borrowed = {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}
    (packages / "borrowed.pth").write_text("\n".join(borrowed))


def ready_the_launcher(cache):
    """The launcher names its folder when it cannot make one."""
    launcher, env = [_PYTHON, PLUGIN / "bin" / "autocuda"], {"XDG_CACHE_HOME": os.devnull}
    said = subprocess.run(launcher, env=env, capture_output=True, text=True).stderr
    environment = cache / re.search(r"cannot set up \S+/(autocuda/env-\w+)", said)[1]
    lend_to(empty_environment(environment))
    (environment / "ready").touch()
    return cache
