"""From two commands to a merge, on programs of our own."""

import yaml

from autocuda.project import regions
from autocuda.project.regions import Editable
from support import needs_gpu, needs_no_gpu

WRONG_HEAT = {
    "a dropped tail": ("(n + BLOCK - 1) / BLOCK", "n / BLOCK", "on the unseen input"),
    "a skipped step": ("step < steps", "step < steps - 1", "download 2"),
    "float for double": ("const double left", "const float left", "float64"),
    "a fitted size": (
        "int n, int steps) {",
        "int n, int steps) {\n  n = n < 4096 ? n : 4096;",
        "unseen input",
    ),
    "fitted values": (
        "  double *change,",
        "  int blocks_ = (n + 127) / 128;\n  again<<<blocks_, 128>>>(heat, n);\n  double *change,",
        "other values in what the program uploads",
    ),
}
AGAIN = """__global__ void again(double* heat, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) heat[i] = 2 + sin(0.37 * i) + cos(0.011 * i);
}

"""


def benchmark_of(project):
    return yaml.safe_load(project.read("project-layout.md").split("---\n")[1])["benchmarks"][0]


def edited(project, name, *changes):
    text = project.read(name)
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    project.write({name: text})
    return project.run("trial", "-m", "An idea")


def test_a_program_with_no_check_refuses_wrong_edits_and_keeps_a_right_one(program, cuda):
    project = program("heat", "rod/")
    # So that every edit below is much faster, and only validation stands in its way.
    wait = '  system("sleep 0.6");\n' if cuda else '  system("sleep 0.05");\n'
    slowed = project.read("rod/heat.cu").replace(
        "  cudaFree(change);\n", f"{wait}  cudaFree(change);\n"
    )
    project.commit({"rod/heat.cu": slowed})
    found = project.run("discover", "rod", "--build", "make", "--run", "./heat 4096 50")
    assert found["benchmarks"] == ["rod"]
    own = benchmark_of(project)
    assert own["build"] == {"command": "make ARCH=sm_{arch}", "folder": "rod"}
    assert own["application"] == {
        "unseen": [
            "./heat {2867..5325} {35..65}",
            "./heat {20..204} 50",
            "./heat {8193..10240} {101..125}",
        ],
        "vary": ["uploads"],
    }
    assert project.dirty() == ["?? project-layout.md"]
    project.run("start", "--tag", "t", "--max-pairs", "12")
    baseline = project.run("show", "0")
    assert "flow" in [each["name"] for each in baseline["hotspots"]["rod"]["hotspots"]]

    for fault, (old, new, reason) in WRONG_HEAT.items():
        changes = [(wait, ""), (old, new), ("double advance", f"{AGAIN}double advance")]
        trial = edited(project, "rod/heat.cu", *changes)
        assert trial["status"] == "validation_error", (fault, trial["reason"])
        assert reason in trial["reason"], fault
    trial = edited(project, "rod/heat.cu", ("2 + sin(0.37 * i)", "2.0"))
    assert trial["status"] == "rejected"

    each_step = "\n    cudaMemcpy(&first, change, sizeof first, cudaMemcpyDeviceToHost);"
    last = "\n    if (step + 1 == steps) first = on_host(change);"
    helper = "double on_host(double* at) {\n  double two[2];\n"
    helper += "  cudaMemcpy(two, at, sizeof two, cudaMemcpyDeviceToHost);\n  return two[0];\n}\n\n"
    regrouped = (
        "0.23 * (left + right - 2 * heat[i])",
        "0.23 * left + 0.23 * right - 0.46 * heat[i]",
    )
    changes = [(wait, ""), (each_step, last), ("double advance", f"{helper}double advance")]
    # A setting that equals one of the input's values, and so must not be varied with them.
    setting = (
        "  const double three = 3;\n  cudaMemcpy(change, &three, 8, cudaMemcpyHostToDevice);\n"
    )
    setting += "  if (on_host(change) != 3) return 0;\n  const int blocks"
    changes.append(("  const int blocks", setting))
    trial = edited(project, "rod/heat.cu", *changes, regrouped, ("BLOCK = 128", "BLOCK = 64"))
    assert trial["status"] == "improved", trial["reason"]
    copies = [
        h["calls"] for h in trial["hotspots"]["rod"]["hotspots"] if "host after flow" in h["name"]
    ]
    assert copies[0] == 1
    assert project.run("hotspots")["hotspots"][0]["source"].startswith("rod/heat.cu:")
    if not cuda:  # where the sanitizers would take a while
        assert project.run("finish")["ok"]


def test_a_benchmark_keeps_its_own_timer_check_and_repetitions(program, cuda):
    project = program("dot")
    run = "./dot 1000000 50" if cuda else "./dot 50000 20"
    project.run("discover", "--build", "make", "--run", run)
    own, repeats = benchmark_of(project), int(run.split()[-1])
    assert own["run"]["pass"] == "PASS"
    assert own["metric"]["unit"] == "ms"
    application = own["application"]
    assert application.pop("unseen")[0].endswith(f"}} {repeats}")
    assert application == {"vary": ["seed"], "timer_divisor": repeats, "repeats": repeats}
    checked = project.run("check")["benchmarks"]["dot"]
    assert checked["edit_is_timed"]
    assert checked["sabotage"] == {"no work": "caught", "a wrong value": "caught"}
    source = project.read("dot.cu")
    parts = regions.split(source, [Editable(**entry) for entry in own["editable"]])
    for outside in ("cudaMalloc", "r < repeats", "cudaEventRecord", "rand()", "sum += a[i] * exp("):
        assert outside in source and outside not in "".join(parts[1::2])
    # The referee's own rules must hold where a user makes more editable.
    head, rest = project.read("project-layout.md").split("  editable:\n")
    project.write(
        {"project-layout.md": f"{head}  editable: dot.cu\n{rest[rest.index('  build:') :]}"}
    )
    project.start("--max-pairs", "12")
    once = edited(project, "dot.cu", ("    partial_sums<<<", "    if (!r) partial_sums<<<"))
    assert "every repetition" in once["reason"]
    early = "  const int blocks = 256;\n"
    upload = "b.data(), n * sizeof(float), cudaMemcpyHostToDevice);\n"
    work = "  for (int k = 0; k < 20; ++k) partial_sums<<<blocks, 1>>>(on_a, on_b, on_sums, n);\n"
    idle = (
        "    partial_sums<<<blocks, 1>>>(on_a, on_b, on_sums, n);",
        "    partial_sums<<<1, 1>>>(on_a, on_b, spare, 0);",
    )
    spare = (early, f"{early}  float* spare;\n  cudaMalloc(&spare, 4);\n")
    hoisted = edited(project, "dot.cu", idle, spare, (upload, upload + work))
    assert "out of that timer's sight" in hoisted["reason"]
    # Another number of partial sums, which is quicker on either kind of machine.
    trial = edited(
        project,
        "dot.cu",
        ("blocks = 256", f"blocks = {4096 if cuda else 2}"),
        ("expf(b[i])", "expf(b[i]) "),
    )
    assert trial["status"] != "validation_error", trial["reason"]


@needs_no_gpu
def test_check_fails_if_no_wrong_kernel_can_be_tried(program):
    project = program("heat")
    refusing = project.read("Makefile").replace(
        "\tnvcc", "\t! grep -q AUTOCUDA_SABOTAGE $<\n\tnvcc"
    )
    project.commit({"Makefile": refusing})
    project.run("discover", "--build", "make", "--run", "./heat 512 3")
    found = project.run("check", code=1)
    assert "nothing shows that validation can fail" in " ".join(found["problems"])
    assert found["benchmarks"]["heat"]["edit_is_timed"] is None


def test_discover_says_why_it_writes_nothing(program):
    project = program("heat")

    def error(build, run, code):
        return project.run("discover", "--build", build, "--run", run, code=code)["error"]

    assert "the build exited with 3" in error("exit 3", "./heat 512 3", 1)
    assert "launched no kernel" in error("true", "true", 1)
    assert "Make its paths relative" in error("make", f"{project.root}/heat", 2)
    assert project.dirty() == []
    project.write({"project-layout.md": "Mine"})
    assert "never overwritten" in error("make", "./heat 512 3", 2)
    assert project.read("project-layout.md") == "Mine"


@needs_gpu
def test_a_race_is_refused(program):
    project = program("blur")
    wait, loop = 'system("sleep 1");', "  for (int step = 0;"
    project.commit({"blur.cu": project.read("blur.cu").replace(loop, f"  {wait}\n{loop}")})
    project.run("discover", "--build", "make", "--run", "./blur")
    project.start("--max-pairs", "12")
    trial = edited(project, "blur.cu", (wait, ""), ("__syncthreads();", ""))
    assert trial["status"] == "validation_error", trial["reason"]
