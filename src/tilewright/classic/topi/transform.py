"""Operators that rearrange, gather, sort or contract."""

import itertools
import math
import operator
import re
import string
from collections.abc import Sequence
from typing import Any

from tilewright import te
from tilewright.classic.errors import ClassicValueError, UnsupportedError
from tilewright.classic.topi.elementwise import cast
from tilewright.classic.topi.utils import BROADCAST, get_const_tuple, tagged
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr
from tilewright.ops import broadcast, indexing, joining, matrices, selection, shapes
from tilewright.ops.requirements import axis_of, require
from tilewright.ops.shapes import replaced
from tilewright.tensor import Tensor
from tilewright.tensor.core import parse_shape


@tagged()
def reshape(a: Tensor, newshape: Any) -> Tensor:
    """A smaller shape takes the first elements, which old tests rely on."""
    shape = parse_shape(newshape, "reshape")
    count = arith.product(shape)
    if isinstance(count, int) and isinstance(a.size, int) and count < a.size:
        a = shapes.strided_slice(shapes.reshape(a, [a.size]), {0: (0, 1, count)})
    return shapes.reshape(a, shape)


def _flat(a: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """A tensor and the axis to work along. No axis means the one axis of the flattened tensor."""
    return (shapes.reshape(a, [a.size]), 0) if axis is None else (a, axis_of(axis, a.ndim))


def expand_dims(a: Tensor, axis: int, num_newaxis: int = 1) -> Tensor:
    at = axis_of(axis, a.ndim + 1)
    return reshape(a, [*a.shape[:at], *[1] * num_newaxis, *a.shape[at:]])


def squeeze(a: Tensor, axis: Any = None) -> Tensor:
    units = [dim for dim, size in enumerate(a.shape) if arith.same(size, 1)]
    gone = units if axis is None else [axis_of(dim, a.ndim) for dim in (axis if isinstance(axis, Sequence) else [axis])]
    require(set(gone) <= set(units), f"only dimensions of size 1 can be squeezed out of {a}")
    return reshape(a, [size for dim, size in enumerate(a.shape) if dim not in gone])


@tagged(BROADCAST)
def broadcast_to(data: Tensor, shape: Any) -> Tensor:
    wanted = parse_shape(shape, "broadcast_to")
    result = broadcast.expand(data, wanted)
    require(arith.same_shape(result.shape, wanted), f"{data} cannot be broadcast to {list(wanted)}")
    return result


def expand_like(a: Tensor, shape_like: Tensor, axis: Sequence[int]) -> Tensor:
    new = {axis_of(dim, shape_like.ndim) for dim in axis}
    return broadcast_to(
        reshape(a, [1 if dim in new else n for dim, n in enumerate(shape_like.shape)]), shape_like.shape
    )


@tagged()
def transpose(a: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    return shapes.transpose(a, [axis_of(dim, a.ndim) for dim in axes or range(a.ndim)[::-1]])


@tagged()
def flip(a: Tensor, axis: int = 0) -> Tensor:
    return shapes.strided_slice(a, {axis_of(axis, a.ndim): (a.shape[axis] - 1, -1, a.shape[axis])})


@tagged()
def strided_slice(
    a: Tensor, begin: Any, end: Any, strides: Any = None, axes: Any = None, slice_mode: str = "end"
) -> Tensor:
    if any(isinstance(bounds, Tensor) for bounds in (begin, end, strides)):
        raise UnsupportedError("strided_slice with bounds in tensors", "index by them in a te.compute")
    cuts: dict[int, Any] = {}
    for at, (start, stop, step) in enumerate(itertools.zip_longest(begin, end, strides or ())):
        dim = axis_of(axes[at] if axes else at, a.ndim)
        if slice_mode == "size":
            stop, step = None if stop is None or stop < 0 else start + stop, 1
        if isinstance(size := a.shape[dim], int):
            taken = range(size)[start:stop:step]
            cuts[dim] = taken.start, taken.step, len(taken)
        else:
            require((step or 1) > 0, f"a symbolic dimension of {a} cannot be sliced backwards")
            first, last = (
                arith.maximum(size + x, 0) if isinstance(x, int) and x < 0 else arith.minimum(x, size)
                for x in (start or 0, size if stop is None else stop)
            )
            cuts[dim] = first, step or 1, arith.ceildiv(arith.maximum(last - first, 0), step or 1)
    return shapes.strided_slice(a, cuts)


@tagged()
def concatenate(a_tuple: Sequence[Tensor], axis: int = 0) -> Tensor:
    return joining.concatenate(list(a_tuple), axis_of(axis, a_tuple[0].ndim))


def stack(a: Sequence[Tensor], axis: int = 0) -> Tensor:
    return concatenate([expand_dims(tensor, axis) for tensor in a], axis)


@tagged()
def split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    dim, size = axis_of(axis, ary.ndim), ary.shape[axis]
    if not isinstance(indices_or_sections, Sequence):
        count = int(indices_or_sections)
        require(arith.mod(size, count).equal(0), f"a dimension of {size} does not split into {count} equal parts")
        indices_or_sections = [size // count * part for part in range(1, count)]
    edges = itertools.pairwise([0, *get_const_tuple(indices_or_sections), size])
    return [shapes.strided_slice(ary, {dim: (start, 1, stop - start)}) for start, stop in edges]


@tagged()
def repeat(a: Tensor, repeats: int, axis: int) -> Tensor:
    dim = axis_of(axis, a.ndim)
    shape = replaced(a.shape, dim, a.shape[dim] * repeats)
    return te.compute(shape, lambda *i: a[replaced(i, dim, i[dim] // repeats)], "T_repeat")


@tagged()
def tile(a: Tensor, reps: Sequence[int]) -> Tensor:
    a = expand_dims(a, 0, len(reps) - a.ndim) if len(reps) > a.ndim else a
    return shapes.tile(a, [*[1] * (a.ndim - len(reps)), *reps])


@tagged()
def layout_transform(array: Tensor, src_layout: str, dst_layout: str) -> Tensor:
    """A tensor in another layout.

    In a layout such as "NCHW8c", the axis C counts blocks of 8, and c is the position within one.
    """
    old, new = (re.findall(r"(\d*)([A-Za-z])", layout) for layout in (src_layout, dst_layout))
    same_axes = {name.upper() for _, name in old} == {name.upper() for _, name in new}
    require(same_axes and len(old) == array.ndim, f"{array} cannot go from {src_layout} to {dst_layout}")
    old_block, new_block = ({name.upper(): int(size) for size, name in side if size} for side in (old, new))
    whole = {name: n * old_block.get(name, 1) for (size, name), n in zip(old, array.shape, strict=True) if not size}

    def element(*i: Expr) -> Expr:
        at = dict(zip([name for _, name in new], i, strict=True))
        logical = {name: at[name] * new_block.get(name, 1) + at.get(name.lower(), 0) for name in whole}
        inside = scalar.all_of(logical[name] < whole[name] for name in whole)
        position = [logical[x.upper()] % int(n) if n else logical[x] // old_block.get(x, 1) for n, x in old]
        return scalar.select(inside, array[position], 0)

    shape = [int(size) if size else arith.ceildiv(whole[name], new_block.get(name, 1)) for size, name in new]
    return te.compute(shape, element, "T_layout_trans")


@tagged()
def take(a: Tensor, indices: Tensor, axis: int | None = None, batch_dims: int = 0, mode: str = "clip") -> Tensor:
    """The elements at some indices. With the mode "fast", an index out of range is an error."""
    if mode not in ("clip", "wrap", "fast"):
        raise ClassicValueError(f'the mode of take is "clip", "wrap" or "fast", not {mode!r}')
    source, dim = _flat(a, axis)
    shared, size = batch_dims % (indices.ndim or 1) if batch_dims < 0 else batch_dims, source.shape[dim]
    end = dim + indices.ndim - shared

    def element(*i: Expr) -> Expr:
        at = scalar.subscript(indices[(*i[:shared], *i[dim:end])])
        at = {"clip": arith.minimum(arith.maximum(at, 0), size - 1), "wrap": at % size, "fast": at}[mode]
        return source[(*i[:dim], at, *i[end:])]

    return te.compute(replaced(source.shape, dim, *indices.shape[shared:]), element, "T_take")


@tagged()
def gather(data: Tensor, axis: int, indices: Tensor) -> Tensor:
    return indexing.gather_elements(data, indices, axis_of(axis, data.ndim))


@tagged()
def gather_nd(a: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    """The first axis of `indices` runs over the coordinates."""
    whole = cast(indices, "int32") if dtypes.is_float(indices.dtype) else indices
    return indexing.gather_nd(a, shapes.transpose(whole, [*range(1, indices.ndim), 0]), batch_dims)


@tagged()
def adv_index(data: Tensor, indices: Sequence[Tensor]) -> Tensor:
    """`data[indices]`, as in NumPy."""
    common = broadcast.broadcast_shape(*(index.shape for index in indices))
    return indexing.gather_nd(data, stack([broadcast_to(index, common) for index in indices], -1), 0)


def _combiner(name: str) -> indexing.Combiner:
    combiners = {"update": lambda old, new: new, "add": operator.add, "mul": operator.mul, "min": te.min, "max": te.max}
    if name not in combiners:
        raise ClassicValueError(f"a scatter combines by one of {', '.join(combiners)}; not {name!r}")
    return combiners[name]


@tagged()
def scatter_elements(
    data: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, reduction: str = "update"
) -> Tensor:
    return indexing.scatter_elements(data, indices, updates, axis_of(axis, data.ndim), _combiner(reduction))


scatter = scatter_elements


def scatter_add(data: Tensor, indices: Tensor, updates: Tensor, axis: int = 0) -> Tensor:
    return scatter_elements(data, indices, updates, axis, "add")


@tagged()
def scatter_nd(data: Tensor, indices: Tensor, updates: Tensor, mode: str = "update") -> Tensor:
    """The first axis of `indices` runs over the coordinates."""
    return indexing.scatter_nd(data, shapes.transpose(indices, [*range(1, indices.ndim), 0]), updates, _combiner(mode))


@tagged()
def one_hot(indices: Tensor, on_value: Any, off_value: Any, depth: int, axis: int, dtype: str) -> Tensor:
    dim = axis_of(axis, indices.ndim + 1)
    on, off = (scalar.cast(value, dtypes.parse(dtype)) for value in (on_value, off_value))
    shape = [*indices.shape[:dim], depth, *indices.shape[dim:]]
    return te.compute(shape, lambda *i: scalar.select(indices[replaced(i, dim)].equal(i[dim]), on, off), "T_one_hot")


@tagged()
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: str = "float32") -> Tensor:
    start, stop = (0, start) if stop is None else (start, stop)
    first, stride = (scalar.cast(value, dtypes.parse(dtype)) for value in (start, step))
    count = arith.ceildiv(stop - start, step) if isinstance(stop, Expr) else max(math.ceil((stop - start) / step), 0)
    return te.compute([count], lambda i: first + i.astype(dtype) * stride, "T_arange")


@tagged()
def meshgrid(a_tuple: Sequence[Tensor], indexing: str) -> list[Tensor]:
    dims = list(range(len(a_tuple)))
    dims[:2] = dims[:2][:: -1 if indexing == "xy" else 1]
    sizes = [a_tuple[dim].size for dim in dims]
    return [
        broadcast_to(reshape(a, replaced([1] * len(dims), dim, a.size)), sizes)
        for a, dim in zip(a_tuple, dims, strict=True)
    ]


@tagged()
def shape(array: Tensor, dtype: str = "int32") -> Tensor:
    def element(i: Expr) -> Expr:
        return arith.linear((scalar.select(i.equal(d), n, 0), 1) for d, n in enumerate(array.shape)).astype(dtype)

    return te.compute([array.ndim], element, "T_shape")


@tagged()
def ndarray_size(array: Tensor, dtype: str = "int32") -> Tensor:
    return te.compute((), lambda: arith.index(array.size).astype(dtype), "T_size")


@tagged("einsum")
def einsum(subscripts: str, *operand: Tensor) -> Tensor:
    return matrices.einsum(subscripts, *operand)


@tagged("matmul")
def matmul(a: Tensor, b: Tensor, transp_a: bool = False, transp_b: bool = False) -> Tensor:
    return matrices.einsum(f"...{'ki' if transp_a else 'ik'},...{'jk' if transp_b else 'kj'}->...ij", a, b)


@tagged("matmul")
def tensordot(a: Tensor, b: Tensor, axes: Any = 2) -> Tensor:
    if not isinstance(axes, Sequence):
        axes = range(a.ndim - axes, a.ndim), range(axes)
    left, right = list(string.ascii_lowercase[: a.ndim]), list(string.ascii_uppercase[: b.ndim])
    for own, other in zip(*(side if isinstance(side, Sequence) else [side] for side in axes), strict=True):
        right[other] = left[own]
    kept = [label for label in left + right if (label in left) != (label in right)]
    return matrices.einsum(f"{''.join(left)},{''.join(right)}->{''.join(kept)}", a, b)


def _running(combine: Any, start: int) -> Any:
    @tagged()
    def apply(data: Tensor, axis: int | None = None, dtype: str | None = None, exclusive: bool | None = None) -> Tensor:
        return indexing.cumulate(
            *_flat(cast(data, dtype) if dtype else data, axis), combine, start, bool(exclusive), False
        )

    return apply


cumsum, cumprod = _running(operator.add, 0), _running(operator.mul, 1)


@tagged()
def topk(
    data: Tensor, k: int = 1, axis: int = -1, ret_type: str = "both", is_ascend: bool = False, dtype: str = "int64"
) -> Any:
    values, places = selection.top_k(data, k if k > 0 else data.shape[axis], axis_of(axis, data.ndim), not is_ascend)
    return {"both": [shapes.identity(values), cast(places, dtype)], "indices": cast(places, dtype)}.get(
        ret_type, shapes.identity(values)
    )


def sort(data: Tensor, axis: int = -1, is_ascend: bool = True) -> Tensor:
    return topk(data, 0, axis, "values", is_ascend)


def argsort(
    data: Tensor, valid_count: None = None, axis: int = -1, is_ascend: bool = True, dtype: str = "float32"
) -> Tensor:
    if valid_count is not None:
        raise UnsupportedError("argsort with valid_count", "mask the other entries with topi.where")
    return topk(data, 0, axis, "indices", is_ascend, dtype)
