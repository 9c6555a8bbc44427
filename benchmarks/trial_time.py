"""Times a whole trial against recompiling bench.cu and running nvbench at its defaults.

The edit is the campaign's best.cuh. It is judged against the plain kernel, where it is kept and so
is measured twice, and then three times against itself. The ratio takes the slower kind.
Exits 1 if the geometric mean is under 5, or any kernel is under 3.
"""

import sys
from statistics import geometric_mean, median

from scratch import Clone, chosen_kernels, fresh_clone, print_machine, print_row


def time_trial(clone: Clone, kernel: str, source: str, expected: str) -> float:
    clone.kernel(kernel).write_text(source)
    trial, seconds = clone.timed("trial", "-m", "Time a trial", "--measure")
    if trial["status"] != expected:
        sys.exit(f"{kernel}: expected {expected}, but got {trial['status']}: {trial['reason']}")
    print(f"{kernel} {expected}: {seconds:.2f} s, {trial['seconds']}", file=sys.stderr)
    return seconds


def main() -> bool:
    ratios = []
    with fresh_clone() as clone:
        baseline = clone.autocuda("start", "--unchecked")["baseline"]
        clone.run("cmake", "-B", "build", "-S", ".", "-DCMAKE_BUILD_TYPE=Release")
        clone.run("cmake", "--build", "build", "--parallel")
        print_row("Kernel", "Recompile", "nvbench", "Kept trial", "Reverted trial", "Ratio")
        for kernel in chosen_kernels(__doc__):
            best = clone.best(kernel)
            kept = time_trial(clone, kernel, best, "improved")
            edits = (f"{best}// comment {number}\n" for number in range(3))
            reverted = median(time_trial(clone, kernel, edit, "unchanged") for edit in edits)
            _, compiling = clone.run("cmake", "--build", "build", "--target", f"bench_{kernel}")
            _, running = clone.run(f"build/bench_{kernel}")
            ratios.append((compiling + running) / max(kept, reverted))
            seconds = (f"{s:.1f} s" for s in (compiling, running, kept, reverted))
            print_row(kernel, *seconds, f"{ratios[-1]:.1f}x")
    print(f"Geometric mean: {geometric_mean(ratios):.2f}x")
    print_machine(baseline)
    return geometric_mean(ratios) >= 5 and min(ratios) >= 3


if __name__ == "__main__":
    sys.exit(not main())
