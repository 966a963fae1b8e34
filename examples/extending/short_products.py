"""An instruction: x86's pmaddwd, which here adds two products of 16-bit coefficients and pixels to each lane."""

from tilewright.intrinsics import INTRINSICS, Intrinsic, dot_product

# For each width in bits, the CPU feature that it needs and LLVM's name for it.
WIDTHS = {128: ("sse2", "sse2.pmadd.wd"), 256: ("avx2", "avx2.pmadd.wd"), 512: ("avx512bw", "avx512.pmaddw.d.512")}


def pmaddwd(bits):
    feature, function = WIDTHS[bits]
    totals, shorts = f"<{bits // 32} x i32>", f"<{bits // 16} x i16>"
    code = f"""
        %pixels = zext <{bits // 16} x i8> %b to {shorts}
        %pairs = call {totals} @llvm.x86.{function}({shorts} %a, {shorts} %pixels)
        %sum = add {totals} %total, %pairs
        ret {totals} %sum
    """
    formula = dot_product(lanes=bits // 32, depth=2, left="int16", right="uint8")
    return Intrinsic(f"pmaddwd.{bits}", formula, features=(feature,), slots=2, llvm=code)


INTRINSICS.extend(map(pmaddwd, WIDTHS))
