"""Operators that move elements and compute nothing."""

from collections.abc import Sequence
from typing import Any, TypeVar

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops.requirements import require
from tilewright.tensor import Tensor, compute

_Item = TypeVar("_Item")


def replaced(items: Sequence[_Item], at: int, *new: Any) -> list[Any]:
    """`items` with the one at `at` replaced by any number of others."""
    return [*items[:at], *new, *items[at + 1 :]]


def identity(x: Tensor) -> Tensor:
    return compute(x.shape, lambda *i: x[i], "copy")


def _matching_groups(old: Sequence[Size], new: Sequence[Size]) -> list[tuple[range, range]]:
    """Runs of axes with equal products, so that a reshape divides only where it must."""
    groups, i, j = [], 0, 0
    while i < len(old) or j < len(new):
        ends = [(a, b) for a in range(i, len(old) + 1) for b in range(j, len(new) + 1) if (a, b) != (i, j)]
        a, b = next(
            (
                end
                for end in sorted(ends, key=sum)
                if arith.same(arith.product(old[i : end[0]]), arith.product(new[j : end[1]]))
            ),
            (len(old), len(new)),
        )
        groups.append((range(i, a), range(j, b)))
        i, j = a, b
    return groups


def reshape(x: Tensor, shape: Sequence[Size]) -> Tensor:
    require(
        arith.index(x.size).equal(arith.product(shape)),
        "a tensor of shape {} cannot be reshaped to {}",
        x.shape,
        list(shape),
    )
    if arith.same(x.size, 0):
        return compute(shape, lambda *i: scalar.const(0, x.dtype), "reshape")
    groups = _matching_groups(x.shape, shape)

    def element(*indices: Expr) -> Expr:
        position: list[Expr] = []
        for old, new in groups:
            flat = arith.ravel([indices[dim] for dim in new], [shape[dim] for dim in new])
            position += arith.unravel(flat, [x.shape[dim] for dim in old])
        return x[position]

    return compute(shape, element, "reshape")


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    require(sorted(order) == list(range(x.ndim)), f"{list(order)} is not an ordering of {x.ndim} axes")
    return compute(
        [x.shape[dim] for dim in order], lambda *i: x[[i[order.index(dim)] for dim in range(x.ndim)]], "transpose"
    )


def strided_slice(x: Tensor, cuts: dict[int, tuple[Size, Size, Size]]) -> Tensor:
    """`cuts` gives the (start, step, count) of each axis that is cut."""
    spans = [cuts.get(dim, (0, 1, size)) for dim, size in enumerate(x.shape)]
    return compute(
        [count for _, _, count in spans],
        lambda *i: x[[start + step * at for (start, step, _), at in zip(spans, i, strict=True)]],
        "slice",
    )


def tile(x: Tensor, repeats: Sequence[Size]) -> Tensor:
    require(len(repeats) == x.ndim, f"{x.ndim} repeats are needed, not {len(repeats)}")
    shape = [size * count for size, count in zip(x.shape, repeats, strict=True)]
    return compute(shape, lambda *i: x[[at % size for at, size in zip(i, x.shape, strict=True)]], "tile")


def repeated(x: Tensor, axis: int, times: Size, size: Size) -> Tensor:
    """Each element `times` over along `axis`, up to `size`."""
    if arith.same(size, 0):
        return strided_slice(x, {axis: (0, 1, 0)})
    needed = arith.ceildiv(size, arith.maximum(times, 1))
    fits = arith.index(x.shape[axis]).equal(needed) | arith.index(size).equal(0)
    require(fits, "there are {} groups, and {} are needed", x.shape[axis], needed)
    return compute(replaced(x.shape, axis, size), lambda *i: x[replaced(i, axis, i[axis] // times)], "repeated")


def pad(x: Tensor, before: Sequence[Size], after: Sequence[Size], mode: str = "constant", fill: Any = 0) -> Tensor:
    """`mode` is "constant", "edge", "reflect" or "wrap". Negative amounts crop."""
    shape = [low + size + high for low, size, high in zip(before, x.shape, after, strict=True)]
    for low, size, high, padded in zip(before, x.shape, after, shape, strict=True):
        if arith.index(low).lo < 0 or arith.index(high).lo < 0:
            require(padded >= 0, "pads of {} and {} crop more than there is in a dimension of {}", low, high, size)
        if mode != "constant" and (arith.index(low).hi > 0 or arith.index(high).hi > 0):
            left = size + arith.minimum(low, 0) + arith.minimum(high, 0)
            require(
                (left > 0) | arith.index(arith.product(shape)).equal(0),
                "pads of {} and {} have no element to repeat in a dimension of {}",
                low,
                high,
                size,
            )

    def source(at: Expr, size: Size, low: Size, high: Size) -> Expr:
        # Cropping comes first, so the modes see only what is left.
        first = arith.maximum(-low, 0)
        count, at = size - first - arith.maximum(-high, 0), at - low - first
        if arith.index(low).hi <= 0 and arith.index(high).hi <= 0:
            return first + at
        if mode == "reflect":
            at = count - 1 - abs(at % arith.maximum(2 * count - 2, 1) - (count - 1))
        return first + arith.minimum(arith.maximum(at % count if mode == "wrap" else at, 0), count - 1)

    def element(*i: Expr) -> Expr:
        if mode != "constant":
            return x[list(map(source, i, x.shape, before, after))]
        position = [at - low for at, low in zip(i, before, strict=True)]
        inside = scalar.all_of(
            test
            for at, size, high in zip(position, x.shape, after, strict=True)
            for test in (at >= 0, arith.index(high).hi <= 0 or at < size)
        )
        return scalar.select(inside, x[position], scalar.cast(fill, x.dtype))

    return compute(shape, element, "padded")


def overwrite_slice(x: Tensor, part: Tensor, axis: int, start: Size, step: Size) -> Tensor:
    """`x` with `part` in place of every `step`-th slice along `axis`, from `start` on."""

    def element(*i: Expr) -> Expr:
        offset = i[axis] - start
        inside = (offset >= 0) & (offset % step < 1) & (offset // step < part.shape[axis])
        return scalar.select(inside, part[replaced(i, axis, offset // step)], x[i])

    return compute(x.shape, element, "overwritten")
