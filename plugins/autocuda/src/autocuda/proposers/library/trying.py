"""Puts each entry that fits to a trial, and then tunes what was kept."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.edits import require_no_edit
from autocuda.campaign.restore import restore
from autocuda.campaign.shelve import shelve
from autocuda.campaign.trial import judge
from autocuda.core.errors import Refusal
from autocuda.core.progress import Progress
from autocuda.core.text import one_line
from autocuda.core.words import duration
from autocuda.proposers.library.entry import AnyEntry, kind_of
from autocuda.proposers.library.offers import NO_GPU, Offers, PassedOver
from autocuda.proposers.tune.marks import read_marks
from autocuda.proposers.tune.options import LIBRARY_BUDGET, TuneOptions
from autocuda.proposers.tune.plan import MOST_FILE_BYTES
from autocuda.proposers.tune.tuning import tune
from autocuda.records.events import TrialEvent
from autocuda.report.library import show_passed_over
from autocuda.report.tuning import show_tuning
from autocuda.report.verdicts import show_trial

NARROW_LOSS = 0.85  # the least speed-up from which tuning may still make a winner
LONG_STEP_SECONDS = 0.1  # of a model, over all its examples
_TIMED = "unchanged", "regressed"


class Tryout:
    """The caller holds the campaign's lock."""

    def __init__(
        self,
        config: CampaignConfig,
        say: Callable[[str], None],
        progress: Progress,
        is_alone: bool = False,
    ) -> None:
        """`is_alone` says that no trial of an agent's or the user's is to follow."""
        self._is_alone = is_alone
        self._config, self._say, self._progress = config, say, progress
        self.tuned: set[str] = set()  # the files whose marks it has searched

    def steps(self, entries: list[AnyEntry], budget: float | None = None) -> Iterator[None]:
        """Pauses wherever it may be left. `budget` is for each search, if the user has set one."""
        config, offers, trials = self._config, Offers(self._config), list[TrialEvent]()
        require_no_edit(config.edit(), "The library needs a clean working tree")
        if names := [entry.name for entry in entries if offers.lacks_a_gpu(entry)]:
            self._say(show_passed_over(names, NO_GPU))
        entries = [entry for entry in entries if entry.name not in names]
        offers.ask_about(entries, self._progress)
        for entry in entries:
            yield
            offers.ask_about([entry], self._progress)  # one that lost on the head before this
            try:
                candidate = offers.candidate(entry)
            except PassedOver as why:
                self._say(show_passed_over([entry.name], one_line(str(why)).rstrip(".")))
                continue
            trials += judge(config, [candidate], self._progress, stands_by=not self._is_alone)
            self._say(show_trial(trials[-1], with_idea=True))
        yield
        if kept := [path for trial in trials if trial["commit"] for path in trial["files"]]:
            self.tune(kept, budget)
        elif trials and budget != 0 and kind_of(config.layout) == "operator":
            self._tune_a_loser(max(trials, key=lambda trial: trial["speedup"] or 0), budget)

    def tune(self, paths: Iterable[str], budget: float | None) -> None:
        """The marks in those of these files that have any."""
        if budget == 0 or not (marked := [p for p in dict.fromkeys(paths) if self._has_marks(p)]):
            return
        self.tuned.update(marked)
        if budget is None and self._has_long_steps():
            self._say(
                f"note: nothing was tuned, as {duration(LIBRARY_BUDGET)} would try only a few "
                "values on so long a step; `autocuda tune` takes longer"
            )
            return
        options = TuneOptions(0, budget or LIBRARY_BUDGET)
        try:
            result = tune(self._config, options, marked, self._progress)
        except Refusal as refusal:
            self._say(f"note: nothing was tuned: {refusal}")
        else:
            self._say(show_tuning(result))

    def _has_long_steps(self) -> bool:
        states = self._config.campaign.ledger.summary().states.values()
        is_model = kind_of(self._config.layout) == "model"
        return is_model and sum(each["after"] for each in states) > LONG_STEP_SECONDS

    def _tune_a_loser(self, trial: TrialEvent, budget: float | None) -> None:
        """A search starts from the working tree's edit."""
        if max(trial["interval"] or [0]) < NARROW_LOSS or trial["status"] not in _TIMED:
            return
        try:
            restore(self._config.campaign, trial["trial"])
            self.tune(trial["files"], budget)
        finally:
            self._config.campaign.recover()
            shelve(self._config, f"The edit of trial {trial['trial']}, as tuning left it")

    def _has_marks(self, path: str) -> bool:
        file, entries = (
            self._config.campaign.repo.root / path,
            self._config.layout.entries_for(path),
        )
        if not file.is_file() or file.stat().st_size > MOST_FILE_BYTES:
            return False
        with suppress(Refusal):  # a mark that is wrong, which the search then explains
            return b"tune" in (text := file.read_bytes()) and bool(
                read_marks(path, text, entries).marks
            )
        return True
