"""`run --agents`: several clients at once. Each test sets the order of events itself."""

import json
import re
from contextlib import suppress
from pathlib import Path

import pytest

from plugin import clients
from plugin.scripted import Fault
from support import wait_until

APART = "small=10\n#\n#\n#\nlarge=100\n#\n#\n#\nanswer=42\n"  # so that git can merge two edits
LIMIT = Fault(429, "rate_limit_error", "Slow down", {"retry-after": "3000"})


@pytest.fixture
def team(toy, hire):
    toy.commit({"kernel.sh": APART})
    toy.start()
    return hire("claude", toy)


def begin(team, names, *flags):
    """Returns the run and its agents, once each has asked its model what to do."""
    members = team.members(*names)
    running = team.project.spawn("run", "--json", "--agents", len(names), *flags)
    for member in members:
        member.request()
    return running, *members


def result_of(process):
    out, errors = process.communicate(timeout=120)
    assert process.returncode == 0, out + errors
    return json.loads(out)


def at_work(team):
    return {each["agent_number"]: each for each in team.project.run("status")["agents"]}


def is_waiting(team):
    with suppress(FileNotFoundError):
        return json.loads(team.project.read("experiments/t/step.json"))["event"] == "wait"
    return False


def parts_of_the_cost(team):
    commands = set()  # a client's fork has the same for a moment
    for pid in team.processes():
        with suppress(OSError):
            commands.add(Path(f"/proc/{pid}/cmdline").read_text())
    return [*map(float, re.findall(r"--max-budget-usd=([\d.]+)", "".join(commands)))]


def kept(team):
    """The branch must be just these trials, each judged against the one before it."""
    trials = [trial for trial in team.records("trial") if trial["commit"]][1:]
    commits = team.project.git("rev-list", "--reverse", "--parents", "main..experiment/t")
    assert commits.splitlines()[1:] == [f"{each['commit']} {each['base']}" for each in trials]
    return [trial["trial"] for trial in trials]


def is_tidy(team):
    worktrees = team.project.git("worktree", "list").splitlines()
    left = [*team.project.root.glob("experiments/t/**/left-*")]
    return len(worktrees) == 1 and not left and not team.processes()


def stand_in(team, script):
    """In place of the client, where only the loop is on trial."""
    program = team.home / "bin" / "claude"
    program.unlink()
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)


def test_four_agents_through_a_conflict_a_combination_a_rate_limit_and_a_kill(team):
    project = team.project
    flags = "--max-cost", "8", "--retry-wait", "1h"
    running, one, two, three, four = begin(team, ["claude"] * 4, *flags)
    assert parts_of_the_cost(team) == [2, 2, 2, 2]

    assert "kept as" in one.do(*one.trial("small=10", "small=5"))
    assert "conflicts in kernel.sh" in two.do(*two.trial("small=10", "small=4"))
    two.play("I leave that to another.")
    brief = clients.everything_in(two.request())
    assert "Stage: combine" in brief and "conflicts in kernel.sh" in brief
    marks = "<<<<<<< ours\nsmall=5\n=======\nsmall=4\n>>>>>>> theirs"
    resolve = *two.edit(marks, "small=4"), two.shell("autocuda trial -m Combine")
    assert "kept as" in two.do(*resolve)
    assert (kept(team), team.records("trial")[3]["merges"]) == ([1, 3], 2)
    assert sum(parts_of_the_cost(team)) + team.records("iteration")[0]["cost"] < 8.001

    four.play(LIMIT)
    wait_until(lambda: is_waiting(team))
    one.play("Done for now.")
    wait_until(lambda: len(team.outcomes()) == 3)
    two.do(*two.edit("answer=42", "answer=42 # half done"))
    three.play(*three.trial("large=100", "large=50"))
    wait_until(lambda: at_work(team)[3]["doing"] == "held back by a rate limit")
    assert kept(team) == [1, 3, 5] and team.outcomes() == ["done", "limited", "done"]
    assert [*at_work(team)] == [2, 3] and [*team.api.unanswered] == [2]

    running.kill()
    running.communicate()
    wait_until(lambda: not team.processes() and not team.api.unanswered)
    ledger = project.read("experiments/t/ledger.jsonl")
    running = project.spawn("run", "--json", "--max-iterations", "5")
    assert "kept as" in one.do(*one.trial("large=50", "large=25"))
    assert [*at_work(team)] == [1]
    one.play("Done.")
    run = result_of(running)
    assert (run["stop_reason"], run["iterations"], run["kept"]) == ("max_iterations", 5, 4)
    assert run["finish"]["ok"] and kept(team) == [1, 3, 5, 7]
    cut_off = [(r["stage"], r["kept"], r["saved"]) for r in team.records("iteration")[3:5]]
    assert cut_off[0] == ("combine", 1, 6) and cut_off[1][1:] == (1, None)
    assert "half done" in project.run("show", 6)["diff"] and len(team.records("wait")) == 1
    assert project.read("experiments/t/ledger.jsonl").startswith(ledger)
    assert project.read("kernel.sh") == APART.replace("100", "25").replace("10", "4")
    assert is_tidy(team) and project.dirty() == []


def test_all_go_on_once_a_rate_limit_is_waited_out(team):
    running, one, two = begin(team, ["claude"] * 2, "--retry-wait", "4", "--max-iterations", "2")
    two.do(*two.edit("small=10", "small=5"))
    one.play(LIMIT)
    wait_until(lambda: is_waiting(team) or team.records("wait"))
    assert "kept as" in two.do(two.shell("autocuda trial -m Halve"))
    [wait] = team.records("wait")
    one.play("Done.")
    two.play("Done.")
    assert result_of(running)["iterations"] == 2
    assert team.outcomes() == ["limited", "done", "done"] and wait["seconds"] >= 4
    last = max(record["began"] for record in team.records("iteration"))
    assert last >= wait["began"] + 4e9


def test_stop_ends_them_all_and_lets_a_trial_get_its_verdict(team, tmp_path):
    project, begun, go = team.project, tmp_path / "begun", tmp_path / "go"
    running, one, two = begin(team, ["claude"] * 2)
    two.do(*two.edit("large=100", "large=70"))
    one.play(
        *one.trial("small=10", f"small=5; touch {begun}; until [ -e {go} ]; do sleep .05; done")
    )
    wait_until(begun.exists)
    stopping = project.spawn("stop", "--json")
    wait_until(team.outcomes)
    go.touch()
    run = result_of(running)
    assert run == result_of(stopping) and (run["stop_reason"], run["kept"]) == ("stopped", 1)
    assert team.outcomes() == ["interrupted"] * 2 and kept(team) == [2]
    assert "+large=70" in project.run("show", 1)["diff"] and is_tidy(team)


def test_a_mix_of_clients_each_confined_to_its_own_worktree(team):
    project = team.project
    (team.home / "bin" / "codex").symlink_to(clients.private_copy("codex"))
    mix = "--agent", "claude:claude-haiku-4-5", "--agent", "codex:gpt-5.5"
    running, one, two = begin(team, ["claude", "codex"], *mix, "--max-iterations", "2")
    assert [each.request()["model"] for each in (one, two)] == ["claude-haiku-4-5", "gpt-5.5"]

    for member, other in (one, two), (two, one):
        for place in other.tree, project.root:
            member.do(member.create(place / "parts/new.sh", "# not mine"))
            assert "your own worktree" in member.do(member.shell("autocuda trial -m No", place))
            assert not (place / "parts/new.sh").exists()
        member.do(member.shell("pwd", member.tree))
    assert len(team.records("trial")) == 1

    assert "kept as" in one.do(*one.trial("small=10", "small=5"))
    assert "change on trial 1" in two.do(*two.trial("large=100", "large=50"))
    one.play("Done.")
    two.play("Done.")
    run = result_of(running)
    assert kept(team) == [1, 3] and run["speedup"] == pytest.approx(2) and is_tidy(team)
    spent = {r["agent"]: (r["model"], r["cost"]) for r in team.records("iteration")}
    assert spent["codex"] == ("gpt-5.5", None) and spent["claude"][1] == pytest.approx(run["cost"])
    budget = team.records("run")[0]["budget"]
    assert budget["max_cost"] and budget["max_tokens"]


def test_detached_in_a_worktree_they_leave_the_checkout_alone(team):
    project, (one, two) = team.project, team.members("claude", "claude")
    one.play(*one.edit("small=10", "small=5"))
    run = project.run("run", "--agents", "2", "--worktree", "--detach")
    assert run["running"] and run["answered"] and project.git("branch", "--show-current") == "main"
    project.write({"kernel.sh": "mine\n"})
    two.do(*two.edit("large=100", "large=50"))
    assert "kept as" in one.do(one.shell("autocuda trial -m Small"))
    assert "change on trial 1" in two.do(two.shell("autocuda trial -m Large"))
    assert [*at_work(team)] == [1, 2]
    assert project.run("stop")["kept"] == 2 and kept(team) == [1, 3]
    wait_until(lambda: not team.processes())
    assert project.read("kernel.sh") == "mine\n" and is_tidy(team)


def test_an_iteration_inherits_no_file_from_the_last(team):
    """A conflict that adds a file is left undone twice, along with a stray file once."""
    project, adds = team.project, "small=4; : parts/new.sh"
    trees = [Path(project.run("brief", number)["worktree"]) for number in (1, 2)]
    (trees[1] / "parts").mkdir()
    (trees[1] / "parts/new.sh").write_text("# needed\n")
    (trees[1] / "stray").write_text("Not saved anywhere.")
    for tree, line in zip(trees, ["small=5", adds], strict=True):
        (tree / "kernel.sh").write_text(APART.replace("small=10", line))
        project.run("-C", tree, "trial", "-m", line)
    assert team.records("trial")[2]["files"] == ["kernel.sh", "parts/new.sh"]
    for _ in range(2):
        assert project.run("brief", 2)["stage"] == "combine"
        assert f"small=5\n=======\n{adds}" in (trees[1] / "kernel.sh").read_text()
    assert project.run("brief", 2)["stage"] != "combine"
    assert project.git("-C", trees[1], "status", "--porcelain") == ""
    assert [path.name for path in trees[1].parent.glob("left-*/*")] == ["stray"]


def test_iterations_and_cost_are_totals(team):
    stand_in(
        team,
        'for last; do :; done; part=${last#*=}\n[ -e "$HOME/greedy" ] || part=0.25\n'
        'echo \'{"type": "result", "is_error": false, "total_cost_usd": \'$part}',
    )
    run = team.run("--agents", "3", "--max-iterations", "4")
    assert (run["stop_reason"], run["iterations"], run["cost"]) == ("max_iterations", 4, 1)
    assert sorted(record["iteration"] for record in team.records("iteration")) == [1, 2, 3, 4]
    (team.home / "greedy").touch()
    run = team.run("--max-iterations", "none", "--max-cost", "7")
    assert (run["stop_reason"], run["cost"]) == ("max_cost", pytest.approx(7, abs=1e-4))


def test_time_is_the_clocks(team):
    stand_in(team, "exec sleep 600")
    run = team.run("--agents", "3", "--max-time", "2.5s")
    spans = [(r["began"] / 1e9, r["began"] / 1e9 + r["seconds"]) for r in team.records("iteration")]
    clock = max(end for _, end in spans) - min(began for began, _ in spans)
    assert run["stop_reason"] == "max_time" and is_tidy(team)
    assert 2.5 <= run["seconds"] < clock + 0.01
    assert team.run()["iterations"] == len(spans)


def test_the_flags_are_remembered(team):
    stand_in(team, """echo '{"type": "result", "is_error": false}'""")

    def after(*flags):
        team.project.run("run", "--max-iterations", len(team.outcomes()) + 1, *flags)
        options, last = team.records("run")[-1], team.records("iteration")[-1]
        stall = options["budget"]["max_stall"]
        return options["agents"], options["mix"], stall, last["model"], last.get("agent_number")

    mixed = 8, ["claude:a", "claude:b"], 32, "a", 1
    assert after("--agents", "8", "--model", "a", "--model", "b") == mixed == after()
    assert "--agents 2 or more" in team.project.refusal("run", "--agents", "1")
    assert after("--model", "c") == (8, [], 32, "c", 1)
    assert after("--agents", "none") == (None, [], 16, "c", None)


def test_bad_flags_start_nothing(claude):
    for flags, advice in [
        ("--agents 0", "--agents"),
        ("--agents 65", "64 at most"),
        ("--agents 2 --agent none", "no --agents"),
        ("--agents 2 --agent claude --agent gemini", "not one of"),
        ("--agent claude:a --agent claude:b", "--agents 2 or more"),
        ("--agents 2 --agent claude --agent codex --model a", "claude:MODEL"),
        ("--agents 2 --agent claude --agent codex", "`codex` is not on PATH"),
        ("--agents 2 --agent codex --max-cost 5", "--max-tokens"),
        ("--gpu 0 --gpu 1", "Give --agents too"),
    ]:
        assert advice in claude.project.refusal("run", *flags.split())
    assert claude.records("run") == []
