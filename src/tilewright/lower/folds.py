"""A reduction of tuples in which some elements are the same all along a loop, and so are kept and updated only once.

for chunk:                                    for chunk:
  for f:                                ->      factor = g(top, x[chunk]);  top = h(top, x[chunk])
    sum[f] = sum[f] * g(top[f], x[chunk])       for f:
    top[f] = h(top[f], x[chunk])                  sum[f] = sum[f] * factor
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from tilewright.ir.expr import Expr, Reducer, Var
from tilewright.ir.rewrite import substituter
from tilewright.ir.stmt import Stmt, block
from tilewright.lower.nesting import Decorator, divide_guards, is_tile_loop, wrap
from tilewright.lower.reduction import Accumulator, Finisher
from tilewright.lower.tree import Nest


def _shared_elements(reducer: Reducer, candidates: Sequence[int]) -> list[int]:
    """Those of the `candidates` whose results depend on no others."""
    while True:
        known = {side[at] for at in candidates for side in (reducer.lhs, reducer.rhs)}
        closed = [at for at in candidates if reducer.results[at].vars <= known]
        if closed == candidates:
            return closed
        candidates = closed


def _parts_within(node: Expr, known: frozenset[Var]) -> Iterator[Expr]:
    """The largest parts of `node` that are made of `known` variables alone."""
    if not node.vars <= known:
        yield from (part for arg in node.args for part in _parts_within(arg, known))
    elif node.vars:
        yield node


def _restricted(reducer: Reducer, elements: Sequence[int]) -> Reducer:
    sides = (reducer.lhs, reducer.rhs, reducer.results, reducer.identities)
    kept: list[Any] = [tuple(side[at] for at in elements) for side in sides]
    return Reducer(reducer.name, *kept)


def build_fold(nest: Nest, finish: Finisher, decorate: Decorator) -> Stmt | None:
    """As `build_reduction`, for a nest that is of this kind and computes other stages in its one reduction loop."""
    assert nest.reduction is not None
    reducer, loops, name = nest.reduction.reducer, nest.loops, nest.stage.name
    steps = [at for at, loop in enumerate(loops) if loop.reduces]
    if len(steps) != 1 or not (step := loops[steps[0]]).attached or step.kind != "serial":
        return None
    outer, inner = loops[: steps[0]], loops[steps[0] + 1 :]
    used = [[loop for loop in inner if loop.iterates and loop.var in source.vars] for source in nest.sources]
    rows = min(used, key=len)
    dropped = {loop.var for loop in inner if loop.iterates and loop not in rows}
    common = _shared_elements(reducer, [at for at, own in enumerate(used) if own == rows])
    outer_guards, guards = divide_guards(nest.guards, inner)
    row_guards = [guard for guard in guards if guard.vars.isdisjoint(dropped)]
    is_apart = all(guard in set(row_guards) or guard.vars.isdisjoint(loop.var for loop in rows) for guard in guards)
    if not common or not dropped or not is_apart or any(loop.attached or loop.kind == "parallel" for loop in inner):
        return None

    others = [at for at in range(len(used)) if at not in common]
    scope = "register" if all(map(is_tile_loop, inner)) else "heap"
    shared = Accumulator(f"{name}_shared", _restricted(reducer, common), rows, scope)
    own = Accumulator(f"{name}_partial", _restricted(reducer, others), inner, scope)
    known = frozenset((*shared.reducer.lhs, *shared.reducer.rhs))
    parts = list(dict.fromkeys(part for result in own.reducer.results for part in _parts_within(result, known)))
    stand_ins = tuple(Var("factor", dtype=part.dtype) for part in parts)
    factors = Accumulator(f"{name}_factor", replace(reducer, lhs=stand_ins), rows, scope)
    so_far = dict(zip([*common, *others], [*shared.read(), *own.read()], strict=True))
    totals = [so_far[at] for at in range(len(used))]
    bind = substituter(dict(zip((*reducer.lhs, *reducer.rhs), (*totals, *nest.sources), strict=True)))
    from_factors = substituter(dict(zip(parts, factors.read(), strict=True)))
    once = [factors.write(list(map(bind, parts))), shared.add([nest.sources[at] for at in common])]
    update = block([
        wrap(rows, row_guards, block(once)),
        wrap(inner, guards, own.write([bind(from_factors(result)) for result in own.reducer.results])),
    ])  # fmt: skip
    body = [
        wrap(rows, [], shared.write(shared.reducer.identities)),
        wrap(inner, [], own.write(own.reducer.identities)),
        wrap([step], nest.reduction_guards, update, decorate),
        wrap(inner, guards, finish(totals)),
    ]
    return wrap(outer, outer_guards, shared.around([own.around([factors.around(body)])]), decorate)
