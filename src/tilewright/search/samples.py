"""Data to measure a task with, and the answers to check its candidates against."""

from collections.abc import Mapping

import numpy as np

from tilewright.analysis.evaluate import evaluate
from tilewright.errors import ExecutionError, InputError
from tilewright.ir import dtypes
from tilewright.ir.expr import Buffer, Expr
from tilewright.ir.rewrite import buffers_read, evaluate_size, loads
from tilewright.search.task import Task
from tilewright.tensor import Compute, Formula, Tensor

# Relative error allowed: reordered sums and fast algorithms round differently, and wrong code is far off.
_TOLERANCE = {"float32": 1e-3, "float64": 1e-9}
_PLAIN_INTEGERS = 8


def _sources(formula: Formula, *exprs: Expr) -> set[Buffer]:
    """The inputs whose values flow into `exprs`."""
    found = set(buffers_read(*exprs))
    for op in reversed(formula.ops):
        if isinstance(op, Compute) and not found.isdisjoint(op.outputs):
            found.update(op.input_tensors)
    return found.intersection(formula.inputs)


def _index_limits(formula: Formula, sizes: Mapping) -> tuple[dict[Buffer, int], set[Buffer]]:
    """For each input that feeds a subscript, the smallest dimension that it reaches; and those that bound loops."""
    limits: dict[Buffer, int] = {}
    ascending: set[Buffer] = set()
    for op in formula.ops:
        for read in loads(*op.body) if isinstance(op, Compute) else ():
            for index, size in zip(read.args, read.buffer.shape, strict=True):
                bounds = _sources(
                    formula, *(part for var in index.vars if var.extent is not None for part in (var.start, var.extent))
                )
                ascending |= bounds
                for tensor in _sources(formula, index) | bounds:
                    limits[tensor] = min(limits.get(tensor, 2**31), evaluate_size(size, sizes))
    return limits, ascending


class Sample:
    """`arrays` has one for each argument of the kernel, and `expected` the right values of those it writes."""

    def __init__(self, task: Task, given: Mapping[Tensor, np.ndarray]) -> None:
        formula = task.formula()
        sizes = task.expected_sizes
        random = np.random.default_rng(0)
        limits, ascending = _index_limits(formula, sizes)

        def shape_of(tensor: Tensor) -> list[int]:
            return [max(0, evaluate_size(size, sizes)) for size in tensor.shape]

        def invent(tensor: Tensor, narrowing: int) -> np.ndarray:
            shape = shape_of(tensor)
            if dtypes.is_float(tensor.dtype):
                return np.asarray(random.standard_normal(shape, np.dtype(tensor.dtype).type), tensor.dtype)
            high = min(
                max(1, limits[tensor] >> narrowing) if tensor in limits else _PLAIN_INTEGERS,
                int(dtypes.limits(tensor.dtype)[1]) + 1,
            )
            values = random.integers(0, high, shape).astype(tensor.dtype)
            return np.sort(values, axis=None).reshape(shape) if tensor in ascending else np.asarray(values)

        known = {**task.weights, **given}
        missing = [tensor for tensor in formula.inputs if tensor not in known]
        guessed = [tensor.name for tensor in missing if tensor in limits]
        # An index may be scaled or shifted on its way, so ranges narrow until the reference accepts them.
        for narrowing in (0, 1, 2, 4, 8, 32):
            values = known | {tensor: invent(tensor, narrowing) for tensor in missing}
            try:
                self.expected = evaluate(formula.outputs, values, sizes)
                break
            except ExecutionError as error:
                if not guessed or narrowing == 32:
                    advice = (
                        f"; supply valid values for {', '.join(map(repr, guessed))} with inputs=" if guessed else ""
                    )
                    raise InputError(f"{task.name!r} cannot be measured: {error}{advice}") from None
        arguments = [tensor for tensor in formula.arguments if tensor not in task.weights]
        self.arrays = [values[t] if t in values else np.zeros(shape_of(t), t.dtype) for t in arguments]
        self.written = [at for at, tensor in enumerate(arguments) if tensor not in values]

    def mismatch(self, results: list[np.ndarray]) -> str | None:
        """None if `results` are right; otherwise how they are wrong."""
        for at, (result, expected) in enumerate(zip(results, self.expected, strict=True)):
            wrong = result != expected
            if result.dtype.name in _TOLERANCE:
                finite = np.isfinite(expected)
                scale = np.sqrt(np.mean(np.square(expected[finite], dtype=np.float64))) if finite.any() else 0
                tolerance = _TOLERANCE[result.dtype.name]
                wrong = ~np.isclose(result, expected, tolerance, tolerance * scale, equal_nan=True)
            if wrong.any():
                place = np.unravel_index(np.argmax(wrong), wrong.shape)
                return f"output {at} is {result[place]} at {list(map(int, place))}, but should be {expected[place]}"
        return None
