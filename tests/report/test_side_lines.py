import csv

import pytest

from autocuda.campaign.versions import VersionTree
from autocuda.report.markdown import as_markdown
from autocuda.report.report_data import gather
from autocuda.report.side_lines import side_versions
from autocuda.report.spreadsheet import log_as_csv


def reaches(made):
    return [t["reach"] and t["reach"]["speedup"] for t in gather(made.campaign)["trials"]]


def test_a_trial_stands_on_its_parent(grown):
    expected = [1, 2, 1.5, 2.5, 1, None, 2.5, 3, 3, 2.7, None]
    assert reaches(grown.small()) == pytest.approx(expected)
    counts = gather(grown.campaign)["counts"]
    assert (counts["advanced"], counts["regressed"], counts["repeated"]) == (3, 2, 1)


def test_an_older_head_stands_where_finish_measured_it(grown):
    grown.on(0, "improved", 2)
    grown.finish(1.8, left_open=True)
    grown.on(1, "improved", 2)
    grown.on(1, "advanced", 1.5)
    assert reaches(grown)[2:] == pytest.approx([3.6, 2.7])


def test_the_child_of_a_repeat_stands_on_what_was_repeated(grown):
    grown.on(0, "regressed", 0.5)
    grown.commits[2] = "f" * 40
    grown.on(0, "regressed", repeats=1, version=grown.commits[2])
    grown.on(2, "advanced", 1.5)
    assert reaches(grown)[3] == pytest.approx(0.75)


def test_parents_are_those_of_the_tree_of_versions(grown):
    trials = gather(grown.crowd(200).campaign)["trials"]
    for number, node in VersionTree.of(grown.campaign.ledger.records()).nodes.items():
        assert trials[number]["against"] == (node.parent and node.parent.trial)


def test_a_loser_is_a_version_only_if_it_led_somewhere(grown):
    grown.small().on(8, "unchanged", 1.0)
    grown.on(8, "unchanged", 1.0, merges=9)
    grown.on(8, "improved", 1.1, merges=11)
    assert sorted(side_versions(gather(grown.campaign)["trials"])) == [2, 4, 6, 7, 11]


def test_the_markdown_lists_side_lines(grown):
    text = as_markdown(gather(grown.small().campaign))
    assert "| 0 | 2 | Vectorise | 1.50x | 3 (improved) |" in text
    assert "| 1 | 4 → 6 → 7 | Swizzle | 1.50x | 8 (improved) |" in text
    assert "| 6 | trial 4 | advanced |" in text and "**At once:** 2 agents" in text


def test_long_lines_and_many_are_cut(grown):
    for number in range(30):
        grown.on(number, "advanced", 1.1)
    for _ in range(20):
        grown.on(0, "advanced", 1.1)
    text = as_markdown(gather(grown.campaign))
    assert "| 1 → … → 25 → 26" in text and "These 12 of 21 lines" in text


def test_a_single_line_has_none(made):
    report_data = gather(made.night(40).campaign)
    assert all(trial["against_head"] for trial in report_data["trials"])
    assert not any(words in as_markdown(report_data) for words in ("Side lines", "| Against |"))


def test_the_csv_says_what_a_trial_was_judged_against(grown):
    trials = [r for r in grown.small().campaign.ledger.records() if r["event"] == "trial"]
    rows = list(csv.DictReader(log_as_csv(trials).splitlines()))
    assert (rows[6]["parent"], rows[6]["base"]) == ("4", rows[4]["version"])
    assert (rows[0]["parent"], rows[8]["merges"], rows[10]["repeats"]) == ("", "7", "9")
