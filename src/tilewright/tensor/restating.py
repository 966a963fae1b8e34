"""The same stages again, on other inputs."""

from collections.abc import Mapping, Sequence

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Load, Size, Var
from tilewright.ir.rewrite import free_vars, rewriter, substituter
from tilewright.tensor.core import Compute, Tensor, topological_order


def restated(
    outputs: Sequence[Tensor], replacements: Mapping[Tensor, Tensor], sizes: Mapping[Var, Size] | None = None
) -> list[Tensor]:
    """`outputs`, computed from the `replacements` of some tensors, and with `sizes` for some symbols.

    Replacements may have one more axis, in front: a batch. What depends on them then has it too.
    A stage that is written as loops stays as it is, and reads what it did.
    """
    new, sizes = dict(replacements), sizes or {}
    for op in topological_order(outputs):
        if isinstance(op, Compute) and not all(tensor in new for tensor in op.outputs):
            symbols = free_vars([*op.outputs[0].shape, *op.body])
            if any(tensor in new for tensor in op.input_tensors) or any(symbol in sizes for symbol in symbols):
                for old, tensor in zip(op.outputs, _restated_stage(op, new, sizes).outputs, strict=True):
                    new.setdefault(old, tensor)
    return [new.get(tensor, tensor) for tensor in outputs]


def _restated_stage(op: Compute, new: Mapping[Tensor, Tensor], sizes: Mapping[Var, Size]) -> Compute:
    batched = [new[tensor] for tensor in op.input_tensors if tensor in new and new[tensor].ndim > tensor.ndim]
    batch = [Var("batch", tensor.shape[0]) for tensor in batched[:1]]
    resize = substituter(sizes)
    axes = [Var(axis.name, resize(arith.index(axis.size))) for axis in op.axis]

    def redirect(node: Expr) -> Expr | None:
        if not isinstance(node, Load) or not isinstance(node.buffer, Tensor) or node.buffer not in new:
            return None
        tensor = new[node.buffer]
        return scalar.load(tensor, [*batch[: tensor.ndim - len(node.args)], *node.args])

    move, read_anew = substituter({**sizes, **dict(zip(op.axis, axes, strict=True))}), rewriter(redirect)
    return Compute(op.name, [*batch, *axes], [read_anew(move(value)) for value in op.body], op.tag)
