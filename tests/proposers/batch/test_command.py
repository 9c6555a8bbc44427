"""What a batch is made of, what it refuses, and how it is reported. None of this starts Ray."""

import shutil
import subprocess

import click
import cmarkgfm
import pytest

from autocuda.campaign.start import StartRequest
from autocuda.cli.batches import find_members
from autocuda.core.errors import Refusal
from autocuda.executors.ray.cluster import connect
from autocuda.proposers.batch.batch import Batch, claim_batch
from autocuda.proposers.batch.members import Member, tasks_in
from autocuda.proposers.batch.probe import probe_command
from autocuda.proposers.batch.summary import publish
from autocuda.report.batch import show_batch
from operators.tasks import DEFINITION, MODEL, write_folder
from support import Project


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"each": True, "detach": True}, "--detach does not work with a batch"),
        ({"each": True, "down_after": True}, "--down-after does not work"),
        ({"each": True, "gpu": "ssh://gpubox"}, "--gpu does not work"),
        ({"each": True, "worktree": False}, "Drop --no-worktree"),
        ({"each": True, "op_dir": "softmax", "gpu": "local"}, "no folder of several tasks"),
        ({"workers": 2}, "--workers is for a batch"),
    ],
)
def test_flags_that_do_not_fit_are_refused(given, words):
    with pytest.raises(click.UsageError, match=words):
        find_members(given, StartRequest())


def test_a_cluster_needs_a_batch_or_several_agents(started):
    refusal = started.refusal("run", "--agent", "none", "--ray-address", "auto")
    assert "--ray-address is for a batch or for several agents" in refusal


def test_a_default_pod_is_left_aside_only_when_asked(build_pool, monkeypatch):
    monkeypatch.chdir((project := build_pool("a", "b", "c")).root)
    monkeypatch.setattr("autocuda.executors.pods.records.default_target", lambda: "pod:p1")
    with pytest.raises(Refusal, match="pod:p1 is the default GPU"):
        find_members({"each": True}, StartRequest())
    found = find_members({"each": True, "gpu": "local"}, StartRequest(benchmarks=["c", "a"]))
    assert found == (project.root, [Member("a"), Member("c")])


@pytest.mark.parametrize("address", ["", "ray://127.0.0.1:10001", "127.0.0.1", "127.0.0.1:99999"])
def test_an_address_that_is_no_heads_is_refused(address, tmp_path):
    with pytest.raises(Refusal, match="HOST:PORT"), connect(address, 1, tmp_path / "log"):
        pass


def test_a_folder_is_a_batch_if_it_has_several_tasks(tmp_path):
    one = write_folder(tmp_path / "L1" / "norm")
    assert tasks_in(one) == tasks_in(tmp_path) == []
    files = {"level1/1_Softmax.py": MODEL, "level1/broken.py": "?", "level1/__init__.py": ""}
    Project(tmp_path).write(files | {"old-workspace/solution.py": MODEL, "notes.json": "{}"})
    assert [member.name for member in tasks_in(tmp_path)] == ["rms_norm", "1_Softmax", "broken"]
    write_folder(tmp_path / "L2", DEFINITION | {"name": "rms.norm"})
    with pytest.raises(Refusal, match="would share the campaign rms_norm"):
        tasks_in(tmp_path)


def test_a_batch_has_one_run_and_keeps_its_members(tmp_path):
    members = [Member("a"), Member("b")]
    with claim_batch(tmp_path, members, StartRequest("b"), {"max_cost": 7.0}) as batch:
        batch.save()
    with pytest.raises(Refusal, match="other benchmarks"):
        claim_batch(tmp_path, members[:1], StartRequest("b"), {}).__enter__()
    with claim_batch(tmp_path, members[::-1], StartRequest(), {}) as batch:
        assert (batch.tag, batch.options.budget.max_cost) == ("b", 7)
        with pytest.raises(Refusal, match="already driving"):
            claim_batch(tmp_path, members, StartRequest(), {}).__enter__()


def test_a_node_must_see_the_same_files_and_locks(build_pool, tmp_path):
    project = build_pool("a")

    def probe(root):
        command = probe_command(Batch(root, "b"))
        done = subprocess.run(command, env=project.env, capture_output=True, text=True)
        return done.returncode, done.stdout

    with claim_batch(project.root, [Member("a")], StartRequest("b"), {}):
        code, words = probe(tmp_path / "elsewhere")
        assert code == 2 and "shared filesystem" in words
        code, words = probe(shutil.copytree(project.root, tmp_path / "a copy"))
        assert code == 2 and "file locks" in words


def test_a_single_run_never_imports_ray_and_a_batch_says_that_it_needs_it(build_pool, tmp_path):
    project = build_pool("a")
    trap = f"open({str(tmp_path / 'imported')!r}, 'w')\nraise ImportError('not installed')\n"
    Project(tmp_path).write({"modules/ray/__init__.py": trap})
    project.env["PYTHONPATH"] = f"{tmp_path / 'modules'}:{project.env.get('PYTHONPATH', '')}"
    assert "`ray` extra" in project.refusal("run", "--each")
    assert not (project.root / "experiments").exists()
    (tmp_path / "imported").unlink()

    assert project.run("run", "--benchmark", "a", "--max-iterations", "1")["iterations"] == 1
    assert not (tmp_path / "imported").exists()


def test_users_text_stays_text(tmp_path):
    name, why = "<b>x</b>|@me", "![a](b) | \x1b[2J\n# Title <script>"
    batch = Batch(tmp_path, "b", [Member(name), Member("plain")], failures={name: why})
    found = publish(batch, print)
    page = cmarkgfm.github_flavored_markdown_to_html(batch.report.read_text())
    assert "<code>&lt;b&gt;x&lt;/b&gt;|@me</code>" in page and "&lt;script&gt;" in page
    assert not any(mark in page for mark in ("<img", "<h1", "\x1b", "raw HTML"))
    assert "\x1b" not in show_batch(found) and "\n# Title" not in show_batch(found)
