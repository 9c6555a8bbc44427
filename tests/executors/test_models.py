"""A whole model on another machine."""

import json
from pathlib import Path

import pytest

from executors.sshd import needs_sshd
from models import solutions as parts
from models.solutions import WORKLOADS, slowed, solution
from operators.tasks import needs_torch
from support import Project

pytestmark = [needs_sshd, needs_torch, pytest.mark.xdist_group("remote")]


def test_it_is_judged_there_by_a_keeper_that_outlasts_each_command(far, tmp_path):
    Project(tmp_path).run("new", "work", "--from", WORKLOADS / "images.py", "--no-run")
    project, seen = slowed(Project(tmp_path / "work"), "Swish"), tmp_path / "keepers"
    project.env = far.laptop_env()
    noting = f"print(__import__('os').getppid(), file=open({str(seen)!r}, 'a'), flush=True)\n"
    with far.having(AUTOCUDA_IDLE_SECONDS="20", OMP_NUM_THREADS="1"):
        project.run("start", "--unchecked", "--gpu", far.url)
        assert project.run("hotspots")["hotspots"] and project.run("capture", "SlowSwish")["ok"]
        for part, status in ((parts.FOLDED_NORM, "validation_error"), (parts.SILU, "improved")):
            project.write({"solution.py": solution(noting, part)})
            assert project.run("trial", "-m", "An idea")["status"] == status
        assert len({*seen.read_text().split()}) == 1
        assert (
            "quick/evidence.json" in project.run("export", "../out", "--package", "quick")["files"]
        )
        project.env["XDG_DATA_HOME"] = str(tmp_path)
        stored = Path(project.run("library", "add")["path"])
        assert json.loads(stored.read_text())["structure"]
        assert project.run("finish")["ok"]
