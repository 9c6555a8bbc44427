"""The text of `autocuda hotspots` and `autocuda capture`."""

from __future__ import annotations

import shlex

from autocuda.core.figures import quantities, table
from autocuda.core.words import clip, count
from autocuda.records.hotspots import Breakdown, CaptureResult, Hotspot

_PAGES = {"copy": "copies", "idle": "graphs"}


def show_hotspots(found: Breakdown, most: int) -> str:
    notes = [f"note: {note}" for note in found["notes"]]
    if not (hotspots := found["hotspots"]):
        return "\n".join(["It did no work on an NVIDIA GPU.", *notes])
    if "operators" in hotspots[0]:
        return _of_a_model(found, most, notes)
    kinds, whole = found["kinds"], sum(found["kinds"].values()) or 1
    after = max(0, found["seconds"] - found["before_seconds"] - found["span_seconds"])
    lines = [
        f"The run took {_time(found['seconds'])}. The GPU's work spanned "
        f"{_time(found['span_seconds'])}: {kinds['kernel'] / whole:.0%} in kernels, "
        f"{kinds['copy'] / whole:.0%} in copies, and {kinds['idle'] / whole:.0%} idle.",
        f"The host took {_time(found['before_seconds'])} before that (CUDA was ready after "
        f"{_time(found['starting_seconds'])}), and {_time(after)} after it.",
    ]
    rows = [["share", "time", "calls", "kind", "name", "source"], *map(_row, hotspots[:most])]
    if rest := hotspots[most:]:
        share, seconds = sum(h["share"] for h in rest), sum(h["seconds"] for h in rest)
        rows.append([f"{share:.1%}", _time(seconds), "", "", count(len(rest), "other"), ""])
    return "\n".join([*lines, *table(rows, right=(0, 1, 2)), *notes, _advice(found)])


def _of_a_model(found: Breakdown, most: int, notes: list[str]) -> str:
    rows = [["could gain", "time", "calls", "name", "shapes", "source"]]
    for each in found["hotspots"][:most]:
        figures = _time(each["gain"]), _time(each["seconds"]), f"{each['calls']:,}"
        rows.append(
            [*figures, clip(each["name"], 90), " ".join(each["shapes"]), each["source"] or ""]
        )
    idle = found["kinds"]["idle"] / found["seconds"]
    advice = (
        "the host sets the pace, so faster kernels gain little until a CUDA graph launches them"
        if idle > 0.5
        else "work down the list; `autocuda capture NAME` makes one module quick to try"
    )
    return "\n".join(
        [
            f"One step on each example takes {_time(found['seconds'])}, of which {idle:.0%} is the "
            "host's gaps.",
            *table(rows, right=(0, 1, 2)),
            *notes,
            f"next: {advice}; see `autocuda guide models`",
        ]
    )


def _row(hotspot: Hotspot) -> list[str]:
    name = clip(hotspot["name"], 72)
    if hotspot["bytes"] and hotspot["seconds"]:
        name += f" ({hotspot['bytes'] / hotspot['seconds'] / 1e9:.3g} GB/s)"
    figures = f"{hotspot['share']:.1%}", _time(hotspot["seconds"]), f"{hotspot['calls']:,}"
    return [*figures, hotspot["kind"], name, hotspot["source"] or ""]


def _time(seconds: float) -> str:
    return quantities([seconds], "s")[0] if seconds > 0 else "0 s"


def _advice(found: Breakdown) -> str:
    kind = max(found["kinds"], key=found["kinds"].__getitem__)
    if kind == "kernel":
        return "next: work down the list; `autocuda profile --kernel NAME` says what limits one"
    gaps = [each for each in found["hotspots"] if each["kind"] == "idle"]
    is_host = kind == "idle" and gaps[0]["seconds"] > 1e-4 * gaps[0]["calls"]
    page = "copies" if is_host else _PAGES[kind]
    return f"next: kernels are not the most of it; read `autocuda guide {page}`"


def show_capture(found: CaptureResult) -> str:
    kernel = found["kernel"]
    if not found["ok"]:
        return f"{kernel} cannot be captured: {found['reason']}.\nTrials go on with whole runs."
    if "module" in found:
        return "\n".join(
            [
                f"Captured {found['module'] or kernel}, with {found['bytes'] / 2**20:,.1f} MiB, in "
                f"{found['folder']}.",
                *table(
                    [["state", "a call"], *([n, _time(t)] for n, t in found["states"].items())],
                    right=(1,),
                ),
                "next: `autocuda trial` and `autocuda tune` take `--capture "
                f"{shlex.quote(kernel)}`, "
                "and the whole model then judges a winner",
            ]
        )
    lines = [
        f"Captured {count(len(found['launches']), 'launch', 'launches')} of {kernel}, with "
        f"{found['bytes'] / 2**20:,.1f} MiB, in {found['folder']}.",
        f"A launch takes {_time(found['seconds'])} there, and {_time(found['seconds_in_program'])} "
        f"in the program, where the kernel has {found['share']:.0%} of the GPU's time.",
    ]
    if not found["values_vary"]:
        lines.append("note: it fails on other values, so every sample has the recorded ones")
    lines.append(
        "next: `autocuda trial` now tries an edit to this kernel there first; `profile`, `tune` "
        f"and `sass` take `--capture {kernel}`"
    )
    return "\n".join(lines)
