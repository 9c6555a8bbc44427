"""Leads the reference along the tokens that a candidate chose, wherever rounding explains them.

Two right versions part ways at the first tie, and nothing after that could be compared.
"""

from __future__ import annotations

import math
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from autocuda.operators.runtime.nesting import Tensor, is_float, is_tensor

_RIVALS = 8
_SPREADS = 12  # four times the reference's error, at three deviations


@dataclass
class Choice:
    """One argmax or one draw, for each row. Its tensors are on the host."""

    chosen: Tensor
    is_inside: bool  # one of the model's methods, and not the step's own code
    rivals: Tensor  # the likeliest few, and
    scores: Tensor  # their scores
    regret: Tensor  # how far the chosen one's score is below the best


@dataclass
class Lead:
    """What a candidate chose."""

    outside: Sequence[Tensor] = ()  # in the step's own code, in order
    returned: list[list[Tensor]] = field(default_factory=list)  # the integers from each call


class Choices(TorchFunctionMode):  # type: ignore[misc]
    """It records each choice. It takes a lead's within `tie`, or else repeats those `followed`."""

    def __init__(
        self,
        lead: Lead | None = None,
        tie: float = 0,
        followed: Sequence[Choice] | None = None,
        jitter: float = 0,
    ) -> None:
        """With `jitter`, scores that are so close may change places in a `topk`."""
        super().__init__()
        self._jitter, self.has_routed = jitter, False
        self.made: list[Choice] = []
        self._lead, self._tie, self._followed = lead or Lead(), tie, followed
        self._outside, self._calls = iter(self._lead.outside), iter(self._lead.returned)
        self._returned: list[Tensor] | None = None
        self._column = 0

    @contextmanager
    def inside(self, prompts: Sequence[Tensor] = (), start: int = 0) -> Iterator[None]:
        """New tokens come after the prompt, or after `start` tokens if the prompt is left out."""
        self._returned, self._column = next(self._calls, []), start
        for tokens in (each for each in self._returned[:1] if each.dim() == 2):
            for prompt in (each.cpu() for each in prompts if each.dim() == 2):
                if torch.equal(tokens[:, : prompt.shape[1]], prompt.to(tokens.dtype)):
                    self._column = prompt.shape[1]
        try:
            yield
        finally:
            self._returned = None

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "topk" and args and is_float(args[0]):
            return self._route(func, args, kwargs)
        if name not in ("argmax", "max", "multinomial") or not args or not is_float(args[0]):
            return func(*args, **kwargs)
        scores, second = args[0].detach(), args[1] if len(args) > 1 else None
        if name == "multinomial":
            if kwargs.get("num_samples", second) != 1:
                return func(*args, **kwargs)
            # This is how PyTorch draws one sample, and it uses the same random numbers.
            kind = torch.float32 if scores.dtype == torch.float64 else scores.dtype
            race = torch.empty_like(scores, dtype=kind)
            race.exponential_(generator=kwargs.get("generator"))
            scores = scores.double().log() - race.double().log()
            return self._choose(scores, scores.argmax(-1, keepdim=True))
        own, along = func(*args, **kwargs), kwargs.get("dim", kwargs.get("axis", second))
        is_whole = (
            along is None and name == "argmax" and scores.numel() == scores.shape[-1:].numel()
        )
        if not scores.dim() or not (
            is_whole or (not is_tensor(along) and along in (-1, scores.dim() - 1))
        ):
            return own
        if name == "argmax":
            return self._choose(scores, own)
        if self._returned is not None:  # as in a softmax
            return own
        return type(own)((own[0], self._choose(scores, own[1])))

    def _route(self, func: Any, args: Any, kwargs: Any) -> Any:
        self.has_routed, scores = True, args[0]
        if not self._jitter:
            return func(*args, **kwargs)
        draws = torch.Generator(scores.device).manual_seed(secrets.randbits(62))
        off = torch.rand(scores.shape, generator=draws, device=scores.device) * self._jitter
        own = func(scores.detach().float() * (1 + off), *args[1:], **kwargs)
        along = args[2] if len(args) > 2 else kwargs.get("dim", -1)
        return type(own)((scores.gather(along, own[1]), own[1]))

    def _choose(self, scores: Tensor, own: Tensor) -> Tensor:
        rows, chosen, number = scores.reshape(own.numel(), -1), own.reshape(-1, 1), len(self.made)
        best, rivals = rows.topk(min(_RIVALS, rows.shape[1]))
        if self._followed is not None:
            earlier = self._followed[number : number + 1]
            for each in (each for each in earlier if each.rivals.shape == rivals.shape):
                chosen, rivals = each.chosen.to(own.device), each.rivals.to(own.device)
        elif (wanted := self._wanted(own, rows.shape[1])) is not None:
            wanted = wanted.to(own).reshape(-1, 1).clamp(0, rows.shape[1] - 1)
            chosen = wanted.where(best[:, :1] - rows.gather(1, wanted) <= self._tie, chosen)
        regret = (best[:, :1] - rows.gather(1, chosen)).double()
        parts = rivals, rows.gather(1, rivals).double(), regret
        self.made.append(
            Choice(chosen.cpu(), self._returned is not None, *(e.cpu() for e in parts))
        )
        return chosen.reshape(own.shape)

    def _wanted(self, own: Tensor, options: int) -> Tensor | None:
        if self._returned is None:
            wanted = next(self._outside, None)
            return wanted if wanted is not None and wanted.numel() == own.numel() else None
        for tokens in (each for each in self._returned if each.numel() and each.max() < options):
            if tokens.dim() == 2 and len(tokens) == own.numel() and self._column < tokens.shape[1]:
                self._column += 1
                return tokens[:, self._column - 1]
            if tokens.numel() == own.numel():
                return tokens
        return None


def widest_tie(own: Sequence[Choice], precise: Sequence[Choice], epsilon: float) -> float:
    """From how far the gaps between the reference's scores are from a precise run's."""
    gaps, sizes = [], [0.0]
    for one, other in zip(own, precise, strict=False):
        if one.scores.shape == other.scores.shape:
            off = one.scores - other.scores
            apart = (off - off[:, :1])[:, 1:].flatten()
            gaps.append(apart[apart.isfinite()])
            sizes.append(float(one.scores[:, 0].nan_to_num(0, 0, 0).abs().max()))
    every = torch.cat(gaps or [torch.zeros(0)])
    spread = float(every.norm()) / math.sqrt(2 * len(every) or 1)
    return _SPREADS * spread + max(epsilon, 2**-19) * max(sizes)


def is_biased(made: Sequence[Choice], tie: float) -> bool:
    """Each choice may be within a tie, while far too many of them go the worse way."""
    if not made:
        return False
    regrets = torch.cat([each.regret.flatten() for each in made]).nan_to_num(0, 0, 0)
    return float(regrets.mean()) > tie / _SPREADS * (1 + _SPREADS / math.sqrt(len(regrets)))
