import pytest
import torch
from cube import cube


@pytest.mark.parametrize("n", [1, 257, 100_003])
def test_cube(n):
    x = torch.randn(n, device="cuda")
    torch.testing.assert_close(cube(x), x**3)
