"""Addresses, and a worker whose caller falls silent or that sends what it should not."""

import subprocess
import sys

import pytest

from autocuda.campaign.campaign import Campaign
from autocuda.campaign.config import CampaignConfig
from autocuda.campaign.remote import MirroredProject
from autocuda.core.errors import Refusal
from autocuda.core.git import Repository
from autocuda.executors.link import Link
from autocuda.executors.target import Target, remote_of
from executors.sshd import needs_sshd


@pytest.mark.parametrize(
    ("name", "host", "options", "folder", "card"),
    [
        ("GpuBox", "GpuBox", [], Target.folder, None),
        ("me@box", "box", ["-l", "me"], Target.folder, None),
        ("ssh://me@box:2222/~/a%20b/?gpu=3", "box", ["-p", "2222", "-l", "me"], "a b", "3"),
        ("ssh://[fd00::1]/scratch/it's", "fd00::1", [], "/scratch/it's", None),
    ],
)
def test_addresses(name, host, options, folder, card):
    assert Target.parse(remote_of(name)) == Target(name, host, options, folder, card)


@pytest.mark.parametrize("name", ["0", "12", "GPU-1a2b", "local", None])
def test_cards_here(name):
    assert remote_of(name) is None


@pytest.mark.parametrize(
    "name",
    ["-oProxyCommand=x", "ssh://-l@box", "ssh://", "ssh://box:port", "http://box", "a b", "box?x"],
)
def test_what_is_no_address_is_refused(name):
    with pytest.raises(Refusal, match=r"ssh://|\?gpu=N"):
        Target.parse(name)


def test_a_password_is_refused_and_not_repeated():
    with pytest.raises(Refusal, match="no password") as caught:
        Target.parse("ssh://me:hush@box")
    assert "hush" not in str(caught.value)


def test_a_worker_that_hears_nothing_ends_by_itself(tmp_path):
    script = "import autocuda.executors.worker as w; w.SILENCE_SECONDS = 0.2; w.serve(None)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as worker:
        assert worker.wait(60) == -9


@needs_sshd
def test_a_patch_to_a_protected_file_is_never_committed(started):
    config = CampaignConfig.of(campaign := Campaign.current(repo := Repository(started.root)))
    link = Link("ssh://127.0.0.1", print, 0, settled=True)
    there = MirroredProject(link, campaign, config.start, config)
    head = started.head()
    tree = repo.with_file(head, "check.sh", "100644", b"true\n")
    pending = dict(trial=1, message="m", base=head, paths=[], seen=head, revert=True)  # noqa: C408
    for verdict in {"status": "improved"}, {"status": "unchanged", "commit": head}:
        there._begin({"pending": pending | {"tree": tree}}, repo.diff(head, tree))
        with pytest.raises(Refusal, match="does not fit"):
            there._conclude({"verdict": verdict}, b"")
    assert started.head() == head and len(started.run("log")) == 1
