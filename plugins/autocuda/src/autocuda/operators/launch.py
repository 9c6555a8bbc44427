"""Runs a module of `operators` in any Python: `python launch.py MODULE ARGUMENTS...`.

One that opens with a dot lies beside `operators`, as `.models.pack` does.
It brings in autocuda alone, and none of the packages that were installed beside it.
"""

import importlib.util
import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    here = Path(__file__).absolute().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here.resolve()]
    spec = importlib.util.spec_from_file_location("autocuda", here.parent / "__init__.py")
    assert spec and spec.loader
    sys.modules["autocuda"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    name = importlib.util.resolve_name(f".{sys.argv.pop(1)}", "autocuda.operators")
    runpy.run_module(name, run_name="__main__")
