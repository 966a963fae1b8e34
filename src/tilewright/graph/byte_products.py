"""Finds the weights that are small enough for a faster way of multiplying bytes."""

from tilewright.graph.formulas import RegionFormulas
from tilewright.graph.model import Kind
from tilewright.graph.parameters import elements
from tilewright.intrinsics.bytes import SEVEN_BITS


def seven_bit_weights(formulas: RegionFormulas) -> tuple[int, ...]:
    """The positions among a region's inputs of the weights that were quantised to seven bits, for integer products."""
    products = [
        op for op in formulas.region.operators if op.kind is Kind.CONTRACTION and op.outputs[0].dtype == "int32"
    ]
    weights = {value for op in products for value in op.inputs if value.is_constant and value.dtype == "int8"}
    numbers = ((at, elements(value)) for at, value in enumerate(formulas.inputs) if value in weights)
    return tuple(at for at, w in numbers if w.min(initial=0) >= -SEVEN_BITS and w.max(initial=0) <= SEVEN_BITS)
