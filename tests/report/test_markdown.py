"""Parsed by cmark-gfm, which is GitHub's own parser."""

import random
import re
from html.parser import HTMLParser

import pytest

from autocuda.report.markdown import as_markdown, inert
from autocuda.report.report_data import gather
from report.invented import Invented, traced

cmarkgfm = pytest.importorskip("cmarkgfm")

TEXTS = [
    "</script><img src=x onerror=alert(1)> </details> <!-- &amp;",
    "=1+1",
    "[a](http://example.invalid) ![b](c.png) www.example.invalid me@example.invalid",
    "a | b \\| c \\\\| d \\",
    "`a` ``b`` ``` ~~~ " + "`" * 90,
    "@someone fixes #12, GH-3 and a/b#4 :smile:",
    "Undo GH-3",
    "$x^2$ and $$y$$",
    "# *a* __b__ ~~c~~ [^1]",
    "1. a list",
    "- [ ] a task",
]


class Parsed(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.texts, self.prose, self._in_code = [], [], "", False
        unsafe = cmarkgfm.Options.CMARK_OPT_UNSAFE  # lets raw HTML through, to be seen
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, unsafe))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self._in_code = tag == "code"

    def handle_endtag(self, tag):
        self._in_code = False

    def handle_data(self, data):
        self.texts.append(data)
        self.prose += "" if self._in_code else data

    def shape(self):
        return [tag for tag in self.tags if tag != "code"]


def report_saying(text, folder):
    hotspots = {text: traced({"k": 1}, notes=[text])}
    hotspots[text]["hotspots"][0] |= {"name": text, "source": text}
    made = Invented(folder, {text: ["1"]}, axes={"T": [text]}, hotspots=hotspots)
    made.run(goal=text, model=text)
    made.trial("improved", 2, message=f"{text}\n\n{text}")
    made.trial("build_error", message=text, reason=text)
    made.trial("advanced", 2, message=text)
    made.iteration(1, stage=text, trials=[1])
    made.iteration(2, stage="refine", agent=text, model=None)
    made.add("note", text=text)
    made.finish(ok=False, reason=text, notes=[text])
    made.add("stop", stop_reason="x", detail=text)
    return Parsed(as_markdown(gather(made.campaign)))


@pytest.mark.parametrize("text", TEXTS)
def test_users_text_stays_text(tmp_path, text):
    plain, parsed = report_saying("Plain", tmp_path / "a"), report_saying(text, tmp_path / "b")
    assert parsed.shape() == plain.shape()
    assert parsed.texts.count(text) >= 5
    # GitHub acts on these after parsing, wherever they are not in code.
    assert not re.search(r"[@#$]|GH-\d|:\w+:", parsed.prose)


def test_any_punctuation_survives_a_cell_and_a_list():
    rng = random.Random(1)
    for _ in range(3000):
        alphabet = rng.choice(["ab1 _.()-+=:/", "a \\|`", "a1 !\"#$%&'*<>?@[\\]^_`{|}~"])
        text = " ".join("".join(rng.choices(alphabet, k=rng.randint(1, 9))).split()) or "a"
        cell = inert(text).replace("|", "\\|")
        parsed = Parsed(f"| h |\n| - |\n| {cell} |\n\n- {inert(text)}")
        assert [each for each in parsed.texts if each.strip()] == ["h", text, text]


def test_prose_is_left_as_prose():
    idea = "Use Hopper's 16-row MMA (for F64): 1.5% fewer loads, with cp.async and tile_k=32"
    assert inert(idea) == idea


def test_it_fits_a_pull_request(tmp_path):
    long = "|`𝔁" * 2500  # noqa: RUF001
    states = {"b": [f"{n} {long[:300]}" for n in range(150)]}
    side = traced({f"{n} {long}": 1 for n in range(20)})
    hotspots = {f"{n} {long}": side for n in range(21)}
    made = Invented(tmp_path, states, axes={"T": [long]}, hotspots=hotspots)
    for _ in range(110):
        made.trial("improved", 1.01, message=long)
        made.trial("build_error", message=long, reason=long)
        made.add("note", text=long)
    text = as_markdown(gather(made.campaign))
    assert len(text.encode()) < 65_536
    assert all(part in text for part in ("of 150 states", "of 110 steps", "of 110 notes"))
    assert "autocuda replay" in text and "of 21 applications" in text
