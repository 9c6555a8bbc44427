"""stdout carries the result, as text or as one JSON value. Progress and errors go to stderr."""

import json
import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import click

from autocuda.campaign.campaign import Campaign, exclusive
from autocuda.core.errors import Failure, Refusal
from autocuda.core.git import Repository
from autocuda.core.paths import agent_folder_around
from autocuda.core.progress import Progress, bars
from autocuda.core.text import printable
from autocuda.proposers.agent import WORKTREE_VARIABLE, in_iteration

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
tag_option = click.option("--tag", help="A campaign other than the current or latest one.")


_screens: list["Screen"] = []  # those that are open


def emit(as_json: bool, value: Any, text: str) -> None:
    for screen in _screens:
        screen.clear()
    click.echo(json.dumps(value, indent=2, allow_nan=False) if as_json else printable(text))


def fail(message: str, code: int) -> NoReturn:
    click.echo(f"autocuda: {printable(message)}", err=True)
    if "--json" in sys.argv:
        click.echo(json.dumps({"error": message}))
    sys.exit(code)


def fail_with_log(message: str, failure: Failure) -> NoReturn:
    fail(message + (f"\nFull log: {failure.log}" if failure.log else ""), 1)


class Screen:
    """Shows the current step and a progress bar on a terminal, and prints results above it."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._display: Any = None
        self._activity: Progress | None = None
        if folder := agent_folder_around(Path.cwd()):
            from autocuda.proposers.agent.activity import ActivityFile

            self._activity = ActivityFile(folder)

    def step(self, doing: str) -> None:
        if self._activity:
            self._activity(doing)
        self._update(ticking=True, description=printable(doing))

    def bar(self, share: float, left: str) -> None:
        self._update(ticking=False, completed=share, total=1, left=left, refresh=True)

    def _update(self, ticking: bool, **fields: Any) -> None:
        """Only a spinner needs a thread to tick it, which `inspect` must not have when it forks."""
        if not sys.stderr.isatty():
            return
        if self._display is None:
            from rich import console, progress

            self._display = progress.Progress(
                progress.SpinnerColumn(),
                progress.BarColumn(bar_width=20),
                progress.TextColumn("{task.fields[left]}  {task.description}", markup=False),
                console=console.Console(stderr=True),
                auto_refresh=ticking,
                refresh_per_second=4,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._display.add_task("", total=None, left="")
            self._display.start()
        self._display.update(self._display.task_ids[0], **fields)

    def say(self, text: str) -> None:
        """With --json, the running commentary moves to stderr."""
        self.clear()
        click.echo(printable(text), err=self._as_json)

    def close(self) -> None:
        self.clear()
        if self._activity:
            self._activity("")

    def clear(self) -> None:
        if self._display is not None:
            self._display.stop()
            self._display = None


@contextmanager
def screen_for(as_json: bool) -> Iterator[Screen]:
    screen = Screen(as_json)
    _screens.append(screen)
    bars.append(screen.bar)
    try:
        yield screen
    finally:
        bars.remove(screen.bar)
        _screens.remove(screen)
        screen.close()


def find_campaign(tag: str | None = None, wait: bool = False) -> Campaign:
    """With `wait`, a running command ends first; it may be the `start` that makes the campaign."""
    repo = Repository(Path.cwd())
    if wait:
        with exclusive(repo, timeout=math.inf):
            pass
    return Campaign.find(repo, tag)


def find_own_campaign(tag: str | None = None) -> Campaign:
    """For a command that changes it. While a run has it, only the run's agent may."""
    campaign = find_campaign(tag)
    if not in_iteration():
        campaign.require_undriven()
    if (own := os.environ.get(WORKTREE_VARIABLE)) and campaign.repo.root != Path(own):
        raise Refusal(f"Run this from your own worktree, {own}.")
    if campaign.repo is not campaign.home and not Path.cwd().is_relative_to(campaign.worktree):
        if in_iteration():
            raise Refusal(f"Run this from the campaign's worktree, {campaign.worktree}.")
        raise Refusal(
            f"A run that was killed left {campaign.tag} in a worktree. `autocuda run` goes on with "
            "it, and `autocuda stop` puts the worktree away."
        )
    return campaign


@contextmanager
def open_campaign() -> Iterator[Campaign]:
    """The current campaign, locked, for a command that changes it."""
    campaign = find_own_campaign()
    with campaign.locked():
        campaign.require_open()
        yield campaign


def not_blank(what: str, most: int = 10_000) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not text.strip() or len(text) > most:
            raise ValueError(f"{what} must have between 1 and {most:,} characters.")
        return printable(text.replace("\r\n", "\n").strip())

    return check
