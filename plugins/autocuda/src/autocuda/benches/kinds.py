"""Which kind of bench runs a layout's benchmark. Nothing outside this package asks that."""

from autocuda.benches.application import ApplicationBench
from autocuda.benches.bench import Abilities, Bench
from autocuda.benches.capture import CaptureBench
from autocuda.benches.model import ModelBench
from autocuda.benches.operator import OperatorBench
from autocuda.benches.paired import PairedBench
from autocuda.benches.whole_runs import WholeRunBench
from autocuda.core.errors import Refusal
from autocuda.project.layout import Benchmark, Layout

# By the layout's key that selects each. The first that a benchmark has decides.
KINDS: dict[str, type[Bench]] = {
    "model": ModelBench,
    "operator": OperatorBench,
    "paired": PairedBench,
    "capture": CaptureBench,
    "application": ApplicationBench,
    "run": WholeRunBench,
}


def kind_of(benchmark: Benchmark) -> type[Bench]:
    return next(kind for key, kind in KINDS.items() if getattr(benchmark, key, None))


def abilities(benchmark: Benchmark) -> Abilities:
    return kind_of(benchmark).abilities


def needs_gpu(benchmark: Benchmark) -> bool:
    return any("{arch}" in step.command for step in benchmark.commands())


def require_no_need_of_a_gpu(layout: Layout) -> None:
    for benchmark in layout.benchmarks:
        if needs_gpu(benchmark):
            raise Refusal(
                f"The benchmark {benchmark.name} needs an NVIDIA GPU, and none was found. Run "
                "`autocuda doctor`, or try `autocuda demo`, which also works without one."
            )
