"""What agents and users do with git and with files, while several agents work."""

import pytest

from campaign.test_agents import APART, Agent, branch, values
from conftest import toy_in


@pytest.fixture
def team(tmp_path):
    project = toy_in(tmp_path)
    project.commit({"kernel.sh": APART, "parts/unused.sh": "# Unused\n"})
    project.start()
    return project


def test_a_candidate_that_git_prunes_during_its_trial_is_still_kept(team):
    prune = f"42; [ $0 != check.sh ] || git -C '{team.root}' gc -q --prune=now"
    assert Agent(team, 1).attempt(small=5, answer=prune)["status"] == "improved"
    assert branch(team) == [0, 1]


def test_two_agents_may_remove_the_same_file(team):
    one, two = Agent(team, 1), Agent(team, 2)
    for agent, edit in (one, {"small": 5}), (two, {"large": 50}):
        (agent.root / "parts/unused.sh").unlink()
        agent.attempt(**edit)
    assert values(team) == ["small=5", "large=50"]


def test_a_conflict_with_no_marks_is_named_and_the_rest_is_merged(team):
    one, two = Agent(team, 1), Agent(team, 2)
    (one.root / "parts/unused.sh").unlink()
    one.attempt(small=5)
    two.write({"parts/unused.sh": "# Edited\n"})
    assert "No marks can show the conflict in parts/unused.sh" in two.attempt(large=50)["next"]
    assert values(two) == ["small=5", "large=50"]
    assert "are not on the branch: 2" in team.run("finish")["notes"][-1]


def test_a_commit_becomes_the_edit_again_and_no_branch_follows_the_worktree(team):
    one = Agent(team, 1)
    one.git("switch", "-q", "-c", "mine")
    one.commit({"kernel.sh": APART.replace("small=10", "small=5")})
    tip = one.head()
    assert one.run("trial", "-m", "Committed")["status"] == "improved"
    assert team.git("rev-parse", "mine") == tip
    one.commit({"kernel.sh": f"{APART}# Never judged\n"})
    saved = team.run("brief", 1, "--end", "Done.")["saved"]
    assert "+# Never judged" in team.run("show", saved)["diff"]


def test_a_gain_that_the_users_file_holds_back_is_kept_once_that_is_gone(team):
    one, edit = (
        Agent(team, 1),
        {"parts/new.sh": "small=5\n", "kernel.sh": APART + ". parts/new.sh\n"},
    )
    team.write({"parts/new.sh": "The user's own.\n"})
    one.write(edit)
    assert "untracked or ignored parts/new.sh" in one.run("trial", "-m", "Add a part")["reason"]
    assert team.read("parts/new.sh") == "The user's own.\n"
    (team.root / "parts/new.sh").unlink()
    team.run("brief", 1, "--end", "Held back.")
    heir = Agent(team, 2)
    assert heir.dealt["stage"] == "combine" and heir.run("trial", "-m", "Again")["commit"]


def test_a_secret_in_an_agents_plan_is_masked(team):
    team.write({".env": "API_KEY=sk-0123456789abcdefghij\n"})
    Agent(team, 1)
    team.write({"experiments/t/agents/1/scratch/plan.md": "Use sk-0123456789abcdefghij here.\n"})
    team.run("brief", 1, "--end", "Done.")
    filed = team.read("experiments/t/iterations/0001/plan.md")
    assert filed.startswith("Use ") and "0123456789" not in filed
