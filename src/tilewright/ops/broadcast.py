"""NumPy's broadcasting, for sizes that may be symbolic."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Const, Expr, Size
from tilewright.ops.requirements import require
from tilewright.tensor import Tensor, compute


def _is_capped(size: Size, other: Size) -> bool:
    """Whether `size` is `min(other, c)` for a `c` above one, as when a table is sliced to a length.

    Such a size is one only when `other` is, so the two never stretch each other.
    """
    node = arith.index(size)
    return (
        arith.is_op(node, "min")
        and arith.same(node.args[0], other)
        and isinstance(node.args[1], Const)
        and node.args[1].value > 1
    )


def _join(a: Size, b: Size) -> Size:
    if arith.same(a, b) or arith.same(b, 1):
        return a
    if arith.same(a, 1):
        return b
    x, y = arith.index(a), arith.index(b)
    message = "the sizes {} and {} cannot be broadcast together", a, b
    for size, other in ((a, b), (b, a)):
        if _is_capped(size, other):
            require(x.equal(y), *message)
            return other
    require(x.equal(y) | x.equal(1) | y.equal(1), *message)
    for size, other in ((x, y), (y, x)):
        already_joined = (
            arith.is_op(size, "select")
            and any(arg is other for arg in size.args[1:])
            and size.args[0] is size.args[2].equal(1)
        )
        if size.lo > 1 or size.hi < 1 or already_joined:
            return arith.as_size(size)
    first, second = sorted((x, y), key=lambda node: node.serial)
    return scalar.select(first.equal(1), second, first)


def broadcast_shape(*shapes: Sequence[Size]) -> tuple[Size, ...]:
    rank = max(map(len, shapes))
    padded = [(1,) * (rank - len(shape)) + tuple(shape) for shape in shapes]
    return tuple(functools.reduce(_join, sizes) for sizes in zip(*padded, strict=True))


def stretch(own: Sequence[Size], shape: Sequence[Size], indices: Sequence[Expr]) -> list[Size]:
    """The position in a tensor of shape `own` that `indices` into the broadcast `shape` stand for."""
    skipped = len(shape) - len(own)
    return [
        at if arith.same(size, full) or _is_capped(size, full) else scalar.select(arith.index(size).equal(1), 0, at)
        for size, full, at in zip(own, shape[skipped:], indices[skipped:], strict=True)
    ]


def elementwise(function: Callable[..., Any], *tensors: Tensor, name: str = "map") -> Tensor:
    shape = broadcast_shape(*(tensor.shape for tensor in tensors))
    return compute(shape, lambda *i: function(*(t[stretch(t.shape, shape, i)] for t in tensors)), name)


def expand(x: Tensor, shape: Sequence[Size]) -> Tensor:
    full = broadcast_shape(x.shape, shape)
    return compute(full, lambda *i: x[stretch(x.shape, full, i)], "expand")
