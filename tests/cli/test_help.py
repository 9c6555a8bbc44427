"""`--help`, shell completion, and the bar that long work shows on a terminal."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

import click
import pytest

from autocuda.cli import autocuda


@pytest.mark.parametrize("path", [[], ["inspect"], ["gpu"], ["library"]])
def test_help_lists_every_command_once_with_a_whole_sentence(path):
    group = autocuda.commands[path[0]] if path else autocuda
    shown = [name for name, command in group.commands.items() if not command.hidden]
    assert sorted(name for names in group.jobs.values() for name in names) == sorted(shown)
    listing = " ".join(group.get_help(click.Context(group)).partition("Options:")[2].split())
    assert "..." not in listing
    for name in shown:
        assert f"{name} {' '.join(group.commands[name].help.split()[:2])}" in listing


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("tr", "trial"), ("inspect occ", "occupancy"), ("new --language he", "helion")],
)
def test_bash_completes(tmp_path, typed, offered):
    program = tmp_path / "autocuda"
    program.write_text(f'#!/bin/sh\nexec {sys.executable} -m autocuda "$@"\n')
    program.chmod(0o755)
    script = (
        'eval "$(_AUTOCUDA_COMPLETE=bash_source autocuda)"\n'
        f"COMP_WORDS=(autocuda {typed}) COMP_CWORD={len(typed.split())}\n"
        '_autocuda_completion autocuda; echo "${COMPREPLY[@]}"'
    )
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=env, text=True).split() == [offered]


def test_check_shows_what_is_left_on_a_terminal(toy):
    ours, theirs = pty.openpty()
    toy.env = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    process, shown = toy.spawn("check", "--json", stderr=theirs), b""
    os.close(theirs)
    with suppress(OSError):  # as when the other end closes
        while data := os.read(ours, 4096):
            shown += data
    os.close(ours)
    assert process.communicate()[0].startswith("{")
    assert all(part in shown.decode() for part in ("━", "3 steps left", "1 step left"))
