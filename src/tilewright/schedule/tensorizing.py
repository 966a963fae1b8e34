"""Decides whether a stage's innermost loops are an intrinsic's, and says how they differ if not."""

from __future__ import annotations

from dataclasses import dataclass

from tilewright import intrinsics
from tilewright.errors import ScheduleError
from tilewright.intrinsics import Intrinsic
from tilewright.ir import arith
from tilewright.ir.expr import Expr, Reduce, Var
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
