"""Several agents whose card is on another machine."""

import json
import os

import pytest

from campaign.test_agents import APART, Agent, branch, values
from executors.far import on_laptop
from executors.sshd import needs_sshd
from support import Project, wait_until

pytestmark = [needs_sshd, pytest.mark.xdist_group("remote")]

CLIENT = """#!/bin/sh
echo "answer=$AUTOCUDA_ITERATION" >>kernel.sh && autocuda trial -m Wrong >&2
until [ -e "$GATE" ]; do sleep 0.1; done
[ "$AUTOCUDA_ITERATION" -lt 3 ] || sleep 2
echo '{"type": "result", "is_error": false}'
"""


def test_their_jobs_run_there_side_by_side_and_are_merged_here(far, tmp_path):
    team = on_laptop(far, tmp_path, {"kernel.sh": APART})
    team.start("--gpu", far.url)
    agents = [Agent(team, number) for number in (1, 2, 3)]
    for agent, edit in zip(agents, [{"small": 5}, {"large": 50}, {"answer": 41}], strict=True):
        agent.env = team.env
        agent.change(**edit)
    running = [agent.spawn("trial", "-m", "At once", "--json") for agent in agents]
    *_, wrong = (json.loads(process.communicate()[0]) for process in running)
    assert "mismatch" in team.read(wrong["log"]) and f"{wrong['trial']:04}" in wrong["log"]
    assert values(team) == ["small=5", "large=50"] and len(branch(team)) == 3

    agents[2].attempt(answer=40)  # after which it is at the head
    agents[2].attempt("--no-revert", small=40)
    agents[2].change(small="40  # tune: 2, 40")
    assert agents[2].run("tune")["then"][0]["status"] == "improved"
    assert team.run("finish")["ok"] and values(team)[0].startswith("small=2 ")


def test_verdicts_spread_over_two_machines_until_one_is_away(far, card, toy, tmp_path):
    here, there = (f"GPU-{letters}-{tmp_path.name}" for letters in ("aa", "bb"))
    card.write({"cards": json.dumps([{"uuid": here}])})
    Project(tmp_path).write({"far card/cards": json.dumps([{"uuid": there}]), "bin/claude": CLIENT})
    (tmp_path / "bin/claude").chmod(0o755)
    folders = tmp_path / "bin", far.folder / "laptop", os.environ["PATH"]
    toy.env = os.environ | {"PATH": os.pathsep.join(map(str, folders)), "GATE": str(tmp_path / "g")}
    toy.start()

    def cards():
        return [trial["environment"]["uuid"] for trial in toy.run("log")[1:]]

    with far.having(FAKE_GPU=tmp_path / "far card", PYTHONPATH=os.environ["PYTHONPATH"]):
        run = toy.spawn("run", "--agents=2", "--gpu=0", f"--gpu={far.url}", "--max-iterations=4")
        wait_until(lambda: run.poll() is not None or len(cards()) == 2)
    assert sorted(cards()) == [here, there], run.communicate()
    with far.switched_off():
        (tmp_path / "g").touch()
        printed = run.communicate(timeout=120)[0]
    assert cards()[2:] == [here, here] and "is out of reach" in printed
