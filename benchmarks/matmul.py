"""A matmul written with `te` and tuned, against NumPy at the same number of threads."""

import statistics
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
from common import parser, print_header, print_row
from threadpoolctl import threadpool_info, threadpool_limits

import tilewright as tw
from tilewright import te


def matmul(m, n, depth):
    A, B, k = te.placeholder((m, depth), name="A"), te.placeholder((depth, n), name="B"), te.reduce_axis((0, depth))
    return [A, B, te.compute((m, n), lambda i, j: te.sum(A[i, k] * B[k, j], axis=k), name="C")]


def turn(function, arrays):
    time.sleep(0.2)  # For the other library's threads to stop spinning.
    return statistics.median(timeit.repeat(lambda: function(*arrays), number=1, repeat=21))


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
                pairs = [(turn(kernel, arrays), turn(np.matmul, arrays)) for _ in range(options.rounds)]
            rates = [f"{operations / statistics.median(side):.0f}" for side in zip(*pairs, strict=True)]
            print_row("×".join(map(str, shape)), threads, *rates, f"{statistics.median(b / a for a, b in pairs):.2f}×")


if __name__ == "__main__":
    main()
