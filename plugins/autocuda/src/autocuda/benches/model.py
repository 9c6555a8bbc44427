"""The bench for a whole PyTorch model. Its server is autocuda's own."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, cast

from autocuda.benches.bench import Session, Version
from autocuda.benches.operator import OperatorBench
from autocuda.benches.paired import PairedSession
from autocuda.core.cores import cores
from autocuda.core.errors import Failure
from autocuda.core.files import write_atomically
from autocuda.records.hotspots import Breakdown
from autocuda.records.samples import CANDIDATE

_SLOWEST_FAMILY = "sizes"
_CROWDED = re.compile(r"OutOfMemoryError|out of (the GPU's )?memory")


class ModelBench(OperatorBench):
    abilities: ClassVar = replace(OperatorBench.abilities, runs_a_model=True, concurrent=False)

    def open(self, timeout: float | None = None) -> Session:
        return ModelSession(self.name, self._shell, self._server, timeout or self._timeout)


class ModelSession(PairedSession):
    """The original keeps a core busier than the card, so further servers share the checks."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._loaded: dict[str, tuple[Version, Path]] = {}  # and where its logs go, by side

    def load(self, side: str, version: Version, logs: Path) -> None:
        self._loaded[side] = version, logs
        super().load(side, version, logs)

    def room(self) -> int:
        """For how many more servers."""
        return min(int(self._ask("room")["servers"]), cores() - 1)

    def keep_yardstick_to(self, mode: str) -> bool:
        """Of torch.compile. Returns whether that leaves any out."""
        return bool(self._ask(f"modes {mode}")["left_out"])

    def compile_yardstick(self) -> None:
        self._order("compile")

    def validate_further(self, side: str, families: bool = True) -> None:
        if families and self.room():
            self.validate_beside(side, partial(super().validate_further, side, False))
        else:
            super().validate_further(side, families)

    def validate_beside(
        self, side: str, own: Callable[[], object], others: Sequence[Callable[[], object]] = ()
    ) -> None:
        """Checks the families while this server does `own`, and threads do `others`."""
        waiting = deque(sorted(self.families(), key=lambda each: each != _SLOWEST_FAMILY))
        helpers, again = list[PairedSession](), list[str]()

        def remaining() -> Iterator[str]:
            with suppress(IndexError):
                while True:
                    yield waiting.popleft()

        def help_out() -> None:
            helper = None
            try:
                for family in remaining():
                    if not helper:
                        helper = PairedSession(self._name, self._shell, self._server, self._timeout)
                        helpers.append(helper)
                        helper.load(side, *self._loaded[side])
                    helper.validate_family(side, family)
            except Failure as failure:
                if failure.status != "runtime_error" or not _CROWDED.search(failure.reason):
                    waiting.clear()
                    raise
                again.append(family)  # the servers may have been in each other's way
            finally:
                if helper:
                    helper.close()

        with ThreadPoolExecutor(self.room() or 1) as pool:
            jobs = [pool.submit(each) for each in (help_out, *others, help_out)]
            try:
                own()
                for family in remaining():
                    self.validate_family(side, family)
                for job in jobs:
                    job.result()
            except Failure:
                waiting.clear()
                for each in jobs:
                    each.cancel()
                for helper in helpers:
                    helper.stop()
                raise
            except BaseException:
                self._shell.machine.halt()
                raise
        for family in again:
            self.validate_family(side, family)


def hotspots_of(session: Session) -> Breakdown:
    return cast(Breakdown, _request(session, f"hotspots {CANDIDATE}"))


def capture_module(session: Session, name: str, folder: Path, most_bytes: int) -> dict[str, Any]:
    order = {"name": name, "folder": str(folder), "most_bytes": most_bytes}
    return _request(session, f"capture {json.dumps(order)}")


def fit_of(session: Session, question: dict[str, Any], file: Path) -> dict[str, Any]:
    """Whether a library entry fits a model, or an operator's task."""
    write_atomically(file, json.dumps(question).encode())
    return _request(session, f"fit {file}")


def evidence_of(session: Session, file: Path) -> dict[str, Any]:
    """The calls on which the candidate has been right in this session."""
    _request(session, f"evidence {CANDIDATE} {file}")
    return dict(json.loads(file.read_bytes()))


def _request(session: Session, order: str) -> dict[str, Any]:
    assert isinstance(session, PairedSession)
    return session.request(order)
