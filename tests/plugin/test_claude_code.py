"""The plugin in the real Claude Code, with a script in place of the model.

    npm install --prefix /tmp/claude @anthropic-ai/claude-code
    AUTOCUDA_TEST_CLAUDE=/tmp/claude/node_modules/.bin/claude tests/run tests/plugin

The client gets a cleared environment, a fresh HOME and a dummy key.
"""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from plugin.examples import assert_carries_examples
from plugin.servers import GitHost, ScriptedApi, serving
from support import KERNEL, LAYOUT, TOY, Project, copy_checkout

CLAUDE = os.environ.get("AUTOCUDA_TEST_CLAUDE")
SWITCHES = [
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
]

pytestmark = [
    pytest.mark.skipif(not CLAUDE, reason="needs AUTOCUDA_TEST_CLAUDE, the path of a Claude Code"),
    pytest.mark.xdist_group("claude"),
]


@dataclass
class Conversation:
    commands: list  # the slash commands on offer
    prompt: str  # what the model was first told
    outputs: list  # one for each scripted call
    denied: list  # the calls that would have needed the user's approval


class Client:
    def __init__(self, home, api):
        self.home, self.api = home, api
        # The launcher's python3 is this one, and the only `autocuda` is the plugin's.
        (home / "bin").mkdir()
        (home / "bin" / "python3").symlink_to(Path(sys.executable).resolve())
        path = os.environ["PATH"].split(os.pathsep)
        folders = [folder for folder in path if not Path(folder, "autocuda").exists()]
        self.paths = {
            "PATH": os.pathsep.join([str(home / "bin"), *folders]),
            "XDG_CACHE_HOME": str(home / ".cache"),
        }

    def run(self, *arguments, cwd=None):
        variables = {
            **self.paths,
            **dict.fromkeys(SWITCHES, "1"),
            **dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "ANTHROPIC_BASE_URL"], self.api.url),
            "NO_PROXY": "127.0.0.1",
            "HOME": str(self.home),
            "ANTHROPIC_API_KEY": "dummy",
        }
        done = subprocess.run(
            [Path(CLAUDE).absolute(), *arguments],
            cwd=cwd or self.home,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def converse(self, project, prompt, *script):
        self.api.script, self.api.requests = list(script), []
        options = ["--permission-mode", "dontAsk", "--output-format", "stream-json", "--verbose"]
        output = self.run("-p", prompt, *options, cwd=project.root)
        events = [json.loads(line) for line in output.splitlines()]
        opening = next(event for event in events if event.get("subtype") == "init")
        results = [
            block
            for event in events
            if event["type"] == "user"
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
            commands=opening["slash_commands"],
            prompt="\n".join(map(text_of, self.api.requests[0]["messages"])),
            outputs=list(map(text_of, results)),
            denied=[
                call
                for call, result in zip(script, results, strict=True)
                if result["tool_use_id"] in denied_ids
            ],
        )


def text_of(message):
    content = message["content"]
    return content if isinstance(content, str) else "\n".join(b.get("text", "") for b in content)


def bash(command):
    return "Bash", {"command": command}


def read(path):
    return "Read", {"file_path": str(path)}


def write(path, text):
    return "Write", {"file_path": str(path), "content": text}


def edit(path, old, new):
    return "Edit", {"file_path": str(path), "old_string": old, "new_string": new}


def body_of(plugin, skill):
    return (plugin / "skills" / skill / "SKILL.md").read_text().split("---\n", 2)[2].strip()


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return copy_checkout(tmp_path_factory.mktemp("host") / "autocuda.git").root


@pytest.fixture(scope="module")
def claude(tmp_path_factory):
    with serving(ScriptedApi, script=[], requests=[]) as api:
        yield Client(tmp_path_factory.mktemp("home"), api)


@pytest.fixture(scope="module")
def plugin(claude, checkout):
    """Installed from git, since only then does the client run it from its cache."""
    with serving(GitHost, folder=checkout.parent) as host:
        claude.run("plugin", "marketplace", "add", f"{host.url}/{checkout.name}")
        claude.run("plugin", "install", "autocuda@autocuda")
    [cached] = claude.home.glob(".claude/plugins/cache/autocuda/autocuda/*")
    # The launcher's first call needs pip's index, which the client cannot reach.
    launcher = cached / "bin" / "autocuda"
    subprocess.run([launcher, "--version"], env=os.environ | claude.paths, check=True)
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
        bash("autocuda start --benchmark toy --axis state=1"),
        read(kernel),
        edit(kernel, "small=10", "small=5"),
        *forbidden,
        bash("autocuda trial -m 'Halve the small case'"),
        write(toy.root / "sweep" / "a.sh", KERNEL.replace("small=10", "small=8")),
        write(toy.root / "sweep" / "b.sh", KERNEL.replace("small=10", "small=2")),
        bash("cd sweep"),
        bash("autocuda trial -m Sweep --each a.sh b.sh"),
        read(kernel),
        edit(kernel, "small=2", "small=9"),
        bash("autocuda trial -m 'A loser'"),
        bash("autocuda note 'Smaller is faster (so far); try 1'"),
        bash("autocuda status --wait"),
        bash("autocuda finish"),
    )
    assert body_of(plugin, "optimize") in talk.prompt
    assert "benchmark=toy state=1" in talk.prompt
    assert talk.denied == forbidden
    assert "git merge experiment/" in talk.outputs[-1]
    assert toy.git("log", "-2", "--format=%s") == "Sweep (b.sh)\nHalve the small case"
    assert toy.read("kernel.sh") == KERNEL.replace("small=10", "small=2")
