"""Models that change their own attributes, as one does that fills a cache at its first call."""

import json

import pytest

from models.solutions import solution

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
