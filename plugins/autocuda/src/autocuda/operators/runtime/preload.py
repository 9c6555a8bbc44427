"""Shortens the start of a server, which every trial waits for."""

from __future__ import annotations

import ctypes
import gc
import importlib.util
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from autocuda.core.files import cache_folder
from autocuda.core.warm import KEEPER_VARIABLE
from autocuda.operators import IMPORTS_FILE, TASK_FOLDER

_IMPORTS_NOTHING, _NOT_INITIALISED = "AUTOCUDA_IMPORTS_NOTHING", 3


def keep_bytecode() -> None:
    """Many images ship PyTorch with none and let none be written, which adds seconds to a start."""
    spec = importlib.util.find_spec("torch")
    if spec and spec.cached and not Path(spec.cached).exists():
        sys.pycache_prefix, sys.dont_write_bytecode = str(cache_folder() / "bytecode"), False


@contextmanager
def sparing_collections() -> Iterator[None]:
    """Importing PyTorch leaves little garbage, and a third of its time goes to looking for some."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def preload() -> Iterator[None]:
    """Readies CUDA and Triton while the block loads PyTorch.

    A step may fail here: whatever needs it will take it again, and report the failure. The threads
    end with the block, as the guard counts threads and the timer needs a quiet host.
    """
    if not (driver := _driver()):
        yield
        return
    with ThreadPoolExecutor(2) as pool:
        context = pool.submit(_make_context, driver)
        with suppress(Exception):
            # The key of Triton's cache is a hash of its compiler, which has 400 MB.
            pool.submit(importlib.import_module("triton.runtime.cache").triton_key)
        yield
        with suppress(Exception):
            if context.result():
                # This compiles a helper in C, once for each cache.
                importlib.import_module("triton.runtime").driver.active.get_current_target()


def import_for_forks(answers: str, home: Path, keeper: str) -> None:
    """Loads what a server will need, but for CUDA, which no fork could then use.

    A failure is left for the server to meet. If some import starts CUDA, this process starts anew,
    and imports nothing.
    """
    if os.environ.get(_IMPORTS_NOTHING):
        return
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    listed = home / TASK_FOLDER / IMPORTS_FILE
    with sparing_collections():
        for name in [answers, *(listed.read_text().split() if listed.exists() else ())]:
            with suppress(Exception):
                importlib.import_module(name)
        if driver := _driver():
            with suppress(Exception):
                importlib.import_module("triton.runtime.cache").triton_key()
    del os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"]
    if driver and driver.cuCtxGetCurrent(ctypes.byref(ctypes.c_void_p())) != _NOT_INITIALISED:
        env = os.environ | {_IMPORTS_NOTHING: "1", KEEPER_VARIABLE: keeper}
        os.execve(sys.executable, sys.orig_argv, env)


def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def _make_context(driver: ctypes.CDLL) -> bool:
    """The first card's primary one, which PyTorch then finds ready."""
    device, context = ctypes.c_int(), ctypes.c_void_p()
    return not (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
    )
