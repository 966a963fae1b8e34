"""Takes the masks off a register tile's arithmetic. Lanes past the edge are never stored, so they may hold anything.

for k:                                       for k:
    for lane in vectorized(16):         ->       for lane in vectorized(16):
        if 16 * j + lane < n:                        t[lane] += a * select(16 * j + lane < n, b[k, lane], 0)
            t[lane] += a * b[k, lane]
"""

from collections.abc import Set

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Buffer, Expr, Fail, Instruction, Load, Var
from tilewright.ir.rewrite import at_step, loads, substitute, walk
from tilewright.ir.stmt import NOTHING, Allocate, For, If, Stmt, Store, branch, map_children, walk_stmts
from tilewright.tensor import Tensor


def unmask_tiles(stmt: Stmt) -> Stmt:
    stmt = map_children(stmt, unmask_tiles)
    if not isinstance(stmt, Allocate) or stmt.buffer.scope != "register":
        return stmt
    loops = [node for node in walk_stmts(stmt) if isinstance(node, For)]
    if len({loop.var for loop in loops if loop.kind == "vectorized"}) != 1:  # Its lanes may be merged at the end.
        return stmt
    steps, unrolled = ({loop.var for loop in loops if loop.kind == kind} for kind in ("serial", "unrolled"))
    tile = stmt.buffer

    def visit(node: Stmt) -> Stmt:
        if isinstance(node, For) and node.kind == "vectorized":
            return _unmasked(node, tile, steps, unrolled)
        return map_children(node, visit)

    return visit(stmt)


def _unmasked(loop: For, tile: Buffer, steps: Set[Var], unrolled: Set[Var]) -> Stmt:
    guard, lane = loop.body, loop.var
    if not isinstance(guard, If) or guard.otherwise is not NOTHING or not guard.condition.vars.isdisjoint(steps):
        return loop
    store, parts = guard.then, scalar.conjuncts(guard.condition)
    if not isinstance(store, Store) or store.buffer is not tile or not all(_cuts_the_end(part, lane) for part in parts):
        return loop
    risky = [
        read for read in loads(store.value) if lane in read.vars and read.buffer is not tile and not _is_safe(read)
    ]
    nodes = list(walk(store.value))
    if any(isinstance(node, Fail) or (risky and isinstance(node, Instruction)) for node in nodes):
        return loop
    if any(index.reads for read in risky for index in read.args):
        return loop
    masked = {read: scalar.select(guard.condition, read, scalar.const(0, read.dtype)) for read in risky}
    step = Store(tile, store.indices, substitute(store.value, masked))
    # Skipping a vector pays only if unrolling decides it: a branch in this loop costs more than the arithmetic.
    needed = [at_step(part, lane, 0) for part in parts if lane not in part.vars or part.vars <= unrolled | {lane}]
    return branch(scalar.all_of(needed), For(lane, "vectorized", step))


def _cuts_the_end(condition: Expr, lane: Var) -> bool:
    """Whether it holds in the first lane if it does in any."""
    x = arith.negative_part(condition)
    return x is not None and not x.reads and isinstance(stride := arith.stride(x, lane), int) and stride >= 0


def _is_safe(read: Load) -> bool:
    """Whether it stays within a weight in every lane. Packing has filled those to whole vectors with zeros."""
    tensor, offset = read.buffer, read.buffer.offset(read.args)
    is_weight = isinstance(tensor, Tensor) and tensor.op.constant
    return is_weight and offset.lo >= 0 and offset.hi < arith.index(tensor.size).lo
