"""Chooses the next token from its logits."""

import numbers

import numpy as np

from tilewright.errors import UsageError


class Sampler:
    """The likeliest at `temperature` zero. Otherwise a draw among the `top_k`, then those that make up `top_p`."""

    def __init__(self, temperature: float, top_k: int | None, top_p: float | None, seed: int | None) -> None:
        if not temperature >= 0:
            raise UsageError(f"temperature cannot be negative, and is {temperature!r}")
        if top_k is not None and not (isinstance(top_k, numbers.Integral) and top_k >= 1):
            raise UsageError(f"top_k must be a whole number from 1, not {top_k!r}")
        if top_p is not None and not 0 < top_p <= 1:
            raise UsageError(f"top_p must be above 0 and at most 1, not {top_p!r}")
        if seed is not None and not (isinstance(seed, numbers.Integral) and seed >= 0):
            raise UsageError(f"seed must be a whole number from 0, not {seed!r}")
        self._temperature, self._top_k, self._top_p = temperature, top_k, top_p
        self._random = np.random.default_rng(seed)

    def __call__(self, logits: np.ndarray) -> int:
        if not self._temperature:
            return int(logits.argmax())
        count = min(self._top_k or len(logits), len(logits))
        tokens = np.argpartition(logits, -count)[-count:]
        if self._top_p is not None:
            tokens = tokens[np.argsort(-logits[tokens])]
        totals = np.cumsum(np.exp((logits[tokens].astype(np.float64) - float(logits.max())) / self._temperature))
        last = min(int(np.searchsorted(totals, (self._top_p or 1) * totals[-1])), count - 1)
        return int(tokens[np.searchsorted(totals[:last], self._random.random() * totals[last], "right")])
