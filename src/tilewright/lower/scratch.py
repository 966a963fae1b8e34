"""Moves heap buffers out of the loops. One that was inside a parallel loop gets a copy for each thread."""

from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Buffer, Expr
from tilewright.ir.stmt import THREAD, THREAD_COUNT, Allocate, For, Place, Stmt, map_children, relocate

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
        inside = in_parallel or (isinstance(node, For) and node.kind == "parallel")
        return map_children(node, lambda child: strip(child, inside))

    def move(buffer: Buffer, indices: tuple[Expr, ...]) -> Place:
        return (hoisted[buffer], (indices[0] + starts[buffer],)) if buffer in starts else (buffer, indices)

    body = strip(stmt, False)
    if starts:
        body = relocate(body, move)
    for buffer in reversed(hoisted.values()):
        body = Allocate(buffer, body)
    return body
