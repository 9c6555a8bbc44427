"""Each way to install, from a copy of the checkout. They need pip's package index."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import Distribution
from pathlib import Path

import pytest

from plugin.environments import empty_environment, lend_to
from plugin.examples import assert_carries_examples
from support import PLUGIN, copy_checkout


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))


@pytest.fixture
def checkout(tmp_path):
    return copy_checkout(tmp_path / "checkout").root


def run(*command, code=0):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900)
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def run_demo(autocuda):
    done = run(autocuda, "demo", "--cpu", "--dir", "demo", "--json")
    result = json.loads(done.stdout)
    # The third proposal's gain is small enough for a busy machine to hide.
    rows, no_tail, _, columns = (trial["status"] for trial in result["trials"])
    assert (rows, no_tail, columns) == ("improved", "validation_error", "regressed")
    assert result["ok"]
    return done


def check_pip_install(source, checkout):
    venv = checkout.parent / "venv"
    python = venv / "bin" / "python"
    packages = empty_environment(venv)
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", source)
    shutil.rmtree(checkout)

    lend_to(packages)
    imported = run(python, "-c", "import autocuda; print(*autocuda.__path__)").stdout.strip()
    assert Path(imported) == packages / "autocuda"
    [metadata] = packages.glob("autocuda-*.dist-info")
    required = [line for line in Distribution.at(metadata).requires if "extra ==" not in line]
    assert len(required) == len((PLUGIN / "requirements.txt").read_text().splitlines())

    assert_carries_examples(packages / "autocuda")
    for data in ("project/discover/templates/*", "proposers/agent/agents/*", "guide/*.md"):
        pattern = f"autocuda/{data}"
        wanted = {path.name for path in (PLUGIN / "src").glob(pattern)}
        assert wanted and {path.name for path in packages.glob(pattern)} == wanted
    return venv / "bin" / "autocuda"


def test_a_wheel_built_from_the_sdist(checkout, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", "dist", checkout)
    [wheel] = tmp_path.glob("dist/*.whl")
    run_demo(check_pip_install(wheel, checkout))


def test_pip_from_git(checkout):
    autocuda = check_pip_install(f"git+{checkout.as_uri()}", checkout)
    assert "# Triton" in run(autocuda, "guide", "triton").stdout


def test_the_plugin_alone_sets_itself_up_once(checkout, tmp_path):
    plugin = shutil.copytree(checkout / "plugins" / "autocuda", tmp_path / "my plugin")
    shutil.rmtree(checkout)
    assert_carries_examples(plugin / "src" / "autocuda")
    assert "setting up" in run_demo(plugin / "bin" / "autocuda").stderr
    assert len(list(tmp_path.glob("my cache/autocuda/env-*"))) == 1

    (plugin / "src" / "autocuda" / "__init__.py").write_text('__version__ = "of this copy"\n')
    again = run(plugin / "bin" / "autocuda", "--version")
    assert (again.stdout, again.stderr) == ("autocuda, version of this copy\n", "")


def test_a_failed_pip_is_a_refusal_and_is_tried_again(monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    for _ in range(2):
        done = run(PLUGIN / "bin" / "autocuda", "doctor", "--json", code=2)
        assert "setting up" in done.stderr
        assert "No matching distribution" in done.stderr
        assert done.stderr.splitlines()[-1].startswith("autocuda: pip could not install")
        assert done.stdout == ""
