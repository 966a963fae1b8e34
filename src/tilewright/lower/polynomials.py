"""float32 `exp`, `log`, `log1p`, `tanh` and `erf` as branch-free arithmetic, so that they vectorize.

The coefficients are weighted minimax fits on the stated intervals, lowest power first. Each function
is within 3e-7 of the true value, relatively; `exp` gives zero where the result would be subnormal.
"""

import math
from collections.abc import Callable
from typing import TypeGuard

from tilewright.ir import dtypes, scalar
from tilewright.ir.expr import Expr, Op
from tilewright.ir.scalar import reinterpret, select
from tilewright.ir.stmt import Stmt, rewrite_exprs

# (exp(r) - 1 - r) / r**2 for |r| <= ln(2) / 2
_EXP = (0.49999994, 0.166665211, 0.041668389, 0.0083687352, 0.00138145592)
# (log(1 + f) - f) / f**2 for sqrt(1/2) <= 1 + f <= sqrt(2)
_LOG = (
    -0.499999881,
    0.333333254,
    -0.250015855,
    0.200019881,
    -0.166089952,
    0.141814724,
    -0.132433847,
    0.129069686,
    -0.076239571,
)
# (exp(2 * r) - 1) / r for |r| <= ln(2) / 4
_EXPM1_OF_TWICE = (2.0, 1.99999988, 1.33332348, 0.66667521, 0.267730564, 0.0888480693)
# (2**r - 1) / r for |r| <= 1 / 2
_EXP2M1 = (0.6931472, 0.24022649, 0.055503674, 0.00961831, 0.0013387384, 0.00015382539)
# log2(1 - erf(x)) / x for 0 <= x <= 4
_LOG2_ERFC = (
    -1.627907,
    -0.9184447,
    -0.14832157,
    0.02785221,
    -0.00026511136,
    -0.0018281669,
    0.00055735366,
    -5.9753827e-05,
)

_LN2_HIGH = 0.693359375  # Has so few bits that multiples of it are exact.
_LN2_LOW = math.log(2) - _LN2_HIGH
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_SQRT_HALF_BITS = 0x3F3504F3


def _with_sign_of(magnitude: Expr, x: Expr) -> Expr:
    return reinterpret(reinterpret(magnitude, "int32") | (reinterpret(x, "int32") & -(2**31)), "float32")


def _exp_in_range(x: Expr) -> Expr:
    """exp(x) = 2**n * exp(r), with n added straight into the exponent bits."""
    shifted = x * math.log2(math.e) + dtypes.ROUNDER
    n = shifted - dtypes.ROUNDER
    r = n * -_LN2_LOW + (n * -_LN2_HIGH + x)
    near_one = (scalar.polynomial(r, _EXP) * r + 1.0) * r + 1.0
    return reinterpret(reinterpret(near_one, "int32") + (reinterpret(shifted, "int32") << _MANTISSA_BITS), "float32")


def _exp(x: Expr) -> Expr:
    return select(x <= 88.72283, select(x >= -87.3365, _exp_in_range(x), 0.0), x + math.inf)


def _log(x: Expr) -> Expr:
    subnormal = x < 2.0**-126
    bits = reinterpret(select(subnormal, x * 2.0**_MANTISSA_BITS, x), "int32")
    exponent = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    f = reinterpret(bits - (exponent << _MANTISSA_BITS), "float32") - 1.0
    n = exponent.astype("float32") - select(subnormal, float(_MANTISSA_BITS), 0.0)
    result = n * _LN2_HIGH + (n * _LN2_LOW + (scalar.polynomial(f, _LOG) * (f * f) + f))
    special = select(x.equal(0.0), -math.inf, select(x < 0.0, math.nan, x))
    return select((x > 0.0) & (x < math.inf), result, special)


def _log1p(x: Expr) -> Expr:
    """The logarithm of the rounded sum, and the first-order effect of what the rounding lost."""
    total = x + 1.0
    lost = select((total > 0.0) & (total < math.inf), (x - (total - 1.0)) / total, 0.0)
    return select(total.equal(1.0), x, _log(total) + lost)


def _tanh(x: Expr) -> Expr:
    """tanh(x) = t / (t + 2), where t = exp(2 * x) - 1 = 2**n * (exp(2 * r) - 1) + (2**n - 1)."""
    size = select(abs(x) > 10.0, 10.0, abs(x))
    shifted = size * (2 / math.log(2)) + (dtypes.ROUNDER + _EXPONENT_BIAS)
    r = (shifted - (dtypes.ROUNDER + _EXPONENT_BIAS)) * (-math.log(2) / 2) + size
    power = reinterpret(reinterpret(shifted, "int32") << _MANTISSA_BITS, "float32")
    t = (scalar.polynomial(r, _EXPM1_OF_TWICE) * r) * power + (power - 1.0)
    return _with_sign_of(t / (t + 2.0), x)


def _erf(x: Expr) -> Expr:
    """erf(x) = 1 - 2**(n + r) = (1 - 2**n) - 2**n * (2**r - 1), which keeps its digits near zero, where n is 0."""
    size = select(abs(x) > 4.0, 4.0, abs(x))
    slope = scalar.polynomial(size, _LOG2_ERFC)
    shifted = size * slope + (dtypes.ROUNDER + _EXPONENT_BIAS)
    r = size * slope + ((dtypes.ROUNDER + _EXPONENT_BIAS) - shifted)
    power = reinterpret(reinterpret(shifted, "int32") << _MANTISSA_BITS, "float32")
    return _with_sign_of(scalar.polynomial(r, _EXP2M1) * (r * -power) + (1.0 - power), x)


_EXPANSIONS: dict[str, Callable[[Expr], Expr]] = {"exp": _exp, "log": _log, "log1p": _log1p, "tanh": _tanh, "erf": _erf}


def is_expanded(node: Expr) -> TypeGuard[Op]:
    return isinstance(node, Op) and node.dtype == "float32" and node.name in _EXPANSIONS


def as_polynomial(node: Expr) -> Expr | None:
    return _EXPANSIONS[node.name](node.args[0]) if is_expanded(node) else None


def expand_math(stmt: Stmt) -> Stmt:
    return rewrite_exprs(stmt, as_polynomial)
