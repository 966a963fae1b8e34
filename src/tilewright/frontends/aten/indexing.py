"""Gathers and scatters. As in PyTorch, a negative index counts from the end only in `x[...]` and its kin."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from tilewright.frontends.aten.converter import AtenNode, axis_of, converts
from tilewright.frontends.aten.elementwise import scaled
from tilewright.frontends.aten.reductions import at_least_vector, summed
from tilewright.frontends.aten.tensors import inverse
from tilewright.frontends.aten.views import expanded, joined
from tilewright.graph.model import Value
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr
from tilewright.ops import indexing
from tilewright.ops.broadcast import broadcast_shape
from tilewright.ops.shapes import replaced
from tilewright.tensor import functions as f

_MASKS = ("bool", "uint8")
_COMBINERS: dict[str | None, indexing.Combiner] = {
    None: lambda _, new: new, "amax": f.maximum, "amin": f.minimum,
    **dict.fromkeys(("add", "sum", "mean"), operator.add), **dict.fromkeys(("multiply", "prod"), operator.mul),
}  # fmt: skip


@converts("embedding", typed=True)
def _embedding(call: AtenNode, table: Value, indices: Value, *_: Any) -> Value:
    return call.apply(functools.partial(indexing.gather, axis=0, wraps=False), table, indices, op="Gather")


@converts("index_select", typed=True)
def _index_select(call: AtenNode, x: Value, dim: int, indices: Value) -> Value:
    recipe = functools.partial(indexing.gather, axis=axis_of(dim, x), wraps=False)
    return call.apply(recipe, at_least_vector(call, x), at_least_vector(call, indices), op="Gather")


@converts("gather", typed=True)
def _gather(call: AtenNode, x: Value, dim: int, indices: Value, _: bool) -> Value:
    recipe = functools.partial(indexing.gather_elements, axis=axis_of(dim, x), wraps=False)
    return call.apply(recipe, at_least_vector(call, x), at_least_vector(call, indices))


def _coordinates(call: AtenNode, x: Value) -> Value:
    """The positions of the elements that are not zero, a row for each axis."""
    found = call.cast(call.cast(x, dtypes.BOOL), "int64")
    (count,) = call.builder.sizes(summed(call, found, range(x.ndim), False), 0)
    return call.apply(lambda t: indexing.nonzero(t, count), x, op="NonZero")


@converts("nonzero")
def _nonzero(call: AtenNode, x: Value) -> Value:
    return call.swapped(_coordinates(call, x))


def _by_axis(call: AtenNode, indices: Sequence[Value | None]) -> dict[int, Value]:
    """The integer indices of each indexed axis. A mask stands for the coordinates that it selects."""
    listed: list[Value | None] = []
    for index in indices:
        if index is None or index.dtype not in _MASKS:
            listed.append(index)
        else:
            rows = _coordinates(call, index)
            listed += [call.reshaped(call.sliced(rows, 0, dim, 1), rows.shape[1:]) for dim in range(index.ndim)]
    return {axis: index for axis, index in enumerate(listed) if index is not None}


def _result_axis(axes: Sequence[int]) -> int:
    """Where the indices' dimensions go: in place of the indexed axes if those are neighbours, otherwise first."""
    return axes[0] if axes[-1] - axes[0] < len(axes) else 0


def _brought_to(place: int, axes: Sequence[int], rank: int) -> tuple[int, ...]:
    others = [dim for dim in range(rank) if dim not in axes]
    return (*others[:place], *axes, *others[place:])


@converts("index", "_unsafe_index", typed=True)
def _index(call: AtenNode, x: Value, indices: Sequence[Value | None]) -> Value:
    by_axis = _by_axis(call, indices)
    place = _result_axis(list(by_axis))
    x = call.transposed(x, _brought_to(place, list(by_axis), x.ndim))
    return call.apply(lambda t, *at: indexing.gather_along(t, at, place), x, *by_axis.values(), op="Gather")


@converts("masked_select", typed=True)
def _masked_select(call: AtenNode, x: Value, mask: Value) -> Value:
    with call.builder.checking(call.node.name):
        shape = broadcast_shape(x.shape, mask.shape)
    x, mask = (call.reshaped(expanded(call, each, shape), [arith.product(shape)]) for each in (x, mask))
    return _index(call, x, [mask])


def _put(call: AtenNode, x: Value, by_axis: dict[int, Value], values: Value, how: str | None, wraps: bool) -> Value:
    axes, place = list(by_axis), _result_axis(list(by_axis))
    with call.builder.checking(call.node.name):
        shape = broadcast_shape(*(index.shape for index in by_axis.values()))
    others = [size for dim, size in enumerate(x.shape) if dim not in axes]
    full = [*others[:place], *shape, *others[place:]]
    values = expanded(call, call.reshaped(values, values.shape[max(values.ndim - len(full), 0) :]), full)
    if how is None and len(axes) == len(shape) == 1:
        sources = call.apply(lambda t: indexing.invert(t, x.shape[place], wraps), by_axis[place], op="Invert")
        return call.apply(functools.partial(indexing.replace_slices, axis=place), x, sources, values)
    columns = [call.reshaped(expanded(call, call.cast(at, "int64"), shape), [*shape, 1]) for at in by_axis.values()]
    order = _brought_to(0, axes, x.ndim)
    values = call.transposed(values, _brought_to(0, range(place, place + len(shape)), len(full)))
    recipe = functools.partial(indexing.scatter_nd, combine=_COMBINERS[how], wraps=wraps)
    result = call.apply(recipe, call.transposed(x, order), joined(call, columns, len(shape)), values)
    return call.transposed(result, inverse(order))


@converts("index_put", "_unsafe_index_put", "_index_put_impl")
def _index_put(
    call: AtenNode, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool, *_: Any
) -> Value:
    given, how = {at: index for at, index in enumerate(indices) if index}, "add" if accumulate else None
    (axis, mask), values = next(iter(given.items())), call.cast(values, x.dtype)
    if len(given) > 1 or mask.dtype not in _MASKS or not arith.same(values.size, 1):
        return _put(call, x, _by_axis(call, indices), values, how, True)

    def updated(old: Expr, chosen: Expr, new: Expr) -> Expr:
        return scalar.select(chosen, scalar.cast(_COMBINERS[how](old, new), old.dtype), old)

    mask = call.reshaped(mask, [*mask.shape, *[1] * (x.ndim - axis - mask.ndim)])
    return call.map(updated, x, mask, call.reshaped(values, []))


@converts("index_add", "index_copy")
def _index_add(call: AtenNode, x: Value, dim: int, indices: Value, source: Value, alpha: Any = 1) -> Value:
    x, indices, axis = at_least_vector(call, x), at_least_vector(call, indices), axis_of(dim, x)
    source = call.reshaped(scaled(call, source, alpha), replaced(x.shape, axis, indices.size))
    return _put(call, x, {axis: indices}, source, "add" if call.op == "index_add" else None, False)


@converts("scatter", "scatter_add")
def _scatter(call: AtenNode, x: Value, dim: int, indices: Value, source: Any, how: str | None = None) -> Value:
    if arith.same(indices.size, 0):
        return x
    x, indices, axis = at_least_vector(call, x), at_least_vector(call, indices), axis_of(dim, x)
    updates = (
        at_least_vector(call, source) if isinstance(source, Value) else call.filled(indices.shape, source, x.dtype)
    )
    for cut, size in enumerate(indices.shape):
        updates = call.sliced(updates, cut, 0, size)
    combine = _COMBINERS["add" if call.op == "scatter_add" else how]
    if arith.same_shape(indices.shape, replaced(x.shape, axis, 1)):
        return call.apply(functools.partial(indexing.scatter_one, axis=axis, combine=combine), x, indices, updates)
    recipe = functools.partial(indexing.scatter_elements, axis=axis, combine=combine, wraps=False)
    return call.apply(recipe, x, indices, updates)


@converts("scatter_reduce")
def _scatter_reduce(call: AtenNode, x: Value, dim: int, indices: Value, source: Value, how: str, own: bool) -> Value:
    lowest, highest = dtypes.limits(x.dtype)
    start = x if own else _scatter(call, x, dim, indices, {"prod": 1, "amax": lowest, "amin": highest}.get(how, 0))
    total = _scatter(call, start, dim, indices, source, how)
    if how != "mean":
        return total
    counts = _scatter(call, call.filled(x.shape, int(own), "int64"), dim, indices, 1, "add")
    divide = operator.truediv if dtypes.is_float(x.dtype) else operator.floordiv
    return call.map(lambda value, count: divide(value, f.maximum(count, 1)), total, counts)


@converts("index_reduce")
def _index_reduce(call: AtenNode, x: Value, dim: int, indices: Value, source: Value, *options: Any) -> Value:
    source = at_least_vector(call, source)
    column = call.reshaped(indices, [indices.size, *[1] * (source.ndim - 1 - axis_of(dim, source))])
    return _scatter_reduce(call, x, dim, expanded(call, column, source.shape), source, *options)
