"""Verdicts an hour on the matmul bench, from scripted agents that think for a minute.

It starts from the recorded campaign's best kernel, so most edits lose, as they do late in a night.
Exits 1 if the agents get under 3/4 of as many times one agent's rate, or wait over 10% of the time.
"""

import argparse
import json
import os
import shlex
import sys
from collections import Counter
from statistics import fmean
from typing import Any

from scratch import ROOT, Clone, fresh_clone, print_machine, print_row
from scripted_client import MARKED


def cycles(clone: Clone, agents: int | None, think: float, seconds: float) -> list[Any]:
    """One for each `autocuda trial` that an agent got an answer to."""
    times, client = clone.root / ".git/times.jsonl", clone.root / ".git/bin/claude"
    times.write_text("")
    words = sys.executable, str(ROOT / "benchmarks/scripted_client.py"), str(think), str(times)
    client.parent.mkdir(exist_ok=True)
    client.write_text(f"#!/bin/sh\nexec {shlex.join(words)}\n")
    client.chmod(0o755)
    path = f"PATH={client.parent}:{os.environ['PATH']}"
    flags = f"--agents={agents or 'none'}", "--renew", "--detach"
    clone.run("env", path, sys.executable, "-m", "autocuda", "run", *flags)
    clone.run("sleep", str(seconds))
    clone.autocuda("stop", "--now")
    return [json.loads(line) for line in times.read_text().splitlines()]


def figures(rows: list[Any], agents: int, think: float) -> tuple[float, float]:
    """The candidates judged in an hour, and the share of an agent's time that is waiting."""
    command = fmean(row["ended"] - row["began"] for row in rows)
    trials = [trial for row in rows for trial in row["trials"]]
    queue = sum(trial["seconds"].get("queue", 0) for trial in trials) / len(rows)
    rate, share = agents * 3600 / (think + command), queue / (think + command)
    steps = (
        fmean(t["seconds"].get(s, 0) for t in trials) for s in ("build", "validate", "measure")
    )
    verdicts = ", ".join(
        f"{n} {status}" for status, n in Counter(t["status"] for t in trials).items()
    )
    cells = (f"{each:.1f} s" for each in (command, *steps, queue))
    print_row(agents, f"{rate:.0f}", f"{share:.1%}", *cells, verdicts)
    return rate, share


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=16)
    parser.add_argument("--think", type=float, default=60)
    parser.add_argument("--seconds", type=float, default=600, help="for the several agents")
    parser.add_argument(
        "--alone", type=float, default=60, help="seconds for one, who skips thinking"
    )
    parser.add_argument("--untuned", action="store_true", help="start with every constant at 2")
    given = parser.parse_args()
    with fresh_clone() as clone:
        best = clone.best("matmul")
        untuned = MARKED.sub(r"\g<1>2;\4", best)
        clone.kernel("matmul").write_text(untuned if given.untuned else best)
        clone.commit("kernels", "Start from the best kernel")
        baseline = clone.autocuda("start", "--benchmark=matmul", "--unchecked")["baseline"]
        steps = "Command", "Build", "Validate", "Measure", "Queue"
        print_row("Agents", "Candidates an hour", "Waiting", *steps, "Verdicts")
        rows = cycles(clone, given.agents, given.think, given.seconds)
        many, share = figures(rows, given.agents, given.think)
        one, _ = figures(cycles(clone, None, 0, given.alone), 1, given.think)
    print(f"{many / one:.1f}x; {len(rows)} answers came in {given.seconds:.0f} s")
    print_machine(baseline)
    return many / one >= 0.75 * given.agents and share < 0.1


if __name__ == "__main__":
    sys.exit(not main())
