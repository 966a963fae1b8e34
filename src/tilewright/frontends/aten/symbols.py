"""PyTorch's symbolic numbers, which are SymPy expressions, as expressions of ours."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch

from tilewright.errors import ModelError
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr, Size

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
NUMBERS = (int, float, *SYMBOLIC)


def _real(x: Expr) -> Expr:
    return scalar.cast(x, "float64")


def _folded(function: Callable[[Any, Any], Any]) -> Callable[..., Expr]:
    return lambda *args: functools.reduce(function, args)


def _whole(rounding: str) -> Callable[[Expr], Expr]:
    return lambda x: scalar.cast(scalar.call(rounding, x), dtypes.INDEX)


def _power(base: Expr, exponent: Expr) -> Expr:
    if base.dtype == dtypes.INDEX and exponent.lo == exponent.hi >= 0:
        return arith.index(arith.product([base] * int(exponent.lo)))
    power = scalar.call("pow", _real(base), _real(exponent))
    return _whole("round")(power) if base.dtype == exponent.dtype == dtypes.INDEX and exponent.lo >= 0 else power


# By the name of the SymPy class.
_FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "Add": _folded(operator.add), "Mul": _folded(operator.mul), "Abs": abs, "Identity": lambda x: x,
    "Max": _folded(functools.partial(scalar.binary, "max")), "Min": _folded(functools.partial(scalar.binary, "min")),
    "FloorDiv": operator.floordiv, "CleanDiv": operator.floordiv, "Mod": operator.mod, "PythonMod": operator.mod,
    "ModularIndexing": lambda x, divisor, modulus: x // divisor % modulus,
    "Pow": _power, "PowByNatural": _power, "FloatPow": _power,
    "IntTrueDiv": lambda a, b: _real(a) / _real(b), "FloatTrueDiv": lambda a, b: _real(a) / _real(b),
    "ToFloat": _real, "TruncToFloat": functools.partial(scalar.call, "trunc"),
    "TruncToInt": _whole("trunc"), "RoundToInt": _whole("round"),
    "FloorToInt": _whole("floor"), "floor": _whole("floor"), "CeilToInt": _whole("ceil"), "ceiling": _whole("ceil"),
    "Equality": Expr.equal, "Unequality": lambda a, b: ~a.equal(b),
    "StrictLessThan": operator.lt, "LessThan": operator.le,
    "StrictGreaterThan": operator.gt, "GreaterThan": operator.ge,
    "And": _folded(operator.and_), "Or": _folded(operator.or_), "Not": operator.invert, "Where": scalar.select,
    **{
        f"OpaqueUnaryFn_{name}": lambda x, name=name: scalar.call(name, _real(x))
        for name in ("sqrt", "exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan")
    },
}  # fmt: skip


def hint_of(number: Any) -> Any:
    """A number's value in the example that was traced, or None if it depends on data."""
    return number.node.hint if isinstance(number, SYMBOLIC) else number


@functools.lru_cache(4096)
def unknown_function(expr: Any) -> str | None:
    """The name of a function in a SymPy expression that has no translation, if there is one."""
    if expr.args and type(expr).__name__ not in _FUNCTIONS:
        return type(expr).__name__
    return next(filter(None, map(unknown_function, expr.args)), None)


class SymbolTable:
    """The symbols of one graph, and the whole expressions, whose values are known so far."""

    def __init__(self) -> None:
        self._known: dict[Any, Expr] = {}

    def knows(self, number: Any) -> bool:
        return not isinstance(number, SYMBOLIC) or self._knows(number.node.expr)

    def _knows(self, expr: Any) -> bool:
        return expr in self._known or (not expr.is_Symbol and all(map(self._knows, expr.args)))

    def bind(self, number: Any, value: Size) -> None:
        """Gives `number` its value. If it is `a * s + b` for an unknown symbol `s`, that tells `s` too."""
        expr = number.node.expr
        self._known[expr] = scalar.convert(value)
        if isinstance(number, torch.SymInt) and not expr.is_Symbol:
            offset, term = expr.as_coeff_Add()
            factor, symbol = term.as_coeff_Mul()
            if symbol.is_Symbol and factor.is_Integer:
                self._known.setdefault(symbol, arith.floordiv(value - int(offset), int(factor)))

    def value(self, number: Any) -> Any:
        """A Python number if `number` is constant, otherwise an expression."""
        if not isinstance(number, SYMBOLIC):
            return number
        result = self._translated(number.node.expr)
        if isinstance(number, torch.SymInt):
            return arith.as_size(scalar.cast(result, dtypes.INDEX))
        result = scalar.cast(result, "float64" if isinstance(number, torch.SymFloat) else dtypes.BOOL)
        return getattr(result, "value", result)

    def _translated(self, expr: Any) -> Expr:
        if expr in self._known:
            return self._known[expr]
        if expr.is_Symbol:
            raise ModelError(f"the size {expr} is used, but no input of the graph tells it")
        if expr.args:
            return _FUNCTIONS[type(expr).__name__](*map(self._translated, expr.args))
        if expr.is_Boolean:
            return scalar.convert(bool(expr))
        return arith.index(int(expr)) if expr.is_Integer else scalar.const(float(expr), "float64")
