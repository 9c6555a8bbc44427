"""The process that stays warm between commands, for operators and models alike."""

import os

import psutil
import pytest

from autocuda.core.machine import Machine
from autocuda.core.warm import standing_by
from autocuda.gpu.device import list_gpus
from operators.tasks import needs_torch, write_folder
from support import Project, wait_until

pytestmark = needs_torch

LEAN = "range(150)", "range(0)"
SPYING = """
import os
with open({!r}, "a") as file:
    print(os.getpid(), os.getppid(), hasattr(os, "left_behind"), file=file)
os.left_behind = True
"""


def processes_of(project):
    own = (p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"])
    return [p for p in own if any(word.startswith(str(project.root)) for word in p.info["cmdline"])]


@pytest.fixture
def project(tmp_path):
    Project(tmp_path).run("new", "work", "--from", write_folder(tmp_path / "task"))
    return Project(tmp_path / "work")


def is_standing_by(project):
    return sum(map(standing_by, project.root.glob("experiments/t/.slots/shared-*"))) == 1


def test_each_candidate_has_a_process_of_its_own_and_finish_leaves_none(
    project, tmp_path, monkeypatch
):
    monkeypatch.setenv("AUTOCUDA_IDLE_SECONDS", "100")
    project.start()
    wait_until(lambda: is_standing_by(project))
    waiting, first = {each.pid for each in processes_of(project)}, project.read("solution.py")
    spy, statuses = SPYING.format(str(seen := tmp_path / "seen")), []
    for text in (
        first.replace("150", "900"),
        first.replace("    return x", "    os.abort()\n    return x"),
        first.replace(*LEAN),
    ):
        project.write({"solution.py": spy + text})
        statuses.append(project.run("trial", "-m", "An idea")["status"])
    assert statuses == ["regressed", "runtime_error", "improved"]
    pids, keepers, inherited = zip(*map(str.split, seen.read_text().splitlines()[:4]), strict=True)
    assert len({*pids}) == 4 and len({*keepers}) == 1 and {*inherited} == {"False"}
    assert {int(pids[0]), int(keepers[0])} == waiting

    wait_until(lambda: is_standing_by(project))
    monkeypatch.setattr("tempfile.tempdir", os.environ["TMPDIR"])
    (other := Machine()).reserve(next((gpu.uuid for gpu in list_gpus()), None), 60)
    wait_until(lambda: not is_standing_by(project), 20)
    other.release()
    project.run("finish")
    wait_until(lambda: not processes_of(project), 20)


def test_an_idle_server_ends_and_then_its_keeper(project, monkeypatch):
    monkeypatch.setenv("AUTOCUDA_IDLE_SECONDS", "1")
    project.start()
    assert processes_of(project)
    wait_until(lambda: not processes_of(project), 30)
    monkeypatch.setenv("AUTOCUDA_IDLE_SECONDS", "0")
    project.write({"solution.py": project.read("solution.py").replace("150", "900")})
    assert project.run("trial", "-m", "An idea")["status"] == "regressed"
    wait_until(lambda: not processes_of(project), 2)
    monkeypatch.setenv("AUTOCUDA_IDLE_SECONDS", "soon")
    project.write({"solution.py": project.read("solution.py").replace(*LEAN)})
    assert "whole seconds" in project.refusal("trial", "-m", "An idea")
