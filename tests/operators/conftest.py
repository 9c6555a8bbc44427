import random

import pytest


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    """A server within this process then draws the same inputs in every run."""
    random.seed(0)
    monkeypatch.setattr("secrets.randbits", random.getrandbits)
