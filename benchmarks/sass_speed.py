"""Runs `autocuda sass` on the model-written GEMMs in sgemms/, each in a campaign of its own.

Exits 1 unless the SGEMMs gain 5% in the geometric mean and 9% at best, no kernel ends slower or
with other bits, and each command takes under 30 s.
"""

import math
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from scratch import ROOT, Clone, fresh_clone, print_machine, print_row

FOLDER = ROOT / "benchmarks/sgemms"
LEAST_MEAN, LEAST_BEST, MOST_SECONDS = 1.05, 1.09, 30
DOUBLES, READ_AHEAD = "any-type, in F64", "the matmul campaign at patch 10"


def sources() -> dict[str, str | None]:
    names = "textbook", "double-buffered", "warp-tiles", "small-patches", "pipelined"
    texts = {name: (FOLDER / f"{name}.cuh").read_text() for name in names}
    texts["warp-tiles, rolled"] = texts["warp-tiles"].replace("steps = 16", "steps = 1")
    texts[DOUBLES] = "using Real = double;\n" + (FOLDER / "any-type.cuh").read_text()
    launch = (FOLDER / "launch.cuh").read_text()
    return {READ_AHEAD: None} | {name: text + launch for name, text in texts.items()}


def start(clone: Clone, name: str, source: str | None) -> None:
    if source:
        clone.kernel("matmul").write_text(source)
    else:
        for patch in sorted((ROOT / "campaigns/matmul").glob("*.patch"))[:10]:
            clone.run("git", "apply", patch)
    clone.commit("kernels", name)
    axes = "--axis", f"T={'F64' if name == DOUBLES else 'F32'}", "--axis", "N=4096"
    clone.autocuda("start", "--unchecked", "--benchmark", "matmul", *axes)


def main() -> bool:
    texts, gains, sound = sources(), [], True
    with ExitStack() as stack:
        clones = [stack.enter_context(fresh_clone()) for _ in texts]
        with ThreadPoolExecutor(len(texts)) as pool:
            list(pool.map(start, clones, texts, texts.values()))
        print_row("Kernel", "Conflicts", "Timed", "Before", "After", "Gain", "Of cuBLAS", "Command")
        for name, clone in zip(texts, clones, strict=True):
            found, seconds = clone.timed("sass")
            result = clone.autocuda("finish")
            [state] = (result["with_recipes"] or result)["states"].values()
            [kernel] = (each for each in found["kernels"] if each["outcome"] != "not_run")
            old, new = (
                sum(block[f"conflicts_{when}"] for block in kernel["blocks"])
                for when in ("before", "after")
            )
            print_row(
                name,
                f"{old} -> {new}",
                len(kernel["measured"]),
                *(f"{state[side] * 1e6:.0f} us" for side in ("before", "after")),
                f"{state['speedup'] - 1:+.1%}" if found["kept"] else "none kept",
                f"{state['of_limit']:.3f}",
                f"{seconds:.1f} s",
            )
            print(f"    {kernel['plan']}", found["seconds"], *found["notes"])
            gains += [state["speedup"] if found["kept"] else 1.0] * (name != DOUBLES)
            # A note tells of a patch that was not proven, crashed or changed the output.
            sound &= seconds < MOST_SECONDS and not found["notes"]
            sound &= not found["kept"] or state["interval"][0] > 1
    mean = math.exp(statistics.fmean(map(math.log, gains)))
    print(f"{len(gains)} SGEMMs gain {mean - 1:.1%} in the mean, and {max(gains) - 1:.1%} at best")
    print_machine(result)
    return sound and mean >= LEAST_MEAN and max(gains) >= LEAST_BEST


if __name__ == "__main__":
    sys.exit(not main())
