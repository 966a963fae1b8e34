"""Functions of floats that the IR lacks, spelled out in those that it has. The special functions work in float64."""

import functools
import math
from collections.abc import Callable

from tilewright.ir import dtypes, scalar
from tilewright.ir.expr import Expr
from tilewright.ir.scalar import select
from tilewright.tensor import functions as f

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # The numbers B2, B4, ...
_SHIFT = 10  # Steps of a recurrence, after which an asymptotic series is exact in float64.
_TAIL = 2.5  # From here on, 1 - erf(x) has lost too many digits.
_LARGE_BESSEL = 16


def _in_float64(function: Callable[..., Expr]) -> Callable[..., Expr]:
    @functools.wraps(function)
    def rounded(x: Expr, *options: int) -> Expr:
        return function(x.astype("float64"), *options).astype(x.dtype)

    return rounded


def _bits(x: Expr) -> Expr:
    return scalar.reinterpret(x, f"int{dtypes.bits(x.dtype)}")


def is_infinite(x: Expr) -> Expr:
    return abs(x).equal(math.inf)


def sign_bit(x: Expr) -> Expr:
    return _bits(x) < 0


def copy_sign(x: Expr, sign: Expr) -> Expr:
    return select(sign_bit(sign), -abs(x), abs(x))


def next_after(x: Expr, toward: Expr) -> Expr:
    away = _bits(x) + select((x < toward) ^ sign_bit(x), scalar.const(1, _bits(x).dtype), -1)
    least = copy_sign(scalar.reinterpret(scalar.const(1, _bits(x).dtype), x.dtype), toward)
    moved = select(x.equal(toward), toward, select(x.equal(0), least, scalar.reinterpret(away, x.dtype)))
    return select(f.isnan(x) | f.isnan(toward), math.nan, moved)


def hypot(a: Expr, b: Expr) -> Expr:
    large, small = f.maximum(abs(a), abs(b)), f.minimum(abs(a), abs(b))
    length = select(large.equal(0), 0, large * f.sqrt(1 + (small / large) ** 2))
    return select(is_infinite(a) | is_infinite(b), math.inf, length)


def atan2(y: Expr, x: Expr) -> Expr:
    slope = select(y.equal(0) & ~f.isnan(x), 0, select(is_infinite(x) & is_infinite(y), 1, abs(y / x)))
    angle = scalar.call("atan", slope)
    return copy_sign(select(sign_bit(x), math.pi - angle, angle), y)


def _erfcx_tail(x: Expr) -> Expr:
    """From `_TAIL` on: the trapezoidal rule on the integral of exp(-t²) / (t² + x²), less the pole's share."""
    total = sum((math.exp(-n * n / 4) / (n * n / 4 / x + x) for n in range(1, 13)), 0.5 / x) / math.pi
    return total - select(x < 2 * math.pi, 2 * f.exp(x * (x - 4 * math.pi)), 0)


@_in_float64
def erfcx(x: Expr) -> Expr:
    """`exp(x²) erfc(x)`."""
    return select(x < _TAIL, f.exp(x * x) * (1 - f.erf(x)), _erfcx_tail(x))


@_in_float64
def erfc(x: Expr) -> Expr:
    return select(x < _TAIL, 1 - f.erf(x), f.exp(-x * x) * _erfcx_tail(x))


def _invert_log_erfc(target: Expr) -> Expr:
    """The `y >= 0` with `log(erfc(y)) == target`, by Newton's method from a guess that is right at both ends."""
    y = -target / f.sqrt(4 / math.pi - target)
    for _ in range(4):
        reached = select(y < _TAIL, scalar.call("log1p", -f.erf(y)), f.log(_erfcx_tail(y)) - y * y)
        y = y + (reached - target) * f.exp(reached + y * y) * (math.sqrt(math.pi) / 2)
    return select(target.equal(-math.inf), math.inf, y)


@_in_float64
def erfinv(x: Expr) -> Expr:
    return copy_sign(_invert_log_erfc(scalar.call("log1p", -abs(x))), x)


@_in_float64
def normal_quantile(p: Expr) -> Expr:
    return copy_sign(_invert_log_erfc(f.log(2 * f.minimum(p, 1 - p))) * math.sqrt(2), p - 0.5)


def _pi_fraction(x: Expr) -> Expr:
    """`pi * x`, less a multiple of pi."""
    return math.pi * (x - f.round(x))


@_in_float64
def log_gamma(x: Expr) -> Expr:
    """The logarithm of the gamma function's magnitude: Stirling's series, reflected for negative arguments."""
    positive = select(x < 0, 1 - x, x)
    is_small = positive < _SHIFT
    z = select(is_small, positive + _SHIFT, positive)
    skipped = select(is_small, math.prod((positive + step for step in range(1, _SHIFT)), start=positive), 1)
    series = scalar.polynomial(1 / (z * z), [b / (2 * n * (2 * n - 1)) for n, b in enumerate(_BERNOULLI, 1)]) / z
    value = (z - 0.5) * f.log(z) - z + math.log(2 * math.pi) / 2 + series - f.log(skipped)
    value = select(x < 0, f.log(math.pi / abs(f.sin(_pi_fraction(x)))) - value, value)
    return select(is_infinite(x), math.inf, select(x.equal(1) | x.equal(2), 0, value))


@_in_float64
def digamma(x: Expr) -> Expr:
    positive = select(x < 0, 1 - x, x)
    z = positive + _SHIFT
    series = scalar.polynomial(1 / (z * z), [0, *(b / (2 * n) for n, b in enumerate(_BERNOULLI, 1))])
    value = f.log(z) - 0.5 / z - series - sum((1 / (positive + step) for step in range(1, _SHIFT)), 1 / positive)
    return select(x < 0, select(x.equal(f.floor(x)), math.nan, value - math.pi / f.tan(_pi_fraction(x))), value)


@_in_float64
def scaled_bessel_i(x: Expr, order: int) -> Expr:
    """`exp(-|x|) I(x)` for the modified Bessel function of order 0 or 1, by its power or its asymptotic series."""
    size = abs(x)
    near = scalar.polynomial(x * x / 4, [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(32)])
    terms = [math.prod(((2 * j - 1) ** 2 - 4 * order) / (8 * j) for j in range(1, k + 1)) for k in range(20)]
    far = scalar.polynomial(1 / size, terms) / f.sqrt(2 * math.pi * size)
    value = select(size < _LARGE_BESSEL, near * (size / 2 if order else 1) * f.exp(-size), far)
    return copy_sign(value, x) if order else value


@_in_float64
def bessel_i(x: Expr, order: int) -> Expr:
    return scaled_bessel_i(x, order) * f.exp(abs(x))


def gelu(x: Expr, approximate: str) -> Expr:
    if approximate == "tanh":
        return 0.5 * x * (1 + f.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + f.erf(x * math.sqrt(0.5)))
