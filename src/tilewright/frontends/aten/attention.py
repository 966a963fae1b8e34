"""Scaled dot-product attention and its gradient. Tensors are (batch, heads, position, feature)."""

import math
import operator
from typing import Any

from tilewright.frontends.aten.converter import AtenNode, converts
from tilewright.frontends.aten.matrices import product
from tilewright.frontends.aten.reductions import summed
from tilewright.graph.model import Value
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr
from tilewright.ops import reductions, shapes
from tilewright.tensor import Tensor, compute
from tilewright.tensor import functions as f


def _for_every_head(call: AtenNode, x: Value, query: Value) -> Value:
    """Keys or values, which groups of the query's heads may share."""
    heads = query.shape[1]
    if arith.same(x.shape[1], heads):
        return x
    return call.apply(lambda t: shapes.repeated(t, 1, heads // t.shape[1], heads), x, op="Expand")


def _factor(call: AtenNode, query: Value, scale: Any) -> Expr:
    return call.cast(f.rsqrt(scalar.cast(query.shape[3], "float64")) if scale is None else scale, query.dtype)


def _without_future(x: Tensor) -> Tensor:
    return compute(x.shape, lambda *i: scalar.select(i[3] <= i[2], x[i], -math.inf), "causal")


def _scores(call: AtenNode, query: Value, key: Value, causal: bool, mask: Value | None, scale: Any) -> Value:
    scores = product(call, query, call.swapped(_for_every_head(call, key, query)))
    scores = call.map(operator.mul, scores, _factor(call, query, scale), op="Scale")
    scores = scores if mask is None else call.map(operator.add, scores, mask, op="Add")
    return call.apply(_without_future, scores, op="Where") if causal else scores


def _weights(call: AtenNode, scores: Value, offsets: Value) -> Value:
    return call.map(
        lambda x, offset: f.exp(x - offset), scores, call.reshaped(offsets, [*scores.shape[:3], 1]), op="Exp"
    )


@converts("_scaled_dot_product_flash_attention_for_cpu", unless=lambda *given: given[3] != 0 and "with dropout")
def _attention(call: AtenNode, query: Value, key: Value, value: Value, _: float, *options: Any) -> list[Value]:
    """The second result is the logarithm of each row's sum of exponentials, from which the gradient starts."""
    scores = _scores(call, query, key, *options)
    offsets = call.apply(lambda t: reductions.softmax_offset(t, [3]), scores, op="LogSumExp")
    if call.is_used(1):
        weights = _weights(call, scores, offsets)
    else:
        softmax = reductions.softmax if options[1] is None else reductions.masked_softmax
        weights = call.apply(lambda t: softmax(t, [3]), scores, op="Softmax")
    return [product(call, weights, _for_every_head(call, value, query)), offsets]


@converts(
    "_scaled_dot_product_flash_attention_for_cpu_backward", unless=lambda *given: given[6] != 0 and "with dropout"
)
def _attention_backward(
    call: AtenNode, grad: Value, query: Value, key: Value, value: Value, result: Value, offsets: Value, *options: Any
) -> list[Value]:
    _, causal, mask, scale = options
    weights, factor = (
        _weights(call, _scores(call, query, key, causal, mask, scale), offsets),
        _factor(call, query, scale),
    )
    expected = summed(call, call.map(operator.mul, grad, result, op="Mul"), [3])
    of_weights = product(call, grad, call.swapped(_for_every_head(call, value, query)))
    of_scores = call.map(
        lambda g, p, mean: p * (g - mean) * factor, of_weights, weights, expected, op="SoftmaxGradient"
    )

    def by_shared_head(x: Value) -> Value:
        """The queries of a group of heads as one run, over which a product then sums."""
        return call.reshaped(x, [x.shape[0], key.shape[1], x.shape[1] // key.shape[1] * x.shape[2], x.shape[3]])

    return [
        product(call, of_scores, _for_every_head(call, key, query)),
        product(call, call.swapped(by_shared_head(of_scores)), by_shared_head(query)),
        product(call, call.swapped(by_shared_head(weights)), by_shared_head(grad)),
    ]
