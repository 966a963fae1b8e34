"""A matmul written with `te` and tuned, against NumPy at the same number of threads."""

import functools
import tempfile
from pathlib import Path

import numpy as np
from common import parser, print_header, print_row, ratios_in_turns
from threadpoolctl import threadpool_info, threadpool_limits

import tilewright as tw
from tilewright import te


def matmul(m, n, depth):
    A, B, k = te.placeholder((m, depth), name="A"), te.placeholder((depth, n), name="B"), te.reduce_axis((0, depth))
    return [A, B, te.compute((m, n), lambda i, j: te.sum(A[i, k] * B[k, j], axis=k), name="C")]


def main():
    options = parser(__doc__).parse_args()
    print(*(f"{pool['internal_api']} {pool['version']} ({pool.get('architecture')})" for pool in threadpool_info()))
    print_header("Shape", "Threads", "Ours, GFLOP/s", "NumPy", "Speed")
    for shape in ((1024, 1024, 1024), (1000, 1001, 1003)):
        tensors, operations = matmul(*shape), 2e-9 * np.prod(shape)
        arrays = [np.random.default_rng(0).standard_normal(tensor.shape, np.float32) for tensor in tensors]
        for threads in options.threads:
            with tempfile.TemporaryDirectory() as folder, threadpool_limits(threads):
                tw.tune(tensors, seconds=15, threads=threads, records=Path(folder, "records.jsonl"))
                kernel = tw.build(tensors, threads=threads, records=Path(folder, "records.jsonl"))
                both = {"ours": functools.partial(kernel, *arrays), "NumPy": functools.partial(np.matmul, *arrays)}
                seconds, ratios = ratios_in_turns(both, options.rounds, pause=0.2)
            rates = [f"{operations / seconds / ratio:.0f}" for ratio in ratios.values()]
            print_row("×".join(map(str, shape)), threads, *rates, f"{ratios['NumPy']:.2f}×")


if __name__ == "__main__":
    main()
