"""Several agents whose card is on another machine."""

import json

from campaign.test_agents import APART, Agent, branch, values
from executors.far import on_laptop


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
