"""What `tvm.te` does differently from `tilewright.te`: constant sizes have `.value`, and tags have scopes."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tilewright import te
from tilewright.classic.tir import with_classic_shapes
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
    return _classic(te.compute(shape, fcompute, name, tag or (_tags[-1] if _tags else ""), attrs))


def scan(*args: Any, **kwargs: Any) -> Any:
    return _classic(te.scan(*args, **kwargs))


def gradient(output: Tensor, inputs: Any, head: Tensor | None = None) -> list[Tensor]:
    results = te.gradient(output, inputs, head)
    with_classic_shapes(results)
    return results


@contextlib.contextmanager
def tag_scope(tag: str) -> Iterator[None]:
    """A context, or a decorator, that tags the tensors made in it."""
    _tags.append(tag)
    try:
        yield
    finally:
        _tags.pop()
