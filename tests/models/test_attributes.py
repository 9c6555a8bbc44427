"""Models that change their own attributes, as one does that fills a cache at its first call."""

import json
from textwrap import indent

import pytest

from models.solutions import made, solution
from operators.tasks import needs_torch

pytestmark = needs_torch

WINDOWS = """
import torch

class Windows(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.bias = torch.nn.Linear(8, 8), torch.nn.Parameter(torch.randn(4, 8))
        self.window, self.shift, self.table = 4, 2, None

    def forward(self, x):
        if x.shape[1] <= self.window:
            self.window, self.shift = x.shape[1], 0
        if self.table is None:
            self.table = torch.arange(8.0).cos()
        x = self.linear(x.roll(self.shift, 1)) * self.table
        return x[:, : self.window] + self.bias.view(self.window, 8)

def build():
    return Windows().eval()

def examples():
    return [{"x": torch.randn(2, 4, 8)}]
"""
WRAPPED = """
plain = model.forward
def forward(x):
    is_first = model.table is None
    {before}
    return plain(x) {after}
model.forward = forward
"""


def wrapped(before="", after=""):
    return solution(WRAPPED.format(before=before, after=after))


def test_an_input_that_breaks_the_original_for_good_spoils_no_later_check(judged):
    assert not judged(WINDOWS).verdict(wrapped())
    assert "at the size 2x16x8" in judged(WINDOWS).verdict(wrapped(after="* (x.shape[1] < 16)"))


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"after": "* is_first"}, "times what rounding explains"),
        ({"after": "* (not is_first)"}, "on a first step"),
        ({"before": "model.shift = 0"}, "at the size 2x5x8 on a first step"),
    ],
)
def test_a_solution_must_be_right_at_the_first_step_and_at_later_ones(judged, change, why):
    assert why in judged(WINDOWS).verdict(wrapped(**change))


def test_a_cache_of_the_weights_is_filled_again_from_other_weights(judged):
    caching = WINDOWS.replace("torch.arange(8.0).cos()", "self.linear.bias.detach() * 2")
    assert not judged(caching).verdict(wrapped("model.table = model.linear.bias.detach() * 2"))


@pytest.mark.parametrize(
    ("line", "is_settled"),
    [
        ("pass", True),
        ("self.linear.out_features += 1", False),
        ("self.table = self.table + 0", False),
        ("self.table += 1", False),
    ],
)
def test_a_timed_step_finds_what_only_the_first_step_sets(judged, line, is_settled):
    server = judged(WINDOWS.replace("        x = self", f"        {line}\n        x = self"))
    server.load(wrapped(f"print(is_first, file=open({str(server.home / 'first')!r}, 'w'))"))
    server.ask("time candidate 0")
    assert (server.home / "first").read_text() == f"{not is_settled}\n"


def test_the_library_records_such_a_model(judged):
    from autocuda.proposers.library.catalogue import Catalogue
    from autocuda.proposers.library.models import modules_of

    server, entry = judged(WINDOWS), Catalogue.read().named("forward-replayed")
    files = {path: data.decode() for path, data in modules_of(entry, lambda _: None).items()}
    question = {"module": entry.module, "files": files, "needs_triton": False}
    (file := server.home / "question.json").write_text(json.dumps(question))
    assert server.ask(f"fit {file}")["found"] == {"operators": 6}


STATEFUL = """
import torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.randn(8))
        self.window, self.calls, self._table = 8, 0, None

    def forward(self, x):
        x, n = x * self.gain, x.shape[1]
{}

def build():
    return Model().eval()

def examples():
    return [{{"x": torch.randn(2, 16, 8)}}]
"""
CLAMPS = "self.window = min(self.window, n)\nreturn x + x[:, : self.window].mean(1, True)"
GROWS = """\
if self._table is None or len(self._table) < n:
    self._table = (torch.arange(n)[:, None] / n).sin()
return x + self._table[:n]"""
COUNTS = "self.calls += 1\n"
MISTAKES = {  # the original's code, the edits that spoil it, and where that shows
    "a clamp that does not last": (
        CLAMPS,
        {"self.window = min": "w = min", ": self.window]": ": w]"},
        "after a step at the size 2x1x8",
    ),
    "a window that is fixed": (CLAMPS, {": self.window]": ": 8]"}, "after a step at the size"),
    "a table that never grows": (COUNTS + GROWS, {" or len(self._table) < n": ""}, "after a step"),
    "a stale part of a table": (
        GROWS,
        {"self._table[:n]": "vars(self).setdefault(f'part{n}', self._table[:n])"},
        "on a first step",
    ),
    "a private table in another layout": (
        GROWS,
        {"len(self._table)": "len(self._table[0])", ":, None": "None, :, None", "[:n]": "[:, :n]"},
        "runs the model's own code",
    ),
    "the end of a warm-up": (
        COUNTS + "return x * (0.5 if self.calls > 100 else 1)",
        {"0.5": "1"},
        "with its counters 999 further on",
    ),
}  # fmt: skip


def rewritten(code):
    function = "def forward(self, x):\n    x, n = x * self.gain, x.shape[1]\n" + indent(
        code, "    "
    )
    return solution(f"{function}\nmodel.forward = forward.__get__(model)\n")


@pytest.mark.parametrize("name", MISTAKES)
def test_what_one_step_leaves_in_the_model_must_suit_the_next(judged, name):
    code, edits, why = MISTAKES[name]
    server = judged(STATEFUL.format(indent(code, 8 * " ")))
    assert not server.verdict(rewritten(code))
    for old, new in edits.items():
        code = code.replace(old, new)
    assert why in server.verdict(rewritten(code))


def test_a_package_leaves_to_the_original_a_size_that_changes_the_model_for_good(judged):
    server = judged(STATEFUL.format(indent(CLAMPS, 8 * " ")))
    assert not server.verdict(rewritten(CLAMPS))
    server.ask(f"evidence candidate {(file := server.home / 'evidence.json')}")
    [sizes] = json.loads(file.read_text())["domain"]["calls"]["forward"]["x"].values()
    assert sizes == [[1, 4], [16, 64], [8, 8]]


READS_A_WEIGHT = """
import torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = torch.nn.Linear(8, 8)

    def forward(self, x):
        return x @ self.inner.weight

def build():
    return Model()

def examples():
    return [{"x": torch.randn(2, 16, 8)}]
"""


def test_check_can_spoil_a_model_that_calls_none_of_its_layers(tmp_path):
    (tmp_path / "workload.py").write_text(READS_A_WEIGHT)
    found = made(tmp_path, tmp_path / "workload.py", "--no-run").run("check")
    [figures] = found["benchmarks"].values()
    assert found["ok"] and {*figures["sabotage"].values()} == {"caught"}


def test_a_change_that_only_some_values_make_reaches_the_callers_model(judged):
    code = "if x.abs().max() > 15:\n    self.window = 4\nreturn x"
    text = STATEFUL.format(indent(code, 8 * " "))
    server = judged(text.replace("torch.randn(8)", "torch.ones(8)"))
    assert not server.verdict(rewritten(code))
    server.ask(f"evidence candidate {(file := server.home / 'evidence.json')}")
    assert json.loads(file.read_text())["domain"]["moving"] == [["", "window"]]
    assert "the attribute window is missing" in server.verdict(rewritten("return x"))
