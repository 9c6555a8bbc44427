"""The tree of versions on the page."""

from itertools import pairwise

import pytest

from autocuda.report.writing import write_report
from report.reader import LOADED, ActionChains, Keys, box, press, show, touch, wait_for_trial

pytestmark = pytest.mark.xdist_group("chromium")


def lanes(browser):
    return dict(browser.ask("tree.frame.nodes.map((node) => [node.trial.trial, node.lane])"))


def spot(browser, number):
    browser.execute_script("$('tree').scrollIntoView({block: 'center'})")
    find = f"tree.points.filter((p) => p.trial.trial === {number}).map((p) => [p.x, p.y])[0]"
    (x, y), plot = browser.ask(find), box(browser, "#tree-plot")
    return plot["x"] + x, plot["y"] + y


def test_side_lines_leave_the_branch_and_merges_return(browser, grown):
    show(browser, grown.small())
    assert lanes(browser) == {0: 0, 1: 0, 2: 1, 3: 0, 4: 2, 6: 2, 7: 2, 8: 0}
    assert browser.one("#tree .merge").get_attribute("d").count("M") == 2
    assert browser.ask("tree.points.length") == 11
    assert all("advanced" in browser.one(f"#{id}").text for id in ("legend", "tree-legend"))
    assert browser.one("#only-advanced").text.split() == ["advanced", "3"]
    browser.one("#tree-versions").click()
    assert browser.ask("tree.points.length") == 8 and browser.errors() == []


@pytest.mark.parametrize("trials", [0, 60])
def test_one_agent_makes_one_line(browser, made, trials):
    show(browser, made.night(trials) if trials else made)
    assert set(lanes(browser).values()) == {0}
    assert browser.ask("tree.points.length") == trials + 1
    assert "side line" not in browser.one("#tree-legend").text and browser.errors() == []


def test_the_mouse_and_the_keys_lead_to_each_trial(browser, grown):
    show(browser, grown.small())
    actions = ActionChains(browser, 0)
    actions.w3c_actions.pointer_action.move_to_location(*map(round, spot(browser, 5)))
    actions.perform()
    assert all(part in browser.one("#tree-tip").text for part in ("Stage it", "against trial 4"))
    ActionChains(browser, 0).click().perform()
    wait_for_trial(browser, 5)
    browser.one("#trial-body [href='#trial-4']").click()
    wait_for_trial(browser, 4)
    assert browser.texts("#trial-body dd a") == ["trial 1", "trial 5", "trial 6"]
    press(browser, Keys.ESCAPE)
    browser.one("#tree").send_keys(Keys.HOME, Keys.ARROW_UP, Keys.ARROW_UP, Keys.ENTER)
    wait_for_trial(browser, 3)
    assert "The referee merged trial 2 onto trial 1." in browser.one("#trial-body").text
    assert browser.errors() == []


def test_two_thousand_trials_fit_and_no_lines_overlap(browser, grown):
    show(browser, grown.crowd(2000))
    assert browser.ask("$('tree-box').scrollWidth === $('tree-box').clientWidth")
    assert box(browser, "#tree")["height"] < 450
    browser.one("#tree-attempts").click()
    assert browser.ask("new Set(tree.points.map((p) => `${p.x} ${p.y}`)).size") == 2001
    stretches = "filter((n) => n.lane).map((n) => [n.lane, n.fork ?? n.parent.x, n.x])"
    for one, other in pairwise(sorted(browser.ask(f"tree.frame.nodes.{stretches}"))):
        assert one[0] < other[0] or one[2] <= other[1]
    browser.one("#tree").send_keys(Keys.HOME)
    assert browser.ask("$('tree-box').scrollLeft") < 24 and browser.errors() == []


def test_a_phone_scrolls_the_tree_and_not_the_page(browser, grown):
    browser.emulate(width=360, height=740, scheme="dark", phone=True)
    show(browser, grown.crowd(400))
    browser.execute_script("$('tree-attempts').click()")
    assert browser.ask("document.documentElement.scrollWidth") <= 360
    assert box(browser, "#spending table")["width"] <= box(browser, "#spending")["width"]
    last = max(lanes(browser))
    touch(browser, spot(browser, last))
    wait_for_trial(browser, last)


def test_a_live_tree_keeps_to_its_newest_end_or_to_the_readers_place(browser, grown):
    def grow():
        for _ in range(5):
            grown.on(grown.head_trial, "improved", 1.1)
        write_report(grown.campaign, live=True)
        browser.until(f"{LOADED} && trials.length === {grown.number}")

    show(browser, grown.crowd(800), live=True)
    browser.one("#tree-attempts").click()
    grow()
    assert box(browser, "#tree-plot")["right"] == pytest.approx(
        box(browser, "#tree")["right"], abs=1
    )
    browser.one("#tree").send_keys(Keys.HOME, Keys.ARROW_UP)
    place = "[$('tree-box').scrollLeft, tree.current.trial.trial]"
    before = browser.ask(place)
    grow()
    assert browser.ask(place) == before and browser.errors() == []
