"""/autocuda:optimize agents=N: the command that the session waits with, and the real client."""

import json
import re
import threading

import pytest

from autocuda.campaign.campaign import Campaign
from autocuda.core.errors import Refusal
from autocuda.core.git import Repository
from autocuda.proposers.agent import vacancies
from autocuda.proposers.agent.stops import request_file, request_stop
from plugin.clients import bash, cleared_environment, edit, read, run_in, text_of, write
from plugin.environments import ready_the_launcher
from plugin.scripted import scripted_api
from support import PLUGIN

APART = "small=10\n#\n#\n#\nlarge=100\n#\n#\n#\nanswer=42\n"  # so that git can merge two edits
PROMPT = r"Run `(autocuda brief (\d) [^`]+)`, and follow the brief that it prints\."


def test_each_free_agent_is_offered_once_unless_its_subagent_never_comes(started, monkeypatch):
    whole = Campaign(Repository(started.root), "t")
    monkeypatch.setattr(vacancies, "LONGEST_WAIT", 0)
    first = started.run("brief", "--wait", "--agents", 2, "--goal", "F16 first")["prompts"]
    assert len(first) == 2 and "`autocuda brief 2 --agents 2 --goal 'F16 first'`" in first[1]
    started.run("brief", 1)
    assert vacancies.wait_for_vacancies(whole, 2) == []
    started.run("brief", 1, "--end", "Nothing")
    assert vacancies.wait_for_vacancies(whole, 2) == [1]
    monkeypatch.setattr(vacancies, "SECONDS_TO_ARRIVE", 0)
    assert vacancies.wait_for_vacancies(whole, 2) == [1, 2]
    assert "NUMBER" in started.refusal("brief")


def test_a_stop_ends_the_wait(started, monkeypatch):
    whole = Campaign(Repository(started.root), "t")
    assert vacancies.wait_for_vacancies(whole, 1) == [1]
    monkeypatch.setattr(vacancies.time, "sleep", lambda _: request_stop(request_file(whole), False))
    with pytest.raises(Refusal, match="autocuda stop"):
        vacancies.wait_for_vacancies(whole, 1)


class Cast:
    """A step that plays the session and its subagents. Each is a generator, sent each result."""

    forever = True

    def __init__(self, session, subagent):
        self._parts, self._subagent = {None: session}, subagent

    def __call__(self, request):
        found = re.search(PROMPT, text_of(request["messages"][0]))
        if (who := found and found[2]) not in self._parts:
            self._parts[who] = self._subagent(found[1], int(who))
        contents = (m["content"] for m in request["messages"] if isinstance(m["content"], list))
        results = [text_of(b) for each in contents for b in each if b["type"] == "tool_result"]
        try:
            return self._parts[who].send(results[-1] if results else None)
        except StopIteration:
            return "Done."


def test_two_subagents_work_at_once_and_both_gains_reach_the_branch(toy, tmp_path):
    toy.commit({"kernel.sh": APART})
    both_have_edited, heard = threading.Barrier(2, timeout=60), {}

    def session():
        yield bash("autocuda start --tag t")
        yield read(PLUGIN / "skills/optimize/references/agents.md")
        offer = yield bash("autocuda brief --wait --agents 2")
        for prompt in re.finditer(PROMPT, offer):
            yield "Agent", {"description": f"Agent {prompt[2]}", "prompt": prompt[0]}
        yield "I will wait for them."  # which would cost everyone the approvals, but for the hook
        yield bash("autocuda brief --wait --agents 2")
        yield bash("autocuda brief --wait")
        heard["finish"] = yield bash("autocuda finish")
        heard["report"] = yield bash("autocuda report")

    def subagent(command, number):
        yield bash(command)
        worktree = toy.root / f"experiments/t/agents/{number}/.worktree"
        old, new = [("small=10", "small=5"), ("large=100", "large=50")][number - 1]
        yield write(worktree.parent / "scratch/plan.md", new)
        heard[number] = yield write(worktree / "new-check.sh", "")
        yield read(worktree / "kernel.sh")
        yield edit(worktree / "kernel.sh", old, new)
        both_have_edited.wait()
        yield bash(f"autocuda -C '{worktree}' trial -m 'Try {new}'")
        yield bash(f"autocuda brief {number} --end 'Halved'")

    with scripted_api() as api:
        env = cleared_environment(tmp_path / "home", api, "claude")
        ready_the_launcher(tmp_path / "home" / ".cache")
        api.script = [Cast(session(), subagent)]
        options = "--plugin-dir", PLUGIN, "--permission-mode", "dontAsk", "--output-format", "json"
        said = run_in(env, "claude", "-p", "/autocuda:optimize agents=2", *options, cwd=toy.root)

    assert not json.loads(said)["is_error"] and not both_have_edited.broken
    assert "is protected" in heard[1] and "is protected" in heard[2]
    assert "git merge experiment/t" in heard["finish"] and "report.html" in heard["report"]
    assert toy.git("show", "experiment/t:kernel.sh").split()[::4][:2] == ["small=5", "large=50"]
    plans = toy.root.glob("experiments/t/iterations/*/plan.md")
    assert sorted(plan.read_text() for plan in plans) == ["large=50", "small=5"]
    assert not [*toy.root.glob("experiments/t/agents/*/.worktree")]
