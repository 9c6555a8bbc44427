import pytest

from support import KERNEL, LAYOUT, TOY, Project


def versions(folder, *lines):
    for number, line in enumerate(lines):
        (folder / f"v{number}.sh").write_text(f"{KERNEL}{line}\n")
    return sorted(folder.glob("v?.sh"))


@pytest.mark.parametrize("jobs", [1, 2, 8])
def test_each_version_meets_the_best_so_far(started, tmp_path, jobs):
    files = versions(tmp_path, "small=5", "small=8", "if then", "small=5", "small=4")
    trials = started.run("trial", "-m", "Sweep", "--jobs", jobs, "--each", *files)
    statuses = [trial["status"] for trial in trials]
    assert statuses == ["improved", "regressed", "build_error", "unchanged", "improved"]
    assert trials[4]["states"]["toy 1"]["speedup"] == pytest.approx(1.25)
    assert trials[2]["log"] == "experiments/t/trials/0003/toy.build.log"
    assert started.git("log", "-2", "--format=%s") == "Sweep (v4.sh)\nSweep (v0.sh)"
    assert (started.read("kernel.sh"), started.dirty()) == (KERNEL + "small=4\n", [])


def test_each_refuses_what_is_unclear(toy, tmp_path):
    toy.commit({"parts/other.sh": ""})
    toy.start()
    files = versions(tmp_path, "small=5", "small=4", "small=3")
    assert "--as" in toy.refusal("trial", "-m", "x", "--each", *files)
    assert "no editable" in toy.refusal("trial", "-m", "x", "--as", "check.sh", "--each", *files)
    assert "once for each" in toy.refusal("trial", "-m", "x", "-m", "y", "--each", *files)
    assert "does not exist" in toy.refusal("trial", "-m", "x", "--each", "absent.sh")
    toy.write({"kernel.sh": "# unsaved\n"})
    assert "clean working tree" in toy.refusal("trial", "-m", "x", "--each", *files)
    assert toy.read("kernel.sh") == "# unsaved\n"


MESSAGES = ["[fast] Déjà vu: " + "a very long subject " * 5 + "ends\n\n--- a body", "Go on"]


@pytest.fixture
def exported(started, tmp_path):
    started.trial("small=5 # a long remark", message=MESSAGES[0])
    started.trial("small=20")
    started.trial("large=50", message=MESSAGES[1])
    started.write({"kernel.sh": started.read("kernel.sh").replace(" # a long remark", "")})
    started.run("trial", "-m", "Tidy", "--simplify")
    assert len(started.run("export", tmp_path / "out")["patches"]) == 3
    return tmp_path / "out"


def fresh(tmp_path, files=None):
    project = Project(tmp_path / "fresh", TOY | {"project-layout.md": LAYOUT} | (files or {}))
    project.start()
    return project


def test_a_replay_reaches_the_same_code_and_can_go_on(started, exported, tmp_path):
    assert (exported / "best.sh").read_text() == started.read("kernel.sh")
    assert "--force" in started.refusal("export", exported)
    project = fresh(tmp_path)
    (tmp_path / "part").mkdir()
    first = min(exported.glob("*.patch"))
    (tmp_path / "part" / first.name).write_bytes(first.read_bytes().replace(b"\n", b"\r\n"))
    trials = project.run("replay", tmp_path / "part") + project.run("replay", exported)
    assert [trial["status"] for trial in trials] == ["improved", "improved", "simplified"]
    assert [trial["message"] for trial in trials] == [*MESSAGES, "Tidy"]
    assert project.read("kernel.sh") == started.read("kernel.sh")
    assert "already holds" in project.refusal("replay", exported)


def test_a_patch_that_gains_nothing_here_rides_with_the_next(exported, tmp_path):
    project = fresh(tmp_path, {"bench.sh": '. ./built.sh\necho "n=2 time: $large"\n'})
    trials = project.run("replay", exported)
    assert [trial["status"] for trial in trials] == ["unchanged", "improved", "simplified"]
    assert "Includes: [fast]" in trials[1]["message"]


def test_patches_for_other_code_are_refused_whole(exported, tmp_path):
    project = fresh(tmp_path, {"kernel.sh": "answer=42 small=3 large=3\n"})
    assert "does not apply" in project.refusal("replay", exported)
    (adding := tmp_path / "adding/0001-add.patch").parent.mkdir()
    adding.write_text("--- /dev/null\n+++ b/parts/a.sh\n@@ -0,0 +1 @@\n+x\n")
    project.write({"parts/a.sh": "mine\n"})
    assert "untracked or ignored parts/a.sh" in project.refusal("replay", tmp_path / "adding")
    assert "holds no NNNN" in project.refusal("replay", tmp_path)
    assert len(project.run("log")) == 1
