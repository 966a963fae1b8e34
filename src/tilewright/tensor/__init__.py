"""Tensors, `compute`, reductions, and stages written as loops."""

from tilewright.tensor.core import Compute, Operation, Placeholder, Table, Tensor, compute, placeholder, table
from tilewright.tensor.formula import Formula
from tilewright.tensor.procedure import Procedure

__all__ = [
    "Compute",
    "Formula",
    "Operation",
    "Placeholder",
    "Procedure",
    "Table",
    "Tensor",
    "compute",
    "placeholder",
    "table",
]
