"""Short-time Fourier transforms at audio's lengths: Tilewright, its product with one dense matrix, and ONNX Runtime."""

import argparse
import time

import numpy as np
import onnxruntime
from common import print_header, print_row
from onnx import numpy_helper, parser

import tilewright as tw


def make_model(length, body, **weights):
    text = f"model (float[1, samples, 1] x) => (float[1, frames, {length // 2 + 1}, 2] y) {{ {body} }}"
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items())
    return model


def fast_model(length):
    return make_model(length, "y = STFT(x, step, window)", step=length // 4, window=np.hanning(length).astype("f"))


def dense_model(length):
    matrix = np.fft.rfft(np.diag(np.hanning(length))).astype("F").view("f").T[:, None]
    body = f"""row = Transpose<perm=[0, 2, 1]>(x) bins = Conv<strides=[{length // 4}]>(row, matrix)
        frames = Transpose<perm=[0, 2, 1]>(bins) y = Reshape(frames, shape)"""
    return make_model(length, body, matrix=matrix, shape=[1, -1, length // 2 + 1, 2])


def race(runners, rounds):
    """The lower quartile of each runner's milliseconds, taking turns."""
    times = np.empty((rounds, len(runners)))
    for turn, at in np.ndindex(times.shape):
        start = time.perf_counter()
        runners[at]()
        times[turn, at] = time.perf_counter() - start
    return np.quantile(times, 0.25, axis=0) * 1e3


def measure(length, counts, rounds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(fast_model(length).SerializeToString(), options)
    start = time.process_time()
    fast = tw.compile(fast_model(length), threads=1, records=False)
    seconds = time.process_time() - start
    dense = tw.compile(dense_model(length), threads=1, records=False, fast_algorithms=False)
    for frames in counts:
        x = np.random.default_rng(0).standard_normal((1, length + (frames - 1) * (length // 4), 1), np.float32)
        np.testing.assert_allclose(fast(x), dense(x), atol=1e-3)
        runners = [lambda x=x: fast(x), lambda x=x: dense(x), lambda x=x: session.run(None, {"x": x})]
        print_row(length, frames, f"{seconds:.1f}", *(f"{ms:.3f}" for ms in race(runners, rounds)))


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--lengths", type=int, nargs="+", default=[400, 512, 1024, 2048])
    arguments.add_argument("--frames", type=int, nargs="+", default=[1, 300])
    arguments.add_argument("--rounds", type=int, default=20)
    options = arguments.parse_args()
    print_header("Length", "Frames", "Seconds to compile", "Tilewright, ms", "Dense matrix, ms", "ONNX Runtime, ms")
    for length in options.lengths:
        measure(length, options.frames, options.rounds)


if __name__ == "__main__":
    main()
