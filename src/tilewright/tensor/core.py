"""Tensors, and the operations that define them."""

from __future__ import annotations

import functools
import inspect
import itertools
import numbers
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NoReturn, cast

import numpy as np

from tilewright.errors import FormulaError
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Buffer, Expr, Reduce, Size, Var
from tilewright.ir.rewrite import buffers_read, free_vars, walk


def _operators(name: str) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    return (lambda self, other: _broadcast(name, self, other)), (lambda self, other: _broadcast(name, other, self))


class Tensor(Buffer):
    """An array defined by `op`. Index it to get the expression for one element; `+ - * /` give a new tensor."""

    __iter__ = None  # Or Python would iterate for ever through __getitem__.
    __array_ufunc__ = None  # Makes NumPy scalars defer to the reflected operators.

    def __init__(
        self, op: Operation, name: str, shape: Sequence[Size], dtype: str, table: np.ndarray | None = None
    ) -> None:
        super().__init__(name, shape, dtype, table=table)
        self.op = op

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def value_index(self) -> int:
        return self.op.outputs.index(self)

    def __getitem__(self, indices: Any) -> Expr:
        indices = indices if isinstance(indices, tuple | list) else (indices,)
        if 0 < len(indices) < self.ndim:
            return cast(Expr, _PartlyIndexed(self, tuple(indices)))
        if len(indices) != self.ndim:
            raise _miscounted(self, indices)
        return scalar.load(self, [scalar.subscript(position) for position in indices])

    def __call__(self, *indices: Any) -> Expr:
        return self[indices]

    def as_scalar(self) -> Expr:
        return self[()]

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = _operators("div")

    def __neg__(self) -> Tensor:
        return _map("neg", operator.neg, self)

    def astype(self, dtype: Any) -> Tensor:
        return _map("cast", lambda value: value.astype(dtype), self)

    def same_as(self, other: object) -> bool:
        return self is other


def _miscounted(tensor: Tensor, indices: Sequence[Any]) -> FormulaError:
    return FormulaError(f"{tensor} needs {tensor.ndim} indices, but got {len(indices)}")


class _PartlyIndexed:
    """`T[i]` on its way to `T[i][j]`. Any other use is a mistake."""

    __iter__ = None

    def __init__(self, tensor: Tensor, indices: tuple[Any, ...]) -> None:
        self._tensor, self._indices = tensor, indices

    def __getitem__(self, more: Any) -> Expr:
        return self._tensor[(*self._indices, *(more if isinstance(more, tuple | list) else (more,)))]

    def as_scalar(self, *_: Any) -> NoReturn:
        raise _miscounted(self._tensor, self._indices)

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = as_scalar
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __neg__ = astype = as_scalar


def _broadcast(name: str, left: Any, right: Any) -> Any:
    if any(isinstance(side, Expr) for side in (left, right)) and not any(getattr(x, "ndim", 0) for x in (left, right)):
        return scalar.binary(name, left, right)  # A tensor of no dimensions, inside a formula.
    return _map(name, functools.partial(scalar.binary, name), left, right)


def _map(name: str, function: Callable[..., Expr], *operands: Any) -> Tensor:
    """Broadcasts as NumPy does, except that a symbolic size never stretches."""
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    shape: list[Size] = []
    for sizes in itertools.zip_longest(*(reversed(tensor.shape) for tensor in tensors)):
        present = [size for size in sizes if size is not None]
        shape.insert(0, next((size for size in present if not arith.same(size, 1)), present[0]))
        if not all(arith.same(size, 1) or arith.same(size, shape[0]) for size in present):
            raise FormulaError(f"{' and '.join(map(str, tensors))} cannot be broadcast together")

    def read(operand: Any, indices: Sequence[Expr]) -> Any:
        if not isinstance(operand, Tensor):
            return operand
        own = zip(operand.shape, indices[len(shape) - operand.ndim :], strict=True)
        return operand[[0 if arith.same(size, 1) else at for size, at in own]]

    result = compute(shape, lambda *i: function(*(read(operand, i) for operand in operands)), name, "broadcast")
    result.shape = tuple(shape)  # The operands' own sizes, which may be of a subclass of int.
    return result


class Operation:
    """What defines one or more tensors. They are `constant` if their values are known at compile time."""

    tag = ""
    attrs: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, name: str, constant: bool = False) -> None:
        self.name = name
        self.constant = constant
        self.outputs: tuple[Tensor, ...] = ()

    def __repr__(self) -> str:
        return f"{type(self).__name__.lower()}({', '.join(map(repr, self.outputs))})"

    @property
    def input_tensors(self) -> list[Tensor]:
        return []

    @property
    def num_outputs(self) -> int:
        return len(self.outputs)

    def output(self, position: int) -> Tensor:
        return self.outputs[position]

    def same_as(self, other: object) -> bool:
        return self is other


class Placeholder(Operation):
    """An input."""


class Table(Operation):
    """A small constant that becomes part of the code."""


EACH_RUN = "each_run"  # The tag of a stage that is not computed in advance, since that would take too much memory.


class Compute(Operation):
    """A stage whose `body` gives the element of each output at `axis`. It holds at most one reduction."""

    def __init__(self, name: str, axis: Sequence[Var], body: Sequence[Expr], tag: str = "") -> None:
        super().__init__(name)
        self.axis = tuple(axis)
        self.body = tuple(body)
        self.tag = tag
        self.reduction = next((node for node in walk(*body) if isinstance(node, Reduce)), None)
        shape = [var.size for var in axis]
        stored = [tensor for tensor in self.input_tensors if tensor.table is None]
        if stored and all(tensor.op.constant for tensor in stored) and tag != EACH_RUN:
            self.constant = all(var.extent is not None for var in free_vars([*body, *shape]))
        self.outputs = tuple(
            Tensor(self, name if len(body) == 1 else f"{name}.{position}", shape, value.dtype)
            for position, value in enumerate(body)
        )

    @property
    def reduce_axis(self) -> tuple[Var, ...]:
        return () if self.reduction is None else self.reduction.axes

    @property
    def input_tensors(self) -> list[Tensor]:
        return tensors_read(*self.body)


def tensors_read(*exprs: Expr) -> list[Tensor]:
    return [buffer for buffer in buffers_read(*exprs) if isinstance(buffer, Tensor)]


def topological_order(
    outputs: Iterable[Tensor], inputs_of: Callable[[Operation], list[Tensor]] | None = None
) -> list[Operation]:
    """Every operation that `outputs` depend on, producers first."""
    order: dict[Operation, None] = {}
    stack = [(tensor.op, False) for tensor in reversed(list(outputs))]
    while stack:
        op, ready = stack.pop()
        if ready:
            order[op] = None
        elif op not in order:
            inputs = inputs_of(op) if inputs_of else op.input_tensors
            stack += [(op, True), *((tensor.op, False) for tensor in reversed(inputs))]
    return list(order)


def size_var(name: str = "size", dtype: str = "int32") -> Var:
    """A size that is known only when the code runs. It is 64 bits wide whatever `dtype` says."""
    if not dtypes.is_integer(dtypes.parse(dtype)):
        raise FormulaError(f"the size {name!r} must be an integer, not a {dtype}")
    return Var(name)


def var(name: str = "tindex", dtype: str = "int32") -> Any:
    """A `size_var` if `dtype` is an integer, and otherwise a scalar input to list among the kernel's arguments."""
    return size_var(name) if dtypes.is_integer(dtypes.parse(dtype)) else placeholder((), dtype, name)[()]


def parse_shape(shape: Any, owner: str) -> tuple[Size, ...]:
    sizes: list[Size] = []
    for size in shape if isinstance(shape, Sequence | np.ndarray) else (shape,):
        if isinstance(size, Expr) and dtypes.is_integer(size.dtype) and not size.reads:
            size = arith.as_size(scalar.subscript(size))
        if isinstance(size, numbers.Real) and 0 <= float(size) < 2**62:
            sizes.append(int(size))  # type: ignore[call-overload]
        elif isinstance(size, Expr) and size.dtype == dtypes.INDEX and not size.reads:
            sizes.append(size)
        else:
            raise FormulaError(f"{owner!r} has the size {size!r}; sizes are whole numbers from 0, or made of te.var")
    return tuple(sizes)


def _input(op: Placeholder, shape: Any, dtype: Any) -> Tensor:
    op.outputs = (Tensor(op, op.name, parse_shape(shape, op.name), dtypes.parse(dtype)),)
    return op.outputs[0]


def placeholder(shape: Any, dtype: Any = None, name: str = "placeholder") -> Tensor:
    """An input tensor, float32 unless `dtype` says otherwise."""
    return _input(Placeholder(name), shape, "float32" if dtype is None else dtype)


def weight(shape: Any, dtype: Any = "float32", name: str = "weight") -> Tensor:
    """An input whose values a model has at compile time. Stages that read only weights are prepared then."""
    return _input(Placeholder(name, constant=True), shape, dtype)


def table(values: Any, dtype: Any = None, name: str = "table") -> Tensor:
    """A constant tensor whose entries fold into unrolled code. A zero entry cancels whatever it multiplies."""
    array = np.array(values)
    if dtype is None:
        dtype = (
            array.dtype
            if isinstance(values, np.ndarray)
            else {"f": "float32", "i": "int32"}.get(array.dtype.kind, array.dtype)
        )
    array = array.astype(dtypes.parse(dtype))
    op = Table(name)
    op.outputs = (Tensor(op, name, array.shape, array.dtype.name, array),)
    return op.outputs[0]


def _axis_names(fcompute: Callable[..., Any], rank: int, owner: str) -> list[str]:
    parameters = inspect.signature(fcompute).parameters.values()
    named = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    required = sum(p.default is p.empty for p in named)
    if required > rank or (len(named) < rank and not any(p.kind is p.VAR_POSITIONAL for p in parameters)):
        raise FormulaError(f"{owner!r} has {rank} dimensions, but its function takes {len(named)} indices")
    return [named[at].name if at < len(named) else f"i{at}" for at in range(rank)]


def compute_many(shape: Any, fcompute: Callable[..., Any], name: str = "compute", tag: str = "") -> tuple[Tensor, ...]:
    """The tensors of a `compute`, always as a tuple."""
    sizes = parse_shape(shape, name)
    axis = [Var(label, size) for label, size in zip(_axis_names(fcompute, len(sizes), name), sizes, strict=True)]
    result = fcompute(*axis)
    body = [scalar.convert(value) for value in (result if isinstance(result, tuple | list) else (result,))]
    body = [scalar.cast(value, "int32") if value.dtype == dtypes.INDEX else value for value in body]
    _check_body(name, axis, body)
    return Compute(name, axis, body, tag).outputs


def compute(shape: Any, fcompute: Callable[..., Any], name: str = "compute", tag: str = "", attrs: Any = None) -> Any:
    """The tensor whose element at `i, j, ...` is `fcompute(i, j, ...)`; several if that gives a tuple.

    The body may hold one reduction, and do more with its result. `tag` and `attrs` are only labels, but for
    `attrs={"one_sample": True}`, which lets a fast algorithm combine the rows of a product.
    """
    outputs = compute_many(shape, fcompute, name, tag)
    if attrs:
        outputs[0].op.attrs = attrs
    return outputs[0] if len(outputs) == 1 else outputs


def _check_body(name: str, axis: list[Var], body: list[Expr]) -> None:
    if not body:
        raise FormulaError(f"the function of {name!r} returned nothing")
    reductions = [node for node in walk(*body) if isinstance(node, Reduce)]
    if len({(node.reducer, *(part.serial for part in (*node.axes, *node.args))) for node in reductions}) > 1:
        raise FormulaError(f"{name!r} holds more than one reduction; give each its own te.compute")
    own = set(axis)
    for variable in own.intersection(reductions[0].axes if reductions else ()):
        raise FormulaError(f"{name!r} reduces over its own axis {variable.name!r}; make one with te.reduce_axis")
    for variable in free_vars(body):
        if variable.extent is not None and variable not in own:
            raise FormulaError(
                f"{name!r} uses the axis {variable.name!r} without reducing over it; "
                f"pass it as axis= to te.sum, te.max or te.min"
            )
