import torch
from small_gpt import DEVICE, Gpt, greedy, prompts


def build():
    return Gpt().to(DEVICE, torch.bfloat16).eval()


def examples():
    return [prompts(2, 12)]


def step(model, tokens, mask):
    return greedy(model, tokens, mask, 4)
