"""nvbench's JSON. A state's figure is its mean GPU time with a cold cache."""

import json
import re
from typing import Any

from autocuda.measure.results import Results, Unreadable, measurement

# In order of preference: a benchmark may be batch-only or CPU-only.
_TIMES = ("nv/cold/time/gpu/mean", "nv/batch/time/gpu/mean", "nv/cpu_only/time/cpu/mean")


def read_nvbench(text: str) -> Results:
    # With `--json stdout`, other lines may come first.
    opening = re.search(r"^[ \t]*(\{)", text, re.MULTILINE)
    try:
        document, _ = json.JSONDecoder().raw_decode(text, opening.start(1) if opening else 0)
        results = _read(document["benchmarks"])
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"the results are not JSON ({error}); run with --json {{out}}") from None
    except (KeyError, TypeError, AttributeError) as error:
        raise Unreadable(f"the JSON is not nvbench's ({error!r})") from None
    if not results.values and not results.skipped:
        raise Unreadable("the results hold no state")
    return results


def _read(benchmarks: list[dict[str, Any]]) -> Results:
    results = Results()
    for benchmark in benchmarks:
        states = benchmark["states"] or []
        if isinstance(states, dict):
            raise Unreadable("the JSON is from an nvbench older than its version 1 schema")
        several_devices = len({state.get("device") for state in states}) > 1
        for state in states:
            label = state["name"] if several_devices else re.sub(r"^Device=\d+", "", state["name"])
            name = f"{benchmark['name'] if len(benchmarks) > 1 else ''} {label.strip()}".strip()
            if name in results.axes:
                raise Unreadable(f"two states are named {name or benchmark['name']}")
            results.axes[name] = {a["name"]: str(a["value"]) for a in state["axis_values"] or []}
            if state.get("is_skipped"):
                results.skipped[name] = str(state.get("skip_reason") or "no reason given")
            else:
                results.values[name] = measurement(_time(state), name)
    return results


def _time(state: dict[str, Any]) -> Any:
    summaries = {summary["tag"]: summary for summary in state.get("summaries") or []}
    for tag in _TIMES:
        for datum in summaries.get(tag, {}).get("data", []):
            if datum["name"] == "value":
                return datum["value"]
    return "missing"
