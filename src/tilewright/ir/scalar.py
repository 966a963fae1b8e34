"""Constructors for scalar operations: type promotion, constant folding and exact identities."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tilewright.errors import FormulaError
from tilewright.ir import arith, dtypes, narrow, semantics
from tilewright.ir.dtypes import BOOL, INDEX
from tilewright.ir.expr import Buffer, Const, Expr, Load, Op, Operand, Size
from tilewright.ir.folding import choose, fold, number, reinterpret

_COMPARISONS = ("lt", "le", "eq", "ne")
_BITWISE = ("and", "or", "xor", "shl", "shr")
_LONGEST_RUN = 16

_INDEX_RULES = frozenset(["add", "sub", "mul", "floordiv", "mod", "min", "max", *_COMPARISONS])


_ARITHMETIC = {
    "add": arith.add, "sub": arith.sub, "mul": arith.mul, "floordiv": arith.floordiv, "mod": arith.mod,
    "min": arith.minimum, "max": arith.maximum,
}  # fmt: skip


def _index_rule(name: str, a: Size, b: Size) -> Expr:
    if name in _ARITHMETIC:
        return _ARITHMETIC[name](a, b)
    if name in ("lt", "le"):
        return arith.is_negative(arith.sub(arith.sub(a, b), int(name == "le")))
    equal = arith.is_zero(arith.sub(a, b))
    return equal if name == "eq" else ~equal


def const(value: Any, dtype: str) -> Expr:
    """A `Const`, except that one of a narrow type is spelled by its bits."""
    if dtype in dtypes.NARROW:
        return reinterpret(Const.make(narrow.code_of(value, dtype), dtypes.carrier(dtype)), dtype)
    if dtype == INDEX and isinstance(value, int):
        return Const.make(int(value))
    return number(value, dtype)


def convert(value: Any, beside: str = INDEX) -> Expr:
    """`value` as an expression. A Python number takes the type `beside` if that can hold it."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, bool | np.bool_):
        return Const.make(bool(value), BOOL)
    if isinstance(value, int | np.integer):
        if beside in (INDEX, BOOL):
            return Const.make(int(value))
        lo, hi = dtypes.limits(beside)
        return const(value, beside if lo <= value <= hi else "int32" if abs(int(value)) < 2**31 else "int64")
    if isinstance(value, float | np.floating):
        return const(value, beside if dtypes.is_float(dtypes.widen(beside)) else "float32")
    if hasattr(value, "as_scalar"):
        return value.as_scalar()
    raise FormulaError(f"{value!r} is not a number or a scalar expression")


def unify(a: Any, b: Any) -> tuple[Expr, Expr]:
    """Both operands as expressions of one type."""
    if isinstance(a, Expr) and isinstance(b, Expr) and a.dtype == b.dtype:
        return a, b
    if isinstance(a, int | float | np.number):
        b = convert(b, "float32" if isinstance(a, float) else INDEX)
        a = convert(a, b.dtype)
    else:
        a = convert(a)
        b = convert(b, a.dtype)
    dtype = dtypes.promote(a.dtype, b.dtype)
    return cast(a, dtype), cast(b, dtype)


def is_const(node: Expr, value: float) -> bool:
    """Whether `node` is exactly `value`, the sign of a float zero included."""
    if not isinstance(node, Const) or node.value != value:
        return False
    return not dtypes.is_float(node.dtype) or math.copysign(1, node.value) == math.copysign(1, value)


def cast(value: Operand, dtype: str) -> Expr:
    value = convert(value, dtype)
    if value.dtype == dtype:
        return value
    if value.dtype in dtypes.NARROW:
        return cast(narrow.widened(value), dtype)
    if dtype in dtypes.NARROW:
        return narrow.encoded(narrow.rounded(value, dtype), dtype)
    if dtype == INDEX and isinstance(value, Op) and value.dtype in ("int32", "int64"):
        # Arithmetic that ends up in a subscript is done exactly, whatever its declared type.
        if value.name in _INDEX_RULES:
            return binary(value.name, *(cast(arg, INDEX) for arg in value.args))
        if value.name == "select":
            return select(value.args[0], *(cast(arg, INDEX) for arg in value.args[1:]))
        if value.name == "cast" and value.args[0].dtype == INDEX:
            return value.args[0]
    return fold("cast", dtype, value)


def _in_wide_type(function: Callable[..., Expr], name: str, *args: Expr) -> Expr:
    result = function(name, *map(narrow.widened, args))
    return result if result.dtype == BOOL else cast(result, args[0].dtype)


def subscript(value: Any) -> Expr:
    node = convert(value)
    if dtypes.is_float(dtypes.widen(node.dtype)):
        raise FormulaError(f"the index {node} is a {node.dtype}; use // for division, or cast it with astype")
    return cast(node, INDEX)


def load(buffer: Buffer, indices: Sequence[Size]) -> Expr:
    nodes = tuple(map(arith.index, indices))
    if buffer.table is not None and all(
        node.lo == node.hi and 0 <= node.lo < size for node, size in zip(nodes, buffer.table.shape, strict=True)
    ):
        return const(buffer.table[tuple(int(node.lo) for node in nodes)], buffer.dtype)
    return Load.make(buffer, nodes)


def _is_index(value: Any) -> bool:
    return type(value) is int or (isinstance(value, Expr) and value.dtype == INDEX)


def binary(name: str, left: Any, right: Any) -> Expr:
    if name in _INDEX_RULES and _is_index(left) and _is_index(right):
        return _index_rule(name, left, right)
    a, b = unify(left, right)
    dtype = a.dtype
    if dtype in dtypes.NARROW:
        return _in_wide_type(binary, name, a, b)
    if name == "div" and not dtypes.is_float(dtype):
        raise FormulaError(f"{a} / {b} divides integers; use // to round down, or cast to a float with astype")
    if name in _BITWISE and dtypes.is_float(dtype):
        raise FormulaError(f"the bitwise operation '{name}' needs integers or conditions, not {dtype}")
    if dtype == INDEX:
        if name in _INDEX_RULES:
            return _index_rule(name, a, b)
        if name in ("truncdiv", "truncmod") and a.lo >= 0 and b.lo >= 0:
            return arith.floordiv(a, b) if name == "truncdiv" else arith.mod(a, b)
        return cast(binary(name, cast(a, "int64"), cast(b, "int64")), INDEX)
    if dtype == BOOL and name not in _COMPARISONS:
        return _logical(name, a, b)
    if dtypes.is_float(dtype) and name in ("floordiv", "truncdiv"):
        return call("floor" if name == "floordiv" else "trunc", a / b)
    if dtypes.is_float(dtype) and name == "mod":
        rest = binary("truncmod", a, b)
        return select(binary("ne", rest, 0) & ((rest < 0) ^ (b < 0)), rest + b, rest)
    shortcut = _identity(name, a, b)
    return fold(name, BOOL if name in _COMPARISONS else dtype, a, b) if shortcut is None else shortcut


def _logical(name: str, a: Expr, b: Expr) -> Expr:
    name = {"min": "and", "mul": "and", "max": "or"}.get(name, name)
    if name not in ("and", "or", "xor"):
        return binary(name, cast(a, "int32"), cast(b, "int32"))
    if name != "xor":
        for known, other in ((a, b), (b, a)):
            if isinstance(known, Const):
                return other if known.value == (name == "and") else known
        if a is b:
            return a
    return fold(name, BOOL, a, b)


def _is_table_entry(node: Expr) -> bool:
    return isinstance(node, Load) and node.buffer.table is not None and not node.buffer.table.all()


def _identity(name: str, a: Expr, b: Expr) -> Expr | None:
    """Rewrites that hold for every value, NaN and negative zero included."""
    if name != "mul" and not isinstance(a, Const) and not isinstance(b, Const):
        return None
    for x, y in ((a, b), (b, a)):
        if name == "add" and is_const(x, -0.0):
            return y
        if name == "mul" and is_const(x, 1):
            return y
        if name == "mul" and is_const(x, -1):
            return unary("neg", y)
        if name == "mul" and dtypes.is_float(x.dtype) and _is_table_entry(x):
            return scale(x, y)
        if name == "mul" and arith.is_op(x, "scale"):
            return scale(x.args[0], x.args[1] * y)
    if (name == "sub" and is_const(b, 0)) or (name == "div" and is_const(b, 1)):
        return a
    return None


def scale(entry: Expr, value: Expr) -> Expr:
    """`entry * value` for an entry of a constant table, whose zeros cancel even NaN and infinity."""
    if isinstance(entry, Const):
        return entry * value if entry.value else const(-0.0, entry.dtype)
    return Op.make("scale", entry.dtype, (entry, value))


def unary(name: str, operand: Any) -> Expr:
    x = convert(operand)
    if x.dtype in dtypes.NARROW:
        return _in_wide_type(unary, name, x)
    if x.dtype == INDEX:
        negated = arith.mul(x, -1)
        return {"neg": negated, "abs": arith.maximum(x, negated), "not": negated - 1}[name]
    if name == "not":
        if dtypes.is_float(x.dtype):
            raise FormulaError(f"~ needs an integer or a condition, not {x.dtype}")
        if (negative := arith.negative_part(x)) is not None:
            return negative >= 0
    elif x.dtype == BOOL:
        x = cast(x, "int32")
    if name != "abs" and arith.is_op(x, name):
        return x.args[0]
    return fold(name, x.dtype, x)


def call(name: str, *operands: Any) -> Expr:
    """A function of `semantics.MATH_FUNCTIONS`. Integer arguments become float32, except to be rounded."""
    args: tuple[Expr, ...] = unify(*operands) if len(operands) == 2 else (convert(operands[0]),)
    if args[0].dtype in dtypes.NARROW:
        return _in_wide_type(call, name, *args)
    if not dtypes.is_float(args[0].dtype):
        if name in ("floor", "ceil", "trunc", "round"):
            return args[0]
        args = tuple(cast(arg, "float32") for arg in args)
    return fold(name, args[0].dtype, *args)


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """By Horner's rule. The constant term comes first."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total


def select(condition: Any, then: Any, otherwise: Any) -> Expr:
    """`then if condition else otherwise`. Only the chosen side reads memory."""
    return choose(cast(convert(condition), BOOL), *unify(then, otherwise))


def _joined(name: str, conditions: list[Expr]) -> Expr:
    """Conditions joined from left to right, but in runs, so that the depth is logarithmic in their number."""
    while len(conditions) > _LONGEST_RUN:
        runs = range(0, len(conditions), _LONGEST_RUN)
        conditions = [_joined(name, conditions[at : at + _LONGEST_RUN]) for at in runs]
    return functools.reduce(functools.partial(_logical, name), conditions, convert(name == "and"))


def all_of(conditions: Iterable[Any]) -> Expr:
    return _joined("and", [cast(convert(condition), BOOL) for condition in conditions])


def any_of(conditions: Iterable[Any]) -> Expr:
    return _joined("or", [cast(convert(condition), BOOL) for condition in conditions])


def conjuncts(condition: Expr) -> list[Expr]:
    found, pending = [], [condition]
    while pending:
        part = pending.pop()
        if arith.is_op(part, "and"):
            pending += reversed(part.args)
        elif not is_const(part, 1):
            found.append(part)
    return found


def operation(name: str, dtype: str, args: Sequence[Expr]) -> Expr:
    """Any `Op`, simplified."""
    if name == "narrow_ftz":
        return narrow.may_flush(cast(args[0], dtype))
    if name in ("cast", *semantics.CONVERSIONS):
        return cast(args[0], dtype)
    if name == "reinterpret":
        return reinterpret(args[0], dtype)
    if name == "select":
        return select(*args)
    if name == "scale":
        return scale(*args)
    if name in semantics.MATH_FUNCTIONS:
        return call(name, *args)
    if len(args) == 1:
        return unary(name, args[0])
    return binary(name, *args) if len(args) == 2 else functools.reduce(functools.partial(binary, name), args)
