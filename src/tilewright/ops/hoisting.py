"""Computes what a reduction does to one operand alone in a stage of its own, once for each element.

    sum((A[i, k] - zero) * B[k, j])   ->   H[i, k] = A[i, k] - zero
                                           sum(H[i, k] * B[k, j])

The sum is then of plain reads, which can be packed, and which a dot product instruction can take.
"""

import math
from collections.abc import Iterator

from tilewright import intrinsics
from tilewright.analysis.contraction import summed_factors
from tilewright.analysis.ranges import clipped_range
from tilewright.analysis.safety import guard_reads
from tilewright.analysis.work import operations_in
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr, Load, Var
from tilewright.ir.rewrite import loads, substitute
from tilewright.ops import narrow_products
from tilewright.ops.rewriting import replace_sums
from tilewright.target import Target
from tilewright.tensor import Compute, Formula, Operation, Procedure, Tensor, compute

_LEAST_USES = 16  # Of each element.


def _whole_axes(read: Load) -> dict[Var, int]:
    """The axes that each run over a whole dimension of `read`, and which that is."""
    axes = ((index, dim) for dim, index in enumerate(read.args) if isinstance(index, Var) and index.extent is not None)
    return {
        axis: dim for axis, dim in axes if arith.same(axis.start, 0) and arith.same(axis.size, read.buffer.shape[dim])
    }


def _operand_of(part: Expr) -> Load | None:
    """The read for whose every element `part` has one value, if there is such a read."""
    reads = loads(part)
    if any(read.buffer.table is not None or any(index.reads for index in read.args) for read in reads):
        return None
    for read in reads:
        rest = substitute(part, {read: Var("element", dtype=read.dtype)})
        if all(var.extent is None or var in _whole_axes(read) for var in rest.vars) and isinstance(read.buffer, Tensor):
            return read
    return None


def _shared_parts(part: Expr, op: Compute) -> Iterator[tuple[Expr, Load]]:
    """The largest parts of a term that many results of `op` have in common, each with its operand."""
    if isinstance(part, Load) or arith.is_op(part, "select") or part.dtype in (dtypes.INDEX, dtypes.BOOL):
        return
    uses = math.prod(axis.hi + 1 for axis in op.axis if axis not in part.vars)
    if uses >= _LEAST_USES and (read := _operand_of(part)) is not None:
        yield from [(part, read)] * (not part.vars.isdisjoint(op.reduce_axis))
    else:
        for argument in part.args:
            yield from _shared_parts(argument, op)


def _parts_to_hoist(op: Operation) -> dict[Expr, Load]:
    if not isinstance(op, Compute) or op.constant or op.reduction is None or len(op.reduction.sources) > 1:
        return {}
    parts = dict(_shared_parts(op.reduction.sources[0], op))
    # Instructions widen a product's factors themselves.
    only_widens = set(parts) <= set(summed_factors(op.reduction, op.axis)) and not operations_in(*parts)
    # A read beyond the edge is zero before the rest is done to it, not after.
    return {} if only_widens or guard_reads(op)[1] else parts


def _hoisted(part: Expr, read: Load, dtype: str) -> Expr:
    def element(*i: Expr) -> Expr:
        axes = {axis: i[dim] for axis, dim in _whole_axes(read).items()}
        return substitute(part, {**axes, read: scalar.load(read.buffer, i)}).astype(dtype)

    return compute(read.buffer.shape, element, "hoisted")[read.args].astype(part.dtype)


def _fits_16_bits(part: Expr) -> bool:
    (low, high), (least, most) = clipped_range(part), dtypes.limits("int16")
    return part.dtype == "int32" and least <= low and high <= most


def applies(formula: Formula) -> bool:
    has_scan = any(isinstance(op, Procedure) for op in formula.ops)  # It would go on reading the original stages.
    return not has_scan and any(map(_parts_to_hoist, formula.ops))


def rewrite(formula: Formula, target: Target) -> Formula:
    def total_for(_: Operation, op: Compute) -> Expr | None:
        if not (parts := _parts_to_hoist(op)):
            return None
        assert op.reduction is not None
        is_product = set(parts) == set(summed_factors(op.reduction, op.axis))
        is_short = is_product and all(map(_fits_16_bits, parts)) and intrinsics.multiplies_shorts(target)
        stored = {part: _hoisted(part, read, "int16" if is_short else part.dtype) for part, read in parts.items()}
        return substitute(op.reduction, stored)

    return narrow_products.rewrite(replace_sums(formula, total_for), target)
