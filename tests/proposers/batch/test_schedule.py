"""A batch's turns, with plain processes for workers."""

import json
import subprocess
import sys

from autocuda.campaign.start import StartRequest
from autocuda.proposers.batch.batch import claim_batch
from autocuda.proposers.batch.members import Member
from autocuda.proposers.batch.schedule import Schedule


class Job:
    def __init__(self, command, log, env):
        with log.open("ab") as errors:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
            self._process = subprocess.Popen(command, env=env, text=True, **pipes)

    def poll(self):
        if self._process.poll() is None:
            return None
        with self._process:
            return self._process.returncode, self._process.stdout.read().strip()

    def cancel(self):
        self._process.stdin.close()


class Workers:
    have_gpus = False

    def __init__(self, project, instead=None):
        self._project, self._instead, self.submitted = project, instead, 0

    def count(self):
        return 1

    def submit(self, command, log):
        self.submitted += 1
        return Job(self._instead or command, log, self._project.env)


def run(project, names, workers=None, renew=False, **flags):
    with claim_batch(project.root, list(map(Member, names)), StartRequest("b"), flags) as batch:
        return Schedule(batch, renew, print).run(workers or Workers(project), None)


def test_a_failure_leaves_its_share_to_the_others_and_a_rerun_spends_no_more(build_pool):
    project = build_pool("a", "b")
    project.commit({"b.sh": "answer=41\n"})
    found = run(project, "ab", max_cost=0.5)
    assert (found["stop_reason"], found["cost"], found["failed"]) == ("max_cost", 0.5, ["b"])
    assert [each["budget"]["max_cost"] for each in project.records("a", "run")] == [0.25, 0.5]
    assert "mismatch: got 41" in found["campaigns"][1]["failure"]

    idle = Workers(project)
    again = run(project, "ab", idle)
    assert (again["stop_reason"], again["cost"], idle.submitted) == ("max_cost", 0.5, 0)
    assert again["seconds"] >= found["seconds"] > 0

    # Renewed, and then stopped while a's agent has an edit in hand, and b waits.
    project.commit({"b.sh": project.read("a.sh")})
    stop = f"{sys.executable} -m autocuda stop --json"
    project.script("a", 3, "echo small=5 >>a.sh; touch $HOME/held; exec sleep 300")
    waiter = f"until [ -e $HOME/held ]; do sleep 0.05; done; exec {stop}"
    options = {"cwd": project.root, "env": project.env, "stdout": subprocess.PIPE}
    with subprocess.Popen(waiter, shell=True, **options) as stopper:
        try:
            found = run(project, "ab", renew=True)
            assert json.loads(stopper.communicate(timeout=60)[0]) == found
        finally:
            stopper.kill()
    assert (found["stop_reason"], found["iterations"], found["failed"]) == ("stopped", 1, [])
    assert [row["stop_reason"] for row in found["campaigns"]] == ["stopped", None]
    assert "+small=5" in project.read("experiments/b-a/trials/0001/change.patch")
    assert project.is_left_as_found()


def test_a_campaign_that_kills_its_workers_is_given_up(build_pool):
    project = build_pool("a")
    workers = Workers(project, instead=["sh", "-c", "kill -KILL $$"])
    found = run(project, "a", workers)
    assert (workers.submitted, found["stop_reason"], found["failed"]) == (3, "done", ["a"])


def test_the_clock_ends_a_turn_that_never_began(build_pool):
    project = build_pool("a", "b")
    workers = Workers(project, instead=["sh", "-c", "cat; exit 130"])
    found = run(project, "ab", workers, max_time=0.3)
    assert (workers.submitted, found["stop_reason"], found["failed"]) == (1, "max_time", [])


def test_with_no_agent_each_campaign_is_tuned_once_and_needs_no_client(build_pool):
    project = build_pool("a")
    project.commit({"a.sh": project.read("a.sh") + "small=10  # tune: 5, 10\n"})
    (project.home.root / "bin/claude").unlink()
    found = run(project, "a", agent="none")
    assert (found["stop_reason"], found["kept"], found["failed"]) == ("done", 1, [])
    assert found["campaigns"][0]["finish"]["ok"] and project.is_left_as_found()
