"""Constants, shapes, and operators that only move elements."""

import itertools
from collections.abc import Sequence

import numpy as np

from tilewright.errors import ModelError
from tilewright.frontends.onnx.converter import OnnxNode, converts
from tilewright.frontends.onnx.forks import decide
from tilewright.frontends.onnx.reading import dtype_of
from tilewright.frontends.onnx.views import (
    filled,
    for_axis,
    is_among,
    joined,
    place_without,
    reshaped,
    transposed,
    without_axes,
)
from tilewright.graph.builder import check_shape, constant, known_value
from tilewright.graph.model import Value
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ir.prove import prove
from tilewright.ops import broadcast, shapes
from tilewright.ops.requirements import axis_of
from tilewright.tensor import compute
from tilewright.tensor.functions import ceil

_ENDLESS = 2**31 - 1  # Exporters write this, or more, for "to the end".
_MAX_OPEN_SQUEEZED = 3  # Each open size that may be one doubles the paths.


@converts("Constant", typed=True)
def _constant(call: OnnxNode) -> Value:
    kinds = {
        "value": None,
        "sparse_value": None,
        "value_float": "float32",
        "value_floats": "float32",
        "value_int": "int64",
        "value_ints": "int64",
    }
    for name, dtype in kinds.items():
        if name in call.unread:
            return constant(call.name, np.asarray(call.attribute(name), dtype))
    raise ModelError("only numeric constants are supported")


@converts("Shape", typed=True)
def _shape(call: OnnxNode) -> Value:
    sizes = call[0].shape[call.attribute("start") : call.attribute("end")]
    return known_value(call.name, sizes, [len(sizes)])


@converts("Size", typed=True)
def _size(call: OnnxNode) -> Value:
    return known_value(call.name, [call[0].size], [])


@converts("ConstantOfShape", typed=True)
def _constant_of_shape(call: OnnxNode) -> Value:
    fill = call.attribute("value", np.zeros(1, "float32"))
    call.require(fill.size == 1, "its value must be one element")
    shape = [call.dimension(size) for size in call.builder.sizes(call[0])]
    return filled(call, shape, fill.item(), fill.dtype.name)


@converts("Range")
def _range(call: OnnxNode) -> Value:
    call.ignore("stash_type")  # Nothing is computed in less than float32.
    dtype = call[0].dtype
    start, limit, step = (call.builder.scalars(call[at])[0] for at in range(3))
    call.require(~step.equal(0), "its step cannot be zero")
    if dtypes.is_float(dtype):
        count = scalar.cast(ceil((limit.astype("float64") - start) / step), dtypes.INDEX)
    else:
        start, limit, step = map(scalar.subscript, (start, limit, step))
        count = -((start - limit) // step)
    size = call.dimension(arith.maximum(count, 0))
    return call.apply(lambda: compute([size], lambda i: scalar.cast(start + i * step, dtype), "range"))


@converts("EyeLike", typed=True)
def _eye_like(call: OnnxNode) -> Value:
    call.require(call[0].ndim == 2, "its input must be a matrix")
    shape, k, code = call[0].shape, call.attribute("k"), call.attribute("dtype")
    dtype = call[0].dtype if code is None else dtype_of(code)
    return call.apply(lambda: compute(shape, lambda i, j: j.equal(i + k).astype(dtype), "eye"))


@converts("Trilu")
def _trilu(call: OnnxNode) -> Value:
    call.require(call[0].ndim >= 2, "its input must have at least two dimensions")
    (k,), upper = call.sizes(1) or [0], call.attribute("upper")

    def kept(i: Sequence[Expr]) -> Expr:
        return i[-1] - i[-2] >= k if upper else i[-1] - i[-2] <= k

    return call.apply(
        lambda x: compute(x.shape, lambda *i: scalar.select(kept(i), x[i], scalar.const(0, x.dtype)), "trilu"), call[0]
    )


@converts("Reshape")
def _reshape(call: OnnxNode) -> Value:
    x, shape, literal_zero = call[0], call.builder.sizes(call[1]), call.attribute("allowzero", 0)
    check_shape("its result", [1] * len(shape))
    for dim, size in enumerate(shape):
        if literal_zero or dim >= x.ndim:
            continue
        if arith.index(size).lo < 0 or isinstance(size, int):
            shape[dim] = arith.as_size(scalar.select(arith.index(size).equal(0), x.shape[dim], size))
        elif not arith.same(size, x.shape[dim]):
            # A size that happens to be zero would mean "as in the input", which no exporter intends.
            call.require(
                (size > 0) | arith.index(x.shape[dim]).equal(0),
                "the size of dimension {} is 0, which would stand for {}",
                dim,
                x.shape[dim],
            )
    unknowns = sum(scalar.select(arith.index(size).equal(-1), 1, 0) for size in shape)
    call.require(arith.index(unknowns) < 2, "only one size can be -1, but {} are", unknowns)
    given = [scalar.select(arith.index(size).equal(-1), 1, size) for size in shape]
    # Sizes that stay in their place cancel, even if they are zero.
    kept = {dim for dim, pair in enumerate(zip(x.shape, given, strict=False)) if arith.same(*pair)}
    others = ([size for dim, size in enumerate(side) if dim not in kept] for side in (x.shape, given))
    inferred = arith.floordiv(*map(arith.product, others))
    return reshaped(
        call, x, [call.dimension(scalar.select(arith.index(size).equal(-1), inferred, size)) for size in shape]
    )


@converts("Flatten")
def _flatten(call: OnnxNode) -> Value:
    x, axis = call[0], call.attribute("axis")
    axis = axis if axis == x.ndim else axis_of(axis, x.ndim)
    return reshaped(call, x, [arith.product(x.shape[:axis]), arith.product(x.shape[axis:])])


@converts("Squeeze")
def _squeeze(call: OnnxNode) -> Value:
    x, axes = call[0], call.axes(1, call[0].ndim)
    if axes is None:
        may_fork = sum(isinstance(size, Expr) for size in x.shape) <= _MAX_OPEN_SQUEEZED
        axes = [
            dim
            for dim, size in enumerate(x.shape)
            if (decide(call, arith.index(size).equal(1)) if may_fork else arith.same(size, 1))
        ]
        for size in () if may_fork else x.shape:
            call.require(
                isinstance(size, int) or ~arith.index(size).equal(1),
                "with no axes given, no open size of {} can be one",
                x.shape,
            )
    for axis in axes:
        size = for_axis(axis, range(x.ndim), x.shape, 1)
        call.require(arith.index(size).equal(1), "only an axis of size one can be squeezed out of {}", x.shape)
    if not all(isinstance(axis, int) for axis in axes):
        return reshaped(call, x, without_axes(call, x.shape, axes))
    kept = [dim for dim in range(x.ndim) if dim not in axes]
    shape = [x.shape[dim] for dim in kept]
    return call.apply(
        lambda t: compute(
            shape, lambda *i: t[[i[kept.index(d)] if d in kept else 0 for d in range(t.ndim)]], "squeeze"
        ),
        x,
    )


@converts("Unsqueeze")
def _unsqueeze(call: OnnxNode) -> Value:
    x, rank = call[0], call[0].ndim + len(call.sizes(1, "axes") or ())
    axes = call.axes(1, rank) or []
    shape = [for_axis(place_without(dim, axes), range(x.ndim), x.shape, 1) for dim in range(rank)]
    return reshaped(call, x, shape if all(isinstance(axis, int) for axis in axes) else list(map(call.dimension, shape)))


@converts("Transpose")
def _transpose(call: OnnxNode) -> Value:
    return transposed(call, call[0], call.attribute("perm", list(reversed(range(call[0].ndim)))))


@converts("Expand")
def _expand(call: OnnxNode) -> Value:
    shape = [call.dimension(size) for size in call.builder.sizes(call[1])]
    result = call.apply(lambda x: broadcast.expand(x, shape), call[0])
    result.compact = call[0].compact or call[0]
    return result


@converts("Tile")
def _tile(call: OnnxNode) -> Value:
    repeats = [call.dimension(count) for count in call.builder.sizes(call[1])]
    return call.apply(lambda x: shapes.tile(x, repeats), call[0])


@converts("Concat")
def _concat(call: OnnxNode) -> Value:
    # As in PyTorch, an empty vector may stand among tensors of any rank.
    parts = [value for value in call.inputs if not arith.same(value.size, 0) or value.ndim != 1] or [call[0]]
    if any(part.ndim > 1 for part in parts):
        for vector in (part for part in parts if part.ndim == 1):
            call.require(
                arith.index(vector.size).equal(0),
                "the tensors to concatenate must have the same number of dimensions, but one is a vector of {}",
                vector.size,
            )
        parts = [part for part in parts if part.ndim != 1]
    return joined(call, parts, call.axis(parts[0].ndim))


def _clamp(position: Size, size: Size, low: int, high: Size) -> Expr:
    at = arith.index(position)
    if (at.lo >= _ENDLESS and not (isinstance(size, int) and size > at.lo)) or (prove(at >= high) and at.lo >= 0):
        return arith.index(high)
    if at.hi <= -_ENDLESS and not isinstance(size, int):
        return arith.index(low)
    return arith.minimum(arith.maximum(scalar.select(at < 0, at + size, at), low), high)


@converts("Slice")
def _slice(call: OnnxNode) -> Value:
    x, starts, ends = call[0], call.sizes(1, "starts") or [], call.sizes(2, "ends") or []
    axes, steps = call.axes(3, x.ndim) or range(len(starts)), call.sizes(4) or [1] * len(starts)
    call.require(
        len(starts) == len(ends) == len(axes) == len(steps) <= x.ndim, "starts, ends, axes and steps differ in length"
    )
    cuts: dict[int, tuple[Size, Size, Size]] = {}
    for axis, size in enumerate(x.shape):
        if scalar.is_const(is_among(axis, axes), False):
            continue
        start, end, step = (for_axis(axis, axes, *given) for given in ((starts, 0), (ends, size), (steps, 1)))
        forward = arith.index(step) > 0
        call.require(~arith.index(step).equal(0), "a step cannot be zero")
        first = scalar.select(forward, _clamp(start, size, 0, size), _clamp(start, size, 0, size - 1))
        stop = scalar.select(forward, _clamp(end, size, 0, size), _clamp(end, size, -1, size - 1))
        count = arith.ceildiv(scalar.select(forward, stop - first, first - stop), abs(arith.index(step)))
        cuts[axis] = first, step, call.dimension(arith.maximum(count, 0))
    return call.apply(lambda t: shapes.strided_slice(t, cuts), x)


@converts("Split")
def _split(call: OnnxNode) -> list[Value]:
    x, axis, sizes = call[0], call.axis(), call.sizes(1, "split")
    count = call.attribute("num_outputs", call.output_count)
    call.require(max(call.output_count, 1) <= count <= call.output_slots, "its outputs and parts differ in number")
    if not sizes:
        each = arith.ceildiv(x.shape[axis], count)
        sizes = [*[each] * (count - 1), x.shape[axis] - each * (count - 1)]
    call.require(
        arith.index(sum(sizes)).equal(x.shape[axis]),
        "the parts do not add up to {}, but to {}",
        x.shape[axis],
        sum(sizes),
    )
    starts = itertools.accumulate([0, *sizes[:-1]])
    cuts = [{axis: (start, 1, call.dimension(size))} for start, size in zip(starts, sizes, strict=True)]
    return [call.apply(lambda t, cut=cut: shapes.strided_slice(t, cut), x) for cut in cuts]


@converts("Pad")
def _pad(call: OnnxNode) -> Value:
    x, pads, mode = call[0], call.sizes(1, "pads") or [], call.attribute("mode")
    axes = call.axes(3, x.ndim) or list(range(x.ndim))
    call.require(mode in ("constant", "edge", "reflect", "wrap"), f"{mode!r} is not a padding mode")
    call.require(len(pads) == 2 * len(axes), f"it needs {2 * len(axes)} pads, not {len(pads)}")
    before, after = (
        [for_axis(dim, axes, side, 0) for dim in range(x.ndim)] for side in (pads[: len(axes)], pads[len(axes) :])
    )
    given = call.scalar(2)
    fill = call.attribute("value", 0) if given is None else given
    return call.apply(lambda t: shapes.pad(t, before, after, mode, fill), x)


@converts("DepthToSpace")
def _depth_to_space(call: OnnxNode) -> Value:
    call.require(call[0].ndim == 4, "its input must have four dimensions")
    (n, c, h, w), b, mode = call[0].shape, call.attribute("blocksize"), call.attribute("mode", "DCR")
    call.require(b > 0 and mode in ("DCR", "CRD"), "it needs a positive blocksize, and the mode DCR or CRD")
    parts, order = (
        ([n, b, b, c // b**2, h, w], [0, 3, 4, 1, 5, 2])
        if mode == "DCR"
        else ([n, c // b**2, b, b, h, w], [0, 1, 4, 2, 5, 3])
    )
    return reshaped(call, transposed(call, reshaped(call, call[0], parts), order), [n, c // b**2, h * b, w * b])


@converts("SpaceToDepth")
def _space_to_depth(call: OnnxNode) -> Value:
    call.require(call[0].ndim == 4, "its input must have four dimensions")
    (n, c, h, w), b, mode = call[0].shape, call.attribute("blocksize"), call.attribute("mode", "DCR")
    call.require(b > 0 and mode in ("DCR", "CRD"), "it needs a positive blocksize, and the mode DCR or CRD")
    order = [0, 3, 5, 1, 2, 4] if mode == "DCR" else [0, 1, 3, 5, 2, 4]
    return reshaped(
        call,
        transposed(call, reshaped(call, call[0], [n, c, h // b, b, w // b, b]), order),
        [n, c * b**2, h // b, w // b],
    )
