import csv
import io
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from support import KERNEL


def test_status_log_and_notes(started):
    started.trial("small=5", message="First")
    started.trial("small=50", message="Second")
    started.run("note", "Wider is worse")
    status = started.run("status")
    assert (status["state"], status["trials"], status["notes"]) == ("open", 2, ["Wider is worse"])
    assert status["speedup"] == pytest.approx(2**0.5)
    assert status["states"]["toy 1"]["before"] == pytest.approx(0.01)
    text = started.text("status")
    assert all(part in text for part in ("1.41x", "Wider is worse", "last: trial 2  regressed"))
    log = started.run("log")
    assert [trial["status"] for trial in log] == ["baseline", "improved", "regressed"]
    keys = {"trial", "status", "reason", "speedup", "interval", "states", "commit", "seconds"}
    assert all(keys <= set(trial) and trial["schema"] == 1 for trial in log)
    assert started.run("log", "--last", 1) == log[2:]
    assert "+small=50" in started.text("show", 2)
    assert started.run("show", 0)["diff"] == ""
    assert "trials 0 to 2" in started.refusal("show", 3)
    started.git("switch", "-q", "main")
    assert started.run("status")["state"] == "paused"


def test_users_text_stays_text(started):
    message = '=cmd|"x",$(touch pwned) `id` [bold]\x1b[2J'
    started.trial("small=5", message=message)
    shown = message.replace("\x1b", "\ufffd")
    rows = list(csv.DictReader(io.StringIO(started.text("log", "--csv"))))
    assert rows[1]["message"] == f"'{shown}"
    assert started.git("log", "-1", "--format=%s") == shown
    assert shown in started.text("log")
    assert not list(started.root.rglob("pwned"))
    assert "between 1 and" in started.refusal("trial", "-m", " ")


def test_restore_merges_with_the_head_where_it_can(toy):
    spaced = "small=10\n" + "#\n" * 9 + "large=100\nanswer=42\n"
    toy.commit({"kernel.sh": spaced})
    toy.start()
    for old, new in [
        ("small=10", "small=20"),
        ("large=100", "large=200"),
        ("large=100", "large=50"),
    ]:
        toy.write({"kernel.sh": spaced.replace(old, new)})
        toy.run("trial", "-m", new)
    assert toy.run("restore", 1)["merged"]
    assert toy.read("kernel.sh") == spaced.replace("=100", "=50").replace("=10", "=20")
    assert "would overwrite" in toy.refusal("restore", 2)
    toy.git("checkout", "kernel.sh")
    assert not toy.run("restore", 2)["merged"]
    assert toy.read("kernel.sh") == spaced.replace("=100", "=200")


def test_status_imports_nothing_heavy(started):
    command = [sys.executable, "-X", "importtime", "-m", "autocuda", "status"]
    imports = subprocess.run(command, cwd=started.root, capture_output=True, text=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "click" in loaded
    assert not loaded & {"scipy", "numpy", "pydantic", "rich", "jinja2", "pynvml", "cuda"}


def test_a_terminal_sees_progress(started, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    started.write({"kernel.sh": KERNEL + "small=5; sleep 0.1\n"})
    ours, theirs = pty.openpty()
    process = started.spawn("trial", "-m", "x", stderr=theirs)
    os.close(theirs)
    seen = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            seen += chunk
    os.close(ours)
    assert b"trial 1: measuring, round" in seen
    assert process.communicate()[0].startswith("trial 1  improved  1.41x [1.41, 1.41]  kept as ")
