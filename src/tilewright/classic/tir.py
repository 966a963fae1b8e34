"""The scalar helpers of `tvm.tir`, most of which `tvm.te` has too."""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any as Anything

from tilewright.ir import dtypes, expr, scalar
from tilewright.ir.expr import Const, Expr
from tilewright.tensor import Tensor, core, functions
from tilewright.tensor.core import topological_order


def _family(name: str, test: Callable[[Anything], bool], make: Callable[..., Anything] | None = None) -> Anything:
    """A class for `isinstance`, whose instances are whatever passes `test`."""
    methods = {"__instancecheck__": lambda _, value: test(value)}
    made = {"__new__": lambda _, *args, **kwargs: make(*args, **kwargs)} if make else {}
    return type("Family", (type,), methods)(name, (), {"__module__": __name__, **made})


class _Extent(int):
    """A constant size in a tensor's shape: an int, with the attributes of an `IntImm`."""

    dtype = "int32"

    @property
    def value(self) -> int:
        return int(self)

    def astype(self, dtype: str) -> Expr:
        return const(int(self), dtype)

    def equal(self, other: Anything) -> Expr:
        return scalar.binary("eq", int(self), other)

    def __reduce__(self) -> Anything:
        return int, (int(self),)


def _folding(name: str) -> Callable[..., Anything]:
    def method(self: int, *other: Anything) -> Anything:
        result = getattr(int, name)(self, *other)
        return result if result is NotImplemented else _Extent(result)

    return method


for _name in ("add", "sub", "mul", "floordiv", "mod", "radd", "rsub", "rmul", "rfloordiv", "rmod", "neg"):
    setattr(_Extent, f"__{_name}__", _folding(f"__{_name}__"))


def with_classic_shapes(tensors: Iterable[Tensor], known: Iterable[Tensor] = ()) -> None:
    """Gives `.value` to the constant sizes of `tensors`, and of the stages between them and the `known` ones."""
    ends = {tensor.op for tensor in known}
    for op in topological_order(tensors, lambda op: [] if op in ends else op.input_tensors):
        for tensor in op.outputs:
            tensor.shape = tuple(_Extent(size) if isinstance(size, int) else size for size in tensor.shape)


def const(value: Anything, dtype: Anything = None, span: None = None) -> Expr:
    del span  # A label.
    value = value.value if isinstance(value, Const) else value
    dtype = dtype or getattr(value, "dtype", None)
    return functions.const(value, "int32" if dtype == dtypes.INDEX else dtype)


def _is_constant(value: Anything, kind: type) -> bool:
    return isinstance(value, Const) and isinstance(value.value, kind)


def _is_size(value: Anything) -> bool:
    return isinstance(value, expr.Var) and value.extent is None


def _is_unknown(value: Anything) -> bool:
    return isinstance(value, Expr) and bool(value.vars) and all(map(_is_size, value.vars))


PrimExpr = _family("PrimExpr", lambda x: isinstance(x, Expr | _Extent))
IntImm = _family("IntImm", lambda x: isinstance(x, _Extent) or _is_constant(x, int), lambda t, x: const(x, t))
FloatImm = _family("FloatImm", lambda x: _is_constant(x, float), lambda t, x: const(x, t))
Var = _family("Var", lambda x: isinstance(x, expr.Var), core.var)
SizeVar = _family("SizeVar", _is_size, core.size_var)
IterVar = _family("IterVar", lambda x: isinstance(x, expr.Var) and not _is_size(x))
# An unknown dimension is a size like any other, so every symbolic size counts as one.
Any = _family("Any", _is_unknown, lambda: core.size_var("any"))
Select = _family("Select", lambda x: isinstance(x, expr.Op) and x.name == "select", scalar.select)
Cast = _family("Cast", lambda x: isinstance(x, expr.Op) and x.name == "cast", lambda t, x: cast(x, t))
Reduce = _family("Reduce", lambda x: isinstance(x, expr.Reduce))


def _math(name: str) -> Callable[[Anything], Expr]:
    return lambda x: scalar.call(name, x)


def _binary(name: str) -> Callable[[Anything, Anything], Expr]:
    return lambda a, b: scalar.binary(name, a, b)


sinh, cosh, asinh, acosh, atanh = map(_math, ("sinh", "cosh", "asinh", "acosh", "atanh"))
asin, acos, atan, log1p, nearbyint = map(_math, ("asin", "acos", "atan", "log1p", "round"))
add, subtract, multiply, fmod = Add, Sub, Mul, Mod = tuple(map(_binary, ("add", "sub", "mul", "truncmod")))
FloorDiv, FloorMod, Min, Max = map(_binary, ("floordiv", "mod", "min", "max"))
And, Or, bitwise_xor, shift_left, shift_right = map(_binary, ("and", "or", "xor", "shl", "shr"))
EQ, NE, LT, LE = map(_binary, ("eq", "ne", "lt", "le"))
GT, GE = (lambda a, b: LT(b, a)), (lambda a, b: LE(b, a))
log2, log10 = (lambda x: functions.log(x) / math.log(2)), (lambda x: functions.log(x) / math.log(10))
exp2, exp10 = (lambda x: functions.power(2.0, x)), (lambda x: functions.power(10.0, x))


def Not(x: Anything) -> Expr:
    return scalar.unary("not", x)


bitwise_and, bitwise_or, bitwise_not = And, Or, Not


def cast(value: Anything, dtype: str) -> Anything:
    return (value if isinstance(value, Tensor) else scalar.convert(value)).astype(dtype)


def round(x: Anything) -> Expr:
    """The nearest whole number. Halves go away from zero, as in C; `nearbyint` sends them to the even side."""
    x = scalar.convert(x)
    if not dtypes.is_float(x.dtype):
        return x
    whole = functions.trunc(x)
    return scalar.select(abs(x - whole) >= 0.5, scalar.select(x < 0, whole - 1, whole + 1), whole)


def isinf(x: Anything) -> Expr:
    return functions.abs(x).equal(math.inf)


def isfinite(x: Anything) -> Expr:
    return functions.abs(x) < math.inf


def infinity(dtype: str) -> Expr:
    return const(math.inf, dtype)


def ceildiv(a: Anything, b: Anything) -> Expr:
    return functions.floordiv(a + b - 1, b)


def popcount(x: Expr) -> Expr:
    return functools.reduce(operator.add, ((x >> bit) & 1 for bit in range(8 * dtypes.itemsize(x.dtype))))


def convert(value: Anything) -> Anything:
    if isinstance(value, list | tuple):
        return list(map(convert, value))
    return _Extent(value) if type(value) is int else const(value) if isinstance(value, float) else value
