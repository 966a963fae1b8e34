"""The special instructions of processors, as data. `Stage.tensorize` puts one in place of the loops that it matches."""

import difflib

from tilewright.errors import ScheduleError
from tilewright.intrinsics import bytes, halves, nibbles
from tilewright.intrinsics.description import Intrinsic, describe_term, dot_product
from tilewright.ir import dtypes
from tilewright.ir.expr import Expr
from tilewright.target import Target

__all__ = ["INTRINSICS", "Intrinsic", "describe_term", "dot_product", "fastest", "multiplies_faster", "named", "pays"]

INTRINSICS: list[Intrinsic] = [it for family in (bytes, halves, nibbles) for it in (*family.x86(), *family.arm())]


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
    return min(
        usable, key=lambda it: (-(-lanes // it.lanes) * it.slots_for(target.cpu) / it.depth, it.lanes), default=None
    )


def pays(intrinsic: Intrinsic, target: Target) -> bool:
    """Whether it beats multiplying and adding its terms one at a time. Integers would have to be widened for that."""
    return not dtypes.is_float(intrinsic.formula.dtype) or intrinsic.slots_for(target.cpu) < intrinsic.depth


def multiplies_faster(dtype: str, target: Target) -> bool:
    """Whether the target's products of a 16-bit float are faster than those of float32."""
    term = dot_product(1, 2, dtype, dtype, "float32").op.body[0].sources[0]  # type: ignore[attr-defined]
    return (found := fastest(term, target.lanes(4), target)) is not None and pays(found, target)
