"""Double buffering: the next tile is on its way to registers while this one is used.

    for k:                  ->   next = fetch(0)
        tile = fetch(k)          for k:
        use(tile)                    tile[k % 2] = next
                                     if k + 1 < n: next = fetch(k + 1)
                                     barrier
                                     use(tile[k % 2])

With two halves, one barrier an iteration is enough. A producer that is more than a short copy from
global memory stays as it is.
"""

import math
from dataclasses import replace

from tilewright.ir import scalar
from tilewright.ir.expr import Buffer, Var
from tilewright.ir.rewrite import buffers_read
from tilewright.ir.stmt import (
    NOTHING,
    Allocate,
    Barrier,
    Block,
    For,
    If,
    Launch,
    Producer,
    Stmt,
    Store,
    all_exprs,
    allocated_in,
    block,
    branch,
    map_children,
    relocate,
    substitute_stmt,
)

_MAX_HELD = 64  # Elements that a thread may hold for one tile.


def double_buffers(launch: Launch) -> Launch:
    on_chip = set(allocated_in(launch))

    def visit(stmt: Stmt) -> Stmt:
        stmt = map_children(stmt, visit)
        return _pipeline(stmt, on_chip) if isinstance(stmt, For) else stmt

    return replace(launch, body=visit(launch.body))


def _as_copy(producer: Producer, on_chip: set[Buffer]) -> tuple[list[Var], Store] | None:
    """A producer's loops and its store, if it is nothing more."""
    stmt, loops = producer.body, []
    while isinstance(stmt, For) or (isinstance(stmt, If) and stmt.otherwise is NOTHING):
        loops += [stmt.var] if isinstance(stmt, For) else []
        stmt = stmt.body if isinstance(stmt, For) else stmt.then
    short = all(isinstance(var.size, int) for var in loops) and math.prod(var.hi + 1 for var in loops) <= _MAX_HELD
    if (
        producer.double_buffered
        and isinstance(stmt, Store)
        and short
        and on_chip.isdisjoint(buffers_read(*all_exprs(producer)))
    ):
        return loops, stmt
    return None


def _with_store(stmt: Stmt, store: Store) -> Stmt:
    if isinstance(stmt, For) and stmt.kind == "serial":
        stmt = For(stmt.var, "unrolled", stmt.body)  # Only constant indices keep an array in registers.
    return store if isinstance(stmt, Store) else map_children(stmt, lambda child: _with_store(child, store))


def _pipeline(outer: For, on_chip: set[Buffer]) -> Stmt:
    tiles: dict[Buffer, Buffer] = {}
    held: list[Buffer] = []
    fetches: list[Stmt] = []
    commits: list[Stmt] = []

    def extract(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Producer) and (copy := _as_copy(stmt, on_chip)):
            loops, store = copy
            tile = store.buffer
            tiles[tile] = Buffer(tile.name, [2, *tile.shape], tile.dtype, tile.scope)
            held.append(Buffer(f"{tile.name}_next", [var.size for var in loops], tile.dtype, "register"))
            fetches.append(_with_store(stmt.body, Store(held[-1], tuple(loops), store.value)))
            commits.append(_with_store(stmt.body, replace(store, value=scalar.load(held[-1], loops))))
            return NOTHING
        stmt = map_children(stmt, extract) if isinstance(stmt, Allocate | Block) else stmt
        return stmt.body if isinstance(stmt, Allocate) and stmt.buffer in tiles else stmt

    var, rest = outer.var, extract(outer.body)
    if not tiles:
        return outer
    first, following = (
        branch(at < outer.extent, substitute_stmt(block(fetches), {var: at})) for at in (var * 0, var + 1)
    )
    body = relocate(
        block([*commits, following, Barrier(), rest]),
        lambda buffer, at: (tiles[buffer], (var % 2, *at)) if buffer in tiles else (buffer, at),
    )
    result = block([first, For(var, outer.kind, body)])
    for buffer in (*held, *tiles.values()):
        on_chip.add(buffer)
        result = Allocate(buffer, result)
    return result
