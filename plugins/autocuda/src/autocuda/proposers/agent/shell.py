"""Which shell commands an agent may run under `autocuda run`."""

from __future__ import annotations

import re
import shlex

from autocuda.proposers.agent import AGENT_COMMANDS

# None of these can write a file or start a program.
_READERS = ("cat", "cd", "diff", "echo", "grep", "head", "ls", "pwd", "tail", "wc")
_JOINS = ("&&", "||", "|", ";")


def command_objection(command: str) -> str | None:
    """For an agent under `run`, whatever the user's own settings would allow it."""
    programs = programs_in(command)
    if programs is not None and all(map(_is_allowed, programs)):
        return None
    return (
        f"An unattended run allows only `autocuda {'|'.join(AGENT_COMMANDS)}` and "
        f"{', '.join(_READERS)}: on one line, with no redirect or $, and text in single quotes."
    )


def programs_in(command: str) -> list[list[str]] | None:
    """The words of each simple command. None if the line holds more than those and their joins."""
    quoted = r"""\\.|'[^']*'|"(?:[^"\\$`]|\\.)*\""""
    programs: list[list[str]] = [[]]
    pieces = re.findall(
        rf"""(?:{quoted}|[^\s'"\\$`<>()&|;#])+|&&|\|\||[|;]|[^ \t]""", _plain(command), re.S
    )
    for piece in pieces:
        if piece in _JOINS:
            programs.append([])
        elif len(piece) == 1 and re.match(r"""[\s'"\\$`<>()&#]""", piece):
            return None
        else:
            programs[-1] += shlex.split(piece)
    return [words for words in programs if words]


def _plain(command: str) -> str:
    return re.sub(r" 2>(&1|/dev/null)(?=$|[ ;|])", "", command.strip())


def _is_allowed(words: list[str]) -> bool:
    if words[0] == "autocuda":
        return len(words) == 1 or words[1] in (*AGENT_COMMANDS, "--help", "-h", "--version")
    return words[0] in _READERS
