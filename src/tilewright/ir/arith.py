"""Index arithmetic in affine normal form, with floor semantics.

A sum is a constant plus integer multiples of *atoms*: variables, products, quotients, remainders
and so on. A divisor that is a symbolic size is taken to be positive.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, cast

from tilewright.ir.dtypes import BOOL, INDEX
from tilewright.ir.expr import Affine, Const, Expr, Op, Size, Var, as_size, index, serial_of

Terms = dict[Expr, int]


_Function = TypeVar("_Function", bound=Callable[..., Any])


def remembered(function: _Function) -> _Function:
    """Caches a function of nodes.

    Nodes are immutable and compared by identity, and the same few come up again and again.
    """
    return cast(_Function, functools.lru_cache(maxsize=1 << 14)(function))


def same(a: Size, b: Size) -> bool:
    return a is b or index(a) is index(b)


def same_shape(a: Sequence[Size], b: Sequence[Size]) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def is_op(node: Expr, name: str) -> bool:
    return isinstance(node, Op) and node.name == name


def terms_of(value: Size) -> tuple[Terms, int]:
    """The coefficient of each atom, and the constant."""
    if isinstance(value, Affine):
        return dict(zip(value.args, value.coefficients, strict=True)), value.constant
    if not isinstance(value, Expr):
        return {}, int(value)
    return ({}, int(value.lo)) if value.lo == value.hi else ({value: 1}, 0)


def linear(parts: Iterable[tuple[Size, int]], constant: int = 0) -> Expr:
    """`constant + sum(value * weight for value, weight in parts)`."""
    total: Terms = {}
    for value, weight in parts:
        if isinstance(value, Affine):
            constant += value.constant * weight
            for atom, coefficient in zip(value.args, value.coefficients, strict=True):
                total[atom] = total.get(atom, 0) + coefficient * weight
        elif isinstance(value, Expr) and value.lo != value.hi:
            total[value] = total.get(value, 0) + weight
        else:
            constant += int(value.lo if isinstance(value, Expr) else value) * weight
    if 0 in total.values():
        total = {atom: coefficient for atom, coefficient in total.items() if coefficient}
    rejoined = _rejoin_digits(total, constant) if len(total) > 1 else None
    return from_terms(total, constant) if rejoined is None else rejoined


def from_terms(terms: Terms, constant: int = 0) -> Expr:
    if not terms:
        return index(constant)
    atoms = tuple(sorted(terms, key=serial_of))
    return _in_normal_form(atoms, tuple(map(terms.__getitem__, atoms)), constant)


def _in_normal_form(atoms: tuple[Expr, ...], coefficients: tuple[int, ...], constant: int) -> Expr:
    return atoms[0] if not constant and coefficients == (1,) else Affine.make(atoms, coefficients, constant)


def shifted(x: Affine, offset: int) -> Expr:
    """`x + offset`, which needs no simplifying."""
    return _in_normal_form(x.args, x.coefficients, x.constant + offset)


def _rejoin_digits(terms: Terms, constant: int) -> Expr | None:
    """Applies `x // d * d + x % d == x`, which undoes a fused loop in an offset."""
    for atom, coefficient in terms.items():
        if type(atom) is Var:
            continue
        for high, whole in _higher_digits(atom, coefficient):
            wanted, _ = terms_of(high)
            if wanted and all(terms.get(key) == value for key, value in wanted.items()):
                return linear([*terms.items(), (atom, -coefficient), (high, -1), (whole, 1)], constant)
    return None


@remembered
def _higher_digits(atom: Expr, coefficient: int) -> list[tuple[Expr, Expr]]:
    """For each way to read the term as `w * (x % d)`: `w * (x // d * d)`, and `w * x`."""
    parts, found = factors(atom), []
    for position, factor in enumerate(parts):
        if is_op(factor, "mod"):
            x, d = factor.args
            weight = mul(coefficient, _monomial(parts[:position] + parts[position + 1 :]))
            found.append((mul(mul(floordiv(x, d), d), weight), mul(x, weight)))
    return found


@remembered
def add(a: Size, b: Size) -> Expr:
    return linear([(a, 1), (b, 1)])


@remembered
def sub(a: Size, b: Size) -> Expr:
    return linear([(a, 1), (b, -1)])


def factors(atom: Expr) -> tuple[Expr, ...]:
    return atom.args if is_op(atom, "mul") else (atom,)


def _monomial(parts: Sequence[Expr]) -> Expr:
    if len(parts) < 2:
        return parts[0] if parts else Const.make(1)
    return Op.make("mul", INDEX, tuple(sorted(parts, key=lambda factor: factor.serial)))


@remembered
def mul(a: Size, b: Size) -> Expr:
    (left, left_constant), (right, right_constant) = terms_of(a), terms_of(b)
    if not left:
        return from_terms(
            {x: c * left_constant for x, c in right.items() if left_constant}, left_constant * right_constant
        )
    if not right:
        return mul(b, a)
    parts: list[tuple[Size, int]] = [(a, right_constant)]
    for y, weight in right.items():
        parts.append((y, weight * left_constant))
        parts += [(_monomial(factors(x) + factors(y)), c * weight) for x, c in left.items()]
    return linear(parts)


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = total * size
    return as_size(total)


def _divide_term(atom: Expr, coefficient: int, divisor: Expr, scale: int) -> tuple[Expr, int] | None:
    remaining = list(factors(atom))
    for factor in factors(divisor):
        found = next((at for at, other in enumerate(remaining) if other is factor), None)
        if found is None:
            return None
        del remaining[found]
    return None if coefficient % scale else (_monomial(remaining), coefficient // scale)


def _split_multiples(x: Size, d: Expr) -> tuple[Expr, Expr]:
    """`(q, r)` with `x == q * d + r`, where `q` takes the terms that `d` plainly divides."""
    terms, constant = terms_of(x)
    if isinstance(d, Const):
        multiples = {atom: c // d.value for atom, c in terms.items() if c % d.value == 0}
        rest = {atom: c for atom, c in terms.items() if atom not in multiples}
        return from_terms(multiples, constant // d.value), from_terms(rest, constant % d.value)
    leading, scale = max(terms_of(d)[0].items(), key=lambda term: (len(factors(term[0])), term[0].serial))
    divided = [_divide_term(atom, c, leading, scale) for atom, c in terms.items()]
    quotient = linear(part for part in divided if part)
    remainder = sub(x, mul(quotient, d))
    return (quotient, remainder) if remainder.lo >= 0 else (index(0), index(x))


def _split_low_digit(x: Expr, d: int) -> tuple[int, Expr, Expr] | None:
    """`(g, high, low)` with `x == g * high + low` and `0 <= low < g`, for a `g > 1` that divides `d`."""
    for g in sorted({math.gcd(c, d) for c in terms_of(x)[0].values()} - {1}, reverse=True):
        high, low = _split_multiples(x, index(g))
        if low.lo >= 0 and low.hi < g:
            return g, high, low
    return None


def _known_quotient(x: Expr, d: Expr) -> int | None:
    if isinstance(d, Const):
        bounded = math.isfinite(x.lo) and math.isfinite(x.hi)
        return int(x.lo) // d.value if bounded and x.lo // d.value == x.hi // d.value else None
    below = x.hi < d.lo or (isinstance(x, Var) and x.extent is d and same(x.start, 0))
    return 0 if x.lo >= 0 and (below or (is_op(x, "mod") and x.args[1] is d)) else None


@remembered
def floordiv(x: Size, divisor: Size) -> Expr:
    d = linear([(divisor, 1)])
    if isinstance(d, Const) and d.value <= 0:
        return floordiv(-x, -d.value) if d.value else d
    if d.lo < 0:
        return Op.make("floordiv", INDEX, (index(x), d))
    quotient, x = _split_multiples(x, d)
    known = _known_quotient(x, d)
    if known is not None or same(x, 0):
        return add(quotient, known or 0)
    if isinstance(d, Const):
        if digits := _split_low_digit(x, d.value):
            return add(quotient, floordiv(digits[1], d.value // digits[0]))
        terms, constant = terms_of(x)
        inner = next(iter(terms))
        if list(terms.values()) == [1] and isinstance(inner, Op) and isinstance(inner.args[-1], Const):
            y, step = inner.args[0], inner.args[-1].value
            if inner.name == "floordiv":
                return add(quotient, floordiv(add(y, constant * step), step * d.value))
            if inner.name == "mod" and not constant and step % d.value == 0:
                return add(quotient, mod(floordiv(y, d), step // d.value))
    return add(quotient, Op.make("floordiv", INDEX, (x, d)))


@remembered
def mod(x: Size, divisor: Size) -> Expr:
    d = linear([(divisor, 1)])
    if isinstance(d, Const) and d.value <= 0:
        return mul(mod(-x, -d.value), -1) if d.value else d
    if d.lo < 0:
        return Op.make("mod", INDEX, (index(x), d))
    _, x = _split_multiples(x, d)
    known = _known_quotient(x, d)
    if known is not None or same(x, 0):
        return sub(x, mul(d, known or 0))
    if isinstance(d, Const):
        if digits := _split_low_digit(x, d.value):
            g, high, low = digits
            return add(mul(mod(high, d.value // g), g), low)
        if is_op(x, "mod") and isinstance(x.args[1], Const) and x.args[1].value % d.value == 0:
            return mod(x.args[0], d)
    return Op.make("mod", INDEX, (x, d))


def ceildiv(x: Size, d: Size) -> Size:
    return as_size((x + d - 1) // d)


@remembered
def _extreme(name: str, a: Size, b: Size) -> Expr:
    a, b = sorted((index(a), index(b)), key=lambda node: (isinstance(node, Const), node.serial))
    gap = sub(a, b) if name == "min" else sub(b, a)
    if gap.hi <= 0 or (is_op(a, name) and any(arg is b for arg in a.args)):
        return a
    if gap.lo >= 0 or (is_op(b, name) and any(arg is a for arg in b.args)):
        return b
    return Op.make(name, INDEX, (a, b))


def minimum(a: Size, b: Size) -> Expr:
    return _extreme("min", a, b)


def maximum(a: Size, b: Size) -> Expr:
    return _extreme("max", a, b)


@remembered
def is_negative(x: Expr) -> Expr:
    """The condition `x < 0`. Every index inequality takes this form, with coprime coefficients."""
    if x.hi < 0 or x.lo >= 0:
        return Const.make(x.hi < 0, BOOL)
    terms, constant = terms_of(x)
    if list(terms.values()) == [-1] and is_op(least := next(iter(terms)), "min"):
        # Of a clamped index, only the limit may be too low.
        doubtful = [arg for arg in least.args if arg.lo <= constant]
        if len(doubtful) == 1:
            return is_negative(constant - doubtful[0])
    g = math.gcd(*terms.values())
    reduced = from_terms({atom: c // g for atom, c in terms.items()}, constant // g)
    return Op.make("lt", BOOL, (reduced, index(0)))


def is_zero(x: Expr) -> Expr:
    terms, constant = terms_of(x)
    if not terms or x.lo > 0 or x.hi < 0 or constant % math.gcd(*terms.values()):
        return Const.make(not terms and not constant, BOOL)
    return Op.make("eq", BOOL, (x if next(iter(terms.values())) > 0 else mul(x, -1), index(0)))


def negative_part(condition: Expr) -> Expr | None:
    """`x`, if the condition is the index inequality `x < 0`."""
    return condition.args[0] if is_op(condition, "lt") and condition.args[0].dtype == INDEX else None


def split_by_vars(x: Expr, variables: frozenset[Var] | set[Var]) -> tuple[Expr, Expr]:
    """`x` as the terms that mention `variables`, and the rest."""
    terms, constant = terms_of(x)
    inside = {atom: c for atom, c in terms.items() if not atom.vars.isdisjoint(variables)}
    return from_terms(inside), from_terms({a: c for a, c in terms.items() if a not in inside}, constant)


@remembered
def stride(x: Expr, var: Var) -> Size | None:
    """How much `x` grows with each step of `var`, or None if that varies."""
    if isinstance(x, Affine) and x.constant:
        return stride(shifted(x, -x.constant), var)
    parts = []
    for atom, coefficient in terms_of(x)[0].items():
        if var in atom.vars:
            part = _divide_term(atom, coefficient, var, 1)
            if part is None or var in part[0].vars:
                return None
            parts.append(part)
    return as_size(linear(parts))


def ravel(indices: Sequence[Size], shape: Sequence[Size]) -> Expr:
    """The row-major position of `indices` in `shape`."""
    parts: list[tuple[Size, int]] = []
    step: Size = 1
    for coordinate, size in zip(reversed(indices), reversed(shape), strict=True):
        parts.append((coordinate, step) if isinstance(step, int) else (mul(coordinate, step), 1))
        step = step * size
    return linear(parts)


def unravel(position: Size, shape: Sequence[Size]) -> list[Expr]:
    """The inverse of `ravel`."""
    indices = []
    for size in reversed(shape[1:]):
        indices.append(mod(position, size))
        position = floordiv(position, size)
    return [index(position), *reversed(indices)] if shape else []
