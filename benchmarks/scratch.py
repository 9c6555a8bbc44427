"""What the benchmarks share: a fresh clone of this repository, driven by its own autocuda."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
KERNELS = ["memcpy", "sigmoid", "stencil", "matmul"]


class Clone:
    def __init__(self, root: Path, checkout: Path | None = None) -> None:
        """Its commands are those of `checkout`, or else its own."""
        self.root, self.checkout = root, checkout or root

    def run(self, *command: str | Path, check: bool = True) -> tuple[str, float]:
        """A command's output, and its seconds from start to exit."""
        paths = [str(self.checkout / "plugins/autocuda/src"), os.environ.get("PYTHONPATH", "")]
        env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
        began = time.perf_counter()
        ended = subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True)
        seconds = time.perf_counter() - began
        if ended.returncode and (check or "Traceback" in ended.stderr):
            sys.exit(f"{' '.join(map(str, command))} failed:\n{ended.stdout}{ended.stderr}")
        return ended.stdout, seconds

    def timed(self, *arguments: str | Path) -> tuple[Any, float]:
        output, seconds = self.run(sys.executable, "-m", "autocuda", *arguments, "--json")
        return json.loads(output), seconds

    def autocuda(self, *arguments: str | Path) -> Any:
        return self.timed(*arguments)[0]

    def commit(self, path: str, message: str) -> None:
        identity = "-c", "user.name=autocuda", "-c", "user.email=autocuda@localhost"
        self.run("git", "add", path)
        self.run("git", *identity, "commit", "--no-verify", "--no-gpg-sign", "-m", message)

    def add_bench(self, name: str, bench: str, kernel: Path) -> None:
        self.kernel(name).parent.mkdir()
        self.kernel(name).with_name("bench.cu").write_text(bench)
        self.kernel(name).write_text(kernel.read_text())
        self.commit("kernels", f"Add the benchmark {name}")
        (self.root / "project-layout.md").unlink()
        self.autocuda("discover")

    def kernel(self, name: str) -> Path:
        return self.root / "kernels" / name / "kernel.cuh"

    def best(self, name: str) -> str:
        return (self.root / "campaigns" / name / "best.cuh").read_text()


@contextmanager
def fresh_clone() -> Iterator[Clone]:
    with tempfile.TemporaryDirectory(prefix="autocuda-benchmark-") as folder:
        subprocess.run(["git", "clone", "--quiet", ROOT, f"{folder}/clone"], check=True)
        clone = Clone(Path(folder, "clone"))
        clone.autocuda("discover")
        yield clone


def chosen_kernels(description: str | None) -> list[str]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--kernel", action="append", choices=KERNELS, help="default: all four")
    return parser.parse_args().kernel or KERNELS


def predicted_arch(description: str | None) -> str | None:
    """None if the card is to be measured too."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--predict",
        nargs="?",
        const="sm_90",
        metavar="sm_N",
        help="stop after the predictions, which need no GPU (default: sm_90)",
    )
    return parser.parse_args().predict


def target_flag(arch: str) -> str:
    """For nvcc. With no PTX, the driver can run only the code that is inspected."""
    if arch == "native":
        return "-arch=native"
    return f"-gencode=arch={arch.replace('sm', 'compute')},code={arch}"


def print_machine(record: dict[str, Any]) -> None:
    print("{gpu}, driver {driver}, CUDA {toolkit}".format(**record["environment"]))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
