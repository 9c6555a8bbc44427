"""Stands in for Claude Code: it thinks, sets one of the matmul's constants at random, and asks.

It runs until it is ended. Its arguments are the seconds to think, and a file for the trials' times.
"""

import json
import os
import random
import re
import subprocess
import sys
import time
from pathlib import Path

KERNEL = Path("kernels/matmul/kernel.cuh")
VALUES = {"rows": (2, 4), "cols": (2, 4), "stages": (2, 3, 4), "band": (2, 4, 8, 16)}
MARKED = re.compile(rf"(int ({'|'.join(VALUES)}) = )(\d+);(.*// tune )")
CONFLICT = re.compile(r"<<<<<<< ours\n.*?=======\n(.*?)>>>>>>> theirs\n", re.S)


def edited(source: str, rng: random.Random) -> str:
    """A comment makes the text new, so that the ledger never has the answer."""
    if CONFLICT.search(source):
        return CONFLICT.sub(r"\1", source)
    found = rng.choice([*MARKED.finditer(source)])
    value = rng.choice([each for each in VALUES[found[2]] if each != int(found[3])])
    line = f"{found[1]}{value};  /* {rng.getrandbits(40)} */  // tune "
    return source[: found.start()] + line + source[found.end() :]


def main() -> None:
    think, times, rng = float(sys.argv[1]), Path(sys.argv[2]), random.Random()
    pause = rng.uniform(0, think)  # as in the midst of a night, and not all at once
    while True:
        message = {"id": str(time.time()), "content": [], "usage": {"input_tokens": 1}}
        print(json.dumps({"type": "assistant", "message": message}), flush=True)
        time.sleep(pause)
        KERNEL.write_text(edited(KERNEL.read_text(), rng))
        began, pause = time.time(), think
        command = "autocuda", "trial", "-m", "Set a constant", "--json"
        trial = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        row = {"began": began, "ended": time.time(), "trials": [trial, *trial.get("then", [])]}
        with times.open("a") as file:
            print(json.dumps(row | {"iteration": os.environ["AUTOCUDA_ITERATION"]}), file=file)


if __name__ == "__main__":
    main()
