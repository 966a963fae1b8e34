"""Applies the GPU's rules to every stage of a formula, readers first."""

from tilewright.analysis.work import instructions_in
from tilewright.autoschedule.choices import Choices, Setting
from tilewright.autoschedule.gpu.contraction import GpuContraction, contractions
from tilewright.autoschedule.gpu.elementwise import GpuElementwise
from tilewright.autoschedule.gpu.rows import Rows, row_statistics
from tilewright.autoschedule.view import View, split_phases
from tilewright.ir.rewrite import loads
from tilewright.lower.nests import running_stages
from tilewright.schedule import Schedule, Stage
from tilewright.tensor import Compute

_CHEAP = 3  # Instructions. To repeat these at every read costs less than a launch and a trip through memory.


def schedule_for_gpu(schedule: Schedule, setting: Setting, choices: Choices) -> float:
    """Takes a schedule that has had its inlining, and returns its estimated cycles."""
    _inline_cheap_stages(schedule)
    done: set[Stage] = set()
    sliced: set[Stage] = set()
    cycles = 0.0
    while pending := [
        stage
        for stage in running_stages(schedule, schedule.outputs)
        if stage not in done and isinstance(stage.op, Compute) and not stage.attachment
    ]:
        stage, knob = pending[0], f"stage{len(done)}{'s' * (pending[0] in sliced)}"
        view, may_slice = split_phases(View(stage, setting)), stage not in sliced
        ways: list[GpuContraction | Rows | GpuElementwise] = [*contractions(view, may_slice), *row_statistics(view)]
        ways = sorted([*ways, GpuElementwise(view, may_slice)], key=lambda way: way.cycles)
        best = max(ways[0].cycles, 1)
        before = set(schedule.stages)
        spent = choices.pick(f"{knob}.rule", [way for way in ways if way.cycles <= 2 * best]).apply(choices, knob)
        if spent is None:
            sliced |= {stage, *(set(schedule.stages) - before)}
        else:
            done.add(stage)
            cycles += spent
    return cycles


def _inline_cheap_stages(schedule: Schedule) -> None:
    """Padding above all, which a CPU stores so that its inner loops need no conditions."""
    for stage, readers in running_stages(schedule, schedule.outputs).items():
        if (
            not isinstance(stage.op, Compute)
            or stage.op.reduction is not None
            or set(stage.tensors) & set(schedule.outputs)
        ):
            continue
        body = schedule.body_of(stage)
        reads = [read for read in loads(*body) if not getattr(read.buffer, "op", stage.op).constant]
        if len(reads) <= 1 and instructions_in(*body) <= _CHEAP and all(isinstance(r.op, Compute) for r in readers):
            stage.compute_inline()
