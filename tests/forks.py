"""Runs commands in forks of a process that has already imported autocuda.

Each is still a process of its own. Importing takes half of a short command's time, and the tests
run thousands.
"""

import gc
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
from importlib import import_module
from pathlib import Path

LOADED = (
    "git",
    "autocuda.cli.campaigns",
    "autocuda.cli.history",
    "autocuda.cli.runs",
    "autocuda.cli.setup",
    "autocuda.cli.trials",
    "autocuda.binary.changes",
    "autocuda.binary.identity",
    "autocuda.proposers.agent.loop",
    "autocuda.campaign.check",
    "autocuda.campaign.finish",
    "autocuda.campaign.start",
    "autocuda.report.writing",
    "autocuda.campaign.trial",
)
# What Python reads as it starts, and a fork cannot be given.
_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "LD_")
_PATH = os.environ["PATH"]  # before any test has hidden git


def _fixed(env):
    return {name: value for name, value in env.items() if name.startswith(_AT_START)}


class Forks:
    def __init__(self):
        self._path, self._servers, self._busy = os.environ.get("PYTHONPATH"), {}, threading.Lock()

    def run(self, arguments, folder, env, timeout, wrapper=()):
        """The exit code, stdout and stderr; or None if it needs a fresh Python."""
        if env.get("PYTHONPATH") != self._path or not self._busy.acquire(blocking=False):
            return None
        try:
            with tempfile.TemporaryDirectory() as scratch:
                files = [f"{scratch}/out", f"{scratch}/errors"]
                code = self._ask(
                    [arguments, str(folder), dict(env), files, timeout], _fixed(env), wrapper
                )
                return code, *(Path(file).read_text() for file in files)
        finally:
            self._busy.release()

    def _ask(self, order, fixed, wrapper):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        # Taken out meanwhile, so that an interrupted exchange is never carried on.
        server = self._servers.pop(key := (frozenset(fixed.items()), wrapper), None)
        listings = Path(__file__).with_name("listings.py")
        command = [*wrapper, sys.executable, "-c", Path(__file__).read_text(), listings]
        env = fixed | {"PATH": _PATH, "OPENBLAS_NUM_THREADS": "1"}
        server = server or subprocess.Popen(command, cwd="/", env=env, **pipes)
        print(json.dumps(order), file=server.stdin, flush=True)
        code, self._servers[key] = int(server.stdout.readline()), server
        return code


def _serve():
    for name in LOADED:
        import_module(name)
    runpy.run_path(sys.argv[1])["share_listings"]()
    gc.freeze()  # or each fork would copy every page that its first collection touches
    while line := sys.stdin.readline():
        arguments, folder, env, files, timeout = json.loads(line)
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        os.setsid()
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(env)
        for number, file in enumerate([os.devnull, *files]):
            os.dup2(opened := os.open(file, os.O_RDWR | os.O_CREAT), number)
            os.close(opened)
        sys.argv[:] = ["autocuda", *arguments]
        signal.alarm(timeout)
        import_module("autocuda.cli").main()
        return


if __name__ == "__main__":
    _serve()
