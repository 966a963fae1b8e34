"""The instructions that convert between float32 and the 16-bit floats."""

from tilewright.codegen.llvm.builder import IrBuilder, IrValue
from tilewright.ir.expr import Op


def convert_half(b: IrBuilder, conversion: Op, x: IrValue) -> IrValue | None:
    """One of the `CONVERSIONS`, of `x`. None if the target has no instruction for it."""
    features, types = set(b.module.target.features), (conversion.dtype, conversion.args[0].dtype)
    if "float16" in types and features & {"f16c", "neon"}:
        if conversion.name == "widen":
            return b.convert("fpext", b.convert("bitcast", x, "half"), "float")
        return b.convert("bitcast", b.convert("fptrunc", x, "half"), "i16")
    if conversion.dtype != "bfloat16":
        return None
    if "bf16" in features:
        b.module.extensions.add("bf16")
        return b.convert("bitcast", b.convert("fptrunc", x, "bfloat"), "i16")
    if "avx512bf16" in features and conversion.name == "narrow_ftz" and x.lanes in (8, 16):
        b.module.extensions.add("avx512bf16")
        rounded = b.call(f"llvm.x86.avx512bf16.cvtneps2bf16.{32 * x.lanes}", [x], "bfloat", x.lanes)
        return b.convert("bitcast", rounded, "i16")
    return None
