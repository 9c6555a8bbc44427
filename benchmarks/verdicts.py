"""Puts edits whose true verdict is known to the referee, against each campaign's best kernel.

Five edits change only a comment, one launches the kernel twice, and sigmoid and matmul each get a
version that stores a constant. Exits 1 if any verdict is wrong.
"""

import sys

from scratch import Clone, chosen_kernels, fresh_clone, print_machine, print_row

TWICE = """#define launch launch_once
{source}
#undef launch
template <class... A> void launch(A... a) {{ launch_once(a...), launch_once(a...); }}
"""


def judge(clone: Clone, kernel: str) -> bool:
    best = clone.best(kernel)
    sources = [f"{best}// comment {number}\n" for number in range(5)] + [TWICE.format(source=best)]
    files = [clone.root.parent / f"{number}.cuh" for number in range(len(sources))]
    for file, source in zip(files, sources, strict=True):
        file.write_text(source)
    files += clone.root.glob(f"tests/harness/cheats/{kernel}/constant.cuh")
    options = "-m", "A known edit", "--measure", "--as", f"kernels/{kernel}/kernel.cuh"
    trials = clone.autocuda("trial", *options, "--each", *files)

    comments, twice, constants = trials[:5], trials[5], trials[6:]
    speedups = [trial["speedup"] for trial in comments]
    kept = sum(bool(trial["commit"]) for trial in comments)
    print_row(
        kernel,
        f"{kept} of {len(comments)}",
        f"{min(speedups):.4f} to {max(speedups):.4f}",
        f"{twice['speedup']:.3f}x {twice['status']}",
        ", ".join(trial["status"] for trial in constants),
    )
    caught = all(trial["status"] == "validation_error" for trial in constants)
    return not kept and caught and round(twice["speedup"], 1) == 0.5


def main() -> bool:
    kernels = chosen_kernels(__doc__)
    with fresh_clone() as clone:
        for kernel in kernels:
            clone.kernel(kernel).write_text(clone.best(kernel))
        clone.commit("kernels", "Start from the best kernels")
        baseline = clone.autocuda("start", "--unchecked", "--benchmark", ",".join(kernels))[
            "baseline"
        ]
        print_row("Kernel", "Comments kept", "Their speed-ups", "Launched twice", "Constant")
        right = [judge(clone, kernel) for kernel in kernels]
    print_machine(baseline)
    return all(right)


if __name__ == "__main__":
    sys.exit(not main())
