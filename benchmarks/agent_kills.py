"""Kills `run --agents 4` at seeded random moments, and checks after each that nothing was lost.

The blow is a SIGKILL of the run, a SIGKILL of one agent's `autocuda trial`, or Ctrl-C. Most are
aimed at a verdict, its recording, a carry-over, or the beginning or settling of an iteration.
The seed fixes the blows and the agents' choices, but not the order in which the agents get there.
A stand-in plays the client. Exits 1 on any loss. It needs no GPU.
"""

import argparse
import json
import os
import random
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from scratch import Clone, print_row
from toy import toy_campaign

AUTOCUDA = sys.executable, "-m", "autocuda"
RUN = "run", "--agents=4", "--max-stall=none", "--max-time=none", "--max-cost=none"
JOURNAL, SEED = "AGENT_KILLS_JOURNAL", "AGENT_KILLS_SEED"
PATIENCE = 120  # seconds
# Edits of different lines merge, and edits of the same line conflict.
KERNEL = "".join(f"{name}=0\n#\n#\n#\n" for name in "abc") + (
    'time=$(awk "BEGIN { print 900 * 0.96 ^ ($a + $b + $c) }")\n'
)
# The seconds after each moment over which its blows are spread.
MOMENTS = {
    "any": 4.0,
    "beginning": 0.06,
    "verdict": 0.15,
    "recording": 0.04,
    "carry-over": 0.6,
    "settling": 0.3,
}
BLOWS = {
    "SIGKILL of the run": [*MOMENTS],
    "SIGKILL of a trial": ["any", "verdict", "recording", "carry-over"],
    "SIGINT": [*MOMENTS],
}


def stand_in() -> None:
    """One iteration of an agent. It notes each edit in the journal once the file holds it."""
    opening = re.search(r"iteration (\d+), as agent (\d+)", sys.stdin.read())
    assert opening
    iteration, agent = opening.groups()
    rng, kernel = random.Random(f"{os.environ[SEED]} {iteration}"), Path("kernel.sh")

    def note(event: str, detail: object = "") -> None:
        with Path(os.environ[JOURNAL]).open("a") as journal:
            journal.write(json.dumps([event, int(agent), detail]) + "\n")

    def edit(idea: str) -> None:
        text = re.sub(r"(?s)<<<<<<< ours\n(.*?)=======\n.*?theirs\n", r"\1", kernel.read_text())
        step, flaw = rng.choice([(1, "")] * 4 + [(-1, ""), (1, " wrong=1")])
        line = re.search(rf"(?m)^({rng.choice('abc')})=(-?\d+).*", text)
        assert line
        draft = Path(f"{os.environ[JOURNAL]}.{agent}")
        draft.write_text(text.replace(line[0], f"{line[1]}={int(line[2]) + step}{flaw} # {idea}"))
        draft.replace(kernel)
        note("edit", idea)

    def trial(idea: str) -> bool:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(["autocuda", "trial", "-m", idea], text=True, **pipes) as process:
            note("trial", process.pid)
            said = process.communicate()[0]
        if "Traceback" in said or (process.returncode > 0 and "no edit" not in said.lower()):
            note("error", said)
        return not process.returncode

    note("begin", iteration)
    for _ in range(rng.choice([0, 1, 1, 2])):
        edit(idea := f"idea-{os.urandom(6).hex()}")
        if not trial(idea) and not (rng.random() < 0.5 and trial(idea)):
            break
    else:
        if rng.random() < 0.4:
            edit(f"idea-{os.urandom(6).hex()}")
    usage = {"stand-in": {"inputTokens": 1000}}
    print(json.dumps({"type": "result", "is_error": False, "modelUsage": usage}), flush=True)
    note("end", iteration)


def whole_lines(path: Path, offset: int = 0) -> list[Any]:
    with path.open("rb") as file:
        file.seek(offset)
        return [json.loads(line) for line in file if line.endswith((b"}\n", b"]\n"))]


def wait_for(found: Callable[[], Any], run: subprocess.Popen[bytes] | None = None) -> Any:
    """None if the run ends first, or patience does."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline and not (run and run.poll() is not None):
        with suppress(FileNotFoundError):
            if result := found():
                return result
        time.sleep(0.002)
    return None


class Round:
    """One run of the campaign, up to its blow and the tidying after it."""

    def __init__(self, toy: Clone, journal: Path, env: dict[str, str]) -> None:
        self.toy, self.journal, self.env = toy, journal, env
        self.folder = toy.root / "experiments/toy"
        self.ledger = self.folder / "ledger.jsonl"
        self.before, self.noted = self.ledger.read_bytes(), journal.stat().st_size
        self.log = journal.with_name("run.log")
        self.log.write_bytes(b"")
        self.amiss: list[str] = []

    def spawn(self, *arguments: str) -> subprocess.Popen[bytes]:
        with self.log.open("ab") as log:
            options = {"stdout": log, "stderr": log, "start_new_session": True, "env": self.env}
            return subprocess.Popen([*AUTOCUDA, *arguments], cwd=self.toy.root, **options)

    def expect(self, process: subprocess.Popen[bytes], code: int) -> None:
        if (found := process.wait(PATIENCE)) != code:
            self.amiss.append(f"`{process.args[3]}` exited with {found}: {self.log.read_text()}")

    def notes(self, event: str) -> list[tuple[int, Any]]:
        return [(a, what) for e, a, what in whole_lines(self.journal, self.noted) if e == event]

    def records(self, event: str, new: bool = False) -> list[dict[str, Any]]:
        records = whole_lines(self.ledger, len(self.before) if new else 0)
        return [record for record in records if record["event"] == event]

    def processes(self) -> list[int]:
        found, mark = [], os.fsencode(f"{JOURNAL}={self.journal}")
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if mark in (folder / "environ").read_bytes().split(b"\0"):
                    found.append(int(folder.name))
        return found

    def agent_at(self, moment: str) -> int | None:
        """The number of one who has come to it."""
        if moment == "beginning":  # of any but the first, which shows that the run goes on
            begun = {agent for agent, _ in self.notes("begin")}
            found = [int(p.parent.name) for p in self.folder.glob("agents/*/step.json")]
            return next((agent for agent in found if agent not in begun or len(begun) > 3), None)
        if moment == "verdict":
            samples = self.folder.glob("agents/*/trials/*/samples.json")
            return next((int(path.parents[2].name) for path in samples), None)
        if moment == "recording":
            return json.loads((self.folder / "pending.json").read_bytes())["origin"]["agent_number"]
        if moment == "carry-over":
            trials = self.records("trial", new=True)
            return next((t["agent_number"] for t in trials if t["status"] == "advanced"), None)
        notes = self.notes("end" if moment == "settling" else "trial")
        return notes[-1][0] if notes else None

    def play(self, blow: str, moment: str, rng: random.Random) -> bool:
        """Whether the blow landed. A trial may have ended before it."""
        run, landed = self.spawn(*RUN, "--max-iterations=none"), True
        agent = wait_for(lambda: self.notes("begin") and self.agent_at(moment), run)
        if not agent:
            self.amiss.append(f"the run did not go on: {self.log.read_text()}")
        time.sleep(rng.uniform(0, MOMENTS[moment]))
        if agent and blow == "SIGKILL of a trial":
            landed = self.kill_trial(agent, run)
            self.expect(self.spawn("stop"), 0)
            self.expect(run, 0)
        elif agent and blow == "SIGINT":
            os.killpg(run.pid, signal.SIGINT)
            self.expect(run, 130)
        else:
            with suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)
            run.wait()
        if not wait_for(lambda: not self.processes()):
            self.amiss.append(f"processes were left: {self.processes()}")
        if run.returncode == -signal.SIGKILL:  # a run whose budget is spent only tidies up
            self.expect(self.spawn(*rng.choice([["stop"], [*RUN, "--max-iterations=1"]])), 0)
        return landed

    def kill_trial(self, agent: int, run: subprocess.Popen[bytes]) -> bool:
        pid, number = dict(self.notes("trial")).get(agent), int(dict(self.notes("begin"))[agent])
        try:
            if os.fsencode(self.journal) not in Path(f"/proc/{pid}/environ").read_bytes():
                return False
            os.kill(pid, signal.SIGKILL)
        except OSError:
            return False
        if not wait_for(
            lambda: any(r["iteration"] == number for r in self.records("iteration", True)), run
        ):
            self.amiss.append("the agent whose trial was killed did not go on")
        return True

    def losses(self) -> list[str]:
        trials, iterations = self.records("trial"), self.records("iteration")
        kept = [trial for trial in trials if trial["commit"]]
        commits = self.git("rev-list", "--reverse", "--parents", "experiment/toy").splitlines()
        diffs = "".join(
            (self.folder / f"trials/{trial['trial']:04}/change.patch").read_text()
            for trial in self.records("trial", new=True)
        )
        saved = set(re.findall(r"(?m)^\+.*(idea-\w+)", diffs))
        missing = [idea for _, idea in self.notes("edit") if idea not in saved]
        numbers = sorted(record["iteration"] for record in iterations if record["counted"])
        begun = {int(number) for _, number in self.notes("begin")}
        claimed = sorted(number for record in iterations for number in record["trials"])
        checks = {
            f"edits are not in the ledger: {missing}": not missing,
            "trials are misnumbered": [t["trial"] for t in trials] == [*range(len(trials))],
            "the ledger was rewritten": self.ledger.read_bytes().startswith(self.before),
            "the branch and the ledger disagree": commits[1:]
            == [f"{trial['commit']} {trial['base']}" for trial in kept[1:]],
            "a kept trial's files are not those judged": all(
                self.git("rev-parse", f"{trial['commit']}^{{tree}}").strip() == trial["tree"]
                for trial in self.records("trial", new=True)
                if trial["commit"]
            ),
            "an iteration is recorded twice, or never": len({*numbers}) == len(numbers)
            and len({record["began"] for record in iterations}) == len(iterations)
            and begun <= {record["iteration"] for record in self.records("iteration", new=True)},
            "a trial is not in just one iteration": claimed
            == [trial["trial"] for trial in trials if "agent_number" in trial],
            "an edit that nobody made was saved": all(
                re.search(r"(?m)^\+.*idea-", path.read_text())
                for trial in self.records("trial", new=True)
                if trial.get("unjudged")
                for path in [self.folder / f"trials/{trial['trial']:04}/change.patch"]
            ),
            "the checkout is not clean": not self.git("status", "--porcelain"),
            "a worktree was left": len(self.git("worktree", "list").splitlines()) == 1,
            "a process was left": not self.processes(),
            f"the run failed: {self.log.read_text()}": "Traceback" not in self.log.read_text(),
        }
        errors = [f"agent {agent}'s trial failed: {said}" for agent, said in self.notes("error")]
        return [*self.amiss, *errors, *(text for text, holds in checks.items() if not holds)]

    def git(self, *arguments: str) -> str:
        return self.toy.run("git", *arguments)[0]


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--moment", choices=MOMENTS, help="aim them all at this one")
    options = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
    rng, kills, lost = random.Random(options.seed), Counter[tuple[str, str]](), 0
    with toy_campaign() as toy, tempfile.TemporaryDirectory(prefix="autocuda-benchmark-") as own:
        client, journal = Path(own, "claude"), Path(own, "journal")
        client.write_text(f"#!/bin/sh\nexec {shlex.join([sys.executable, __file__])}\n")
        client.chmod(0o755)
        journal.touch()
        env = os.environ | {JOURNAL: str(journal), SEED: str(options.seed), "TMPDIR": own}
        env |= {"PATH": f"{own}{os.pathsep}{env['PATH']}", "XDG_DATA_HOME": own}
        (toy.root / "kernel.sh").write_text(KERNEL)
        toy.autocuda("trial", "-m", "Make room for several agents")
        blows = [b for b in BLOWS if options.moment in (None, *BLOWS[b])]
        while kills.total() < options.kills:
            blow = rng.choice([*blows, blows[0]])
            moment, this = options.moment or rng.choice(BLOWS[blow]), Round(toy, journal, env)
            kills[blow, moment] += this.play(blow, moment, rng)
            lost += bool(losses := this.losses())
            for text in losses:
                print(f"kill {kills.total()}, {blow} at {moment}: {text}", flush=True)
        last = Round(toy, journal, env)
        run = last.spawn(*RUN, "--max-iterations=none")
        goes_on = wait_for(lambda: any(t["commit"] for t in last.records("trial", True)), run)
        last.expect(last.spawn("stop"), 0)
        last.expect(run, 0)
        for text in (losses := last.losses() + ([] if goes_on else ["nothing was kept"])):
            print(f"the last run: {text}")
        lost += bool(losses)
        trials, iterations = last.records("trial")[2:], last.records("iteration")
        edits = sum(event == "edit" for event, _, _ in whole_lines(journal))
    print_row("Blow", *MOMENTS)
    print_row(*["---"] * (1 + len(MOMENTS)))
    for blow in BLOWS:
        print_row(blow, *(kills[blow, moment] for moment in MOMENTS))
    counts = Counter(key for trial in trials for key, value in trial.items() if value)
    print(
        f"{kills.total()} kills, {lost} losses. {len(iterations)} iterations made {edits} edits "
        f"and {len(trials)} trials: {counts['commit']} kept, {counts['carried']} carried over, "
        f"{counts['interrupted']} cut off and {counts['unjudged']} saved unjudged."
    )
    return not lost


if __name__ == "__main__":
    sys.exit(stand_in() if JOURNAL in os.environ else not main())
