"""`autocuda tune` on toy projects, whose kernels only state their times."""

import csv
import json
import os
import shutil
import signal

import pytest

from benches.paired_project import paired_project
from support import LAYOUT, TOY, Project, is_running, needs_nvcc, wait_until

# Fastest at tile=8 and depth=3.
BOWL = """\
tile=2   # tune: 1..16 x2
depth=1  # tune: 1..3
# tune require: tile * depth <= 24
small=$((10 + (tile - 8) * (tile - 8) + 3 - depth))
large=$((10 * small))
answer=42
"""
ONE = "x=1  # tune: 1..{}\nsmall=$((20 - x))\nlarge=100\nanswer=42\n"


def table(project, space):
    return list(csv.DictReader(project.read(space["table"]).splitlines()))


def results_of(project):
    lines = [s for p in project.root.glob("experiments/t/tune/*/*.jsonl") for s in p.open()]
    return [line for line in lines if '"status"' in line]


def marked(tmp_path, kernel, layout=LAYOUT, **files):
    project = Project(tmp_path / "p", TOY | {"kernel.sh": kernel, "project-layout.md": layout})
    if files:
        project.commit(files)
    project.start()
    return project


def test_uncommitted_marks_are_tuned_and_the_winner_is_an_ordinary_trial(started):
    started.write({"kernel.sh": BOWL.replace("small=$((10", "small=$((5")})
    listing = started.text("tune", "--dry-run")
    assert "toy: 13 configurations (2 more ruled out)" in listing
    assert "1, 2, 4, 8, 16  kernel.sh:1" in listing

    result = started.run("tune")
    [space], [trial] = result["spaces"], result["trials"]
    assert (result["stop_reason"], result["judged"], result["kept"]) == ("exhausted", 13, True)
    assert not result["overlapped"]  # with no GPU, a build would slow what is timed
    assert space["winner"]["values"] == {"tile": "8", "depth": "3"}
    assert (trial["status"], trial["speedup"]) == ("improved", pytest.approx(2))
    assert started.run("log")[-1] == trial
    assert started.git("log", "-1", "--format=%s") == "Tune tile=8, depth=3"
    assert started.read("kernel.sh").startswith("tile=8   # tune: 1..16 x2\ndepth=3  # tune: 1..3")
    assert started.dirty() == []
    rows = table(started, space)
    assert (rows[0]["tile"], rows[0]["toy 1"], rows[-1]["rounds"]) == ("8", "0.005", "1")

    again = started.text("tune")
    assert "0 configurations judged" in again and "after 13 before" in again and "no trial" in again
    report = started.text("report", "--markdown", "-")
    assert "13 configurations judged in" in report and "1 winner kept" in report


def test_a_search_that_gains_nothing_leaves_the_edit_alone(started):
    edit = "x=1  # tune: 1..2\nsmall=$((9 + x))\nlarge=100\nanswer=42\n# a remark of the user's\n"
    started.write({"kernel.sh": edit})
    result = started.run("tune")
    assert (result["judged"], result["trials"], result["spaces"][0]["winner"]) == (2, [], None)
    assert started.read("kernel.sh") == edit
    assert "still in the working tree" in result["notes"][0]


def test_a_configuration_that_fails_costs_only_itself(tmp_path):
    faults = """case $x in
  3) echo "n=1 time: nan"; exit;;
  4) kill -SEGV $$;;
  5) sleep 60;;
  6) answer=0;;
esac
"""
    layout = LAYOUT.replace("timeout: 20", "timeout: 2")
    layout = layout.replace("build: ", "build: grep -vq '^x=7' kernel.sh -z && ")
    project = marked(tmp_path, ONE.format(7) + faults, layout)
    result = project.run("tune")
    statuses = {row["x"]: row["status"] for row in table(project, result["spaces"][0])}
    assert statuses == {
        **dict.fromkeys("12", "measured"),
        **dict.fromkeys("34", "runtime_error"),
        "5": "timeout",
        "6": "validation_error",
        "7": "build_error",
    }
    assert result["kept"] and project.read("kernel.sh").startswith("x=2 ")


def test_the_next_best_follows_a_winner_that_fails_its_trial(tmp_path):
    # Only the referee looks for side effects.
    project = marked(tmp_path, ONE.format(3) + "[ $x != 3 ] || echo oops >> README\n")
    result = project.run("tune", "-m", "Find x; $(not a command)")
    assert [trial["status"] for trial in result["trials"]] == ["rejected", "improved"]
    assert project.read("kernel.sh").startswith("x=2 ")
    assert project.git("log", "-1", "--format=%s") == "Find x; $(not a command)"


TYPES = """\
for type in F16 F32; do
  if [ $type = F16 ]; then
    tile=1  # tune T=F16: 1..4
    half=$((20 + (tile - 2) * (tile - 2)))
  else
    tile=1  # tune T=F32: 1..4
    single=$((20 - tile))
    [ $tile != 4 ] || fault=', "time": "crash"'
  fi
done
echo "{\\"seconds\\": [$half, $single]$fault}"
"""


def paired(tmp_path, monkeypatch, kernel):
    project = paired_project(tmp_path, monkeypatch)
    layout = project.read("project-layout.md").replace("[kernel.json]", "[kernel.sh]")
    layout = layout.replace("grep -q seconds kernel.json && cp kernel.json", "sh kernel.sh >")
    project.commit({"kernel.sh": kernel, "project-layout.md": layout})
    return project


def test_each_type_gets_its_own_winner_and_its_own_blame(tmp_path, monkeypatch, card):
    project = paired(tmp_path, monkeypatch, TYPES)
    project.start()
    (tmp_path / "journal").unlink()
    result = project.run("tune", "--jobs", "2")
    half, single = result["spaces"]
    assert result["overlapped"] and result["kept"] and len(result["trials"]) == 1
    assert (half["scope"], half["counts"]) == ("own T=F16", {"measured": 4})
    assert single["counts"] == {"measured": 3, "runtime_error": 1}
    assert half["winner"]["values"] | single["winner"]["values"] == {
        "tile[T=F16]": "2",
        "tile[T=F32]": "3",
    }
    journal = (tmp_path / "journal").read_text().splitlines()
    modules = {line.split(" ", 3)[3] for line in journal if " load candidate " in line}
    assert len(modules) > 8  # no path stands for two builds, though there are few slots


def test_a_type_that_gains_nothing_still_leaves_the_edits_slow_values(tmp_path, monkeypatch):
    project = paired(tmp_path, monkeypatch, """echo '{"seconds": [4, 4]}'\n""")
    project.start()
    marks = "a=5  # tune T=F16: 4, 5\nb=4  # tune T=F32: 2, 4\n"
    project.write({"kernel.sh": marks + 'echo "{\\"seconds\\": [$a, $b]}"\n'})
    assert project.run("tune")["kept"]
    assert project.git("log", "-1", "--format=%s") == "Tune b=2, a=4"


def test_a_machine_that_slows_down_and_then_breaks(toy, tmp_path, card):
    runs = tmp_path / "runs"
    decay = f"""if [ -e '{runs}' ]; then
  echo >> '{runs}'; n=$(wc -l < '{runs}')
  [ $n -lt 6 ] || large=200
  [ $n -lt 60 ] || exit 3
fi
"""
    toy.commit({"kernel.sh": ONE.format(999).replace("20 - x", "10") + decay})
    toy.start()
    runs.touch()
    result = toy.run("tune", "--exhaustive", "--jobs", "2", code=1)
    assert (result["stop_reason"], result["trials"]) == ("failed", [])
    assert "the incumbent's run exited with 3" in result["detail"]
    assert not result["overlapped"] and "went on by turns" in result["notes"][0]


def test_a_shared_value_that_types_disagree_on_is_reported(tmp_path, monkeypatch):
    kernel = 'x=2  # tune: 1..3\necho "{\\"seconds\\": [$((10 + x)), $((30 - 9 * x))]}"\n'
    project = paired(tmp_path, monkeypatch, kernel)
    project.start()
    output = project.text("tune")
    assert "T=F32 alone would gain 4.00x more from x=3: declare that apart" in output
    assert "T=F16 alone would gain 1.09x more from x=1" in output
    assert "no trial" in output  # since the referee lets no state lose


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_it_goes_on_after_a_kill(started, tmp_path, how):
    gate, pid = tmp_path / "gate", tmp_path / "pid"
    stall = f"""if [ -e '{gate}' ] && [ $x != 1 ] && [ $(cat '{gate}' | wc -l) -gt 8 ]; then
  echo $$ > '{pid}'; sleep 60
fi
[ ! -e '{gate}' ] || [ $x = 1 ] || echo >> '{gate}'
"""
    edit = ONE.format(6).replace("20 - x", "11 - x") + stall
    started.write({"kernel.sh": edit})
    gate.touch()
    process = started.spawn("tune", "--jobs", "1")
    wait_until(lambda: pid.exists() and pid.read_text())
    os.killpg(process.pid, how)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == (130 if how == signal.SIGINT else -how)
    wait_until(lambda: not is_running(int(pid.read_text())))
    assert started.read("kernel.sh") == edit

    gate.unlink()
    known = len(results_of(started))
    with next(started.root.glob("experiments/t/tune/*/*.jsonl")).open("a") as file:
        file.write('\n{"values": {"x": "6"}, "stat')
    result = started.run("tune")
    assert 0 < known < 6 and (result["resumed"], result["judged"]) == (known, 6 - known)
    assert result["kept"] and started.read("kernel.sh") == edit.replace("x=1  #", "x=6  #")


def test_the_budget_and_the_cap_end_a_search_of_a_huge_space(started):
    marks = "".join(f"p{number}=1  # tune: 1..1000\n" for number in range(8))
    started.write({"kernel.sh": f"{marks}small=10\nlarge=100\nanswer=42\n"})
    assert "--exhaustive takes up to" in started.refusal("tune", "--exhaustive")
    result = started.run("tune", "--max-configs", "3")
    assert (result["stop_reason"], result["judged"]) == ("max_configs", 3)
    assert (result["spaces"][0]["size"], result["spaces"][0]["combinations"]) == (None, 1000**8)
    result = started.run("tune", "--budget", "0.001")
    assert (result["stop_reason"], result["judged"], result["resumed"]) == ("budget", 1, 3)
    ledger = started.read("experiments/t/ledger.jsonl").splitlines()
    assert json.loads(ledger[-1])["event"] == "tune"


def test_refusals_name_the_place_and_the_next_step(started):
    assert "No value is marked in kernel.sh" in started.refusal("tune")
    started.write({"kernel.sh": ONE.format(2) + "# tune require: x > 2\n"})
    assert "kernel.sh:1: no configuration of toy" in started.refusal("tune")
    started.write({"kernel.sh": ONE.format(2).replace("42", "0")})
    assert "as it stands fails (validation_error)" in started.refusal("tune")
    started.write({"README": "x=1  # tune: 1..2\n"})
    assert "as it stands fails" in started.refusal("tune")  # and not that the README is protected


def test_marks_in_protected_text_are_passed_over(tmp_path):
    layout = LAYOUT.replace("[kernel.sh, ", "[{file: kernel.sh, after: large=}, ")
    project = marked(tmp_path, "# Tune me: see the wiki\n" + ONE.format(2), layout)
    assert "passed over: kernel.sh:1, kernel.sh:2" in project.refusal("tune")
    project.write({"kernel.sh": project.read("kernel.sh") + "y=1  # tune: 1, 2\n"})
    [space] = project.run("tune", "--dry-run", "--only", "./kernel.sh")["spaces"]
    assert [parameter["name"] for parameter in space["parameters"]] == ["y"]


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_flag_reaches_what_make_thinks_is_up_to_date(tmp_path):
    flags = "FLAGS += -g  # tune: -g, -w, (none)\n"
    makefile = (
        "include Make.config\nall: built.sh\n\ttouch stamp\n"
        "built.sh: kernel.sh\n\t(cat $<; [ -n '$(strip $(FLAGS))' ] || echo small=5) > $@\n"
    )
    layout = LAYOUT.replace("[kernel.sh, ", "[Make.config, kernel.sh, ")
    layout = layout.replace("sh -n kernel.sh && cp kernel.sh built.sh", "make")
    files = {"Makefile": makefile, "Make.config": flags}
    project = marked(tmp_path, TOY["kernel.sh"], layout, **files)
    result = project.run("tune", "--jobs", "1")
    assert result["kept"]
    assert {row["FLAGS"] for row in table(project, result["spaces"][0])} == {"", "'-g", "'-w"}
    assert project.read("Make.config") == flags.replace("= -g", "= ")
    assert project.run("tune", "--dry-run")["spaces"][0]["judged"] == 3


def test_the_winner_is_merged_into_a_file_that_was_edited_meanwhile(tmp_path):
    kernel = tmp_path / "p/kernel.sh"
    edit = f"grep -q later {kernel} || [ $x = 1 ] || echo '# later' >> {kernel}\n"
    project = marked(tmp_path, ONE.format(2), **{"bench.sh": TOY["bench.sh"] + edit})
    assert "edited meanwhile" in project.run("tune")["notes"][-1]
    assert project.read("kernel.sh") == ONE.format(2).replace("x=1", "x=2") + "# later\n"


def test_an_edit_that_breaks_another_benchmark_is_refused(tmp_path):
    other = LAYOUT[LAYOUT.index("  - name") :].replace("toy", "other").replace("kernel.sh", "o.sh")
    layout = LAYOUT.removesuffix("---\n") + other
    project = marked(tmp_path, ONE.format(2), layout, **{"o.sh": TOY["kernel.sh"]})
    project.write({"o.sh": TOY["kernel.sh"].replace("42", "41")})
    assert "mismatch: got 41" in project.refusal("tune")


SPILLER = """\
constexpr int cap = 128;  // tune: 24, 96, 128
static_assert(cap != 96, "not that one");
__global__ void __maxnreg__(cap) mix(float* p) {
  float v[64];
  for (int i = 0; i < 64; ++i) v[i] = p[i * threadIdx.x];
  __syncthreads();
  for (int i = 0; i < 64; ++i) p[i + threadIdx.x] = v[63 - i] * v[i];
}
"""


@needs_nvcc
def test_nvcc_drops_what_spills_or_cannot_be_before_it_runs(tmp_path):
    layout = LAYOUT.replace("[kernel.sh, ", "[mix.cu, kernel.sh, ")
    layout = layout.replace("sh -n kernel.sh", "nvcc -cubin -arch=sm_80 mix.cu")
    project = marked(tmp_path, TOY["kernel.sh"], layout, **{"mix.cu": SPILLER})
    [space] = project.run("tune")["spaces"]
    assert space["counts"] == {"measured": 1, "spilled": 1, "build_error": 1}
    assert "up from 0, in _Z3mixPf" in space["reasons"]["spilled"]
    assert "not that one" in space["reasons"]["build_error"]
    result = project.run("tune", "--allow-spills")
    assert (result["judged"], result["spaces"][0]["counts"]["measured"]) == (1, 2)
