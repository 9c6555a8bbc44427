import shutil

import pytest

from binary.building import Builder


@pytest.fixture(scope="session")
def build(common_folder):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    return Builder(common_folder / "binaries")
