import torch
from small_gpt import DEVICE, Gpt, prompts


def build():
    global optimizer
    model = Gpt().to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, fused=True)
    return model


def examples():
    return [prompts(2, 16)]


def step(model, tokens, mask):
    logits, _ = model(tokens, mask)
    losses = torch.nn.functional.cross_entropy(logits[:, :-1].mT, tokens[:, 1:], reduction="none")
    loss = (losses * mask[:, 1:]).mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach()
