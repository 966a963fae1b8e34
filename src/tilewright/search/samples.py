"""Data to measure a task with, and the answers to check its candidates against."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from tilewright.analysis.evaluate import evaluate
from tilewright.errors import ExecutionError, InputError
from tilewright.ir import dtypes
from tilewright.ir.expr import Var
from tilewright.ir.rewrite import evaluate_shape
from tilewright.search.indices import Domain, index_domains
from tilewright.search.task import Task
from tilewright.tensor import Tensor

# Relative error allowed: reordered sums and fast algorithms round differently, and wrong code is far off.
_TOLERANCE = {"float32": 1e-3, "float64": 1e-9, "float16": 2e-2, "bfloat16": 1e-1}
_QUANTIZED = ("int8", "uint8", "int16", "uint16")
_NEAR_TIES, _STEPS_FROM_A_TIE = 0.01, 4  # So few floats round the other way, and so far can that carry.
_PLAIN_INTEGERS = 7
_NARROWINGS = (0, 1, 2, 4, 8, 64)  # Bits taken off the range of an index.
_OTHER_SCALES = (1 / 128, 1 / 16, 1 / 4, 4)
_MAX_OTHER_ELEMENTS = 1 << 24


def _arguments(task: Task, values: Mapping[Tensor, np.ndarray], sizes: Mapping[Var, int]) -> list[np.ndarray]:
    """What a candidate is called with: `values` or zeros for each tensor, then the symbolic sizes if any."""
    tensors = [tensor for tensor in task.formula().arguments if tensor not in task.weights]
    arrays = [values[t] if t in values else np.zeros(evaluate_shape(t.shape, sizes), t.dtype) for t in tensors]
    return [*arrays, np.array(list(sizes.values()), np.int64)] if sizes else arrays


def other_sizes(task: Task) -> Iterator[list[np.ndarray]]:
    """Arguments at sizes well away from the expected ones. Zeros are valid indices, and as slow as any data."""
    expected = task.expected_sizes
    seen = [[array.shape for array in _arguments(task, {}, expected)]]
    for factor in _OTHER_SCALES:
        sizes = {symbol: max(1, int(size * factor)) if size > 1 else size for symbol, size in expected.items()}
        shapes = [tuple(evaluate_shape(tensor.shape, sizes)) for tensor in task.formula().arguments]
        if sum(map(math.prod, shapes)) < _MAX_OTHER_ELEMENTS and task.serves(list(sizes.values())):
            arrays = _arguments(task, {}, sizes)
            if (shapes := [array.shape for array in arrays]) not in seen:
                seen.append(shapes)
                yield arrays


def _invent(
    tensor: Tensor, shape: list[int], domain: Domain | None, narrowing: int, random: np.random.Generator
) -> np.ndarray:
    if domain is None and dtypes.is_float(tensor.dtype):
        return np.asarray(random.standard_normal(shape, np.float32), dtypes.to_numpy(tensor.dtype))
    least, most = dtypes.limits(tensor.dtype)
    domain = domain or (Domain(least, most) if tensor.dtype in _QUANTIZED else Domain())
    lo = max(least, domain.lo if math.isfinite(domain.lo) else min(0, domain.hi))
    hi = max(lo, min(most, domain.hi if math.isfinite(domain.hi) else max(lo, 0) + _PLAIN_INTEGERS))
    if dtypes.is_float(tensor.dtype):
        return np.asarray(random.uniform(lo, lo + (hi - lo) / 2**narrowing, shape), dtypes.to_numpy(tensor.dtype))
    lo, hi = int(lo), int(lo) + (int(hi - lo) >> narrowing)
    values = random.integers(lo, hi, shape, endpoint=True)
    if domain.ascending and values.size > 1:
        values = np.concatenate([[lo], np.sort(values, axis=None)[1:-1], [hi]]).reshape(shape)
    return np.asarray(values, tensor.dtype)


class Sample:
    """A kernel's test case: its arguments, `arrays`, and the `expected` values of those at the positions `written`."""

    def __init__(self, task: Task, given: Mapping[Tensor, np.ndarray]) -> None:
        formula, sizes = task.formula(), task.expected_sizes
        random = np.random.default_rng(0)
        domains = index_domains(formula, sizes)
        self.weights_are_indices = not domains.keys().isdisjoint(task.weights)
        self._rounds = any(dtypes.is_float(tensor.dtype) for op in formula.ops for tensor in op.outputs)
        known = {**task.weights, **given}
        missing = [tensor for tensor in formula.inputs if tensor not in known]
        guessed = ", ".join(repr(tensor.name) for tensor in missing if tensor in domains)
        # Where the analysis lost track of an index, small values are the likeliest to be valid.
        for narrowing in _NARROWINGS:
            values = known | {
                t: _invent(t, evaluate_shape(t.shape, sizes), domains.get(t), narrowing, random) for t in missing
            }
            try:
                self.expected = evaluate(formula.outputs, values, sizes)
                break
            except ExecutionError as error:
                if not guessed or narrowing == _NARROWINGS[-1]:
                    advice = f"; supply valid values for {guessed} with inputs=" if guessed else ""
                    raise InputError(f"{task.name!r} cannot be measured: {error}{advice}") from None
        self.arrays = _arguments(task, values, sizes)
        tensors = [tensor for tensor in formula.arguments if tensor not in task.weights]
        self.written = [at for at, tensor in enumerate(tensors) if tensor in formula.outputs]

    def mismatch(self, results: list[np.ndarray]) -> str | None:
        """How `results` are wrong, or None if they are right."""
        for at, (result, expected) in enumerate(zip(results, self.expected, strict=True)):
            wrong = result != expected
            if result.dtype.name in _TOLERANCE:
                finite = np.isfinite(expected)
                scale = np.sqrt(np.mean(np.square(expected[finite], dtype=np.float64))) if finite.any() else 0
                tolerance = _TOLERANCE[result.dtype.name]
                wrong = ~np.isclose(result, expected, tolerance, tolerance * scale, equal_nan=True)
            elif result.dtype.name in _QUANTIZED and self._rounds and wrong.mean() < _NEAR_TIES:
                wrong = np.abs(result.astype(np.int32) - expected) > _STEPS_FROM_A_TIE
            if wrong.any():
                place = np.unravel_index(np.argmax(wrong), wrong.shape)
                return f"output {at} is {result[place]} at {list(map(int, place))}, but should be {expected[place]}"
        return None
