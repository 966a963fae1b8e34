"""Gathers, scatters, and operators whose results have sizes that depend on data."""

from tilewright.frontends.onnx.converter import Call, converts
from tilewright.frontends.onnx.shapes import reshaped
from tilewright.graph.model import Value
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops import indexing, selection
from tilewright.ops.reductions import reduce_axes
from tilewright.ops.requirements import axis_of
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
def _gather(call: Call) -> Value:
    axis = call.axis()
    return call.apply(lambda x, indices: indexing.gather(x, indices, axis), call[0], call[1])


@converts("GatherElements")
def _gather_elements(call: Call) -> Value:
    axis = call.axis()
    return call.apply(lambda x, indices: indexing.gather_elements(x, indices, axis), call[0], call[1])


@converts("GatherND")
def _gather_nd(call: Call) -> Value:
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
def _scatter(call: Call) -> Value:
    reduction = call.attribute("reduction", "none")
    call.require(reduction in _COMBINERS, f"{reduction!r} is not a reduction")
    if call.op == "ScatterND":
        return call.apply(lambda *tensors: indexing.scatter_nd(*tensors, combine=_COMBINERS[reduction]), *call.inputs)  # type: ignore[misc]
    axis, compact = call.axis(), call[1].compact
    if reduction == "none" and compact is not None and _replaces_whole_slices(call[0], call[1], call[2], compact, axis):
        size, line = call[0].shape[axis], reshaped(call, compact, [compact.size])
        sources = call.apply(lambda indices: indexing.invert(indices, size), line)
        return call.apply(
            lambda x, found, updates: indexing.replace_slices(x, found, updates, axis), call[0], sources, call[2]
        )
    return call.apply(
        lambda x, indices, updates: indexing.scatter_elements(x, indices, updates, axis, _COMBINERS[reduction]),
        *call.inputs,
    )


@converts("OneHot")
def _one_hot(call: Call) -> Value:
    axis, depth = axis_of(call.attribute("axis"), call[0].ndim + 1), call.dimension(call.builder.sizes(call[1])[0])
    call.require(arith.same_shape(call[2].shape, [2]), "its values must be [off, on]")

    def recipe(indices: Tensor, values: Tensor) -> Tensor:
        def element(*i: Expr) -> Expr:
            at = scalar.subscript(indices[replaced(i, axis)].astype("int64"))
            return scalar.select(at.equal(i[axis]) | at.equal(i[axis] - depth), values[1], values[0])

        return compute([*indices.shape[:axis], depth, *indices.shape[axis:]], element, "one_hot")

    return call.apply(recipe, call[0], call[2])


def _nonzero(call: Call, x: Value) -> Value:
    def count(value: Expr, over: list) -> Expr:
        return reduce.sum(value.astype("bool").astype("int64"), over)

    (found,) = call.builder.sizes(
        call.apply(lambda t: reduce_axes(t, range(t.ndim), False, count, "count"), x), least=0
    )
    return call.apply(lambda t: indexing.nonzero(t, found), x)


@converts("NonZero")
def _non_zero(call: Call) -> Value:
    return _nonzero(call, call[0])


@converts("Compress")
def _compress(call: Call) -> Value:
    call.require(call[1].ndim == 1, "its condition must be a vector")
    x, axis = (reshaped(call, call[0], [call[0].size]), 0) if call.attribute("axis") is None else (call[0], call.axis())
    chosen = _nonzero(call, call[1])
    return call.apply(lambda t, indices: indexing.gather(t, indices, axis), x, reshaped(call, chosen, chosen.shape[1:]))


@converts("TopK")
def _top_k(call: Call) -> list[Value]:
    call.ignore("sorted")  # Sorted order is valid either way.
    axis, largest = call.axis(), bool(call.attribute("largest", 1))
    k: Size = call.dimension(call.builder.sizes(call[1])[0]) if call.version >= 10 else call.attribute("k")
    return call.apply_many(lambda x: selection.top_k(x, k, axis, largest), call[0])


@converts("NonMaxSuppression")
def _non_max_suppression(call: Call) -> Value:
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
