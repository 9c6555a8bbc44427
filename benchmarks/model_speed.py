"""Times a model's exported package beside eager PyTorch and torch.compile, with no autocuda.

Exits 1 unless the package beats both, and is within 5% of the time that its evidence gives.
"""

import argparse
import gc
import importlib
import runpy
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

import torch

MODES = "default", "reduce-overhead", "max-autotune"
CURVE_BATCHES = 10  # which come round again, so that the loss falls


@dataclass
class Figures:
    seconds: list[float]  # for each example
    peak: int  # bytes, over all of them
    losses: list[float]


def compiled(model: Any, mode: str) -> None:
    """As a user who knows PyTorch would."""
    model.to(memory_format=torch.channels_last)
    if not model.training and getattr(model, "generation_config", None):
        from transformers import CompileConfig

        options = {"cache_implementation": "static", "compile_config": CompileConfig(mode=mode)}
        model.generate = partial(model.generate, **options)
    else:
        model.compile(mode=mode)


def timed(work: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    began = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - began


def measure(workload: Path, prepare: Callable[[Any], Any], steps: int, curve: int) -> Figures:
    """The median of so many steps, after the loss curve and three that warm it up."""
    torch.manual_seed(0)
    file = runpy.run_path(str(workload))
    model, batches = file["build"](), [file["examples"]()[0] for _ in range(CURVE_BATCHES)]
    prepare(model)
    step = partial(file.get("step") or torch.no_grad()(lambda m, **given: m(**given)), model)
    losses = [float(step(**batches[n % CURVE_BATCHES])) for n in range(curve)]

    def rounds(count: int) -> list[list[float]]:
        return [[timed(partial(step, **e)) for e in file["examples"]()] for _ in range(count)]

    rounds(3)
    torch.cuda.reset_peak_memory_stats()
    seconds = [median(times) for times in zip(*rounds(steps), strict=True)]
    pools = (each for each in torch.cuda.memory_snapshot() if any(each["segment_pool_id"]))
    idle = sum(each["total_size"] - each["allocated_size"] for each in pools)  # in CUDA graphs
    return Figures(seconds, torch.cuda.max_memory_allocated() + idle, losses)


def print_decoding(workload: Path, prepare: Callable[[Any], Any], new: int) -> None:
    """A token's time is what a whole `generate` takes beyond one that stops at its first."""
    file = runpy.run_path(str(workload))
    prepare(model := file["build"]())
    example = file["examples"]()[0]

    def seconds(count: int) -> float:
        options = {"max_new_tokens": count, "min_new_tokens": count, "do_sample": False}
        return median(timed(partial(model.generate, **example, **options)) for _ in range(9))

    token = (seconds(new) - seconds(1)) / (new - 1)
    read = {model.get_output_embeddings().weight} | (
        {*model.parameters()} - {model.get_input_embeddings().weight}
    )
    one, other = torch.empty(2, 2**30, dtype=torch.uint8, device="cuda")
    copy = (
        20 * one.nbytes / min(timed(lambda: [one.copy_(other) for _ in range(10)]) for _ in "abc")
    )
    rate = sum(each.nbytes for each in read) / token
    print(f"a token: {1e6 * token:.0f} us; {rate / 1e9:.0f} GB/s, {rate / copy:.2f} of a copy's")


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", help="its name, once it is installed")
    parser.add_argument("--mode", action="append", help="of torch.compile; default: all three")
    parser.add_argument("--tokens", type=int, help="also time one of so many decoded tokens")
    parser.add_argument("--curve", type=int, default=0, help="also compare so many steps' losses")
    given = parser.parse_args()
    package = importlib.import_module(given.package)
    warnings.simplefilter("error", package.OriginalCodeWarning)
    workload = Path(package.__file__).parent / "task/workload.py"
    sys.path.insert(0, str(workload.parent))
    if given.tokens:
        print_decoding(workload, package.apply, given.tokens)
    versions = {"package": (package.apply, 15), "eager": (lambda _: None, 3)}
    versions |= {mode: (partial(compiled, mode=mode), 7) for mode in given.mode or MODES}
    peers = {}
    for place, (name, (prepare, steps)) in enumerate(versions.items()):
        torch.compiler.reset()
        gc.collect()
        torch.cuda.empty_cache()
        peers[name] = measure(workload, prepare, steps, given.curve if place < 3 else 0)
    own, met = peers.pop("package"), True
    for number, (name, state) in enumerate(package.EVIDENCE["states"].items()):
        times, seconds = {n: e.seconds[number] for n, e in peers.items()}, own.seconds[number]
        lead, off = min(times.values()) / seconds, seconds / state["after"] - 1
        said = ", ".join(f"{peer} {1e3 * each:.1f} ms" for peer, each in times.items())
        print(f"{name}: {1e3 * seconds:.1f} ms ({off:+.1%} from its evidence); {said}")
        print(f"  {lead:.2f}x the fastest peer, and the evidence says {state['of_limit']:.2f}x")
        met &= lead > 1 and abs(off) < 0.05
    least = min(each.peak for each in peers.values())
    print(f"peak memory: {own.peak / 1e9:.2f} GB, {own.peak / least:.2f} of the smallest peer's")
    if given.curve:
        eager, other = [*peers.values()][:2]
        ours, theirs = (
            fmean(abs(a - b) for a, b in zip(each.losses, eager.losses, strict=True))
            for each in (own, other)
        )
        print(f"the loss falls from {eager.losses[0]:.3f} to {eager.losses[-1]:.3f}")
        print(f"  on average {ours:.2g} from eager's, and torch.compile's is {theirs:.2g} from it")
    print(torch.cuda.get_device_name())
    return met


if __name__ == "__main__":
    sys.exit(not main())
