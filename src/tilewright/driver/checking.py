"""Compares a compiled model with a reference runtime, and finds the node at which they part."""

import bisect
import copy
import functools
import importlib.util
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from tilewright.driver import api
from tilewright.driver.plan import load_onnx
from tilewright.errors import ModelError
from tilewright.frontends.onnx.structure import in_order, name_of, names_read
from tilewright.ir import dtypes
from tilewright.runtime.model import Model

# Of the error's root mean square over the reference's. The coarsest type in the model decides.
_TOLERANCE = 1e-3
_COARSE_TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2, "int8": 5e-2, "uint8": 5e-2}


@dataclass(frozen=True)
class Difference:
    value: str
    how: str


@dataclass(frozen=True)
class Verdict:
    """`errors` has each output's relative error. If one is too large, `node` is where the difference starts."""

    reference: str
    tolerance: float
    errors: dict[str, float]
    difference: Difference | None = None
    node: str | None = None
    op: str | None = None

    def __str__(self) -> str:
        if self.difference is None:
            worst = max(self.errors.values(), default=0)
            return f"the outputs match {self.reference}: the relative error is {worst:.1e}, within {self.tolerance:g}"
        found = f"{self.difference.value!r} differs from {self.reference}: {self.difference.how}"
        if self.node is None:
            return f"the output {found}. The model matches when compiled afresh, so compile it again"
        return f"the first node that differs is {self.node!r} ({self.op}). Its output {found}"


def _reference(model: onnx.ModelProto, feed: Mapping[str, np.ndarray]) -> tuple[str, dict[str, Any]]:
    """The name of the best reference that can run the model, and its outputs."""

    def runtime() -> Sequence[Any]:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        return session.run(None, dict(feed))

    def evaluator() -> Sequence[Any]:
        from onnx.reference import ReferenceEvaluator

        return list(ReferenceEvaluator(model).run(None, dict(feed)))

    candidates: dict[str, Callable[[], Sequence[Any]]] = {
        "ONNX Runtime": runtime,
        "ONNX's reference evaluator": evaluator,
    }
    faults = []
    for name, run in candidates.items():
        try:
            return name, dict(zip((info.name for info in model.graph.output), run(), strict=True))
        except Exception as error:  # Neither has an error type of its own.
            faults.append(f"  {name}: {' '.join(str(error).split())[:200]}")
    advice = [] if importlib.util.find_spec("onnxruntime") else ["install onnxruntime, which runs more models"]
    raise ModelError("\n".join(["there is no reference that can run the model:", *faults, *advice]))


def _relative_error(result: np.ndarray, expected: np.ndarray) -> float:
    if (result.shape, result.dtype) != (expected.shape, expected.dtype):
        return np.inf
    if result.dtype.kind in "iub" and result.dtype.name not in _COARSE_TOLERANCES:
        return 0.0 if np.array_equal(result, expected) else np.inf
    result, expected = result.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(expected)
    if not np.array_equal(result[~finite], expected[~finite], equal_nan=True) or not np.isfinite(result[finite]).all():
        return np.inf
    least = 1e-4 * np.sqrt(max(finite.sum(), 1))  # Beside a tensor of zeros, any rounding would be an infinite error.
    return float(np.linalg.norm(result[finite] - expected[finite]) / max(np.linalg.norm(expected[finite]), least))


def _describe(result: np.ndarray, expected: np.ndarray, error: float) -> str:
    if (result.shape, result.dtype) != (expected.shape, expected.dtype):
        return f"it is {result.dtype}{list(result.shape)}, not {expected.dtype}{list(expected.shape)}"
    ours, theirs = result.astype(np.float64), expected.astype(np.float64)
    with np.errstate(all="ignore"):
        gaps = np.where((ours == theirs) | (np.isnan(ours) & np.isnan(theirs)), 0, np.abs(ours - theirs))
    place = np.unravel_index(np.argmax(gaps), gaps.shape)
    worst = f"at {list(map(int, place))} it is {result[place]}, not {expected[place]}"
    return f"the relative error is {error:.1e}; {worst}" if np.isfinite(error) else worst


def _compare(source: onnx.ModelProto, model: Model, feed: Mapping[str, np.ndarray], tolerance: float) -> Verdict:
    """Only tensors are compared, not sequences."""
    name, expected = _reference(source, feed)
    pairs = {
        port.name: (result, np.asarray(expected[port.name]))
        for port, result in zip(model.outputs, model.run(feed), strict=True)
        if port.name in expected
    }
    errors = {value: _relative_error(*pair) for value, pair in pairs.items()}
    wrong = (Difference(value, _describe(*pairs[value], error)) for value, error in errors.items() if error > tolerance)
    return Verdict(name, tolerance, errors, next(wrong, None))


def _cut_after(source: onnx.ModelProto, nodes: Sequence[onnx.NodeProto], count: int) -> onnx.ModelProto:
    """The first `count` nodes. The outputs are whatever the rest would need, so what lies inside fuses as before."""
    needed = {*(name for node in nodes[count:] for name in names_read(node)), *(i.name for i in source.graph.output)}
    names = [name for node in nodes[:count] for name in node.output if name in needed]
    part = copy.copy(source)
    del part.graph.node[:], part.graph.output[:], part.graph.value_info[:]
    part.graph.node.extend(nodes[:count])
    part.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return part


def _default_tolerance(source: onnx.ModelProto, model: Model) -> float:
    codes = {tensor.data_type for tensor in source.graph.initializer}
    types = {onnx.helper.tensor_dtype_to_np_dtype(code).name for code in codes}
    types |= {port.dtype for port in (*model.inputs, *model.outputs) if port.dtype in dtypes.NARROW}
    return max((_COARSE_TOLERANCES.get(name, _TOLERANCE) for name in types), default=_TOLERANCE)


def check(
    source: Any,
    feed: Mapping[str, np.ndarray],
    model: Model | None = None,
    tolerance: float | None = None,
    **options: Any,
) -> Verdict:
    """Checks `model`, or else `source` compiled with `options`, against what a reference makes of `source`.

    If they differ, it bisects over ever shorter beginnings of the graph, each compiled with `options`.
    """
    source = load_onnx(source)
    model = model or api.compile(source, **options)
    limit = _default_tolerance(source, model) if tolerance is None else tolerance
    whole = _compare(source, model, feed, limit)
    if whole.difference is None:
        return whole
    nodes = in_order(source.graph.node)
    shapes = {port.name: [size if isinstance(size, int) else None for size in port.shape] for port in model.inputs}
    options["shapes"] = options.get("shapes") or shapes

    @functools.cache
    def difference_after(count: int) -> Difference | None:
        part = _cut_after(source, nodes, count)
        if not part.graph.output:
            return None
        return _compare(part, api.compile(part, **options), feed, limit).difference

    at = bisect.bisect_left(range(1, len(nodes) + 1), True, key=lambda count: difference_after(count) is not None)
    if at == len(nodes):
        return whole
    return Verdict(
        whole.reference, limit, whole.errors, difference_after(at + 1), name_of(nodes[at]), nodes[at].op_type
    )
