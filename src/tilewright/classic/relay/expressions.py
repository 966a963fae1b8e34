"""Relay's expressions: a graph of calls, which `lowering` writes as ONNX."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from tilewright.classic import arrays
from tilewright.classic.errors import ClassicValueError
from tilewright.classic.relay.inference import call_type
from tilewright.classic.relay.types import FuncType, TensorType, TupleType


def _binary(op: str, reflected: bool = False) -> Callable[..., Any]:
    roles = ("rhs", "lhs") if reflected else ("lhs", "rhs")
    return lambda *operands: Call(op, dict(sorted(zip(roles, map(as_expr, operands), strict=True))), {})


class Op(str):
    """An operator, which is just its name."""

    @property
    def name(self) -> str:
        return str(self)


class Expr:
    """`operands` are the expressions that it is made of."""

    operands: Sequence[Expr] = ()
    inferred: Any = None

    @property
    def checked_type(self) -> Any:
        for expr in post_order(self, lambda expr: expr.inferred or isinstance(expr, Var)):
            expr.inferred = expr._infer()
        if self.inferred is None:
            raise ClassicValueError(f"the type of {self} cannot be inferred; give the variable a shape")
        return self.inferred

    def _infer(self) -> Any:
        return TupleType([operand.checked_type for operand in self.operands])

    def astype(self, dtype: str) -> Expr:
        return Call("cast", {"data": self}, {"dtype": dtype})

    def __neg__(self) -> Expr:
        return Call("negative", {"data": self}, {})

    def same_as(self, other: object) -> bool:
        return self is other

    def __getitem__(self, index: int) -> Expr:
        return TupleGetItem(self, index)

    __iter__: Any = None
    __add__, __sub__, __mul__, __truediv__ = map(_binary, ("add", "subtract", "multiply", "divide"))
    __radd__, __rsub__, __rmul__, __rtruediv__ = (_binary(n, True) for n in ("add", "subtract", "multiply", "divide"))
    __lt__, __le__, __gt__, __ge__ = map(_binary, ("less", "less_equal", "greater", "greater_equal"))

    def _line(self, operands: Sequence[str]) -> str:
        return f"({', '.join(operands)})"

    def astext(self, show_meta_data: bool = False) -> str:
        del show_meta_data  # There is none.
        names, lines = dict[Expr, str](), list[str]()
        for expr in post_order(self):
            text = expr._line([names[operand] for operand in expr.operands])
            names[expr] = f"%{len(lines)}" if expr.operands and expr is not self else text
            lines += [f"{names[expr]} = {text};"] * (names[expr] != text)
        return "\n".join([*lines, names[self]])

    __repr__ = astext


class Var(Expr):
    """One with no type takes that of the weight in whose place it is first used."""

    def __init__(self, name_hint: str, type_annotation: Any = None) -> None:
        self.name_hint, self.type_annotation, self.inferred = name_hint, type_annotation, type_annotation

    def _line(self, operands: Sequence[str]) -> str:
        return f"%{self.name_hint}"


class Constant(Expr):
    def __init__(self, data: Any) -> None:
        self.data = arrays.array(data)
        self.inferred = TensorType(self.data.shape, self.data.dtype)

    def _line(self, operands: Sequence[str]) -> str:
        return f"constant({self.inferred})" if self.data.shape else str(self.data)


class Tuple(Expr):
    def __init__(self, fields: Sequence[Any]) -> None:
        self.operands = list(map(as_expr, fields))

    fields = property(lambda self: self.operands)

    def __getitem__(self, index: int) -> Expr:
        return self.operands[index]

    def __iter__(self) -> Iterator[Expr]:
        return iter(self.operands)

    def __len__(self) -> int:
        return len(self.operands)


class TupleGetItem(Expr):
    def __init__(self, tuple_value: Any, index: int) -> None:
        self.operands, self.index = [as_expr(tuple_value)], index

    tuple_value = property(lambda self: self.operands[0])

    def _infer(self) -> Any:
        whole = self.tuple_value.checked_type
        if not isinstance(whole, TupleType) or self.index not in range(len(whole.fields)):
            raise ClassicValueError(f"a value of the type {whole} has no field {self.index}")
        return whole.fields[self.index]

    def _line(self, operands: Sequence[str]) -> str:
        return f"{operands[0]}.{self.index}"


class Call(Expr):
    """`roles` are the names of the parameters that its operands are for."""

    def __init__(self, op: str, operands: Mapping[str, Expr], attributes: Mapping[str, Any]) -> None:
        self.op, self.roles, self.operands = Op(op), list(operands), list(operands.values())
        self.attrs = SimpleNamespace(**attributes)

    args = property(lambda self: self.operands)
    _infer = call_type

    def _line(self, operands: Sequence[str]) -> str:
        given = (f"{name}={value!r}" for name, value in vars(self.attrs).items() if value not in (None, ""))
        return f"{self.op}({', '.join([*operands, *given])})"


class TupleWrapper:
    """What an operator with several results gives."""

    def __init__(self, tuple_value: Expr, size: int) -> None:
        self.tuple_value, self.size = tuple_value, size

    def astuple(self) -> Expr:
        return self.tuple_value

    def astext(self) -> str:
        return self.tuple_value.astext()

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> Expr:
        return TupleGetItem(self.tuple_value, range(self.size)[index])


class Function(Expr):
    """Calling one writes its body out in place."""

    def __init__(self, params: Sequence[Var], body: Any, ret_type: Any = None) -> None:
        self.params, self.body, self._declared = list(params), as_expr(body), ret_type

    @property
    def ret_type(self) -> Any:
        return self._declared or self.body.checked_type

    @property
    def checked_type(self) -> FuncType:
        result = self.body.checked_type
        if self._declared not in (None, result):
            raise ClassicValueError(f"the function is declared to give {self._declared}, but gives {result}")
        return FuncType([param.checked_type for param in self.params], result)

    def __call__(self, *args: Any) -> Expr:
        if len(args) != len(self.params):
            raise ClassicValueError(f"the function takes {len(self.params)} arguments, but got {len(args)}")
        return bind(self.body, dict(zip(self.params, args, strict=True)))

    def astext(self, show_meta_data: bool = False) -> str:
        params = ", ".join(f"%{p.name_hint}" + f": {p.inferred}" * bool(p.inferred) for p in self.params)
        return "\n  ".join([f"fn ({params}) {{", *self.body.astext(show_meta_data).splitlines()]) + "\n}"

    __repr__ = astext


def var(name_hint: str, type_annotation: Any = None, shape: Any = None, dtype: str = "float32") -> Var:
    if isinstance(type_annotation, str):
        shape, dtype, type_annotation = (), type_annotation, None
    if type_annotation is not None and shape is not None:
        raise ClassicValueError(f"{name_hint!r} takes either a type or a shape")
    return Var(name_hint, type_annotation if shape is None else TensorType(shape, dtype))


def const(value: Any, dtype: str | None = None) -> Constant:
    """With no `dtype`, 64-bit numbers become 32-bit ones, unless they are in an NDArray."""
    array = np.asarray(value)
    if array.dtype == object:
        raise ClassicValueError(f"a constant is made of numbers, not of {value!r}")
    narrowed = {} if isinstance(value, arrays.NDArray) else {"int64": "int32", "float64": "float32"}
    return Constant(array.astype(arrays.numpy_dtype(dtype or narrowed.get(array.dtype.name, array.dtype.name))))


def as_expr(value: Any) -> Expr:
    if isinstance(value, list | tuple) and any(isinstance(item, Expr) for item in value):
        return Tuple(value)
    return value if isinstance(value, Expr) else value.astuple() if isinstance(value, TupleWrapper) else const(value)


def post_order(root: Expr, is_done: Callable[[Expr], Any] = lambda expr: False) -> list[Expr]:
    """Every expression after its operands."""
    order: dict[Expr, None] = {}
    stack = [(root, False)]
    while stack:
        expr, ready = stack.pop()
        if ready:
            order[expr] = None
        elif expr not in order and not is_done(expr):
            stack += [(expr, True), *((operand, False) for operand in reversed(expr.operands))]
    return list(order)


def post_order_visit(expr: Expr, fvisit: Callable[[Expr], Any]) -> None:
    for part in [*post_order(expr.body), expr] if isinstance(expr, Function) else post_order(expr):
        fvisit(part)


def free_vars(expr: Any) -> list[Var]:
    if isinstance(expr, Function):
        return [each for each in free_vars(expr.body) if each not in expr.params]
    return [part for part in post_order(as_expr(expr)) if isinstance(part, Var)]


def bind(expr: Expr, binds: Mapping[Var, Any]) -> Any:
    """A copy with other expressions in the place of some variables."""
    if isinstance(expr, Function):
        return Function([param for param in expr.params if param not in binds], bind(expr.body, binds))
    copies: dict[Expr, Expr] = {old: as_expr(new) for old, new in binds.items()}
    for part in post_order(expr):
        if part.operands:
            twin = copies[part] = copy.copy(part)
            twin.operands, twin.inferred = [copies.get(operand, operand) for operand in part.operands], None
    return copies.get(expr, expr)
