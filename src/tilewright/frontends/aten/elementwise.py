"""Arithmetic, logic, activations and special functions."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

from tilewright.frontends.aten.converter import AtenNode, converts
from tilewright.frontends.aten.tensors import DTYPES
from tilewright.graph.model import Value
from tilewright.ir import dtypes, scalar
from tilewright.ir.expr import Const, Expr
from tilewright.ir.message import failure
from tilewright.ir.scalar import select
from tilewright.ops import special
from tilewright.tensor import functions as f


def _clamp(x: Expr, low: Any, high: Any) -> Expr:
    x = x if low is None else f.maximum(x, low)
    return x if high is None else f.minimum(x, high)


def _dividing(function: Callable[[Expr, Expr], Expr]) -> Callable[[Expr, Expr], Expr]:
    """`function`, but an integer divisor of zero fails the run."""

    def checked(a: Expr, b: Expr) -> Expr:
        if dtypes.is_float(a.dtype):
            return function(a, b)
        return select(b.equal(0), failure(a.dtype, "an integer is divided by zero"), function(a, b))

    return checked


def _floor_divide(a: Expr, b: Expr) -> Expr:
    """As in Python, a float quotient agrees with the remainder, which `floor(a / b)` does not."""
    if not dtypes.is_float(a.dtype):
        return a // b
    rest = f.truncmod(a, b)
    whole = f.round((a - rest) / b) - (~rest.equal(0) & ((rest < 0) ^ (b < 0))).astype(a.dtype)
    return select(b.equal(0), a / b, select(whole.equal(0), special.copy_sign(whole, a / b), whole))


def _divide(a: Expr, b: Expr, rounding: str | None = None) -> Expr:
    return a / b if rounding is None else _dividing(_floor_divide if rounding == "floor" else f.truncdiv)(a, b)


def _integer_power(x: Expr, n: Expr) -> Expr:
    """By squaring, which wraps as multiplying does. Only 1 and -1 have negative powers that are not zero."""
    result, square = scalar.const(1, x.dtype), x
    for bit in range(abs(int(n.value)).bit_length() if isinstance(n, Const) else dtypes.bits(x.dtype)):
        result, square = result * (((n >> bit) & 1).astype(x.dtype) * (square - 1) + 1), square * square
    return select((n < 0) & ~abs(x).equal(1), 0, result)


_POWERS: dict[float, Callable[[Expr], Expr]] = {
    1: lambda x: x, 2: lambda x: x * x, 3: lambda x: x * x * x, 0.5: f.sqrt,
    -1: lambda x: 1 / x, -2: lambda x: 1 / (x * x), -0.5: f.rsqrt,
}  # fmt: skip


def _power(x: Expr, n: Expr) -> Expr:
    if x.dtype == dtypes.BOOL:
        return x | ~n
    return f.power(x, n) if dtypes.is_float(x.dtype) else _integer_power(x, n)


def _shifted(x: Expr, count: Expr, left: bool) -> Expr:
    emptied = scalar.const(0, x.dtype) if left else select(x < 0, scalar.const(-1, x.dtype), 0)
    return select((count >= 0) & (count < dtypes.bits(x.dtype)), x << count if left else x >> count, emptied)


def _round(x: Expr, decimals: Any = None) -> Expr:
    if decimals is None or not dtypes.is_float(x.dtype):
        return f.round(x)
    scale = 10.0 ** abs(decimals.value)
    return f.round(x * scale) / scale if decimals.value >= 0 else f.round(x / scale) * scale


def _ignoring_nan(extreme: Callable[[Expr, Expr], Expr]) -> Callable[[Expr, Expr], Expr]:
    return lambda a, b: select(f.isnan(a), b, select(f.isnan(b), a, extreme(a, b)))


# Functions of operands that have all been given the type of the result.
ARITHMETIC: dict[str, Callable[..., Any]] = {
    "mul": operator.mul, "div": _divide, "neg": operator.neg, "abs": abs, "reciprocal": lambda x: 1 / x,
    "floor_divide": _dividing(_floor_divide), "remainder": _dividing(f.floormod), "fmod": _dividing(f.truncmod),
    "minimum": f.minimum, "maximum": f.maximum, "fmin": _ignoring_nan(f.minimum), "fmax": _ignoring_nan(f.maximum),
    "clamp": _clamp, "clamp_min": f.maximum, "clamp_max": f.minimum, "hardtanh": _clamp, "round": _round,
    "sign": lambda x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype), "conj_physical": lambda x: x,
    "bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor,
    "bitwise_not": operator.invert,
    **dict.fromkeys(("bitwise_left_shift", "__lshift__"), functools.partial(_shifted, left=True)),
    **dict.fromkeys(("bitwise_right_shift", "__rshift__"), functools.partial(_shifted, left=False)),
    "logical_and": operator.and_, "logical_or": operator.or_, "logical_xor": operator.xor,
    "logical_not": operator.invert,
    "rsqrt": f.rsqrt, "exp2": lambda x: f.power(2.0, x),
    "log2": lambda x: (f.log(x.astype("float64")) / math.log(2)).astype(x.dtype),
    "log10": lambda x: (f.log(x.astype("float64")) / math.log(10)).astype(x.dtype),
    "angle": lambda x: select(f.isnan(x), x, (x < 0).astype(x.dtype) * math.pi),
    "relu": lambda x: f.maximum(x, 0), "sigmoid": f.sigmoid, "silu": lambda x: x * f.sigmoid(x),
    "gelu": special.gelu,
    "leaky_relu": lambda x, slope: select(x > 0, x, x * slope),
    "elu": lambda x, alpha, scale, inner: scale * select(x > 0, x, alpha * scalar.call("expm1", x * inner)),
    "hardsigmoid": lambda x: _clamp(x * (1 / 6) + 0.5, 0, 1),
    "hardswish": lambda x: x * _clamp(x * (1 / 6) + 0.5, 0, 1),
    "threshold_backward": lambda grad, x, threshold: select(x <= threshold, 0, grad),
    "atan2": special.atan2, "hypot": special.hypot, "copysign": special.copy_sign,
    "erfc": special.erfc, "special_erfcx": special.erfcx, "erfinv": special.erfinv,
    "special_ndtri": special.normal_quantile, "lgamma": special.log_gamma, "digamma": special.digamma,
    **dict.fromkeys(("i0", "special_modified_bessel_i0"), lambda x: special.bessel_i(x, 0)),
    **dict.fromkeys(("special_i1", "special_modified_bessel_i1"), lambda x: special.bessel_i(x, 1)),
    "special_i0e": lambda x: special.scaled_bessel_i(x, 0), "special_i1e": lambda x: special.scaled_bessel_i(x, 1),
    "special_spherical_bessel_j0": lambda x: select(x.equal(0), 1, select(special.is_infinite(x), 0, f.sin(x) / x)),
    **{
        name: functools.partial(scalar.call, name)
        for name in (
            "exp", "expm1", "log", "log1p", "sqrt", "erf", "floor", "ceil", "trunc",
            "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
        )
    },
}  # fmt: skip
# Conditions on operands that have been given their common type.
CONDITIONS: dict[str, Callable[..., Any]] = {
    "eq": Expr.equal, "ne": lambda a, b: ~a.equal(b), "lt": operator.lt, "le": operator.le,
    "gt": operator.gt, "ge": operator.ge, "isnan": f.isnan,
    "isinf": lambda x: dtypes.is_float(x.dtype) and special.is_infinite(x),
    "signbit": lambda x: special.sign_bit(x) if dtypes.is_float(x.dtype) else x < 0,
}  # fmt: skip


def _promoted(call: AtenNode, *operands: Any) -> list[Any]:
    return [x if isinstance(x, str) else call.cast(x, call.dtype) for x in operands]


@converts(*ARITHMETIC)
def _arithmetic(call: AtenNode, *operands: Any) -> Value:
    return call.map(ARITHMETIC[call.op], *_promoted(call, *operands))


def common_dtype(*examples: Any) -> str:
    """The type to which PyTorch promotes traced tensors and numbers."""
    return DTYPES[elementwise_dtypes(*examples, type_promotion_kind=ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT)[1]]


@converts(*CONDITIONS, typed=True)
def _condition(call: AtenNode, *operands: Any) -> Value:
    common = common_dtype(*call.traced_arguments)
    return call.map(CONDITIONS[call.op], *(call.cast(call.cast(x, common), dtypes.widen(common)) for x in operands))


def scaled(call: AtenNode, x: Any, factor: Any) -> Any:
    """A tensor or a number times a factor, which is usually one."""
    x, factor = _promoted(call, x, factor)
    if scalar.is_const(factor, 1):
        return x
    return call.map(operator.mul, x, factor, op="Scale") if isinstance(x, Value) else x * factor


@converts("add", "sub")
def _add(call: AtenNode, a: Any, b: Any, alpha: Any) -> Value:
    return call.map(getattr(operator, call.op), call.cast(a, call.dtype), scaled(call, b, alpha))


@converts("true_divide.Tensor")
def _true_divide(call: AtenNode, a: Any, b: Any) -> Value:
    """AOTAutograd writes this alias after decomposing, when it turns symbolic floats into tensors."""
    return call.map(operator.truediv, *_promoted(call, a, b), op="Div")


@converts("pow")
def _pow(call: AtenNode, base: Any, exponent: Any) -> Value:
    if dtypes.is_float(call.dtype) and isinstance(exponent, int | float) and exponent in _POWERS:
        return call.map(_POWERS[exponent], call.cast(base, call.dtype))
    return call.map(_power, *_promoted(call, base, exponent))


@converts("nextafter", unless=lambda *given: dtypes.itemsize(common_dtype(*given)) < 4 and "in 16 bits")
def _next_after(call: AtenNode, x: Value, toward: Value) -> Value:
    return call.map(special.next_after, *_promoted(call, x, toward))


@converts("where.self", typed=True)
def _where(call: AtenNode, condition: Value, a: Value, b: Value) -> Value:
    return call.map(select, condition, *(call.cast(x, call.stored_dtype) for x in (a, b)))
