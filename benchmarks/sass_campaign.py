"""Replays campaigns/matmul-ffma, and builds its head in a fresh clone with CMake alone.

Exits 1 unless its SASS trial is kept, the kernel then reaches 0.97 of cuBLAS, and the CMake build
has the recipe's code and its gain.
"""

import shutil
import sys

from scratch import Clone, fresh_clone, print_machine, print_row

TARGET = 0.97
AXES = "--axis", "T=F32", "--axis", "N=4096"


def built_and_timed(clone: Clone) -> tuple[str, float]:
    """What the build says, and nvbench's time."""
    said, _ = clone.run("cmake", "--build", "build", "--target", "bench_matmul")
    clone.run("build/bench_matmul", *AXES, "--json", "times.json")
    [time] = clone.autocuda("results", "times.json", "--format", "nvbench")["states"].values()
    return said, time


def main() -> bool:
    with fresh_clone() as clone:
        clone.autocuda("start", "--unchecked", "--benchmark", "matmul", *AXES)
        trials = clone.autocuda("replay", "campaigns/matmul-ffma")
        result = clone.autocuda("finish")
        for trial in trials:
            gain = f"{trial['speedup']:.3f}x" if trial["speedup"] else trial["reason"]
            print_row(trial["kind"], trial["status"], gain, *trial["notes"])
        [state], last = (result["with_recipes"] or result)["states"].values(), trials[-1]
        print(f"The head takes {state['after'] * 1e6:.0f} us, {state['of_limit']:.3f} of cuBLAS")

        second = Clone(clone.root.with_name("second"))
        clone.run("git", "clone", "--quiet", "--branch", result["branch"], ".", second.root)
        second.run("cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Release")
        said, patched = built_and_timed(second)
        apply = "--apply", "sass/matmul", "--cubin", "build/bench_matmul", "--dry-run"
        statuses = [each["status"] for each in second.autocuda("sass", *apply)["recipes"]]
        shutil.rmtree(second.root / "sass")
        _, plain = built_and_timed(second)
    print(*(line for line in said.splitlines() if ".recipe" in line), sep="\n")
    print(f"nvbench: {patched * 1e6:.0f} us, and {plain * 1e6:.0f} us without the recipe")
    print_machine(result)
    kept = (last["kind"], last["status"]) == ("sass", "improved")
    reproduced = (
        statuses == ["already_applied"] and kept and plain / patched > last["speedup"] ** 0.5
    )
    return reproduced and state["of_limit"] >= TARGET


if __name__ == "__main__":
    sys.exit(not main())
