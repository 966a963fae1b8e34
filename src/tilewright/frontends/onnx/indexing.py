"""Gathers, scatters, and operators whose results have sizes that depend on data."""

import functools
import operator

from tilewright.frontends.onnx.converter import OnnxNode, converts
from tilewright.frontends.onnx.views import filled, moved, picked, reshaped
from tilewright.graph.model import Value
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops import indexing, selection
from tilewright.ops.reductions import reduce_axes
from tilewright.ops.requirements import axis_of, failure
from tilewright.ops.shapes import replaced, strided_slice
from tilewright.tensor import Tensor, compute
from tilewright.tensor import functions as f
from tilewright.tensor import reductions as reduce

_COMBINERS: dict[str, indexing.Combiner] = {
    "none": lambda old, new: new,
    "add": lambda old, new: old + new,
    "mul": lambda old, new: old * new,
    "max": f.maximum,
    "min": f.minimum,
}


@converts("Gather")
def _gather(call: OnnxNode) -> Value:
    axis = call.axis()
    return call.apply(lambda x, indices: indexing.gather(x, indices, axis), call[0], call[1])


@converts("GatherElements")
def _gather_elements(call: OnnxNode) -> Value:
    axis = call.axis()
    return call.apply(lambda x, indices: indexing.gather_elements(x, indices, axis), call[0], call[1])


@converts("GatherND")
def _gather_nd(call: OnnxNode) -> Value:
    batch_dims = call.attribute("batch_dims", 0)
    call.require(
        0 <= batch_dims < min(call[0].ndim, call[1].ndim), "batch_dims must be less than the dimensions of both inputs"
    )
    return call.apply(lambda x, indices: indexing.gather_nd(x, indices, batch_dims), call[0], call[1])


def _replaces_whole_slices(x: Value, indices: Value, updates: Value, compact: Value, axis: int) -> bool:
    if not x.ndim == indices.ndim == compact.ndim or not arith.same_shape(indices.shape, updates.shape):
        return False
    count = indices.shape[axis]
    return arith.same_shape(compact.shape, replaced([1] * x.ndim, axis, count)) and arith.same_shape(
        indices.shape, replaced(x.shape, axis, count)
    )


@converts("Scatter", "ScatterElements", "ScatterND")
def _scatter(call: OnnxNode) -> Value:
    reduction = call.attribute("reduction", "none")
    if reduction != "mean":
        call.require(reduction in _COMBINERS, f"{reduction!r} is not a reduction")
        return _scattered(call, call[0], call[2], reduction)
    x, updates, dtype = call[0], call[2], call[0].dtype
    wide = "float64" if dtypes.is_float(dtype) else "uint64" if dtype in dtypes.UNSIGNED else "int64"
    totals = _scattered(call, call.cast(x, wide), call.cast(updates, wide), "add")
    counts = _scattered(call, filled(call, x.shape, 1, wide), filled(call, updates.shape, 1, wide), "add")
    return call.cast(call.map(operator.truediv if dtypes.is_float(dtype) else operator.floordiv, totals, counts), dtype)


def _scattered(call: OnnxNode, x: Value, updates: Value, reduction: str) -> Value:
    indices, combine = call[1], _COMBINERS[reduction]
    if call.op == "ScatterND":
        return call.apply(functools.partial(indexing.scatter_nd, combine=combine), x, indices, updates)
    axis, compact = call.axis(), indices.compact
    if reduction == "none" and compact is not None and _replaces_whole_slices(x, indices, updates, compact, axis):
        sources = call.apply(lambda line: indexing.invert(line, x.shape[axis]), reshaped(call, compact, [compact.size]))
        return call.apply(functools.partial(indexing.replace_slices, axis=axis), x, sources, updates)
    return call.apply(functools.partial(indexing.scatter_elements, axis=axis, combine=combine), x, indices, updates)


@converts("OneHot")
def _one_hot(call: OnnxNode) -> Value:
    axis, depth = axis_of(call.attribute("axis"), call[0].ndim + 1), call.dimension(call.builder.sizes(call[1])[0])
    call.require(
        call[2].ndim == 1 and arith.index(call[2].size).equal(2),
        "its values must be [off, on], but have the shape {}",
        call[2].shape,
    )

    def recipe(indices: Tensor, values: Tensor) -> Tensor:
        def element(*i: Expr) -> Expr:
            at = scalar.subscript(indices[replaced(i, axis)].astype("int64"))
            return scalar.select(at.equal(i[axis]) | at.equal(i[axis] - depth), values[1], values[0])

        return compute([*indices.shape[:axis], depth, *indices.shape[axis:]], element, "one_hot")

    return call.apply(recipe, call[0], call[2])


def _nonzero(call: OnnxNode, x: Value) -> Value:
    def count(value: Expr, over: list) -> Expr:
        return reduce.sum(value.astype("bool").astype("int64"), over)

    (found,) = call.builder.sizes(
        call.apply(lambda t: reduce_axes(t, range(t.ndim), False, count, "count"), x), least=0
    )
    return call.apply(lambda t: indexing.nonzero(t, found), x)


@converts("NonZero")
def _non_zero(call: OnnxNode) -> Value:
    return _nonzero(call, call[0])


@converts("Compress")
def _compress(call: OnnxNode) -> Value:
    call.require(call[1].ndim == 1, "its condition must be a vector")
    x, axis = (reshaped(call, call[0], [call[0].size]), 0) if call.attribute("axis") is None else (call[0], call.axis())
    chosen = _nonzero(call, call[1])
    return call.apply(lambda t, indices: indexing.gather(t, indices, axis), x, reshaped(call, chosen, chosen.shape[1:]))


@converts("TopK")
def _top_k(call: OnnxNode) -> list[Value]:
    call.ignore("sorted")  # Sorted order is valid either way.
    axis, largest = call.axis(), bool(call.attribute("largest", 1))
    k: Size = call.dimension(call.builder.sizes(call[1])[0]) if call.version >= 10 else call.attribute("k")
    return call.apply_many(lambda x: selection.top_k(x, k, axis, largest), call[0])


@converts("NonMaxSuppression")
def _non_max_suppression(call: OnnxNode) -> Value:
    (limit,), overlap, threshold = call.sizes(2) or [0], call.scalar(3), call.scalar(4)
    centred, most = bool(call.attribute("center_point_box")), 0.0 if overlap is None else overlap
    limit = call[0].shape[1] if arith.index(limit).lo >= 2**31 - 1 and call[0].ndim == 3 else limit
    rows, total = call.apply_many(
        lambda boxes, scores: selection.suppress_overlaps(boxes, scores, limit, most, threshold, centred),
        call[0],
        call[1],
    )
    (count,) = call.builder.sizes(total, least=0)
    return call.apply(lambda x: strided_slice(x, {0: (0, 1, count)}), rows)


@converts("ReverseSequence")
def _reverse_sequence(call: OnnxNode) -> Value:
    batch, time = call.attribute("batch_axis"), call.attribute("time_axis")
    call.require(sorted((batch, time)) == [0, 1], "batch_axis and time_axis must be 0 and 1, in either order")

    def recipe(x: Tensor, lengths: Tensor) -> Tensor:
        def element(*i: Expr) -> Expr:
            end = scalar.subscript(lengths[i[batch]])
            value = x[replaced(i, time, scalar.select(i[time] < end, end - 1 - i[time], i[time]))]
            invalid = failure(x.dtype, "a length is out of range: {} in a dimension of {}", end, x.shape[time])
            return scalar.select((end >= 0) & (end <= x.shape[time]), value, invalid)

        return compute(x.shape, element, "reversed")

    return call.apply(recipe, call[0], reshaped(call, call[1], [call[0].shape[batch]]))


@converts("TensorScatter")
def _tensor_scatter(call: OnnxNode) -> Value:
    (cache, update), axis, mode = call.inputs[:2], call.axis(), call.attribute("mode")
    call.require(axis > 0 and mode in ("linear", "circular"), "it needs an axis after the first, and a known mode")
    size, count = cache.shape[axis], update.shape[axis]
    call.require(arith.index(count) <= size, "the update is longer than the cache: {} against {}", count, size)
    starts = call.optional(2) or filled(call, cache.shape[:1], 0, "int64")

    def recipe(old: Tensor, new: Tensor, firsts: Tensor) -> Tensor:
        def element(*i: Expr) -> Expr:
            first = scalar.subscript(firsts[i[0]])
            step = (i[axis] - first) % size if mode == "circular" else i[axis] - first
            value = scalar.select((step >= 0) & (step < count), new[replaced(i, axis, step)], old[i])
            fits = mode == "circular" or (first >= 0) & (first <= size - count)
            outside = "an update reaches outside the cache: {} elements from {}, in a length of {}"
            return scalar.select(fits, value, failure(old.dtype, outside, count, first, size))

        return compute(old.shape, element, "updated")

    fitted = reshaped(call, update, replaced(cache.shape, axis, count)), reshaped(call, starts, cache.shape[:1])
    return call.apply(recipe, cache, *fitted)


@converts("Unique")
def _unique(call: OnnxNode) -> list[Value]:
    x, axis = (reshaped(call, call[0], [call[0].size]), 0) if call.attribute("axis") is None else (call[0], call.axis())
    size, rest = x.shape[axis], arith.product(replaced(x.shape, axis))
    keys = x if x.ndim == 1 else call.apply(selection.rank_rows, reshaped(call, moved(call, x, axis, 0), [size, rest]))

    def ascending(vector: Value) -> list[Value]:
        return call.apply_many(lambda t: selection.top_k(t, t.shape[0], 0, False), vector)

    def gathered(source: Value, indices: Value, along: int = 0) -> Value:
        return call.delegate("Gather", source, indices, axis=along)

    def starts_run(t: Tensor) -> Tensor:
        return compute([size], lambda i: scalar.select(i > 0, ~t[i].equal(t[i - 1]), True).astype("int64"), "is_first")

    def lengths(t: Tensor) -> Tensor:
        return compute(
            t.shape, lambda i: scalar.select(i + 1 < t.shape[0], t[i + 1], scalar.cast(size, "int64")) - t[i], "counts"
        )

    # Equal keys sort by position, so each run starts with a first occurrence.
    ordered, order = ascending(keys)
    flags = call.apply(starts_run, ordered)
    starts = picked(call, _nonzero(call, flags), 0, 0)
    runs = call.apply(lambda t: indexing.cumulate(t, 0, operator.add, -1, False, False), flags)
    firsts, inverse, counts = gathered(order, starts), gathered(runs, ascending(order)[1]), call.apply(lengths, starts)
    if not call.attribute("sorted"):
        firsts, shuffle = ascending(firsts)
        inverse, counts = gathered(ascending(shuffle)[1], inverse), gathered(counts, shuffle)
    return [gathered(x, firsts, axis), firsts, inverse, counts]
