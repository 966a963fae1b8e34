"""Auto-schedules a product with a block-sparse matrix, measuring with the real matrix.

tilewright classic examples/classic/sparse_product.py [SIZE] [TRIALS]
"""

import sys

import numpy as np
import tvm
import tvm.testing
from tvm import auto_scheduler, runtime, te, topi
from tvm.topi.sparse.utils import random_bsr_matrix

size = int(sys.argv[1]) if len(sys.argv) > 1 else 512
trials = int(sys.argv[2]) if len(sys.argv) > 2 else 16
HEIGHT, WIDTH, LOG = 16, 1, "sparse.json"


@auto_scheduler.register_workload
def sparse_layer(size, data_shape, indices_shape, indptr_shape):
    x = te.placeholder((size, size), name="x")
    weights = te.placeholder(data_shape), te.placeholder(indices_shape, "int32"), te.placeholder(indptr_shape, "int32")
    return [x, *weights, topi.nn.relu(topi.nn.sparse_dense(x, *weights))]


w = random_bsr_matrix(size, size, HEIGHT, WIDTH, density=0.2, dtype="float32")
parts = {"W_data": w.data, "W_indices": w.indices, "W_indptr": w.indptr}
prefix = f"sparse_dense_bsr_{size}_{size}_{HEIGHT}_{WIDTH}_{len(w.indices)}_{len(w.indptr)}_"
task = auto_scheduler.SearchTask(
    func=sparse_layer,
    args=(size, *(part.shape for part in parts.values())),
    target="llvm",
    task_inputs={prefix + name: runtime.ndarray.array(part) for name, part in parts.items()},
)
task.tune(
    auto_scheduler.TuningOptions(
        num_measure_trials=trials,
        runner=auto_scheduler.LocalRunner(min_repeat_ms=10),
        measure_callbacks=[auto_scheduler.RecordToFile(LOG)],
    )
)

function = tvm.build(*task.apply_best(LOG))
x, y = np.random.randn(size, size).astype("float32"), tvm.nd.empty((size, size))
arrays = [*map(tvm.nd.array, (x, *parts.values())), y]
print(function.time_evaluator(function.entry_name, tvm.cpu())(*arrays))
tvm.testing.assert_allclose(y.numpy(), np.maximum(x @ w.toarray().T, 0), rtol=1e-3, atol=1e-3)
