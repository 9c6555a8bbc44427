"""A campaign as one HTML page that needs no other file and no network.

The headline and the tables are plain HTML. All that grows with the trials is packed, and the
page's script unpacks what the reader asks for.
"""

from __future__ import annotations

import base64
import hashlib
import random
from datetime import datetime, timezone
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, StrictUndefined

from autocuda import __version__
from autocuda.report import sections
from autocuda.report.headline import headline
from autocuda.report.page.cargo import load
from autocuda.report.words import clip, moment

Record = dict[str, Any]

MOST_BYTES = 9_900_000
MOST_STATES, MOST_STEPS = 1000, 200

_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = ("common", "chart", "pointer", "trial", "lists", "live", "main")
_SLACK = 10_000  # for the words on what is left out


def beacon_path(page: Path) -> Path:
    return page.with_name(f"{page.name}.live.svg")


def as_page(story: Record, beacon: Path | None = None) -> tuple[str, str | None]:
    """The page, and for a live one its beacon: an empty image whose size names this version.

    A page opened from disk may read no other file, but it may ask an image for its size. So it
    reloads only when there is news, and runs no script but its own.
    """
    version = [random.randint(1, 9999), random.randint(1, 9999)]
    style = _asset("page.css")
    script = "".join(['"use strict";\n', *(_asset(f"{name}.js") for name in _SCRIPTS)])
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        f"base-uri 'none'; form-action 'none'; img-src data:"
    )
    yardsticks, best = sections.yardsticks(story), story["steps"][-1]["own"]["speedup"]
    context = {
        "story": story,
        "top": headline(story),
        "states": sections.state_rows(story["states"], MOST_STATES),
        "yardsticks": yardsticks,
        "ladder": sections.ladder(story, MOST_STEPS),
        "hardware": sections.hardware(story),
        "settings": sections.settings(story),
        "commands": sections.commands(story),
        "card": clip(story["cards"][-1]["name"], 80) if story["cards"] else None,
        "begun": moment(story["start"]["time"]),
        "written": moment(datetime.now(timezone.utc).isoformat()),
        "version": __version__,
        "policy": policy + " 'self' file:" * bool(beacon),
        "style": style,
        "script": script,
        "about": {
            "tag": story["tag"],
            "seconds": story["seconds"],
            "limit": story["of_limit"] and {"name": yardsticks, "at": best / story["of_limit"]},
            "live": beacon and {"beacon": quote(bytes(Path(beacon.name))), "version": version},
        },
    }
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(_asset("page.html.j2"))
    bare = template.render(context, packs=[], left_out=[])
    packs, left_out = load(story, MOST_BYTES - _SLACK - len(bare.encode(errors="replace")))
    page = template.render(context, packs=packs, left_out=left_out)
    image = '<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="{}"/>\n'.format(*version)
    return page, image if beacon else None


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
