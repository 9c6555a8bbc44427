"""Tunes a matmul with a fifth of its configurations, then with all, and compares the two winners.

Exits 1 if the first search judges under 60 configurations a minute, or its winner is over 2% slower
than the other; or if fewer than 500 configurations ran.
"""

import argparse
import csv
import shutil
import sys
from pathlib import Path
from typing import Any

from autocuda.proposers.tune.marks import read_marks
from scratch import Clone, fresh_clone, print_machine, print_row
from tuning_replay import KERNEL, STATE


def search(clone: Clone, name: str, *options: str) -> tuple[dict[str, Any], float]:
    """The result, and the configurations judged a minute from the command's start to its exit."""
    result, seconds = clone.timed("tune", "--budget", "1h", "--fresh", *options)
    rate, [space] = 60 * result["judged"] / seconds, result["spaces"]
    rates = f"{rate:.0f}", f"{result['per_minute']:.0f}"
    print_row(name, result["judged"], space["counts"], f"{seconds:.1f} s", *rates)
    print(result["seconds"], space["winner"], result["notes"], file=sys.stderr)
    return result, rate


def with_values(values: dict[str, str]) -> bytes:
    file = read_marks(KERNEL.name, KERNEL.read_bytes())
    return file.with_values({mark: values[mark.name] for mark in file.marks})


def duel(clone: Clone, everything: dict[str, Any], best: dict[str, str]) -> dict[str, Any] | None:
    """The referee's trial of the best of all against the first winner; None if they are one."""
    if everything["trials"]:
        return everything["trials"][-1]
    if clone.kernel("matmul").read_bytes() == with_values(best):
        return None
    clone.kernel("matmul").write_bytes(with_values(best))
    return clone.autocuda("trial", "-m", "Take the best of all", "--measure")


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", default="0")
    parser.add_argument("--save", type=Path, help="where to copy the table of all configurations")
    options = parser.parse_args()
    with fresh_clone() as clone:
        shutil.copy(KERNEL, clone.kernel("matmul"))
        clone.commit("kernels/matmul", "Take a tunable matmul")
        axes = "--axis", "T=F32", "--axis", "N=4096"
        baseline = clone.autocuda("start", "--unchecked", "--benchmark", "matmul", *axes)[
            "baseline"
        ]
        size = clone.autocuda("tune", "--dry-run")["spaces"][0]["size"]
        print_row("Search", "Judged", "Outcomes", "Command", "A minute", "While searching")
        fifth, rate = search(clone, "A fifth", f"--max-configs={size // 5}", "--seed", options.seed)
        if not fifth["kept"]:
            sys.exit(f"The first search kept nothing: {fifth}")
        everything, _ = search(clone, "All", "--exhaustive")
        table = clone.root / everything["spaces"][0]["table"]
        if options.save:
            shutil.copy(table, options.save)
        rows = [row for row in csv.DictReader(table.read_text().splitlines()) if row[STATE]]
        trial = duel(clone, everything, rows[0])
    if trial and not trial["speedup"]:
        sys.exit(f"The best of all was not measured: {trial['reason']}")
    behind, times = trial["speedup"] - 1 if trial else 0.0, [float(row[STATE]) for row in rows]
    best, default = min(times), baseline["states"][STATE]["after"]
    close = sum(time <= 1.02 * best for time in times)
    print(f"{len(rows)} ran, {close} within 2% of the best, which takes {best * 1e3:.3f} ms")
    print(f"The default takes {default / best:.2f}x as long")
    print(f"The first winner gained {fifth['trials'][-1]['speedup']:.3f}x, and is", end=" ")
    print(
        f"{behind:.2%} behind the best of all, {trial['interval']}" if trial else "the best of all"
    )
    print_machine(baseline)
    return rate >= 60 and behind <= 0.02 and len(rows) >= max(500, 5 * fifth["judged"])


if __name__ == "__main__":
    sys.exit(not main())
