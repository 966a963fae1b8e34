"""Formulas as bytes, for another process to schedule.

Expressions are interned, and their order of creation decides the order of terms and so of stages. So they are made
again by their own constructors, in the order in which they were made here.
"""

import io
import pickle
from typing import Any

from tilewright.ir.expr import Affine, Buffer, Const, Expr, Fail, Load, Op, Reduce, Var, serial_of


def _buffer(kind: type[Buffer], *fields: Any) -> Buffer:
    buffer = kind.__new__(kind)
    Buffer.__init__(buffer, *fields)
    return buffer


def _recipe(node: Any) -> Any:
    match node:
        case Const():
            return Const.make, (node.value, node.dtype)
        case Var():
            return Var, (node.name, node.extent, node.start, node.dtype, node.lo)
        case Affine():
            return Affine.make, (node.args, node.coefficients, node.constant)
        case Op():
            return Op.make, (node.name, node.dtype, node.args)
        case Load():
            return Load.make, (node.buffer, node.args)
        case Reduce():
            return Reduce.make, (node.reducer, node.axes, node.args, node.position)
        case Fail():
            return Fail, (node.message, node.dtype, node.culprit)
        case Buffer():
            own = {"op": node.op} if hasattr(node, "op") else None
            return _buffer, (type(node), node.name, node.shape, node.dtype, node.scope, node.table), own
    return NotImplemented


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.nodes: list[Expr | Buffer] = []

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, Expr | Buffer):
            self.nodes.append(item)
        return _recipe(item)


def pack(content: Any) -> bytes | None:
    """Something that holds formulas. None if they hold Python functions, or are too deep."""
    try:
        (survey := _Pickler(io.BytesIO())).dump(content)
        _Pickler(file := io.BytesIO()).dump((sorted(survey.nodes, key=serial_of), content))
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError):
        return None
    return file.getvalue()


def unpack(data: bytes) -> Any:
    return pickle.loads(data)[1]
