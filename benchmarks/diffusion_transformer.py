"""A workload in plain PyTorch: one denoising step of a diffusion transformer, at DiT-B/2's sizes.

The design is from Peebles and Xie, "Scalable Diffusion Models with Transformers" (2023).
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH, DEPTH, HEADS, WAVES = 768, 12, 12, 128
BATCH, CHANNELS, SIDE, PATCH, CLASSES = 32, 4, 32, 2, 1000
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def conditioned(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return functional.layer_norm(x, (WIDTH,), eps=1e-6) * (1 + scale) + shift


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.steering = nn.Linear(WIDTH, 6 * WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU("tanh"), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        steering = self.steering(condition)[:, None].chunk(6, -1)
        heads = self.qkv(conditioned(x, *steering[:2])).unflatten(-1, (3, HEADS, -1))
        mixed = functional.scaled_dot_product_attention(*heads.permute(2, 0, 3, 1, 4))
        x = x + steering[2] * self.out(mixed.transpose(1, 2).flatten(2))
        return x + steering[5] * self.mlp(conditioned(x, *steering[3:5]))


class Denoiser(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(CHANNELS, WIDTH, PATCH, PATCH)
        self.places = nn.Parameter(0.02 * torch.randn((SIDE // PATCH) ** 2, WIDTH))
        self.labels = nn.Embedding(CLASSES, WIDTH)
        self.times = nn.Sequential(nn.Linear(2 * WAVES, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH))
        self.blocks = nn.ModuleList(Block() for _ in range(DEPTH))
        self.steering = nn.Linear(WIDTH, 2 * WIDTH)
        self.noise = nn.Linear(WIDTH, CHANNELS * PATCH**2)

    def forward(self, latents: Tensor, time: Tensor, label: Tensor) -> Tensor:
        rates = torch.exp(torch.arange(WAVES, device=time.device) * (-math.log(1e4) / WAVES))
        angles = time[:, None] * rates
        waves = torch.cat([angles.cos(), angles.sin()], -1).to(latents.dtype)
        condition = functional.silu(self.times(waves) + self.labels(label))
        x = self.patches(latents).flatten(2).transpose(1, 2) + self.places
        for block in self.blocks:
            x = block(x, condition)
        x = self.noise(conditioned(x, *self.steering(condition)[:, None].chunk(2, -1)))
        grid = x.transpose(1, 2).unflatten(2, (-1, latents.shape[-1] // PATCH))
        return functional.pixel_shuffle(grid, PATCH)


def build() -> nn.Module:
    return Denoiser().to(DEVICE, torch.bfloat16).eval()


def examples() -> list[dict[str, Tensor]]:
    latents = torch.randn(BATCH, CHANNELS, SIDE, SIDE, device=DEVICE, dtype=torch.bfloat16)
    time, label = (torch.randint(most, (BATCH,), device=DEVICE) for most in (1000, CLASSES))
    return [{"latents": latents, "time": time, "label": label}]
