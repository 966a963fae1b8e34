"""Applies the CPU's rules to every stage of a formula, readers first."""

from tilewright.analysis.work import count_operations
from tilewright.autoschedule.choices import Choices, Setting
from tilewright.autoschedule.contraction import Contraction, contractions
from tilewright.autoschedule.elementwise import Elementwise, elementwise_ways
from tilewright.autoschedule.inlining import inline_stages
from tilewright.autoschedule.pipeline import BlockPlanner, Work, overlapped, separate_cycles, upstream
from tilewright.autoschedule.view import View, merge_contiguous, split_phases
from tilewright.ir.dtypes import itemsize
from tilewright.lower.nests import running_stages
from tilewright.schedule import Schedule, Stage
from tilewright.tensor import Compute, Formula

# Each takes a view of a stage and offers the ways in which it could schedule it, with their cycles.
RULES = (contractions, elementwise_ways)
_MAX_PIPELINED = 40  # With more stages to store, each is finished before the next; planning blocks would take too long.


def _ways(view: View) -> list[Contraction | Elementwise]:
    ways = sorted((way for rule in RULES for way in rule(view)), key=lambda way: way.cycles)
    return [way for way in ways if way.cycles <= 2 * ways[0].cycles]


def _work(stages: list[Stage], setting: Setting) -> dict[Stage, Work]:
    """Estimated on a copy, since looking at a stage splits its loops."""
    schedule = stages[0].schedule
    trial = schedule.copy()
    work = {}
    for stage in stages:
        way = _ways(split_phases(View(trial[stage.tensors[0]], setting)))[0]
        tile_rows = way.tiles[0][1][0] if isinstance(way, Contraction) else 1
        work[stage] = Work(
            way.cycles, way.view.extent(*(way.tiled if isinstance(way, Contraction) else way.rows)), tile_rows
        )
    return work


def least_cycles(formula: Formula, setting: Setting) -> float:
    """Roughly the best that `auto_schedule` could estimate, from arithmetic and weights alone."""
    target = setting.target
    arithmetic = count_operations(formula, setting.sizes) / (2 * target.vector_units * target.lanes(4))
    running = [op for op in formula.ops if not op.constant]
    weights = {tensor for op in running for tensor in op.input_tensors if tensor.op.constant}
    streaming = sum(setting.typical(t.size) * itemsize(t.dtype) for t in weights) / target.memory_bytes_per_cycle
    return overlapped(arithmetic, streaming) / setting.threads


def auto_schedule(formula: Formula, setting: Setting, choices: Choices | None = None) -> tuple[Schedule, float]:
    """A schedule, and an estimate of its cycles that is good for ranking formulas of the same result."""
    choices = choices or Choices()
    schedule = Schedule(formula.outputs)
    inline_stages(schedule, setting, choices)
    done: set[Stage] = set()
    estimated: set[Stage] = set()
    cycles = 0.0
    while pending := [
        s for s in running_stages(schedule, formula.outputs) if s not in done and isinstance(s.op, Compute)
    ]:
        stage, knob = pending[0], f"stage{len(done)}"
        done.add(stage)
        view = split_phases(View(stage, setting))
        if not stage.attachment and len(pending) + len(done) <= _MAX_PIPELINED:
            producers, rows = upstream(stage), [loop.axis for loop in _ways(view)[0].rows]
            if producers and rows:
                plan, fixed = BlockPlanner(view, rows, producers, _work([stage, *producers], setting)).apply(
                    choices, knob
                )
                cycles += plan.cycles if stage not in estimated else 0
                estimated.update([stage, *producers])
                view = View(stage, setting, fixed)
        way = choices.pick(f"{knob}.rule", _ways(merge_contiguous(view)))
        if stage not in estimated and not stage.attachment:
            cycles += separate_cycles([stage], {stage: Work(way.cycles, 1, 1)}, setting)
        way.apply(choices, knob)
    return schedule, cycles
