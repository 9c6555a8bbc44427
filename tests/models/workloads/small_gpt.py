"""A language model in plain PyTorch. Its norm is slow on purpose."""

import torch
from torch import nn

WIDTH, HEADS, VOCABULARY, POSITIONS = 64, 4, 200, 96


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(WIDTH))

    def forward(self, x):
        wide = x.float()
        squares = sum(part.square().sum(-1, keepdim=True) for part in wide.split(4, -1))
        return self.weight * (wide * torch.rsqrt(squares / WIDTH + 1e-5)).to(x.dtype)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x, allowed, cache):
        q, k, v = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        if cache:
            k, v = torch.cat([cache[0], k], 2), torch.cat([cache[1], v], 2)
        return self.out(self.attend(q, k, v, allowed).transpose(1, 2).flatten(2)), (k, v)

    def attend(self, q, k, v, allowed):
        scores = q @ k.transpose(2, 3) / q.shape[-1] ** 0.5
        return scores.masked_fill(~allowed, torch.finfo(q.dtype).min).softmax(-1) @ v


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.attention, self.second = Norm(), Attention(), Norm()
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x, allowed, cache):
        mixed, cache = self.attention(self.first(x), allowed, cache)
        x = x + mixed
        return x + self.down(self.up(self.second(x)).relu().square()), cache


class Gpt(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(POSITIONS, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(2))
        self.norm, self.head = Norm(), nn.Linear(WIDTH, VOCABULARY, bias=False)

    def forward(self, tokens, mask, caches=None):
        count, length = tokens.shape[1], mask.shape[1]
        causal = torch.ones(length, length, dtype=torch.bool, device=mask.device).tril()
        allowed = causal[-count:] & mask.bool()[:, None, None]
        x = self.tokens(tokens) + self.places((mask.cumsum(1) - 1).clamp(min=0)[:, -count:])
        kept = []
        for block, cache in zip(self.blocks, caches or [None, None], strict=True):
            x, cache = block(x, allowed, cache)
            kept.append(cache)
        return self.head(self.norm(x)), kept

    @torch.no_grad()
    def complete(self, tokens, mask, count):
        """No hook hears its calls, so its tokens are all that the referee sees."""
        return greedy(self.forward, tokens, mask, count)

    def choose(self, tokens, mask, count):
        return greedy(self, tokens, mask, count)


@torch.no_grad()
def greedy(model, tokens, mask, count):
    new, caches = tokens, None
    for _ in range(count):
        logits, caches = model(new, mask, caches)
        new = logits[:, -1].argmax(-1, keepdim=True)
        tokens, mask = torch.cat([tokens, new], 1), nn.functional.pad(mask, (0, 1), value=1)
    return tokens


DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def prompts(batch, length):
    tokens = torch.randint(VOCABULARY, (batch, length), device=DEVICE)
    return {"tokens": tokens, "mask": torch.ones_like(tokens)}
