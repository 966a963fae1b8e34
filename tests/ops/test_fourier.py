"""Fourier transforms against NumPy's, and their cost."""

import math

import numpy as np
import pytest
from support.kernels import assert_close
from support.models import parse

import tilewright as tw
from tilewright.analysis.work import count_operations
from tilewright.driver.options import Options
from tilewright.driver.plan import plan_for
from tilewright.errors import ExecutionError
from tilewright.target import parse_target


def as_parts(z):
    return np.stack([z.real, z.imag], -1)


def dft(length, shape, inverse=0, onesided=0, kind="float"):
    node = f"DFT<inverse={inverse}, onesided={onesided}>(x, length, axis)"
    return parse(f"({kind}[{shape}] x) => (y) {{ y = {node} }}", 20, length=np.int64(length), axis=np.int64(1))


def stft(length, shape="batch, samples, 1"):
    text = f"(float[{shape}] x) => (y) {{ y = STFT(x, step, window) }}"
    return parse(text, step=np.int64(160), window=np.hanning(length).astype("f"))


@pytest.mark.parametrize(
    ("length", "inverse"), [(400, 0), (2048, 1), (3 * 5 * 7, 1), (2 * 101, 0), (61, 0), (48000, 0)]
)
def test_complex_transforms(length, inverse, rng):
    x = rng.standard_normal((3, length, 2), np.float32)
    expected = (np.fft.ifft if inverse else np.fft.fft)(x.astype("d") @ [1, 1j])
    result = tw.compile(dft(length, f"n, {length}, 2", inverse))(x)
    assert np.abs(result - as_parts(expected)).max() < 2e-6 * np.abs(expected).max()


@pytest.mark.parametrize("length", [512, 225])
def test_real_transforms_cut_or_pad_their_input(length, rng):
    forward, back = tw.compile(dft(length, "2, n, 3, 1", 0, 1)), tw.compile(dft(length, "2, n, 3, 2", 1, 1))
    for samples in (50, length // 2 + 1, length + 9):
        x = rng.standard_normal((2, samples, 3, 2), np.float32)
        assert_close(forward(x[..., :1].copy()), as_parts(np.fft.rfft(x[..., 0].astype("d"), length, 1)))
        assert_close(back(x)[..., 0], np.fft.irfft(x @ [1, 1j], length, 1))


def test_double_precision(rng):
    x = rng.standard_normal((1, 1024, 1))
    result = tw.compile(dft(1024, "1, 1024, 1", kind="double"))(x)
    np.testing.assert_allclose(result, as_parts(np.fft.fft(x[..., 0])), atol=1e-12, rtol=0)


@pytest.mark.parametrize("target", ["llvm", pytest.param("cuda", marks=pytest.mark.gpu(emulated=True))])
def test_short_time_transform(target, rng):
    model, x = tw.compile(stft(400), target=target), rng.standard_normal((2, 1500, 1), np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 400, 1)[:, ::160]
    assert_close(model(x), as_parts(np.fft.rfft(frames * np.hanning(400))))
    with pytest.raises(ExecutionError, match="a frame that fits"):
        model(x[:, :399].copy())


@pytest.mark.parametrize("length", [400, 512, 1024, 2048, 4800])
def test_the_cost_is_n_log_n(length):
    for model in (stft(length, f"1, {length}, 1"), dft(length, f"1, {length}, 2", inverse=1)):
        plan = plan_for(model, Options(parse_target("llvm"), 1, fast_algorithms=False))
        operations = sum(task.count * count_operations(task.formula(), {}) for task in plan.tasks)
        assert length < operations < 56 * length * math.log2(length)
