"""Tries a workload for `new`: `describe TASK_FOLDER`. It prints how many examples there are."""

from __future__ import annotations

import gc
import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from autocuda.models import WORKLOAD_FILE
from autocuda.operators import IMPORTS_FILE
from autocuda.operators.runtime.faults import BadTask
from autocuda.operators.runtime.preload import keep_bytecode


def describe(folder: Path) -> dict[str, object]:
    # These load PyTorch, which must wait for `keep_bytecode`.
    from autocuda.models.runtime.judge import Judge
    from autocuda.models.runtime.workload import Workload

    os.chdir(folder)
    sys.path.insert(0, str(folder))

    def workload() -> Workload:
        gc.freeze()  # or each count of memory would go through all that was imported
        return Workload(folder / WORKLOAD_FILE)

    with TemporaryDirectory(prefix="autocuda-") as scratch:
        judge = Judge(workload, Path(scratch, "facts.json"), None)
    names = {type(each).__module__ for each in judge.reference.model.modules()}
    installed = (
        n for n in names if "-packages/" in (getattr(sys.modules.get(n), "__file__", "") or "")
    )
    libraries = {name for name in installed if not name.startswith("torch.")}
    if any(name.startswith("transformers.") for name in libraries):
        libraries.add("transformers.models.auto.modeling_auto")
    (folder / IMPORTS_FILE).write_text("".join(f"{name}\n" for name in sorted(libraries)))
    return {"workloads": len(judge.facts.states), "notes": judge.facts.remarks}


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    keep_bytecode()
    try:
        print(f"\n{json.dumps(describe(Path(sys.argv[1]).absolute()))}")
    except BadTask as problem:
        sys.exit(f"\n{problem}")
    finally:
        gc.unfreeze()  # or an extension would report leaks after the last line
