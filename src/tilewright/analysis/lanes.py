"""What the iterations of a short loop have in common, which decides whether one wide access can serve them all."""

from tilewright.ir import arith
from tilewright.ir.expr import Expr, Var
from tilewright.ir.rewrite import at_step


def lanes_of(lane: Var) -> range:
    return range(int(lane.hi) + 1)


def same_in_all_lanes(condition: Expr, lane: Var) -> Expr | None:
    """The condition without the lane, if that makes no difference."""
    first, *others = (at_step(condition, lane, step) for step in lanes_of(lane))
    return first if all(other is first for other in others) else None


def is_aligned_run(offset: Expr, lane: Var) -> bool:
    """Whether the lanes take neighbouring elements, from a multiple of their number."""
    start = at_step(offset, lane, 0)
    is_contiguous = all(at_step(offset, lane, step) is start + step for step in lanes_of(lane))
    return is_contiguous and arith.same(start % len(lanes_of(lane)), 0)
