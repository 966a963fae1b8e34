"""The onnx package's own test of each operator: a right answer or a refusal by name, never anything else."""

import functools
import warnings

import numpy as np
import onnx
import pytest

import tilewright as tw
from tilewright.errors import ModelError
from tilewright.frontends.onnx.converter import CONVERTERS
from tilewright.ir.dtypes import STORABLE

_SHARDS = 24
# Its answer counts the overhang of ceil_mode as padding. PyTorch and ONNX Runtime do not, and models rely on them.
_DISPUTED = ("test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",)


@functools.cache
def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        found = collect_testcases()
    found = [case for case in found if case.name not in _DISPUTED]
    return [case for case in found if all(is_plain(item) for side in case.data_sets[0] for item in side)]


def is_plain(item):
    return isinstance(item, np.ndarray | np.generic) and item.dtype.name in STORABLE


def with_constant_integers(model, feed):
    """Real models give axes as constants, where these cases feed them at run time."""
    frozen = onnx.ModelProto.FromString(model.SerializeToString())
    fixed = {name: value for name, value in feed.items() if value.dtype.kind == "i" and value.size <= 8}
    frozen.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in fixed.items())
    return frozen, {name: value for name, value in feed.items() if name not in fixed}


def outcome(case):
    inputs, expected = case.data_sets[0]
    feed = {info.name: np.asarray(value) for info, value in zip(case.model.graph.input, inputs, strict=True)}
    for model, arrays in ((case.model, feed), with_constant_integers(case.model, feed)):
        try:
            results = tw.compile(model, records=False).run(arrays)
        except tw.TilewrightError as error:
            refusal = str(error)
            if isinstance(error, ModelError) or "not supported" in refusal:
                continue
            raise
        for result, wanted in zip(results, expected, strict=True):
            assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
            np.testing.assert_allclose(result, wanted, rtol=case.rtol, atol=max(case.atol, 1e-6))
        return None
    return refusal


@pytest.mark.parametrize("shard", range(_SHARDS))
def test_cases(shard, request):
    stride = _SHARDS * (1 if request.config.getoption("long") else 3)
    faults, passed = [], 0
    for case in cases()[shard::stride]:
        try:
            refusal = outcome(case)
        except Exception as error:
            faults.append(f"{case.name}: {type(error).__name__}: {' '.join(str(error).split())[:200]}")
            continue
        passed += refusal is None
        assert refusal is None or "node" in refusal or "opset" in refusal or "input" in refusal, case.name
    assert not faults
    assert passed


def test_every_converter_is_an_onnx_operator():
    assert all(onnx.defs.has(op) for op in CONVERTERS)
