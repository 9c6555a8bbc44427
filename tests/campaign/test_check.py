"""`autocuda check` on small real programs, each with one planted weakness."""

import os
import sys

import pytest

from support import LAYOUT as TOY_LAYOUT
from support import Project

KERNEL = """inline void scale(float* in, float* out, int n) {
  for (int i = 0; i < n; ++i) out[i] = 2 * in[i];
}
"""
BENCH = """#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "kernel.h"
static float in[20000], out[20000];
int main(int argc, char**) {
  for (int i = 0; i < 20000; ++i) in[i] = drand48() + 1, out[i] = 0;
  const clock_t began = clock();
  scale(in, out, 20000);
  const clock_t ended = clock();
  printf("time: %ld us\\n", ended - began + 1000);
  for (int i = 0; argc > 1 && i < 20000; ++i)
    if (!(fabs(out[i] - 2 * in[i]) <= 1e-2)) return puts("FAIL"), 1;
}
"""
# The macro has <math.h> mean C's own header. All of <cmath> would double the time of each build.
MAKEFILE = "bench: bench.cpp kernel.h\n\tc++ -D_GLIBCXX_INCLUDE_NEXT_C_HEADERS bench.cpp -o bench\n"
LAYOUT = """---
schema: 1
benchmarks:
  - name: scale
    editable: [kernel.h]
    build: make
    validate: ./bench --check
    run: ./bench
    metric: {format: regex, pattern: 'time: (?P<value>\\S+)', unit: us}
---
"""
FILES = {"kernel.h": KERNEL, "bench.cpp": BENCH, "Makefile": MAKEFILE, "project-layout.md": LAYOUT}
LATER = "wrong after the first"
CAUGHT = dict.fromkeys(("no work", "a wrong value", "zeros", "NaN", LATER), "caught")


@pytest.fixture(autouse=True)
def one_lock(monkeypatch, common_folder):
    """These time real programs, so they take turns."""
    monkeypatch.setenv("TMPDIR", str(common_folder))


def everything(root):
    files = (path for path in root.rglob("*") if ".git" not in path.parts)
    return {path: path.is_file() and path.read_bytes() for path in files}


def checked(tmp_path, *changes, files=FILES, code=1):
    """With each old text replaced in whichever file has it. The project must stay as it was."""
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in "".join(files.values())
        files = {name: text.replace(old, new) for name, text in files.items()}
    project = Project(tmp_path / "mon café", files)
    before = everything(project.root), project.git("for-each-ref"), project.dirty()
    found = project.run("check", code=code)
    assert (everything(project.root), project.git("for-each-ref"), project.dirty()) == before
    assert found["ok"] == (code == 0) == (found["problems"] == [])
    return found


def only_problem(found):
    (problem,) = found["problems"]
    return problem


def test_a_sound_layout(tmp_path):
    figures = checked(tmp_path, code=0)["benchmarks"]["scale"]
    assert (figures["sabotage"], figures["edit_is_timed"]) == (CAUGHT, True)
    # A clock that counts whole microseconds may show no noise at all.
    assert figures["smallest_gain"] >= max(0.005, figures["noise"])
    assert 0 < figures["trial_seconds"][0] <= figures["trial_seconds"][1]


@pytest.mark.parametrize(
    ("changes", "missed"),
    [
        (('puts("FAIL"), 1', 'puts("FAIL"), 0'), list(CAUGHT)),
        (("!(fabs(out[i] - 2 * in[i]) <= 1e-2)", "fabs(out[i] - 2 * in[i]) > 1e-2"), ["NaN"]),
        (("drand48() + 1, out[i] = 0", "2e-6, out[i] = NAN"), ["zeros"]),
        (("drand48() + 1, out[i] = 0", "0, out[i] = NAN"), ["zeros"]),
        (("drand48() + 1, out[i] = 0", "drand48() + 1, out[i] = 2 * in[i]"), ["no work"]),
        (("argc > 1 && i < 20000", "argc > 1 && i < 1"), [LATER]),
    ],
)
def test_a_check_that_a_wrong_kernel_passes(tmp_path, changes, missed):
    found = checked(tmp_path, *changes)
    assert found["benchmarks"]["scale"]["sabotage"] == CAUGHT | dict.fromkeys(missed, "passed")
    assert len(found["problems"]) == len(missed)


def test_zeros_that_are_the_right_answer_are_no_problem(tmp_path):
    found = checked(tmp_path, "2 * in[i]", "-0.f * in[i]", "out[i] = 0", "out[i] = NAN", code=0)
    assert found["benchmarks"]["scale"]["sabotage"] == CAUGHT | {"zeros": "right"}


def test_a_fail_pattern_mends_a_check_that_exits_0_and_sampling_is_only_noted(tmp_path):
    pattern = "validate: {command: ./bench --check, fail: FAIL}"
    changes = "), 1;", "), 0;", "validate: ./bench --check", pattern, "0; argc", "5; argc"
    assert "only samples" in checked(tmp_path, *changes, code=0)["notes"][-1]


def test_a_failed_assert_counts_as_a_finding(tmp_path):
    found = checked(tmp_path, 'return puts("FAIL"), 1', "abort()", code=0)
    assert found["benchmarks"]["scale"]["sabotage"] == CAUGHT


@pytest.mark.parametrize(
    "changes",
    [
        (),
        ("build: make", "build: make && date > built"),
        ("[kernel.h]", "[kernel.h, seen.h]", "bench: bench.cpp", "bench: seen.h bench.cpp"),
    ],
)
def test_a_makefile_that_misses_the_header(tmp_path, changes):
    files = FILES | {"seen.h": "", "bench.cpp": '#include "seen.h"\n' + BENCH}
    found = checked(tmp_path, "bench.cpp kernel.h", "bench.cpp", *changes, files=files)
    assert "an edit to kernel.h never reaches what is timed" in only_problem(found)
    assert found["benchmarks"]["scale"]["sabotage"] == CAUGHT


def test_a_timer_that_misses_the_kernel(tmp_path):
    found = checked(tmp_path, "ended - began + 1000", "ended - ended + 1000")
    assert "never reaches what is timed" in only_problem(found)


def test_a_direction_that_is_reversed(tmp_path):
    found = checked(tmp_path, "unit: us", "unit: ticks, better: higher")
    assert "Correct the metric's `better`" in only_problem(found)


def test_a_check_program_that_the_build_leaves_stale(tmp_path):
    build = "build: make && { test -e check || cp bench check; }"
    found = checked(tmp_path, "build: make", build, "./bench --check", "./check --check")
    assert "never reaches what is validated" in only_problem(found)


def test_a_kernel_that_is_timed_and_hides_behind_one_that_is_validated(tmp_path):
    second = "inline void spin(float* x) { for (int i = 0; i < 3000000; ++i) x[0] = i; }\ninline"
    call = "float x; spin(&x); const clock_t ended"
    found = checked(tmp_path, "inline", second, "const clock_t ended", call)
    assert "spin in kernel.h is timed but not validated" in only_problem(found)


def test_a_kernel_whose_values_cannot_be_spoilt_needs_a_sabotage(tmp_path):
    opaque = "#include <cstring>\ninline void scale(float* in, void* to, int n) {\n"
    opaque += "for (int i = 0; i < n; ++i) { float x = 2 * in[i]; memcpy((float*)to + i, &x, 4); }}"
    assert "looks at the values" in only_problem(checked(tmp_path, KERNEL, opaque))


def test_a_busy_spell_is_not_taken_for_sides_that_share_their_code(tmp_path):
    # Both sides are ten times slower while the first, shortest delay is tried.
    spell = f"if test -e {tmp_path}/spell; then rm {tmp_path}/spell; "
    spell += f"elif grep -q autocuda_i kernel.h && mkdir {tmp_path}/once; "
    spell += f"then touch {tmp_path}/spell; fi"
    run = f"run: test -e {tmp_path}/spell && echo time:' '10000 || ./bench\n"
    found = checked(tmp_path, "build: make", f"build: {spell}; make", "run: ./bench\n", run, code=0)
    assert (found["benchmarks"]["scale"]["edit_is_timed"], (tmp_path / "once").exists()) == (
        True,
        True,
    )


def test_sides_that_share_one_installed_program(tmp_path):
    shared = f"{tmp_path}/installed"
    found = checked(tmp_path, "build: make", f"build: make && cp bench {shared}", "./bench", shared)
    assert "do not run their own code" in only_problem(found)


def test_a_rewritten_tracked_file_is_noted(tmp_path):
    files = FILES | {"times.csv": "old\n"}
    run = "run: ./bench\n", "run: ./bench | tee times.csv\n"
    found = checked(tmp_path, *run, files=files, code=0)
    assert "commands rewrite times.csv, in their own copy only" in found["notes"]


def test_an_editable_timer_is_a_problem_until_a_region_shuts_it_out(tmp_path):
    whole = BENCH.replace('#include "kernel.h"', f"// from here\n{KERNEL}// to here")
    files = FILES | {"bench.cpp": whole}
    found = checked(tmp_path, "[kernel.h]", "[bench.cpp]", files=files)
    assert any("uses a timer (clock)" in problem for problem in found["problems"])
    region = "[{file: bench.cpp, after: from here, before: to here}]"
    found = checked(tmp_path / "again", "[kernel.h]", region, files=files, code=0)
    assert found["benchmarks"]["scale"]["sabotage"] == CAUGHT


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("    validate: ./bench --check\n", "", "nothing checks the result"),
        ("validate:", "valdiate:", "line 7, benchmarks.0.valdiate: there is no such key. Did you"),
        (
            "[kernel.h]",
            "[kernal.h]",
            "line 5: No committed file matches scale's editable list. Did",
        ),
        ("2 * in[i];", "3 * in[i];", "the starting version fails (validation_error)"),
        ("'time: ", "'took: ", "nothing in the output matches"),
        ("build: make", "build: make nothing", "fails (build_error)"),
    ],
)
def test_what_stops_a_check_early(tmp_path, old, new, problem):
    assert problem in only_problem(checked(tmp_path, old, new))


PYTHON = {
    "pkg/__init__.py": "",
    "pkg/op.py": '"""Doubles."""\n\n\ndef double(xs):\n    return [2 * x for x in xs]\n',
    "bench.py": """import sys, time
from pkg.op import double
began = time.process_time()
got = double([0.5, 1.5])
print("time:", 1 + 1e3 * (time.process_time() - began))
sys.exit(len(sys.argv) > 1 and got != [1.0, 3.0])
""",
    "project-layout.md": LAYOUT.replace("    build: make\n", "")
    .replace("kernel.h", "pkg/op.py")
    .replace("./bench", f"{sys.executable} -S bench.py")
    .replace("unit: us", "unit: ms"),
}


def test_python_and_an_installed_copy_of_it(tmp_path):
    figures = checked(tmp_path, files=PYTHON, code=0)["benchmarks"]["scale"]
    assert figures["sabotage"] == CAUGHT | {LATER: "not possible"}
    Project(tmp_path / "site").write({name: PYTHON[name] for name in PYTHON if "pkg" in name})
    installed = f"sys.path.insert(0, {os.fspath(tmp_path / 'site')!r})\nfrom pkg"
    found = checked(tmp_path / "again", "from pkg", installed, files=PYTHON)
    assert "installed copy" in only_problem(found)


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        (("2 * x", "x - x"), "right"),
        (("[0.5, 1.5]", "[0.0, 0.0]"), "passed"),
        (("2 * x", "x - x", "got != [0, 0]", "False"), "passed"),
    ],
)
def test_zeros_in_python_are_right_unless_the_inputs_or_the_check_are_at_fault(
    tmp_path, changes, outcome
):
    code = int(outcome == "passed")
    found = checked(tmp_path, "[1.0, 3.0]", "[0, 0]", *changes, files=PYTHON, code=code)
    assert found["benchmarks"]["scale"]["sabotage"]["zeros"] == outcome


# A seeded machine with 30% of noise and some bursts. It reads a delay off the source, and so does
# not wait for it; the second kernel costs nothing and is not checked.
NOISY = """import math, os, random, re, sys, time
time.perf_counter = iter(range(0, 10**9, 10**3)).__next__
from pkg.op import double
if len(sys.argv) > 1:
    sys.exit(double([0.5, 1.5]) != [1.0, 3.0])
with open(os.environ["RUNS"], "a") as runs:
    runs.write(".")
    random.seed(f"{os.environ['SEED']} {runs.tell()}")
delay = re.search(r"'DELAY', (.*)\\)", open("pkg/op.py").read())
for state in range(6):
    seconds = 0.001 + (float(delay[1]) / 4 if delay else 0)
    burst = 4 if random.random() < 0.05 else 1
    print(f"n={state} time:", 1e3 * seconds * burst * math.exp(random.gauss(0, 0.3)))
"""


@pytest.mark.parametrize("seed", range(int(os.environ.get("AUTOCUDA_TEST_NOISY_CHECKS", 2))))
def test_noise_is_no_problem(tmp_path, monkeypatch, seed):
    monkeypatch.setenv("SEED", str(seed))
    monkeypatch.setenv("RUNS", str(tmp_path / "runs"))
    files = PYTHON | {"bench.py": NOISY}
    files["pkg/op.py"] += "\n\ndef unused(xs):\n    return xs\n"
    found = checked(tmp_path, "'time: ", "'n=(?P<state>.) time: ", files=files, code=0)
    assert found["benchmarks"]["scale"]["edit_is_timed"]
    assert "an idle unused" in found["notes"][-1]


def test_a_figure_that_depends_on_the_folder(toy):
    toy.write({"bench.sh": "case $PWD in */000/*) echo n=1 time: 9;; *) echo n=1 time: 6;; esac"})
    assert "two copies of the same version differ" in only_problem(toy.run("check", code=1))


@pytest.mark.parametrize(
    ("body", "unwrapped", "ok"),
    [
        ("yield from (2 * x for x in xs)", "list(got)", True),
        (
            "import types; return types.SimpleNamespace(xs=xs, ys=[2 * x for x in xs])",
            "got.ys",
            True,
        ),
        ("return lambda: [2 * x for x in xs]", "got()", False),
    ],
)
def test_a_python_result_of_another_kind_is_never_blamed_on_the_check(
    tmp_path, body, unwrapped, ok
):
    changes = "return [2 * x for x in xs]", body, "and got", f"and {unwrapped}"
    found = checked(tmp_path, *changes, files=PYTHON, code=int(not ok))
    assert "passed" not in found["benchmarks"]["scale"]["sabotage"].values()


def test_an_unknown_language_gets_crude_damage_or_the_layouts_own_sabotage(toy):
    assert "crude damage" in toy.text("check")
    sabotage = "sabotage: [{file: kernel.sh, replace: '=42', with: '=43'}]\n    timeout:"
    toy.write({"project-layout.md": TOY_LAYOUT.replace("timeout:", sabotage)})
    assert toy.run("check")["benchmarks"]["toy"]["sabotage"] == {"sabotage 1": "caught"}
    toy.write({"check.sh": "true\n"})
    found = toy.run("check", code=1)
    assert "validation passes the layout's sabotage 1" in only_problem(found)
    assert "uncommitted edits to check.sh" in found["notes"][0]


def test_a_check_during_a_campaign_leaves_it_alone(started):
    assert started.run("check")["ok"]
    assert [path.name for path in (started.root / "experiments").iterdir()] == ["t"]
    assert started.trial("small=5")["trial"] == 1


def test_files_that_git_stores_in_another_form_are_sabotaged_as_they_are_checked_out(toy):
    toy.git("config", "filter.code.clean", "base64")
    toy.git("config", "filter.code.smudge", "base64 -d")
    attributes = "kernel.sh filter=code\n*.h working-tree-encoding=UTF-16\n"
    sabotage = "sabotage: [{file: kernel.sh, replace: '42', with: '7'}]\n    timeout"
    toy.write({"project-layout.md": TOY_LAYOUT.replace("timeout", sabotage), "parts/a.h": ""})
    (toy.root / "parts/a.h").write_text("#define A 1\n", encoding="utf-16")
    toy.commit({".gitattributes": attributes, "parts/b.sh": ""})
    toy.git("add", "--renormalize", "kernel.sh")
    toy.git("add", "parts")
    toy.git("commit", "-qm", "Filters")
    assert toy.run("check")["benchmarks"]["toy"]["sabotage"]["sabotage 1"] == "caught"


def test_code_that_is_not_timed_hides_none_that_is_and_an_editable_workload_is_named(tmp_path):
    bench = """#include <stdio.h>
#include <time.h>
long f(long);
int main(int argc, char** argv) {
  fclose(fopen("src/sizes.json", "r"));
  clock_t began = clock();
  long sum = f(9);
  printf("time: %ld us\\n", clock() - began + 1000);
  return argc > 1 && sum != 81;
}
"""
    files = {
        "src/k.c": "long f(long n) { return n * n; }\n",
        "src/plot.py": "def plot(x):\n    return x\n",
        "src/sizes.json": "{}\n",
        "bench.c": bench,
        "Makefile": "bench: bench.c src/k.c\n\tcc $^ -o $@\n",
        "project-layout.md": LAYOUT.replace("kernel.h", "src"),
    }
    project = Project(tmp_path / "project", files)
    found = project.run("check", code=1)
    assert "slowing src/plot.py did not move" in " ".join(found["notes"])
    [problem] = found["problems"]
    assert "bench.c does the timing and names the editable src/sizes.json" in problem
    allowing = "    allow: [src/sizes.json]\n    editable:"
    project.commit(
        {"project-layout.md": files["project-layout.md"].replace("    editable:", allowing)}
    )
    project.run("start", "--tag", "t")
    project.git("switch", "-q", "main")
    project.commit({"README": "So that `finish` tries the wrong kernels again.\n"})
    project.git("switch", "-q", "experiment/t")
    assert project.run("finish")["ok"]
