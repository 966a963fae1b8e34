"""Random operators. `graph.streams` says how their seeds are used."""

from collections.abc import Callable, Sequence

import numpy as np

from tilewright.frontends.onnx.converter import OnnxNode, converts
from tilewright.frontends.onnx.reading import dtype_of
from tilewright.frontends.onnx.views import filled
from tilewright.graph.model import Value
from tilewright.graph.streams import new_key
from tilewright.ir import dtypes, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ops import random
from tilewright.tensor import Tensor
from tilewright.tensor import functions as f


def _drawn(call: OnnxNode, distribution: Callable[..., Tensor], shape: Sequence[Size], dtype: str) -> Value:
    key = new_key(call.builder, call.name, call.attribute("seed"))
    return call.apply(lambda: distribution(key, shape, dtypes.widen(dtype)), stored=True)


def _result_type(call: OnnxNode) -> str:
    code = call.attribute("dtype")
    return call[0].dtype if code is None else dtype_of(code)


def _shape_and_type(call: OnnxNode) -> tuple[Sequence[Size], str]:
    shape = call[0].shape if call.op.endswith("Like") else [call.dimension(size) for size in call.attribute("shape")]
    dtype = _result_type(call)
    call.require(dtypes.is_float(dtypes.widen(dtype)), "it draws floats, not {}; set its dtype attribute", dtype)
    return shape, dtype


@converts("RandomNormal", "RandomNormalLike", typed=True)
def _normal(call: OnnxNode) -> Value:
    (shape, dtype), mean, scale = _shape_and_type(call), call.attribute("mean"), call.attribute("scale")
    return call.cast(call.map(lambda z: z * scale + mean, _drawn(call, random.normal, shape, dtype)), dtype)


@converts("RandomUniform", "RandomUniformLike", typed=True)
def _uniform(call: OnnxNode) -> Value:
    (shape, dtype), low, high = _shape_and_type(call), call.attribute("low"), call.attribute("high")
    call.require(low <= high, "low={} is above high={}", low, high)
    top = float(np.nextafter(*np.array([high, low], dtypes.to_numpy(dtype))))  # Rounding must not reach `high`.
    draws = _drawn(call, random.uniform, shape, dtype)
    # By halves, since the width of the range may not fit the type.
    return call.cast(call.map(lambda u: f.minimum((u * (high / 2 - low / 2) + low / 2) * 2, top), draws), dtype)


@converts("Bernoulli", typed=True)
def _bernoulli(call: OnnxNode) -> Value:
    chances = call.widened(call[0])
    hits = call.map(lambda u, p: u < p, _drawn(call, random.uniform, chances.shape, chances.dtype), chances)
    return call.cast(hits, _result_type(call))


@converts("Multinomial", typed=True)
def _multinomial(call: OnnxNode) -> Value:
    dtype, totals = _result_type(call), call.apply(random.running_weights, call.widened(call[0]))
    call.require(dtype in ("int32", "int64"), "its dtype must be int32 or int64, not {}", dtype)
    draws = _drawn(call, random.uniform, [totals.shape[0], call.dimension(call.attribute("sample_size"))], "float64")
    return call.cast(call.apply(random.categories, totals, draws), dtype)


@converts("Dropout")
def _dropout(call: OnnxNode) -> list[Value]:
    call.ignore("ratio", "seed")  # The ratio is an attribute only in opsets that have no training mode.
    x, training = call[0], call.scalar(2)
    if training is None or scalar.is_const(training, False):
        mask_type = "bool" if call.version >= 10 else x.dtype
        return [x, filled(call, x.shape, 1, mask_type)] if call.output_count > 1 else [x]
    given = call.scalar(1)
    ratio: Expr = scalar.select(training, scalar.cast(0.5 if given is None else given, x.dtype), 0)
    call.require((ratio >= 0) & (ratio < 1), "its ratio must be at least 0 and below 1")
    mask = call.map(lambda u: u >= ratio, _drawn(call, random.uniform, x.shape, x.dtype))
    return [call.map(lambda value, kept: value * kept.astype(x.dtype) * (1 / (1 - ratio)), x, mask), mask]
