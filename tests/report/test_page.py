import base64
import random

import pytest

from autocuda.report.writing import write_report
from report.invented import Invented, as_diff, traced
from report.reader import ROWS, ActionChains, Keys, panel, press, show, wait_for_trial

pytestmark = pytest.mark.xdist_group("chromium")

MARKUP = "</script><script>window.ran=1</script><img src=x onerror='window.ran=1'><!-- {{ 1 }}"


def test_users_text_stays_text(browser, tmp_path):
    hotspots = {MARKUP: traced({MARKUP: 1, MARKUP * 9: 1}, notes=[MARKUP])}
    hotspots[MARKUP]["hotspots"][0]["source"] = MARKUP
    made = Invented(tmp_path, {MARKUP: ["1"]}, unit="<i>", axes={"T": [MARKUP]}, hotspots=hotspots)
    made.run(goal=MARKUP)
    made.trial("improved", 2, message=MARKUP, reason=MARKUP, diff=as_diff(f"+{MARKUP}"))
    made.trial("build_error", message="=1+1 \udcff\u202e\x1b")
    made.iteration(1, summary=MARKUP, detail=MARKUP, trials=[1], stage=MARKUP[:79])
    made.add("note", text=MARKUP)
    made.finish(notes=[MARKUP])
    made.add("stop", stop_reason="x", detail=MARKUP)
    show(browser, made)
    for part in (
        "top",
        "states",
        "hotspots-1",
        "kept",
        "trials",
        "notes",
        "iterations",
        "settings",
    ):
        assert MARKUP in browser.texts(f"#{part}")[0]
    assert browser.texts("#spending td.text") == [MARKUP[:79]]
    assert "=1+1 \ufffd\ufffd\ufffd" in browser.texts("#trials-2")[0]
    panel(browser, 1)
    assert browser.texts(".diff .added") == [f"+{MARKUP}"]
    assert browser.texts("img, i") == [] and browser.ask("window.ran") is None
    assert browser.errors() == []
    browser.execute_script("document.body.append(html('script', {}, 'window.ran = 1'))")
    assert browser.ask("window.ran") is None and "Content Security Policy" in browser.errors()[0]


def test_the_headline_needs_no_script(browser, made):
    write_report(made.night(20).campaign)
    browser.emulate(scripts=False)
    browser.get(made.page.as_uri())
    assert "x over the baseline" in browser.one("h1").text
    assert all(part in browser.one("header").text for part in ("Passed", "2.50 USD", "git merge"))
    assert "cuBLAS" in browser.one("#states").text and browser.one("#unscripted").is_displayed()


def test_searching_filtering_and_paging(browser, made):
    for number in range(1, 61):
        made.trial("regressed" if number % 2 else "unchanged", 0.9, diff=as_diff(f"+v{number};"))
    show(browser, made)
    assert browser.texts(ROWS) == [str(number) for number in range(60, 35, -1)]
    browser.one("#trials-last").click()
    assert browser.texts(ROWS) == [str(number) for number in range(10, -1, -1)]
    browser.one("#only-regressed").click()
    assert browser.texts(ROWS)[:2] == ["59", "57"]
    press(browser, "/", "V17;")
    assert browser.texts("#trials-pager") == ["Nothing matches."]
    browser.one("#deep").click()
    browser.until("$('open-17')")
    assert browser.texts(ROWS) == ["17"]
    browser.one("#open-17").send_keys(Keys.ENTER)
    wait_for_trial(browser, 17)
    press(browser, Keys.ESCAPE)
    assert browser.ask("document.activeElement.id") == "open-17"


def test_the_chart_leads_to_each_trial(browser, made):
    made.trial("improved", 2)
    made.trial("timeout", message="Spin")
    made.trial("regressed", 0.001, margin=5)
    show(browser, made)
    browser.execute_script("$('chart').scrollIntoView()")
    cross = browser.one(".mark[data-status=timeout]")
    ActionChains(browser, 0).move_to_element(cross).perform()
    assert "Spin" in browser.one("#tip").text
    ActionChains(browser, 0).click().perform()
    wait_for_trial(browser, 2)
    press(browser, "j")
    wait_for_trial(browser, 3)
    press(browser, Keys.ESCAPE)
    browser.one("#chart").send_keys(Keys.HOME, Keys.ARROW_UP, Keys.ENTER)
    wait_for_trial(browser, 1)
    press(browser, Keys.ESCAPE)
    drag = ActionChains(browser, 0).move_to_element_with_offset(cross, -50, 0).click_and_hold()
    drag.move_by_offset(390, 0).release().perform()
    assert browser.ask("chart.points.map((point) => point.trial.trial)") == [2, 3]
    browser.one("#by-at").click()
    assert browser.ask("chart.points.length") == 4 and browser.errors() == []


def test_awkward_diffs(browser, made):
    binary = "diff --git a/t.bin b/t.bin\nGIT binary patch\nliteral 9\n" + "zcmV\n" * 150_000
    made.trial("unchanged", 1.0)
    made.trial("unchanged", 1.0, diff=f"{binary}\n{as_diff('+after')}".encode() + b"+\xff\r\n")
    made.trial("unchanged", 1.0, diff=as_diff(*["+a long diff"] * 300_000), message="m" * 10_000)
    show(browser, made)
    assert "patch file is missing" in panel(browser, 1)
    assert "Binary file, not shown" in panel(browser, 2)
    assert browser.texts(".diff .added") == ["+after", "+\ufffd"]
    text = panel(browser, 3)
    assert "autocuda show 3 --tag night" in text and "m" * 10_000 in text
    before = len(browser.texts(".diff p"))
    browser.execute_script("$('more-lines').click()")
    assert len(browser.texts(".diff p")) == 2 * before


@pytest.mark.parametrize("trials", [0, 12])
def test_a_phone_needs_no_sideways_scrolling(browser, tmp_path, trials):
    states = {"copy": [f"n={n}" for n in range(300)] + ["w" * 500]}
    hotspots = {"w" * 500: traced({"k" * 5000: 1})}
    made = Invented(tmp_path, states, gpu=False, unit="GB/s", better="higher", hotspots=hotspots)
    browser.emulate(width=360, scheme="dark")
    show(browser, made.night(trials) if trials else made)
    assert browser.ask("document.documentElement.scrollWidth") <= 360
    assert len(browser.texts("#states tbody small")) == 301  # higher is better
    assert browser.ask("getComputedStyle(document.body).backgroundColor") == "rgb(16, 19, 24)"
    assert browser.ask("chart.points.filter((point) => point.trial).length") == trials + 1
    assert browser.errors() == []


def test_five_thousand_trials_keep_every_diff(browser, made):
    show(browser, made.night(5000))
    assert made.page.stat().st_size < 10_000_000 and browser.texts("#left-out") == []
    assert browser.ask("chart.points.length") == 5002
    for number in (1, 2500, 5000):
        panel(browser, number)
        patch = made.campaign.patch_path(number).read_text().splitlines()
        assert browser.texts(".diff p")[1:] == patch[3:]


def test_what_cannot_fit_is_named_and_kept_trials_go_last(browser, made):
    rng = random.Random(1)

    def noise(size):
        return base64.b85encode(rng.randbytes(size * 4 // 5)).decode()

    for number in range(1, 301):
        status = "improved" if number == 1 else "unchanged"
        diff = as_diff(*(f"+{noise(1000)}" for _ in range(40)))
        made.trial(status, 1.0, message=noise(10_000), reason=noise(10_000), diff=diff)
        made.add("note", text=noise(10_000))
    show(browser, made)
    assert made.page.stat().st_size < 10_000_000
    assert all(part in browser.one("#left-out").text for part in ("of 300 diffs", "of 300 notes"))
    assert browser.ask("trials.length") == 301
    assert "no room" not in panel(browser, 1) and len(browser.texts(".diff .added")) == 40
    assert "no room for this diff. Run autocuda show 2" in panel(browser, 2)
