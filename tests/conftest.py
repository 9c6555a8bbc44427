import signal

import pytest

from support import LAYOUT, TOY, Project


@pytest.fixture(autouse=True, scope="session")
def no_personal_git_settings():
    """So every test also runs the referee without a git identity."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        yield


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_works():
    """A shell's background job ignores it, and the commands under test would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def toy(tmp_path):
    """A committed project whose layout is new, under a path with a space and an accent."""
    project = Project(tmp_path / "mon café", TOY)
    project.write({"project-layout.md": LAYOUT})
    return project


@pytest.fixture
def started(toy):
    toy.start()
    return toy
