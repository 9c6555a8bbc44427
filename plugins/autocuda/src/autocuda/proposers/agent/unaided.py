"""The part of a run that needs no agent. It is a process of its own, which a stop can cut short."""

from __future__ import annotations

import math
import os
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from autocuda.benches.kinds import abilities
from autocuda.campaign.campaign import Campaign
from autocuda.campaign.config import CampaignConfig
from autocuda.core.errors import Refusal
from autocuda.core.git import GitError, Repository
from autocuda.core.process import Process
from autocuda.core.text import decode, printable
from autocuda.core.words import clip
from autocuda.proposers.agent.client import own_command
from autocuda.proposers.agent.iteration import POLL_SECONDS
from autocuda.proposers.agent.stops import Stop, request_file, requested
from autocuda.proposers.library.catalogue import Catalogue
from autocuda.records.runs import LibraryEvent

_LOG, _ALONE = "library.log", "alone"
_SECONDS_TO_END = 5


def step_for(
    campaign: Campaign, last: LibraryEvent | None, alone: bool, say: Callable[[str], None]
) -> LibraryEvent | None:
    """None if an agent is to follow, and `last` has tried every entry on this head."""
    names = _entries_for(campaign, say)
    is_done = last and last["commit"] == campaign.ledger.summary().head
    if not alone and names <= {*(last["entries"] if last and is_done else ())}:
        return None
    return {
        "event": "library",
        "began": time.time_ns(),
        "commit": None,
        "entries": sorted(names),
        "detail": "the run itself was cut off",
        "seconds": 0,
    }


def _entries_for(campaign: Campaign, say: Callable[[str], None]) -> set[str]:
    """The names of those that may fit. Most campaigns have none, and need no process."""
    config, catalogue = CampaignConfig.of(campaign), Catalogue.read()
    for why in catalogue.unreadable.values():
        say(f"note: {why}")
    has_card = bool(config.sitting["gpu"])
    return {each.name for each in catalogue.for_(config.layout) if has_card or not each.needs.gpu}


def supervise(
    campaign: Campaign,
    alone: bool,
    run_lock: int,
    watch: Callable[[], Stop | None],
    say: Callable[[str], None],
) -> tuple[Stop | None, str | None]:
    """Returns what stopped it, and why it failed. With `alone`, no agent is to follow."""
    log, last = campaign.folder / _LOG, ""
    words = [*own_command(__name__), campaign.tag, *([_ALONE] if alone else [])]
    command, root = f"exec {shlex.join(words)}", campaign.repo.root
    process = Process(command, root, os.environ, log, False, [run_lock])
    with log.open("rb") as printed:

        def relay() -> None:
            nonlocal last
            for line in iter(printed.readline, b""):
                if not line.endswith(b"\n"):
                    printed.seek(-len(line), os.SEEK_CUR)
                    return
                say(last := campaign.secrets.masked(decode(line).rstrip()))

        try:
            # It ends by itself at `autocuda stop`, once a trial under way has its verdict.
            while not ((stop := watch()) and stop.at_once) and not process.has_ended():
                relay()
                time.sleep(POLL_SECONDS)
            code = process.wait(_SECONDS_TO_END) if process.has_ended() else 0
        finally:
            if not process.has_ended():
                process.interrupt(_SECONDS_TO_END)
            process.close()
        relay()
    return stop or watch(), (clip(last, 300).rstrip(".") or f"exit {code}") if code else None


def main() -> None:
    campaign = Campaign(Repository(Path.cwd()), sys.argv[1])
    steps = _steps(CampaignConfig.of(campaign), _ALONE in sys.argv[2:])
    try:
        while not requested(request_file(campaign)):
            with campaign.locked(timeout=math.inf):
                campaign.require_open()
                next(steps)
    except (Refusal, GitError, OSError) as error:
        sys.exit(printable(str(error)))
    except (StopIteration, KeyboardInterrupt):
        pass


def _steps(config: CampaignConfig, alone: bool) -> Iterator[None]:
    # All are slow to load, and the run's own process has no need of them.
    from autocuda.proposers.library.trying import Tryout
    from autocuda.proposers.sass.incumbent import patch_incumbent
    from autocuda.proposers.tune.options import TuneOptions
    from autocuda.report.sass import show_patching

    tryout, layout = Tryout(config, _say, _quietly, alone), config.layout
    yield from tryout.steps(Catalogue.read().for_(layout))
    if not alone:
        return
    yield
    in_pytorch = all(abilities(each).runs_pytorch for each in layout.benchmarks)
    paths = filter(layout.is_editable, config.campaign.repo.entries("HEAD"))
    budget = None if in_pytorch else TuneOptions.budget
    tryout.tune([path for path in paths if path not in tryout.tuned], budget)
    yield
    if config.sitting["gpu"] and not layout.benchmarks[0].model:
        try:
            _say(show_patching(patch_incumbent(config, None, None, None, _quietly)))
        except Refusal as refusal:
            _say(f"sass is passed over: {refusal}")


def _say(text: str) -> None:
    os.write(sys.stdout.fileno(), f"{printable(text)}\n".encode())


def _quietly(_: str) -> None:
    """Progress, with no terminal to show it on."""
