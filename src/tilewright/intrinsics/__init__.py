"""The special instructions of processors, as data. `Stage.tensorize` puts one in place of the loops that it matches."""

import difflib

from tilewright.errors import ScheduleError
from tilewright.intrinsics import bytes, halves, nibbles, shorts
from tilewright.intrinsics.description import Intrinsic, describe_term, dot_product
from tilewright.ir import dtypes
from tilewright.ir.expr import Expr
from tilewright.target import Target

__all__ = [
    "INTRINSICS",
    "Intrinsic",
    "describe_term",
    "dot_product",
    "fastest",
    "for_sums_of",
    "multiplies_faster",
    "multiplies_shorts",
    "named",
    "prefers_mixed_signs",
    "slots_per_term",
    "steps_at_once",
    "widens_bytes",
]

INTRINSICS: list[Intrinsic] = [it for family in (bytes, halves, nibbles) for it in (*family.x86(), *family.arm())]
INTRINSICS += shorts.x86()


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


def _pays(intrinsic: Intrinsic, target: Target) -> bool:
    """Whether it beats multiplying and adding its terms one at a time. Integers would have to be widened for that."""
    return not dtypes.is_float(intrinsic.formula.dtype) or intrinsic.slots_for(target.cpu) < intrinsic.depth


def for_sums_of(term: Expr, target: Target) -> Intrinsic | None:
    """The one that the rules would use for sums of `term`, if any pays."""
    found = fastest(term, target.lanes(4), target)
    return found if found and _pays(found, target) else None


def steps_at_once(term: Expr, target: Target) -> int:
    return found.depth if (found := for_sums_of(term, target)) else 1


def slots_per_term(term: Expr, target: Target) -> float:
    """The turns of a vector unit in which one `term` is added to a vector of sums. One, unless an intrinsic helps."""
    found = fastest(term, target.lanes(4), target)
    return min(1, found.slots_for(target.cpu) / found.depth) if found else 1


def _product(left: str, right: str, total: str) -> Expr:
    return dot_product(1, 2, left, right, total).op.body[0].sources[0]  # type: ignore[attr-defined]


def multiplies_faster(dtype: str, target: Target) -> bool:
    """Whether the target's products of a 16-bit float are faster than those of float32."""
    return slots_per_term(_product(dtype, dtype, "float32"), target) < 1


def prefers_mixed_signs(dtype: str, target: Target) -> bool:
    """Whether the target multiplies an unsigned byte by a signed one faster than two of `dtype`."""
    mixed, alike = (slots_per_term(_product(*types, "int32"), target) for types in (("uint8", "int8"), (dtype, dtype)))
    return mixed < alike


def multiplies_shorts(target: Target) -> bool:
    return for_sums_of(_product("int16", "int16", "int32"), target) is not None


def widens_bytes(target: Target) -> bool:
    """Whether the target multiplies bytes as 16-bit integers, having no faster way that is exact."""
    return multiplies_shorts(target) and slots_per_term(_product("uint8", "int8", "int32"), target) >= 1
