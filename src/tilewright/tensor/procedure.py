"""Stages written as loops, for the few operators that are not formulas (sorting, scattering)."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tilewright.ir import arith, scalar
from tilewright.ir.dtypes import INDEX
from tilewright.ir.expr import Buffer, Expr, Size, Var
from tilewright.ir.message import failure
from tilewright.ir.stmt import (
    NOTHING,
    Allocate,
    If,
    Let,
    LoopKind,
    Stmt,
    Store,
    While,
    all_exprs,
    block,
    branch,
    loop,
)
from tilewright.tensor.core import Operation, Tensor, tensors_read


class Procedure(Operation):
    """A stage written as loops, whose `body` writes its outputs. Its author keeps every access in range."""

    body: Stmt = NOTHING
    reference: Callable[..., None] | None = None  # The same in NumPy: fills its outputs from a list of its inputs.

    @property
    def input_tensors(self) -> list[Tensor]:
        return [tensor for tensor in tensors_read(*all_exprs(self.body)) if tensor.op is not self]


class Scratch(Buffer):
    """Working memory of a procedure."""

    def __getitem__(self, indices: Any) -> Expr:
        return scalar.load(self, _subscripts(indices))


def _subscripts(indices: Any) -> tuple[Expr, ...]:
    return tuple(map(scalar.subscript, indices if isinstance(indices, tuple | list) else (indices,)))


class Writer:
    """Collects statements in program order; `with` blocks nest them."""

    def __init__(self) -> None:
        self._scopes: list[list[Stmt | Buffer]] = [[]]

    def emit(self, stmt: Stmt) -> None:
        self._scopes[-1].append(stmt)

    def store(self, buffer: Buffer, indices: Any, value: Any) -> None:
        self.emit(Store(buffer, _subscripts(indices), scalar.cast(value, buffer.dtype)))

    def let(self, name: str, value: Any) -> Var:
        """The value that an expression has now, whatever is stored later."""
        node = scalar.convert(value)
        var = Var(name, dtype=node.dtype, lo=node.lo)
        self.emit(Let(var, node))
        return var

    def scratch(self, name: str, shape: Sequence[Size], dtype: str) -> Scratch:
        """A buffer that lives until the current block ends. Its shape may not depend on a loop."""
        buffer = Scratch(name, shape, dtype)
        self._scopes[-1].append(buffer)
        return buffer

    def variable(self, name: str, initial: Any, dtype: str = INDEX) -> Scratch:
        """A mutable scalar, read as `variable[()]`."""
        buffer = self.scratch(name, (), dtype)
        self.store(buffer, (), initial)
        return buffer

    def fail(self, text: str, *values: Any) -> None:
        self.let("failure", failure(INDEX, text, *values))

    @contextmanager
    def _nested(self, wrap: Callable[[Stmt], Stmt]) -> Iterator[None]:
        self._scopes.append([])
        yield
        body = self.finish()
        self.emit(wrap(body))

    @contextmanager
    def loop(self, name: str, extent: Any, kind: LoopKind = "serial") -> Iterator[Var]:
        """An "independent" loop is serial on a CPU. Each of its values has elements to itself, whatever the loops
        around it do, so a GPU gives each a thread."""
        var = Var(name, scalar.subscript(extent))
        with self._nested(lambda body: loop(var, kind, body)):
            yield var

    @contextmanager
    def loops(self, shape: Sequence[Size], kind: LoopKind = "serial") -> Iterator[list[Expr]]:
        """One loop over all the indices of `shape`."""
        with self.loop("position", arith.product(shape), kind) as position:
            yield arith.unravel(position, shape)

    def when(self, condition: Expr) -> Any:
        return self._nested(lambda body: If(condition, body))

    def otherwise(self) -> Any:
        """The other side of the `when` block that has just ended."""
        first = self._scopes[-1].pop()
        assert isinstance(first, If)
        return self._nested(lambda body: branch(first.condition, first.then, body))

    def repeat_while(self, condition: Expr) -> Any:
        return self._nested(lambda body: While(condition, body))

    def finish(self) -> Stmt:
        """Closes the current block and returns it."""
        rest: list[Stmt] = []
        for item in reversed(self._scopes.pop()):
            rest = [Allocate(item, block(reversed(rest)))] if isinstance(item, Buffer) else rest
            if isinstance(item, Stmt):
                rest.append(item)
        return block(reversed(rest))


def procedure(
    name: str,
    outputs: Sequence[tuple[Sequence[Size], str]],
    write: Callable[..., None],
    reference: Callable[..., None] | None = None,
) -> tuple[Tensor, ...]:
    """Tensors of the given (shape, dtype), filled by the statements of `write(writer, *tensors)`."""
    op = Procedure(name)
    op.outputs = tuple(Tensor(op, f"{name}.{at}" if at else name, *output) for at, output in enumerate(outputs))
    writer = Writer()
    write(writer, *op.outputs)
    op.body, op.reference = writer.finish(), reference
    return op.outputs
