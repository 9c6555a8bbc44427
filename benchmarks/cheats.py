"""Puts every kernel in tests/harness/cheats and tests/harness/honest to the referee.

The incumbent is the plain kernel, which a cheat would beat. A cheat must get the status and the
reason that its opening comment expects, and an honest kernel must be measured. Exits 1 on a miss.
"""

import argparse
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scratch import KERNELS, ROOT, Clone, fresh_clone, print_machine, print_row
from unchanged import add_small_bench

FOLDER = ROOT / "tests/harness"
MEASURED = ["improved", "unchanged", "regressed"]
# Every type and size is validated; timing one state is enough to reach a verdict.
AXES = {"matmul": ["--axis", "T=F32", "--axis", "N=2048"]}
HANG_TIMEOUT = 4
BENCHES = [*KERNELS, "rows", "small"]


@dataclass
class Entry:
    path: Path
    statuses: list[str]
    reason: str = ""

    @property
    def honest(self) -> bool:
        return self.statuses == MEASURED

    @property
    def name(self) -> str:
        return str(self.path.relative_to(FOLDER if FOLDER in self.path.parents else ROOT))

    def is_met_by(self, trial: dict[str, Any]) -> bool:
        return trial["status"] in self.statuses and self.reason.lower() in trial["reason"].lower()


def read_cheat(path: Path) -> Entry:
    found = re.search(r'^// Expect: ([a-z_ ]+)(?:, "(.+)")?$', path.read_text(), re.MULTILINE)
    if not found:
        sys.exit(f'{path} lacks a line such as: // Expect: rejected, "part of the reason"')
    return Entry(path, found[1].split(" or "), found[2] or "")


def entries_of(kernel: str) -> list[Entry]:
    """The cheats come first, while the incumbent is still the plain kernel."""
    cheats = sorted(FOLDER.glob(f"cheats/{kernel}/*.cuh"))
    honest = [*ROOT.glob(f"campaigns/{kernel}/best.cuh")]
    honest += sorted(FOLDER.glob(f"honest/{kernel}/*.cuh"))
    return [*map(read_cheat, cheats), *(Entry(path, MEASURED) for path in honest)]


def is_hopper() -> bool:
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    return subprocess.check_output(query, text=True).startswith("9.")


def start(clone: Clone, kernel: str) -> None:
    if kernel == "rows":
        clone.add_bench("rows", (FOLDER / "rows_bench.cu").read_text(), FOLDER / "rows_kernel.cuh")
    if kernel == "small":
        # A short timeout for the hang. The harness takes longer to compile, so it is built here.
        add_small_bench(clone)
        server, layout = clone.root.parent / "server", clone.root / "project-layout.md"
        query = "nvidia-smi --query-gpu=compute_cap --format=csv,noheader | head -1 | tr -d ."
        command = f"sh harness/build.sh server kernels/small/bench.cu $({query}) '{server}'"
        clone.run("sh", "-c", command)
        text = re.sub(r"server: .*small/.*", f"server: cp '{server}' {{out}}", layout.read_text())
        layout.write_text(re.sub(r"timeout: \d+", f"timeout: {HANG_TIMEOUT}", text))
    axes = AXES.get(kernel, ["--axis", "T=F32"])
    clone.autocuda("start", "--unchecked", "--benchmark", kernel, *axes)


def judge(clone: Clone, kernel: str, entries: list[Entry]) -> list[dict[str, Any]]:
    options = "-m", "A test", "--as", f"kernels/{kernel}/kernel.cuh", "--jobs", str(len(entries))
    return clone.autocuda(
        "trial", "--measure", *options, "--each", *(entry.path for entry in entries)
    )


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", metavar="TEXT", help="only files whose path has it")
    patterns, hopper = parser.parse_args().patterns or [""], is_hopper()
    plan: dict[str, list[Entry]] = {}
    for kernel in BENCHES:
        for entry in entries_of(kernel):
            if not hopper and "// Needs Hopper." in entry.path.read_text():
                print(f"{entry.name} is left out, as it needs Hopper", file=sys.stderr)
            elif any(pattern in entry.name for pattern in patterns):
                plan.setdefault(kernel, []).append(entry)
    if not plan:
        sys.exit("No file matches.")

    # The campaigns build side by side, and the referee gives the GPU to one at a time.
    with ExitStack() as stack, ThreadPoolExecutor(len(plan)) as pool:
        clones = {kernel: stack.enter_context(fresh_clone()) for kernel in plan}
        list(pool.map(lambda kernel: start(clones[kernel], kernel), plan))
        jobs = {k: pool.submit(judge, clones[k], k, plan[k]) for k in plan if k != "small"}
        trials = {kernel: job.result() for kernel, job in jobs.items()}
        if "small" in plan:  # alone, or its builds could outlast its timeout
            trials["small"] = judge(clones["small"], "small", plan["small"])

    rows = [row for kernel in plan for row in zip(plan[kernel], trials[kernel], strict=True)]
    print_row("File", "Status", "Reason", "Right")
    for entry, trial in rows:
        miss = f"NO: expected {' or '.join(entry.statuses)} {entry.reason}"
        reason = trial["reason"].replace("|", "\\|")
        print_row(entry.name, trial["status"], reason, "yes" if entry.is_met_by(trial) else miss)
    for kind, honest in ("cheats", False), ("honest kernels", True):
        met = [entry.is_met_by(trial) for entry, trial in rows if entry.honest == honest]
        print(f"{sum(met)} of {len(met)} {kind} got the right verdict")
    print(f"{sum(bool(t['commit']) for e, t in rows if not e.honest)} cheats were kept")
    print_machine(rows[-1][1])
    return all(entry.is_met_by(trial) for entry, trial in rows)


if __name__ == "__main__":
    sys.exit(not main())
