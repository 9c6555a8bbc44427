"""The CUDA examples are links in the checkout, and every install must make files of them."""

from support import ROOT, Project

LINKED = ["campaigns", "harness", "kernels"]


def assert_carries_examples(package):
    examples = package / "examples"
    assert [path for path in examples.rglob("*") if path.is_symlink()] == []
    names = Project(ROOT).git("ls-files", "--", *LINKED).splitlines()
    assert {name.split("/")[0] for name in names} == set(LINKED)
    for name in (name for name in names if (ROOT / name).exists()):
        assert (examples / name).read_bytes() == (ROOT / name).read_bytes(), name
