"""A convolutional model, whose activation is slow on purpose."""

import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Swish(nn.Module):
    def forward(self, x):
        return torch.cat([each * each.sigmoid() for each in x.split(1, 1)], 1)


def build():
    stages = [
        nn.Sequential(nn.Conv2d(inputs, 32, 3, 2), nn.BatchNorm2d(32), Swish())
        for inputs in (3, 32)
    ]
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)
    return nn.Sequential(*stages, *head).to(DEVICE).eval()


def examples():
    return [{"input": torch.randn(batch, 3, 24, 24, device=DEVICE)} for batch in (2, 8)]
