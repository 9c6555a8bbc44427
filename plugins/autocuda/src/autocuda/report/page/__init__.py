"""A campaign as one HTML page that needs no other file and no network.

The headline and the tables are plain HTML. All that grows with the trials is packed, and the
page's script unpacks what the reader asks for.
"""

from __future__ import annotations

import base64
import hashlib
import os
from datetime import datetime, timezone
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, StrictUndefined

from autocuda import __version__
from autocuda.core.words import clip, moment
from autocuda.report import breakdowns, sections, spending
from autocuda.report.headline import headline
from autocuda.report.page.beacon import as_beacon, beacon_path, new_version
from autocuda.report.page.payload import load
from autocuda.report.report_types import ReportData

MOST_BYTES = 9_900_000
MOST_STATES, MOST_STEPS, MOST_HOTSPOTS = 1000, 200, 20

_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = (
    *("common", "chart", "pointer", "zoom", "tree_layout", "tree"),
    *("trial", "lists", "search", "place", "live", "main"),
)
_SLACK = 10_000  # for the words on what is left out


def as_page(report_data: ReportData, path: Path, live: bool) -> tuple[str, str | None]:
    """The page that will be at that path, and for a live one its beacon."""
    version = new_version()
    style = _asset("page.css")
    script = "".join(['"use strict";\n', *(_asset(f"{name}.js") for name in _SCRIPTS)])
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "base-uri 'none'; form-action 'none'; "
        "img-src data: 'self' file:; object-src file:; frame-src file:"  # for the beacon
    )
    yardsticks, best = sections.yardsticks(report_data), report_data["steps"][-1]["own"]["speedup"]
    context = {
        "report_data": report_data,
        "top": headline(report_data),
        "states": sections.state_rows(report_data["states"], MOST_STATES),
        "yardsticks": yardsticks,
        "applications": breakdowns.applications(report_data, MOST_HOTSPOTS),
        "traced": breakdowns.caption(report_data, MOST_HOTSPOTS),
        "ladder": sections.ladder(report_data, MOST_STEPS),
        "spending": spending.tables(report_data),
        "credited": spending.caption(report_data),
        "hardware": sections.hardware(report_data),
        "settings": sections.settings(report_data),
        "commands": sections.commands(report_data),
        "card": clip(report_data["cards"][-1]["name"], 80) if report_data["cards"] else None,
        "begun": moment(report_data["start"]["time"]),
        "written": moment(datetime.now(timezone.utc).isoformat()),
        "version": __version__,
        "policy": policy,
        "style": style,
        "script": script,
        "about": {
            "tag": report_data["tag"],
            "seconds": report_data["seconds"],
            "limit": report_data["of_limit"]
            and {"name": yardsticks, "at": best / report_data["of_limit"]},
            "beacon": quote(os.fsencode(beacon_path(path).name)),
            "live": version if live else None,
        },
    }
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(_asset("page.html.j2"))
    bare = template.render(context, packs=[], left_out=[])
    packs, left_out = load(report_data, MOST_BYTES - _SLACK - len(bare.encode(errors="replace")))
    page = template.render(context, packs=packs, left_out=left_out)
    return page, as_beacon(version) if live else None


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
