"""Sums of four products of bytes, which are exact in 32 bits."""

import itertools
from collections.abc import Iterator

from tilewright.intrinsics.description import Intrinsic, dot_product
from tilewright.intrinsics.shorts import PMADDWD, pair_sums, vnni

GROUP = 4  # Bytes that each lane takes from each operand.
SIGNS = list(itertools.product(("uint8", "int8"), repeat=2))
DISTINCT_SIGNS = [signs for signs in SIGNS if signs != ("int8", "uint8")]  # Factors match in either order.
SEVEN_BITS = 64  # The greatest magnitude of a weight, if two of its products with a byte are to fit 16 bits.
# For each width in bits, the CPU feature that it needs and LLVM's name for it.
PMADDUBSW = {
    128: ("ssse3", "ssse3.pmadd.ub.sw.128"),
    256: ("avx2", "avx2.pmadd.ub.sw"),
    512: ("avx512bw", "avx512.pmaddubs.w.512"),
}


def _widened(operand: str, dtype: str, bits: int, element: int, byte: int) -> str:
    """Code for `%{operand}{byte}`: that byte of each integer of `element` bits, widened in place."""
    wide, name = f"<{bits // element} x i{element}>", f"%{operand}{byte}"
    return f"""
        {name}.all = bitcast <{bits // 8} x i8> %{operand} to {wide}
        {name}.top = shl {wide} {name}.all, splat (i{element} {element - 8 * (byte + 1)})
        {name} = {"ashr" if dtype == "int8" else "lshr"} {wide} {name}.top, splat (i{element} {element - 8})
    """


def _by_parts(bits: int, element: int, left: str, right: str, multiply: str) -> str:
    """Code that widens the bytes to integers of `element` bits, a part at a time. `multiply` gives 32-bit sums."""
    totals, code = f"<{bits // 32} x i32>", ""
    for byte in range(element // 8):
        code += _widened("a", left, bits, element, byte) + _widened("b", right, bits, element, byte)
        code += f"""
            %product{byte} = {multiply.format(f"%a{byte}", f"%b{byte}")}
            %total{byte} = add {totals} %total{byte - 1 if byte else ""}, %product{byte}
        """
    return f"{code}ret {totals} %total{element // 8 - 1}"


def _pmaddwd(bits: int, left: str, right: str) -> Intrinsic:
    """Pairs of 16-bit products."""
    code, formula = _by_parts(bits, 16, left, right, pair_sums(bits)), dot_product(bits // 32, GROUP, left, right)
    return Intrinsic(f"pmaddwd.{bits}.{left}.{right}", formula, (PMADDWD[bits][0],), 4, code)


def _pmaddubsw(bits: int) -> Intrinsic:
    """The shorter way, which adds two products in 16 bits. Those of larger weights could saturate."""
    (feature, name), totals, operands = PMADDUBSW[bits], f"<{bits // 32} x i32>", f"<{bits // 8} x i8>"
    code = f"""
        %pairs = call <{bits // 16} x i16> @llvm.x86.{name}({operands} %a, {operands} %b)
        %fours = {pair_sums(bits).format("%pairs", "splat (i16 1)")}
        %sum = add {totals} %total, %fours
        ret {totals} %sum
    """
    formula = dot_product(bits // 32, GROUP, "uint8", "int8")
    return Intrinsic(f"pmaddubsw.{bits}", formula, (feature,), 2.5, code, limits={"b": SEVEN_BITS})


def x86() -> Iterator[Intrinsic]:
    for bits in (128, 256, 512):
        yield from vnni("vpdpbusd", bits, "uint8", "int8")
        yield _pmaddubsw(bits)
        yield from (_pmaddwd(bits, *signs) for signs in DISTINCT_SIGNS)


def _arm_dot(sign: str, total: str, a: str, b: str) -> str:
    return f"call <4 x i32> @llvm.aarch64.neon.{sign}dot.v4i32.v16i8(<4 x i32> {total}, <16 x i8> {a}, <16 x i8> {b})"


def arm() -> Iterator[Intrinsic]:
    for sign, dtype in (("s", "int8"), ("u", "uint8")):
        code = f"%sum = {_arm_dot(sign, '%total', '%a', '%b')}\nret <4 x i32> %sum"
        yield Intrinsic(f"{sign}dot", dot_product(4, GROUP, dtype, dtype), ("dotprod",), 1, code)
    code = f"%sum = {_arm_dot('us', '%total', '%a', '%b')}\nret <4 x i32> %sum"
    yield Intrinsic("usdot", dot_product(4, GROUP, "uint8", "int8"), ("i8mm",), 1, code)
    # Before I8MM there is no mixed form, but an unsigned x is the signed x - 128, less -128.
    # Rows share the correction.
    mixed = f"""
        %signed = xor <16 x i8> %a, splat (i8 -128)
        %shifted = {_arm_dot("s", "%total", "%signed", "%b")}
        %correction = {_arm_dot("s", "zeroinitializer", "splat (i8 -128)", "%b")}
        %sum = sub <4 x i32> %shifted, %correction
        ret <4 x i32> %sum
    """
    yield Intrinsic("sdot.uint8.int8", dot_product(4, GROUP, "uint8", "int8"), ("dotprod",), 1, mixed)
    for left, right in DISTINCT_SIGNS:
        code = _by_parts(128, 32, left, right, "mul <4 x i32> {}, {}")
        yield Intrinsic(f"mla.{left}.{right}", dot_product(4, GROUP, left, right), ("neon",), 4, code)
