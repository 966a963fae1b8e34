"""What a gradient can take from the saved results of the forward pass."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from tilewright.analysis.safety import guard_reads
from tilewright.errors import FormulaError
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Load, Reduce, Var
from tilewright.ir.rewrite import substitute
from tilewright.tensor import Compute, Operation, Tensor, compute
from tilewright.tensor import reductions as reduce


def saved_stages(saved: Any, forward: Collection[Operation]) -> dict[Tensor, Tensor]:
    """`saved`, checked, and with each stage of which a saved one is only a transposition."""
    if not isinstance(saved, Mapping):
        raise FormulaError(f"saved must map stages to the tensors that hold their values, not be {saved!r}")
    found = {}
    for stage, holder in saved.items():
        if not isinstance(stage, Tensor) or stage.op not in forward:
            raise FormulaError(f"{stage!r} is in saved=, but is neither the output nor a stage that leads to it")
        if not isinstance(holder, Tensor) or holder.dtype != stage.dtype or not _same_shape(holder, stage):
            raise FormulaError(f"{holder!r} cannot hold the values of {stage!r}; give it the same shape and dtype")
        found[stage] = holder
        while (source := _untransposed(stage, holder)) is not None:
            stage, holder = source
            found.setdefault(stage, holder)
    return found


def _same_shape(a: Tensor, b: Tensor) -> bool:
    return a.ndim == b.ndim and arith.same_shape(a.shape, b.shape)


def _untransposed(stage: Tensor, holder: Tensor) -> tuple[Tensor, Tensor] | None:
    """The computed tensor that `stage` transposes, and its values in terms of `holder`."""
    op = stage.op
    if not isinstance(op, Compute) or not isinstance(read := op.body[stage.value_index], Load):
        return None
    source = read.buffer
    if not isinstance(source, Tensor) or not isinstance(source.op, Compute):
        return None
    places = {at: dim for dim, at in enumerate(read.args)}
    moving = [axis for axis in op.axis if not arith.same(axis.size, 1)]
    whole = all(axis in places and arith.same(axis.size, source.shape[places[axis]]) for axis in moving)
    if not whole or not arith.same(source.size, stage.size):
        return None

    def element(*i: Expr) -> Expr:
        return holder[[i[places[axis]] if axis in places else 0 for axis in op.axis]]

    return source, compute(source.shape, element, f"{source.name}_saved")


def axes_in_memory(op: Compute, holder: Tensor) -> list[Var]:
    """The axes of a saved stage, in the order in which the tensor that holds its values has them."""
    if not isinstance(view := holder.op, Compute) or not isinstance(read := view.body[0], Load):
        return list(op.axis)
    places = {at: dim for dim, at in enumerate(read.args)}
    return [op.axis[dim] for dim in sorted(range(holder.ndim), key=lambda dim: places.get(view.axis[dim], 0))]


@dataclass(frozen=True)
class Softmax:
    """A stage whose elements are `exp(logit)` over the sum of that along the axes `along`."""

    logit: Expr
    along: tuple[Var, ...]


def as_softmax(op: Compute, wanted: Collection[Tensor]) -> Softmax | None:
    """Recognises a softmax, however it is split into stages. Its gradient needs nothing but its result.

    The stages in between get no share of that gradient, so none of them may be `wanted`.
    """

    def defined(node: Expr) -> Expr:
        """`node`, or if it reads a stage, that stage's formula."""
        while isinstance(node, Load) and isinstance(tensor := node.buffer, Tensor) and tensor not in wanted:
            if not isinstance(tensor.op, Compute):
                break
            value = guard_reads(tensor.op)[0][tensor.value_index]
            node = substitute(value, dict(zip(tensor.op.axis, node.args, strict=True)))
        return node

    quotient = _as_quotient(defined(guard_reads(op)[0][0]), defined) if len(op.body) == 1 else None
    if quotient is None:
        return None
    power, total = quotient
    if not arith.is_op(power, "exp") or not isinstance(total, Reduce) or reduce.kind_of(total.reducer) != "sum":
        return None
    term = defined(total.sources[0])
    free = [axis for axis in op.axis if axis in power.vars and axis not in total.vars]
    along = dict(zip(total.axes, free, strict=False))
    if not arith.is_op(term, "exp") or len(free) != len(total.axes):
        return None
    for axis, (start, extent) in zip(free, total.ranges, strict=True):
        if not arith.same(start, 0) or not arith.same(extent, axis.size):
            return None
    if substitute(term.args[0], along) is not power.args[0]:
        return None
    # Whatever is subtracted from a whole row, as its maximum usually is, changes nothing.
    shifted = defined(power.args[0])
    is_shift = arith.is_op(shifted, "sub") and shifted.args[1].vars.isdisjoint(free)
    return Softmax(shifted.args[0] if is_shift else power.args[0], tuple(free))


def _as_quotient(node: Expr, defined: Callable[[Expr], Expr]) -> tuple[Expr, Expr] | None:
    """The two parts of `a / b`, or of `a * (1 / b)`."""
    if arith.is_op(node, "div"):
        return defined(node.args[0]), defined(node.args[1])
    for factor, other in (node.args, node.args[::-1]) if arith.is_op(node, "mul") else ():
        if arith.is_op(inverse := defined(other), "div") and scalar.is_const(inverse.args[0], 1):
            return defined(factor), defined(inverse.args[1])
    return None
