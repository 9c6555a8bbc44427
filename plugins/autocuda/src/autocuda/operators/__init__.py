"""PyTorch operator tasks: reading them, a workspace for one, and the server that judges it.

`runtime` needs PyTorch. It runs in the user's own Python, so nothing here may need another package.
"""

TASK_FOLDER = "task"
FACTS_FILE = "operator.json"
IMPORTS_FILE = "imports.txt"  # the libraries that a keeper loads ahead
HEADER_FILE = "task.h"
PYTHON_SOLUTION, CUDA_SOLUTION = "solution.py", "solution.cu"
