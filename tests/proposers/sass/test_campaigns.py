"""Recipes through the referee. The cubins are real, and stand_in.py plays the GPU."""

import os
import re

import pytest

from autocuda.binary.recipes.applying import read_image
from autocuda.binary.recipes.recipe import Recipe, hash_of, moved, parse_recipe

pytestmark = pytest.mark.xdist_group("sass campaigns")  # so that `patched` is made once


def test_the_winner_is_kept_as_a_recipe_in_a_trial_of_its_own_kind(patched):
    trial, [kernel], [name] = patched.result["trial"], patched.result["kernels"], patched.recipes()
    assert (trial["status"], trial["kind"], patched.result["kept"]) == ("improved", "sass", True)
    assert trial["speedup"] == pytest.approx(1 / 0.87)
    assert kernel["speedup"] == pytest.approx(max(each["speedup"] for each in kernel["measured"]))
    assert patched.git("show", "--name-only", "--format=") == f"sass/gemm/{name}"
    assert trial["recipes"] == [
        {"path": f"sass/gemm/{name}", "status": "applied", "plan": kernel["plan"]}
    ]
    assert "autocuda sass --apply sass/gemm" in patched.git("log", "-1", "--format=%B")
    assert patched.dirty() == []

    assert patched.run("restore", "1")["merged"] and patched.dirty() == []

    head, again = patched.head(), patched.text("sass")
    assert "no patch gains" in again and "no trial" in again
    assert patched.head() == head
    assert "Patch the machine code" in patched.text("report", "--markdown", "-")


def test_a_recipe_that_the_users_build_does_not_apply_is_shown_beside_the_headline(patched):
    def require_figures(*shown):
        for each in (*shown, patched.run("status")):
            assert each["speedup"] == pytest.approx(2)
            assert each["with_recipes"]["speedup"] == pytest.approx(2 / 0.87)
        patched.run("report")
        markdown = patched.read("experiments/t/report.md")
        assert markdown.startswith("## gemm: 2.00x") and "2.30x |" not in markdown.split("### ")[1]
        for text in (markdown, patched.read("experiments/t/report.html"), patched.text("status")):
            assert "2.30x" in text and "autocuda sass --apply sass/gemm" in text

    patched.edit(cost=50)
    require_figures()
    finished = patched.run("finish")
    assert "--apply sass/gemm" in finished["notes"][0]
    require_figures(finished)


def test_an_edit_that_gains_only_with_its_recipe_is_not_offered(patched):
    recipes = patched.recipes()
    patched.git("switch", "-q", "main")
    patched.run("start", "--tag", "u", "--unchecked")
    patched.write({f"sass/gemm/{name}": text for name, text in recipes.items()})
    assert patched.edit(cost=105)["status"] == "improved"
    assert patched.run("status")["speedup"] == pytest.approx(1)
    finished = patched.run("finish", code=1)
    assert "slower" in finished["reason"] and "without the recipes" in finished["reason"]


def test_an_edit_that_outdates_a_recipe_gets_a_new_one_and_must_beat_the_patched_head(patched):
    before, head = patched.recipes(), patched.head()
    slower = patched.edit(steps=3, cost=104)
    assert (slower["status"], slower["kind"]) == ("regressed", "source")
    assert (patched.head(), patched.recipes(), patched.dirty()) == (head, before, [])

    # It is slower than the head until it has been patched too.
    faster = patched.edit(steps=3, cost=95)
    assert faster["status"] == "improved"
    assert faster["speedup"] == pytest.approx(100 / 95)
    assert "a new one was derived" in faster["notes"][0]
    assert faster["files"] == ["kernel.ptx", *(f"sass/gemm/{name}" for name in before)]
    assert patched.recipes().keys() == before.keys() and patched.recipes() != before
    assert patched.dirty() == []


def test_a_recipe_stays_while_its_kernel_does_and_goes_when_none_can_replace_it(patched):
    before = patched.recipes()
    same_kernel = patched.edit(cost=90)
    assert (same_kernel["status"], same_kernel["files"]) == ("improved", ["kernel.ptx"])
    assert same_kernel["speedup"] == pytest.approx(100 / 90)

    hopeless = patched.edit("--no-revert", steps=3, cost=200)
    assert hopeless["status"] == "regressed"
    assert "loses more than a new one could gain" in hopeless["notes"][0]
    assert (patched.recipes(), patched.dirty()) == (before, [" M kernel.ptx"])

    unpatchable = patched.edit(steps=3, cost=50, habit="jit")
    assert (unpatchable["status"], unpatchable["recipes"][0]["status"]) == ("improved", "removed")
    assert (patched.recipes(), patched.dirty()) == ({}, [])
    status = patched.run("status")
    assert (status["speedup"], status["with_recipes"]) == (pytest.approx(2), None)


def test_export_and_replay_carry_a_recipe_and_derive_it_again_for_other_code(patched, tmp_path):
    recipes = patched.recipes()
    assert len(patched.run("export", tmp_path / "saved")["patches"]) == 1
    for tag, steps in (("same", 2), ("other", 3)):
        patched.git("switch", "-q", "main")
        patched.commit({"kernel.ptx": patched.source(steps=steps, cost=70 + steps)})
        patched.run("start", "--tag", tag, "--unchecked")
        [trial] = patched.run("replay", tmp_path / "saved")
        assert (trial["status"], trial["kind"]) == ("improved", "sass")
        assert (patched.recipes() == recipes) == (tag == "same")
        assert "already holds every patch" in patched.refusal("replay", tmp_path / "saved")


def test_a_recipe_from_anyone_is_proven_before_it_runs(patched):
    [(name, text)] = patched.recipes().items()
    good, path = parse_recipe(text.encode()), f"sass/gemm/{name}"
    module = next(patched.root.glob("experiments/t/.slots/*/products/gemm.so"))
    [code] = (each.code for each in read_image(module).kernels(90))
    code = good.undo(code) if hash_of(code) == good.patched else code
    first = next(move for move in good.moves if move.opcode == "FFMA")
    d, a, b, _ = first.new.fields.registers
    fields = first.new.fields._replace(registers=(d, a, b, a))
    moves = tuple(
        m._replace(new=m.new._replace(fields=fields)) if m is first else m for m in good.moves
    )
    wrong = hash_of(moved(code, ((move.old, move.new) for move in moves)))
    for content, why in (
        (Recipe(good.kernel, good.arch, good.compiled, wrong, "mine", moves).text(), "not proven"),
        (re.sub(r"(?m)^patched \w+", f"patched {wrong}", text), "do not give the code"),
        (f"<<<<<<< HEAD\n{text}", "line 1 is not understood"),
    ):
        patched.write({path: content})
        trial = patched.run("trial", "-m", "By hand")
        assert (trial["status"], patched.read(path)) == ("rejected", text)
        assert why in trial["reason"] and path in trial["reason"]
        assert "validate" not in trial["seconds"]


def test_with_whole_runs_a_patch_that_crashes_or_changes_a_bit_is_dropped(gemm):
    project = gemm(gemm.whole_runs, habit="fragile")
    result = project.run("sass")
    assert result["trial"]["status"] == "improved"
    assert 1.1 < result["trial"]["speedup"] < 1.2
    assert any("was dropped" in note for note in result["notes"])

    # A campaign that starts from that head has the patch from its baseline on.
    project.run("finish")
    project.run("start", "--tag", "next", "--unchecked")
    [state] = project.run("status")["states"].values()
    assert state["after"] == pytest.approx(0.1 / result["trial"]["speedup"])


def test_the_projects_own_build_may_apply_the_recipes(gemm, patched):
    apply = f"{gemm.stand_in.split()[0]} -m autocuda.binary.recipes.post_build sass/gemm app"
    project = gemm(gemm.whole_runs.replace("kernel.ptx app", f"kernel.ptx app && {apply}"))
    project.write({f"sass/gemm/{name}": text for name, text in patched.recipes().items()})
    trial = project.run("trial", "-m", "A recipe from elsewhere")
    assert (trial["status"], trial["recipes"][0]["status"]) == ("improved", "already_applied")
    for shown in (project.run("status"), project.run("finish")):
        assert (shown["speedup"], shown["with_recipes"]) == (pytest.approx(trial["speedup"]), None)


def test_a_patch_that_the_driver_bypasses_is_detected(gemm, patched):
    project = gemm(habit="jit")
    result = project.run("sass")
    assert ([each["outcome"] for each in result["kernels"]], result["trial"]) == (["not_run"], None)
    project.write({f"sass/gemm/{name}": text for name, text in patched.recipes().items()})
    trial = project.run("trial", "-m", "A recipe from elsewhere")
    assert trial["status"] == "rejected" and "the driver compiles its PTX" in trial["reason"]
    project.env = os.environ | {"CUDA_FORCE_PTX_JIT": "1"}
    assert "CUDA_FORCE_PTX_JIT is set" in project.refusal("sass")


def test_it_refuses_where_identical_output_cannot_be_shown(gemm):
    project = gemm(re.sub(r"    digest: .*\n", "", gemm.whole_runs))
    assert "has no `digest` command" in project.refusal("sass")
    assert "plan: reorder" in project.text("sass", "--dry-run")
    assert "No kernel that matches 'other'" in project.refusal("sass", "--kernel", "other")
    project.write({"kernel.ptx": project.source(habit="unsteady")})
    assert "there are edits to kernel.ptx" in project.refusal("sass")
    project.git("switch", "-q", "main")
    project.commit({"project-layout.md": gemm.paired, "kernel.ptx": project.read("kernel.ptx")})
    project.run("start", "--tag", "unsteady", "--unchecked")
    assert "differs from run to run" in project.refusal("sass")
    assert [trial["status"] for trial in project.run("log")] == ["baseline"]
