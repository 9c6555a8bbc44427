"""Two versions of a solution share no module."""

import sys

import pytest

from autocuda.operators.runtime.importing import import_apart
from support import Project

WAYS = {
    "at the top": "from parts.inner import value\nrun = lambda: value.N",
    "by a dotted name": "import parts.inner.value\nrun = lambda: parts.inner.value.N",
    "late": "def run():\n    import parts.inner.value as own\n    return own.N",
    "late and relative": "from parts import late as run",
    "through a flat file": "def run():\n    import flat\n    return flat.N",
    "by importlib": (
        "import importlib, parts.inner.value\nown = importlib.import_module('parts.inner.value')\n"
        "assert own is parts.inner.value\nrun = lambda: own.N"
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_version_has_its_own_packages(tmp_path, monkeypatch, way):
    monkeypatch.setitem(sys.modules, "parts", users := object())
    versions = []
    for number in (1, 2):
        files = {
            "solution.py": WAYS[way],
            "flat.py": "from parts.inner.value import N",
            "parts/__init__.py": "def late():\n    from .inner import value\n    return value.N",
            "parts/inner/__init__.py": "",
            "parts/inner/value.py": f"N = {number}",
        }
        Project(tmp_path / str(number)).write(files)
        with import_apart(tmp_path / str(number) / "solution.py") as module:
            versions.append(module)
    assert [each.run() for each in versions] == [1, 2]
    assert sys.modules["parts"] is users and not {"flat", "parts.inner"} & sys.modules.keys()
