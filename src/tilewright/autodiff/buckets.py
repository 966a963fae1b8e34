"""A counting sort of loop points by an index that they read from data.

It turns a gather's gradient, a scatter-add, into a plain sum over each bucket in a fixed order.
"""

from collections.abc import Sequence

import numpy as np

from tilewright.ir import arith
from tilewright.ir.expr import Expr, Size, Var
from tilewright.ir.rewrite import substitute
from tilewright.tensor import Tensor, compute
from tilewright.tensor.procedure import Writer, procedure


def bucket_points(index: Expr, variables: Sequence[Var], size: Size) -> tuple[Tensor, ...]:
    """`(order, starts)`: the flattened points with `index == v` are `order[starts[v] : starts[v + 1]]`."""
    extents = [var.size for var in variables]
    count = arith.product(extents)

    def key(point: Expr) -> Expr:
        return substitute(index, dict(zip(variables, arith.unravel(point, extents), strict=True))).astype("int64")

    keys = compute([count], key, "keys")

    def write(w: Writer, order: Tensor, starts: Tensor) -> None:
        filled = w.scratch("filled", [size + 1], "int64")
        with w.loop("bucket", size + 1) as bucket:
            w.store(starts, bucket, 0)
        with w.loop("point", count) as point:
            w.store(order, point, 0)
            with w.when((keys[point] >= 0) & (keys[point] < size)):
                w.store(starts, keys[point] + 1, starts[keys[point] + 1] + 1)
        with w.loop("bucket", size) as bucket:
            w.store(filled, bucket, starts[bucket])
            w.store(starts, bucket + 1, starts[bucket + 1] + starts[bucket])
        with w.loop("point", count) as point, w.when((keys[point] >= 0) & (keys[point] < size)):
            w.store(order, filled[keys[point]], point)
            w.store(filled, keys[point], filled[keys[point]] + 1)

    def reference(inputs: Sequence[np.ndarray], order: np.ndarray, starts: np.ndarray) -> None:
        buckets = len(starts) - 1
        valid = np.where((inputs[0] >= 0) & (inputs[0] < buckets), inputs[0], buckets)
        order[:] = np.argsort(valid, kind="stable")
        starts[:] = np.searchsorted(valid[order], np.arange(buckets + 1))

    return procedure("buckets", [((count,), "int64"), ((size + 1,), "int64")], write, reference)
