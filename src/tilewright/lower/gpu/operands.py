"""The tiles of `cache_operands`: each factor of a contraction, copied to shared memory by the whole block.

A tile is `[depth, position]`. Depth counts the reduction loops inside the caching one; position counts
the spatial loops inside it, threads included, that the factor depends on. Consecutive threads fetch
along whichever of the two is contiguous in memory.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilewright.analysis.safety import guard_reads
from tilewright.errors import ScheduleError
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Buffer, Expr, Var
from tilewright.ir.rewrite import loads, substitute, substituter
from tilewright.ir.stmt import BLOCK_KINDS, Allocate, Producer, Stmt, Store, block, branch, loop, map_exprs
from tilewright.lower.gpu.launches import thread_number
from tilewright.lower.nesting import Decorator
from tilewright.lower.tree import Loop, Nest
from tilewright.schedule.placement import contracted_factors
from tilewright.schedule.relations import natural_order
from tilewright.target.gpus import VECTOR_BYTES
from tilewright.tensor import Compute
from tilewright.tensor.core import tensors_read

_BANK_PADDING = 4  # Elements after each row of a tile that is filled by columns, to spread it over the banks.


@dataclass(frozen=True, eq=False)
class Operand:
    """A factor's `element` at a `depth` and a `position` of its tile, and the loops that each of those counts."""

    name: str
    element: Expr
    depth: Var
    position: Var
    depth_loops: list[Var]
    position_loops: list[Var]

    @property
    def indices(self) -> list[Expr]:
        """The depth and position that the loops are at."""
        return [arith.ravel(side, [var.size for var in side]) for side in (self.depth_loops, self.position_loops)]

    @property
    def is_along_depth(self) -> bool:
        """Whether that is the way in which its elements lie closer in memory."""
        return _distance(self.element, self.depth) < _distance(self.element, self.position)


def cached_loops(nest: Nest) -> tuple[int, list[Loop]]:
    """The position of the loop that caches the operands, and the loops that a tile covers."""
    stage, factors = nest.stage, contracted_factors(nest.stage)
    producers = [stage.schedule[tensor] for tensor in tensors_read(*factors)]
    outside = {nested.stage: nested.scope for loop in nest.enclosing for nested in loop.attached}
    is_visible = all(not producer.attachment or outside.get(producer) == "shared" for producer in producers)
    if (nest.enclosing and nest.scope != "shared") or not is_visible or not factors:
        raise ScheduleError(
            f"{stage.name!r} caches its operands, so it must be a sum of products at the root or in shared memory, "
            "and what it multiplies must be inlined, at the root, or in shared memory outside it"
        )
    depth = next(at for at, each in enumerate(nest.loops) if each.axis is stage.operand_cache)
    inner = [
        each
        for at, each in enumerate(nest.loops)
        if not each.is_unit and each.kind not in BLOCK_KINDS and (at > depth or each.is_bound)
    ]
    for each in inner:
        if not isinstance(each.var.size, int):
            raise ScheduleError(
                f"{stage.name!r} caches its operands outside the loop {each.axis.name!r}, whose extent is "
                f"{each.var.size}; split that, and cache inside the outer part"
            )
    return depth, inner


def cache_operands(nest: Nest, decorate: Decorator) -> tuple[Nest, Decorator]:
    """The nest as it is once it reads its tiles, and a decorator that also fills them."""
    stage = nest.stage
    if stage.operand_cache is None:
        return nest, decorate
    depth, inner = cached_loops(nest)
    operands = [operand_of(nest, factor, inner) for factor in contracted_factors(stage)]
    tiles, fills = zip(*(_tile(nest, operand) for operand in operands), strict=True)

    def with_tiles(each: Loop, body: Stmt) -> Stmt:
        body = decorate(each, body)
        if each is nest.loops[depth]:
            body = block([*(Producer(fill, stage.double_buffered) for fill in fills), body])
            for tile in tiles:
                body = Allocate(tile, body)
        return body

    left, right = (scalar.load(tile, operand.indices) for tile, operand in zip(tiles, operands, strict=True))
    return replace(nest, sources=(left * right,), reduction_guards=[], padded=True), with_tiles


def operand_of(nest: Nest, factor: Expr, inner: Sequence[Loop], last: Sequence[Var] = ()) -> Operand:
    """`last` are loops that must count fastest."""
    stage = nest.stage
    value = substituter(nest.points)(factor)
    order = natural_order(stage.relations, [*stage.op.axis, *stage.op.reduce_axis])
    # The lanes of a vector have an axis of their own, and go last.
    ordered = sorted(inner, key=lambda each: len(order) if each.var in set(last) else order.get(each.axis, len(order)))
    used = [each for each in ordered if not each.reduces and each.var in value.vars]
    sides = [[each.var for each in ordered if each.reduces], [each.var for each in used]]
    depth, position = (Var("at", arith.product(var.size for var in side)) for side in sides)

    others = {each.var for each in inner if not each.reduces and each not in used}
    guards = [guard for guard in nest.guards if guard.vars.isdisjoint(others)]
    element = scalar.select(scalar.all_of([*guards, *nest.reduction_guards]), value, scalar.const(0, factor.dtype))
    if len(guards) < len(nest.guards):  # Those left out may have been what kept a read in range.
        (element,), _ = guard_reads(Compute(stage.name, [], [element]))
    digits = {
        var: digit
        for side, whole in zip(sides, (depth, position), strict=True)
        for var, digit in zip(side, arith.unravel(whole, [var.size for var in side]), strict=True)
    }
    name = next((tensor.name for tensor in tensors_read(factor)), "operand")
    return Operand(name, substitute(element, digits), depth, position, sides[0], sides[1])


def _tile(nest: Nest, operand: Operand) -> tuple[Buffer, Stmt]:
    """A tile, and what fills it."""
    coordinates, by_depth = (operand.depth, operand.position), operand.is_along_depth
    rows, columns = (int(var.hi) + 1 for var in coordinates)
    tile = Buffer(f"{operand.name}_shared", [rows, columns + _BANK_PADDING * by_depth], operand.element.dtype, "shared")
    return tile, _fill(nest, Store(tile, coordinates, operand.element), *coordinates[:: -1 if by_depth else 1])


def _offsets(element: Expr) -> list[Expr]:
    return [read.buffer.offset(read.args) for read in loads(element) if read.buffer.table is None and read.args]


def _distance(element: Expr, coordinate: Var) -> float:
    """How far apart in memory the first two elements along `coordinate` lie."""
    gaps = []
    for offset in _offsets(element) if coordinate.hi else ():
        origin = {var: 0 if var.extent is not None else 64 for var in offset.vars}
        gaps.append(arith.as_size(substitute(offset, origin | {coordinate: 1}) - substitute(offset, origin)))
    return min((abs(gap) for gap in gaps if isinstance(gap, int) and gap), default=math.inf)


def _fill(nest: Nest, copy: Store, slow: Var, fast: Var) -> Stmt:
    """Shares `copy` among the threads, which lie along `fast`, in the widest vectors that keep all of them busy."""
    element, (thread, threads) = copy.value, thread_number(nest)
    rows, columns = int(slow.hi) + 1, int(fast.hi) + 1
    width = math.gcd(columns, VECTOR_BYTES // max(dtypes.itemsize(element.dtype), 4))
    while True:
        pieces = rows * columns // width
        step, lane = Var("step", -(-pieces // threads)), Var("lane", width)
        piece = step * threads + thread
        at = substituter({slow: piece // (columns // width), fast: piece % (columns // width) * width + lane})
        strides = [arith.stride(offset, lane) for offset in _offsets(at(element))]
        if width == 1 or (pieces >= threads and any(stride == 1 for stride in strides if isinstance(stride, int))):
            break
        width //= 2
    store = loop(lane, "vectorized", map_exprs(copy, at))
    return loop(step, "unrolled", branch(piece < pieces, store))
