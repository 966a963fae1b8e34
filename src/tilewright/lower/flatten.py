"""Gives each allocated buffer one dimension and a home: registers, the stack or the heap."""

from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Buffer, Expr, Size
from tilewright.ir.stmt import Allocate, Place, Stmt, map_children, relocate, walk_stmts

MAX_STACK_BYTES = 16 * 1024
_CACHE_LINE = 64
_ALIASING_STRIDE = 1024  # Rows a multiple of this many bytes apart compete for the same few cache sets.


def padded_strides(buffer: Buffer) -> tuple[list[Size], Size]:
    """The stride of each dimension, and the total size."""
    itemsize = dtypes.itemsize(buffer.dtype)
    strides: list[Size] = []
    size: Size = 1
    for extent in reversed(buffer.shape):
        terms, constant = arith.terms_of(size * itemsize)
        aliases = all(part % _ALIASING_STRIDE == 0 for part in (constant, *terms.values()))
        if aliases and buffer.scope != "register" and not arith.same(extent, 1):
            size = size + _CACHE_LINE // itemsize
        strides.insert(0, size)
        size = arith.as_size(size * arith.maximum(extent, 0))
    return strides, size


def flatten_buffers(stmt: Stmt) -> Stmt:
    flat: dict[Buffer, tuple[Buffer, list[Size]]] = {}
    for buffer in (node.buffer for node in walk_stmts(stmt) if isinstance(node, Allocate)):
        strides, size = padded_strides(buffer)
        small = isinstance(size, int) and size * dtypes.itemsize(buffer.dtype) <= MAX_STACK_BYTES
        scope = "stack" if small and buffer.scope == "heap" else buffer.scope
        flat[buffer] = Buffer(buffer.name, [size], buffer.dtype, scope), strides

    def move(buffer: Buffer, indices: tuple[Expr, ...]) -> Place:
        if buffer not in flat:
            return buffer, indices
        home, strides = flat[buffer]
        return home, (arith.linear((at * stride, 1) for at, stride in zip(indices, strides, strict=True)),)

    def declare(node: Stmt) -> Stmt:
        return (
            Allocate(flat[node.buffer][0], declare(node.body))
            if isinstance(node, Allocate)
            else map_children(node, declare)
        )

    return declare(relocate(stmt, move))
