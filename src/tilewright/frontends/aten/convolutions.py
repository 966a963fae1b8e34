"""Convolutions."""

import functools
import operator
from typing import Any

from tilewright.frontends.aten.converter import AtenNode, converts
from tilewright.graph.model import DIRECT, Recipe, Value
from tilewright.ops import convolution, taps, winograd
from tilewright.ops.windows import slide


@converts("convolution", unless=lambda *given: given[6] and "when transposed")
def _convolution(call: AtenNode, x: Value, weights: Value, bias: Value | None, *geometry: Any) -> Value:
    *lists, _, _, groups = geometry
    strides, pads, dilations = (list(each) * (x.ndim - 2) for each in lists)
    axes = zip(x.shape[2:], weights.shape[2:], strides, dilations, zip(pads, pads, strict=True), strict=False)
    with call.builder.checking(call.node.name):
        windows = [slide(*axis) for axis in axes]  # type: ignore[arg-type]
    algorithms: dict[str, Recipe] = {DIRECT: functools.partial(convolution.convolve, windows=windows, groups=groups)}
    if weights.is_constant:
        for name, tile in winograd.variants(weights.shape, windows, groups).items():
            algorithms[name] = functools.partial(winograd.convolve, windows=windows, tile=tile)
        if taps.applies(weights.shape, windows, groups):
            algorithms["taps"] = functools.partial(taps.convolve, windows=windows)
    result = call.apply(algorithms, x, weights, op="Conv", spatial=True, weight_axis=0)
    return result if bias is None else call.map(operator.add, result, call.per_channel(bias, result), op="Add")
