"""The requirement that every formula has without stating it: no size is negative."""

from collections.abc import Sequence

from tilewright.ir.expr import Expr
from tilewright.ops.requirements import require
from tilewright.tensor import Tensor
from tilewright.tensor.core import topological_order


def require_no_negative_size(results: Sequence[Tensor], inputs: Sequence[Tensor]) -> None:
    """Covers each stage from `inputs` to `results`, as `compute` does for numbers."""
    given = {tensor.op for tensor in inputs}
    inherited = {size for tensor in inputs for size in tensor.shape if isinstance(size, Expr)}
    for op in topological_order(results, lambda op: [] if op in given else op.input_tensors):
        for tensor in op.outputs:
            for size in tensor.shape:
                if isinstance(size, Expr) and size.lo < 0 and size not in inherited:
                    require(size >= 0, "a dimension of {} would be negative: {}", repr(tensor.name), size)
