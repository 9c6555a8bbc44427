"""`library add`, and what later campaigns make of it, by hand and under `run`."""

import json
import os
import shutil
import signal

import pytest

from autocuda.campaign.campaign import Campaign
from autocuda.campaign.config import CampaignConfig
from autocuda.core.git import Repository
from autocuda.proposers.agent import loop, unaided
from autocuda.proposers.agent.brief import MOST_BYTES, write_brief
from autocuda.proposers.agent.history import History
from autocuda.proposers.agent.options import amend
from autocuda.proposers.agent.scheduler import Brief
from autocuda.proposers.agent.stops import Stop
from autocuda.proposers.library.catalogue import Catalogue
from autocuda.proposers.library.offers import Offers, PassedOver
from autocuda.proposers.library.patching import Mismatch, patched
from autocuda.report.library import show_entries
from support import Project, wait_until


@pytest.fixture(scope="module")
def stored_once(started_once, tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    earlier = Project(shutil.copytree(started_once, folder / "project", symlinks=True))
    earlier.env = os.environ | {"XDG_DATA_HOME": str(folder)}
    earlier.trial("large=50  # tune: 25, 50", message="Halve the large case")
    earlier.run("note", "Small cases are bound by their launch")
    earlier.run("library", "add", "halving")
    return earlier, folder / "autocuda/library/halving.json"


@pytest.fixture
def stored(stored_once, own_library):
    """Writes the entry of an earlier campaign, with some changes."""

    def write(name="halving", swap=("", ""), **changes):
        entry = json.loads(stored_once[1].read_text().replace(*swap)) | changes
        own_library.mkdir(parents=True, exist_ok=True)
        (own_library / f"{name}.json").write_text(json.dumps(entry))

    return write


def config_of(project):
    return CampaignConfig.of(Campaign(Repository(project.root), "t"))


def events(project, kind):
    return [each for each in config_of(project).campaign.ledger.records() if each["event"] == kind]


def test_an_entry_is_private_has_its_notes_and_is_never_replaced_unasked(stored_once):
    earlier, file = stored_once
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    shown = earlier.text("library", "show", "halving")
    for part in ("Halve the large case", "bound by their launch", "1.41", "(CPU)", "+large=50"):
        assert part in shown
    for name, why in (("halving", "--force"), ("softmax", "built-in"), (".hid", "starts with")):
        assert why in earlier.refusal("library", "add", name)
    assert earlier.run("library", "add", "halving", "--force")["name"] == "halving"
    assert list(file.parent.iterdir()) == [file]
    [own] = [each for each in earlier.run("library", "list")["entries"] if not each["built_in"]]
    assert (own["fits"], own["why_not"]) == (False, "the head already holds it")


def test_a_secret_is_masked_in_words_and_refused_in_code(started, own_library):
    assert "kept no change" in started.refusal("library", "add")
    started.trial("large=50 # pw-1f7a9c33e0b2", message="Use tok-93bd07aa41c6")
    started.env = os.environ | {"API_TOKEN": "pw-1f7a9c33e0b2"}
    assert "API_TOKEN" in started.refusal("library", "add") and not own_library.exists()
    started.env["API_TOKEN"] = "answer=42"
    assert "out of the starting version" in started.refusal("library", "add")
    started.env["API_TOKEN"] = "tok-93bd07aa41c6"
    assert started.run("library", "add")["name"] == "toy-t"
    assert "93bd07aa41c6" not in (own_library / "toy-t.json").read_text()


def test_each_is_tried_once_on_a_head_and_a_bad_file_stops_no_other(started, stored, own_library):
    stored("slower", ("large=50", "large=200"))
    stored("elsewhere", ("kernel.sh", "other.sh"))
    stored("newer", format=2)
    stored("partial", patch=None)
    (own_library / "cut.json").write_text("{")
    assert [each["status"] for each in started.run("library", "try")] == ["regressed"]
    stored()
    listing = started.run("library", "list")
    own = {each["name"]: each["why_not"] for each in listing["entries"] if not each["built_in"]}
    assert own == {
        "elsewhere": "its patch does not apply to other.sh; `autocuda library show elsewhere` "
        "prints it, to apply by hand",
        "halving": None,
        "slower": "trial 1 judged it on this head",
    }
    for note, words in zip(
        listing["notes"], ("cut.json is damaged", "newer", "patch:"), strict=True
    ):
        assert words in note
    shown = show_entries(listing)
    assert shown.startswith("These fit the campaign: halving\n") and shown.count("whole model") == 1
    assert "Upgrade" in started.refusal("library", "try", "newer")
    assert "Did you mean halving?" in started.refusal("library", "try", "halve")
    assert len(started.run("library", "try", "halving", "--tune", "0")) == 1


def test_what_is_no_sound_entry_is_named_with_a_next_step(stored, own_library, monkeypatch):
    stored("long", title="Two\nlines " * 9999)
    stored("lone", patch="\ud800")
    stored("vast", gains=[{"card": "", "workload": "", "against": "", "speedup": 1e300}])
    os.mkfifo(own_library / "pipe.json")
    (own_library / "link.json").symlink_to("nowhere")
    catalogue = Catalogue.read()
    assert set(catalogue.unreadable) == {"lone", "vast", "pipe", "link"}
    assert "Move it" in catalogue.unreadable["link"]
    title = catalogue.named("long").title
    assert len(title) <= 300 and "\n" not in title
    monkeypatch.setenv("XDG_DATA_HOME", str(own_library / "long.json"))
    assert "long.json is no folder" in "".join(Catalogue.read().unreadable.values())


@pytest.mark.parametrize("mine", ["parts/new/a.sh", "parts/new", "parts/new/a.sh/b"])
def test_an_entry_never_takes_the_place_of_an_untracked_file(started, stored, mine):
    stored(patch="--- /dev/null\n+++ b/parts/new/a.sh\n@@ -0,0 +1 @@\n+x\n")
    started.write({mine: "mine\n"})
    with pytest.raises(PassedOver, match="untracked or ignored parts/new"):
        Offers(config_of(started)).candidate(Catalogue.read().named("halving"))


def test_a_patch_applies_with_less_context_only_where_it_has_one_place(tmp_path):
    project = Project(tmp_path / "p", {"k": "a\nB\nc\nd\ne\nf\n"})
    repo = Repository(project.root)
    patch = b"--- a/k\n+++ b/k\n@@ -1,6 +1,7 @@\n a\n b\n c\n+new\n d\n e\n f\n"
    text = repo.read(patched(repo, patch), "k")
    assert text == b"a\nB\nc\nnew\nd\ne\nf\n"
    project.commit({"k": text.decode()})
    assert patched(repo, patch) == repo.tree_of("HEAD")
    project.commit({"k": "a\nB\nc\nd\ne\nf\nc\nd\n"})
    with pytest.raises(Mismatch, match="k"):
        patched(repo, patch)


def test_an_entry_that_the_card_cannot_run_says_so(started, stored):
    stored(needs={"gpu": True, "capability": 90})
    config, entry = config_of(started), Catalogue.read().named("halving")
    config.sitting["gpu"] = {"name": "NVIDIA A100", "arch": "80"}
    with pytest.raises(PassedOver, match="needs sm_90 or later, and the NVIDIA A100 is sm_80"):
        Offers(config).candidate(entry)
    config.sitting["gpu"]["arch"] = "100a"
    assert Offers(config).candidate(entry)


def test_an_agent_is_shown_the_most_relevant_and_may_only_read(started, stored):
    for number in range(9):
        stored(f"far-{number}", title="Something " * 40, applies_to="Elsewhere.")
    stored("near", applies_to="A large answer.")
    config = config_of(started)
    brief = write_brief(config, History.of(config.campaign), amend(None, {}), Brief("refine"))
    assert "prints\n- near: Halve" in brief and "far-8" not in brief and len(brief) <= MOST_BYTES
    started.env = os.environ | {"AUTOCUDA_ITERATION": "1"}
    assert started.run("library", "show", "near")["files"]
    assert "only `library list`" in started.refusal("library", "try")
    assert "only `library list`" in started.refusal("library", "add")


def test_with_no_agent_a_run_tries_tunes_and_closes(started, stored):
    stored()
    started.env = os.environ | {"PATH": os.defpath, "HOME": str(started.root.parent)}
    run = started.run("run", "--agent", "none", "--worktree")
    assert (run["stop_reason"], run["kept"], run["iterations"]) == ("done", 2, 0)
    assert run["finish"]["speedup"] == pytest.approx(2) and run["report"] and run["seconds"] > 0


def test_with_no_agent_a_detached_run_tunes_the_projects_own_marks(toy):
    toy.commit({"kernel.sh": toy.read("kernel.sh") + "small=10  # tune: 5, 10\n"})
    toy.start()
    assert "answered" not in toy.run("run", "--agent", "none", "--detach")
    wait_until(lambda: events(toy, "stop") and not config_of(toy).campaign.is_driven())
    assert events(toy, "stop")[0]["stop_reason"] == "done" and "small=5" in toy.read("kernel.sh")


@pytest.mark.parametrize("reason", ["stopped", "interrupted", "max_time"])
def test_a_run_stops_within_the_library(started, stored, tmp_path, reason):
    """`stop` lets the trial end, and the others do not."""
    mark = tmp_path / "judging"
    waiting = f"touch {mark}; until [ -e {mark}.go ]; do sleep 0.05; done; large=50"
    stored("first", ("large=50", waiting))
    stored("second", ("large=50", "small=5"))
    limit = ["--max-time", "2"] if reason == "max_time" else []
    process = started.spawn("run", "--agent", "none", "--json", *limit)
    if reason != "max_time":
        wait_until(mark.exists)
    if reason == "stopped":
        (started.root / ".git/autocuda-stop-t").touch()
        mark.with_suffix(".go").touch()
    elif reason == "interrupted":
        process.send_signal(signal.SIGTERM)
    run = json.loads(process.communicate(timeout=60)[0])
    assert (run["stop_reason"], run["kept"]) == (reason, reason == "stopped")
    assert (
        run["trials"] <= 1 and not started.dirty() and not events(started, "library")[0]["commit"]
    )


def test_an_agent_follows_the_library_even_if_that_fails_and_it_runs_once(
    started, stored, monkeypatch
):
    def run():
        said, campaign = [], config_of(started).campaign
        with (started.root.parent / "lock").open("w") as lock:
            options = amend(None, {})
            stop = loop.AgentLoop(campaign, options, lock.fileno(), said.append, str, None).run()
        assert stop.reason == "stopped"
        return "\n".join(said)

    ending = Stop("stopped", "the agent had its turn")
    monkeypatch.setattr(loop.AgentLoop, "_iterate", lambda self, *_: self._note(ending))
    assert not run() and not events(started, "library")
    stored()
    with monkeypatch.context() as patch:
        patch.setattr(unaided, "own_command", lambda _: ["sh", "-c", "echo broken; exit 3"])
        assert "not tried to its end: broken" in run()
    assert "Halve the large case" in run() and "large=25" in started.read("kernel.sh")
    assert not run()


def test_a_limit_on_cost_outlasts_a_run_with_no_agent():
    alone = amend(amend(None, {"max_cost": 5.0, "max_iterations": 1}), {"agent": "none"})
    assert alone.limits.max_iterations is None
    assert amend(alone, {"agent": "claude"}).budget.max_cost == 5
    assert amend(alone, {"agent": "codex"}).budget.max_cost is None
