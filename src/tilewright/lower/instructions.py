"""Lowering of tensorized loops: which instruction they become, and whether its operands lie as it needs them."""

from tilewright import intrinsics
from tilewright.errors import ScheduleError
from tilewright.intrinsics import Intrinsic
from tilewright.ir import arith
from tilewright.ir.expr import Expr, Instruction, Size
from tilewright.ir.rewrite import walk
from tilewright.ir.stmt import Stmt, all_exprs
from tilewright.schedule import Stage
from tilewright.target import Target


def intrinsic_of(stage: Stage, extent: Size, lanes: int, target: Target) -> Intrinsic:
    """What a tensorized stage uses on `target`, for a loop of `extent` that would otherwise have vectors of `lanes`."""
    wanted, total = stage.tensorization, stage.reduction
    assert wanted is not None
    kinds = stage.kinds.get(wanted.lanes), stage.kinds.get(wanted.steps)
    if total is None or kinds != ("vectorized", "tensorized") or stage.loops_within(wanted.lanes) != [wanted.steps]:
        raise ScheduleError(f"{stage.name!r} was rearranged after it was tensorized; make tensorize its last step")
    hosts = [other.attachment[1] for other in stage.schedule.stages if other.attachment]
    if wanted.steps in {*hosts, *(ahead.loop for ahead in stage.lookaheads)}:
        raise ScheduleError(f"nothing can be placed at {wanted.steps.name!r}, which is within one instruction")
    wanted.check(stage.name, total)
    term, depth = total.sources[0], int(wanted.steps.hi) + 1
    found = wanted.intrinsic or intrinsics.fastest(term, int(min(arith.index(extent).hi, lanes)), target, depth)
    if found is None:
        raise wanted.refusal(stage.name, term, f"{target} has no such instruction")
    if missing := [feature for feature in found.features if feature not in target.kernel_features]:
        raise wanted.refusal(stage.name, term, f"{target} lacks {', '.join(missing)}")
    return found


def check_operands(body: Stmt) -> None:
    """Refuses an instruction unless each lane's elements are one aligned word, where they are really stored."""
    for node in (node for node in walk(*all_exprs(body)) if isinstance(node, Instruction)):
        for read in node.operands:
            if fault := _misplacement(read.buffer.offset(read.args), node):
                name, depth = read.buffer.name, node.step.size
                raise ScheduleError(
                    f"{name!r} is not laid out for the instruction: {fault}. Use pack to store it in groups of "
                    f"{depth} along {node.step.name!r}\n  the loops read {read}, of {read.buffer}"
                    f"\n  {intrinsics.named(node.name)}"
                )


def _misplacement(offset: Expr, node: Instruction) -> str | None:
    stride = arith.stride(offset, node.step)
    if stride is None or not arith.same(stride, 1):
        apart = "unevenly spaced" if stride is None else f"{stride} apart"
        return f"the {node.step.size} elements of a lane are {apart}, not side by side"
    if not arith.same((offset - node.step) % node.step.size, 0):
        return f"a lane's elements start at {offset - node.step}, not at a multiple of {node.step.size}"
    return None
