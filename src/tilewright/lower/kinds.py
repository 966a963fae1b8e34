"""The several loops that one vectorized or bound loop of a schedule may become."""

from __future__ import annotations

from dataclasses import replace

from tilewright.errors import ScheduleError
from tilewright.intrinsics import matrices
from tilewright.ir import arith
from tilewright.ir.expr import Size, Var
from tilewright.ir.stmt import BLOCK_KINDS, BOUND_KINDS, LoopKind
from tilewright.lower.tree import Loop, Nest
from tilewright.schedule import Stage
from tilewright.target import Target

_MAX_VECTORS_UNROLLED = 8
_REDUCTION_VECTORS = 4  # Independent partial results, to hide the latency of each addition.


def check_kind(stage: Stage, axis: Var, kind: LoopKind, target: Target) -> None:
    """Refuses a loop that needs threads or memory which the target lacks."""
    if kind in BOUND_KINDS and kind not in target.parallel_kinds:
        raise ScheduleError(f'{stage.name!r} binds {axis.name!r} to {kind}, which needs target="cuda" or "opencl"')
    if stage.matrix_product and matrices.FEATURE not in target.kernel_features:
        raise ScheduleError(
            f"{stage.name!r} is tensorized for the tensor cores of sm_80 and later, which {target} lacks"
        )
    if stage.operand_cache is axis and not target.scopes.shared:
        raise ScheduleError(f'{stage.name!r} caches its operands, which needs target="cuda" or "opencl"')
    if kind == "parallel" and kind not in target.parallel_kinds:
        raise ScheduleError(f"the loop {axis.name!r} of {stage.name!r} is parallel; on a GPU, bind it instead")


def bound_loops(nest: Nest, loop: Loop) -> list[Loop]:
    """The first loop bound to an index sets its extent. The threads take as many turns at a later one as it needs."""
    extent, where = loop.var.size, f"the loop {loop.axis.name!r} of {nest.stage.name!r} is bound to {loop.kind}"
    if nest.enclosing and loop.kind in BLOCK_KINDS:
        raise ScheduleError(f"{where}, but that stage is computed inside one block; bind it to a threadIdx")
    if loop.kind in nest.launch:
        index = nest.launch[loop.kind]
        turns = Loop(loop.axis, Var(loop.axis.name, arith.ceildiv(extent, index.size)), "serial", loop.reduces)
        return [turns, replace(loop, var=index, attached=[])]
    if loop.kind not in BLOCK_KINDS and not isinstance(extent, int):
        raise ScheduleError(f"{where}, but its extent is {extent}; split it, and bind the fixed part")
    if arith.index(extent).hi <= 0 or (nest.enclosing and loop.kind == "vthread"):
        return [replace(loop, kind="serial")]
    if loop.kind != "vthread":
        nest.launch[loop.kind] = loop.var
    return [loop]


def fitted_lanes(extent: Size, lanes: int) -> int:
    """The machine's `lanes`, or for a short loop a smaller power of two."""
    while isinstance(extent, int) and lanes >= 2 * extent and lanes > 2:
        lanes //= 2
    return lanes


def vector_loops(axis: Var, extent: Size, reduces: bool, lanes: int) -> list[Loop]:
    """Cuts a vectorized loop into vectors of `lanes`."""
    vectors = arith.ceildiv(extent, lanes)
    lane = Loop(Var("lane"), Var(f"{axis.name}_lane", lanes), "vectorized", reduces, reduces)
    if isinstance(vectors, int) and vectors <= _MAX_VECTORS_UNROLLED:
        # An empty reduction still needs a partial result, to hold its identity.
        return [Loop(axis, Var(axis.name, max(vectors, int(reduces))), "unrolled", reduces, reduces), lane]
    if not reduces:
        return [Loop(axis, Var(axis.name, vectors), "serial", False), lane]
    outer = Loop(axis, Var(axis.name, arith.ceildiv(vectors, _REDUCTION_VECTORS)), "serial", True)
    return [outer, Loop(Var("vector"), Var(f"{axis.name}_vector", _REDUCTION_VECTORS), "unrolled", True, True), lane]
