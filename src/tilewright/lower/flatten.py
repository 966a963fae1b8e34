"""Gives each allocated buffer one dimension and a home: registers, the stack or the heap."""

from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Buffer, Expr, Load, Size
from tilewright.ir.rewrite import rewriter
from tilewright.ir.stmt import Allocate, Prefetch, Stmt, Store, map_children, map_exprs, walk_stmts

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

    def locate(buffer: Buffer, indices: tuple[Expr, ...]) -> tuple[Buffer, tuple[Expr, ...]]:
        home, strides = flat[buffer]
        return home, (arith.linear((at * stride, 1) for at, stride in zip(indices, strides, strict=True)),)

    def read(node: Expr) -> Expr | None:
        return scalar.load(*locate(node.buffer, node.args)) if isinstance(node, Load) and node.buffer in flat else None

    def write(store: Store) -> Store:
        return Store(*locate(store.buffer, store.indices), store.value) if store.buffer in flat else store

    def declare(node: Stmt) -> Stmt:
        if isinstance(node, Allocate):
            return Allocate(flat[node.buffer][0], declare(node.body))
        if isinstance(node, Prefetch) and node.buffer in flat:
            return Prefetch(flat[node.buffer][0], node.offset)
        return map_children(node, declare)

    return declare(map_exprs(stmt, rewriter(read), write))
