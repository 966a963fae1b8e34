"""Random tensors, from a counter-based generator.

An element is a function of a key and of its row-major position, so threads, layouts and fusion cannot change it.
The generator is SplitMix64 (Steele, Lea and Flood, 2014) with the key as its seed.
"""

import math
import operator
from collections.abc import Sequence

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops import indexing
from tilewright.ops.requirements import require
from tilewright.tensor import Tensor, compute
from tilewright.tensor import functions as f
from tilewright.tensor import reductions as reduce

_SIGNIFICANT_BITS = {"float32": 24, "float64": 53}


def _word(value: int) -> Expr:
    return scalar.const(value, "uint64")


def bits(key: Size, counter: Size) -> Expr:
    """The 64 bits at position `counter` of the stream of `key`. They can be the key of another stream."""
    z = scalar.cast(key, "uint64") + (scalar.cast(counter, "uint64") + _word(1)) * _word(0x9E3779B97F4A7C15)
    z = (z ^ (z >> _word(30))) * _word(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> _word(27))) * _word(0x94D049BB133111EB)
    return z ^ (z >> _word(31))


def _fraction(word: Expr, dtype: str) -> Expr:
    """A number in [0, 1), from the highest bits of `word`."""
    count = _SIGNIFICANT_BITS[dtype]
    return (word >> _word(64 - count)).astype("int32" if count < 32 else "int64").astype(dtype) * 2.0**-count


def uniform(key: Expr, shape: Sequence[Size], dtype: str) -> Tensor:
    """In [0, 1)."""
    return compute(shape, lambda *i: _fraction(bits(key, arith.ravel(i, shape)), dtype), "uniform")


def normal(key: Expr, shape: Sequence[Size], dtype: str) -> Tensor:
    """Of mean 0 and variance 1, by the Box-Muller transform."""

    def element(*i: Expr) -> Expr:
        word = bits(key, arith.ravel(i, shape))
        other = word << _word(32) if dtype == "float32" else bits(word, 0)
        radius = f.sqrt(-2 * f.log(1 - _fraction(word, dtype)))
        return radius * f.cos(2 * math.pi * _fraction(other, dtype))

    return compute(shape, element, "normal")


def running_weights(logits: Tensor) -> Tensor:
    """Along each row of (batch, classes), the running total of the unnormalised probabilities."""
    require(logits.ndim == 2, "its input must be (batch, classes), not {}", logits.shape)
    batch, classes = logits.shape
    require(classes > 0, "it needs at least one class, but its input is {}", logits.shape)
    c = reduce.reduce_axis((0, classes), "c")
    peak = compute([batch], lambda b: reduce.max(logits[b, c], [c]), "peak")

    def weight(b: Expr, c: Expr) -> Expr:
        gap = logits[b, c].astype("float64") - peak[b].astype("float64")
        return scalar.select(logits[b, c].equal(peak[b]), 1, f.exp(gap))  # The peak may be infinite.

    return indexing.cumulate(compute(logits.shape, weight, "weights"), 1, operator.add, 0, False, False)


def categories(totals: Tensor, draws: Tensor) -> Tensor:
    """For each of the uniform `draws` (batch, samples), the class into whose share of `running_weights` it falls."""
    last = totals.shape[1] - 1
    c = reduce.reduce_axis((0, last), "c")
    return compute(
        draws.shape,
        lambda b, s: reduce.sum((totals[b, c] <= draws[b, s] * totals[b, last]).astype("int32"), [c]),
        "categories",
    )
