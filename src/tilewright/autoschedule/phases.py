"""Splits and merges a stage's loops until its indices are affine and its runs long, before any rule looks at it."""

import itertools
from collections.abc import Callable

from tilewright.autoschedule.view import GROUPS, View
from tilewright.ir import arith
from tilewright.ir.expr import Const, Op, Var
from tilewright.ir.rewrite import loads, walk
from tilewright.lower.nests import Loop


def _shares_vectors(view: View, loop: Loop, period: int) -> bool:
    """Whether groups of `period` had better stay side by side in a vector than each have a narrow one."""
    if loop.reduces or period not in GROUPS or period >= view.lanes:
        return False
    if (found := view.intrinsic) and period * found.depth >= view.lanes * found.slots:
        can_share_words = period % found.depth == 0 and any(access.tensor.op.constant for access in view.operands)
        if not can_share_words:
            return False  # A narrow instruction does as much, and nothing is widened.
    streams = [access for access in (*view.operands, *view.epilogue) if access.uses(loop)]
    return (
        arith.same(loop.var.size % view.lanes, 0)
        and view.store.is_contiguous(loop)
        and any(access.repeats(loop, period) for access in streams)
        and all(
            view.packing_dim(a, loop) is not None if a.tensor.op.constant else not a.is_scattered(loop) for a in streams
        )
    )


def split_phases(view: View, keep: Callable[[View, Loop, int], bool] = _shares_vectors) -> View:
    """Splits each loop that is read through `// n` or `% n`, which makes its indices affine.

    That exposes the tiles of a Winograd output, the phases of a transposed convolution, the groups
    of a grouped one and the heads of an attention layer. A loop stays whole if `keep` says so of it and its `n`.
    """
    while True:
        loops = {loop.var: loop for loop in (*view.spatial, *view.reducing)}
        periods: dict[Loop, int] = {}
        offsets = [access.offset for access in (*view.operands, *view.epilogue)]
        if view.intrinsic:  # Packing for it goes by dimensions, even where their offsets add up to a plain one.
            offsets += [i for a in view.operands for i in a.indices if any(x.var in i.vars for x in view.reducing)]
        tables = [read for read in loads(*view.nest.sources, *view.nest.values) if read.buffer.table is not None]
        for node in walk(*offsets, *tables):
            if isinstance(node, Op) and node.name in ("floordiv", "mod") and isinstance(node.args[1], Const):
                terms, _ = arith.terms_of(node.args[0])
                var, period = next(iter(terms), None), node.args[1].value
                if list(terms.values()) == [1] and isinstance(var, Var) and var in loops and period <= var.hi:
                    periods[loops[var]] = min(period, periods.get(loops[var], period))
        periods = {loop: period for loop, period in periods.items() if not keep(view, loop, period)}
        if not periods:
            return view
        for loop, period in periods.items():
            view.stage.split(loop.axis, period)
        view = view.again()


def merge_contiguous(view: View) -> View:
    """Fuses neighbouring loops that walk memory as one."""
    runs: list[list[Loop]] = []
    for loops in (view.spatial, view.reducing):
        runs += [loops[:1]] if loops else []
        for outer, inner in itertools.pairwise(loops):
            if view.can_merge(outer, inner):
                runs[-1].append(inner)
            else:
                runs.append([inner])
    if all(len(run) == 1 for run in runs):
        return view
    view.arrange(
        *(loop.axis for run in runs for loop in run if not loop.reduces),
        *(loop.axis for loop in view.units if loop.reduces),
        *(loop.axis for loop in view.reducing),
    )
    for run in runs:
        if len(run) > 1:
            view.stage.fuse(*(loop.axis for loop in run))
    return view.again()
