"""Sums of two products of bfloat16 numbers, in float32. They take subnormal numbers for zero."""

from collections.abc import Iterator

from tilewright.intrinsics.description import Intrinsic, dot_product

PAIR = 2
# Each takes as long as three multiply-adds there, which do more.
_SLOW_ON = "cooperlake sapphirerapids emeraldrapids graniterapids"


def _pairs(name: str, function: str, lanes: int, feature: str, slots_on: dict[str, float]) -> Intrinsic:
    totals, given, wanted = f"<{lanes} x float>", f"<{PAIR * lanes} x i16>", f"<{PAIR * lanes} x bfloat>"
    code = f"""
        %left = bitcast {given} %a to {wanted}
        %right = bitcast {given} %b to {wanted}
        %sum = call {totals} @llvm.{function}({totals} %total, {wanted} %left, {wanted} %right)
        ret {totals} %sum
    """
    return Intrinsic(name, dot_product(lanes, PAIR, "bfloat16", "bfloat16", "float32"), (feature,), 1, code, slots_on)


def x86() -> Iterator[Intrinsic]:
    for bits in (128, 256, 512):
        slots_on = dict.fromkeys(_SLOW_ON.split(), 3.0)
        yield _pairs(f"vdpbf16ps.{bits}", f"x86.avx512bf16.dpbf16ps.{bits}", bits // 32, "avx512bf16", slots_on)


def arm() -> Iterator[Intrinsic]:
    yield _pairs("bfdot", "aarch64.neon.bfdot.v4f32.v8bf16", 4, "bf16", {})
