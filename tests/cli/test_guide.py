import os
import subprocess
import sys

import pytest

from autocuda.guide.pages import read_pages
from support import Project

PAGES = {page.name: page for page in read_pages()}


@pytest.fixture
def folder(tmp_path):
    """Neither a git repository nor a layout."""
    return Project(tmp_path)


def test_with_no_topic_the_pages_are_listed(folder):
    listed = folder.run("guide")["pages"]
    assert [page["name"] for page in listed] == list(PAGES)
    assert set(listed[0]) == {"name", "group", "summary"}
    rows = [line.split(maxsplit=1) for line in folder.text("guide", " ").splitlines()]
    assert all([page.name, page.summary] in rows for page in PAGES.values())
    assert rows.count(["By", "architecture"]) == 1


def test_a_name_prints_its_page_and_nothing_else(folder):
    assert folder.text("guide", "spills") == PAGES["spills"].text + "\n"


def test_a_search_prints_the_best_page_and_names_the_next(folder):
    found = folder.run("guide", "long", "scoreboard")
    assert (found["name"], found["text"]) == ("latency", PAGES["latency"].text)
    assert len(found["also"]) == 3 and "stalls" in found["also"]
    also = f"Also matching: {', '.join(found['also'])}"
    assert folder.text("guide", "long scoreboard") == f"{found['text']}\n\n{also}\n"


@pytest.mark.parametrize("topic", ["xyzzy", "xyzzy \x1b[2J" * 5000], ids=["a word", "a flood"])
def test_no_match_is_refused_with_the_topics(folder, topic):
    message = folder.refusal("guide", topic)
    assert message.startswith("No page matches 'xyzzy") and message.isprintable()
    assert len(message) < 600 and all(name in message for name in PAGES)


def test_pages_are_read_in_any_locale(folder):
    folder.env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "10 \N{MICRO SIGN}s" in folder.text("guide", "launch-overhead")


def test_other_commands_do_not_load_the_playbook():
    script = "import sys, autocuda.cli.guide; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "autocuda.cli.guide" in loaded and "autocuda.guide" not in loaded
