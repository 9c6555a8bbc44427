"""The bench for a whole PyTorch model. Its server is autocuda's own."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, cast

from autocuda.benches.bench import Session
from autocuda.benches.operator import OperatorBench
from autocuda.benches.paired import PairedSession
from autocuda.core.files import write_atomically
from autocuda.records.hotspots import Breakdown
from autocuda.records.samples import CANDIDATE


class ModelBench(OperatorBench):
    abilities: ClassVar = replace(OperatorBench.abilities, runs_a_model=True, concurrent=False)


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
