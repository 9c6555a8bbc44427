"""Reading the playbook: guide."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING

import click

from autocuda.cli.output import emit, json_option
from autocuda.core.errors import Refusal

if TYPE_CHECKING:
    from autocuda.guide.pages import Page

RUNNERS_UP = 3


@click.command()
@click.argument("words", nargs=-1, metavar="[TOPIC]...")
@json_option
def guide(words: tuple[str, ...], as_json: bool) -> None:
    """Search the playbook of speed-ups, by bottleneck or by card.

    TOPIC is a page's name, or any words: a technique, a card, an instruction, an ncu metric or a
    stall reason. The best page is printed, and the next few are named. Without TOPIC, the pages
    are listed.
    """
    from autocuda.guide.pages import read_pages
    from autocuda.guide.search import search

    pages, topic = read_pages(), " ".join(" ".join(words).split())
    if not topic:
        emit(as_json, {"pages": [_heading(page) for page in pages]}, _contents(pages))
        return
    found = search(pages, topic)
    if not found:
        raise Refusal(
            f"No page matches {topic[:80]!r}. Try other words, or one of these topics: "
            f"{', '.join(page.name for page in pages)}."
        )
    best, others = found[0], found[1 : 1 + RUNNERS_UP]
    value = _heading(best) | {"text": best.text, "also": [page.name for page in others]}
    also = f"\n\nAlso matching: {', '.join(page.name for page in others)}" if others else ""
    emit(as_json, value, best.text + also)


def _heading(page: Page) -> dict[str, object]:
    return {"name": page.name, "group": page.group, "summary": page.summary}


def _contents(pages: list[Page]) -> str:
    width = max(len(page.name) for page in pages)
    lines = []
    for group, members in groupby(pages, key=lambda page: page.group):
        lines += [f"By {group}", *(f"  {page.name:{width}}  {page.summary}" for page in members)]
    return "\n".join([*lines, "", "`autocuda guide TOPIC` prints a page, or searches for words."])
