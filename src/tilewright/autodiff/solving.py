"""Solves a read's index equations for the loop variables.

A stage reads `X[f(u)]` at every point `u`. Its gradient at `X[x]` sums over the points with
`f(u) == x`, and finding those directly is what keeps it the size of the forward pass:

    2 * h + r == x,  r < 3    ->    r = x % 2 + 2 * t,  h = x // 2 - t,  t < 2
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from tilewright.analysis.work import typical
from tilewright.autodiff.buckets import bucket_points
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Load, Op, Size, Var
from tilewright.ir.rewrite import substituter, walk
from tilewright.tensor import reductions as reduce


class System:
    """`values` gives each original variable in terms of the target position and the `summed` variables.

    A point counts where every value is in its variable's range and every one of `conditions` holds.
    """

    def __init__(self, variables: Sequence[Var], conditions: Sequence[Expr]) -> None:
        self.values: dict[Var, Expr] = {var: var for var in variables}
        self.conditions = list(conditions)
        self.unknown = dict.fromkeys(variables)
        self.summed: list[Var] = []
        self._equations: list[Expr] = []

    def solve(self, read: Load, position: Sequence[Var]) -> None:
        equations = [index - at for index, at in zip(read.args, position, strict=True)]
        looked_up = next((dim for dim, index in enumerate(read.args) if index.reads), None)
        self._equations = [equation for dim, equation in enumerate(equations) if dim != looked_up]
        if looked_up is not None:
            self._look_up(read.args[looked_up], position[looked_up])
        while self._equations:
            division = next((node for node in reversed(list(walk(*self._equations))) if self._is_division(node)), None)
            if division is None:
                self._equations.sort(key=lambda equation: -len(self._unknowns_of(equation)))
                self._step(self._equations.pop())
            else:
                self._name_digits(*division.args)
        self._free(*self.unknown)

    def _unknowns_of(self, node: Expr) -> list[Var]:
        return [var for var in self.unknown if var in node.vars]

    def _free(self, *variables: Var) -> None:
        """Gives up on solving for them: they are summed over."""
        for var in variables:
            del self.unknown[var]
            self.summed.append(var)

    def _new(self, name: str, extent: Size) -> Var:
        var = Var(name, extent)
        self.unknown[var] = None
        return var

    def _replace(self, mapping: Mapping[Expr, Size]) -> None:
        change = substituter(mapping)
        self.values = {var: change(value) for var, value in self.values.items()}
        self.conditions, self._equations = list(map(change, self.conditions)), list(map(change, self._equations))
        self.unknown = {var: None for var in self.unknown if var not in mapping}

    def _look_up(self, index: Expr, at: Var) -> None:
        """An index from data cannot be solved, so the points are sorted by it when the code runs."""
        variables = self._unknowns_of(index)
        order, starts = bucket_points(index, variables, at.size)
        entry = reduce.reduce_axis((starts[at], starts[at + 1]), "entry")
        self.summed.append(entry)
        point = arith.unravel(scalar.subscript(order[entry]), [var.size for var in variables])
        self._replace(dict(zip(variables, point, strict=True)))

    def _coefficients(self, node: Expr) -> dict[Var, Size] | None:
        """None unless `node` is linear in the unknowns."""
        found = {}
        for var in self._unknowns_of(node):
            coefficient = arith.stride(node, var)
            if coefficient is None or not (isinstance(coefficient, int) or _is_size(coefficient)):
                return None
            found[var] = coefficient
        return found

    def _is_division(self, node: Expr) -> bool:
        if not isinstance(node, Op) or node.name not in ("floordiv", "mod") or node.reads or not _is_size(node.args[1]):
            return False
        only_unknowns = all(var in self.unknown or var.extent is None for var in node.vars)
        return only_unknowns and bool(self._coefficients(node.args[0]))

    def _name_digits(self, x: Expr, d: Expr) -> None:
        """Makes `x // d` and `x % d` unknowns of their own."""
        ends = {
            var: (0, var.size - 1)[:: -1 if arith.index(c).hi < 0 else 1]
            for var, c in (self._coefficients(x) or {}).items()
        }
        low, high = (substituter({var: pair[side] for var, pair in ends.items()})(x) // d for side in (0, 1))
        quotient, rest = self._new("quotient", high - low + 1) + low, self._new("rest", d)
        self.values[rest] = rest  # The ranges of the other new variables follow from those of the old ones.
        self._replace({node: digit for node, digit in ((x // d, quotient), (x % d, rest)) if isinstance(node, Op)})
        self._step(x - quotient * d - rest)

    def _step(self, equation: Expr) -> None:
        """Solves `equation == 0` for one variable, or puts back a simpler equation."""
        coefficients = self._coefficients(equation)
        if coefficients is None:
            self._free(next(var for var in self._unknowns_of(equation) if not _is_linear_in(equation, var)))
            self._equations.append(equation)
            return
        if not coefficients:
            self.conditions.append(equation.equal(0))
            return
        known = -arith.split_by_vars(equation, set(coefficients))[1]
        units = [var for var, c in coefficients.items() if isinstance(c, int) and abs(c) == 1]
        common = _common_factor([c for var, c in coefficients.items() if var not in set(units)])
        if len(units) == 1 and common is not None:
            # The other terms are multiples of `common`, which fixes this variable's remainder.
            (var,), rest = units, (known * coefficients[units[0]]) % common
            turns = self._new("turn", arith.ceildiv(var.size, common))
            others = arith.linear((other * (c // common), 1) for other, c in coefficients.items() if other is not var)
            self._equations.append(others * coefficients[var] + turns - (known * coefficients[var]) // common)
            self._replace({var: rest + turns * common})
        elif units:
            var = max(units, key=lambda unit: typical(unit.size, {}))
            self._replace({var: var - equation * coefficients[var]})
        elif common is not None:
            self.conditions.append(known % common < 1)
            self._equations.append(
                arith.linear((var * (c // common), 1) for var, c in coefficients.items()) - known // common
            )
        else:
            self._free(min(coefficients, key=lambda var: typical(var.size, {})))
            self._equations.append(equation)


def _is_size(node: Size) -> bool:
    size = arith.index(node)
    return size.lo >= 0 and not size.reads and all(var.extent is None for var in size.vars)


def _is_linear_in(equation: Expr, var: Var) -> bool:
    coefficient = arith.stride(equation, var)
    return coefficient is not None and (isinstance(coefficient, int) or _is_size(coefficient))


def _common_factor(coefficients: Sequence[Size]) -> Size | None:
    """A factor of them all, other than one."""
    numbers = [c for c in coefficients if isinstance(c, int)]
    candidates: list[Size] = [math.gcd(*numbers)] if numbers else list(coefficients)
    for factor in candidates:
        if not arith.same(factor, 1) and all(arith.same(arith.mod(c, factor), 0) for c in coefficients):
            return factor
    return None
