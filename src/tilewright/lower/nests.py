"""Gives each stage its region, its concrete loops, and its formula in terms of those loops.

Readers are resolved before producers, since a producer placed by `compute_at` covers what they read.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from tilewright.analysis.regions import Span, span_of, whole
from tilewright.errors import ScheduleError
from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Expr, Load, Reduce, Size, Var
from tilewright.ir.prove import prove
from tilewright.ir.rewrite import loads, substituter, walk
from tilewright.ir.stmt import BOUND_KINDS, LoopKind
from tilewright.schedule import Schedule, Stage
from tilewright.schedule.relations import Relation, Split, derive_extents, derive_positions
from tilewright.target import Target
from tilewright.tensor import Compute, Procedure, Tensor

MAX_UNROLLED = 2048  # Statements that one stage may unroll into.
_MAX_VECTORS_UNROLLED = 8
_REDUCTION_VECTORS = 4  # Independent partial results, to hide the latency of each addition.


@dataclass(eq=False)
class Loop:
    axis: Var  # What the schedule calls it.
    var: Var
    kind: LoopKind
    reduces: bool
    keeps_partials: bool = False  # A reduction loop whose iterations each have their own accumulator.
    attached: list[Nest] = field(default_factory=list)

    @property
    def is_unit(self) -> bool:
        return arith.same(self.var.size, 1)

    @property
    def position(self) -> Expr:
        return arith.index(0) if self.is_unit else self.var


@dataclass(eq=False)
class Nest:
    """`values` is the stage's body, in which the variables `totals` stand for the reduction of `sources`."""

    stage: Stage
    enclosing: tuple[Loop, ...]
    region: tuple[Span, ...]
    loops: list[Loop] = field(default_factory=list)
    position: tuple[Expr, ...] = ()  # Of the element being computed, within the region.
    guards: list[Expr] = field(default_factory=list)
    values: tuple[Expr, ...] = ()
    reduction: Reduce | None = None
    reduction_guards: list[Expr] = field(default_factory=list)
    ranges: tuple[Expr, ...] = ()
    sources: tuple[Expr, ...] = ()
    totals: tuple[Var, ...] = ()

    @property
    def stored_shape(self) -> list[Size]:
        return self.stage.stored([span.size for span in self.region])


def lanes_for(body: Sequence[Expr], target: Target) -> int:
    stored = [*body, *(load for load in loads(*body) if dtypes.is_float(load.dtype))]
    return target.lanes(max(dtypes.itemsize(node.dtype) for node in stored))


def running_stages(schedule: Schedule, outputs: Sequence[Tensor]) -> dict[Stage, list[Stage]]:
    """The stages that run, last first, each with its readers. Inlined, unused and compile-time ones do not."""
    running: dict[Stage, list[Stage]] = {}
    readers: dict[Stage, dict[Stage, None]] = {}
    for stage in reversed(schedule.stages):
        op = stage.tensors[0].op
        needed = stage in readers and isinstance(op, Compute | Procedure) and not op.constant
        if needed or any(tensor in outputs for tensor in stage.tensors):
            running[stage] = list(readers.get(stage, ()))
            for tensor in schedule.inputs_of(stage):
                readers.setdefault(schedule[tensor], {})[stage] = None
    return running


def place_nests(schedule: Schedule, outputs: Sequence[Tensor], target: Target) -> dict[Stage, Nest]:
    """Nests with their regions. Only those that hold other stages have their loops yet."""
    running = running_stages(schedule, outputs)
    hosts = {stage.attachment[0] for stage in running if stage.attachment}
    nests: dict[Stage, Nest] = {}
    for stage, readers in running.items():
        nests[stage] = _place(stage, [nests[reader] for reader in readers], nests)
        if stage in hosts:
            bind_loops(nests[stage], target)
    return nests


def resolve_nests(schedule: Schedule, outputs: Sequence[Tensor], target: Target) -> list[Nest]:
    """Complete nests, in order of execution."""
    return [bind_loops(nest, target) for nest in reversed(place_nests(schedule, outputs, target).values())]


def _place(stage: Stage, readers: list[Nest], nests: dict[Stage, Nest]) -> Nest:
    shape = stage.tensors[0].shape
    if stage.attachment is None:
        return Nest(stage, (), tuple(map(whole, shape)))
    host_stage, axis = stage.attachment
    where = f"{stage.name!r} is computed at the loop {axis.name!r} of {host_stage.name!r}"
    host = nests.get(host_stage)
    depth = next((at + 1 for at, loop in enumerate(host.loops) if loop.axis is axis), 0) if host else 0
    if host is None or not depth:
        raise ScheduleError(f"{where}, which no longer exists; place it after inlining and caching that stage")
    enclosing = (*host.enclosing, *host.loops[:depth])
    reads: list[Load] = []
    for reader in readers:
        if reader is host:
            if any(loop.reduces for loop in host.loops[:depth]) and _reads_of(stage, *host.values, *host.ranges):
                raise ScheduleError(f"{where}, inside a reduction, but is also needed outside it; use an outer loop")
            reads += _reads_of(stage, *host.values, *host.ranges, *host.sources)
        elif enclosing[-1] not in reader.enclosing:
            raise ScheduleError(
                f"{where}, but {reader.stage.name!r} reads it outside that loop; "
                "compute both at that loop, or use compute_root"
            )
        else:
            reads += _reads_of(stage, *_over_whole_region(reader))
    fixed = {loop.var for loop in enclosing}
    running = {var for read in reads for var in walk(read) if isinstance(var, Var) and var.extent is not None} - fixed
    region = tuple(span_of([read.args[dim] for read in reads], running, size) for dim, size in enumerate(shape))
    nest = Nest(stage, enclosing, region)
    enclosing[-1].attached.insert(0, nest)
    return nest


def _reads_of(stage: Stage, *exprs: Expr) -> list[Load]:
    return [read for read in loads(*exprs) if read.buffer in stage.tensors]


def _over_whole_region(nest: Nest) -> list[Expr]:
    """The stage's expressions over unsplit axes, whose bounds are tighter than those of padded tiles."""
    stage = nest.stage
    points = {
        axis: span.first + Var(axis.name, span.size) for axis, span in zip(stage.op.axis, nest.region, strict=True)
    }
    body = list(map(substituter(points), stage.schedule.body_of(stage)))
    reduction = next((node for node in walk(*body) if isinstance(node, Reduce)), None)
    if reduction is None:
        return body
    steps = {
        axis: start + Var(axis.name, extent)
        for axis, (start, extent) in zip(reduction.axes, reduction.ranges, strict=True)
    }
    outside = substituter({node: Var("total", dtype=node.dtype) for node in walk(*body) if isinstance(node, Reduce)})
    return [*map(outside, body), *map(substituter(steps), reduction.args)]


def bind_loops(nest: Nest, target: Target) -> Nest:
    stage = nest.stage
    if nest.values or not isinstance(stage.op, Compute):
        return nest
    body = stage.schedule.body_of(stage)
    lanes = lanes_for(body, target)
    loops: dict[Var, list[Loop]] = {}

    sizes = {axis: span.size for axis, span in zip(stage.op.axis, nest.region, strict=True)}
    positions, nest.guards = _make_loops(stage, sizes, False, lanes, loops)
    nest.position = tuple(positions[axis] for axis in stage.op.axis)
    points = {}
    for axis, span, size in zip(stage.op.axis, nest.region, stage.tensors[0].shape, strict=True):
        points[axis] = span.first + positions[axis]
        # Tested on the unsplit axis, since a split's own guard covers its overshoot.
        anywhere = _limits(span.first + Var(axis.name, span.size), span, size)
        nest.guards += [
            guard for guard, test in zip(_limits(points[axis], span, size), anywhere, strict=True) if not prove(test)
        ]
    nest.guards = list(map(_without_quotient, nest.guards))
    body = tuple(map(substituter(points), body))

    reduction = nest.reduction = next((node for node in walk(*body) if isinstance(node, Reduce)), None)
    if reduction is not None:
        ranges = dict(zip(reduction.axes, reduction.ranges, strict=True))
        sizes = {axis: arith.as_size(extent) for axis, (_, extent) in ranges.items()}
        positions, nest.reduction_guards = _make_loops(stage, sizes, True, lanes, loops)
        nest.ranges = reduction.args[len(reduction.sources) :]
        steps = substituter({axis: start + positions[axis] for axis, (start, _) in ranges.items()})
        nest.sources = tuple(map(steps, reduction.sources))
        nest.totals = tuple(Var("total", dtype=source.dtype) for source in nest.sources)
        body = tuple(map(substituter({n: nest.totals[n.position] for n in walk(*body) if isinstance(n, Reduce)}), body))
    nest.values = body

    # A stage whose reduction simplified away keeps no loops for it.
    ordered = [loop for axis in stage.loops for loop in loops.get(axis, ())]
    nest.loops = sorted(ordered, key=lambda loop: loop.kind == "vectorized")
    _check_loops(nest)
    return nest


def _limits(point: Expr, span: Span, size: Size) -> list[Expr]:
    return [point >= 0, point < size, point <= span.last]


def _without_quotient(guard: Expr) -> Expr:
    """`x // d < n` as `x < n * d`, which is linear in the pieces of a fused loop."""
    x = arith.negative_part(guard)
    quotients = (
        [atom for atom, c in arith.terms_of(x)[0].items() if c == 1 and arith.is_op(atom, "floordiv")]
        if x is not None
        else []
    )
    innermost = max(guard.vars, key=lambda var: (var.extent is not None, var.serial), default=None)
    for atom in quotients:
        if x is not None and innermost in atom.vars and innermost not in (x - atom).vars and atom.args[1].lo >= 0:
            return _without_quotient(atom.args[0] + (x - atom) * atom.args[1] < 0)
    return guard


def _make_loops(
    stage: Stage, roots: dict[Var, Size], reduces: bool, lanes: int, loops: dict[Var, list[Loop]]
) -> tuple[dict[Var, Expr], list[Expr]]:
    """Adds the spatial or the reduction loops to `loops`; returns the axes' positions and the guards."""

    def is_wanted(relation: Relation) -> bool:
        return ((relation.parent if isinstance(relation, Split) else relation.fused) in stage.reducing) == reduces

    relations = list(filter(is_wanted, stage.relations))
    extents = derive_extents(relations, roots)
    leaves: dict[Var, Expr] = {}
    guards = []
    for axis in stage.loops:
        if (axis in stage.reducing) != reduces:
            continue
        extent, kind = extents[axis], stage.kinds.get(axis, "serial")
        if kind in BOUND_KINDS:
            raise ScheduleError(f'{stage.name!r} binds {axis.name!r} to {kind}, which needs target="cuda"')
        if kind == "vectorized" and not arith.same(extent, 1):
            parts = loops[axis] = _vector_loops(axis, extent, reduces, lanes)
            leaves[axis] = arith.ravel([part.position for part in parts], [part.var.size for part in parts])
            guards.append(leaves[axis] < extent)
        else:
            loops[axis] = [Loop(axis, Var(axis.name, extent), "serial" if arith.same(extent, 1) else kind, reduces)]
            leaves[axis] = loops[axis][0].position
    positions, split_guards = derive_positions(relations, extents, leaves)
    return positions, [guard for guard in (*guards, *(guard for _, guard in split_guards)) if not prove(guard)]


def _vector_loops(axis: Var, extent: Size, reduces: bool, lanes: int) -> list[Loop]:
    """Cuts a vectorized loop into vectors of the machine's width, or a smaller power of two."""
    while isinstance(extent, int) and lanes >= 2 * extent and lanes > 2:
        lanes //= 2
    vectors = arith.ceildiv(extent, lanes)
    lane = Loop(Var("lane"), Var(f"{axis.name}_lane", lanes), "vectorized", reduces, reduces)
    if isinstance(vectors, int) and vectors <= _MAX_VECTORS_UNROLLED:
        return [Loop(axis, Var(axis.name, vectors), "unrolled", reduces, reduces), lane]
    if not reduces:
        return [Loop(axis, Var(axis.name, vectors), "serial", False), lane]
    outer = Loop(axis, Var(axis.name, arith.ceildiv(vectors, _REDUCTION_VECTORS)), "serial", True)
    return [outer, Loop(Var("vector"), Var(f"{axis.name}_vector", _REDUCTION_VECTORS), "unrolled", True, True), lane]


def _check_loops(nest: Nest) -> None:
    name = nest.stage.name
    copies = 1
    for loop in nest.enclosing:
        copies *= loop.var.size if loop.kind == "unrolled" and isinstance(loop.var.size, int) else 1
    for depth, loop in enumerate(nest.loops):
        extent = arith.index(loop.var.size)
        ranges = (extent, *nest.ranges) if loop.reduces and any(r.reads for r in nest.ranges) else (extent,)
        for inner in nest.loops[depth + 1 :]:
            if any(inner.var in bound.vars for bound in ranges):
                raise ScheduleError(
                    f"the range of the loop {loop.axis.name!r} of {name!r} depends on {inner.var.name!r}, "
                    "which must therefore be outside it, and not vectorized"
                )
        if loop.kind == "unrolled":
            if not isinstance(loop.var.size, int):
                raise ScheduleError(
                    f"the loop {loop.axis.name!r} of {name!r} cannot be unrolled, since its extent is {extent}; "
                    "split it and unroll the inner part"
                )
            copies *= loop.var.size
        if loop.kind == "parallel" and any(
            outer.kind == "parallel" for outer in (*nest.enclosing, *nest.loops[:depth])
        ):
            loop.kind = "serial"
    if copies > MAX_UNROLLED:
        raise ScheduleError(f"{name!r} would unroll into {copies} statements, above {MAX_UNROLLED}; unroll fewer loops")
