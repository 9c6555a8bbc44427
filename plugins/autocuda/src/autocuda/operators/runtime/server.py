"""The paired protocol (docs/paired-protocol.md) for PyTorch: `server ANSWERS HOME SETTINGS`.

ANSWERS is the module with the class `Server`, for an operator or for a whole model.
"""

from __future__ import annotations

import ctypes
import importlib
import io
import json
import os
import re
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from autocuda.core.warm import KEEPER_VARIABLE
from autocuda.operators.runtime.faults import BadTask, BrokenRule, WrongResult, described
from autocuda.operators.runtime.keeper import Keeper
from autocuda.operators.runtime.preload import (
    import_for_forks,
    keep_bytecode,
    preload,
    sparing_collections,
)

_FORGED = re.compile(rb'"(?:ok|seconds|protocol)"\s*:')
_KINDS: dict[type, str] = {WrongResult: "validation", BrokenRule: "rule"}


@contextmanager
def _relaying(prints: Any, timed: bool) -> Iterator[None]:
    """What a solution prints goes to the log."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=not timed)  # a crash drops what is buffered
    try:
        yield
    finally:
        sys.stdout.flush()
        prints.seek(0)
        printed = prints.read()
        prints.seek(0), prints.truncate()
        sys.stderr.buffer.write(printed), sys.stderr.flush()
        if _FORGED.search(printed):
            raise BrokenRule("it printed a forged answer of the paired protocol")


def _failure(error: BaseException, context: str) -> dict[str, str]:
    kind = _KINDS.get(type(error), "runtime")
    if kind == "runtime" or error.__cause__:
        traceback.print_exc()
    reason = (
        described(error) if kind == "runtime" and not isinstance(error, BadTask) else str(error)
    )
    return {"error": kind, "reason": (context + reason)[:600]}


def _server(answers: str, home: Path, settings: dict[str, Any]) -> Any:
    with preload():
        with sparing_collections():
            module = importlib.import_module(answers)  # which loads PyTorch
        return module.Server(home, settings)


def _standing_by(make: Callable[[], Any], module: Path) -> Any:
    (server := make()).stand_by(module)
    return server


def serve(make: Callable[[], Any], server: Any = None) -> int:
    channel, path = os.fdopen(os.dup(1), "w", buffering=1), os.environ.get("AUTOCUDA_PRINTS")
    # The referee reads that file if this process dies.
    with Path(path).open("w+b", 0) if path else tempfile.TemporaryFile("w+b", 0) as prints:
        os.dup2(prints.fileno(), 1)
        try:
            server = server or make()
            print(json.dumps(server.greeting()), file=channel)
            for line in sys.stdin:
                with _relaying(prints, timed=line.startswith("time ")):
                    reply = server.answer(line)
                print(json.dumps(reply), file=channel)
        except (Exception, SystemExit) as error:
            print(json.dumps(_failure(error, server.context if server else "")), file=channel)
            return 1
    return 0


if __name__ == "__main__":
    answers, folder = sys.argv[1], Path(sys.argv[2])
    # One cache for the campaign, in which an incumbent stays compiled; `dump` names another.
    os.environ["TRITON_CACHE_DIR"] = os.environ.get("AUTOCUDA_TRITON_CACHE") or f"{folder}/triton"
    # Or a read past a tensor's end stays in the pool. A model's CUDA graphs need the pool.
    if os.environ.get("AUTOCUDA_SANITIZER") and answers.startswith("autocuda.operators"):
        os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
    # abort() would drop what an extension's printf has buffered. glibc's fcloseall flushes it.
    libc = ctypes.CDLL(None)
    if hasattr(libc, "fcloseall"):
        libc.signal(signal.SIGABRT, libc.fcloseall)
    keep_bytecode()
    make = partial(_server, answers, folder, json.loads(sys.argv[3]))
    if not (given := os.environ.pop(KEEPER_VARIABLE, None)):
        sys.exit(serve(make))
    import_for_forks(answers, folder, given)
    Keeper(given, partial(_standing_by, make), partial(serve, make)).run()
