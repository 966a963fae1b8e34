"""Spreads the prefetch of an operand's next block over the loops that read this one."""

from tilewright.analysis.regions import span_of
from tilewright.ir import arith, dtypes
from tilewright.ir.rewrite import loads
from tilewright.ir.stmt import Prefetch, Stmt
from tilewright.lower.nesting import is_tile_loop
from tilewright.lower.nests import Loop, Nest
from tilewright.target import Target

_MAX_LINES = 4  # Fetched in one iteration; more would crowd out the real loads.


def prefetches(nest: Nest, target: Target) -> dict[Loop, list[Stmt]]:
    """The hints to put at the top of each loop."""
    hints: dict[Loop, list[Stmt]] = {}
    for ahead in nest.stage.lookaheads:
        tensor = ahead.tensor
        depth = next(at for at, loop in enumerate(nest.loops) if loop.axis is ahead.loop)
        inner = nest.loops[depth + 1 :]
        offsets = [tensor.offset(read.args) for read in loads(*nest.sources, *nest.values) if read.buffer is tensor]
        span = span_of(offsets, {loop.var for loop in inner}, tensor.size)
        size, steps = span.size, [loop for loop in inner if not is_tile_loop(loop)]
        if not offsets or not tensor.ndim or not isinstance(size, int) or nest.stage.schedule[tensor].attachment:
            continue
        line = target.cache_line // dtypes.itemsize(tensor.dtype)
        step = arith.ravel([loop.var for loop in steps], [loop.var.size for loop in steps])
        count = arith.product(loop.var.size for loop in steps)
        if isinstance(count, int):
            pace = min(-(-size // max(count, 1)), _MAX_LINES * line)
            progress = step * pace
        else:
            pace = line
            progress = arith.minimum(step * pace, size)
        outer, start = [arith.index(0)] * (tensor.ndim - 1), span.first + ahead.distance * size + progress
        hints.setdefault(steps[-1] if steps else nest.loops[depth], []).extend(
            Prefetch(tensor, (*outer, start + offset)) for offset in range(0, pace, line)
        )
    return hints
