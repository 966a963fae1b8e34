"""One read's contribution to the gradient of the tensor that it reads."""

import functools
import operator
from collections.abc import Sequence

from tilewright.autodiff.solving import System
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Load, Size, Var
from tilewright.ir.prove import prove
from tilewright.ir.rewrite import substituter
from tilewright.tensor import Tensor, compute
from tilewright.tensor import reductions as reduce


def transpose_read(
    read: Load, weight: Expr, variables: Sequence[Var], conditions: Sequence[Expr], prefix: Sequence[Var], name: str
) -> Tensor:
    """The tensor whose element `[*prefix, *x]` sums `weight` over the points of `variables` where `read` is at `x`."""

    def element(*indices: Var) -> Expr:
        system = System(variables, conditions)
        system.solve(read, indices[len(prefix) :])
        bind = substituter({**system.values, **dict(zip(prefix, indices, strict=False))})
        limits = {
            var: [t for t in (value >= 0, value < var.size) if not prove(t)] for var, value in system.values.items()
        }
        factors = _factors(weight)
        terms = [_read_padded(factor, factors, bind(factor), limits) for factor in factors]
        tests = [*(test for tests in limits.values() for test in tests), *system.conditions]
        term = scalar.select(scalar.all_of(dict.fromkeys(tests)), functools.reduce(operator.mul, terms), 0)
        return _sum_without_units(term, system.summed)

    return compute([*(var.size for var in prefix), *read.buffer.shape], element, name)


def _sum_without_units(term: Expr, summed: Sequence[Var]) -> Expr:
    units = {var: var.start for var in summed if arith.same(var.size, 1)}
    return reduce.sum(substituter(units)(term), [var for var in summed if var not in units])


def _factors(node: Expr) -> list[Expr]:
    return [part for arg in node.args for part in _factors(arg)] if arith.is_op(node, "mul") else [node]


def _read_padded(factor: Expr, factors: Sequence[Expr], bound: Expr, limits: dict[Var, list[Expr]]) -> Expr:
    """`bound`, but from a copy padded with zeros where that can stand in for `limits`, which are then dropped.

    The sum is left a product of bare reads, which the auto-scheduler knows as a contraction.
    """
    if not isinstance(factor, Load) or not isinstance(bound, Load) or factor.buffer.table is not None:
        return bound
    tensor, margins = factor.buffer, {}
    for dim, (var, at, size) in enumerate(zip(factor.args, bound.args, tensor.shape, strict=True)):
        private = (
            sum(var.vars <= other.vars for other in factors) == sum(var.vars <= arg.vars for arg in factor.args) == 1
        )
        if (
            isinstance(var, Var)
            and private
            and limits.get(var)
            and isinstance(size, int)
            and arith.same(var.size, size)
        ):
            before, after = max(-at.lo, 0), max(at.hi + 1 - size, 0)
            if before + after <= 2 * size + 2:
                margins[dim] = int(before), int(after)
                limits[var] = []
    if not margins:
        return bound

    def shifted(indices: Sequence[Expr], sign: int) -> list[Size]:
        return [at + sign * margins.get(dim, (0, 0))[0] for dim, at in enumerate(indices)]

    def element(*i: Expr) -> Expr:
        position = shifted(i, -1)
        inside = scalar.all_of((position[dim] >= 0) & (position[dim] < tensor.shape[dim]) for dim in margins)
        return scalar.select(inside, scalar.load(tensor, position), 0)

    shape = [size + sum(margins.get(dim, ())) for dim, size in enumerate(tensor.shape)]
    return compute(shape, element, f"{tensor.name}_padded")[shifted(bound.args, 1)]
