"""A user's own server for the paired protocol. A module is a JSON file that says how to behave."""

import json
import os
import sys
import time
from pathlib import Path

modules = {}
journal = Path(os.environ["JOURNAL"])
states = [{"axes": {"T": "F16"}}, {"axes": {"T": "F32"}}]
print(json.dumps({"protocol": 1, "yardstick": "a copy", "states": states}), flush=True)
for line in sys.stdin:
    with journal.open("a") as file:
        file.write(f"{os.getpid()} {line}")
    command, side, *rest = line.rstrip("\n").split(" ", 2)
    reply = {"ok": True}
    if command == "load":
        modules[side] = json.loads(Path(rest[0]).read_text())
    elif command == "yardstick":
        reply = {"seconds": 1.0}
    elif (special := modules[side].get(command)) == "hang":
        time.sleep(600)
    elif special == "crash":
        sys.exit("fatal: out of memory")
    elif special:
        reply = special
    elif command == "time":
        reply = {"seconds": modules[side]["seconds"][int(rest[0])]}
    print(json.dumps(reply), flush=True)
