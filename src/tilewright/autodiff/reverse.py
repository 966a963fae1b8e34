"""Carries gradients backwards through a graph of stages."""

import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tilewright.analysis.regions import upper_bound
from tilewright.analysis.safety import guard_reads
from tilewright.autodiff.derivatives import derivative
from tilewright.autodiff.reuse import Softmax, as_softmax, axes_in_memory, saved_stages
from tilewright.autodiff.transposing import transpose_read
from tilewright.errors import FormulaError
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr, Load, Op, Reduce, Size, Var
from tilewright.ir.rewrite import loads, substitute, substituter, walk
from tilewright.tensor import Compute, Tensor, compute
from tilewright.tensor import reductions as reduce
from tilewright.tensor.core import topological_order
from tilewright.tensor.restating import restated

_MAX_JACOBIAN = 1 << 27  # Elements.
Contributions = Iterator[tuple[Tensor, Tensor]]  # A tensor, and one term of its gradient.


def gradient(
    output: Tensor, inputs: Any, head: Tensor | None = None, *, saved: Mapping[Tensor, Tensor] | None = None
) -> list[Tensor]:
    """The gradient of `output` with respect to each of `inputs`, weighted by `head`.

    `head` has the shape `prefix + output.shape`, and each result `prefix + input.shape`. With no head,
    the result is the full Jacobian. Values that tie for a maximum or minimum share its gradient equally.
    `saved` maps stages of the forward pass to tensors that hold their values, which are read and not computed again.
    """
    wanted = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    for tensor in (output, *wanted, *([] if head is None else [head])):
        if not isinstance(tensor, Tensor) or not dtypes.is_float(tensor.dtype):
            raise FormulaError(f"te.gradient takes tensors of floats, not {tensor!r}")
    head = _identity(output, wanted) if head is None else head
    prefix = head.shape[: head.ndim - output.ndim]
    if not arith.same_shape(head.shape[len(prefix) :], output.shape):
        raise FormulaError(f"the shape of the head, {head}, must end with that of the output, {output}")

    ops = topological_order([output])
    held = {} if saved is None else saved_stages(saved, ops)
    affected = set(wanted)
    for op in ops:
        if not affected.isdisjoint(op.input_tensors):
            affected.update(tensor for tensor in op.outputs if dtypes.is_float(tensor.dtype))
    terms: dict[Tensor, list[Tensor]] = {output: [head]}

    @functools.cache
    def total(tensor: Tensor) -> Tensor:
        def element(*i: Expr) -> Expr:
            parts = [term[i].astype(tensor.dtype) for term in terms.get(tensor, ())]
            return functools.reduce(operator.add, parts) if parts else scalar.const(0, tensor.dtype)

        return compute([*prefix, *tensor.shape], element, f"{tensor.name}_grad")

    for op in reversed(ops):
        for position, tensor in enumerate(op.outputs):
            if tensor in terms and not affected.isdisjoint(op.input_tensors):
                if not isinstance(op, Compute):
                    raise FormulaError(f"cannot differentiate {op.name!r}: it is not made by te.compute")
                stage = _Stage(op, prefix, affected, held.get(tensor))
                if tensor in held and (softmax := as_softmax(op, wanted)):
                    contributions = stage.backward_of_softmax(softmax, total(tensor))
                else:
                    contributions = stage.backward(guard_reads(op)[0][position], total(tensor))
                for source, term in contributions:
                    terms.setdefault(source, []).append(term)
    return restated([total(tensor) for tensor in wanted], held)


def _identity(output: Tensor, wanted: Sequence[Tensor]) -> Tensor:
    for tensor in wanted:
        if (count := arith.index(output.size * tensor.size).lo) > _MAX_JACOBIAN:
            raise FormulaError(
                f"with no head, the gradient of {output.name!r} with respect to {tensor.name!r} is the full Jacobian, "
                f"of {int(count):,} elements; pass head=, a tensor of the output's shape"
            )

    def element(*i: Expr) -> Expr:
        return scalar.all_of(map(Expr.equal, i[: output.ndim], i[output.ndim :])).astype(output.dtype)

    return compute(output.shape * 2, element, "identity")


class _Stage:
    """One stage of the forward pass, which hands the gradient of its result on to what it reads."""

    def __init__(self, op: Compute, prefix: Sequence[Size], affected: set[Tensor], holder: Tensor | None) -> None:
        self.op, self.affected = op, affected
        self.stored_axes = op.axis if holder is None else axes_in_memory(op, holder)
        # A slope that contains the stage's own result, as that of exp does, reads it instead.
        bodies = zip(guard_reads(op)[0], op.outputs, strict=True)
        self.known: dict[Expr, Expr] = {
            value: tensor[op.axis] for value, tensor in bodies if isinstance(value, Op) and value.reads
        }
        self.prefix = [Var(f"p{at}", size) for at, size in enumerate(prefix)]

    def _stage_of(self, value: Expr, suffix: str, prefixed: bool = False) -> Expr:
        """`value` as a read of a new stage over the same axes."""
        axes = [*(self.prefix if prefixed else ()), *self.stored_axes]
        tensor = compute(
            [axis.size for axis in axes],
            lambda *i: substitute(value, dict(zip(axes, i, strict=True))),
            self.op.name + suffix,
        )
        return tensor[axes]

    def _reads(
        self, value: Expr, weight: Expr, variables: Sequence[Var], conditions: Sequence[Expr] = ()
    ) -> Contributions:
        for read in loads(value):
            tensor = read.buffer
            if (
                isinstance(tensor, Tensor)
                and tensor in self.affected
                and (slope := derivative(value, read)) is not None
            ):
                slope = substitute(slope, self.known)
                name = f"{tensor.name}_from_{self.op.name}"
                yield (
                    tensor,
                    transpose_read(read, _guarded_product(weight, slope), variables, conditions, self.prefix, name),
                )

    def backward(self, value: Expr, adjoint: Tensor) -> Contributions:
        weight, axes = adjoint[(*self.prefix, *self.op.axis)], self.op.axis
        reductions = [node for node in walk(value) if isinstance(node, Reduce)]
        results = {
            node: self.op.outputs[0][axes]
            if node is value and len(self.op.body) == 1
            else self._stage_of(node, "_total")
            for node in reductions
        }
        epilogue = substitute(value, results)
        if not isinstance(value, Reduce):
            yield from self._reads(epilogue, weight, axes)
        for node, result in results.items():
            assert isinstance(result, Load)
            slope = derivative(epilogue, result) if dtypes.is_float(node.dtype) else None
            if slope is not None and value in self.known:
                slope = substitute(slope, {epilogue: self.known[value]})
            if slope is not None and any(read.buffer in self.affected for read in loads(*node.sources)):
                inner = (
                    weight if value is node else self._stage_of(_guarded_product(weight, slope), "_total_grad", True)
                )
                yield from self._reduction(node, result, inner)

    def backward_of_softmax(self, softmax: Softmax, adjoint: Tensor) -> Contributions:
        axes = [*self.prefix, *self.op.axis]
        weight, result = adjoint[axes], self.op.outputs[0][self.op.axis]
        over = {axis: reduce.reduce_axis((0, axis.size), axis.name) for axis in softmax.along}
        rows = [axis for axis in axes if axis not in over]

        def row_total(*i: Expr) -> Expr:
            term = substitute(weight * result, over | dict(zip(rows, i, strict=True)))
            return reduce.sum(term, list(over.values()))

        mean = compute([axis.size for axis in rows], row_total, f"{self.op.name}_mean_grad")
        return self._reads(softmax.logit, result * (weight - mean[rows]), self.op.axis)

    def _reduction(self, node: Reduce, result: Expr, weight: Expr) -> Contributions:
        source, kind = node.sources[0], reduce.kind_of(node.reducer)
        if kind is None:
            raise FormulaError(
                f"cannot differentiate {self.op.name!r}: "
                f"its reducer {node.reducer.name!r} is not a sum, product, maximum or minimum"
            )

        def over_axes(reducer: Callable[..., Expr], term: Expr, suffix: str) -> Expr:
            template = reducer(term, [Var("any", 2)])
            assert isinstance(template, Reduce)
            return self._stage_of(Reduce.make(template.reducer, node.axes, (term, *node.args[1:]), 0), suffix)

        if kind in ("max", "min"):
            ties = over_axes(reduce.sum, source.equal(result).astype(node.dtype), "_ties")
            weight = scalar.select(source.equal(result), self._stage_of(weight / ties, "_share", True), 0)
        elif kind == "prod":
            # The product of the other factors, without dividing by a zero.
            is_zero = source.equal(0)
            zeros = over_axes(reduce.sum, is_zero.astype(node.dtype), "_zeros")
            rest = over_axes(reduce.prod, scalar.select(is_zero, 1, source), "_nonzero")
            weight = weight * scalar.select(
                zeros.equal(is_zero.astype(node.dtype)), rest / scalar.select(is_zero, 1, source), 0
            )

        variables, points, conditions = list(self.op.axis), {}, []
        for axis, (start, extent) in zip(node.axes, node.ranges, strict=True):
            first, most = start, upper_bound(extent, set(self.op.axis))
            if start.reads or extent.reads or most is None:
                # A range that comes from data lies within any dimension that its axis indexes.
                sizes = [
                    n
                    for read in loads(source)
                    for at, n in zip(read.args, read.buffer.shape, strict=True)
                    if at is axis
                ]
                if not sizes:
                    raise FormulaError(
                        f"cannot differentiate {self.op.name!r}: nothing bounds the range of {axis.name!r}"
                    )
                first, most = arith.index(0), arith.index(sizes[0])
            variables.append(Var(axis.name, most))
            points[axis] = first + variables[-1]
            conditions += [points[axis] >= start, points[axis] < start + extent]
        bind = substituter(points)
        yield from self._reads(bind(source), bind(weight), variables, conditions)


def _guarded_product(weight: Expr, slope: Expr) -> Expr:
    """`weight * slope`, but exactly zero where a condition switches the slope off, whatever the weight is."""
    if arith.is_op(slope, "select") and scalar.is_const(slope.args[2], 0):
        return scalar.select(slope.args[0], _guarded_product(weight, slope.args[1]), 0)
    return weight * slope
