"""Where a card has room, further servers share a model's checks. Here the CPU has it."""

import pytest

from autocuda.core.cores import cores
from models.solutions import SILU, WORKLOADS, made, slowed, solution
from operators.tasks import needs_torch

pytestmark = [needs_torch, pytest.mark.skipif(cores() < 2, reason="needs two cores")]

ROOM = """
import sys
if (judge := sys.modules["autocuda.models.runtime.judge"].Judge).room.__name__ == "room":
    judge.room = lambda _: 1
"""
AT_A_BATCH_OF_ONE = """
import os
plain = model.forward
def run_out():
    raise torch.OutOfMemoryError
def forward(input):
    with open({log!r}, "a") as log:
        print(len(input), os.getpid(), file=log)
    if len(input) == 1:
        {fault}
    return plain(input)
model.forward = forward
"""


@pytest.fixture
def project(tmp_path):
    project = slowed(made(tmp_path, WORKLOADS / "images.py"), "Swish")
    project.commit({"task/workload.py": project.read("task/workload.py") + ROOM})
    return project


def trial(project, log, fault):
    log.write_text("")
    project.write(
        {"solution.py": solution(SILU, AT_A_BATCH_OF_ONE.format(log=str(log), fault=fault))}
    )
    return project.run("trial", "-m", "An idea")


def test_a_fault_counts_wherever_it_is_found_and_a_crowded_server_skips_nothing(project, tmp_path):
    project.start()
    log, once = tmp_path / "calls", tmp_path / "once"
    wrong = trial(project, log, "return -plain(input)")
    assert wrong["status"] == "validation_error" and "at the size 1x3" in wrong["reason"]
    calls = [line.split() for line in log.read_text().splitlines()]
    [helper] = {pid for batch, pid in calls if batch == "1"}
    assert {batch for batch, pid in calls if pid == helper} == {"1"}

    fails_once = f"os.path.exists({str(once)!r}) or (open({str(once)!r}, 'w'), run_out())"
    assert (
        trial(project, log, f"{fails_once}; return -plain(input)")["status"] == "validation_error"
    )
    once.unlink()
    crashes_once = fails_once.replace("run_out()", "os.kill(os.getpid(), 9)")
    assert trial(project, log, crashes_once)["status"] == "runtime_error"
    once.unlink()
    assert trial(project, log, fails_once)["status"] == "improved" and once.exists()
    log.write_text("")
    assert project.run("finish")["ok"] and "\n1 " in log.read_text()


def test_the_yardstick_is_not_chosen_while_it_compiles_beside_others(judged, monkeypatch):
    import torch

    compiled, timed = [], []

    def compile(function, mode):
        compiled.append(mode)
        return function if mode != "broken" else 1 / 0

    def clock(_):
        timed.append([5, 2, 3, 2][len(timed)])
        return timed[-1], None

    server = judged((WORKLOADS / "images.py").read_text() + "# with peers")
    monkeypatch.setattr(torch, "compile", compile)
    monkeypatch.setattr("autocuda.models.runtime.yardstick.by_the_wall_clock", clock)
    server.server._yardstick._modes = ["best", "broken", "other"]
    monkeypatch.setattr(server.server._facts, "states", server.server._facts.states[:1])
    server.ask("compile")
    assert not timed
    assert server.ask("yardstick 0") == {"seconds": 2}
    assert server.server._facts.yardsticks == ["best"] and compiled == ["best", "broken", "other"]
    assert server.ask("remarks")["remarks"] == ["torch.compile fails on it in the mode broken"]
