"""Entries for whole models, with stand-ins that run on a CPU."""

import json
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

from autocuda.cli import autocuda
from autocuda.proposers.library import catalogue
from autocuda.proposers.library.entry import read_built_in
from autocuda.proposers.library.models import applies, applying, modules_of
from models.solutions import WORKLOADS, slowed
from operators.tasks import needs_torch
from support import Project

STUB = '"""Words."""\n\n\ndef apply(model):\n    return model\n'
SWISH = """\
import torch

from ..fitting import Fit
from ..probing import computing


def fit(calls):
    assert [(c.name, len(c.kwargs["input"]), c.with_gradients) for c in calls] == [
        ("forward", 2, False),
        ("forward", 8, False),
    ]
    return Fit({"activations": len(computing(calls[0].model))}, {"kinds": ("silu",)})


def apply(model, kinds):
    from .kernels import silu

    for each in computing(model) if kinds == ("silu",) else ():
        each.forward = silu.run
    return model
"""
MODULES = {
    "gates/__init__.py": "",
    "gates/swish.py": SWISH,
    "gates/kernels/__init__.py": "",
    "gates/kernels/silu.py": (
        "import time\nimport torch\n\nMILLISECONDS = 4  # tune: 0, 4\n\n\ndef run(x):\n"
        "    time.sleep(MILLISECONDS / 1000)\n    return torch.nn.functional.silu(x)\n"
    ),
    "gates/unused.py": "",
    "probing.py": (
        "def computing(model):\n"
        "    return [m for m in model.modules() if type(m).__name__.endswith('Swish')]\n"
    ),
    "other.py": (
        "from .fitting import Unfit\napply = None\n\n"
        "def fit(calls):\n    raise Unfit('the model does not decode')\n"
    ),
    "failing.py": "apply = None\n\ndef fit(calls):\n    return 1 / 0\n",
    "lacking.py": "import no_such_package\n",
}
ENTRIES = {
    "failing": "module: failing\norder: 1",
    "lacking": "module: lacking\norder: 2",
    "other": "module: other\norder: 3\ngains:",
    "hopper": "module: other\norder: 4\nneeds: {gpu: true, capability: 90}",
    "swish": "module: gates.swish\norder: 5\ngains: []",
}


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    library = Project(tmp_path / "shipped")
    library.write(MODULES)
    for name, keys in ENTRIES.items():
        text = f"---\ntitle: Use {name}\napplies_to: A model.\n{keys}\n---\nNotes on {name}.\n"
        library.write({f"entries/{name}.md": text})
    for name in ("__init__.py", "fitting.py"):
        shutil.copy(catalogue.BUILT_IN.parent / name, library.root)
    monkeypatch.setattr(catalogue, "BUILT_IN", library.root / "entries")
    return library.root / "entries"


def test_every_built_in_entry_can_be_read_and_has_its_code():
    from autocuda.proposers.library.listing import code_of

    found = catalogue.Catalogue.read()
    assert found.entries and not found.unreadable
    for entry in found.entries:
        wanted = (
            f"library/{entry.module.replace('.', '/')}" if entry.kind == "model" else "solution"
        )
        assert any(path.startswith(wanted) for path in code_of(entry)), entry.name


def test_an_entry_brings_what_it_imports_and_leaves_the_workspaces_own_copies(stand_ins):
    held = {"library/probing.py": b"from . import other\n"}
    found = modules_of(read_built_in(stand_ins / "swish.md"), held.get)
    gates = ["__init__", "swish", "kernels/__init__", "kernels/silu"]
    names = ["__init__", "fitting", "probing", "other", *(f"gates/{each}" for each in gates)]
    assert sorted(found) == sorted(f"library/{name}.py" for name in names)
    assert found["library/probing.py"] == held["library/probing.py"]


def test_the_stub_reads_cleanly_after_two_entries():
    once = applying(STUB.encode(), "decode.fused", {"rows": "(1, 2)"})
    assert applying(once, "train.fused", {}).decode() == (
        '"""Words."""\n\nfrom library.decode import fused\n'
        "from library.train import fused as train_fused\n\n\ndef apply(model):\n"
        "    model = fused.apply(model, rows=(1, 2))\n    model = train_fused.apply(model)\n"
        "    return model\n"
    )
    assert applies(once, "decode.fused") and not applies(once, "train.fused")


@pytest.mark.parametrize(
    "solution",
    [
        b"def apply(m):\n\tfused = m + ['own']\n\treturn fused  # done",
        b"def apply(model): return model + ['own']\n",
        b"def apply(model):\n    if not model:\n        return ['own']\n    return model\n",
        b"def apply(model):\n    model += ['own']; return model\n",
        b"def own(model):\n    return ['own']\napply = own\n",
        b"from __future__ import annotations\nimport os; x = (\n1)\napply = lambda m: ['own']\n",
        b"@(lambda f: lambda m: f(m) + ['own'])\ndef apply(model):\n    return model\n",
        b"\xef\xbb\xbfdef apply(model):\r\n    model += ['own']\r\n    return model\r\n",
        b"# coding: latin-1\n# caf\xe9\ndef apply(model):\n    return [*model, 'own']\n",
    ],
)
def test_an_entry_comes_after_whatever_a_solution_did(tmp_path, solution):
    from autocuda.operators.runtime.importing import import_apart

    entry = "def apply(model, name):\n    return [*model, name]\n"
    Project(tmp_path).write({"library/__init__.py": "", "library/fused.py": entry})
    edited = applying(
        applying(solution, "fused", {"name": "1"}), "fused", {"name": ascii("é" * 40)}
    )
    (tmp_path / "solution.py").write_bytes(edited)
    with import_apart(tmp_path / "solution.py") as module:
        assert module.apply([]) == ["own", 1, "é" * 40]


@needs_torch
def test_a_model_gets_what_fits_tuned_and_packaged(tmp_path, stand_ins, monkeypatch):
    def here(*words):
        """In this process, which has the stand-ins."""
        result = CliRunner().invoke(autocuda, [*words, "--json"], catch_exceptions=False)
        return json.loads(result.stdout), result.stderr

    Project(tmp_path).run("new", "work", "--from", WORKLOADS / "images.py", "--no-run")
    project = slowed(Project(tmp_path / "work"), "Swish", 0.02)
    project.start()
    monkeypatch.chdir(project.root)
    trials, said = here("library", "try")
    assert [(t["message"].split("\n")[0], t["status"]) for t in trials] == [
        ("Use swish", "improved"),
        ("Tune MILLISECONDS=0", "improved"),
    ]
    assert "activations (2)" in trials[0]["message"] and not project.dirty()
    for why in ("ZeroDivisionError", "no_such_package", "does not decode", "needs a GPU"):
        assert why in said
    assert "model = swish.apply(model, kinds=('silu',))" in project.read("solution.py")
    assert here("library", "try", "swish") == ([], "swish is passed over, as trial 1 kept it\n")

    files = project.run("export", "../out", "--package", "quick")["files"]
    assert "quick/solution/library/gates/kernels/silu.py" in files
    use = (
        "import sys; sys.modules['autocuda'] = None; import torch, quick; sys.path += "
        "['quick/task']"
        "\nimport workload; torch.set_grad_enabled(False); model = quick.apply(workload.build())"
        "\nmodel(**workload.examples()[0]); assert [n for n in sys.modules if n.endswith('.silu')]"
    )
    subprocess.run([sys.executable, "-Werror::UserWarning", "-c", use], cwd="../out", check=True)

    project.run("library", "add", "mine")
    stored = catalogue.Catalogue.read().named("mine")
    assert stored.title == "Use swish"
    assert stored.structure and "library/gates/swish.py" in stored.files
