"""Replays each recorded campaign in a fresh clone, then times its head beside the yardstick.

Exits 1 if a state misses its target.
"""

import sys

from scratch import chosen_kernels, fresh_clone, print_machine, print_row

TARGETS = {"memcpy": 0.98, "sigmoid": 0.93, "stencil": 0.90, "matmul T=F32": 0.60, "matmul": 0.30}


def main() -> bool:
    met = True
    print_row("State", "Plain", "Best", "Yardstick", "Speed-up", "Of yardstick", "Target")
    for kernel in chosen_kernels(__doc__):
        with fresh_clone() as clone:
            clone.autocuda("start", "--benchmark", kernel)
            trials = clone.autocuda("replay", f"campaigns/{kernel}")
            result = clone.autocuda("finish")
            reached = clone.kernel(kernel).read_text() == clone.best(kernel)
        for name, state in result["states"].items():
            target = next(share for start, share in TARGETS.items() if name.startswith(start))
            times = (f"{state[key] * 1e3:.3f} ms" for key in ("before", "after", "yardstick"))
            print_row(name, *times, f"{state['speedup']:.2f}x", f"{state['of_limit']:.3f}", target)
            met &= state["of_limit"] >= target
        verdicts = ", ".join(trial["status"] for trial in trials)
        print(f"{kernel}: {verdicts}; the head {'is' if reached else 'is not'} best.cuh")
    print_machine(result)
    return met


if __name__ == "__main__":
    sys.exit(not main())
