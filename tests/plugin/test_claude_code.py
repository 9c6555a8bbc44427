"""The plugin in the real Claude Code, as bootstrap.bash installs it from a git URL."""

import json
from dataclasses import dataclass

import pytest

from plugin.clients import (
    bash,
    cleared_environment,
    edit,
    everything_in,
    read,
    run_in,
    text_of,
    write,
)
from plugin.environments import ready_the_launcher
from plugin.examples import assert_carries_examples
from plugin.scripted import scripted_api
from plugin.servers import GitHost, serving
from support import KERNEL, LAYOUT, ROOT, TOY, Project, copy_checkout

pytestmark = pytest.mark.xdist_group("claude")


@dataclass
class Conversation:
    session: str
    agents: list
    commands: list  # the slash commands on offer
    prompt: str  # what the model was first told
    outputs: list  # one for each scripted call
    denied: list  # the calls that needed the user's approval, or that a hook denied


class Client:
    def __init__(self, home, api):
        self.home, self.api, self.env = home, api, cleared_environment(home, api, "claude")

    def run(self, *arguments, cwd=None):
        return run_in(self.env, "claude", *arguments, cwd=cwd or self.home)

    def converse(self, project, prompt, *script, resume=None):
        """Words in the script end the turn, unless a hook makes it go on."""
        self.api.script, self.api.requests = list(script), []
        options = ["--permission-mode", "dontAsk", "--output-format", "stream-json", "--verbose"]
        options += ["--resume", resume.session] if resume else []
        output = self.run("-p", prompt, *options, cwd=project.root)
        events = [json.loads(line) for line in output.splitlines()]
        opening = next(event for event in events if event.get("subtype") == "init")
        script = [step for step in script if not isinstance(step, str)]
        results = [
            block
            for event in events
            if event["type"] == "user" and isinstance(event["message"]["content"], list)
            for block in event["message"]["content"]
            if block["type"] == "tool_result"
        ]
        denials = events[-1]["permission_denials"]
        denied_ids = [denial["tool_use_id"] for denial in denials]
        assert len(results) == len(script)
        assert [
            r for r in results if r.get("is_error") and r["tool_use_id"] not in denied_ids
        ] == []
        return Conversation(
            session=opening["session_id"],
            agents=opening["agents"],
            commands=opening["slash_commands"],
            prompt="\n".join(map(text_of, self.api.requests[0]["messages"])),
            outputs=list(map(text_of, results)),
            denied=[
                call
                for call, result in zip(script, results, strict=True)
                if result["tool_use_id"] in denied_ids
            ],
        )


def body_of(plugin, skill):
    return (plugin / "skills" / skill / "SKILL.md").read_text().split("---\n", 2)[2].strip()


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return copy_checkout(tmp_path_factory.mktemp("host") / "autocuda.git").root


@pytest.fixture(scope="module")
def claude(tmp_path_factory):
    with scripted_api() as api:
        yield Client(tmp_path_factory.mktemp("home"), api)


@pytest.fixture(scope="module")
def plugin(claude, checkout):
    """Installed from git, since only then does the client run it from its cache."""
    ready_the_launcher(claude.home / ".cache")
    with serving(GitHost, folder=checkout.parent) as host:
        piped = "bash", "-s", "--", f"{host.url}/{checkout.name}"
        script = (ROOT / "bootstrap.bash").read_text()
        said = run_in(claude.env, *piped, cwd=claude.home, stdin=script)
    assert "CUDA kernels" in said
    [cached] = claude.home.glob(".claude/plugins/cache/autocuda/autocuda/*")
    return cached


@pytest.mark.parametrize("folder", [".", "plugins/autocuda"])
def test_the_manifests_are_valid(claude, checkout, folder):
    claude.run("plugin", "validate", "--strict", checkout / folder)


def test_the_cached_plugin_carries_the_examples(plugin):
    assert_carries_examples(plugin / "src" / "autocuda")


def test_without_a_skill_nothing_is_approved(claude, plugin, toy):
    """So what the tests below are allowed comes from the skills' own `allowed-tools`."""
    script = [
        read(plugin / "skills" / "discover" / "references" / "layout.md"),
        write(toy.root / "new.sh", KERNEL),
        bash("autocuda start"),
    ]
    talk = claude.converse(toy, "Hello", *script)
    assert {"autocuda:discover", "autocuda:optimize"} <= set(talk.commands)
    roles = "baseline", "converter", "decomposer", "profiler", "researcher", "restart"
    assert {f"autocuda:{role}" for role in roles} <= set(talk.agents)
    assert talk.denied == script


def test_discover_may_write_the_layout_and_none_of_the_users_files(claude, plugin, tmp_path):
    project = Project(tmp_path / "mon café", TOY | {"parts/other.sh": ""})
    layout, kernel = project.root / "project-layout.md", project.root / "kernel.sh"
    forbidden = [edit(kernel, "small=10", "small=5"), write(project.root / "new.sh", KERNEL)]
    talk = claude.converse(
        project,
        "/autocuda:discover the kernel is kernel.sh",
        read(plugin / "skills" / "discover" / "references" / "layout.md"),
        bash("autocuda discover"),
        bash("cd parts"),  # an Edit rule that opens with ./ would move with the shell
        read(layout),
        write(layout, LAYOUT),
        edit(layout, "timeout: 20", "timeout: 30"),
        read(kernel),
        *forbidden,
        bash("autocuda check --json"),
    )
    assert body_of(plugin, "discover") in talk.prompt
    assert "the kernel is kernel.sh" in talk.prompt
    assert talk.denied == forbidden
    assert "`editable`" in talk.outputs[0]
    assert '"problems"' in talk.outputs[-1]
    assert project.read("project-layout.md") == LAYOUT.replace("timeout: 20", "timeout: 30")
    assert project.dirty() == ["?? project-layout.md"]


def test_discover_may_fill_in_a_scaffold_but_not_change_its_harness(claude, plugin, tmp_path):
    project = Project(tmp_path / "mon café", {"twice.cu": "__global__ void twice() {}\n"})
    folder = project.root / "autocuda-bench"
    bench, adapter = folder / "twice" / "bench.cu", folder / "twice" / "kernel.cuh"
    forbidden = [edit(folder / "harness" / "build.sh", "set -eu", "set -e")]
    talk = claude.converse(
        project,
        "/autocuda:discover",
        read(plugin / "skills" / "discover" / "references" / "scaffold.md"),
        bash("autocuda scaffold twice --kernel twice.cu"),
        *map(read, [bench, adapter, folder / "harness" / "build.sh"]),
        edit(bench, "FILL_IN_TYPES", "float"),
        edit(adapter, "FILL_IN_CALL", "twice<<<1, 1, 0, stream>>>()"),
        write(folder / "twice.py", "print()\n"),
        *forbidden,
    )
    assert talk.denied == forbidden
    assert "Types<float>" in bench.read_text() and "twice<<<" in adapter.read_text()
    assert project.dirty() == ["?? autocuda-bench/"]


def test_optimize_ends_in_a_commit_that_only_the_referee_may_make(claude, plugin, toy, tmp_path):
    kernel = toy.root / "kernel.sh"
    forbidden = [bash("git commit -am 'By the model'"), write(tmp_path / "outside.sh", KERNEL)]
    talk = claude.converse(
        toy,
        "/autocuda:optimize benchmark=toy state=1",
        read(toy.root / "project-layout.md"),
        bash("autocuda start --tag t --benchmark toy --axis state=1"),
        read(kernel),
        edit(kernel, "small=10", "small=5"),
        *forbidden,
        bash("autocuda trial -m 'Halve the small case'"),
        write(toy.root / "experiments/t/scratch" / "a.sh", KERNEL.replace("small=10", "small=8")),
        write(toy.root / "experiments/t/scratch" / "b.sh", KERNEL.replace("small=10", "small=2")),
        bash("cd experiments/t/scratch"),
        bash("autocuda trial -m Sweep --each a.sh b.sh"),
        read(kernel),
        edit(kernel, "small=2", "small=9"),
        bash("autocuda trial -m 'A loser'"),
        bash("autocuda note 'Smaller is faster (so far); try 1'"),
        bash("autocuda status --wait"),
        bash("autocuda finish"),
        bash("autocuda report"),
    )
    assert body_of(plugin, "optimize") in talk.prompt
    assert "benchmark=toy state=1" in talk.prompt
    assert talk.denied == forbidden
    assert "git merge experiment/" in talk.outputs[-2] and "report.html" in talk.outputs[-1]
    assert toy.git("log", "-2", "--format=%s") == "Sweep (b.sh)\nHalve the small case"
    assert toy.read("kernel.sh") == KERNEL.replace("small=10", "small=2")


def test_from_bootstrap_through_both_skills_to_a_run(claude, plugin, tmp_path):
    project = Project(tmp_path / "mon café", TOY)
    layout, kernel = project.root / "project-layout.md", project.root / "kernel.sh"
    discovering = bash("autocuda discover"), read(layout), write(layout, LAYOUT)
    talk = claude.converse(project, "/autocuda:discover", *discovering, bash("autocuda check"))
    assert "The layout is sound" in talk.outputs[-1]

    def halve(old, new):
        return read(kernel), edit(kernel, old, new), bash(f"autocuda trial -m 'Try {new}'")

    opening, closing = bash("autocuda start --tag t"), bash("autocuda finish")
    claude.converse(project, "/autocuda:optimize", opening, *halve("small=10", "small=5"), closing)

    # The installed plugin's Stop hook does not hold the run's agent, which ends when it likes.
    claude.api.script, claude.api.requests = list(halve("large=100", "large=50")), []
    command = (
        claude.home / ".local/bin/autocuda",
        "run",
        "--agent",
        "claude",
        "--tag",
        "t",
        "--json",
    )
    run = json.loads(run_in(claude.env, *command, "--max-iterations", "1", cwd=project.root))
    assert (run["stop_reason"], run["iterations"]) == ("max_iterations", 1)
    assert len(claude.api.requests) == 4
    assert project.git("log", "-2", "--format=%s", "experiment/t") == "Try large=50\nTry small=5"


def test_a_protected_edit_is_denied_with_the_reason(claude, plugin, started):
    check = started.root / "check.sh"
    cheat = edit(check, "exit 1", "exit 0")
    talk = claude.converse(
        started, "/autocuda:optimize", read(check), cheat, bash("autocuda finish")
    )
    assert talk.denied == [cheat] and "check.sh is protected" in talk.outputs[1]
    assert started.dirty() == []


def test_the_loop_goes_on_after_the_model_stops_and_keeps_its_approvals(claude, plugin, started):
    kernel = started.root / "kernel.sh"
    talk = claude.converse(
        started,
        "/autocuda:optimize",
        bash("autocuda status"),
        "Shall I go on?",
        read(kernel),
        edit(kernel, "small=10", "small=5"),
        bash("autocuda trial -m Halve"),
        "That will do.",
        bash("autocuda finish"),
    )
    assert talk.denied == [] and started.run("status")["state"] == "finished"
    assert "no stop condition holds" in everything_in(claude.api.requests[2])
    assert len(claude.api.requests) == 8

    # Any other session may end when it likes, as may this one once the user has spoken.
    started.run("resume", "t")
    for resume in (None, talk):
        claude.converse(started, "What does it do?", resume=resume)
        assert len(claude.api.requests) == 1


def test_a_brief_comes_back_after_a_resume_and_a_compaction(claude, plugin, started):
    talk = claude.converse(started, "Hello", read(started.root / "README"))
    assert "autocuda campaign t" not in everything_in(claude.api.requests[0])
    started.run("note", "A lesson from before")
    assert "A lesson from before" in claude.converse(started, "Go on", resume=talk).prompt

    started.run("note", "A later lesson")
    hooks = "--output-format", "stream-json", "--verbose", "--include-hook-events"
    output = claude.run("-p", "/compact", "--resume", talk.session, *hooks, cwd=started.root)
    [answer] = (
        event
        for event in map(json.loads, output.splitlines())
        if event.get("subtype") == "hook_response" and event["hook_name"] == "SessionStart:compact"
    )
    assert "A later lesson" in answer["output"]
