"""`tir.ir_builder`, for the loops of a `te.extern`. Unlike the original, it checks every access."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from tilewright.classic.errors import UnsupportedError
from tilewright.driver.ignored import unless, warn_ignored
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Buffer, Expr
from tilewright.ir.message import failure
from tilewright.ir.prove import prove
from tilewright.ir.stmt import Stmt
from tilewright.tensor import Procedure, Tensor
from tilewright.tensor.core import parse_shape
from tilewright.tensor.procedure import Writer


class _Pointer:
    """Takes one index into the flattened buffer, or one for each dimension."""

    __iter__ = None

    def __init__(self, writer: Writer, buffer: Buffer) -> None:
        self._writer, self._buffer, self.dtype = writer, buffer, buffer.dtype
        self._outside = f"an index is out of range for {buffer}"

    def _locate(self, index: Any) -> tuple[Sequence[Expr], Expr]:
        shape = self._buffer.shape
        parts = [scalar.subscript(part) for part in (index if isinstance(index, tuple | list) else [index])]
        limits = shape if len(parts) == len(shape) else [self._buffer.size]
        tests = [test for at, size in zip(parts, limits, strict=True) for test in (at >= 0, at < size)]
        position = parts if limits is shape else arith.unravel(parts[0], shape)
        return position, scalar.all_of(test for test in tests if not prove(test))

    def __getitem__(self, index: Any) -> Expr:
        position, inside = self._locate(index)
        return scalar.select(inside, scalar.load(self._buffer, position), failure(self.dtype, self._outside))

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(self._buffer, Tensor) and not isinstance(self._buffer.op, Procedure):
            raise UnsupportedError(f"writing to the input {self._buffer.name!r}", "copy it to an output first")
        position, inside = self._locate(index)
        with self._writer.when(inside):
            self._writer.store(self._buffer, position, value)
        with self._writer.otherwise():
            self._writer.fail(self._outside)


class IRBuilder:
    def __init__(self) -> None:
        self._writer = Writer()

    @contextlib.contextmanager
    def for_range(self, begin: Any, end: Any, name: str = "i", dtype: str = "int32", kind: str = "serial") -> Iterator:
        """A context that writes a loop. Loops of the kinds "vectorize" and "unroll" are left to LLVM."""
        del dtype  # An index is wide enough for any extent.
        start = scalar.subscript(begin)
        with self._writer.loop(
            name, scalar.subscript(end) - start, "parallel" if kind == "parallel" else "serial"
        ) as i:
            yield start + i

    def while_loop(self, condition: Any) -> Any:
        return self._writer.repeat_while(scalar.cast(condition, dtypes.BOOL))

    def if_scope(self, cond: Any) -> Any:
        return self._writer.when(scalar.cast(cond, dtypes.BOOL))

    def else_scope(self) -> Any:
        return self._writer.otherwise()

    def new_scope(self) -> Any:
        return self.if_scope(True)

    def let(self, var_name: str, value: Any) -> Expr:
        return self._writer.let(var_name, value)

    def likely(self, expr: Expr) -> Expr:
        return expr

    def allocate(self, dtype: str, shape: Any, name: str = "buf", scope: str = "") -> _Pointer:
        warn_ignored(
            "allocate", "a buffer belongs to the loop that makes it", scope=unless(scope, "", "local", "global")
        )
        return self.buffer_ptr(self._writer.scratch(name, parse_shape(shape, name), dtypes.parse(dtype)))

    def buffer_ptr(self, buf: Buffer) -> _Pointer:
        return _Pointer(self._writer, buf)

    def emit(self, stmt: Any) -> None:
        if not isinstance(stmt, Stmt):
            raise UnsupportedError("emitting a call inside loops", "return the call_packed from te.extern's function")
        self._writer.emit(stmt)

    def scope_attr(self, node: Any, attr_key: str, value: Any) -> NoReturn:
        raise UnsupportedError(f"the attribute {attr_key!r}", "write the stage with te.compute, and bind its loops")

    def get(self) -> Stmt:
        return self._writer.finish()
