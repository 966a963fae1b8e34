"""Applies the GPU's rules to every stage of a formula, readers first."""

from tilewright.analysis.work import count_operations, instructions_in
from tilewright.autoschedule.choices import Choices, Setting
from tilewright.autoschedule.folds import find_folds
from tilewright.autoschedule.gpu.contraction import GpuContraction, contractions
from tilewright.autoschedule.gpu.elementwise import GpuElementwise
from tilewright.autoschedule.gpu.folding import block_for, place_fold, schedule_terms
from tilewright.autoschedule.gpu.matrices import on_tensor_cores
from tilewright.autoschedule.gpu.rows import Rows, row_statistics
from tilewright.autoschedule.inlining import inline_stages
from tilewright.autoschedule.phases import split_phases
from tilewright.autoschedule.view import View
from tilewright.ir import dtypes
from tilewright.ir.rewrite import loads
from tilewright.lower.nests import running_stages
from tilewright.schedule import Schedule, Stage
from tilewright.target.gpus import gpu_of
from tilewright.tensor import Compute, Formula

_CHEAP = 3  # Instructions. To repeat these at every read costs less than a launch and a trip through memory.


def least_cycles(formula: Formula, setting: Setting) -> float:
    """The cycles of the formula's arithmetic alone."""
    gpu = gpu_of(setting.target)
    is_narrow = any(dtypes.itemsize(tensor.dtype) <= 2 for tensor in formula.inputs)
    lanes = max(gpu.lanes, 2 * gpu.matrix_lanes * is_narrow)
    return count_operations(formula, setting.sizes) / (2 * gpu.processors * lanes)


def auto_schedule(formula: Formula, setting: Setting, choices: Choices | None = None) -> tuple[Schedule, float]:
    """A schedule that makes each root stage one launch, and its estimated cycles."""
    choices = choices or Choices()
    schedule = Schedule(formula.outputs)
    folds = [(fold, block) for fold in find_folds(schedule) if (block := block_for(fold, setting.target))]
    for fold, block in folds:
        place_fold(fold, block)
    inline_stages(schedule, setting, choices)
    _inline_cheap_stages(schedule)
    done = {fold.stage for fold, _ in folds}
    sliced: set[Stage] = set()
    cycles = sum(schedule_terms(*each, setting, choices, f"fold{at}") for at, each in enumerate(folds))
    while pending := [
        stage
        for stage in running_stages(schedule, schedule.outputs)
        if stage not in done and isinstance(stage.op, Compute) and not stage.attachment
    ]:
        stage, knob = pending[0], f"stage{len(done)}{'s' * (pending[0] in sliced)}"
        view, may_slice = split_phases(View(stage, setting), keep=lambda *_: False), stage not in sliced
        products = map(on_tensor_cores, contractions(view, may_slice))
        ways: list[GpuContraction | Rows | GpuElementwise] = [*products, *row_statistics(view)]
        ways = sorted([*ways, GpuElementwise(view, may_slice)], key=lambda way: way.cycles)
        best = max(ways[0].cycles, 1)
        before = set(schedule.stages)
        spent = choices.pick(f"{knob}.rule", [way for way in ways if way.cycles <= 2 * best]).apply(choices, knob)
        if spent is None:
            sliced |= {stage, *(set(schedule.stages) - before)}
        else:
            done.add(stage)
            cycles += spent
    return schedule, cycles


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
