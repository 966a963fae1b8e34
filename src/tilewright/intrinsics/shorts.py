"""Sums of two products of 16-bit integers, in 32 bits."""

from collections.abc import Iterator

from tilewright.intrinsics.description import Intrinsic, dot_product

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


def _vnni(bits: int, extension: str) -> Intrinsic:
    totals, shorts = f"<{bits // 32} x i32>", f"<{bits // 16} x i16>"
    code = f"""
        %sum = call {totals} @llvm.x86.avx512.vpdpwssd.{bits}({totals} %total, {shorts} %a, {shorts} %b)
        ret {totals} %sum
    """
    name = f"vpdpwssd.{bits}" + (".vex" if extension == "avxvnni" else "")
    return Intrinsic(name, dot_product(bits // 32, 2, "int16", "int16"), (extension,), 1, code)


def x86() -> Iterator[Intrinsic]:
    for bits in PMADDWD:
        yield from (_pmaddwd(bits, right) for right in ("int16", "int8"))
        yield _vnni(bits, "avx512vnni")
        yield from [_vnni(bits, "avxvnni")] * (bits < 512)
