"""Decides whether a stage's innermost loops are an intrinsic's, and says how they differ if not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tilewright import intrinsics
from tilewright.analysis.contraction import summed_factors
from tilewright.errors import ScheduleError
from tilewright.intrinsics import Intrinsic
from tilewright.intrinsics.matrices import COLUMNS, MATRIX_INTRINSICS, ROWS, MatrixIntrinsic
from tilewright.ir import arith
from tilewright.ir.expr import Expr, Reduce, Var
from tilewright.schedule.relations import Relation, Split
from tilewright.tensor.reductions import is_sum


@dataclass(frozen=True, eq=False)
class Tensorization:
    """A request that the loops `lanes` and `steps` be one instruction: `intrinsic`, or else the target's best."""

    lanes: Var
    steps: Var
    intrinsic: Intrinsic | None

    def refusal(self, stage: str, term: Expr, difference: str, *others: Intrinsic) -> ScheduleError:
        """Shows the loops above the instruction, or above `others` that come near."""
        loops = f"total[{self.lanes}] += {intrinsics.describe_term(term)}"
        lines = [
            f"{stage!r} cannot be tensorized at {self.lanes.name!r}: {difference}",
            f"  the loops: {loops}, for {self.lanes.size} lanes by {self.steps.size} steps of {self.steps}",
            *(f"  {intrinsic}" for intrinsic in ([self.intrinsic] if self.intrinsic else others)),
        ]
        return ScheduleError("\n".join(lines))

    def check(self, stage: str, total: Reduce) -> None:
        """Refuses what no target and no later step could put right. Lowering checks how the operands lie."""
        term, offered = total.sources[0], [self.intrinsic] if self.intrinsic else intrinsics.INTRINSICS
        kinds = list({intrinsics.describe_term(it.term): it for it in offered}.values())
        if not is_sum(total.reducer):
            raise self.refusal(stage, term, f"it reduces by {total.reducer.name}, and an instruction adds")
        alike = [intrinsic for intrinsic in offered if intrinsic.match(term)]
        if not alike:
            raise self.refusal(stage, term, "the arithmetic or the types differ", *kinds)
        if not any(arith.same(self.steps.size, intrinsic.depth) for intrinsic in alike):
            advice = f"split {self.steps.name!r} by {alike[0].depth}, and keep the inner part innermost"
            raise self.refusal(stage, term, f"the numbers of steps differ; {advice}", alike[0])


@dataclass(frozen=True, eq=False)
class MatrixProduct:
    """A request that three `loops`, of rows, columns and steps, be one instruction of a warp's."""

    loops: tuple[Var, Var, Var]
    column_axes: frozenset[Var]  # Of the formula.
    intrinsic: MatrixIntrinsic

    def factors_of(self, total: Reduce | None) -> list[Expr]:
        return _by_side(total, self.column_axes)


def _by_side(total: Reduce | None, column_axes: frozenset[Var]) -> list[Expr]:
    return sorted(summed_factors(total, ()), key=lambda factor: not column_axes.isdisjoint(factor.vars))


def match_matrices(
    stage: str, total: Reduce, loops: tuple[Var, Var, Var], relations: Sequence[Relation], name: str | None
) -> MatrixProduct:
    """The instruction for these loops, which `relations` made of the formula's axes."""
    sources = {loops[1]}
    for relation in reversed(relations):
        if isinstance(relation, Split):
            sources |= {relation.parent} if {relation.outer, relation.inner} & sources else set()
        elif relation.fused in sources:
            sources.update(relation.parents)
    offered = [intrinsic for intrinsic in MATRIX_INTRINSICS if name in (None, intrinsic.name)]
    factors = _by_side(total, frozenset(sources))
    found = next((intrinsic for intrinsic in offered if factors and intrinsic.matches(*factors)), None)
    wanted = (ROWS, COLUMNS, found.depth) if found else ()
    if found and all(arith.same(loop.size, size) for loop, size in zip(loops, wanted, strict=True)):
        return MatrixProduct(loops, frozenset(sources), found)
    difference = "the extents differ" if found else "the arithmetic or the types differ"
    difference = difference if offered else f"{name!r} is no matrix instruction"
    extents = " by ".join(f"{loop.size} of {loop.name}" for loop in loops)
    lines = [
        f"{stage!r} cannot be tensorized at {loops[0].name!r}: {difference}",
        f"  the loops: total += {intrinsics.describe_term(total.sources[0])}, for {extents}",
        *(f"  {intrinsic}" for intrinsic in ([found] if found else offered or MATRIX_INTRINSICS)),
    ]
    raise ScheduleError("\n".join(lines))
