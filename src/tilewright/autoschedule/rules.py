"""Applies the CPU's rules to every stage of a formula, readers first."""

from dataclasses import replace

from tilewright import intrinsics
from tilewright.analysis.work import count_operations
from tilewright.autoschedule.chains import Work
from tilewright.autoschedule.choices import Choices, Setting
from tilewright.autoschedule.contraction import CpuContraction, contractions
from tilewright.autoschedule.cost import Cost, fetching_weights
from tilewright.autoschedule.elementwise import Elementwise, elementwise_ways, register_producers
from tilewright.autoschedule.folding import apply_fold, choose_copies
from tilewright.autoschedule.folds import find_folds
from tilewright.autoschedule.inlining import inline_stages
from tilewright.autoschedule.nested import NestedSums, nested_sums
from tilewright.autoschedule.phases import merge_contiguous, split_phases
from tilewright.autoschedule.pipeline import Blocking, BlockPlanner, upstream
from tilewright.autoschedule.view import View
from tilewright.lower.nests import running_stages
from tilewright.schedule import Schedule, Stage
from tilewright.tensor import Compute, Formula, Tensor

# Each takes a view of a stage and offers the ways in which it could schedule it, with their costs.
RULES = (contractions, elementwise_ways)
_MAX_PIPELINED = 40  # With more stages to store, each is finished before the next; planning blocks would take too long.

_Way = CpuContraction | Elementwise | NestedSums


def _ways(view: View) -> list[_Way]:
    """The plausible ways to schedule a stage, best first."""
    if nested := nested_sums(view):  # Any other way would store every inner sum.
        return [*nested]
    ways = sorted(((way.cost.cycles, way) for rule in RULES for way in rule(view)), key=lambda entry: entry[0])
    plausible: list[_Way] = [way for cycles, way in ways if cycles <= 2 * ways[0][0]]
    # A version for one row packs its weights as the others do, so that they are stored once.
    if shared := [way for way in plausible if isinstance(way, CpuContraction) and way.serves_any_rows]:
        plausible.sort(key=lambda way: isinstance(way, Elementwise) and view.extent(*shared[0].tiled) == 1)
    return plausible


def _bytes_read(view: View, tensor: Tensor) -> int:
    """All of it, unless its rows are looked up."""
    accesses = [access for access in (*view.operands, *view.epilogue) if access.tensor is tensor]
    whole = view.setting.bytes_of([tensor])
    if not any(access.offset.reads for access in accesses):
        return whole
    return min(whole, sum(view.footprint(access, view.nest.loops) for access in accesses))


def _work(way: _Way, stored: bool = False) -> Work:
    """What a stage asks for when it is done `way`. It is `stored` if it is an intermediate result in memory."""
    view, stage = way.view, way.view.stage
    weights = sum(_bytes_read(view, tensor) for tensor in stage.schedule.inputs_of(stage) if tensor.op.constant)
    rows, tile_rows = (way.tiled, next(iter(way.tiles))[0]) if isinstance(way, CpuContraction) else (way.rows, 1)
    moving = {loop.var for loop in rows}
    dims = frozenset(dim for dim, at in enumerate(view.nest.position) if not at.vars.isdisjoint(moving))
    along = way.vector.var if isinstance(way, CpuContraction) else None
    column = next((dim for dim, at in enumerate(view.nest.position) if along in at.vars), None)
    kept = view.setting.bytes_of(stage.tensors) if stored else 0
    return Work(way.cost, weights, kept, view.extent(*rows), tile_rows, dims, column)


def _work_of_producers(stage: Stage, producers: list[Stage], setting: Setting) -> dict[Stage, Work]:
    """The work of each producer, estimated on a copy, since looking at a stage splits its loops."""
    trial = stage.schedule.copy()
    in_registers = {producer for reader in (stage, *producers) for producer in register_producers(reader)}
    views = {producer: split_phases(View(trial[producer.tensors[0]], setting)) for producer in producers}
    return {producer: _work(_ways(view)[0], producer not in in_registers) for producer, view in views.items()}


def _times_run(way: _Way, whole: Work) -> float:
    """How many times the best `way` for a stage's loops makes up the `whole`. In blocks, it covers only one's part."""
    view = way.view
    if view.is_root:
        return 1
    # The blocks may have cost it its register tile, or made it transpose a panel for each of them.
    if way.cost.features.get("transposed_elements") or (whole.tile_rows > 1 and not isinstance(way, CpuContraction)):
        return view.setting.typical(view.stage.tensors[0].size) / view.extent(*view.spatial)
    return whole.nominal / way.cost.nominal


def _argument_cost(formula: Formula, setting: Setting) -> Cost:
    """The cost of moving the inputs and outputs, which is the same for every schedule."""
    target = setting.target
    each = setting.bytes_of(tensor for tensor in formula.arguments if not tensor.op.constant) / setting.threads
    return Cost(argument_traffic=each / target.l3_bytes_per_cycle if each > target.l2_cache else 0)


def least_cycles(formula: Formula, setting: Setting) -> float:
    """Roughly the best that `auto_schedule` could estimate, from arithmetic and weights alone."""
    target = setting.target
    operations = count_operations(formula, setting.sizes, lambda term: intrinsics.slots_per_term(term, target))
    arithmetic = operations / (2 * target.vector_units * target.lanes(4))
    running = [op for op in formula.ops if not op.constant]
    weights = {tensor for op in running for tensor in op.input_tensors if tensor.op.constant}
    fetching = fetching_weights(arithmetic, setting.bytes_of(weights) / target.memory_bytes_per_cycle)
    return (Cost(multiply_adds=arithmetic) + fetching).cycles / setting.threads


def auto_schedule(formula: Formula, setting: Setting, choices: Choices | None = None) -> tuple[Schedule, float]:
    """A schedule, and an estimate of its cycles. The features behind that are left in `choices.features`."""
    choices = choices or Choices()
    schedule = Schedule(formula.outputs)
    copies, folds = choose_copies(schedule, setting, choices), find_folds(schedule)
    done = {fold.stage for fold in folds}
    work = {fold.stage: apply_fold(fold, setting) for fold in folds}
    folded = {member for fold in folds for member in (*fold.terms, *fold.invariants)}
    chains = [Blocking((fold.stage,)) for fold in folds]  # Each stage whose cost counts is in one.
    inline_stages(schedule, setting, choices, copies)
    while pending := [
        s for s in running_stages(schedule, formula.outputs) if s not in done and isinstance(s.op, Compute)
    ]:
        stage, knob = pending[0], f"stage{len(done)}"
        done.add(stage)
        view = split_phases(View(stage, setting))
        may_block = not stage.attachment and len(pending) + len(done) <= _MAX_PIPELINED
        if may_block and (producers := upstream(stage, setting.target)) and (whole := _ways(view)[0]).rows:
            own = {stage: _work(whole)} | _work_of_producers(stage, producers, setting)
            chain, fixed = BlockPlanner(view, whole.rows, producers, own).apply(choices, knob)
            if stage not in work or chain.cut:  # It takes over what an earlier chain left outside its blocks.
                chains = [*(earlier.without(chain.stages) for earlier in chains), chain]
                work = own | work
            view = View(stage, setting, fixed) if fixed else view
        # Merged loops would blur which part of a producer in registers each iteration needs.
        ways = _ways(view if register_producers(stage) or nested_sums(view) else merge_contiguous(view))
        if stage not in work and not stage.attachment:
            chains.append(Blocking((stage,)))
            work[stage] = _work(ways[0], stored=stage.tensors[0] not in formula.outputs)
        way = choices.pick(f"{knob}.rule", ways)
        chosen = way.apply(choices, knob)
        done.update([way.inner] if isinstance(way, NestedSums) else [])
        if stage in folded:
            chains.append(Blocking((stage,)))
            work[stage] = Work(chosen * (setting.typical(stage.tensors[0].size) / view.extent(*view.spatial)), 0)
        elif stage in work:
            work[stage] = replace(work[stage], cost=chosen * _times_run(ways[0], work[stage]))
    cost = sum((chain.cost(work, setting) for chain in chains), _argument_cost(formula, setting))
    choices.features = cost.features
    return schedule, cost.cycles
