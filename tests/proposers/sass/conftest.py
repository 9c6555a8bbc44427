import shutil
import sys
from pathlib import Path

import pytest

from binary.conftest import build  # noqa: F401
from binary.patches import products
from support import Project

STAND_IN = f"{sys.executable} -S {Path(__file__).with_name('stand_in.py')}"
OPENING = "---\nschema: 1\nbenchmarks:\n  - name: gemm\n    editable: [kernel.ptx]\n"
WHOLE_RUNS = rf"""{OPENING}    build: {STAND_IN} build kernel.ptx app
    validate: "true"
    run: {STAND_IN} time app
    digest: {STAND_IN} digest app
    metric: {{format: regex, pattern: 'time: (?P<value>\S+)', unit: ms}}
---
"""
PAIRED = f"""{OPENING}    paired:
      server: printf '#!/bin/sh\\nexec {STAND_IN} serve' > {{out}} && chmod +x {{out}}
      module: {STAND_IN} build kernel.ptx {{out}}
---
"""


class Gemm(Project):
    def __init__(self, root, build, layout=None, **settings):  # noqa: F811
        self.build = build
        files = layout and {"kernel.ptx": self.source(**settings), "project-layout.md": layout}
        super().__init__(root, files)

    def source(self, steps=2, cost=100, habit="plain"):
        """The same kernel by name, whose code follows from `steps`."""
        ptx = self.build.ptx(products(self.build, f"float, 4, 8, {steps}, ahead")).read_text()
        return f"// cost={cost}\n// habit={habit}\n" + ptx.replace(f"ELi8ELi{steps}E", "ELi8ELi2E")

    def edit(self, *options, **settings):
        self.write({"kernel.ptx": self.source(**settings)})
        return self.run("trial", "-m", "An edit", *options)

    def recipes(self):
        return {path.name: path.read_text() for path in self.root.glob("sass/gemm/*")}


@pytest.fixture
def gemm(tmp_path, build):  # noqa: F811
    def started(layout=PAIRED, **settings):
        project = Gemm(tmp_path / "mon café", build, layout, **settings)
        project.start()
        return project

    started.whole_runs, started.paired, started.stand_in = WHOLE_RUNS, PAIRED, STAND_IN
    return started


@pytest.fixture(scope="session")
def patched_once(tmp_path_factory, build, no_personal_git_settings):  # noqa: F811
    project = Gemm(tmp_path_factory.mktemp("patched") / "project", build, PAIRED)
    project.start()
    return project.root, project.run("sass")


@pytest.fixture
def patched(patched_once, tmp_path, build):  # noqa: F811
    """A campaign whose first trial was a kept patch."""
    project = Gemm(shutil.copytree(patched_once[0], tmp_path / "project", symlinks=True), build)
    project.result = patched_once[1]
    return project
