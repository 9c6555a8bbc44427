"""What `discover` makes of a program's text, commands and output."""

import random
import re

import pytest

from autocuda.core.errors import Refusal
from autocuda.project import regions
from autocuda.project.application import drawn
from autocuda.project.discover.arguments import arguments_in, with_arguments
from autocuda.project.discover.build_command import builds_to_try, rebuilding_everything
from autocuda.project.discover.launch_code import KernelUse, LaunchCode
from autocuda.project.discover.own_timer import PrintedCost, own_timer
from autocuda.project.discover.source import SourceFile
from autocuda.project.fields import Command
from autocuda.project.layout import parse_layout
from autocuda.project.sabotage.c_functions import functions

SOURCE = """#define BLOCK 256
#define REPEATS 100
struct Stopwatch { double lap() { return omp_get_wtime(); } };
__global__ void init_field(float* a) { a[threadIdx.x] = 1; }
__device__ float twice(float a) { return 2 * a; }
__global__ void advance(float* a) {
  a[threadIdx.x] = twice(a[threadIdx.x]);
}
void advance_cpu(float* host_values) {
  host_values[0] *= 2;
}
void launch_all(float* a) {
  advance<<<1, BLOCK>>>(a);
}
int main(int argc, char** argv) {
  const int size = atoi(argv[1]);
  cudaMalloc(&on_gpu, size);
  init_field<<<1, BLOCK>>>(on_gpu);
  Stopwatch watch;
  for (int i = 0; i < REPEATS; ++i) {
    launch_all(on_gpu);
  }
  double seconds = watch.lap();
  cudaMemcpy(values, on_gpu, size, cudaMemcpyDeviceToHost);
  printf("took %f", seconds);
  advance_cpu(expected);
  for (int i = 0; i < size; ++i) wrong += values[i] != expected[i];
}
"""
USES = {"advance": KernelUse(100, 0.999), "init_field": KernelUse(1, 0.001)}
JUDGES = [
    "omp_get_wtime",
    "] = 1",
    "host_values",
    "atoi",
    "watch",
    "printf",
    "wrong",
    "REPEATS 100",
]


def editable(**options):
    code = LaunchCode([SourceFile("a.cu", SOURCE)], USES, **options)
    return "".join(regions.split(SOURCE, code.editable())[1::2]), code.repetitions


def test_kernels_and_launches_are_editable_and_their_judges_are_not():
    text, repetitions = editable(repeats=None)
    for part in (
        "BLOCK 256",
        "2 * a",
        "advance<<<",
        "launch_all(on_gpu)",
        "cudaMalloc",
        "cudaMemcpy",
    ):
        assert part in text
    assert [part for part in [*JUDGES, "i < REPEATS"] if part in text] == []
    assert repetitions == [100]


def test_a_loop_of_real_steps_is_editable():
    text, repetitions = editable(repeats=False)
    assert "i < REPEATS" in text and repetitions == []


def test_under_the_programs_own_timer_only_what_it_covers_is_editable():
    text, _ = editable(repeats=None, only_timed=True)
    assert "launch_all(on_gpu)" in text and "advance<<<" in text
    assert "cudaMalloc" not in text and "cudaMemcpy" not in text


def test_only_the_numbers_of_an_input_vary():
    command = "N=8 mpirun -np 4 ./app2 --port 8080 --device 7 -s=64 in_10.bin 1 300 1e-6 2>&1"
    found = arguments_in(command)
    assert [each.text for each in found] == ["64", "300", "1e-6", "1"]
    template = with_arguments(command, {each: next(each.options())[1] for each in found})
    assert "-s={45..83} in_10.bin {2..4} {210..390} {1.000e-07..1.000e-06} 2>&1" in template
    for half in (0, 1):
        size, count, tolerance, _ = (
            a.text
            for a in arguments_in(drawn(template.replace("{2..4}", "1"), half, random.Random(1)))
        )
        assert int(size) % 2 and int(count) % 2
        assert (int(size) > 64, int(count) > 301, float(tolerance) > 3.2e-7) == (half,) * 3


@pytest.mark.parametrize(
    ("words", "reading", "divisor"),
    [
        (("Solve time (s):", ""), "1.020", 1),
        (("Average kernel time", "(us)"), "10050.5", 100),
        (("t =", "usec/iter"), "10050.5", 100),
        (("CPU time", "ms"), "1020.0", None),
        (("Elapsed", "s"), "1.0", None),
        (("Reading took", "ms"), "3.215", None),
        (("Bandwidth", "GB/s"), "1.020", None),
    ],
)
def test_an_own_timer_must_stand_for_the_gpus_work(words, reading, divisor):
    timer = own_timer([PrintedCost(words, 0, [reading])], [100], in_kernels=1.0, span=1.1)
    assert (timer and timer.divisor) == divisor
    assert not timer or re.search(timer.pattern, f" {reading}  ".join(words))["value"] == reading


def test_a_build_is_tried_for_this_card_first():
    def first(text, makefile=""):
        return next(builds_to_try(Command(command=text), makefile))

    assert first("make -j", "SM_VERSION = 80\nGPU_ARCH ?= sm_60\n").command == (
        "make -j SM_VERSION={arch} GPU_ARCH=sm_{arch}"
    )
    assert first("make ARCH=sm_90", "ARCH = sm_60").command == "make ARCH=sm_90"
    assert first("cmake -B b && make -C b").env == {"CUDAARCHS": "$AUTOCUDA_ARCH"}
    assert rebuilding_everything(Command(command="cd a && make b")).command == "cd a && make -B b"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("metric: nvbench, application: {}", "metric: wall"),
        ("metric: wall, application: {unseen: './a {9..3}'}", "LOW..HIGH"),
        ("metric: wall, application: {vary: [everything]}", "seed"),
    ],
)
def test_a_mistake_in_an_application_is_refused(keys, message):
    text = f"---\nschema: 1\nbenchmarks: [{{name: a, editable: a.cu, run: ./a, {keys}}}]\n---\n"
    with pytest.raises(Refusal, match=re.escape(message)):
        parse_layout(text.encode())


def test_check_spoils_no_parameter_that_may_not_be_built():
    text = "void k(float* a,\n#ifdef B\n  float* b,\n#else\n  float* c,\n#endif\n  int n) {}"
    [function] = functions(text)
    assert function.parameters == ["float* a", "int n"]
