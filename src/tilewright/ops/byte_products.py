"""Rewrites of products of bytes, for a CPU that multiplies them as 16-bit integers. Neither changes any result."""

from collections.abc import Sequence

from tilewright.analysis.contraction import contractions_of, summed_factors
from tilewright.intrinsics.bytes import SEVEN_BITS
from tilewright.ir import arith
from tilewright.ir.expr import Expr, Load
from tilewright.ir.rewrite import substituter
from tilewright.ops.broadcast import elementwise
from tilewright.ops.rewriting import replace_sums
from tilewright.tensor import Compute, Formula, Operation, Tensor
from tilewright.tensor.functions import maximum, minimum
from tilewright.tensor.restating import restated

_LEAST_COLUMNS = 16  # With fewer, each byte is read only once anyway.


def with_clipped_weights(formula: Formula, positions: Sequence[int]) -> Formula:
    """For arguments that have seven bits already. The clipping shows that an instruction with that limit is safe."""
    clipped = {
        weights: elementwise(lambda w: minimum(maximum(w, -SEVEN_BITS), SEVEN_BITS), weights, name="seven_bits")
        for weights in (formula.arguments[at] for at in positions)
    }
    outputs = dict(zip(formula.outputs, restated(formula.outputs, clipped), strict=True))
    return Formula([outputs.get(tensor, tensor) for tensor in formula.arguments])


def _shared_data(op: Operation) -> Load | None:
    """The read of uint8 data in a sum of products, if several vectors of int8 weights meet each byte of it."""
    if not isinstance(op, Compute) or op.constant or not (factors := summed_factors(op.reduction, op.axis)):
        return None
    reads = {f.args[0].dtype: f.args[0] for f in factors if arith.is_op(f, "cast") and f.dtype == "int32"}
    data, weights = reads.get("uint8"), reads.get("int8")
    if not isinstance(data, Load) or not isinstance(weights, Load):
        return None
    if not isinstance(data.buffer, Tensor) or data.buffer.op.constant:  # Unsigned weights stay narrow.
        return None
    columns = [found.column for found in contractions_of(op.axis, [data, weights]) if found.left[0] is data]
    return data if any(column.hi + 1 >= _LEAST_COLUMNS for column in columns) else None


def can_widen(formula: Formula) -> bool:
    return any(_shared_data(op) is not None for op in formula.ops)


def with_widened_data(formula: Formula) -> Formula:
    """Each byte of the data is widened once, and not again for every vector of weights."""

    def total_for(_: Operation, op: Compute) -> Expr | None:
        if (read := _shared_data(op)) is None:
            return None
        assert isinstance(read.buffer, Tensor)
        assert op.reduction is not None
        wide = elementwise(lambda x: x.astype("int16"), read.buffer, name="widened")
        return substituter({read.astype("int32"): wide[read.args].astype("int32")})(op.reduction)

    return replace_sums(formula, total_for)
