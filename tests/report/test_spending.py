import pytest

from autocuda.report import spending
from autocuda.report.headline import headline
from autocuda.report.markdown import as_markdown
from autocuda.report.report_data import gather
from report.invented import Invented


def rows(made):
    return [table.rows for table in spending.tables(gather(made.campaign))]


def cost(made):
    return next((f for f in headline(gather(made.campaign)).facts if f.label == "Cost"), None)


def test_each_kind_of_brief_has_a_row(grown):
    assert rows(grown) == [] and "brief" not in as_markdown(gather(grown.campaign))
    assert rows(grown.small()) == [
        [
            ["refine", "1", "3", "1", "2.00x", "2.00 USD", "+41%"],
            ["hotspot", "1", "2", "1", "1.25x", "2.00 USD", "+12%"],
            ["draft", "1", "5", "1", "1.20x", "6.00 USD", "+3.1%"],
            ["All", "3", "10", "3", "3.00x", "10.00 USD", "+12%"],
        ]
    ]
    assert cost(grown).detail.endswith("Gain for each dollar: +12%.")
    assert "| draft | 1 | 5 | 1 | 1.20x |" in as_markdown(gather(grown.campaign))


def test_dollars_get_no_credit_for_what_they_did_not_buy(made):
    for _ in range(4):
        made.trial("improved", 2)
    made.iteration(1, trials=[1], cost=10)
    made.iteration(2, trials=[2], cost=None, agent="codex", model=None)
    made.iteration(3, trials=[3], cost=0, tokens=0, agent="subagent", model=None)
    briefs, clients = rows(made)
    assert briefs == [
        ["refine", "3", "3", "3", "8.00x", "At least 10.00 USD", "+7.2% (where priced)"]
    ]
    assert [[row[0], *row[-2:]] for row in clients] == [
        ["claude a-model", "10.00 USD", "+7.2%"],
        ["codex", "", ""],
        ["subagent", "", ""],
    ]
    assert "No iteration lists 1 kept trial." in spending.caption(gather(made.campaign))
    assert "no price for 2 iterations" in cost(made).detail


def test_subagents_alone_have_no_cost(made):
    made.trial("improved", 2)
    made.iteration(1, trials=[1], cost=None, tokens=0, agent="subagent", model=None)
    assert rows(made) == [[["refine", "1", "1", "1", "2.00x"]]] and cost(made) is None


@pytest.mark.parametrize(
    ("gain", "dollars", "figure"),
    [(20, 0, ""), (20, 1e-9, ""), (20, 1, "20.00x"), (1, 5, "0%"), (0.99, 1, "-1%")],
)
def test_the_gain_for_each_dollar_is_finite(made, gain, dollars, figure):
    made.trial("simplified", gain)
    made.iteration(1, trials=[1], cost=dollars)
    assert spending.gain_for_each_dollar(spending.work_of(gather(made.campaign))) == figure


def test_a_trial_counts_once_and_for_the_states_that_it_timed(tmp_path):
    made = Invented(tmp_path, {"a": ["1"], "b": ["1"]})
    made.trial("improved", 4, only="a")
    made.iteration(1, trials=[1], cost=1, counted=False)
    made.iteration(1, cost=None, tokens=0, counted=False)
    made.iteration(1, trials=[1], cost=1, cost_estimated=True)
    assert rows(made) == [[["refine", "1", "1", "1", "2.00x", "About 2.00 USD", "+41%"]]]


def test_many_models_share_a_last_row(made):
    for number in range(20):
        made.iteration(number, model=f"model {number}")
    clients = rows(made)[1]
    assert len(clients) == 12 and clients[-1][:2] == ["9 others", "9"]
