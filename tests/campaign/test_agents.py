"""Several agents on one campaign, each played by commands in its own worktree."""

import json
import shutil
from pathlib import Path

import pytest

from conftest import toy_in
from support import Project, wait_until

APART = "small=10\n#\n#\n#\nlarge=100\n#\n#\n#\nanswer=42\n"  # so that git can merge two edits


@pytest.fixture
def team(tmp_path):
    project = toy_in(tmp_path)
    project.commit({"kernel.sh": APART})
    project.start()
    return project


class Agent(Project):
    def __init__(self, team, number):
        self.dealt = team.run("brief", number)
        super().__init__(team.root / f"experiments/t/agents/{number}/.worktree")

    def change(self, **values):
        lines = (line.partition("=") for line in self.read("kernel.sh").splitlines())
        self.write({"kernel.sh": "".join(f"{k}{e}{values.get(k, v)}\n" for k, e, v in lines)})

    def attempt(self, *flags, **values):
        self.change(**values)
        return self.run("trial", "-m", f"Try {values}", *flags)


def values(project):
    return [line for line in project.read("kernel.sh").splitlines() if line != "#"][:2]


def branch(team):
    """Each commit must have been proven against the one before it."""
    kept = [trial for trial in team.run("log") if trial["commit"]]
    commits = team.git("rev-list", "--reverse", "--parents", "main..experiment/t").splitlines()
    assert commits[1:] == [f"{trial['commit']} {trial['base']}" for trial in kept[1:]]
    assert team.dirty() == []
    return [trial["trial"] for trial in kept]


def test_a_change_is_carried_over_when_the_head_has_moved(team):
    one, two = Agent(team, 1), Agent(team, 2)
    assert one.attempt(small=5)["status"] == "improved"
    late = two.attempt(large=50)
    assert (late["status"], late["parent"], late["commit"]) == ("advanced", 0, None)
    [again] = late["then"]
    assert (again["status"], again["parent"], again["merges"]) == ("improved", 1, 2)
    assert values(team) == values(two) == ["small=5", "large=50"]
    assert branch(team) == [0, 1, 3] and team.run("status")["speedup"] == pytest.approx(2)
    assert "Autocuda-Merges: 2\nAutocuda-Trial: 3" in team.git("log", "-1", "--format=%B")

    loser = one.attempt(answer=41)
    assert (loser["trial"], loser["parent"]) == (4, 1) and "trial 3" in loser["next"]
    assert "mismatch" in team.read(loser["log"]) and "trials/0004" in loser["log"]
    assert values(one) == ["small=5", "large=50"]


def test_a_gain_that_does_not_hold_on_the_head_is_not_kept(team):
    one, two = Agent(team, 1), Agent(team, 2)
    one.attempt(answer="42; small=2")
    [again] = two.attempt(small=5)["then"]
    assert again["status"] == "unchanged" and branch(team) == [0, 1]
    assert two.read("kernel.sh") == team.read("kernel.sh")


def test_a_conflict_goes_back_to_its_agent(team):
    one, two = Agent(team, 1), Agent(team, 2)
    one.attempt(small=5)
    late = two.attempt(small=4, large=50)
    assert late["then"] == [] and "conflicts in kernel.sh" in late["next"]
    assert "<<<<<<< ours\nsmall=5\n=======\nsmall=4\n" in two.read("kernel.sh")
    assert "marks of a conflict" in two.refusal("trial", "-m", "Unread")
    two.write({"kernel.sh": APART})
    resolved = two.attempt(small=4, large=50)
    assert (resolved["status"], resolved["merges"], branch(team)) == ("improved", 2, [0, 1, 3])


def test_a_conflict_that_its_agent_leaves_is_dealt_to_the_next(team):
    one, two = Agent(team, 1), Agent(team, 2)
    one.attempt(small=5)
    two.attempt(small=4)
    assert Agent(team, 3).dealt["stage"] != "combine"
    assert team.run("brief", 2, "--end", "No time.")["saved"] is None
    heir = Agent(team, 1)
    assert (heir.dealt["stage"], heir.dealt["version"]) == ("combine", 2)
    assert "conflicts in kernel.sh" in heir.dealt["brief"] and "small=4" in heir.read("kernel.sh")


def test_a_slower_design_is_improved_on_its_own_line_until_it_wins(team):
    one, two = Agent(team, 1), Agent(team, 2)
    draft = two.attempt("--no-revert", small=40, large=400)
    one.attempt(small=8)
    step = two.attempt(small=20, large=200)
    assert (draft["status"], step["status"], step["parent"]) == ("regressed", "advanced", 1)
    assert step["speedup"] == pytest.approx(2) and step["then"] == [] and "0.45x" in step["next"]
    assert two.attempt(small=30)["status"] == "regressed"
    assert values(two) == ["small=20", "large=200"]
    team.run("restore", 3)
    assert values(team) == ["small=20", "large=200"]
    team.git("restore", "kernel.sh")

    [won] = two.attempt(small=4, large=50)["then"]
    assert (won["status"], won["parent"], won["speedup"]) == ("improved", 2, pytest.approx(2))
    assert won["message"].count("Includes: ") == 2 and branch(team) == [0, 2, 6]
    assert won["replaces"] and "lacks trials 2" in team.run("status")["notes"][0]
    assert "continue" not in [Agent(team, number).dealt["stage"] for number in range(2, 7)]
    assert team.run("finish")["ok"] and len(team.git("worktree", "list").splitlines()) == 1


def test_a_version_that_gains_in_one_state_is_dealt_out_to_be_combined(team):
    mixed = Agent(team, 1).attempt(small=4, large=200)
    assert mixed["status"] == "regressed" and "faster overall, but" in mixed["next"]
    two = Agent(team, 2)
    assert two.dealt["stage"] == "combine" and values(two) == ["small=4", "large=200"]
    assert two.attempt(answer=41)["merges"] == 1
    two.run("restore", 2)
    combined = two.attempt(large=100, answer=42)
    assert (combined["status"], combined["merges"]) == ("improved", 1)
    assert Agent(team, 3).dealt["stage"] != "combine"


def test_code_that_was_judged_is_answered_from_the_ledger(team):
    one, two = Agent(team, 1), Agent(team, 2)
    first, again = one.attempt(small=11), two.attempt("--measure", small=11)
    assert (again["status"], again["repeats"]) == (first["status"], 1)
    assert "build" not in again["seconds"] and two.dirty() == []
    one.attempt(small=5)
    assert two.attempt(small=5)["repeats"] == 3 and branch(team) == [0, 3]
    assert "repeats" not in two.attempt(small=11)  # against another parent
    assert two.attempt("--simplify", "--no-revert", small=11)["repeats"] == 5
    assert two.attempt(small=10)["parent"] == 5


def test_a_brief_tells_what_others_try_and_a_failed_idea_from_a_buggy_attempt(team):
    one = Agent(team, 1)
    one.attempt(small=11)
    one.attempt(answer=41)
    one.run("plan", "Tile $(it)")
    two = Agent(team, 2)
    told = dict(part.split("\n", 1) for part in two.dealt["brief"].split("\n## ")[1:])
    assert "agent 1, refine: Tile $(it)" in told["What the others are trying"]
    [buggy] = (text for title, text in told.items() if "still open" in title)
    [lost] = (text for title, text in told.items() if "and not kept" in title)
    assert "answer" in buggy and "small" not in buggy and "small" in lost and "answer" not in lost
    assert "Tile $(it)" in two.text("plan", "Unroll it") and "Unroll it" in team.text("status")
    assert "checkout" in two.refusal("finish") and "worktree" in team.refusal("plan", "Mine")


def test_tune_and_several_versions_work_in_a_worktree(team, tmp_path):
    one, two = Agent(team, 1), Agent(team, 2)
    one.attempt(large=50)
    two.change(small="10  # tune: 5, 10")
    assert two.run("tune")["then"][0]["status"] == "improved"
    for name, small in ("a", 20), ("b", 2), ("c", 3):
        (tmp_path / name).write_text(team.read("kernel.sh").replace("small=5", f"small={small}"))
    one.attempt(answer=41)
    trials = one.run("trial", "-m", "Sweep", "--each", *(tmp_path / name for name in "abc"))
    assert [trial["status"] for trial in trials] == ["regressed", "improved", "regressed"]
    assert branch(team) == [0, 1, 3, 6]


def test_trials_at_once_queue_for_the_card_and_none_is_lost(team, tmp_path):
    gate, agents = tmp_path / "gate", [Agent(team, number) for number in range(1, 5)]
    agents[0].change(answer=f"42; [ $0 = check.sh ] && until [ -e '{gate}' ]; do sleep .1; done")
    edits = {"small": 5}, {"large": 50}, {"small": 20}
    running = [agents[0].spawn("trial", "-m", "Slow to validate", "--json")]
    wait_until(lambda: team.run("status")["agents"][0]["doing"] == "validating")
    for number in (4, 2, 3):
        agents[number - 1].change(**edits[number - 2])
        running.append(agents[number - 1].spawn("trial", "-m", "Queued", "--json"))
        wait_until(lambda: number in team.run("status")["queue"])  # noqa: B023
    assert "queue, by agent: 4, 2, 3" in team.text("status")
    gate.touch()
    trials = [json.loads(process.communicate()[0]) for process in running]
    assert all(trial["seconds"]["queue"] > 0.1 for trial in trials[1:])
    dates = [(team.root / f"experiments/t/trials/{t['trial']:04}/samples.json") for t in trials]
    assert dates == sorted(dates, key=lambda path: path.stat().st_mtime_ns)
    assert values(team) == ["small=5", "large=50"] and len(branch(team)) == 3
    assert [trial["trial"] for trial in team.run("log")] == [*range(6)]


def test_an_edit_and_a_killed_trial_are_saved(team):
    one = Agent(team, 1)
    one.change(answer="42; sleep 60")
    process = one.spawn("trial", "-m", "Cut off")
    wait_until(lambda: team.run("status")["agents"][0]["doing"] == "validating")
    process.kill()
    process.communicate()
    Agent(team, 2).attempt(small=5)
    ended = team.run("brief", 1, "--end", "Killed.")
    assert (ended["trials"], ended["saved"]) == ([2], 2)
    assert "sleep 60" in team.run("show", 2)["diff"] and one.dirty() == []


def test_agents_spread_over_the_cards_of_one_kind_unless_one_was_named(card, tmp_path):
    uuids = [f"GPU-{letter * 4}-{tmp_path.name}" for letter in "ab"]
    card.write({"cards": json.dumps([{"uuid": uuid} for uuid in uuids])})
    for folder, flags, expected in ("any", [], uuids), ("one", ["--gpu", "1"], uuids[1:] * 2):
        team = toy_in(tmp_path / folder)
        team.commit({"check.sh": f'echo "$CUDA_VISIBLE_DEVICES"\n{team.read("check.sh")}'})
        team.start(*flags)
        trials = [Agent(team, number).attempt(answer=number) for number in (1, 2)]
        assert [trial["environment"]["uuid"] for trial in trials] == expected
        assert [team.read(trial["log"]).split()[0] for trial in trials] == expected


def test_a_worktree_that_is_moved_to_the_head_midway_gets_nothing_kept(team, tmp_path):
    one, two = Agent(team, 1), Agent(team, 2)
    head = one.attempt(small=2)["commit"]
    move = f"git -C '{two.root}' checkout -q --detach {head}"
    (tmp_path / "a").write_text(f"{APART}[ $0 != check.sh ] || {move}\n")
    (tmp_path / "b").write_text(APART.replace("small=10", "small=5"))
    trials = two.run("trial", "-m", "Sweep", "--each", tmp_path / "a", tmp_path / "b")
    assert trials[1]["status"] == "rejected" and branch(team) == [0, 1]


def test_a_version_that_the_head_has_taken_in_is_not_dealt_out(team):
    one = Agent(team, 1)
    one.attempt(small=5, answer="42; large=${large}0")
    one.attempt(small=5, answer="42; large=${large}0", large=5)
    assert branch(team) == [0, 2] and Agent(team, 2).dealt["stage"] != "combine"


def test_an_agent_may_restore_one_version_on_top_of_another(team):
    one = Agent(team, 1)
    for edit in {"small": 11}, {"large": 110}, {"small": 12}:
        one.attempt(**edit)
    one.run("restore", 1)
    one.run("restore", 2)
    assert "would overwrite" in one.refusal("restore", 3)
    assert values(one) == ["small=11", "large=110"]


def test_agents_who_all_find_no_slots_make_them_once(team):
    team.write({f"data/{number}": "An untracked file.\n" for number in range(300)})
    team.run("finish")
    team.run("start", "--tag", "u", "--unchecked")
    shutil.rmtree(team.root / "experiments/u/.slots")
    trees = [Project(Path(team.run("brief", number)["worktree"])) for number in (1, 2, 3)]
    for number, tree in enumerate(trees):
        tree.write({"kernel.sh": f"{APART}small=2{number}\n"})
    running = [tree.spawn("trial", "-m", "At once", "--json") for tree in trees]
    assert [json.loads(each.communicate()[0]).get("status") for each in running] == [
        "regressed"
    ] * 3
