"""What `tvm.te` does differently from `tilewright.te`: constant sizes have `.value`, and tags have scopes."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tilewright import te
from tilewright.classic.errors import ClassicValueError
from tilewright.classic.tir import with_classic_shapes
from tilewright.errors import FormulaError
from tilewright.ir import arith
from tilewright.ir.expr import Reduce
from tilewright.tensor import Tensor

_tags: list[str] = []


def _classic(result: Any) -> Any:
    tensors = [result] if isinstance(result, Tensor) else result
    with_classic_shapes(tensors, [source for tensor in tensors for source in tensor.op.input_tensors])
    return result


def placeholder(shape: Any, dtype: Any = None, name: str = "placeholder") -> Tensor:
    return _classic(te.placeholder(shape, dtype, name))


def compute(
    shape: Any, fcompute: Any, name: str = "compute", tag: str = "", attrs: Any = None, varargs_names: Any = None
) -> Any:
    del varargs_names  # Labels.
    if tag and _tags:
        raise ClassicValueError(f"{name!r} has the tag {tag!r}, but is inside the scope of the tag {_tags[-1]!r}")
    result = te.compute(shape, fcompute, name, tag or (_tags[-1] if _tags else ""), attrs)
    op: Any = (result if isinstance(result, Tensor) else result[0]).op
    values = (value.args[0] if arith.is_op(value, "narrow") else value for value in op.body)
    if op.reduction is not None and not all(isinstance(value, Reduce) for value in values):
        raise FormulaError(f"a reduction must be the whole of a stage; in {name!r}, do the rest in a second te.compute")
    return _classic(result)


def scan(*args: Any, **kwargs: Any) -> Any:
    return _classic(te.scan(*args, **kwargs))


def gradient(output: Tensor, inputs: Any, head: Tensor | None = None) -> list[Tensor]:
    results = te.gradient(output, inputs, head)
    with_classic_shapes(results)
    return results


@contextlib.contextmanager
def tag_scope(tag: str) -> Iterator[None]:
    """A context, or a decorator, that tags the tensors made in it."""
    if _tags:
        raise ClassicValueError(f"the scope of the tag {tag!r} is inside that of {_tags[-1]!r}; they do not nest")
    _tags.append(tag)
    try:
        yield
    finally:
        _tags.pop()
