import json

import pytest


@pytest.fixture
def ncu_runs(tools, card, tmp_path):
    """With a stand-in card too. It gives the runs since it last did: LC_ALL, then words."""

    def take():
        journal = tmp_path / "journal.ncu"
        runs = [json.loads(line) for line in journal.read_text().splitlines()]
        journal.unlink()
        return runs

    return take
