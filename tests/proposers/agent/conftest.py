import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from plugin import clients
from plugin.scripted import scripted_api
from support import is_running, wait_until

_PASSED_ON = ("PYTHONPATH", "JOURNAL", "FAKE_GPU")


class Agent:
    """A real client under `autocuda run`, whose model is a script in that client's own tools."""

    def __init__(self, name, api, project, home):
        self.name, self.api, self.project, self.home = name, api, project, home
        self.tree = project.root
        project.env = clients.cleared_environment(home, api, name)
        project.env |= {k: v for k, v in os.environ.items() if k in _PASSED_ON}
        project.env["CLAUDE_CODE_MAX_RETRIES"] = "2"

    def shell(self, command, folder=None):
        if self.name == "claude":
            return clients.bash(f"cd '{folder}' && {command}" if folder else command)
        place = {"workdir": str(folder)} if folder else {}
        return "exec_command", {"cmd": command, "yield_time_ms": 300_000} | place

    def edit(self, old, new, path="kernel.sh"):
        """Replaces a whole line."""
        if self.name == "claude":
            return [clients.read(self.tree / path), clients.edit(self.tree / path, old, new)]
        return [_patch(f"*** Update File: {path}\n@@\n-{old}\n+{new}")]

    def create(self, path, line):
        if self.name == "claude":
            return clients.write(self.tree / path, f"{line}\n")
        return _patch(f"*** Add File: {path}\n+{line}")

    def trial(self, old, new, flags="", path="kernel.sh"):
        return [*self.edit(old, new, path), self.shell(f"autocuda trial {flags} -m 'Try {new}'")]

    def members(self, *names):
        return [Member(self, number, name) for number, name in enumerate(names, 1)]

    def play(self, *steps):
        self.api.script[:] = steps

    def run(self, *flags, code=0):
        return self.project.run("run", "--agent", self.name, *flags, code=code)

    def spawn(self, *flags):
        return self.project.spawn("run", "--agent", self.name, "--json", *flags)

    def request(self):
        return self.api.requests[-1]

    def outputs(self):
        """What the tool calls of the latest iteration returned."""
        request = self.request()
        if self.name == "codex":
            return [clients.text_of(item) for item in request["input"] if "output" in item]
        blocks = (
            b for m in request["messages"] if isinstance(m["content"], list) for b in m["content"]
        )
        return [clients.text_of(block) for block in blocks if block["type"] == "tool_result"]

    def records(self, event):
        lines = self.project.read("experiments/t/ledger.jsonl").splitlines()
        return [record for record in map(json.loads, lines) if record["event"] == event]

    def outcomes(self):
        return [record["outcome"] for record in self.records("iteration")]

    def paper(self, number, name):
        return self.project.read(f"experiments/t/iterations/{number:04}/{name}")

    def processes(self):
        """All that run with this agent's HOME."""
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.fsencode(f"HOME={self.home}") in (folder / "environ").read_bytes().split(
                    b"\0"
                ):
                    found.append(int(folder.name))
        return list(filter(is_running, found))


class Member(Agent):
    """One of several. Its model answers only when the test gives it a step."""

    def __init__(self, team, number, name):
        vars(self).update(vars(team), number=number, name=name)
        self.tree = team.project.root / f"experiments/t/agents/{number}/.worktree"
        self.script = self.api.scripts[number] = []

    def play(self, *steps):
        self.script.extend(steps)

    def request(self):
        """The one that follows its last step."""
        wait_until(lambda: not self.script and self.number in self.api.unanswered)
        return self.api.unanswered[self.number]

    def do(self, *steps):
        """Returns what the last of these tool calls returned."""
        self.play(*steps)
        return self.outputs()[-1]


def _patch(body):
    return "apply_patch", f"*** Begin Patch\n{body}\n*** End Patch\n"


@pytest.fixture
def hire(tmp_path):
    hired = []

    def hire(name, project):
        hired.append(Agent(name, api, project, tmp_path / "home"))
        return hired[-1]

    with scripted_api() as api:
        yield hire
        for pid in (pid for agent in hired for pid in agent.processes()):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


@pytest.fixture(params=["claude", "codex"])
def client(request):
    clients.private_copy(request.param)
    return request.param


@pytest.fixture
def agent(client, started, hire):
    return hire(client, started)


@pytest.fixture
def claude(started, hire):
    """For what is the loop's doing alone, and so the same with either client."""
    return hire("claude", started)
