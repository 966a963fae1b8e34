"""Spreads the prefetch of an operand's next block over the loops that read this one."""

from tilewright.analysis.regions import span_of
from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Buffer, Expr, Load
from tilewright.ir.prove import prove
from tilewright.ir.rewrite import loads, substitute
from tilewright.ir.stmt import Prefetch, Stmt
from tilewright.lower.nesting import is_tile_loop
from tilewright.lower.tree import Loop, Nest
from tilewright.schedule.state import Lookahead
from tilewright.target import Target

_MAX_LINES = 4  # Fetched in one iteration; more would crowd out the real loads.
_PRODUCER_STEPS = 8  # That an iteration is worth, if it holds a stage that does the reading.
_MAX_ROW_LINES = 16


def prefetches(nest: Nest, target: Target) -> dict[Loop, list[Stmt]]:
    """The hints to put at the top of each loop."""
    hints: dict[Loop, list[Stmt]] = {}
    for ahead in nest.stage.lookaheads:
        tensor = ahead.tensor
        depth = next(at for at, loop in enumerate(nest.loops) if loop.axis is ahead.loop)
        inner = nest.loops[depth + 1 :]
        readers = [nest, *(other for loop in inner for other in loop.attached if _reads(other, tensor))]
        offsets = [tensor.offset(read.args) for reader in readers for read in _reads(reader, tensor)]
        if any(offset.reads for offset in offsets):
            host = [nest.loops[depth], *(loop for loop in inner if not is_tile_loop(loop))][-1]
            for offset in offsets if host.kind != "vectorized" else ():
                hints.setdefault(host, []).extend(_looked_up(nest, ahead, depth, host, offset, target))
            continue
        span = span_of(
            offsets, {loop.var for loop in (*inner, *(x for r in readers[1:] for x in r.loops))}, tensor.size
        )
        size, steps = span.size, [loop for loop in inner if not is_tile_loop(loop)]
        if not offsets or not tensor.ndim or not isinstance(size, int) or nest.stage.schedule[tensor].attachment:
            continue
        line = target.cache_line // dtypes.itemsize(tensor.dtype)
        step = arith.ravel([loop.var for loop in steps], [loop.var.size for loop in steps])
        count = arith.product(loop.var.size for loop in steps)
        if isinstance(count, int):
            pace = min(-(-size // max(count, 1)), _MAX_LINES * line * (1 if len(readers) == 1 else _PRODUCER_STEPS))
            progress = step * pace
        else:
            pace = line
            progress = arith.minimum(step * pace, size)
        outer, start = [arith.index(0)] * (tensor.ndim - 1), span.first + ahead.distance * size + progress
        hints.setdefault(steps[-1] if steps else nest.loops[depth], []).extend(
            Prefetch(tensor, (*outer, start + offset)) for offset in range(0, pace, line)
        )
    return hints


def _reads(nest: Nest, tensor: Buffer) -> list[Load]:
    return [read for read in loads(*nest.sources, *nest.values) if read.buffer is tensor]


def _looked_up(nest: Nest, ahead: Lookahead, depth: int, host: Loop, offset: Expr, target: Target) -> list[Stmt]:
    """Prefetches for a read whose place comes from data: what `host` will read so many iterations on."""
    tensor, var = ahead.tensor, nest.loops[depth].var
    first = substitute(offset, {loop.var: 0 for loop in nest.loops[nest.loops.index(host) + 1 :]})
    later = substitute(first, {var: arith.minimum(var + ahead.distance, var.size - 1)})
    # The hint never faults, but the indices are really read, and outside whatever guards their own iteration.
    safe = all(
        not at.reads and prove((at >= 0) & (at < size), (var < var.size,))
        for read in loads(later)
        for at, size in zip(read.args, read.buffer.shape, strict=True)
    ) and not any(nest.stage.schedule[read.buffer].attachment for read in loads(offset))
    line, reach = target.cache_line // dtypes.itemsize(tensor.dtype), (offset - first).hi
    if not safe or nest.stage.schedule[tensor].attachment or not 0 <= reach < _MAX_ROW_LINES * line:
        return []
    outer = [arith.index(0)] * (tensor.ndim - 1)
    return [Prefetch(tensor, (*outer, later + step)) for step in [*range(0, int(reach), line), int(reach)]]
