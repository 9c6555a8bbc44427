"""What the user adds or edits during a campaign stays theirs."""

import os
import stat
import subprocess
from functools import partial

import pytest

from autocuda.campaign.campaign import Campaign
from autocuda.campaign.edits import read_edit
from autocuda.core.filters import with_hidden_lines
from autocuda.core.git import Repository
from autocuda.project.layout import parse_layout
from support import KERNEL, LAYOUT, TOY, Project

CELLS = "cell one\n"
# Stands in for Claude Code, and for a user who edits while it works.
CLIENT = """#!/bin/sh
cat >/dev/null
if [ "$AUTOCUDA_ITERATION" = 1 ]; then
  cp -R "$HOME/mine/." . && echo small=5 >>kernel.sh
else
  echo small=2 answer=0 >>kernel.sh
fi
autocuda trial -m 'An idea' >&2
echo '{"type": "result", "is_error": false, "total_cost_usd": 0.25}'
"""


def with_output_filter(project, *patterns):
    project.git("config", "filter.strip.clean", "sed /^output/d")
    project.write({".git/info/attributes": "".join(f"{p} filter=strip\n" for p in patterns)})


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("name", ["study.ipynb", "parts/study.ipynb"])
def test_a_notebook_keeps_its_outputs_and_its_staged_version(toy, name):
    with_output_filter(toy, "*.ipynb")
    toy.commit({name: CELLS})
    toy.start()
    toy.write({name: f"{CELLS}staged\n"})
    toy.git("add", name)
    toy.write({name: (run := f"{CELLS}cell two\noutput: a night's work\n")})
    for line, status in [("small=20", "regressed"), ("small=5", "improved")]:
        trial = toy.trial(line)
        assert (trial["status"], trial["files"]) == (status, ["kernel.sh"])
        assert (toy.read(name), toy.git("show", f":{name}")) == (run, f"{CELLS}staged")


def test_a_revert_saves_the_exact_bytes_and_restore_brings_them_back(started):
    with_output_filter(started, "kernel.sh")
    started.write({"kernel.sh": f"{KERNEL}# staged\n"})
    started.git("add", "kernel.sh")
    (started.root / "kernel.sh").chmod(0o600)
    assert started.trial("small=20\noutput=filtered")["status"] == "regressed"
    exact = f"{KERNEL}# staged\nsmall=20\noutput=filtered\n"
    assert started.read("kernel.sh") == KERNEL
    assert started.read("experiments/t/saved/0001/kernel.sh") == exact
    assert started.git("show", ":kernel.sh") == f"{KERNEL}# staged"

    started.write({"kernel.sh": f"{KERNEL}output=unseen\n"})
    started.run("restore", 1)
    assert started.read("kernel.sh") == exact
    assert "unseen" in started.read("experiments/t/saved/before-restore/kernel.sh")
    copies = ["saved/0001/kernel.sh", "trials/0001/change.patch", "../../kernel.sh"]
    assert {mode_of(started.root / "experiments/t" / name) for name in copies} == {0o600}


def test_the_readme_stays_and_the_edit_is_judged(started):
    started.write({"README": "Mine.\n"})
    assert "no edit to judge; changes to README stay" in started.refusal("trial", "-m", "x")
    trials = [started.trial("small=20"), started.trial("small=5")]
    assert [trial["status"] for trial in trials] == ["regressed", "improved"]
    assert (started.read("README"), started.dirty()) == ("Mine.\n", [" M README"])


def test_under_a_run_what_the_user_edits_stays_and_the_agents_edit_is_judged(started, tmp_path):
    mine = {"README": "Mine.\n", "check.sh": "exit 0\n", "parts/ideas.md": "Mine.\n"}
    Project(tmp_path / "mine").write(mine)
    Project(tmp_path).write({"bin/claude": CLIENT})
    (tmp_path / "bin/claude").chmod(0o755)
    passed_on = ("PYTHONPATH", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM", "TMPDIR")
    started.env = {name: os.environ[name] for name in passed_on if name in os.environ}
    started.env |= {"HOME": str(tmp_path), "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    assert started.run("run", "--max-iterations", "2")["stop_reason"] == "max_iterations"
    trials = started.run("log")[1:]
    assert [trial["status"] for trial in trials] == ["improved", "validation_error"]
    assert {name: started.read(name) for name in mine} == mine


def test_new_files_in_an_editable_folder_are_left_alone_unless_needed(toy, tmp_path):
    mine = {"parts/.env": "A=b\n", "parts/before.sh": "# mine\n"}
    toy.write(mine)
    toy.start()
    mine |= {"parts/ideas.md": "mine\n", "parts/scratch.sh": "# mine\n", "parts/a/.env": "mine\n"}
    for small, status in [(20, "regressed"), (5, "improved")]:
        toy.write(mine | {"parts/new.sh": ". parts/n.conf\n", "parts/n.conf": f"small={small}\n"})
        trial = toy.trial(". parts/new.sh # as in ideas.md")
        assert trial["status"] == status
        assert trial["files"] == ["kernel.sh", "parts/n.conf", "parts/new.sh"]
        assert (toy.root / "parts/new.sh").exists() == (status == "improved")
        assert {name: toy.read(name) for name in mine} == mine
    [patch] = toy.run("export", tmp_path / "out")["patches"]
    assert "mine" not in (tmp_path / "out" / patch).read_text()


@pytest.mark.parametrize(
    ("committed", "written", "needed"),
    [
        ({}, {"src/k.cu": '#include "t.cuh"', "src/t.cuh": "", "src/u.cuh": ""}, ["src/t.cuh"]),
        ({}, {"src/k.cu": "int scratch; // t.cuh", "src/t.cuh": "", "src/scratch.cu": ""}, []),
        ({}, {"src/k.cu": '#include "a b.inc"', "src/a b.inc": ""}, ["src/a b.inc"]),
        ({}, {"src/k.cu": 'open(".env")', "src/.env": ""}, []),
        ({"src/k.cu": '"w.json"'}, {"src/k.cu": '"w.json" + 1', "src/w.json": ""}, []),
        ({"Makefile": "a: $(wildcard src/*.cu)"}, {"src/n.cu": "", "src/n.py": ""}, ["src/n.cu"]),
        ({"Makefile": "a: $(wildcard lib/*.cu)"}, {"src/n.cu": ""}, []),
        ({"CMakeLists.txt": "file(GLOB S ${D}/*.cu)"}, {"src/n.cu": ""}, ["src/n.cu"]),
        ({"CMakeLists.txt": "aux_source_directory(src S)"}, {"src/n.cu": ""}, ["src/n.cu"]),
        ({"setup.py": "glob('src/**/*.cu')"}, {"src/a/n.cu": ""}, ["src/a/n.cu"]),
        ({"src/Makefile": ""}, {"src/Makefile": "O = n.o", "src/n.cu": ""}, ["src/n.cu"]),
        ({"lint.sh": "black *.py"}, {"src/n.py": ""}, []),
        ({"src/m.py": ""}, {"src/m.py": "from . import (\n n)", "src/n.py": ""}, ["src/n.py"]),
        (
            {"src/m.py": ""},
            {"src/m.py": "from p.n import f", "src/p/__init__.py": "", "src/p/n.py": ""},
            ["src/p/__init__.py", "src/p/n.py"],
        ),
        ({}, {"solution.cu": ""}, ["solution.cu"]),
        ({"bench.sh": ""}, {"src/old/bench.sh": "", "src/bench.sh": "", "src/built.sh": ""}, []),
        ({"Makefile": "a: src/k.cu src/*.cu"}, {"src/old/k.cu": "", "src/old/n.cu": ""}, []),
        ({"Makefile": "a: $(S)/n.cu"}, {"src/n.cu": ""}, ["src/n.cu"]),
        ({"src/m.py": "import n", "src/n.py": ""}, {"src/old/n.py": ""}, []),
        ({}, {"src/k.cu": '#include "t.h"', "src/t.h": "", "src/old/t.h": ""}, ["src/t.h"]),
        ({}, {"src/k.cu": "#include <a/t.h>", "src/i/a/t.h": "", "src/b/t.h": ""}, ["src/i/a/t.h"]),
        ({"test/t.h": ""}, {"src/k.cu": '#include "t.h"', "src/i/t.h": ""}, ["src/i/t.h"]),
        ({}, {"src/k.cu": '#include "../src/i/t.h"', "src/i/t.h": ""}, ["src/i/t.h"]),
    ],
)
@pytest.mark.parametrize("start", [None, {"untracked": [], "side_effects": []}])
def test_which_new_files_a_candidate_needs(start, tmp_path, committed, written, needed):
    layout = LAYOUT.replace('kernel.sh, "parts/**"', "src, solution.cu")
    project = Project(tmp_path, committed := {"src/k.cu": ""} | committed)
    project.write(written)
    if start and committed.keys().isdisjoint(written) and "solution.cu" not in written:
        needed = []  # the baseline did without them
    edit = read_edit(Repository(project.root), parse_layout(layout.encode()), start)
    assert [path for path in edit.paths if path not in committed] == needed


def edit_of(project, side_effects=()):
    layout = LAYOUT.replace('kernel.sh, "parts/**"', "src")
    start = {"untracked": [], "side_effects": side_effects}
    return read_edit(Repository(project.root), parse_layout(layout.encode()), start)


OPTIONAL = "try:\n  from .local import *\nexcept ImportError:\n  pass\n"
PYTHON = {"src/k.py": OPTIONAL}
HELPER, CALLER = "int g(int n) {\n  return n;\n}\n", "int f() { return g(1); }\n"
GLOBBED = {"Makefile": "a: $(wildcard src/*.c)", "src/k.c": HELPER + CALLER}


@pytest.mark.parametrize(
    ("committed", "written", "added"),
    [
        (PYTHON, {"src/k.py": f"{OPTIONAL}local = 1", "src/local.py": "local = 2"}, []),
        (PYTHON, {"src/k.py": "import n", "src/n.py": OPTIONAL, "src/local.py": ""}, ["src/n.py"]),
        (PYTHON, {"src/k.py": f"{OPTIONAL}f(N)", "src/local.py": "N = 2"}, ["src/local.py"]),
        (
            {"src/k.py": "from x import n"},
            {"src/k.py": "from .n import n", "src/n.py": ""},
            ["src/n.py"],
        ),
        (GLOBBED, {"src/k.c": f"{HELPER}{CALLER}int x;", "src/mine.c": "int main() {}"}, []),
        (GLOBBED, {"src/k.c": CALLER, "src/n.c": HELPER}, ["src/n.c"]),
        (GLOBBED, {"src/k.c": "int f() { return 1; }", "src/backup.c": HELPER + CALLER}, []),
        (
            GLOBBED,
            {
                "src/k.c": "int h(void);\nint f() { return h(); }",
                "src/n.c": "int h(void)\n{ return i(); }",
                "src/o.c": "int i() { return 1; }",
            },
            ["src/n.c", "src/o.c"],
        ),
        ({"src/Makefile": ""}, {"src/Makefile": "a: *.c", "src/n.c": ""}, ["src/n.c"]),
    ],
)
def test_it_is_the_edit_that_must_need_a_new_file(tmp_path, committed, written, added):
    project = Project(tmp_path, committed)
    project.write(written)
    assert edit_of(project).added == added


def test_a_trial_names_the_files_that_it_adds_and_says_how_to_add_one(toy):
    toy.commit({"kernel.sh": f"{KERNEL}name=parts/$model.yaml\n"})
    toy.start()
    toy.write({"parts/tiny.yaml": "", "parts/mine.tex": ""})
    assert "`git add` includes it" in toy.refusal("trial", "-m", "x")
    toy.write({"parts/table.bin": "\0"})
    toy.git("add", "parts")
    adds, binary, staged = toy.trial("small=5")["notes"]
    assert adds == "the edit adds parts/tiny.yaml"
    assert (
        "not text were left out: parts/table.bin" in binary and "staged: parts/mine.tex" in staged
    )


def test_what_commands_rewrite_is_the_users_unless_it_is_code(tmp_path):
    written = ["src/run.log", "src/table.h"]
    project = Project(tmp_path, dict.fromkeys(written, "") | {"src/k.py": 'open("run.log")'})
    project.write(dict.fromkeys(written, "edited"))
    edit = edit_of(project, written)
    assert (edit.paths, edit.rewritten, edit.protected) == (["src/table.h"], ["src/run.log"], [])


def test_an_editable_folder_gives_a_candidate_its_code_and_what_code_uses(tmp_path):
    used = ["src/k.zig", "src/sizes.txt", "src/tuned/h100.json"]
    mine = [f"src/mine.{suffix}" for suffix in ("docx", "tex", "org", "Rmd", "qmd", "unheard")]
    code = {"src/m.py": 'open("sizes.txt"), open(f"tuned/{card}.json")  # see mine.tex'}
    project = Project(tmp_path, dict.fromkeys(used + mine, "") | code)
    project.write(dict.fromkeys(used + mine, "edited"))
    edit = edit_of(project)
    assert (edit.paths, edit.protected) == (used, sorted(mine))


def test_a_language_that_is_not_known_is_still_editable(tmp_path):
    project = Project(tmp_path, {"src/k.unheard": "", "src/notes.md": ""})
    project.write({"src/k.unheard": "edited", "src/notes.md": "edited"})
    assert edit_of(project).paths == ["src/k.unheard"]


def test_a_file_that_is_moved_along_a_search_path_is_needed(tmp_path):
    project = Project(tmp_path, {"src/k.cu": '#include "t.h"', "src/t.h": ""})
    (tmp_path / "src/t.h").unlink()
    project.write({"src/i/t.h": ""})
    assert edit_of(project).paths == ["src/i/t.h", "src/t.h"]


@pytest.mark.parametrize("excluded", ["src/local.sh\n", ""])
def test_a_file_that_the_user_has_untracked_is_theirs(tmp_path, excluded):
    project = Project(tmp_path, {"src/local.sh": "", "src/gone.sh": ""})
    project.git("rm", "-q", "src/gone.sh")
    project.git("rm", "-q", "--cached", "src/local.sh")
    project.write({"src/local.sh": "mine\n", ".git/info/exclude": excluded})
    assert edit_of(project).paths == ["src/gone.sh"]


def test_restore_brings_back_the_hidden_lines_that_a_kept_version_replaced(started, tmp_path):
    with_output_filter(started, "kernel.sh")
    started.write({"kernel.sh": f"output=first\n{KERNEL}output=last\n"})
    (tmp_path / "v.sh").write_text(faster := KERNEL.replace("small=10", "small=5"))
    said = started.text("trial", "--each", tmp_path / "v.sh", "-m", "x")
    assert "a filter keeps out of git" in said
    started.run("restore", 1)
    assert started.read("kernel.sh") == f"output=first\n{faster}output=last\n"


def test_a_hidden_line_that_no_longer_fits_is_not_guessed_at(tmp_path):
    project = Project(tmp_path, {".gitattributes": "k filter=mask\n"})
    project.git("config", "filter.mask.clean", "sed s/key=.*/key=/")
    merged = partial(with_hidden_lines, Repository(tmp_path), "k", b"a=1\nkey=mine\n")
    assert merged(b"b=0\na=2\nkey=\n") == b"b=0\na=2\nkey=mine\n"
    assert merged(b"a=2\n") is None


def test_a_file_becomes_a_folder_and_the_reverse(toy):
    toy.commit({"parts/a": "small=10\n", "parts/b/c.sh": "large=100\n"})
    toy.start()

    def swap():
        toy.git("rm", "-q", "--cached", "parts/a")
        (toy.root / "parts/a").unlink()
        (toy.root / "parts/b/c.sh").unlink()
        (toy.root / "parts/b").rmdir()
        toy.write({"parts/a/x.sh": "# x\n", "parts/b": "# b\n"})

    swap()
    toy.write({"parts/a/ideas.md": "mine\n"})
    assert toy.trial("small=20")["status"] == "regressed"
    assert (toy.read("parts/a"), toy.read("parts/b/c.sh")) == ("small=10\n", "large=100\n")
    assert (toy.dirty(), toy.read("parts/a~1/ideas.md")) == (["?? parts/a~1/"], "mine\n")
    toy.run("restore", 1)
    assert toy.trial("small=5")["status"] == "improved"
    assert toy.git("ls-files", "parts").split() == ["parts/a/x.sh", "parts/b"]
    assert toy.dirty() == ["?? parts/a~1/"]


def test_a_revert_never_writes_through_a_link(toy, tmp_path):
    toy.commit({"parts/b/c.sh": "# committed\n"})
    toy.start()
    (toy.root / "parts/b").rename(tmp_path / "moved")
    (toy.root / "parts/b").symlink_to(tmp_path / "moved")
    (tmp_path / "moved/c.sh").write_text("mine\n")
    assert "symbolic link" in toy.trial("small=5")["reason"]
    assert (toy.read(tmp_path / "moved/c.sh"), toy.dirty()) == ("mine\n", [])


@pytest.mark.parametrize(("mark", "shown"), [("--skip-worktree", "S"), ("--assume-unchanged", "h")])
def test_an_edit_that_git_status_does_not_show_is_judged(started, mark, shown):
    started.git("update-index", mark, "kernel.sh", "README")
    started.write({"README": "Mine.\n"})
    assert started.trial("small=20")["status"] == "regressed"
    assert started.read("kernel.sh") == KERNEL
    assert started.trial("small=5")["files"] == ["kernel.sh"]
    assert started.git("ls-files", "-v", "kernel.sh") == f"{shown} kernel.sh"
    assert (started.read("README"), started.dirty()) == ("Mine.\n", [])


def test_a_file_that_a_sparse_checkout_lacks_is_not_deleted(tmp_path):
    project = Project(tmp_path, TOY | {"parts/far.sh": ""})
    project.git("update-index", "--skip-worktree", "parts/far.sh")
    (tmp_path / "parts/far.sh").unlink()
    assert read_edit(Repository(tmp_path), parse_layout(LAYOUT.encode())).paths == []


def test_export_replaces_only_an_earlier_export(started, tmp_path):
    out = Project(tmp_path / "out")
    started.trial("small=5")
    started.run("export", out.root)
    (out.root / "0001-an-idea.patch").rename(out.root / "0007-stale.patch")
    mine = {"20260101-backup.patch": out.read("0007-stale.patch"), "0002-mine.patch": "mine\n"}
    out.write(mine)
    started.trial("small=2")
    files = started.run("export", out.root, "--force")["files"]
    assert {path.name for path in out.root.iterdir()} == {*files, *mine}
    assert {name: out.read(name) for name in mine} == mine
    out.write({"best.sh": "mine\n"})
    assert "best.sh is not from an export" in started.refusal("export", out.root, "--force")
    assert out.read("best.sh") == "mine\n"


def test_start_does_not_clear_a_campaign_that_has_lost_its_ledger(started):
    started.trial("small=20")
    started.git("switch", "-qc", "other")
    started.git("branch", "-qD", "experiment/t")
    (started.root / "experiments/t/ledger.jsonl").unlink()
    assert "is no campaign" in started.refusal("start", "--tag", "t")
    assert "small=20" in started.read("experiments/t/trials/0001/change.patch")


def test_resume_does_not_overwrite_an_ignored_file(started):
    started.write({"parts/new.sh": "small=5\n"})
    started.trial(". parts/new.sh")
    started.git("switch", "-q", "main")
    started.write({".git/info/exclude": "parts\n", "parts/new.sh": "mine\n"})
    assert "parts/new.sh" in started.refusal("resume", "t")
    assert started.read("parts/new.sh") == "mine\n"


def test_a_message_that_quotes_a_diff_stays_text_under_git_am(started, tmp_path):
    diff = (
        "diff --git a/README b/README\n--- a/README\n+++ b/README\n@@ -1 +1 @@\n-A toy.\n+Gone.\n"
    )
    messages = [f"Quote\n\nSubject: other\n\n{diff}\n---\nThe end", f"No blank line\n{diff}"]
    for small, message in zip((5, 2), messages, strict=True):
        assert started.trial(f"small={small}", message=message)["status"] == "improved"
    patches = [tmp_path / "out" / n for n in started.run("export", tmp_path / "out")["patches"]]
    (tmp_path / "own.mbox").write_text(started.git("format-patch", "--stdout", "-2") + "\n")
    head, log = started.head(), started.git("log", "-2", "--format=%B")
    assert all(line in log for message in messages for line in message.split("\n"))
    for mails in (patches, [tmp_path / "own.mbox"]):
        started.git("switch", "-q", "--detach", f"{head}~2")
        started.git("am", "-q", *mails)
        assert started.git("diff", head) == ""
        assert started.git("log", "-2", "--format=%B") == log


def test_recovery_leaves_the_lock_of_a_git_that_is_running(started):
    campaign = Campaign(Repository(started.root), "t")
    (campaign.folder / "pending.json").touch()
    lock = started.root / ".git/index.lock"
    lock.touch()
    with subprocess.Popen(["git", "stripspace"], cwd=started.root, stdin=subprocess.PIPE):
        campaign._clear_git_locks()
    assert lock.exists()
