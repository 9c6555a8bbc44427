"""Asks the library's entries whether they fit a model, on a copy that nothing else uses."""

from __future__ import annotations

import ast
import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from autocuda.models import LIBRARY_FOLDER
from autocuda.models.runtime.families import Source
from autocuda.models.runtime.side import Side
from autocuda.models.runtime.structure import structure_of
from autocuda.operators.runtime.faults import described
from autocuda.operators.runtime.importing import import_apart
from autocuda.operators.runtime.nesting import relocated
from autocuda.operators.runtime.solutions import unpacked

_ASKER = "asking.py"
_ASKING = f"""\
from {LIBRARY_FOLDER}.fitting import Call, Unfit
from {LIBRARY_FOLDER}.{{}} import apply, fit
"""


class Fitter:
    def __init__(self, side: Side, source: Source, home: Path) -> None:
        self._side, self._source, self._home = side, source, home
        side.meter.is_on, dispatcher = False, side.watch()
        self._calls = [  # the arguments by method, for each example
            side.first_calls(source.example(state), lambda _, *given: relocated([*given]))
            for state in range(len(side.facts.states))
        ]
        dispatcher.undo()

    def answer(self, question: dict[str, Any]) -> dict[str, Any]:
        """An entry's own error ends the server, as it may have spoilt the GPU's context."""
        if "module" not in question:
            return {"structure": structure_of(self._source)}
        if question["needs_triton"] and not find_spec("triton"):
            return {"why_not": "it needs Triton, which the workload's Python lacks"}
        files = question["files"] | {_ASKER: _ASKING.format(question["module"])}
        (packed := self._home / "fit.module").write_text(json.dumps(files))
        try:
            with import_apart(unpacked(packed, self._home) / _ASKER) as entry:
                return self._ask(entry)
        except ImportError as error:
            return {"why_not": f"it cannot be imported ({described(error)})"}

    def _ask(self, entry: Any) -> dict[str, Any]:
        side, calls = self._side, []
        side.reset(for_timing=True)
        for name, given in (pair for each in self._calls for pair in each.items()):
            args, kwargs = relocated(given)
            calls.append(entry.Call(side.model, name, tuple(args), kwargs, side.facts.learns))
        try:
            fit = entry.fit(calls)
        except entry.Unfit as why:
            return {"why_not": str(why)}
        options = {name: ascii(value) for name, value in fit.options.items()}
        for text in options.values():
            ast.literal_eval(text)
        return {"found": {what: int(n) for what, n in fit.found.items()}, "options": options}
