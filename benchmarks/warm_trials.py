"""Times reverted trials whose kernels are already compiled, after a pause and straight on.

It makes a campaign for rmsnorm, or takes a model's open one. Exits 1 if the trials after a pause
take over 1.5 s for rmsnorm, or 15 s for the model.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from operator_trials import RECORDED, workspace
from scratch import Clone, print_machine, print_row

SLOWER_OPERATOR = """
_run = run
def run(*arguments):
    return _run(*arguments).clone().clone()  # {}
"""
SLOWER_MODEL = """
_apply = apply
def apply(model):
    import time
    model = _apply(model)
    name = "generate" if "generate" in vars(model) else "forward"
    method = getattr(model, name)
    setattr(model, name, lambda *a, **k: time.sleep(0.05) or method(*a, **k))
    return model  # {}
"""


def reverted(made: Clone, addition: str, pauses: list[float]) -> list[float]:
    found = []
    for pause in pauses:
        solution = made.root / "solution.py"
        solution.write_text(solution.read_text() + addition.format(time.time()))
        time.sleep(pause)
        trial, seconds = made.timed("trial", "-m", "Something slower")
        print_row(f"after {pause:g} s", trial["status"], f"{seconds:.2f} s", trial["seconds"])
        if trial["status"] != "regressed":
            sys.exit(trial["reason"])
        found += [seconds] if pause else []
    print_machine(trial)
    return found


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, metavar="DIR", help="its workspace")
    if model := parser.parse_args().model:
        return median(reverted(Clone(model.absolute()), SLOWER_MODEL, [15, 0])) < 15
    with tempfile.TemporaryDirectory(prefix="autocuda-benchmark-") as scratch:
        made = workspace(Path(scratch, "rmsnorm"))
        made.autocuda("start", "--unchecked")
        made.autocuda("replay", RECORDED / "rmsnorm")
        return median(reverted(made, SLOWER_OPERATOR, [4, 4, 4, 0])) < 1.5


if __name__ == "__main__":
    sys.exit(not main())
