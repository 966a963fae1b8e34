"""Random tensors and dropout.

Their seed is drawn from PyTorch's generator at each call, so they follow `torch.manual_seed`. The numbers are not
those that eager PyTorch would draw.
"""

from typing import Any

import torch

from tilewright.frontends.aten.converter import AtenNode, converts
from tilewright.graph.model import Value
from tilewright.ir import arith, dtypes, scalar
from tilewright.ops import random
from tilewright.tensor import compute
from tilewright.tensor import functions as f


def _drawn(call: AtenNode, distribution: Any) -> Value:
    key, shape, dtype = call.new_key(), call.shape, "float64" if call.dtype == "float64" else "float32"
    return call.apply(lambda: distribution(key, shape, dtype), op="Random")


@converts("rand", "rand_like", typed=True)
def _rand(call: AtenNode, *_: Any) -> Value:
    if call.stored_dtype not in dtypes.NARROW:
        return _drawn(call, random.uniform)
    steps = 2 / torch.finfo(call.examples[0].dtype).eps  # Rounding to the nearest could give one.
    return call.map(lambda x: f.floor(x * steps) / steps, _drawn(call, random.uniform))


@converts("uniform", typed=True)
def _uniform(call: AtenNode, _: Value, low: Any, high: Any) -> Value:
    low, high = call.cast(low, call.dtype), call.cast(high, call.dtype)
    return call.map(lambda x: low + x * (high - low), _rand(call))


@converts("randn", "randn_like", typed=True)
def _randn(call: AtenNode, *_: Any) -> Value:
    return _drawn(call, random.normal)


@converts("normal", "normal_functional")
def _normal(call: AtenNode, *given: Any) -> Value:
    mean, deviation = (call.cast(x, call.dtype) for x in (given[1:] if call.op.endswith("functional") else given[:2]))
    if isinstance(deviation, Value):
        call.require_all(call.map(lambda x: x >= 0, deviation), "a standard deviation is negative")
    return call.map(lambda x, middle, spread: middle + x * spread, _randn(call), mean, deviation)


@converts("randint", "randint_like.default", "randint_like.low_dtype", typed=True)
def _randint(call: AtenNode, *given: Any) -> Value:
    low, high = (call.cast(x, "int64") for x in [0, *(given[1:] if call.op.endswith("like") else given[:-1])][-2:])
    call.require(low < high, "there is no integer from {} up to {}", low, high)
    key, shape, span = call.new_key(), call.shape, (high - low).astype("uint64")
    return call.apply(
        lambda: compute(
            shape, lambda *i: low + (random.bits(key, arith.ravel(i, shape)) % span).astype("int64"), "draw"
        )
    )


@converts("bernoulli")
def _bernoulli(call: AtenNode, x: Value, chance: Any = None) -> Value:
    draws = _drawn(call, random.uniform)
    chance = call.cast(x if chance is None else chance, draws.dtype)
    call.require_all(call.map(lambda p: (p >= 0) & (p <= 1), chance), "a probability is not between 0 and 1")
    return call.map(lambda draw, p: draw < p, draws, chance)


@converts("native_dropout")
def _dropout(call: AtenNode, x: Value, rate: Any, trains: bool | None) -> list[Value]:
    if trains is False:
        return [x, call.filled(x.shape, True, dtypes.BOOL)]
    rate = call.cast(rate, x.dtype)
    kept = call.map(lambda draw: draw >= rate, _drawn(call, random.uniform))
    scale = scalar.select(rate < 1, 1 / (1 - rate), 0)
    return [call.map(lambda value, stays: value * scalar.select(stays, scale, 0), x, kept), kept]
