import pytest

from report.invented import Invented
from report.invented_tree import InventedTree


@pytest.fixture(scope="session")
def chromium():
    from report.browser import CHROMIUM, DRIVER, Browser  # only the page's tests need Selenium

    if not (CHROMIUM and DRIVER):
        pytest.skip("needs chromium and chromedriver")
    with Browser() as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    chromium.get("about:blank")
    chromium.emulate()
    chromium.errors()  # forgets an earlier test's
    return chromium


@pytest.fixture
def made(tmp_path):
    """A campaign with only its baseline, under a path that a URL must escape."""
    return Invented(tmp_path / "mon café #1")


@pytest.fixture
def grown(tmp_path):
    """The same, for several agents."""
    return InventedTree(tmp_path / "tree")
