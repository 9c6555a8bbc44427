"""The two builds of a model's benchmark: `server OUT SETTINGS` and `module OUT`."""

import json
import sys
from pathlib import Path

from autocuda.core.errors import Refusal
from autocuda.models import solution_patterns
from autocuda.operators.pack import pack_server, pack_sources

if __name__ == "__main__":
    half, target, argument = sys.argv[1:]
    try:
        if half == "server":
            answers = "autocuda.models.runtime.requests"
            pack_server(Path(target), json.loads(argument), answers)
        else:
            packages = [each.as_posix() for each in Path().glob("*/__init__.py")]
            pack_sources(Path(target), solution_patterns(packages))
    except Refusal as problem:
        sys.exit(f"error: {problem}")
