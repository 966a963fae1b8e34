"""Sums of two products of 16-bit integers, in 32 bits."""

from collections.abc import Iterator

from tilewright.intrinsics.description import Intrinsic, dot_product
from tilewright.ir import dtypes

# For each width in bits, the CPU feature that it needs and LLVM's name for it.
PMADDWD = {128: ("sse2", "sse2.pmadd.wd"), 256: ("avx2", "avx2.pmadd.wd"), 512: ("avx512bw", "avx512.pmaddw.d.512")}


def pair_sums(bits: int) -> str:
    """A call of pmaddwd, with a `{}` for each operand."""
    shorts = f"<{bits // 16} x i16>"
    return f"call <{bits // 32} x i32> @llvm.x86.{PMADDWD[bits][1]}({shorts} {{}}, {shorts} {{}})"


def _pmaddwd(bits: int, right: str) -> Intrinsic:
    totals, shorts = f"<{bits // 32} x i32>", f"<{bits // 16} x i16>"
    code = f"""
        %wide = {f"sext <{bits // 16} x i8>" if right == "int8" else f"bitcast {shorts}"} %b to {shorts}
        %pairs = {pair_sums(bits).format("%a", "%wide")}
        %sum = add {totals} %total, %pairs
        ret {totals} %sum
    """
    formula = dot_product(bits // 32, 2, "int16", right)
    return Intrinsic(f"pmaddwd.{bits}.int16.{right}", formula, (PMADDWD[bits][0],), 1.5, code)


def vnni(instruction: str, bits: int, left: str, right: str) -> Iterator[Intrinsic]:
    """One of VNNI's instructions at a width, in each encoding that has it."""
    element = dtypes.bits(left)
    totals, operands = f"<{bits // 32} x i32>", f"<{bits // element} x i{element}>"
    code = f"""
        %sum = call {totals} @llvm.x86.avx512.{instruction}.{bits}({totals} %total, {operands} %a, {operands} %b)
        ret {totals} %sum
    """
    for suffix, feature in [("", "avx512vnni"), (".vex", "avxvnni")][: 1 if bits == 512 else 2]:
        formula = dot_product(bits // 32, 32 // element, left, right)
        yield Intrinsic(f"{instruction}.{bits}{suffix}", formula, (feature,), 1, code)


def x86() -> Iterator[Intrinsic]:
    for bits in PMADDWD:
        yield from (_pmaddwd(bits, right) for right in ("int16", "int8"))
        yield from vnni("vpdpwssd", bits, "int16", "int16")
