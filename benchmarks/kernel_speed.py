"""Replays each recorded campaign in a fresh clone, then times its head beside the fastest peer.

The peer is the benchmark's yardstick, and for sigmoid torch.sigmoid, which needs PyTorch.
Exits 1 if a state misses its target.
"""

import json
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from autocuda.core.machine import Machine
from scratch import Clone, chosen_kernels, fresh_clone, print_machine, print_row

TARGETS = {
    "memcpy": 1.00,
    "sigmoid": 1.00,
    "stencil": 0.95,
    "matmul T=F16 N=2048": 0.95,
    "matmul T=F16 N=4096": 1.00,
    "matmul T=F32 N=2048": 0.90,
    "matmul T=F32 N=4096": 0.95,
    "matmul T=F64 N=2048": 0.85,
    "matmul T=F64 N=4096": 0.90,
}


def against_torch(clone: Clone, states: dict[str, Any]) -> None:
    """Puts torch.sigmoid in the yardstick's place."""
    module, gpu = clone.root / "sigmoid.so", clone.autocuda("status")["gpu"]
    clone.run("sh", "harness/build.sh", "module", "kernels/sigmoid/bench.cu", gpu["arch"], module)
    (machine := Machine()).reserve(gpu["uuid"], float("inf"))
    output, _ = clone.run(sys.executable, Path(__file__).with_name("torch_sigmoid.py"), module)
    machine.release()
    for type_name, (ours, theirs) in json.loads(output).items():
        figures = {"after": ours, "yardstick": theirs, "of_limit": theirs / ours}
        states[f"sigmoid T={type_name}"] |= figures


def main() -> bool:
    met, kernels = True, chosen_kernels(__doc__)
    if "sigmoid" in kernels and not find_spec("torch"):
        sys.exit("sigmoid's peer is torch.sigmoid. Install PyTorch, or name others with --kernel.")
    print_row("State", "Best", "Peer", "Over plain", "Of roofline", "Of peer", "Target")
    for kernel in kernels:
        with fresh_clone() as clone:
            clone.autocuda("start", "--unchecked", "--benchmark", kernel)
            trials = clone.autocuda("replay", f"campaigns/{kernel}")
            result = clone.autocuda("finish")
            reached = clone.kernel(kernel).read_text() == clone.best(kernel)
            if kernel == "sigmoid":
                against_torch(clone, result["states"])
        for name, state in result["states"].items():
            target = TARGETS.get(name) or TARGETS[kernel]
            times = (f"{state[key] * 1e6:.1f} us" for key in ("after", "yardstick"))
            roofline = f"{state['of_roofline']:.0%} {state['binds']}" if "binds" in state else ""
            gain, share = f"{state['speedup']:.2f}x", f"{state['of_limit']:.3f}"
            print_row(name, *times, gain, roofline, share, f"{target:.2f}")
            met &= state["of_limit"] >= target
        verdicts = ", ".join(trial["status"] for trial in trials)
        print(f"{kernel}: {verdicts}; the head {'is' if reached else 'is not'} best.cuh")
    print_machine(result)
    return met


if __name__ == "__main__":
    sys.exit(not main())
