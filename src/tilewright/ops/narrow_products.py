"""Rewrites of products of bytes or 16-bit floats into the forms that a CPU multiplies fastest. All are exact."""

from collections.abc import Sequence

from tilewright import intrinsics
from tilewright.analysis.contraction import contractions_of, matrix_product, summed_factors
from tilewright.analysis.safety import guard_reads
from tilewright.intrinsics.bytes import SEVEN_BITS
from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Expr, Load
from tilewright.ir.rewrite import substitute, with_args
from tilewright.ops import whole_words, window_words
from tilewright.ops.broadcast import elementwise
from tilewright.ops.rewriting import replace_sums
from tilewright.target import Target
from tilewright.tensor import Compute, Formula, Operation, Procedure, Tensor, compute
from tilewright.tensor.functions import maximum, minimum
from tilewright.tensor.restating import restated

_LEAST_COLUMNS = 16  # With fewer, each element is read only once anyway.
_WIDER = {"int8": "int16", "uint8": "int16", "float16": "float32", "bfloat16": "float32"}
_OTHER_SIGN = {"int8": ("uint8", 128), "uint8": ("int8", -128)}  # And what is added to get there.


def with_clipped_weights(formula: Formula, positions: Sequence[int]) -> Formula:
    """For arguments that have seven bits already. The clipping shows that an instruction with that limit is safe."""
    clipped = {
        weights: elementwise(lambda w: minimum(maximum(w, -SEVEN_BITS), SEVEN_BITS), weights, name="seven_bits")
        for weights in (formula.arguments[at] for at in positions)
    }
    outputs = dict(zip(formula.outputs, restated(formula.outputs, clipped), strict=True))
    return Formula([outputs.get(tensor, tensor) for tensor in formula.arguments])


def _narrow_reads(op: Operation) -> list[Load]:
    """The two reads, if `op` sums their product in a wider type."""
    if not isinstance(op, Compute) or op.constant:
        return []
    factors = summed_factors(op.reduction, op.axis)
    reads = [f.args[0] for f in factors if arith.is_op(f, "widen") or (arith.is_op(f, "cast") and f.dtype == "int32")]
    found = [read for read in reads if isinstance(read, Load) and isinstance(read.buffer, Tensor)]
    is_looked_up = any(index.reads for read in found for index in read.args)
    return found if len(set(found)) == 2 and all(read.dtype in _WIDER for read in found) and not is_looked_up else []


def _shared_read(op: Operation, target: Target) -> Load | None:
    """The read to widen, if the target has no use for it narrow and several vectors of the other meet each element."""
    reads = _narrow_reads(op)
    for found in contractions_of(op.axis, reads) if isinstance(op, Compute) else ():
        (shared,), (other,) = found.left, found.right
        if shared.dtype in dtypes.HALVES:
            pays = shared.dtype != other.dtype or not intrinsics.multiplies_faster(shared.dtype, target)
        else:
            pays = other.dtype == "int8" and intrinsics.widens_bytes(target)
        # Weights stay narrow.
        if pays and found.column.hi + 1 >= _LEAST_COLUMNS and not _tensor_of(shared).op.constant:
            return shared
    return None


def _tensor_of(read: Load) -> Tensor:
    assert isinstance(read.buffer, Tensor)
    return read.buffer


def _with_widened_data(formula: Formula, target: Target) -> Formula:
    """Each element of the data is widened once, and not again for every vector of the other factor."""

    def total_for(_: Operation, op: Compute) -> Expr | None:
        if (read := _shared_read(op, target)) is None:
            return None
        assert op.reduction is not None
        wide = elementwise(lambda x: x.astype(_WIDER[x.dtype]), _tensor_of(read), name="widened")
        return substitute(op.reduction, {read.astype(op.reduction.dtype): wide[read.args].astype(op.reduction.dtype)})

    return replace_sums(formula, total_for)


def _alike_in_sign(op: Operation, target: Target) -> list[Load]:
    """The reads of a product of two signed or two unsigned bytes, if the target is faster with one of each."""
    reads = _narrow_reads(op)
    if not reads or reads[0].dtype != reads[1].dtype or reads[0].dtype not in _OTHER_SIGN:
        return []
    assert isinstance(op, Compute)
    _, overruns = guard_reads(op)  # Those give zero, which would not be shifted.
    is_product = (found := matrix_product(op.axis, reads)) and found.column.hi + 1 >= _LEAST_COLUMNS
    return reads if is_product and not overruns and intrinsics.prefers_mixed_signs(reads[0].dtype, target) else []


def _with_mixed_signs(formula: Formula, target: Target) -> Formula:
    """Shifts the larger factor by 128 into the other type of byte, and corrects for that by the sums of the smaller."""

    def total_for(_: Operation, op: Compute) -> Expr | None:
        if not (reads := _alike_in_sign(op, target)):
            return None
        assert op.reduction is not None
        kept, moved = sorted(reads, key=lambda read: len(read.vars))
        dtype, shift = _OTHER_SIGN[moved.dtype]
        shifted = elementwise(lambda x: (x.astype("int32") + shift).astype(dtype), _tensor_of(moved), name="shifted")
        axes = [axis for axis in op.axis if axis in kept.vars]
        plain_sum = with_args(op.reduction, (kept.astype("int32"), *op.reduction.args[1:]))
        sums = compute(
            [a.size for a in axes], lambda *i: substitute(plain_sum, dict(zip(axes, i, strict=True))), "sums"
        )
        product = substitute(op.reduction, {moved.astype("int32"): shifted[moved.args].astype("int32")})
        return product - sums[tuple(axes)] * shift

    return replace_sums(formula, total_for)


def variant_for(formula: Formula, target: Target) -> str | None:
    """The name of what `rewrite` mainly does to the formula, or None if it does nothing."""
    if any(isinstance(op, Procedure) for op in formula.ops):  # Its loops would go on reading the original stages.
        return None
    if any(_shared_read(op, target) is not None for op in formula.ops):
        return "widened"
    if any(_alike_in_sign(op, target) for op in formula.ops):
        return "mixed_signs"
    if window_words.applies(formula, target):
        return "window_words"
    return "whole_words" if whole_words.applies(formula, target) else None


def rewrite(formula: Formula, target: Target) -> Formula:
    for step in (_with_widened_data, _with_mixed_signs, window_words.rewrite, whole_words.rewrite):
        formula = step(formula, target)
    return formula
