"""A campaign that autocuda 0.6.0 opened goes on. Its files are as that version wrote them."""

import shutil
import subprocess
from pathlib import Path

import pytest

from autocuda.campaign.versions import VersionTree
from autocuda.records.ledger import Ledger
from campaign.test_agents import Agent
from support import Project

STORED = Path(__file__).with_name("opened_by_0.6.0")


@pytest.fixture
def project(tmp_path):
    project, history = Project(tmp_path), (STORED / "history.txt").read_bytes()
    project.git("init", "-q")
    subprocess.run(["git", "fast-import", "--quiet"], input=history, cwd=tmp_path, check=True)
    project.git("switch", "-q", "experiment/t")
    shutil.copytree(STORED, tmp_path / "experiments/t")
    project.write({"experiments/t/.gitignore": "*\n"})
    return project


def test_it_takes_trials_finishes_and_is_reported(project):
    status = project.run("status")
    assert (status["state"], status["trials"], status["caveats"]) == ("open", 2, [])
    assert status["speedup"] == pytest.approx(2**0.5)
    assert status["merge"] == "git switch main && git merge experiment/t"
    assert project.trial("large=200")["status"] == "regressed"
    assert project.trial("large=50")["status"] == "improved"
    assert project.run("status")["merge"] is None
    done = project.run("finish")
    assert (done["kept"], done["speedup"], done["merge"]) == (2, pytest.approx(2), status["merge"])
    report = project.text("report", "--markdown", "-")
    assert all(part in report for part in ("**2.00x**", "Halve the small state", "git merge"))


def test_it_is_a_tree_with_one_line_on_which_several_agents_go_on(project):
    tree = VersionTree.of(Ledger(project.root / "experiments/t").records())
    assert all(node.is_kept for node in tree.nodes.values() if node.children)
    assert tree.head.commit == project.head() and tree.head.parent is tree.nodes[0]
    trial = Agent(project, 1).attempt(large=50)
    assert (trial["status"], trial["parent"]) == ("improved", tree.head.trial)
