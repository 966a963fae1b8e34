"""Scalar functions for use inside formulas."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.ir import dtypes, scalar
from tilewright.ir.expr import Expr


def _math(name: str) -> Callable[[Any], Expr]:
    def function(x: Any) -> Expr:
        return scalar.call(name, x)

    function.__name__ = name
    return function


def _binary(name: str) -> Callable[[Any, Any], Expr]:
    def function(a: Any, b: Any) -> Expr:
        return scalar.binary(name, a, b)

    function.__name__ = name
    return function


exp, log, sqrt, erf = _math("exp"), _math("log"), _math("sqrt"), _math("erf")
sin, cos, tan, tanh = _math("sin"), _math("cos"), _math("tan"), _math("tanh")
floor, ceil, trunc, round = _math("floor"), _math("ceil"), _math("trunc"), _math("round")
floordiv, floormod = _binary("floordiv"), _binary("mod")
truncdiv, truncmod = _binary("truncdiv"), _binary("truncmod")
minimum, maximum = _binary("min"), _binary("max")
indexdiv, indexmod = floordiv, floormod


def div(a: Any, b: Any) -> Expr:
    """Division; integers round toward zero."""
    a, b = scalar.unify(a, b)
    return a / b if dtypes.is_float(a.dtype) else truncdiv(a, b)


def abs(x: Any) -> Expr:
    return scalar.unary("abs", x)


def rsqrt(x: Any) -> Expr:
    return 1.0 / sqrt(x)


def sigmoid(x: Any) -> Expr:
    return 1.0 / (1.0 + exp(-scalar.convert(x)))


def power(x: Any, y: Any) -> Expr:
    return scalar.call("pow", x, y)


def isnan(x: Any) -> Expr:
    return scalar.binary("ne", x, x)


def if_then_else(cond: Any, t: Any, f: Any) -> Expr:
    """`t` where `cond` holds, else `f`. Only the chosen side reads memory."""
    return scalar.select(cond, t, f)


def all(*conditions: Any) -> Expr:
    return scalar.all_of(conditions)


def any(*conditions: Any) -> Expr:
    return scalar.any_of(conditions)


def const(value: Any, dtype: Any = None) -> Expr:
    """A constant; int32, float32 or bool unless `dtype` says otherwise."""
    return scalar.convert(value, "int32") if dtype is None else scalar.const(value, dtypes.parse(dtype))


def _finite_limit(dtype: Any, side: str) -> Expr:
    name = dtypes.parse(dtype)
    value = getattr(np.finfo(name), side) if dtypes.is_float(name) else dtypes.limits(name)[side == "max"]
    return scalar.const(value, name)


def min_value(dtype: Any) -> Expr:
    """The least finite value."""
    return _finite_limit(dtype, "min")


def max_value(dtype: Any) -> Expr:
    """The greatest finite value."""
    return _finite_limit(dtype, "max")
