"""Launches for a stage that is written as loops, such as top-k, a scatter or a running total.

Each of its outermost statements is a launch, with a thread for each iteration of the parallel and independent loops
in it. A stage that has none, or that keeps variables from one statement to the next, is left to the host.
"""

from tilewright.ir import arith
from tilewright.ir.expr import Buffer, Expr, Size, Var
from tilewright.ir.stmt import (
    Allocate,
    Block,
    For,
    Launch,
    Let,
    Stmt,
    allocated_in,
    block,
    branch,
    map_children,
    relocate,
    substitute_stmt,
    walk_stmts,
)
from tilewright.lower.gpu.launches import launched
from tilewright.target.gpus import Gpu

_BLOCK = 64
_MOST_PRIVATE = 16  # Elements of scratch that a thread keeps to itself. More are in the GPU's memory.


def _spread_loops(stmt: Stmt) -> list[For]:
    loops = [node for node in walk_stmts(stmt) if isinstance(node, For)]
    return [each for each in loops if each.kind == "independent" or (each.kind == "parallel" and each is stmt)]


def as_launches(name: str, body: Stmt, gpu: Gpu) -> Stmt | None:
    parts = body.stmts if isinstance(body, Block) else (body,)
    if any(isinstance(part, Allocate | Let) for part in parts) or not any(map(_spread_loops, parts)):
        return None
    return block(_launch(name, part, gpu) for part in parts)


def _threads_for(each: For, is_outermost: bool) -> Size:
    """An inner loop has at least one, since the statements around it run even if it is empty."""
    if any(var.extent is not None for var in each.extent.vars):
        return int(each.extent.hi)
    return arith.as_size(arith.maximum(each.extent, 0 if is_outermost else 1))


def _launch(name: str, stmt: Stmt, gpu: Gpu) -> Stmt:
    counts = {each.var: _threads_for(each, each is stmt) for each in _spread_loops(stmt)}
    count = arith.product(counts.values())
    width = int(max(1, min(_BLOCK, gpu.max_threads, arith.index(count).hi)))
    group, member = Var("block", arith.ceildiv(count, width)), Var("thread", width)
    thread = group * width + member
    if arith.same(count, 0):
        return block([])
    digits = dict(zip(counts, arith.unravel(thread, list(counts.values())), strict=True))
    homes = {buffer: _home(buffer, count) for buffer in allocated_in(stmt)}

    def visit(node: Stmt) -> Stmt:
        if isinstance(node, For) and node.var in digits:
            return branch(digits[node.var] < node.extent, visit(node.body))
        if isinstance(node, Allocate):
            home = homes[node.buffer]
            return Allocate(home, visit(node.body)) if home.scope == "register" else visit(node.body)
        node = map_children(node, visit)
        return For(node.var, "serial", node.body) if isinstance(node, For) else node

    def move(buffer: Buffer, indices: tuple[Expr, ...]) -> tuple[Buffer, tuple[Expr, ...]]:
        home = homes.get(buffer, buffer)
        return home, (*indices, thread) if len(home.shape) > len(buffer.shape) else indices

    body = branch(thread < count, substitute_stmt(relocate(visit(stmt), move), digits))
    result = launched(Launch(name, {"blockIdx.x": group, "threadIdx.x": member}, body), gpu)
    for home in homes.values():
        result = Allocate(home, result) if home.scope == "device" else result
    return result


def _home(scratch: Buffer, threads: Size) -> Buffer:
    if isinstance(scratch.size, int) and scratch.size <= _MOST_PRIVATE:
        return Buffer(scratch.name, scratch.shape, scratch.dtype, "register")
    return Buffer(scratch.name, [*scratch.shape, threads], scratch.dtype, "device")
