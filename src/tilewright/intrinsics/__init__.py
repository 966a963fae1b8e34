"""The special instructions of processors, as data. `Stage.tensorize` puts one in place of the loops that it matches."""

import difflib

from tilewright.errors import ScheduleError
from tilewright.intrinsics import bytes
from tilewright.intrinsics.description import Intrinsic, describe_term, dot_product
from tilewright.ir.expr import Expr
from tilewright.target import Target

__all__ = ["INTRINSICS", "Intrinsic", "describe_term", "dot_product", "fastest", "named"]

INTRINSICS: list[Intrinsic] = [*bytes.x86(), *bytes.arm()]


def named(name: str) -> Intrinsic:
    for intrinsic in INTRINSICS:
        if intrinsic.name == name:
            return intrinsic
    close = difflib.get_close_matches(str(name), [intrinsic.name for intrinsic in INTRINSICS], n=4, cutoff=0)
    raise ScheduleError(f"{name!r} is not an intrinsic; the nearest names are {', '.join(close)}")


def fastest(term: Expr, lanes: int, target: Target, depth: int | None = None) -> Intrinsic | None:
    """The target's best intrinsic for sums of `term` in so many `lanes`; with `depth`, one of just so many steps."""
    usable = [
        intrinsic
        for intrinsic in INTRINSICS
        if set(intrinsic.features) <= set(target.kernel_features) and depth in (None, intrinsic.depth)
        if intrinsic.match(term)
    ]
    return min(usable, key=lambda it: (-(-lanes // it.lanes) * it.slots / it.depth, it.lanes), default=None)
