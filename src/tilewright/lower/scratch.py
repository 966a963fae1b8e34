"""Moves heap buffers out of the loops. One that was inside a parallel loop gets a copy for each thread."""

from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Buffer, Expr, Load
from tilewright.ir.rewrite import rewriter
from tilewright.ir.stmt import THREAD, THREAD_COUNT, Allocate, For, Prefetch, Stmt, Store, map_children, map_exprs

_THREAD_GAP = 128  # Bytes. Neighbouring cache lines are fetched in pairs, so threads keep two apart.


def hoist_scratch(stmt: Stmt) -> Stmt:
    hoisted: dict[Buffer, Buffer] = {}
    starts: dict[Buffer, Expr] = {}

    def strip(node: Stmt, in_parallel: bool) -> Stmt:
        if isinstance(node, Allocate) and node.buffer.scope == "heap":
            buffer = node.buffer
            if in_parallel and buffer not in starts:
                gap = _THREAD_GAP // dtypes.itemsize(buffer.dtype)
                share = arith.ceildiv(buffer.size, gap) * gap
                hoisted[buffer] = Buffer(buffer.name, [share * THREAD_COUNT], buffer.dtype)
                starts[buffer] = THREAD * share
            hoisted.setdefault(buffer, buffer)
            return strip(node.body, in_parallel)
        if isinstance(node, Prefetch) and node.buffer in starts:
            return Prefetch(hoisted[node.buffer], node.offset + starts[node.buffer])
        inside = in_parallel or (isinstance(node, For) and node.kind == "parallel")
        return map_children(node, lambda child: strip(child, inside))

    def read(node: Expr) -> Expr | None:
        if isinstance(node, Load) and node.buffer in starts:
            return scalar.load(hoisted[node.buffer], [node.args[0] + starts[node.buffer]])
        return None

    def write(store: Store) -> Store:
        if store.buffer in starts:
            return Store(hoisted[store.buffer], (store.indices[0] + starts[store.buffer],), store.value)
        return store

    body = strip(stmt, False)
    if starts:
        body = map_exprs(body, rewriter(read), write)
    for buffer in reversed(hoisted.values()):
        body = Allocate(buffer, body)
    return body
