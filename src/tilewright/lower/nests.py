"""Gives each stage its region, its concrete loops, and its formula in terms of those loops.

Readers are resolved before producers, since a producer placed by `compute_at` covers what they read.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilewright.analysis.regions import guarded_span, whole
from tilewright.errors import ScheduleError
from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Expr, Load, Reduce, Size, Var
from tilewright.ir.prove import prove
from tilewright.ir.rewrite import loads, rewriter, substituter, walk
from tilewright.ir.stmt import BLOCK_KINDS, BOUND_KINDS, THREAD_KINDS, LoopKind
from tilewright.lower.instructions import intrinsic_of
from tilewright.lower.kinds import bound_loops, check_kind, fitted_lanes, vector_loops
from tilewright.lower.tree import Loop, Nest
from tilewright.schedule import Schedule, Stage
from tilewright.schedule.relations import Relation, Split, derive_extents, derive_positions
from tilewright.target import Target
from tilewright.tensor import Compute, Procedure, Tensor

MAX_UNROLLED = 2048  # Statements that one stage may unroll into.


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
        nests[stage] = _place(stage, [nests[reader] for reader in readers], nests, target)
        if stage in hosts:
            bind_loops(nests[stage], target)
    return nests


def resolve_nests(schedule: Schedule, outputs: Sequence[Tensor], target: Target) -> list[Nest]:
    """Complete nests, in order of execution."""
    return [bind_loops(nest, target) for nest in reversed(place_nests(schedule, outputs, target).values())]


def _place(stage: Stage, readers: list[Nest], nests: dict[Stage, Nest], target: Target) -> Nest:
    shape = stage.tensors[0].shape
    if stage.attachment is None:
        return Nest(stage, (), tuple(map(whole, shape)), target.scopes.root)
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
    moving = {var for read in reads for var in walk(read) if isinstance(var, Var) and var.extent is not None}
    moving |= {other for var in moving for other in arith.index(var.size).vars if other.extent is not None}
    fixed = {loop.var for loop in enclosing if not loop.is_bound}
    fixed |= {var for kind, var in host.launch.items() if kind in BLOCK_KINDS}
    read_along = {kind for kind, var in host.launch.items() if var in moving}
    shared = target.scopes.shared if _is_shared(stage, read_along) else None
    running = moving - fixed - (set() if shared else {*host.launch.values(), *host.virtual})
    # On a GPU, threads past the edge may read all the same.
    guards = host.guards if readers == [host] and not host.launch else ()
    region = tuple(
        guarded_span([read.args[dim] for read in reads], running, size, guards) for dim, size in enumerate(shape)
    )
    nest = Nest(stage, enclosing, region, shared or target.scopes.private, host.launch, host.virtual)
    enclosing[-1].attached.insert(0, nest)
    return nest


def _is_shared(stage: Stage, read_along: set[LoopKind]) -> bool:
    """Whether threads compute a stage together: if asked, or if they compute what other threads read."""
    bound = [(loop, kind) for loop, kind in stage.kinds.items() if kind in THREAD_KINDS]
    return stage.scope == "shared" or any(loop not in stage.reducing or kind in read_along for loop, kind in bound)


def _reads_of(stage: Stage, *exprs: Expr) -> list[Load]:
    return [read for read in loads(*exprs) if read.buffer in stage.tensors]


def _over_whole_region(nest: Nest) -> list[Expr]:
    """The stage's expressions over unsplit axes, whose bounds are tighter than those of padded tiles."""
    stage = nest.stage
    points = {
        axis: span.first + Var(axis.name, span.count) for axis, span in zip(stage.op.axis, nest.region, strict=True)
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
    loops: dict[Var, list[Loop]] = {}

    sizes = {axis: span.size for axis, span in zip(stage.op.axis, nest.region, strict=True)}
    positions, nest.guards, extents = _make_loops(nest, sizes, False, target, loops)
    nest.position = tuple(positions[axis] for axis in stage.op.axis)
    points = nest.points
    for axis, span, size in zip(stage.op.axis, nest.region, stage.tensors[0].shape, strict=True):
        points[axis] = span.first + positions[axis]
        # Tested on the unsplit axis, since a split's own guard covers its overshoot.
        unproved = _unproved_limits(span.first, span.last, span.size, size)
        nest.guards += [_LIMITS[at](points[axis], span.last, size) for at in unproved]
    nest.guards = list(map(_without_quotient, nest.guards))
    body = _at_points(body, points, stage.relations, positions, extents)

    reduction = nest.reduction = next((node for node in walk(*body) if isinstance(node, Reduce)), None)
    if reduction is not None:
        ranges = dict(zip(reduction.axes, reduction.ranges, strict=True))
        sizes = {axis: arith.as_size(extent) for axis, (_, extent) in ranges.items()}
        positions, nest.reduction_guards, extents = _make_loops(nest, sizes, True, target, loops)
        nest.ranges = reduction.args[len(reduction.sources) :]
        steps = {axis: start + positions[axis] for axis, (start, _) in ranges.items()}
        nest.sources = _at_points(reduction.sources, steps, stage.relations, positions, extents)
        if any(var.extent is not None for bound in nest.ranges for var in bound.vars):
            nest.sources = tuple(map(rewriter(_unpadded), nest.sources))
        points.update(steps)
        nest.totals = tuple(Var("total", dtype=source.dtype) for source in nest.sources)
        body = tuple(map(substituter({n: nest.totals[n.position] for n in walk(*body) if isinstance(n, Reduce)}), body))
    nest.values = body

    # A stage whose reduction simplified away keeps no loops for it.
    ordered = [loop for axis in stage.loops for loop in loops.get(axis, ())]
    nest.loops = sorted(ordered, key=lambda loop: loop.kind == "vectorized")
    nest.virtual |= {loop.var for loop in ordered if loop.kind == "vthread"}
    _check_loops(nest)
    return nest


def _unpadded(node: Expr) -> Expr | None:
    """A range that stops short in the last tile never reaches the padding of what it reads."""
    return node.args[1] if arith.is_op(node, "select") and not node.args[0].reads and prove(node.args[0]) else None


def _at_points(
    body: Sequence[Expr],
    points: dict[Var, Expr],
    relations: Sequence[Relation],
    positions: dict[Var, Expr],
    extents: dict[Var, Size],
) -> tuple[Expr, ...]:
    """`body` in terms of the loops, given the `points` of its axes.

    A part of a split axis is put in first with its true range. So `(40 * i + j) // 40` is `i`, though `j` is then cut
    into vectors that overshoot.
    """
    parts = {axis: (axis, point - positions[axis]) for axis, point in points.items()}  # Each one's stand-in and start.
    for split in (relation for relation in relations if isinstance(relation, Split) and relation.parent in parts):
        outer, inner = (Var(part.name, extents[part]) for part in (split.outer, split.inner))
        stand_in, start = parts[split.parent]
        if any(arith.is_op(n, "floordiv") or arith.is_op(n, "mod") for n in walk(*body) if stand_in in n.vars):
            body = list(map(substituter({stand_in: start + outer * extents[split.inner] + inner}), body))
            del parts[split.parent]
            parts |= {split.outer: (outer, arith.index(0)), split.inner: (inner, arith.index(0))}
    return tuple(map(substituter({var: start + positions[part] for part, (var, start) in parts.items()}), body))


_LIMITS: tuple[Callable[[Expr, Expr, Size], Expr], ...] = (
    lambda point, last, size: point >= 0,
    lambda point, last, size: point < size,
    lambda point, last, size: point <= last,
)


@arith.remembered
def _unproved_limits(first: Expr, last: Expr, count: Size, size: Size) -> list[int]:
    """The positions of the `_LIMITS` that a span's points may break."""
    anywhere = first + Var("step", count)
    return [at for at, limit in enumerate(_LIMITS) if not prove(limit(anywhere, last, size))]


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
    nest: Nest, roots: dict[Var, Size], reduces: bool, target: Target, loops: dict[Var, list[Loop]]
) -> tuple[dict[Var, Expr], list[Expr], dict[Var, Size]]:
    """Adds the spatial or the reduction loops to `loops`; returns every position, the guards and every extent."""
    stage = nest.stage

    def is_wanted(relation: Relation) -> bool:
        return (relation.whole in stage.reducing) == reduces

    relations = list(filter(is_wanted, stage.relations))
    extents = derive_extents(relations, roots)
    leaves: dict[Var, Expr] = {}
    guards = []
    for axis in stage.loops:
        if (axis in stage.reducing) != reduces:
            continue
        extent, kind = extents[axis], stage.kinds.get(axis, "serial")
        check_kind(stage, axis, kind, target)
        if stage.tensorization and stage.tensorization.lanes is axis:
            nest.intrinsic = intrinsic_of(stage, extent, lanes_for(stage.schedule.body_of(stage), target), target)
            parts = vector_loops(axis, extent, reduces, nest.intrinsic.lanes)
        elif arith.same(extent, 1):
            parts = [Loop(axis, Var(axis.name, 1), "serial", reduces)]
        elif kind == "vectorized":
            parts = vector_loops(
                axis, extent, reduces, fitted_lanes(extent, lanes_for(stage.schedule.body_of(stage), target))
            )
        elif kind in BOUND_KINDS:
            parts = bound_loops(nest, Loop(axis, Var(axis.name, extent), kind, reduces))
        else:
            parts = [Loop(axis, Var(axis.name, extent), kind, reduces)]
        loops[axis] = parts
        leaves[axis] = arith.ravel([part.position for part in parts], [part.var.size for part in parts])
        if len(parts) > 1:
            guards.append(leaves[axis] < extent)
    positions, split_guards = derive_positions(relations, extents, leaves)
    return positions, [guard for guard in (*guards, *(guard for _, guard in split_guards)) if not prove(guard)], extents


def _check_loops(nest: Nest) -> None:
    name = nest.stage.name
    copies = 1
    for loop in nest.enclosing:
        copies *= loop.var.size if loop.kind == "unrolled" and isinstance(loop.var.size, int) else 1
    for depth, loop in enumerate(nest.loops):
        extent = arith.index(loop.var.size)
        ranges = (extent, *nest.ranges) if loop.reduces and any(r.reads for r in nest.ranges) else (extent,)
        for inner in nest.loops[depth + 1 :]:
            if not inner.is_bound and any(inner.var in bound.vars for bound in ranges):
                raise ScheduleError(
                    f"the range of the loop {loop.axis.name!r} of {name!r} depends on {inner.var.name!r}, "
                    "which must therefore be outside it, and not vectorized"
                )
        if loop.kind in ("unrolled", "vthread"):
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
