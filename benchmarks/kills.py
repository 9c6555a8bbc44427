"""Kills trials at seeded random moments, and checks after each that nothing was lost.

Half of the moments are spread over a whole trial, and half over the few milliseconds around its
verdict. One time in four the next command is killed too, and one time in five a `finish`, `resume`,
`check` or `note` beforehand; those are not counted.
Exits 1 on any loss. It needs no GPU.
"""

import argparse
import math
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter

from scratch import Clone
from toy import toy_campaign

OTHERS = [["finish"], ["resume", "toy"], ["check"], ["note", "A lesson"]]


def kill_during(toy: Clone, rng: random.Random, seconds: float, *arguments: str) -> bool:
    """Whether the command was still running when the signal was sent."""
    samples = toy.root / f"experiments/toy/trials/{len(ledger_trials(toy)):04}/samples.json"
    command = [sys.executable, "-m", "autocuda", *arguments]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=toy.root, start_new_session=True, **quiet) as process:
        if arguments[0] == "trial" and rng.random() < 0.5:
            while not samples.exists() and process.poll() is None:
                time.sleep(0.001)
            seconds /= 10
        time.sleep(rng.uniform(0, seconds))
        if process.poll() is not None:
            return False
        os.killpg(process.pid, rng.choice([signal.SIGKILL] * 3 + [signal.SIGINT]))
    return True


def ledger_trials(toy: Clone) -> list[bytes]:
    lines = (toy.root / "experiments/toy/ledger.jsonl").read_bytes().splitlines()
    return [line for line in lines if b'"event": "trial"' in line and line.endswith(b"}")]


def losses(
    toy: Clone, files: dict[str, str], ledger: bytes, expected: str
) -> tuple[list[str], str]:
    """What is amiss once the next command has run, and where the candidate ended up."""
    status, log, amiss = toy.autocuda("status", "--wait"), toy.autocuda("log"), []
    commits = toy.run("git", "rev-list", "--reverse", "HEAD")[0].split()
    if commits != [trial["commit"] for trial in log if trial["commit"]]:
        amiss.append("the branch and the ledger disagree")
    if not (toy.root / "experiments/toy/ledger.jsonl").read_bytes().startswith(ledger):
        amiss.append("the ledger was rewritten")
    if [trial["trial"] for trial in log] != list(range(len(log))) or status["state"] != "open":
        amiss.append("the campaign is out of order")
    last, dirty = log[-1], toy.run("git", "status", "--porcelain")[0]
    if last["message"] != files["parts/idea"].strip() or last.get("interrupted"):
        if any(
            not (toy.root / f).exists() or (toy.root / f).read_text() != files[f] for f in files
        ):
            amiss.append("the unjudged candidate left the working tree")
        return amiss, "left in the working tree"
    diff = toy.autocuda("show", str(last["trial"]))["diff"]
    if last["status"] != expected or dirty or any(f"+{t}" not in diff for t in files.values()):
        amiss.append(f"the verdict, {last['status']}, was not carried through")
    return amiss, "kept" if last["commit"] else "saved and reverted"


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
    rng, ends, lost, best = random.Random(options.seed), Counter[str](), 0, 900.0
    with toy_campaign() as toy:
        seconds = math.inf
        for first in (1.05 * best, best):  # one may have had to wait for the machine
            (toy.root / "kernel.sh").write_text(f"time={first}\n")
            seconds = min(seconds, toy.timed("trial", "-m", "Warm up")[1])
        while ends.total() < options.kills:
            idea, best = f"Idea {rng.random()}", best * 0.97
            kernel, expected = rng.choice(
                [(f"time={best}", "improved")] * 2
                + [("time=5000", "regressed"), (f"time={best} wrong=1", "validation_error")]
            )
            files = {"kernel.sh": f"{kernel}\n", "parts/idea": f"{idea}\n"}
            (toy.root / "parts").mkdir(exist_ok=True)
            for name, text in files.items():
                (toy.root / name).write_text(text)
            ledger = (toy.root / "experiments/toy/ledger.jsonl").read_bytes()
            if rng.random() < 0.2:
                kill_during(toy, rng, seconds, *rng.choice(OTHERS))
                toy.autocuda("resume", "toy")
            killed = kill_during(toy, rng, seconds, "trial", "-m", idea)
            if rng.random() < 0.25:
                kill_during(toy, rng, seconds / 3, "status")
            amiss, end = losses(toy, files, ledger, expected)
            ends[end] += killed
            lost += bool(amiss)
            for text in amiss:
                print(f"kill {ends.total()}: {text}")
        (toy.root / "kernel.sh").write_text(f"time={best / 2}\n")
        lost += toy.autocuda("trial", "-m", "After it all")["status"] != "improved"
    where = ", ".join(f"{end}: {count}" for end, count in ends.most_common())
    print(f"{ends.total()} kills, {lost} losses. The candidate was {where}.")
    return not lost


if __name__ == "__main__":
    sys.exit(not main())
