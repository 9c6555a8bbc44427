import pytest


@pytest.fixture(autouse=True)
def own_library(tmp_path, monkeypatch):
    """The folder of the user's own entries, which each test starts without."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return tmp_path / "data/autocuda/library"
