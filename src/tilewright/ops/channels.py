"""Statistics of each channel of (batch, channels, ...).

Each sample is reduced first. That keeps its elements in cache, gives every thread a share, and rounds less.
"""

from collections.abc import Callable
from typing import Any

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr
from tilewright.tensor import Tensor, compute
from tilewright.tensor import reductions as reduce


def _sample_sums(x: Tensor, term: Callable[..., Expr]) -> Tensor:
    pixels = [reduce.reduce_axis((0, size), f"pixel{dim}") for dim, size in enumerate(x.shape[2:])]
    return compute(x.shape[:2], lambda n, c: reduce.sum(term(n, c, *pixels), pixels), "sample_sums")


def _over_samples(x: Tensor, term: Callable[[Expr, Expr], Expr], divisor: Any = 1) -> Tensor:
    n = reduce.reduce_axis((0, x.shape[0]), "sample")
    return compute([x.shape[1]], lambda c: reduce.sum(term(n, c), n) / scalar.cast(divisor, x.dtype), "channel_sums")


def sums(x: Tensor, term: Callable[..., Expr] | None = None) -> Tensor:
    """The sum of `x`, or of `term` at each of its positions."""
    return _over_samples(x, _sample_sums(x, term or x))


def moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance: that within the samples, about their own means, plus that between them."""
    area = scalar.cast(arith.product(x.shape[2:]), x.dtype)
    totals = _sample_sums(x, x)
    own = compute(x.shape[:2], lambda n, c: totals[n, c] / area, "sample_means")
    within = _sample_sums(x, lambda n, c, *pixel: (x[(n, c, *pixel)] - own[n, c]) ** 2)
    mean = _over_samples(x, own, x.shape[0])
    return mean, _over_samples(x, lambda n, c: within[n, c] / area + (own[n, c] - mean[c]) ** 2, x.shape[0])
