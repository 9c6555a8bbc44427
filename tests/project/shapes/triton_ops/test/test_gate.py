import pytest
import torch
from fused_ops.gate import gate


@pytest.mark.parametrize("n", [1, 255, 100_003])
def test_gate(n):
    x, y = torch.randn(2, n, device="cuda")
    torch.testing.assert_close(gate(x, y), torch.sigmoid(x) * y)
