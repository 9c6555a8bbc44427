"""Times `status` and `trial` with 10 trials in the ledger and with 10,000, by turns.

The long ledger repeats a real record, and has each trial's folder and patch. Exits 1 if either
command takes over twice as long, or 200 MB. It needs no GPU.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from statistics import median

from scratch import Clone, print_row
from toy import toy_campaign

REPEATS = 9


def lengthen(toy: Clone, trials: int) -> None:
    (toy.root / "kernel.sh").write_text("time=2000\n")
    record, folder = toy.autocuda("trial", "-m", "A loser. " * 50), toy.root / "experiments/toy"
    with (folder / "ledger.jsonl").open("a") as ledger:
        for number in range(2, trials + 1):
            ledger.write(json.dumps(record | {"trial": number}) + "\n")
            (folder / f"trials/{number:04}").mkdir()
            shutil.copy(folder / "trials/0001/change.patch", folder / f"trials/{number:04}")


def measure(toy: Clone, *arguments: str) -> tuple[float, float]:
    """Seconds, and the peak in MB."""
    began, command = time.perf_counter(), [sys.executable, "-m", "autocuda", *arguments]
    process = subprocess.Popen(command, cwd=toy.root, stdout=subprocess.DEVNULL)
    _, code, usage = os.wait4(process.pid, 0)
    if code:
        sys.exit(f"{arguments[0]} failed")
    return time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6


def main() -> bool:
    met = True
    with toy_campaign() as short, toy_campaign() as long:
        lengthen(short, 10), lengthen(long, 10_000)
        print(
            "The first status, with no summary: {:.2f} s, {:.0f} MB".format(
                *measure(long, "status")
            )
        )
        print_row("Command", "10 trials", "10,000 trials", "Ratio", "Peak memory")
        for arguments in (["status"], ["trial", "-m", "A winner"]):
            runs: dict[Clone, list[tuple[float, float]]] = {short: [], long: []}
            for repeat in range(REPEATS):
                for toy, own in runs.items():
                    (toy.root / "kernel.sh").write_text(f"time={900 - 50 * repeat}\n")
                    own.append(measure(toy, *arguments))
            few, many = (median(seconds for seconds, _ in own) for own in runs.values())
            peak = max(megabytes for _, megabytes in runs[long])
            print_row(
                arguments[0], f"{few:.2f} s", f"{many:.2f} s", f"{many / few:.2f}", f"{peak:.0f} MB"
            )
            met &= many <= 2 * few and peak < 200
    return met


if __name__ == "__main__":
    sys.exit(not main())
