"""Small rearrangements, from which converters build larger ones."""

from collections.abc import Sequence
from typing import Any

from tilewright.frontends.onnx.converter import OnnxNode
from tilewright.frontends.onnx.sizes import MAX_SYMBOLS, named
from tilewright.graph.model import Value
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops import joining, shapes
from tilewright.tensor import compute

_MAX_JOINED = 64


def reshaped(call: OnnxNode, x: Value, shape: Sequence[Size]) -> Value:
    return x if arith.same_shape(x.shape, shape) else call.apply(lambda t: shapes.reshape(t, shape), x, op="Reshape")


def transposed(call: OnnxNode, x: Value, order: Sequence[int]) -> Value:
    return call.apply(lambda t: shapes.transpose(t, order), x, op="Transpose")


def moved(call: OnnxNode, x: Value, axis: int, destination: int) -> Value:
    order = [dim for dim in range(x.ndim) if dim != axis]
    return x if axis == destination else transposed(call, x, [*order[:destination], axis, *order[destination:]])


def sliced(call: OnnxNode, x: Value, axis: int, start: Size, count: Size, step: int = 1) -> Value:
    return call.apply(lambda t: shapes.strided_slice(t, {axis: (start, step, count)}), x, op="Slice")


def picked(call: OnnxNode, x: Value, axis: int, position: Size) -> Value:
    """One slice, without its axis."""
    shape = shapes.replaced(x.shape, axis)
    return call.apply(lambda t: compute(shape, lambda *i: t[(*i[:axis], position, *i[axis:])], "pick"), x, op="Slice")


def joined(call: OnnxNode, parts: Sequence[Value], axis: int) -> Value:
    """Many parts are joined in groups, so that no kernel is large and most kernels are alike."""
    joining.check_shapes([part.shape for part in parts], axis, call.require)
    while True:
        symbols = frozenset().union(*(arith.index(part.shape[axis]).vars for part in parts))
        if len(parts) <= (MAX_SYMBOLS if len(symbols) > MAX_SYMBOLS else _MAX_JOINED):
            return _joined_at_once(call, parts, axis, MAX_SYMBOLS)
        count = MAX_SYMBOLS if len(symbols) > MAX_SYMBOLS else _MAX_JOINED // 2
        groups = [parts[at : at + count] for at in range(0, len(parts), count)]
        parts = [_joined_at_once(call, group, axis, 1) if len(group) > 1 else group[0] for group in groups]


def _joined_at_once(call: OnnxNode, parts: Sequence[Value], axis: int, symbols: int) -> Value:
    """A concatenation by one operator. Its length is named if it has more than so many `symbols`."""
    total = arith.as_size(arith.linear((part.shape[axis], 1) for part in parts))
    symbol = named(call, total, symbols)
    length = None if symbol is total else symbol
    return call.apply(lambda *tensors: joining.concatenate(tensors, axis, length), *parts, op="Concat")


def filled(call: OnnxNode, shape: Sequence[Size], fill: Any, dtype: str) -> Value:
    return call.apply(lambda: compute(shape, lambda *i: scalar.const(fill, dtype), "fill"), op="Fill")


def is_among(dim: int, axes: Sequence[Size]) -> Expr:
    return scalar.any_of(arith.index(axis).equal(dim) for axis in axes)


def for_axis(dim: Size, axes: Sequence[Size], items: Sequence[Size], default: Size) -> Size:
    """The item that goes with the axis `dim`. Like the helpers around it, it takes axes that only a run can tell."""
    for axis, item in zip(axes, items, strict=True):
        default = arith.as_size(scalar.select(arith.index(axis).equal(dim), item, default))
    return default


def place_without(dim: int, skipped: Sequence[Size]) -> Size:
    """Where `dim` is once the `skipped` axes are taken out, or -1 if it is one of them."""
    before = sum(scalar.select(arith.index(axis) < dim, 1, 0) for axis in skipped)
    return arith.as_size(scalar.select(is_among(dim, skipped), -1, dim - before))


def without_axes(call: OnnxNode, shape: Sequence[Size], axes: Sequence[Size]) -> list[Size]:
    places = [place_without(dim, axes) for dim in range(len(shape))]
    return [call.dimension(for_axis(dim, places, shape, 1)) for dim in range(len(shape) - len(axes))]
