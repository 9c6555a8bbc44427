"""The plugin's hooks, fed the events that Claude Code sends. test_claude_code.py has the client."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benches.paired_project import paired_project
from support import KERNEL, LAYOUT, PLUGIN

OPTIMIZE = {"prompt": "/autocuda:optimize T=F16"}
DEAL = {"prompt": "/autocuda:optimize agents=2 T=F16"}
WAIT = {"tool_name": "Bash", "tool_input": {"command": "autocuda brief --wait --agents 2"}}


@pytest.fixture
def fire(tmp_path):
    """The real gate, beside a launcher that notes each call and needs no set-up."""
    plugin = tmp_path / "my plugin"
    shutil.copytree(PLUGIN / "hooks", plugin / "hooks")
    (plugin / "bin").mkdir()
    launcher = f"open({str(tmp_path / 'launched')!r}, 'w'); from autocuda.cli import main; main()"
    (plugin / "bin" / "autocuda").write_text(launcher)
    hooks = json.loads((plugin / "hooks" / "hooks.json").read_text())["hooks"]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    places = {"CLAUDE_PLUGIN_ROOT": str(plugin), "CLAUDE_PLUGIN_DATA": str(tmp_path / "data")}

    def fire(name, folder, session="one", code=0, **event):
        event |= {"hook_event_name": name, "cwd": str(folder), "session_id": session}
        done = subprocess.run(
            hooks[name][0]["hooks"][0]["command"],
            shell=True,
            env=os.environ | places | {"PATH": path},
            input=json.dumps(event),
            capture_output=True,
            text=True,
        )
        assert (done.returncode, "Traceback" in done.stderr) == (code, False), done.stderr
        answer = json.loads(done.stdout or "{}")
        details = answer.get("hookSpecificOutput", {})
        return answer.get("reason") or details.get("permissionDecisionReason") or details

    return fire


def writing(path, text=""):
    return {"tool_name": "Write", "tool_input": {"file_path": str(path), "content": text}}


def test_outside_a_campaign_nothing_is_even_started(fire, toy, tmp_path):
    toy.git("switch", "-q", "-c", "experiment/mine")  # the user's own branch of that name
    for folder in (toy.root, tmp_path):
        assert not fire("PreToolUse", folder, **writing(folder / "check.sh"))
        assert not fire("SessionStart", folder, source="resume")
        assert not fire("UserPromptSubmit", folder, prompt="Hello")
        assert not (tmp_path / "data").exists()
    assert not fire("UserPromptSubmit", toy.root, **OPTIMIZE)
    assert not fire("Stop", toy.root)
    assert not (tmp_path / "launched").exists()


def test_starting_unchecked_is_left_to_the_user(fire, toy):
    def objection(command):
        return fire("PreToolUse", toy.root, **running(command))

    assert "the user's choice" in objection("autocuda start --unchecked")
    assert "the user's choice" in objection("autocuda -C . start --unchecked")
    fire("UserPromptSubmit", toy.root, **OPTIMIZE)
    assert "the user's choice" in objection("bin/autocuda  start --tag t '--unchecked'")
    assert not objection("autocuda start --tag t")


def test_protected_files_are_guarded_until_the_campaign_is_finished(fire, started, tmp_path):
    root = started.root
    (tmp_path / "link").symlink_to(root)
    protected = ["check.sh", "project-layout.md", "parts/../bench.sh", "experiments/t/ledger.jsonl"]
    for path in (*(root / name for name in protected), tmp_path / "link" / "check.sh"):
        assert "is protected" in fire("PreToolUse", tmp_path, **writing(path)), path
    for path in ("kernel.sh", "parts/a/b.sh", "experiments/t/scratch/v.sh", tmp_path / "other"):
        assert not fire("PreToolUse", root, **writing(path)), path
    started.run("finish")
    assert not fire("PreToolUse", root, **writing("check.sh"))
    assert not fire("SessionStart", root, source="compact")


def test_so_is_the_text_around_a_region(fire, toy):
    toy.commit({"kernel.sh": f"# begin\n{KERNEL}# end\nkept=1\n"})
    region = "{file: kernel.sh, after: '# begin', before: '# end'}"
    toy.write({"project-layout.md": LAYOUT.replace("[kernel.sh,", f"[{region},")})
    toy.start()

    def editing(old):
        call = {"file_path": "kernel.sh", "old_string": old, "new_string": "x=2"}
        return fire("PreToolUse", toy.root, tool_name="Edit", tool_input=call)

    assert not editing("small=10")
    brief = fire("SessionStart", toy.root, source="compact")["additionalContext"]
    assert "Editable: the layout's regions of kernel.sh, parts/**." in brief
    assert "outside its editable regions, near line 6" in editing("kept=1")
    assert "marker" in fire("PreToolUse", toy.root, **writing("kernel.sh", KERNEL))


def test_only_the_session_that_loops_is_held_and_only_until_the_user_speaks(fire, started):
    skill = {"tool_name": "Skill", "tool_input": {"skill": "autocuda:optimize"}}
    assert not fire("PreToolUse", started.root, **skill)
    assert "Go on" in fire("Stop", started.root)
    assert not fire("Stop", started.root, session="another")
    fire("UserPromptSubmit", started.root, prompt="<task-notification>done</task-notification>")
    assert "Go on" in fire("Stop", started.root)
    fire("UserPromptSubmit", started.root, prompt="Stop now")
    assert not fire("Stop", started.root)


def test_autocuda_stop_ends_the_loop(fire, started):
    trial = {"tool_name": "Bash", "tool_input": {"command": "autocuda trial -m More"}}
    assert started.run("stop")["stop_reason"] is None  # before the loop, so it does not count
    fire("UserPromptSubmit", started.root, **OPTIMIZE)
    assert not fire("PreToolUse", started.root, **trial)
    started.run("stop")
    assert "autocuda stop" in fire("PreToolUse", started.root, **trial)
    assert not fire("Stop", started.root)


def test_an_agent_that_makes_no_trial_is_let_go(fire, started):
    fire("UserPromptSubmit", started.root, **OPTIMIZE)
    assert [bool(fire("Stop", started.root)) for _ in range(4)] == [True, True, True, False]


def test_ten_ideas_in_a_row_with_no_gain_end_it(fire, started):
    loser = started.trial("small=20")

    def lose(*messages):
        first = started.run("status")["trials"] + 1
        with (started.root / "experiments/t/ledger.jsonl").open("a") as ledger:
            for number, message in enumerate(messages, first):
                print(json.dumps(loser | {"trial": number, "message": message}), file=ledger)

    lose(*"before the loop began")
    fire("UserPromptSubmit", started.root, **OPTIMIZE)
    lose(*(f"A sweep ({size}.sh)" for size in range(12)), *"12345678")
    assert fire("Stop", started.root)
    lose("The tenth")
    assert not fire("Stop", started.root)


def test_so_does_the_hardwares_limit(fire, tmp_path, monkeypatch):
    project = paired_project(tmp_path, monkeypatch, '{"seconds": [1.01, 1]}')
    project.start()
    fire("UserPromptSubmit", project.root, **OPTIMIZE)
    assert not fire("Stop", project.root)


def running(command):
    return {"tool_name": "Bash", "tool_input": {"command": command}}


def test_a_subagents_worktree_is_guarded_as_the_checkout_is(fire, toy):
    toy.commit({"kernel.sh": f"# begin\n{KERNEL}# end\n"})
    region = "{file: kernel.sh, after: '# begin', before: '# end'}"
    toy.write({"project-layout.md": LAYOUT.replace("[kernel.sh,", f"[{region},")})
    toy.start()
    fire("UserPromptSubmit", toy.root, **DEAL)
    worktree = Path(toy.run("brief", 1)["worktree"])
    faster = toy.read("kernel.sh").replace("small=10", "small=5")

    def objection(path, text=faster):
        return fire("PreToolUse", toy.root, agent_id="a", **writing(worktree / path, text))

    assert not objection("kernel.sh") and not objection("../scratch/plan.md")
    assert "outside its editable regions" in objection("kernel.sh", f"{faster}more=1\n")
    assert "is protected" in objection("check.sh") and "Edit only in" in objection("../step.json")
    assert "only the worktree" in objection(toy.root / "kernel.sh")


def test_a_session_that_deals_is_reminded_of_that_and_held_while_it_waits(fire, started):
    skill = {"tool_name": "Skill", "tool_input": {"skill": "autocuda:optimize", "args": "agents=3"}}
    fire("PreToolUse", started.root, **skill)
    brief = fire("SessionStart", started.root, source="compact")["additionalContext"]
    assert "brief --wait --agents 3" in brief and "one edit" not in brief
    brief = fire("SessionStart", started.root, source="compact", agent_id="a")["additionalContext"]
    assert "your own worktree" in brief and "--wait" not in brief
    assert all("brief --wait --agents 3" in fire("Stop", started.root) for _ in range(3))
    assert not fire("PreToolUse", started.root, **WAIT)
    assert [bool(fire("Stop", started.root)) for _ in range(4)] == [True, True, True, False]


def test_a_stall_of_its_own_iterations_winds_the_dealing_up(fire, started):
    started.run("brief", 1)
    fruitless = started.run("brief", 1, "--end", "Nothing")

    def lose(iterations):
        with (started.root / "experiments/t/ledger.jsonl").open("a") as ledger:
            ledger.write(f"{json.dumps(fruitless)}\n" * iterations)

    lose(20)
    fire("UserPromptSubmit", started.root, **DEAL)
    lose(15)
    assert not fire("PreToolUse", started.root, **WAIT)
    lose(1)
    assert "16 iterations in a row" in fire("PreToolUse", started.root, **WAIT)
    assert not fire("PreToolUse", started.root, **running("autocuda brief --wait"))
    assert "autocuda finish" in fire("Stop", started.root)


def test_only_the_session_may_finish_and_autocuda_stop_reaches_its_subagents(fire, started):
    def objection(command):
        return fire("PreToolUse", started.root, agent_id="a", **running(command))

    fire("UserPromptSubmit", started.root, **DEAL)
    assert "leave that to the session" in objection("autocuda -C 'a b' finish")
    started.run("stop")
    assert "autocuda stop" in fire("PreToolUse", started.root, **WAIT)
    assert not fire("Stop", started.root)
    assert "autocuda stop" in objection("autocuda -C 'a b' trial -m More")
    assert not objection("autocuda -C 'a b' note 'One more trial would do it'")


def test_a_damaged_campaign_blocks_nothing(fire, started):
    (started.root / "experiments/t/ledger.jsonl").write_text("nonsense\n")
    assert not fire("PreToolUse", started.root, code=1, **writing("check.sh"))
    assert not fire("UserPromptSubmit", started.root, code=1, **OPTIMIZE)
