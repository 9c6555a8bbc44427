import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from listings import FOLDER, share_listings
from support import LAYOUT, TOY, Project


@pytest.fixture(autouse=True, scope="session")
def no_personal_git_settings():
    """So every test also runs the referee without a git identity."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        yield


@pytest.fixture(autouse=True, scope="session")
def no_personal_pods(tmp_path_factory):
    """One that the developer has rented would be every command's default GPU."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.delenv("RUNPOD_API_KEY", raising=False)
        yield


@pytest.fixture(autouse=True, scope="session")
def no_personal_library(tmp_path_factory):
    """Every run would begin with the developer's own entries."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(autouse=True, scope="session")
def own_temporary_folder():
    """Otherwise the workers would queue for the one lock on measuring without a GPU."""
    with tempfile.TemporaryDirectory(prefix="t") as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", folder)
        yield


@pytest.fixture(autouse=True, scope="session")
def short_lived_keepers():
    """Or each PyTorch campaign would leave a process for half an hour."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTOCUDA_IDLE_SECONDS", "3")
        yield


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_works():
    """A shell's background job ignores it, and the commands under test would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def common_folder(tmp_path_factory):
    """The same for all the workers of one run."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(autouse=True, scope="session")
def shared_listings(common_folder):
    (common_folder / "listings").mkdir(exist_ok=True)
    os.environ[FOLDER] = str(common_folder / "listings")
    share_listings()


def toy_in(folder):
    """A committed project whose layout is new, under a path with a space and an accent."""
    project = Project(folder / "mon café", TOY)
    project.write({"project-layout.md": LAYOUT})
    return project


@pytest.fixture
def toy(tmp_path):
    return toy_in(tmp_path)


@pytest.fixture(scope="session")
def started_once(tmp_path_factory, no_personal_git_settings, no_personal_pods):
    project = toy_in(tmp_path_factory.mktemp("started"))
    project.run("start", "--tag", "t")
    return project.root


@pytest.fixture
def started(started_once, tmp_path):
    """A copy, which saves a second in each of hundreds of tests."""
    return Project(shutil.copytree(started_once, tmp_path / started_once.name, symlinks=True))


@pytest.fixture
def card(tmp_path, monkeypatch):
    """The folder of readings, for a card that NVML and the driver have stand-ins for."""
    (tmp_path / "card").mkdir()
    monkeypatch.setenv("FAKE_GPU", str(tmp_path / "card"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent / "gpu/fake_gpu"), prepend=":")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return Project(tmp_path / "card")


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """A folder at the front of PATH, with the stand-in for ncu."""
    folder, here = tmp_path / "bin", Path(__file__).parent / "profile"
    folder.mkdir()
    (folder / "ncu").write_text(f"#!{sys.executable} -S\n{(here / 'stand_in_ncu.py').read_text()}")
    (folder / "ncu").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=":")
    monkeypatch.setenv("RECORDED", str(here / "recorded"))
    monkeypatch.setenv("JOURNAL", str(tmp_path / "journal"))
    return folder
