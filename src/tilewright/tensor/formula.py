"""A kernel's definition: its argument tensors, and everything between them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from tilewright.errors import FormulaError
from tilewright.ir.expr import Load, Size, Var
from tilewright.ir.rewrite import free_vars
from tilewright.ir.stmt import For, Let, all_exprs, walk_stmts
from tilewright.tensor.core import Compute, Placeholder, Table, Tensor, topological_order
from tilewright.tensor.procedure import Procedure


class Formula:
    """A kernel's definition. Its `arguments` are placeholders and computed tensors, in the order it takes them."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        if isinstance(arguments, list | tuple):  # A float `te.var` is the element of a placeholder.
            arguments = [item.buffer if isinstance(item, Load) and not item.args else item for item in arguments]
        if not isinstance(arguments, list | tuple) or not all(isinstance(item, Tensor) for item in arguments):
            raise FormulaError("a kernel is described by the list of its input and output tensors, such as [A, B, C]")
        self.arguments: tuple[Tensor, ...] = tuple(arguments)
        if len(set(self.arguments)) < len(self.arguments):
            raise FormulaError("a tensor appears twice in the kernel's argument list")
        for tensor in self.arguments:
            if isinstance(tensor.op, Table):
                raise FormulaError(f"{tensor.name!r} is a constant table, so it cannot be an argument")
        self.inputs = tuple(tensor for tensor in self.arguments if isinstance(tensor.op, Placeholder))
        self.outputs = tuple(tensor for tensor in self.arguments if not isinstance(tensor.op, Placeholder))
        if not self.outputs:
            raise FormulaError("the kernel's argument list has no output; add the tensor made by te.compute")
        self.ops = topological_order(self.outputs)
        for op in self.ops:
            if isinstance(op, Placeholder) and op.outputs[0] not in self.inputs:
                raise FormulaError(f"the placeholder {op.name!r} is read, but is not in the kernel's argument list")

    @classmethod
    def of_outputs(cls, outputs: Sequence[Tensor]) -> "Formula":
        """The formula of `outputs`, with the placeholders that they depend on as its first arguments."""
        return cls([*(op.outputs[0] for op in topological_order(outputs) if isinstance(op, Placeholder)), *outputs])

    @cached_property
    def symbols(self) -> list[Var]:
        """The sizes known only at run time, in a canonical order."""
        sizes: list[Size] = [size for tensor in self.arguments for size in tensor.shape]
        local: set[Var] = set()
        for op in self.ops:
            sizes += op.outputs[0].shape
            if isinstance(op, Compute):
                sizes += op.body
            elif isinstance(op, Procedure):
                sizes += all_exprs(op.body)
                local.update(stmt.var for stmt in walk_stmts(op.body) if isinstance(stmt, Let | For))
        return [var for var in free_vars(sizes) if var.extent is None and var not in local]
