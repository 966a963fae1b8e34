"""Running kernels on mixed-sign data, with poisoned outputs and guard bands."""

import numpy as np

import tilewright as tw
from tilewright.ir import dtypes
from tilewright.target import parse_target, runs_here

TARGETS = [name for name in ("llvm", "llvm -mcpu=x86-64-v3", "llvm -mcpu=x86-64") if runs_here(parse_target(name))]
_BAND = 64


def random_array(rng, shape, dtype="float32"):
    if np.dtype(dtype).kind == "f":
        return np.asarray(rng.standard_normal(shape), dtype)
    return np.asarray(
        rng.integers(0 if np.dtype(dtype).kind in "ub" else -9, 2 if dtype == "bool" else 10, shape), dtype
    )


def call(kernel, inputs, *outputs):
    """`outputs` are (shape, dtype). Fails if the kernel writes next to one."""
    raws = [
        np.full(int(np.prod(shape)) * np.dtype(dtype).itemsize + 2 * _BAND, 0xFF, np.uint8) for shape, dtype in outputs
    ]
    arrays = [raw[_BAND:-_BAND].view(dtype).reshape(shape) for raw, (shape, dtype) in zip(raws, outputs, strict=True)]
    kernel(*inputs, *arrays)
    for raw in raws:
        assert (raw[:_BAND] == 0xFF).all()
        assert (raw[-_BAND:] == 0xFF).all()
    return arrays


def run(tensors, inputs, schedule=None, **options):
    """Builds a formula of static shapes whose outputs come last, and gives their values."""
    outputs = [(tensor.shape, tensor.dtype) for tensor in tensors[len(inputs) :]]
    results = call(tw.build(tensors, schedule, **options), inputs, *outputs)
    return results[0] if len(results) == 1 else results


def assert_close(actual, expected, tolerance=1e-5):
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    if actual.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected)
        return
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1e-3)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * scale)


def edge_values(dtype):
    if dtypes.is_float(dtype):
        return np.array([np.nan, np.inf, -np.inf, 0.0, 1.5, -2.5, 0.5, 3e9, -3e9, 1e30, 255.9, -1], dtype)
    if dtype == "bool":
        return np.array([True, False])
    info = np.iinfo(dtype)
    return np.array([info.min, info.max, 0, 1, 2, 7, 65, *([-1, -2, -7] if info.min else [])], dtype)
