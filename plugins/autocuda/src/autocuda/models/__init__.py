"""Whole PyTorch models: a workspace for one, the server that judges it, and the exported package.

`runtime` and `portable` need PyTorch. They run in the user's own Python, so nothing that they
import may need another package.
"""

from autocuda.operators import TASK_FOLDER

WORKLOAD_FILE = "workload.py"
BACKWARD = " (backward)"  # ends the name of a hotspot in the backward pass
LIBRARY_FOLDER = "library"  # in a workspace, for its copies of the library's modules
SOURCES = ["*.py", "*.cu", "*.cuh", "*.cpp", "*.h"]  # the files of a solution


def solution_patterns(paths: list[str]) -> list[str]:
    """For the sources at a workspace's root, and in each package among these paths but the task."""
    split = (path.partition("/") for path in paths)
    packages = {folder for folder, _, rest in split if rest == "__init__.py"} - {TASK_FOLDER}
    inner = (f"{folder}/**/{each}" for folder in sorted(packages) for each in SOURCES)
    return [*SOURCES, *inner]
