"""The forward kernels at sizes that fill no tile, and as they are built for a card."""

import re
import subprocess

import pytest

from operators.tasks import in_one_worker

pytest.importorskip("torch", reason="needs PyTorch")
pytest.importorskip("triton", reason="needs Triton")

import torch
import triton

from autocuda.library import cards
from autocuda.library.forward.kernels import attention, depthwise, epilogue, norm, product, rotary
from autocuda.library.graphs.patterns import ACTIVATIONS, rotated

pytestmark = in_one_worker
F = torch.nn.functional


@pytest.fixture
def draw(kernels_run):
    torch.manual_seed(0)
    return lambda *shape: torch.randn(shape, device=kernels_run).half()


def assert_close(got, wanted):
    torch.testing.assert_close(got.double(), wanted, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("kind", [*ACTIVATIONS, "relu6", "hardswish"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_an_activation_is_right_to_a_rounding(kind, dtype, kernels_run):
    x = torch.cat([torch.linspace(-9, 9, 999), torch.tensor([-40, 200, torch.nan])])
    x = x.to(kernels_run, dtype).view(6, -1)
    wanted = (ACTIVATIONS.get(kind) or getattr(F, kind))(x.double())
    got, eps = epilogue.fused_pointwise(x, {"activation": kind}), torch.finfo(dtype).eps
    torch.testing.assert_close(got.double(), wanted, rtol=eps, atol=3e-6, equal_nan=True)


@pytest.mark.parametrize(("rows", "width", "depth"), [(131, 200, 72), (2200, 8, 8), (65, 131, 392)])
def test_a_product(rows, width, depth, draw, kernels_run, monkeypatch):
    monkeypatch.setattr(product, "card_of", lambda _: cards.Card(80, 1))
    monkeypatch.setattr(product, "functional", None)
    x, weight = draw(rows, depth), draw(width, depth) / 8
    bias, scale, both = draw(width), draw(width), draw(rows, 2 * width)
    up, residual = both.chunk(2, -1)
    steps = {"bias": bias, "activation": "silu", "scale": scale}
    steps |= {"up": (up, ()), "residual": (residual.T, (1, 0))}
    wanted = F.silu(x.double() @ weight.double().T + bias) * scale * up + residual
    assert_close(product.fused_linear(x, weight, steps), wanted)


@pytest.mark.skipif(
    not torch.cuda.is_available() or torch.cuda.get_device_capability() != (9, 0),
    reason="needs a Hopper GPU, as Gluon has no interpreter",
)
@pytest.mark.parametrize("blocks", [1, 3])
@pytest.mark.parametrize(("rows", "width", "depth"), [(700, 200, 72), (2200, 8, 8), (65, 576, 904)])
def test_a_product_on_hopper(rows, width, depth, blocks, draw, monkeypatch):
    monkeypatch.setattr(product, "card_of", lambda _: cards.Card(90, blocks))
    monkeypatch.setattr(product, "LEAST_FOR_PING_PONG", 0)
    monkeypatch.setattr(product, "_product", None)
    x, weight, residual = draw(rows, depth), draw(width, depth) / 32, draw(rows, width)
    bias, scale, mean, variance = *draw(3, width), draw(width).exp()
    exact = x.double() @ weight.double().T
    steps = {"bias": bias, "activation": "gelu"}
    assert_close(product.fused_linear(x, weight, steps), F.gelu(exact + bias))
    steps = {"mean": mean, "variance": variance, "eps": 0.1, "scale": scale}
    steps |= {"residual": (residual, ()), "last": "relu"}
    wanted = (exact - mean) / (variance.double() + 0.1).sqrt() * scale + residual
    assert_close(product.fused_linear(x, weight, steps), wanted.relu())


@pytest.mark.parametrize(
    ("height", "width", "size", "pad"), [(1, 1, 7, 3), (11, 9, 3, 0), (8, 6, 4, 3), (12, 8, 5, 2)]
)
def test_a_depthwise_convolution(height, width, size, pad, draw):
    x, weight, bias = draw(2, 3, height, width), draw(3, 1, size, size), draw(3)
    wanted = F.conv2d(x.double(), weight.double(), bias.double(), padding=pad, groups=3)
    got = depthwise.depthwise(x.permute(0, 2, 3, 1), weight, bias, pad)
    assert_close(got.permute(0, 3, 1, 2), wanted)


@pytest.mark.parametrize(("turned", "is_interleaved"), [(20, False), (6, False), (12, True)])
def test_a_rotary_embedding(turned, is_interleaved, draw):
    x, tables = draw(2, 5, 3, 40)[..., :20].transpose(1, 2), draw(2, 2, 1, 5, turned)
    wanted = rotated(x.double(), *tables, is_interleaved)
    assert_close(rotary.fused_rotary(x, *tables, is_interleaved), wanted)


@pytest.mark.parametrize("shape", [(2, 1, 70, 150), (2, 1, 1, 150), (4, 70, 150), (70, 1)])
def test_attention_with_hidden_tiles_and_empty_rows(shape, draw):
    q, k, v = draw(2, 70, 4, 24).transpose(1, 2), draw(2, 2, 150, 24), draw(2, 2, 150, 24)
    mask = draw(*shape) > 0
    mask[0, ..., :66], mask[1, ..., 100:], mask[..., 64:, :] = False, False, False
    wide = [each.double().repeat_interleave(4 // each.shape[1], 1) for each in (q, k, v)]
    scores = (wide[0] @ wide[1].mT * 0.3).masked_fill(~mask, -torch.inf)
    got = attention.masked_attention(q, k, v, attention.packed_mask(mask, 70, 150), 0.3)
    assert_close(got, scores.softmax(-1).nan_to_num() @ wide[2])


@pytest.mark.parametrize("shape", [(1, 4, 70, 150), (2, 1, 1, 150), (70, 150), (2, 4, 70, 1)])
def test_attention_adds_a_mask_of_floats(shape, draw):
    q, k, v = draw(2, 70, 4, 24).transpose(1, 2), draw(2, 2, 150, 24), draw(2, 2, 150, 24)
    mask = 3 * draw(*shape).mT.contiguous().mT.float()
    mask[..., 1:66], mask[..., 3:4, :] = -torch.inf, -torch.inf
    mask[..., 5:6, :] = torch.finfo(torch.float32).min  # which leaves the row's keys all alike
    wide = [each.double().repeat_interleave(4 // each.shape[1], 1) for each in (q, k, v)]
    scores = wide[0] @ wide[1].mT * 0.3 + mask
    got = attention.masked_attention(q, k, v, mask, 0.3)
    assert_close(got, scores.softmax(-1).nan_to_num() @ wide[2])


def usage_of(kernel, folder):
    (cubin := folder / "kernel.cubin").write_bytes(kernel.asm["cubin"])
    command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def launch_each(batch, length):
    def empty(*shape):
        return torch.empty(shape, dtype=torch.bfloat16)

    x, row = empty(batch, length, 768), empty(768)
    heads, table = x.view(batch, length, 12, 64).transpose(1, 2), empty(1, 1, length, 64)
    mask = attention.packed_mask(empty(batch, 1, length, length).bool(), length, length)
    attention.masked_attention(heads, heads, heads, mask, 0.125)
    product.fused_linear(
        x, empty(768, 768), {"bias": row, "activation": "gelu", "residual": (x, ())}
    )
    norm.fused_norm(x, row, row, 1e-5, True, residual=x)
    epilogue.fused_pointwise(x, {"activation": "silu", "up": (x, ())})
    rotary.fused_rotary(heads, table, table, False)
    depthwise.depthwise(empty(batch, 7, length, 96), empty(96, 1, 3, 3), empty(96), 1)


@pytest.mark.parametrize("capability", [90, 86])
def test_each_is_built_once_for_all_sizes_with_wide_loads(capability, kernels_compile, tmp_path):
    kernels = kernels_compile(capability)
    launch_each(32, 64)
    first = {each.name: each for each in kernels}
    launch_each(1, 1501)
    assert len(first) == 7 and {each.hash for each in kernels} == {e.hash for e in first.values()}
    for name, kernel in first.items():
        usage = usage_of(kernel, tmp_path)
        assert "STACK:0" in usage and kernel.metadata.shared < 99 * 1024
        assert name in ("_pack", "_depthwise") or "st.global.v4" in kernel.asm["ptx"]
        if capability == 90 and name in ("_product", "_attention"):
            assert "wgmma" in kernel.asm["ptx"]
            threads = 32 * kernel.metadata.num_warps
            assert 2 * threads * int(re.search(r"REG:(\d+)", usage)[1]) <= 2**16  # two to an SM


def test_attention_under_floats_is_built_once_for_all_sizes(kernels_compile, tmp_path):
    kernels = kernels_compile(90)
    for batch, length in ((128, 49), (1, 144)):
        heads = torch.empty(batch, length, 3, 32, dtype=torch.bfloat16).transpose(1, 2)
        attention.masked_attention(*[heads] * 3, heads.new_empty(batch, 3, length, length), 0.2)
    assert kernels[0].hash == kernels[1].hash and "STACK:0" in usage_of(kernels[0], tmp_path)


@pytest.mark.parametrize("width", [192, 3072])
def test_a_large_product_is_built_for_hopper_with_no_spills(width, kernels_compile, tmp_path):
    kernels = kernels_compile(90)
    x, weight, row, y = (
        torch.empty(each, dtype=torch.bfloat16)
        for each in ((2**15, 768), (width, 768), width, (2**15, width))
    )
    product.fused_linear(x, weight, {"bias": row, "activation": "gelu"})
    steps = dict.fromkeys(("mean", "variance", "gain", "shift"), row)
    product.fused_linear(x, weight, steps | {"residual": (y, ()), "last": "relu"})
    assert [each.name for each in kernels] == ["_ping_pong"] * 2
    for kernel in kernels:
        assert "STACK:0" in usage_of(kernel, tmp_path) and kernel.metadata.shared <= 227 * 1024
