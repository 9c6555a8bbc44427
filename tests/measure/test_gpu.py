import pytest

from autocuda.errors import Refusal
from autocuda.measure import gpu
from support import Project, needs_gpu, needs_no_gpu

CARDS = [gpu.Gpu(i, f"GPU-{i}{i}aa", f"Card {i}", "90a", "580") for i in range(2)]


@pytest.mark.parametrize(
    ("visible", "wanted", "chosen"),
    [(None, None, 0), ("1,0", None, 1), ("GPU-11", None, 1), ("1", "0", 0), ("", None, None)],
)
def test_choosing_a_card(monkeypatch, visible, wanted, chosen):
    monkeypatch.setattr(gpu, "list_gpus", lambda: CARDS)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpu.choose_gpu(wanted) == (None if chosen is None else CARDS[chosen])
    with pytest.raises(Refusal, match=r"0 \(Card 0\), 1 \(Card 1\)"):
        gpu.choose_gpu("2")


@needs_no_gpu
def test_doctor_says_what_is_lacking(tmp_path):
    found = Project(tmp_path).run("doctor")
    assert (found["ok"], found["gpu_ready"], found["gpus"]) == (True, False, [])
    assert "no NVIDIA GPU answers" in Project(tmp_path).text("doctor")


def test_doctor_fails_without_git(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "install git" in Project(tmp_path).text("doctor", code=1)


@needs_gpu
def test_doctor_reads_the_card(tmp_path):
    found = Project(tmp_path).run("doctor")
    card = found["gpus"][0]
    assert found["gpu_ready"]
    assert min(card["sm_mhz"], card["memory_mhz"], *card["limits"].values()) > 0
    assert card["name"] in Project(tmp_path).text("doctor")
