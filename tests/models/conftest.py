import gc
import json
import os
import shutil
import sys

import pytest

from models.solutions import WORKLOADS


class Judged:
    """A model's server within this process."""

    def __init__(self, home, workload, memory_growth=0.05, **declared):
        from autocuda.models.runtime.requests import Server

        shutil.copytree(WORKLOADS, home / "task")
        (home / "task/workload.py").write_text(workload)
        settings = {"declared": declared, "compile": [], "memory_growth": memory_growth}
        gc.freeze()  # as a real server does with its imports
        self.home, self.server = home, Server(home, settings)
        self._families = self.server.greeting()["families"]
        if declared.get("fixed_weights"):
            self._families.remove("weights")

    def ask(self, line):
        return self.server.answer(line)

    def load(self, text):
        (module := self.home / "module").write_text(json.dumps({"solution.py": text}))
        self.ask(f"load candidate {module}")

    def verdict(self, text):
        """Why it is refused, if it is."""
        from autocuda.operators.runtime.faults import BrokenRule, WrongResult

        try:
            self.load(text)
            for order in ("validate candidate", "time candidate 0", "further candidate"):
                self.ask(order)
            for family in self._families:
                self.ask(f"family candidate {family}")
        except (BrokenRule, WrongResult) as error:
            return f"{self.server.context}{error}"
        return None


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """Makes a server for a workload's text, once."""
    torch = pytest.importorskip("torch")
    folder, path, known = os.getcwd(), sys.path[:], {}  # noqa: PTH109

    def make(workload, **how):
        if (key := workload + str(how)) not in known:
            known[key] = Judged(tmp_path_factory.mktemp("model"), workload, **how)
        return known[key]

    with torch.enable_grad():  # an operator's server in this process has turned that off
        yield make
    os.chdir(folder)
    sys.path[:] = path
    sys.modules.pop("workload", None)
