"""Gathers, scatters and scans. An index out of range fails the run; with `wraps`, a negative one counts back."""

from collections.abc import Callable, Sequence
from typing import Any

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops.broadcast import broadcast_shape, stretch
from tilewright.ops.requirements import failure, require, require_same
from tilewright.ops.shapes import replaced
from tilewright.tensor import Tensor, compute
from tilewright.tensor.procedure import Writer, procedure

Combiner = Callable[[Expr, Expr], Expr]
_COPY_CHUNK = 4096


def _resolve(values: Sequence[Expr], sizes: Sequence[Size], wraps: bool) -> tuple[list[Expr], Expr]:
    """The positions that index `values` stand for, and whether they all exist."""
    positions = [scalar.subscript(value) for value in values]
    if wraps:
        positions = [scalar.select(at < 0, at + size, at) for at, size in zip(positions, sizes, strict=True)]
    return positions, scalar.all_of((at >= 0) & (at < size) for at, size in zip(positions, sizes, strict=True))


def _out_of_range(values: Sequence[Expr], sizes: Sequence[Size]) -> tuple[Any, ...]:
    """The text and values of the error."""
    if len(values) == 1:
        return "an index is out of range: {} in a dimension of {}", values[0], sizes[0]
    return "an index is out of range: {} in dimensions of {}", list(values), list(sizes)


def _checked(
    x: Tensor, before: Sequence[Size], values: Sequence[Expr], after: Sequence[Size], wraps: bool = True
) -> Expr:
    sizes = x.shape[len(before) :][: len(values)]
    positions, valid = _resolve(values, sizes, wraps)
    return scalar.select(valid, x[(*before, *positions, *after)], failure(x.dtype, *_out_of_range(values, sizes)))


def gather(x: Tensor, indices: Tensor, axis: int, wraps: bool = True) -> Tensor:
    end = axis + indices.ndim
    return compute(
        replaced(x.shape, axis, *indices.shape),
        lambda *i: _checked(x, i[:axis], [indices[i[axis:end]]], i[end:], wraps),
        "gather",
    )


def gather_along(x: Tensor, indices: Sequence[Tensor], axis: int) -> Tensor:
    """NumPy's indexing by arrays, which broadcast, of neighbouring axes from `axis` on."""
    shape = broadcast_shape(*(index.shape for index in indices))
    end = axis + len(shape)

    def element(*i: Expr) -> Expr:
        return _checked(x, i[:axis], [index[stretch(index.shape, shape, i[axis:end])] for index in indices], i[end:])

    return compute([*x.shape[:axis], *shape, *x.shape[axis + len(indices) :]], element, "gather_along")


def scatter_one(x: Tensor, indices: Tensor, updates: Tensor, axis: int, combine: Combiner) -> Tensor:
    """`scatter_elements` of one element into every row along `axis`, as a formula, which fuses. No index wraps."""

    def element(*i: Expr) -> Expr:
        row = replaced(i, axis, 0)
        lookup = [indices[row]], [x.shape[axis]]
        (at,), valid = _resolve(*lookup, False)
        updated = scalar.select(at.equal(i[axis]), scalar.cast(combine(x[i], updates[row]), x.dtype), x[i])
        return scalar.select(valid, updated, failure(x.dtype, *_out_of_range(*lookup)))

    return compute(x.shape, element, "scatter_one")


def _require_within(indices: Tensor, x: Tensor, axis: int) -> None:
    require(indices.ndim == x.ndim, "the indices must have as many dimensions as the data")
    for dim in set(range(x.ndim)) - {axis}:
        require(
            indices.shape[dim] <= x.shape[dim],
            "the indices are larger than the data in dimension {}: {} against {}",
            dim,
            indices.shape[dim],
            x.shape[dim],
        )


def gather_elements(x: Tensor, indices: Tensor, axis: int, wraps: bool = True) -> Tensor:
    _require_within(indices, x, axis)
    return compute(
        indices.shape, lambda *i: _checked(x, i[:axis], [indices[i]], i[axis + 1 :], wraps), "gather_elements"
    )


def _tuple_length(indices: Tensor, limit: int) -> int:
    length = indices.shape[-1] if indices.ndim else None
    require(
        isinstance(length, int) and length <= limit,
        f"the last dimension of the indices must be a fixed size up to {limit}",
    )
    assert isinstance(length, int)
    return length


def gather_nd(x: Tensor, indices: Tensor, batch_dims: int) -> Tensor:
    length, lead = _tuple_length(indices, x.ndim - batch_dims), indices.ndim - 1
    for dim in range(batch_dims):
        require_same(x.shape[dim], indices.shape[dim], "the batch sizes of the data and the indices")
    return compute(
        [*indices.shape[:-1], *x.shape[batch_dims + length :]],
        lambda *i: _checked(x, i[:batch_dims], [indices[(*i[:lead], part)] for part in range(length)], i[lead:]),
        "gather_nd",
    )


def _copy(w: Writer, x: Tensor, result: Tensor) -> None:
    with w.loop("chunk", arith.ceildiv(x.size, _COPY_CHUNK), "parallel") as chunk:
        start = chunk * _COPY_CHUNK
        with w.loop("step", arith.minimum(_COPY_CHUNK, x.size - start), "independent") as step:
            position = arith.unravel(start + step, x.shape)
            w.store(result, position, x[position])


def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, axis: int, combine: Combiner, wraps: bool = True
) -> Tensor:
    """Updates to one element are applied in order, so the result is the same on any number of threads."""
    _require_within(indices, x, axis)
    require(updates.ndim == indices.ndim, "the updates must have as many dimensions as the indices")
    for dim, size in enumerate(indices.shape):
        require_same(size, updates.shape[dim], "the shapes of the indices and the updates")
    outer, inner = indices.shape[:axis], indices.shape[axis + 1 :]

    def write(w: Writer, result: Tensor) -> None:
        _copy(w, x, result)
        with (
            w.loops(outer, "parallel") as before,
            w.loop("along", indices.shape[axis]) as along,
            w.loops(inner, "independent") as after,
        ):
            i = (*before, along, *after)
            lookup = [w.let("index", indices[i])], [x.shape[axis]]
            (at,), valid = _resolve(*lookup, wraps)
            with w.when(valid):
                w.store(result, (*before, at, *after), combine(result[(*before, at, *after)], updates[i]))
            with w.otherwise():
                w.fail(*_out_of_range(*lookup))

    return procedure("scatter_elements", [(x.shape, x.dtype)], write)[0]


def invert(indices: Tensor, size: Size, wraps: bool = True) -> Tensor:
    """For each position up to `size`, the last place in the vector `indices` that names it, or -1."""

    def write(w: Writer, result: Tensor) -> None:
        with w.loop("position", size, "independent") as position:
            w.store(result, position, -1)
        with w.loop("place", indices.shape[0]) as place:
            lookup = [w.let("index", indices[place])], [size]
            at, valid = _resolve(*lookup, wraps)
            with w.when(valid):
                w.store(result, at, place)
            with w.otherwise():
                w.fail(*_out_of_range(*lookup))

    return procedure("invert", [((size,), "int64")], write)[0]


def replace_slices(x: Tensor, sources: Tensor, updates: Tensor, axis: int) -> Tensor:
    """A scatter of whole slices, turned by `invert` into a formula, which fuses and takes any layout."""

    def element(*i: Expr) -> Expr:
        source = scalar.subscript(sources[i[axis]])
        return scalar.select((source >= 0) & (source < updates.shape[axis]), updates[replaced(i, axis, source)], x[i])

    return compute(x.shape, element, "replace_slices")


def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, combine: Combiner, wraps: bool = True) -> Tensor:
    length = _tuple_length(indices, x.ndim)
    expected = (*indices.shape[:-1], *x.shape[length:])
    require(updates.ndim == len(expected), "the updates must have the shape {}, not {}", expected, updates.shape)
    for size, wanted in zip(updates.shape, expected, strict=True):
        require_same(size, wanted, "the sizes of the updates and of the slices that they replace")

    def write(w: Writer, result: Tensor) -> None:
        _copy(w, x, result)
        with w.loops(indices.shape[:-1]) as which:
            lookup = [w.let("index", indices[(*which, part)]) for part in range(length)], x.shape[:length]
            at, valid = _resolve(*lookup, wraps)
            with w.when(valid), w.loops(x.shape[length:], "independent") as rest:
                w.store(result, (*at, *rest), combine(result[(*at, *rest)], updates[(*which, *rest)]))
            with w.otherwise():
                w.fail(*_out_of_range(*lookup))

    return procedure("scatter_nd", [(x.shape, x.dtype)], write)[0]


def nonzero(x: Tensor, count: Size) -> Tensor:
    """The coordinates of the `count` elements that are not zero, one row for each dimension."""

    def write(w: Writer, result: Tensor) -> None:
        found = w.variable("found", 0)
        with w.loops(x.shape) as i, w.when(x[i].astype("bool") & (found[()] < count)):
            for dim, at in enumerate(i):
                w.store(result, (dim, found[()]), at)
            w.store(found, (), found[()] + 1)

    return procedure("nonzero", [((x.ndim, count), "int64")], write)[0]


def cumulate(x: Tensor, axis: int, combine: Combiner, start: float, exclusive: bool, reverse: bool) -> Tensor:
    size = x.shape[axis]

    def write(w: Writer, result: Tensor) -> None:
        with w.loops(replaced(x.shape, axis, 1), "parallel") as row:
            total = w.variable("total", start, x.dtype)
            with w.loop("step", size) as step:
                i = replaced(row, axis, size - 1 - step if reverse else step)
                so_far = w.let("so_far", total[()])
                w.store(total, (), combine(so_far, x[i]))
                w.store(result, i, so_far if exclusive else total[()])

    return procedure("cumulate", [(x.shape, x.dtype)], write)[0]


def running_positions(x: Tensor, extremes: Tensor, axis: int) -> Tensor:
    """The last position so far along `axis` at which `x` had the value of its running `extremes`, or was NaN."""

    def element(*i: Expr) -> Expr:
        return scalar.select(x[i].equal(extremes[i]) | ~x[i].equal(x[i]), i[axis].astype("int64"), 0)

    records = compute(x.shape, element, "records")
    return cumulate(records, axis, lambda a, b: scalar.binary("max", a, b), 0, False, False)
