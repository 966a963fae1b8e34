"""The reference evaluator: computes formulas with NumPy, sharing nothing with lowering or LLVM.

It folds literals at compile time and checks tuned kernels. It never runs inside a model.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from tilewright.analysis.safety import guard_reads
from tilewright.errors import ExecutionError, FormulaError
from tilewright.ir import arith, dtypes, semantics
from tilewright.ir.expr import Affine, Buffer, Const, Expr, Fail, Load, Op, Reduce, Var
from tilewright.ir.rewrite import evaluate_size, postorder, walk
from tilewright.tensor import Compute, Procedure, Tensor
from tilewright.tensor.core import topological_order
from tilewright.tensor.reductions import is_sum

_MAX_ELEMENTS = 1 << 22  # In any temporary array.


def evaluate(
    outputs: Sequence[Tensor], inputs: Mapping[Tensor, np.ndarray], sizes: Mapping[Var, int] | None = None
) -> list[np.ndarray]:
    """The values of `outputs`, given those of their placeholders and symbolic sizes."""
    arrays: dict[Buffer, np.ndarray] = {tensor: np.asarray(value, order="C") for tensor, value in inputs.items()}
    sizes = sizes or {}
    for op in topological_order(outputs, lambda op: [] if op.outputs[0] in inputs else op.input_tensors):
        first = op.outputs[0]
        if first.table is not None:
            arrays[first] = first.table
        elif isinstance(op, Procedure) and op.reference and first not in arrays:
            arrays.update({t: np.empty([evaluate_size(size, sizes) for size in t.shape], t.dtype) for t in op.outputs})
            op.reference([arrays[t] for t in op.input_tensors], *(arrays[t] for t in op.outputs))
        elif first not in arrays:
            if not isinstance(op, Compute):
                raise FormulaError(f"{op.name!r} has no value and no formula to evaluate")
            shape = [max(0, evaluate_size(size, sizes)) for size in first.shape]
            results = [np.empty(shape, tensor.dtype) for tensor in op.outputs]
            _fill(op, guard_reads(op)[0], [range(size) for size in shape], results, arrays, sizes)
            arrays.update(zip(op.outputs, results, strict=True))
    return [arrays[tensor] for tensor in outputs]


def _fill(
    op: Compute,
    body: Sequence[Expr],
    box: list[range],
    results: list[np.ndarray],
    arrays: Mapping[Buffer, np.ndarray],
    sizes: Mapping[Var, int],
) -> None:
    """Computes one box of the outputs, halving it until the temporaries are small."""
    if not all(box):
        return
    rank = len(op.axis) + len(op.reduce_axis)
    values: dict[Expr, np.ndarray] = {var: np.full([1] * rank, size, np.int64) for var, size in sizes.items()}
    for dim, (var, positions) in enumerate(zip(op.axis, box, strict=True)):
        values[var] = _along(np.arange(positions.start, positions.stop), dim, rank)
    grid = _Grid(values, arrays, rank)
    reduction = next((node for node in walk(*body) if isinstance(node, Reduce)), None)
    if reduction is not None:
        grid.open_reduction(reduction)
    largest = max(
        [{var for var in grid.values if isinstance(var, Var)}] if reduction is None or not grid.factors(reduction)
        else [set(op.axis), *(set(factor.vars) for factor in grid.factors(reduction))],
        key=grid.elements,
    )  # fmt: skip
    divisible = [dim for dim, var in enumerate(op.axis) if var in largest and len(box[dim]) > 1]
    if divisible and grid.elements(largest) > _MAX_ELEMENTS:
        dim = max(divisible, key=lambda dim: len(box[dim]))
        middle = len(box[dim]) // 2
        for half in (box[dim][:middle], box[dim][middle:]):
            _fill(op, body, [*box[:dim], half, *box[dim + 1 :]], results, arrays, sizes)
        return
    for value, result in zip(body, results, strict=True):
        grid.raise_failures(value, np.ones([1] * rank, bool))
        array = grid.value(value)
        result[tuple(slice(part.start, part.stop) for part in box)] = array.reshape(array.shape[: len(box)])


def _along(values: np.ndarray, dim: int, rank: int) -> np.ndarray:
    return values.reshape([-1 if at == dim else 1 for at in range(rank)])


def _evaluates_own_parts(node: Expr) -> bool:
    return isinstance(node, Reduce | Fail) or (isinstance(node, Load) and not any(arg.reads for arg in node.args))


class _Grid:
    """Evaluates expressions at all points at once; each axis has a dimension of its own to broadcast along."""

    def __init__(self, values: dict[Expr, np.ndarray], arrays: Mapping[Buffer, np.ndarray], rank: int) -> None:
        self.values = values
        self.arrays = arrays
        self.rank = rank
        self.steps: list[int] = []
        self.in_range = np.ones([1] * rank, bool)

    def elements(self, variables: set[Var]) -> int:
        return math.prod(np.broadcast_shapes(*(self.values[var].shape for var in variables)))

    def open_reduction(self, node: Reduce) -> None:
        """Gives the reduction's axes their values. Ranges that vary are padded to the longest."""
        for dim, (var, (start, extent)) in enumerate(
            zip(node.axes, node.ranges, strict=True), self.rank - len(node.axes)
        ):
            extents = self.value(extent)
            self.steps.append(max(0, int(extents.max(initial=0))))
            step = _along(np.arange(self.steps[-1]), dim, self.rank)
            self.values[var] = self.value(start) + step
            if extents.size > 1:
                self.in_range = self.in_range & (step < extents)

    def factors(self, node: Reduce) -> list[Expr]:
        """The factors of a sum of products over a box, if `einsum` can do it in float64; else nothing."""
        if not is_sum(node.reducer) or node.dtype in dtypes.NARROW or self.in_range.size > 1:
            return []
        factors, pending = [], [node.sources[0]]
        while pending:
            factor = pending.pop()
            if arith.is_op(factor, "mul") or arith.is_op(factor, "scale"):
                pending += factor.args
            else:
                factors.append(factor)
        of_bytes = all(arith.is_op(f, "cast") and f.args[0].dtype in ("int8", "uint8") for f in factors)
        is_exact = of_bytes and 256 ** len(factors) * math.prod(self.steps) < 2**53
        return factors if dtypes.is_float(node.dtype) or is_exact else []

    def value(self, root: Expr) -> np.ndarray:
        for node in postorder(root, self.values.__contains__, _evaluates_own_parts):
            self.values[node] = self._compute(node)
        return self.values[root]

    def _compute(self, node: Expr) -> np.ndarray:
        if isinstance(node, Const | Fail):
            return np.full([1] * self.rank, getattr(node, "value", 0), dtypes.to_numpy(node.dtype))
        if isinstance(node, Affine):
            terms = [self.value(atom) * c for atom, c in zip(node.args, node.coefficients, strict=True)]
            return sum(sorted(terms, key=np.size), np.full([1] * self.rank, node.constant))
        if isinstance(node, Load):
            array = self.arrays[node.buffer]
            offset = self.value(arith.ravel(node.args, array.shape))
            # Guarded reads are made and then discarded, so they only need to be harmless.
            return array.reshape(-1).take(offset, mode="clip") if array.size else np.zeros(offset.shape, array.dtype)
        if isinstance(node, Reduce):
            return self._contract(node) if self._all_finite(self.factors(node)) else self._fold(node)[node.position]
        assert isinstance(node, Op), f"{node} has no value"
        result = self.value(node.args[0])
        if node.name == "mul":
            for factor in node.args[1:]:
                result = semantics.apply("mul", node.dtype, result, self.value(factor))
            return result
        return semantics.apply(node.name, node.dtype, *map(self.value, node.args))

    def _all_finite(self, factors: list[Expr]) -> bool:
        return bool(factors) and all(np.isfinite(self.value(factor)).all() for factor in factors)

    def _contract(self, node: Reduce) -> np.ndarray:
        arrays = [self.value(factor) for factor in self.factors(node)]
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        spatial = self.rank - len(node.axes)
        operands: list = []
        for array in arrays:
            operands += [array.squeeze().astype(np.float64), [dim for dim, size in enumerate(array.shape) if size != 1]]
        total = np.einsum(*operands, [dim for dim in range(spatial) if shape[dim] != 1], optimize=len(arrays) > 1)
        repeats = math.prod(steps for steps, size in zip(self.steps, shape[spatial:], strict=True) if size == 1)
        total = np.reshape(total * repeats, [*shape[:spatial], *[1] * len(node.axes)])
        return semantics.apply("cast", node.dtype, total if dtypes.is_float(node.dtype) else total.astype(np.int64))

    def _fold(self, node: Reduce) -> list[np.ndarray]:
        """A reduction by any reducer, which combines neighbours in pairs."""
        reducer, spatial = node.reducer, self.rank - len(node.axes)
        sources = [
            np.where(self.in_range, self.value(source), self.value(identity))
            for source, identity in zip(node.sources, reducer.identities, strict=True)
        ]
        kept = np.broadcast_shapes(*(source.shape[:spatial] for source in sources))
        rows = [
            np.broadcast_to(s, (*kept, *self.steps)).reshape(math.prod(kept), math.prod(self.steps)) for s in sources
        ]
        starts = [
            np.broadcast_to(self.value(start).reshape(1, 1), (math.prod(kept), 1)) for start in reducer.identities
        ]
        rows = [np.concatenate(pair, axis=1) for pair in zip(starts, rows, strict=True)]
        while (count := rows[0].shape[1]) > 1:
            sides = [row[:, side : count - count % 2 : 2] for side in (0, 1) for row in rows]
            pairs = _Grid(dict(zip((*reducer.lhs, *reducer.rhs), sides, strict=True)), self.arrays, 2)
            rows = [
                np.concatenate(
                    [np.broadcast_to(pairs.value(result), sides[0].shape), row[:, count - count % 2 :]], axis=1
                )
                for result, row in zip(reducer.results, rows, strict=True)
            ]
        return [row.reshape(*kept, *[1] * len(node.axes)) for row in rows]

    def raise_failures(self, root: Expr, active: np.ndarray) -> None:
        """Raises if a `Fail` is reached at any of the `active` points."""
        can_fail: dict[Expr, bool] = {}
        for node in postorder(root, can_fail.__contains__):
            can_fail[node] = isinstance(node, Fail) or any(can_fail[arg] for arg in node.args)
        reached = {root: active}
        for node in filter(can_fail.get, reversed(can_fail)):
            if node not in reached or not (active := reached.pop(node)).any():
                continue
            if isinstance(node, Fail):
                where, *values = np.broadcast_arrays(active, *map(self.value, node.args))
                raise ExecutionError(str(node.message.with_values(str(value[where][0]) for value in values)))
            masks = [active] * len(node.args)
            if arith.is_op(node, "select"):
                masks[1:] = active & self.value(node.args[0]), active & ~self.value(node.args[0])
            elif isinstance(node, Reduce):
                masks[: len(node.sources)] = [self.in_range & all(self.steps)] * len(node.sources)
            for arg, mask in zip(node.args, masks, strict=True):
                if can_fail[arg]:
                    reached[arg] = reached[arg] | mask if arg in reached else mask
