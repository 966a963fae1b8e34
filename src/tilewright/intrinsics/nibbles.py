"""Sums of eight products of four-bit codes and signed bytes. The codes come two to a byte, each with its own factor."""

from collections.abc import Iterator

from tilewright.intrinsics.bytes import GROUP, PMADDUBSW
from tilewright.intrinsics.description import Intrinsic
from tilewright.intrinsics.shorts import PMADDWD
from tilewright.ir.expr import Expr
from tilewright.tensor import compute, placeholder
from tilewright.tensor import reductions as reduce


def _nibble_products(name: str, lanes: int, feature: str, slots: float, adding: str) -> Intrinsic:
    """`adding` is code that gives `%sum` from `%total`, `%low` and `%high`, and their factors `%even` and `%odd`."""
    codes, step = placeholder((lanes, GROUP), "uint8", "codes"), reduce.reduce_axis((0, GROUP), "step")
    even, odd = (placeholder((lanes, GROUP), "int8", side) for side in ("even", "odd"))

    def total(lane: Expr) -> Expr:
        low, high = ((codes[lane, step] >> shift & 15).astype("int32") for shift in (0, 4))
        return reduce.sum(low * even[lane, step].astype("int32") + high * odd[lane, step].astype("int32"), step)

    each, words = f"<{GROUP * lanes} x i8>", f"<{lanes} x i32>"
    code = f"""
        %low = and {each} %codes, splat (i8 15)
        %words = bitcast {each} %codes to {words}
        %shifted = lshr {words} %words, splat (i32 4)
        %bytes = bitcast {words} %shifted to {each}
        %high = and {each} %bytes, splat (i8 15)
        {adding.format(each=each, words=words, pairs=f"<{2 * lanes} x i16>")}
        ret {words} %sum
    """
    return Intrinsic(name, compute([lanes], total), (feature,), slots, code)


def _twice(function: str) -> str:
    return f"""
        %half = call {{words}} @llvm.{function}({{words}} %total, {{each}} %low, {{each}} %even)
        %sum = call {{words}} @llvm.{function}({{words}} %half, {{each}} %high, {{each}} %odd)
    """


def _by_pairs(to_pairs: str, to_words: str) -> str:
    """Codes are too small for these sums of 16 bits to saturate."""
    return f"""
        %first = call {{pairs}} @llvm.x86.{to_pairs}({{each}} %low, {{each}} %even)
        %second = call {{pairs}} @llvm.x86.{to_pairs}({{each}} %high, {{each}} %odd)
        %both = add {{pairs}} %first, %second
        %wide = call {{words}} @llvm.x86.{to_words}({{pairs}} %both, {{pairs}} splat (i16 1))
        %sum = add {{words}} %total, %wide
    """


def x86() -> Iterator[Intrinsic]:
    yield _nibble_products("vpdpbusd.512.nibbles", 16, "avx512vnni", 2, _twice("x86.avx512.vpdpbusd.512"))
    yield _nibble_products("vpdpbusd.256.nibbles", 8, "avxvnni", 2, _twice("x86.avx512.vpdpbusd.256"))
    for bits, (feature, to_pairs) in reversed(PMADDUBSW.items()):
        adding = _by_pairs(to_pairs, PMADDWD[bits][1])
        yield _nibble_products(f"pmaddubsw.{bits}.nibbles", bits // 32, feature, 5, adding)


def arm() -> Iterator[Intrinsic]:
    yield _nibble_products("sdot.nibbles", 4, "dotprod", 2, _twice("aarch64.neon.sdot.v4i32.v16i8"))
