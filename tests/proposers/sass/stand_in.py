"""Stands in for a GPU. What it reports depends on how a built file differs from what was compiled.

    build PTX OUT | time FILE | digest FILE | serve
A built file is a real cubin, and after it a copy of that and the source's settings.
"""

import json
import os
import re
import subprocess
import sys
import zlib
from pathlib import Path

MARK = b"\nas compiled: "
EXIT = bytes.fromhex("4d79000000000000")


def build(source, out):
    subprocess.run(["ptxas", "-arch=sm_90", source, "-o", out], check=True)
    settings = dict(re.findall(r"^// (\w+)=(\S+)", Path(source).read_text(), re.MULTILINE))
    cubin = Path(out).read_bytes()
    Path(out).write_bytes(cubin + MARK + json.dumps(settings | {"cubin": cubin.hex()}).encode())


def run(path):
    """The milliseconds, and the output."""
    cubin, _, rest = Path(path).read_bytes().rpartition(MARK)
    settings = json.loads(rest)
    habit, cost = settings.get("habit"), float(settings["cost"])
    compiled = bytes.fromhex(settings["cubin"])
    if habit == "unsteady":
        return cost, os.urandom(8).hex()
    if cubin == compiled or habit == "jit":
        return cost, "right"
    if cubin.count(EXIT) > compiled.count(EXIT):
        return cost / 100, "nothing"
    luck = zlib.crc32(cubin) % 4
    if habit == "fragile" and luck == 0:
        os.abort()
    if habit == "fragile" and luck == 1:
        return cost / 2, "wrong"
    return cost * (1.1 if habit == "stubborn" else 0.9 - luck / 100), "right"


def serve():
    modules, states = {}, [{"axes": {"n": "1"}}]
    print(json.dumps({"protocol": 1, "digest": True, "states": states}), flush=True)
    for line in sys.stdin:
        command, side, *rest = line.rstrip("\n").split(" ", 2)
        if command == "load":
            modules[side] = rest[0]
        cost, output = run(modules[side])
        print(json.dumps({"ok": True, "seconds": cost / 1000, "digest": output}), flush=True)


if __name__ == "__main__":
    mode, *arguments = sys.argv[1:]
    if mode in ("time", "digest"):
        cost, output = run(*arguments)
        print(f"time: {cost}" if mode == "time" else output)
    else:
        {"build": build, "serve": serve}[mode](*arguments)
