import pytest

from cards.stand_ins import compiling_for, interpreting


@pytest.fixture(autouse=True)
def no_first_messages(caplog):
    """A call that logs is not recorded, so the order of the tests would count."""
    caplog.set_level("ERROR", "transformers")
    caplog.handler.setLevel("NOTSET")


@pytest.fixture
def kernels_run(monkeypatch):
    """Gives the device: a GPU, or else the CPU, under Triton's interpreter.

    The interpreter has no arithmetic in bfloat16, so tests use float16 and float32.
    """
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    if torch.cuda.is_available():
        return "cuda"
    from autocuda.library import cards

    interpreting(monkeypatch)
    monkeypatch.setattr(cards, "interpreted", cards.Card(80, 4))
    return "cpu"


@pytest.fixture
def kernels_compile(monkeypatch, tmp_path):
    """`kernels_compile(90)` gives a list. Launches on the CPU then only add their kernels to it."""

    def for_card(capability):
        from autocuda.library import cards

        monkeypatch.setattr(cards, "interpreted", cards.Card(capability, 132))
        return compiling_for(capability, monkeypatch, tmp_path)

    return for_card
