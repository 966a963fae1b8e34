"""Compares a compiled model with a reference runtime, and finds the node at which they part."""

import bisect
import copy
import functools
import importlib.util
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from tilewright.driver.compile import compile
from tilewright.driver.sources import is_program_file, load_onnx
from tilewright.errors import ModelError
from tilewright.frontends.onnx.structure import in_order, name_of, names_read
from tilewright.ir import dtypes
from tilewright.runtime.model import Model
from tilewright.tools import quantizers

# Of the error's root mean square over the reference's. The coarsest type in the model decides.
_TOLERANCE = 1e-3
_COARSE_TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2, "int8": 5e-2, "uint8": 5e-2}
_BETWEEN_QUANTIZERS = 5e-3  # It leaves room for a tie that one quantiser breaks the other way.
_JITTER_DRAWS, _JITTER_MARGIN = 6, 2
_PYTORCH = "PyTorch"


@dataclass(frozen=True)
class Difference:
    value: str
    how: str


@dataclass(frozen=True)
class Verdict:
    """The outcome of a check.

    `errors` has each output's relative error. If one is too large, `node` is where the difference starts.
    """

    reference: str
    tolerance: float
    errors: dict[str, float]
    difference: Difference | None = None
    node: str | None = None
    op: str | None = None
    remark: str = ""

    def __str__(self) -> str:
        if self.difference is None:
            worst = max(self.errors.values(), default=0)
            error = f"the relative error is {worst:.1e}, within {self.tolerance:.3g}"
            return f"the outputs match {self.reference}: {error}{self.remark}"
        found = f"{self.difference.value!r} differs from {self.reference}: {self.difference.how}"
        if self.reference == _PYTORCH:
            return f"the output {found}"
        if self.node is None:
            return f"the output {found}. The model matches when compiled afresh, so compile it again"
        return f"the first node that differs is {self.node!r} ({self.op}). Its output {found}"


def _reference(model: Any, feed: Mapping[str, np.ndarray]) -> tuple[str, dict[str, Any]]:
    """The name of the best reference that can run an ONNX model or a `.pt2` file, and its outputs."""
    if is_program_file(model):
        from tilewright.frontends.pytorch import read_program, run_program

        return _PYTORCH, run_program(read_program(model), feed)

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


def _compare(source: Any, model: Model, feed: Mapping[str, np.ndarray], tolerance: float) -> Verdict:
    """Compares a model with its reference. Only tensors are compared, not sequences."""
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


def _stored_types(source: onnx.ModelProto, model: Model) -> set[str]:
    codes = {tensor.data_type for tensor in source.graph.initializer}
    types = {onnx.helper.tensor_dtype_to_np_dtype(code).name for code in codes}
    return types | {port.dtype for port in (*model.inputs, *model.outputs) if port.dtype in dtypes.NARROW}


def _tolerance_for(types: set[str]) -> float:
    return max((_COARSE_TOLERANCES.get(name, _TOLERANCE) for name in types), default=_TOLERANCE)


def _jitter(source: onnx.ModelProto, feed: Mapping[str, np.ndarray], names: Iterable[str]) -> float:
    """How far the reference's own outputs move when its quantisers round a few values the other way."""
    _, steady = _reference(source, feed)
    draws = (_reference(quantizers.jittered(source, draw), feed)[1] for draw in range(_JITTER_DRAWS))
    return max(_relative_error(np.asarray(drawn[n]), np.asarray(steady[n])) for drawn in draws for n in names)


def _check_quantized(
    source: onnx.ModelProto, feed: Mapping[str, np.ndarray], model: Model, whole: Verdict, options: dict[str, Any]
) -> Verdict:
    """A second look at outputs that differ: each stretch between quantisers must match closely, given the same
    values to round, and the whole may differ only about as much as such rounding moves the reference."""
    remark = ", which is what the rounding of its quantisers can cause"
    if names := quantizers.rounded_values(source):
        _, values = _reference(quantizers.exposing(source, names), feed)
        stretches, pins = quantizers.pinned(source, {name: values[name] for name in names})
        limit = max(_BETWEEN_QUANTIZERS, _tolerance_for(_stored_types(source, model) - {"int8", "uint8"}))
        closely = check(stretches, {**feed, **pins}, tolerance=limit, **options)
        if closely.difference:
            return closely
        remark += f"; between them it is {max(closely.errors.values()):.1e}"
    limit = max(whole.tolerance, _JITTER_MARGIN * _jitter(source, feed, whole.errors))
    return replace(check(source, feed, model, limit, **options), remark=remark)


def check(
    source: Any,
    feed: Mapping[str, np.ndarray],
    model: Model | None = None,
    tolerance: float | None = None,
    **options: Any,
) -> Verdict:
    """Checks `model`, or else `source` compiled with `options`, against what a reference makes of `source`.

    If they differ, it bisects over ever shorter beginnings of the graph, each compiled with `options`.
    A `.pt2` file is compared only as a whole.
    """
    if is_program_file(source):
        model = model or compile(source, **options)
        limit = _tolerance_for({port.dtype for port in (*model.inputs, *model.outputs)})
        return _compare(source, model, feed, limit if tolerance is None else tolerance)
    source = load_onnx(source)
    model = model or compile(source, **options)
    limit = _tolerance_for(_stored_types(source, model)) if tolerance is None else tolerance
    whole = _compare(source, model, feed, limit)
    if whole.difference is None:
        return whole
    if tolerance is None and quantizers.has_quantizers(source):
        return _check_quantized(source, feed, model, whole, options)
    nodes = in_order(source.graph.node)
    shapes = {port.name: [size if isinstance(size, int) else None for size in port.shape] for port in model.inputs}
    options["shapes"] = options.get("shapes") or shapes

    @functools.cache
    def difference_after(count: int) -> Difference | None:
        part = _cut_after(source, nodes, count)
        if not part.graph.output:
            return None
        return _compare(part, compile(part, **options), feed, limit).difference

    if not nodes or difference_after(len(nodes)) is None:
        return whole
    at = bisect.bisect_left(range(1, len(nodes)), True, key=lambda count: difference_after(count) is not None)
    return Verdict(
        whole.reference, limit, whole.errors, difference_after(at + 1), name_of(nodes[at]), nodes[at].op_type
    )
