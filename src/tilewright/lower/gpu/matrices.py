"""A contraction on tensor cores. Tiles of both factors pass through shared memory, a few iterations ahead of their use.

    start to copy the first two tiles
    for k:
        await tile k; barrier                  every warp is now done with tile k - 1, too
        start to copy tile k + 2, over that
        for each step: load fragments of the tiles; totals[i, j] += a[i] * b[j]
    store the totals

A tile's rows lie along whichever of depth and position is contiguous in memory, in chunks of 16 bytes. The chunks are
rotated from row to row, so that the eight rows of a fragment fall in different banks.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from tilewright.analysis.lanes import is_aligned_run, same_in_all_lanes
from tilewright.errors import ScheduleError
from tilewright.intrinsics import matrices
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Buffer, Expr, Load, Size, Var
from tilewright.ir.rewrite import at_step, substitute
from tilewright.ir.stmt import (
    BLOCK_KINDS,
    Allocate,
    Barrier,
    For,
    Launch,
    Place,
    Primitive,
    Stmt,
    Store,
    block,
    branch,
    loop,
    map_children,
    substitute_stmt,
)
from tilewright.lower.gpu.launches import thread_number
from tilewright.lower.gpu.operands import Operand, cached_loops, operand_of
from tilewright.lower.nesting import Decorator, wrap
from tilewright.lower.tree import Loop, Nest
from tilewright.target.gpus import VECTOR_BYTES, WARP, Gpu

MOST_STAGES = 3
PORTABLE_SHARED_BYTES = 99 * 1024  # Every GPU with these instructions has this much.
_MATRIX = 8  # Rows of 16 bytes, in what a quarter of a warp loads.


class _Tile:
    """A factor in shared memory, and one warp's fragments of it. `inner` is the instruction's loop along it."""

    def __init__(self, operand: Operand, dtype: str, inner: Var, unrolled: Sequence[Var], stages: int) -> None:
        self.operand, self.inner = operand, inner
        self.element = matrices.unwidened(operand.element, dtype)
        self.chunk = VECTOR_BYTES // dtypes.itemsize(dtype)
        # Only pairs of bytes can be transposed on their way to the registers.
        self.transposed = not operand.is_along_depth and dtypes.itemsize(dtype) == 2
        self.slow, self.fast = (operand.depth, operand.position)[:: 1 if self.transposed else -1]
        self.buffer = Buffer(f"{operand.name}_shared", [stages, self.slow.size, self.fast.size], dtype, "shared")
        self.own = [var for var in operand.position_loops if var in set(unrolled)]
        self.count = math.prod(int(var.hi) + 1 for var in self.own)
        self.registers = 2 * (int(inner.hi) + 1) // _MATRIX  # Of one fragment.
        self.fragments = Buffer(f"{operand.name}_fragments", [self.count, self.registers], "uint32", "register")

    @property
    def number(self) -> Expr:
        """Of the fragment that the loops are at."""
        return arith.ravel(self.own, [var.size for var in self.own])

    def _place(self, stage: Size, row: Expr, chunk: Expr, within: Size = 0) -> Place:
        period = math.gcd((int(self.fast.hi) + 1) // self.chunk, _MATRIX)
        rotated = chunk // period * period + (chunk + row // (_MATRIX // period)) % period
        return self.buffer, (arith.index(stage), row, rotated * self.chunk + within)

    def fill(self, stage: Size, thread: Expr, threads: int) -> Stmt:
        """Shares the chunks among the threads. `asynchronous_copies` takes each loop over one's elements."""
        assert self.element is not None
        rows, chunks = int(self.slow.hi) + 1, (int(self.fast.hi) + 1) // self.chunk
        step, lane = Var("step", -(-rows * chunks // threads)), Var("lane", self.chunk)
        piece = step * threads + thread
        in_rows = self.transposed or self.operand.is_along_depth
        row, chunk = (piece // chunks, piece % chunks) if in_rows else (piece % rows, piece // rows)
        value = substitute(self.element, {self.slow: row, self.fast: chunk * self.chunk + lane})
        copy = For(lane, "tensorized", Store(*self._place(stage, row, chunk, lane), value))
        return loop(step, "unrolled", branch(piece < rows * chunks, copy))

    def load(self, stage: Expr, lane: Expr, steps: Var) -> Stmt:
        """Loads the fragments. Each quarter of the warp gives the addresses of one register's eight rows."""
        together = 4 if self.count * self.registers % 4 == 0 else 2
        turn = Var("fragment", self.count * self.registers // together)
        number, register = arith.unravel(turn * together + lane // _MATRIX % together, [self.count, self.registers])
        deep, wide = arith.unravel(register, [2, self.registers // 2])
        digits = dict(zip(self.own, arith.unravel(number, [var.size for var in self.own]), strict=True))
        at = {self.inner: wide * _MATRIX, steps: deep * self.chunk, **digits}
        depth, position = (substitute(index, at) for index in self.operand.indices)
        row, column = (depth, position) if self.transposed else (position, depth)
        first = tuple(arith.unravel(turn * together, [self.count, self.registers]))
        places = (self.fragments, first), self._place(stage, row + lane % _MATRIX, column // self.chunk)
        return loop(turn, "unrolled", Primitive(f"load_{together}_matrices{'_transposed' * self.transposed}", places))


def stages_for(tile_bytes: int, gpu: Gpu) -> int:
    return MOST_STAGES if MOST_STAGES * tile_bytes <= min(gpu.shared_bytes, PORTABLE_SHARED_BYTES) else 2


def on_tensor_cores(nest: Nest, gpu: Gpu, finish: Callable[[Sequence[Expr]], Stmt], decorate: Decorator) -> Stmt:
    """The statements of a nest whose innermost loops are a matrix instruction's."""
    wanted = nest.stage.matrix_product
    assert wanted is not None
    outer, depth, inner = _bands(nest)
    rows, columns, steps = (each.var for axis in wanted.loops for each in inner if each.axis is axis)
    factors, intrinsic = wanted.factors_of(nest.stage.reduction), wanted.intrinsic
    operands = [operand_of(nest, factor, inner, last=(rows, columns, steps)) for factor in factors]
    spatial = [each for each in inner if not each.reduces]
    for each in spatial:
        if sum(each.var in set(operand.position_loops) for operand in operands) != 1:
            raise _refusal(nest, f"not just one factor varies along {each.axis.name!r}; move it outside the reduction")

    lane = nest.launch.setdefault("threadIdx.x", Var("lane", WARP))
    if not arith.same(lane.size, WARP):
        raise _refusal(nest, f"the stage that holds it has {lane.size} threads along threadIdx.x, not {WARP}")
    unrolled = [each.var for each in spatial if each.iterates]
    size = sum(int(o.depth.hi + 1) * int(o.position.hi + 1) for o in operands) * dtypes.itemsize(intrinsic.left)
    stages = stages_for(size, gpu)
    left = _Tile(operands[0], intrinsic.left, rows, unrolled, stages)
    right = _Tile(operands[1], intrinsic.right, columns, unrolled, stages)
    totals = Buffer(f"{nest.stage.name}_tile", [left.count, right.count, matrices.TOTALS], intrinsic.total, "register")

    def for_each_fragment(body: Stmt) -> Stmt:
        for var in reversed(unrolled):
            body = For(var, "unrolled", body)
        return body

    def start(turn: Expr) -> Stmt:
        fills = block(tile.fill(depth.position % stages, *thread_number(nest)) for tile in (left, right))
        fills = fills if depth.is_unit else substitute_stmt(fills, {depth.var: turn})
        return block([branch(turn < depth.var.size, fills), Primitive("commit_copies")])

    zero, half, element = arith.index(0), Var("half", 2), Var("element", 2)
    fragments = [(tile.fragments, (tile.number, zero)) for tile in (left, right)]
    multiply = Primitive(intrinsic.identifier, ((totals, (left.number, right.number, zero)), *fragments))
    step = block(
        [*(tile.load(depth.position % stages, lane, steps) for tile in (left, right)), for_each_fragment(multiply)]
    )
    within = [replace(each, kind="unrolled") for each in inner if each.reduces and each.iterates]
    turn = [
        Primitive(f"await_all_but_{stages - 2}"),
        Barrier(),
        start(depth.position + stages - 1),
        wrap(within, [], step),
    ]

    def for_each_total(body: Stmt) -> Stmt:
        place = dict(zip((rows, columns), matrices.place_of_total(lane, half, element), strict=True))
        return for_each_fragment(For(half, "unrolled", For(element, "vectorized", substitute_stmt(body, place))))

    own = left.number, right.number, 2 * half + element
    body = block([
        for_each_total(Store(totals, own, scalar.const(0, totals.dtype))),
        *(start(arith.index(ahead)) for ahead in range(stages - 1)),
        wrap([depth], [], block(turn)),
        for_each_total(branch(scalar.all_of(nest.guards), finish([scalar.load(totals, own)]))),
        *[Barrier()] * any(each.iterates for each in (*nest.enclosing, *outer)),
    ])  # fmt: skip
    for buffer in (totals, left.fragments, right.fragments, right.buffer, left.buffer):
        body = Allocate(buffer, body)
    return wrap(outer, [], body, decorate)


def _refusal(nest: Nest, cause: str) -> ScheduleError:
    return ScheduleError(f"{nest.stage.name!r} cannot use tensor cores: {cause}")


def _bands(nest: Nest) -> tuple[list[Loop], Loop, list[Loop]]:
    """The loops outside the one that caches the operands, that one, and those of a tile."""
    stage, wanted = nest.stage, nest.stage.matrix_product
    assert wanted is not None
    if any(stage.kinds.get(axis) != "tensorized" for axis in wanted.loops):
        raise _refusal(nest, "it was rearranged after it was tensorized; make tensorize its last step")
    if stage.operand_cache is None:
        raise _refusal(nest, "they read shared memory; call cache_operands on the outer part of the reduction")
    at, inner = cached_loops(nest)
    if not set(wanted.loops) <= {each.axis for each in inner}:
        raise _refusal(nest, "the instruction's loops must be inside the one that caches the operands")
    for each in nest.loops:
        is_other_reduction = each.reduces and not each.is_unit and each is not nest.loops[at] and each not in inner
        if each.attached or is_other_reduction:
            raise _refusal(nest, f"{each.axis.name!r} holds another stage, or reduces outside the caching loop")
        if each.kind in ("threadIdx.x", "vthread", "vectorized") or (each.reduces and each.is_bound):
            raise _refusal(
                nest, f"{each.axis.name!r} is {each.kind}; bind warps to threadIdx.y and z, and no reduction"
            )
    outer = [each for each in nest.loops[:at] if each not in inner or each.kind in BLOCK_KINDS]
    return outer, nest.loops[at], inner


def asynchronous_copies(launch: Launch) -> Launch:
    """Leaves to the copy engine each chunk that lies in memory just as a tile wants it. Threads compute the others."""

    def visit(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, For) or stmt.kind != "tensorized":
            return map_children(stmt, visit)
        assert isinstance(stmt.body, Store)
        return _as_copy(stmt.body, stmt.var) or For(stmt.var, "unrolled", stmt.body)

    return replace(launch, body=visit(launch.body))


def _as_copy(store: Store, lane: Var) -> Stmt | None:
    value, conditions = store.value, []
    while arith.is_op(value, "select") and scalar.is_const(value.args[2], 0):
        conditions.append(same_in_all_lanes(value.args[0], lane))
        value = value.args[1]
    is_plain = isinstance(value, Load) and value.buffer.table is None and not any(arg.reads for arg in value.args)
    if not is_plain or any(condition is None or condition.reads for condition in conditions):
        return None
    assert isinstance(value, Load)
    if value.buffer.scope == "shared" or not is_aligned_run(value.buffer.offset(value.args), lane):
        return None
    ends = (store.buffer, store.indices), (value.buffer, value.args)
    places = tuple((buffer, tuple(at_step(index, lane, 0) for index in indices)) for buffer, indices in ends)
    return Primitive("copy_async", places, (scalar.all_of(each for each in conditions if each is not None),))
