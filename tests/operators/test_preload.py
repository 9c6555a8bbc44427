"""What a server does before its greeting, with stand-ins for the driver, Triton and PyTorch."""

import ctypes
import gc
import os
import subprocess
import sys
import threading
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from autocuda.operators.runtime.preload import preload, sparing_collections


@pytest.fixture
def machine(monkeypatch):
    calls = "cuInit", "cuDeviceGet", "cuDevicePrimaryCtxRetain"
    driver, triton = Mock(**{f"{name}.return_value": 0 for name in calls}), Mock()
    monkeypatch.setattr(ctypes, "CDLL", load := Mock(return_value=driver))
    for name in ("triton.runtime", "triton.runtime.cache"):
        monkeypatch.setitem(sys.modules, name, triton)
    target = triton.driver.active.get_current_target
    return SimpleNamespace(load=load, driver=driver, key=triton.triton_key, target=target)


def test_the_context_and_the_key_are_made_during_the_block_and_leave_no_thread(machine):
    meeting, threads = threading.Barrier(3, timeout=60), threading.active_count()
    machine.key.side_effect = meeting.wait
    machine.driver.cuDevicePrimaryCtxRetain.side_effect = lambda *_: meeting.wait() * 0
    with preload():
        meeting.wait()
        assert not machine.target.called  # it imports PyTorch
    assert machine.target.called
    assert threading.active_count() == threads


def test_triton_is_left_alone_without_a_driver(machine):
    machine.load.side_effect = OSError
    with preload():
        pass
    assert not machine.key.called


def test_triton_gets_no_driver_without_a_card(machine):
    machine.driver.cuInit.return_value = 100
    with preload():
        pass
    assert not machine.driver.cuDevicePrimaryCtxRetain.called
    assert not machine.target.called


def test_a_missing_or_broken_triton_stops_nothing(machine, monkeypatch):
    monkeypatch.setitem(sys.modules, "triton.runtime.cache", None)
    machine.target.side_effect = RuntimeError("no C compiler")
    with preload():
        pass
    assert machine.target.called


@pytest.mark.parametrize("lack", [None, OSError])
def test_an_error_of_the_block_comes_through_alone(machine, lack):
    machine.load.side_effect = lack
    with pytest.raises(ImportError) as raised, preload():
        raise ImportError
    assert raised.value.__context__ is None


@pytest.mark.parametrize("shipped", [False, True])
def test_bytecode_is_kept_only_for_a_pytorch_that_has_none(tmp_path, shipped):
    (tmp_path / "torch.py").touch()
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPYCACHEPREFIX"}
    env["XDG_CACHE_HOME"] = str(tmp_path / "kept")
    script = (
        "import py_compile\n"
        "from autocuda.operators.runtime.preload import keep_bytecode\n"
        f"if {shipped}: py_compile.compile('torch.py')\n"
        "keep_bytecode()\n"
        "import torch"
    )
    subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, env=env, check=True)
    [written] = tmp_path.rglob("torch.*.pyc")
    assert written.relative_to(tmp_path).parts[0] == ("__pycache__" if shipped else "kept")


def test_garbage_is_collected_again_after_an_import_that_fails():
    with pytest.raises(ImportError), sparing_collections():
        assert not gc.isenabled()
        raise ImportError
    gc.unfreeze()
    assert gc.isenabled()
