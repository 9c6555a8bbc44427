"""Judges 100 comment-only edits to a kernel of a few microseconds, where noise is at its worst.

With --measure, each is timed although its code is the same. Exits 1 if one is kept or is not
measured, or if the kernel takes 10 µs or more.
"""

import argparse
import json
import sys
from collections import Counter
from statistics import median, stdev

from scratch import Clone, fresh_clone, print_machine, print_row

SMALL_BENCH = {
    "<std::int8_t, __half, float, double, double2>": "<float>",
    "large_buffer_bytes()": "(1 << 20)",
    '{"memcpy",': '{"small",',
}


def add_small_bench(clone: Clone) -> None:
    """Adds the benchmark `small`: memcpy of 1 MiB of F32."""
    bench = clone.kernel("memcpy").with_name("bench.cu").read_text()
    for old, new in SMALL_BENCH.items():
        assert old in bench, old
        bench = bench.replace(old, new)
    clone.add_bench("small", bench, clone.kernel("memcpy"))


def first_pair_gains(clone: Clone) -> list[float]:
    """For each trial, the speed-up by one answer from each side."""
    gains = []
    for path in clone.root.glob("experiments/**/samples.json"):
        first = json.loads(path.read_text())[0][0]
        (before,), (after,) = first["incumbent"].values(), first["candidate"].values()
        gains.append(before / after)
    return gains


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100, help="default: 100")
    count = parser.parse_args().trials
    with fresh_clone() as clone:
        add_small_bench(clone)
        baseline = clone.autocuda("start", "--unchecked", "--benchmark", "small")["baseline"]
        files = [clone.root.parent / f"{number}.cuh" for number in range(count)]
        for file in files:
            file.write_text(f"{clone.kernel('small').read_text()}// comment {file.stem}\n")
        options = "-m", "A comment", "--measure", "--as", "kernels/small/kernel.cuh"
        trials, seconds = clone.timed("trial", *options, "--each", *files)
        gains = first_pair_gains(clone)

    if unmeasured := [trial for trial in trials if not trial["states"]]:
        sys.exit("trial {trial} was not measured: {status}, {reason}".format(**unmeasured[0]))
    assert len(gains) == count
    kernel_time = median(s["before"] for trial in trials for s in trial["states"].values())
    speedups = [trial["speedup"] for trial in trials]
    kept = sum(bool(trial["commit"]) for trial in trials)
    print_row("Kernel time", "Kept", "Speed-ups", "Deviation", "Median pairs", "One-run 0.5% rule")
    print_row(
        f"{kernel_time * 1e6:.2f} µs",
        f"{kept} of {count}",
        f"{min(speedups):.4f} to {max(speedups):.4f}, median {median(speedups):.4f}",
        f"{stdev(speedups):.2%}",
        f"{median(trial['pairs'] for trial in trials):g}",
        f"keeps {sum(gain >= 1.005 for gain in gains)} of {count}",
    )
    statuses = Counter(trial["status"] for trial in trials)
    print(", ".join(f"{n} {status}" for status, n in statuses.items()), f"in {seconds:.0f} s")
    print_machine(baseline)
    return not kept and kernel_time < 10e-6


if __name__ == "__main__":
    sys.exit(not main())
