"""Several agents in an operator's workspace."""

import os

from campaign.test_agents import Agent
from operators.tasks import needs_torch, write_folder
from support import Project


@needs_torch
def test_they_share_one_keeper_and_a_late_gain_is_judged_on_the_head(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOCUDA_IDLE_SECONDS", "20")
    Project(tmp_path).run("new", "work", "--from", write_folder(tmp_path / "task"))
    team = Project(tmp_path / "work")
    team.start()
    agents, trials = [Agent(team, number) for number in (1, 2)], []
    for number, agent in enumerate(agents, 1):
        own = team.root / f".git/autocuda-agent-t@{number}/bin"
        agent.env = os.environ | {"PATH": f"{own}:{os.environ['PATH']}"}
        agent.write({"solution.py": agent.read("solution.py").replace("(150)", f"({number - 1})")})
        trials.append(agent.run("trial", "-m", "Do less"))
    assert [trial["status"] for trial in trials] == ["improved", "advanced"]
    assert "conflicts in solution.py" in trials[1]["next"]
    assert len([*team.root.glob("experiments/t/.slots/shared-*/*.keeper")]) == 1
