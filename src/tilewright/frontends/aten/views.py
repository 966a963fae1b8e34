"""Operators that only move elements."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from tilewright.frontends.aten.converter import AtenNode, axis_of, converts
from tilewright.frontends.aten.tensors import inverse, memory_order
from tilewright.graph.model import Value
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops import broadcast, indexing, joining, shapes
from tilewright.tensor import Tensor, compute

_MAX_JOINED = 32  # In one kernel.


@converts("view.default", "reshape.default", "view_copy.default", "_unsafe_view", "squeeze", "unsqueeze", typed=True)
def _reshape(call: AtenNode, x: Value, *_: Any) -> Value:
    return call.reshaped(x, call.shape)


@converts("view.dtype", typed=True, unless=lambda x, dtype: x.dtype.itemsize != dtype.itemsize and "between widths")
def _reinterpret(call: AtenNode, x: Value, _: Any) -> Value:
    source, dtype = ("uint8" if each == dtypes.BOOL else each for each in (x.dtype, call.stored_dtype))
    return call.map(scalar.reinterpret, call.cast(x, source), dtype)


@converts(
    "clone", "alias", "detach", "lift_fresh", "lift_fresh_copy", "_to_copy", "prims.convert_element_type", typed=True
)
def _same(call: AtenNode, x: Value, *_: Any) -> Value:
    return x


@converts("permute", "permute_copy", typed=True)
def _permute(call: AtenNode, x: Value, order: Sequence[int]) -> Value:
    return call.transposed(x, [axis_of(dim, x) for dim in order])


def expanded(call: AtenNode, x: Value, shape: Sequence[Size]) -> Value:
    if arith.same(x.size, arith.product(shape)):
        return call.reshaped(x, shape)
    return call.apply(lambda t: broadcast.expand(t, shape), x, op="Expand")


@converts("expand", typed=True)
def _expand(call: AtenNode, x: Value, *_: Any) -> Value:
    return expanded(call, x, call.shape)


@converts("copy", typed=True)
def _copy(call: AtenNode, x: Value, source: Value, *_: Any) -> Value:
    return expanded(call, call.cast(source, x.dtype), x.shape)


@converts("repeat", typed=True)
def _repeat(call: AtenNode, x: Value, repeats: Sequence[Size]) -> Value:
    x = call.reshaped(x, [*[1] * (len(repeats) - x.ndim), *x.shape])
    return call.apply(lambda t: shapes.tile(t, [call.dimension(count) for count in repeats]), x)


@converts("flip", "prims.rev", typed=True)
def _flip(call: AtenNode, x: Value, dims: Sequence[int]) -> Value:
    cuts: Any = {dim % x.ndim: (x.shape[dim] - 1, -1, x.shape[dim]) for dim in dims if x.ndim}
    return call.apply(lambda t: shapes.strided_slice(t, cuts), x)


def _from_front(position: Size, size: Size) -> Expr:
    return scalar.select(arith.index(position) < 0, position + size, position)


def _start(position: Size | None, size: Size) -> Size:
    """Where a slice begins, if it is not empty."""
    return arith.as_size(arith.maximum(_from_front(0 if position is None else position, size), 0))


def _cut(call: AtenNode, x: Value, axis: int, start: Size, count: Size, step: Size = 1) -> Value:
    fits = (arith.index(count) < 1) | (arith.index(start + (count - 1) * step) < x.shape[axis])
    call.require(fits, "{} elements from {} on do not fit in a dimension of {}", count, start, x.shape[axis])
    return call.sliced(x, axis, start, count, step)


@converts("slice", "slice_copy", typed=True)
def _slice(call: AtenNode, x: Value, dim: int, start: Size | None, end: Size | None, step: Size) -> Value:
    size, first = x.shape[dim], _start(start, x.shape[dim])
    if call.symbols.knows(call.examples[0].shape[dim]):
        return _cut(call, x, axis_of(dim, x), first, call.shape[dim], step)
    stop = size if end is None else arith.minimum(_from_front(end, size), size)
    count = call.dimension(arith.maximum(arith.ceildiv(stop - first, step), 0))
    return call.sliced(x, axis_of(dim, x), first, count, step)


@converts("slice_scatter", typed=True)
def _slice_scatter(call: AtenNode, x: Value, part: Value, dim: int, start: Size | None, _: Any, step: Size) -> Value:
    axis, first, part = axis_of(dim, x), _start(start, x.shape[dim]), call.cast(part, x.dtype)
    part = expanded(call, part, shapes.replaced(x.shape, axis, part.shape[axis]))
    return call.apply(lambda whole, new: shapes.overwrite_slice(whole, new, axis, first, step), x, part)


def _position(call: AtenNode, index: Size, size: Size) -> Size:
    at = _from_front(index, size)
    call.require((at >= 0) & (at < size), "an index is out of range: {} in a dimension of {}", index, size)
    return arith.as_size(at)


@converts("select", "select_copy", typed=True)
def _select(call: AtenNode, x: Value, dim: int, index: Size) -> Value:
    return call.sliced(x, axis_of(dim, x), _position(call, index, x.shape[dim]), 1)


@converts("select_scatter", typed=True)
def _select_scatter(call: AtenNode, x: Value, part: Value, dim: int, index: Size) -> Value:
    part = call.reshaped(part, shapes.replaced(x.shape, axis_of(dim, x), 1))
    return _slice_scatter(call, x, part, dim, _position(call, index, x.shape[dim]), None, 1)


@converts("split_with_sizes", typed=True)
def _split(call: AtenNode, x: Value, sizes: Sequence[Size], dim: int) -> list[Value]:
    cuts = zip(itertools.accumulate([0, *sizes]), map(call.dimension, sizes), strict=False)
    return [_cut(call, x, axis_of(dim, x), *cut) for cut in cuts]


def joined(call: AtenNode, parts: Sequence[Value], axis: int) -> Value:
    """Many parts are joined in groups, so that no kernel is large."""
    if len(parts) > _MAX_JOINED:
        groups = [joined(call, parts[at : at + _MAX_JOINED], axis) for at in range(0, len(parts), _MAX_JOINED)]
        return joined(call, groups, axis)
    return parts[0] if len(parts) == 1 else call.apply(lambda *t: joining.concatenate(t, axis), *parts, op="Concat")


@converts("cat", typed=True)
def _cat(call: AtenNode, parts: Sequence[Value], dim: int) -> Value:
    parts = [call.cast(part, call.stored_dtype) for part in parts if not arith.same(part.size, 0)]
    return joined(call, parts, axis_of(dim, parts[0]))


_PADDING_MODES = {"constant_pad_nd": "constant"} | {
    f"{name}_pad{rank}d": mode
    for name, mode in (("reflection", "reflect"), ("replication", "edge"))
    for rank in (1, 2, 3)
}


@converts("constant_pad_nd", typed=True)
def _pad(call: AtenNode, x: Value, pads: Sequence[Size], fill: Any = 0) -> Value:
    before, after = ([*[0] * (x.ndim - len(pads) // 2), *reversed(pads[side::2])] for side in (0, 1))
    return call.apply(lambda t: shapes.pad(t, before, after, _PADDING_MODES[call.op], call.cast(fill, x.dtype)), x)


@converts(*list(_PADDING_MODES)[1:], typed=True)
def _pad_from_edges(call: AtenNode, x: Value, pads: Sequence[Size]) -> Value:
    """Unlike ONNX, PyTorch pads first and crops afterwards."""
    result, shape = _pad(call, x, [arith.as_size(arith.maximum(amount, 0)) for amount in pads]), call.shape
    for axis, before in zip(range(x.ndim - 1, -1, -1), pads[::2], strict=False):
        result = call.sliced(result, axis, arith.as_size(arith.maximum(-before, 0)), shape[axis])
    return result


@converts("unfold", typed=True)
def _unfold(call: AtenNode, x: Value, dim: int, _: Size, step: Size) -> Value:
    axis, shape = axis_of(dim, x), call.shape

    def windows(t: Tensor) -> Tensor:
        return compute(shape, lambda *i: t[shapes.replaced(i[:-1], axis, i[axis] * step + i[-1])], "unfold")

    return call.apply(windows, x) if x.ndim else x


@converts("diagonal", typed=True)
def _diagonal(call: AtenNode, x: Value, offset: int, row: int, column: int) -> Value:
    starts, shape = {axis_of(row, x): max(-offset, 0), axis_of(column, x): max(offset, 0)}, call.shape

    def element(t: Tensor, *i: Expr) -> Expr:
        others = iter(i)
        return t[[i[-1] + starts[dim] if dim in starts else next(others) for dim in range(t.ndim)]]

    return call.apply(lambda t: compute(shape, lambda *i: element(t, *i), "diagonal"), x)


@converts("diagonal_scatter", typed=True)
def _diagonal_scatter(call: AtenNode, x: Value, part: Value, offset: int, row: int, column: int) -> Value:
    axes = axis_of(row, x), axis_of(column, x)

    def element(whole: Tensor, new: Tensor, *i: Expr) -> Expr:
        along, others = i[axes[offset < 0]], [at for dim, at in enumerate(i) if dim not in axes]
        return scalar.select((i[axes[0]] + offset).equal(i[axes[1]]), new[(*others, along)], whole[i])

    part = call.cast(part, x.dtype)
    return call.apply(lambda *t: compute(x.shape, lambda *i: element(*t, *i), "diagonal"), x, part)


def _leaves_tensor(x: Any, sizes: Sequence[Any], strides: Sequence[Any], offset: Any) -> str | None:
    """Why a strided window may reach memory that is not among the elements of the traced tensor `x`."""
    numbers = [*x.shape, *x.stride(), x.storage_offset(), *sizes, *strides, offset or 0]
    if not all(isinstance(number, int) for number in numbers):
        return "with symbolic sizes"
    order = memory_order(x)
    dense = [math.prod(x.shape[later] for later in order[at + 1 :]) for at in range(x.ndim)]
    first = 0 if offset is None else offset - x.storage_offset()
    last = first + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    has_gaps = any(x.shape[dim] > 1 and x.stride(dim) != stride for dim, stride in zip(order, dense, strict=True))
    return "beyond the elements of a dense tensor" if has_gaps or first < 0 or last >= x.numel() else None


def _strided_places(call: AtenNode, strides: Sequence[int], offset: int | None) -> Any:
    """The function from a position in a strided window to that in the flattened memory of the first argument."""
    first = 0 if offset is None else offset - call.traced_arguments[0].storage_offset()
    return lambda *i: arith.linear(zip(i, strides, strict=True), first)


def _in_memory_order(call: AtenNode, x: Value) -> Value:
    return call.reshaped(call.transposed(x, memory_order(call.traced_arguments[0])), [x.size])


@converts("as_strided", "as_strided_copy", typed=True, unless=_leaves_tensor)
def _as_strided(call: AtenNode, x: Value, sizes: Sequence[int], strides: Sequence[int], offset: int | None) -> Value:
    place = _strided_places(call, strides, offset)
    return call.apply(lambda t: compute(sizes, lambda *i: t[place(*i)], "strided"), _in_memory_order(call, x))


@converts("as_strided_scatter", typed=True, unless=lambda x, _, *window: _leaves_tensor(x, *window))
def _as_strided_scatter(call: AtenNode, x: Value, part: Value, sizes: Sequence[int], *window: Any) -> Value:
    place, order = _strided_places(call, *window), memory_order(call.traced_arguments[0])
    places = call.apply(lambda: compute([*sizes, 1], lambda *i: place(*i[:-1]).astype("int64"), "places"))
    operands = _in_memory_order(call, x), places, call.cast(part, x.dtype)
    flat = call.apply(lambda *t: indexing.scatter_nd(*t, lambda _, new: new), *operands)  # type: ignore[call-arg]
    return call.transposed(call.reshaped(flat, [x.shape[dim] for dim in order]), inverse(order))
