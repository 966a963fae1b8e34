"""The instructions for each scalar operation of `ir.semantics`, on scalars and vectors alike."""

import math

from tilewright.codegen.llvm.builder import IrBuilder, IrValue, scalar_type
from tilewright.ir import dtypes, semantics

_FLOAT = {
    "add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "truncmod": "frem",
    "lt": "fcmp olt", "le": "fcmp ole", "eq": "fcmp oeq", "ne": "fcmp une",
}  # fmt: skip
_INTEGER = {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "and": "and",
    "or": "or",
    "xor": "xor",
    "eq": "icmp eq",
    "ne": "icmp ne",
}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "ceil": "ceil", "trunc": "trunc", "round": "rint"}


def emit_operation(b: IrBuilder, name: str, operand_dtype: str, dtype: str, args: list[IrValue]) -> IrValue:
    if name == "cast":
        return _cast(b, args[0], operand_dtype, dtype)
    if name == "reinterpret":
        return b.convert("bitcast", args[0], scalar_type(dtype))
    if dtypes.is_float(operand_dtype):
        return _float_operation(b, name, args)
    return _integer_operation(b, name, _is_signed(operand_dtype), args)


def _is_signed(dtype: str) -> bool:
    return dtype == dtypes.INDEX or dtype in dtypes.SIGNED


def _float_operation(b: IrBuilder, name: str, args: list[IrValue]) -> IrValue:
    x, y = args[0], args[-1]
    if name in _FLOAT:
        return b.op(_FLOAT[name], x, y)
    if name in _INTRINSICS:
        return b.intrinsic(_INTRINSICS[name], x)
    if name == "neg":
        return b.emit(f"fneg {x}", x.element, x.lanes)
    if name == "scale":
        return b.select(b.op("fcmp oeq", x, 0.0), x.like(-0.0), b.op("fmul", x, y))
    if name in ("min", "max"):
        # This form is one instruction and passes on a NaN in x; the test for one in y folds if y is constant.
        x, y = (y, x) if "%" not in x.text else (x, y)
        best = b.select(b.op("fcmp olt" if name == "min" else "fcmp ogt", y, x), y, x)
        # With y in place of the NaN, LLVM would merge the two tests, and branch on them where there are no vectors.
        return b.select(b.op("fcmp uno", y, y), y.like(math.nan), best)
    assert name in semantics.MATH_FUNCTIONS, name
    function = name + ("f" if x.element == "float" else "")
    if not x.lanes:
        return b.call(function, args, x.element)
    return b.pack([b.call(function, list(lane), x.element) for lane in zip(*map(b.unpack, args), strict=True)])


def _integer_operation(b: IrBuilder, name: str, signed: bool, args: list[IrValue]) -> IrValue:
    x, y = args[0], args[-1]
    sign = "s" if signed else "u"
    if name in _INTEGER:
        return b.op(_INTEGER[name], x, y)
    if name in ("lt", "le"):
        return b.op(f"icmp {sign}{name}", x, y)
    if name in ("min", "max"):
        return b.intrinsic(sign + name, x, y)
    if name == "not":
        return b.op("xor", x, -1)
    if name in ("neg", "abs"):
        negated = b.op("sub", x.like(0), x)
        return negated if name == "neg" else b.intrinsic("smax", x, negated) if signed else x
    if name in ("shl", "shr"):
        count = b.op("and", y, int(x.element[1:]) - 1)
        return b.op("shl" if name == "shl" else "ashr" if signed else "lshr", x, count)
    return _divide(b, name, signed, x, y)


def _divide(b: IrBuilder, name: str, signed: bool, x: IrValue, y: IrValue) -> IrValue:
    """The hardware traps on a zero divisor, and on the least integer over -1; neither may reach it."""
    zero, sign = x.like(0), "s" if signed else "u"
    by_zero = b.op("icmp eq", y, 0)
    by_minus_one = b.op("icmp eq", y, -1) if signed else by_zero
    divisor = b.select(b.op("or", by_zero, by_minus_one), x.like(1), y)
    quotient, rest = b.op(f"{sign}div", x, divisor), b.op(f"{sign}rem", x, divisor)
    if signed and name in ("floordiv", "mod"):
        rounded_up = b.op("and", b.op("icmp ne", rest, 0), b.op("icmp slt", b.op("xor", rest, y), 0))
        quotient = b.op("add", quotient, b.convert("sext", rounded_up, x.element))
        rest = b.op("add", rest, b.select(rounded_up, y, zero))
    if name in ("mod", "truncmod"):
        return rest
    return b.select(by_zero, zero, b.select(by_minus_one, b.op("sub", zero, x), quotient))


def _saturated(b: IrBuilder, x: IrValue, element: str) -> IrValue:
    """A vector as signed integers. LLVM's own saturating conversion would take it apart."""
    limit, value = 2 ** (int(element[1:]) - 1), b.convert("fptosi", x, element)
    value = b.select(b.op("fcmp oge", x, float(limit)), value.like(limit - 1), value)
    value = b.select(b.op("fcmp olt", x, float(-limit)), value.like(-limit), value)
    return b.select(b.op("fcmp uno", x, x), value.like(0), value)


def _cast(b: IrBuilder, x: IrValue, source: str, dtype: str) -> IrValue:
    element = scalar_type(dtype)
    if dtype == dtypes.BOOL:
        return b.op("fcmp une" if dtypes.is_float(source) else "icmp ne", x, 0)
    if dtypes.is_float(source) and dtypes.is_float(dtype):
        return b.convert("fpext" if dtype == "float64" else "fptrunc", x, element)
    if dtypes.is_float(source) and x.lanes and _is_signed(dtype) and int(element[1:]) >= 32:
        return _saturated(b, x, element)
    if dtypes.is_float(source):
        result = IrValue("", element, x.lanes)
        name = f"llvm.fpto{'s' if _is_signed(dtype) else 'u'}i.sat.{result.mangled}.{x.mangled}"
        return b.call(name, [x], element, x.lanes)
    if dtypes.is_float(dtype):
        return b.convert("sitofp" if _is_signed(source) else "uitofp", x, element)
    if int(element[1:]) < int(x.element[1:]):
        return b.convert("trunc", x, element)
    return b.convert("sext" if _is_signed(source) else "zext", x, element)
