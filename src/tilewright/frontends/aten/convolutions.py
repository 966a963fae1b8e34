"""Convolutions, transposed or not, and their gradients."""

import dataclasses
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from tilewright.frontends.aten.converter import AtenNode, converts
from tilewright.frontends.aten.tensors import DTYPES
from tilewright.graph.model import Value
from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Size
from tilewright.ops import channels, convolution, convolution_gradients
from tilewright.ops.windows import Window, slide

_MOST_PHASES = 4  # Each is a stage, and takes time to compile.


def windows_of(call: AtenNode, sizes: Sequence[Size], *geometry: Sequence[Any], ceil: bool = False) -> list[Window]:
    """`geometry` lists the kernel sizes, strides, pads and dilations. A single number serves every axis."""
    axes = zip(sizes, *(list(each) * len(sizes) for each in geometry), strict=False)
    with call.builder.checking(call.node.name):
        return [slide(size, kernel, stride, gap, (pad, pad), ceil=ceil) for size, kernel, stride, pad, gap in axes]


def symbolic_window(*geometry: Any) -> str | bool:
    numbers = [number for each in geometry for number in (each if isinstance(each, Sequence) else [each])]
    return not all(isinstance(number, int) for number in numbers) and "with a window of a symbolic size"


def _traits(call: AtenNode, weight_axis: int | None) -> dict[str, Any]:
    """16-bit weights absorb no batch norm, since they would no longer fit their type."""
    dtype = DTYPES[call.traced_arguments[0].dtype]
    return {"spatial": True} | ({"declared_type": dtype} if dtype in dtypes.HALVES else {"weight_axis": weight_axis})


def _convolved(call: AtenNode, x: Value, weights: Value, windows: Sequence[Window], groups: int) -> Value:
    algorithms = convolution.algorithms(weights.shape if weights.is_weight else None, windows, groups)
    return call.apply(algorithms, x, weights, op="Conv", **_traits(call, 0))


def _transposed(call: AtenNode, x: Value, weights: Value, windows: Sequence[Window], groups: int) -> Value:
    recipe = convolution.transposed_algorithms(windows, groups)
    return call.apply(recipe, x, weights, op="ConvTranspose", **_traits(call, 1 if groups == 1 else None))


def _between(call: AtenNode, sizes: Sequence[Size], counts: Sequence[Size], *geometry: Sequence[Any]) -> list[Window]:
    """The windows that slide over `sizes` to `counts`. Output padding may leave room for more places than that."""
    windows = windows_of(call, sizes, *geometry)
    return [dataclasses.replace(window, count=count) for window, count in zip(windows, counts, strict=True)]


@converts("convolution", unless=lambda x, weights, _, *geometry: symbolic_window(weights.shape[2:], *geometry))
def _convolution(call: AtenNode, x: Value, weights: Value, bias: Value | None, *options: Any) -> Value:
    *geometry, is_transposed, _, groups = options
    if is_transposed:
        windows = _between(call, call.shape[2:], x.shape[2:], weights.shape[2:], *geometry)
        result = _transposed(call, x, weights, windows, groups)
    else:
        result = _convolved(call, x, weights, windows_of(call, x.shape[2:], weights.shape[2:], *geometry), groups)
    return result if bias is None else call.map(operator.add, result, call.per_channel(bias, result), op="Add")


def _input_gradient(call: AtenNode, grad: Value, weights: Value, windows: Sequence[Window], groups: int) -> Value:
    phases = math.prod(w.stride for w in windows)
    if phases == 1 and all(arith.index(w.before).hi < w.span for w in windows):
        pads = [w.span - 1 - w.before for w in windows]
        back = [
            Window(w.count, w.kernel, 1, w.dilation, pad, pad, w.size) for w, pad in zip(windows, pads, strict=True)
        ]
        mirrored = call.apply(lambda t: convolution_gradients.mirrored(t, groups), weights, op="Mirror")
        return _convolved(call, grad, mirrored, back, groups)
    if phases > _MOST_PHASES or any(w.dilation > 1 for w in windows):
        return _transposed(call, grad, weights, windows, groups)
    recipe = functools.partial(convolution_gradients.input_gradient_by_phases, windows=windows, groups=groups)
    return call.apply(recipe, grad, weights, op="ConvInputGradient", spatial=True)


@converts("convolution_backward", unless=lambda _, x, weights, __, *rest: symbolic_window(weights.shape[2:], *rest))
def _convolution_backward(call: AtenNode, grad: Value, x: Value, weights: Value, *options: Any) -> list[Value]:
    """A transposed convolution is the gradient of a plain one, so its own are those with the roles swapped."""
    _, *geometry, is_transposed, _, groups, _ = options
    wide, narrow = (grad, x) if is_transposed else (x, grad)
    windows = _between(call, wide.shape[2:], narrow.shape[2:], weights.shape[2:], *geometry)
    recipe = functools.partial(convolution_gradients.weight_gradient, windows=windows, groups=groups)
    return [
        (_convolved if is_transposed else _input_gradient)(call, grad, weights, windows, groups),
        call.apply(recipe, wide, narrow, op="ConvWeightGradient"),
        call.apply(channels.sums, grad, op="Sum"),
    ]
