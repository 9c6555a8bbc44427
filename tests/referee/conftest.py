import pytest


@pytest.fixture(autouse=True)
def one_lane(monkeypatch):
    """`check`'s tests time real programs, so the tests that run beside them must take turns."""
    monkeypatch.setenv("AUTOCUDA_TEST_LANE", "")
