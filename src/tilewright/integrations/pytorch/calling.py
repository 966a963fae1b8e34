"""Calls a compiled ATen graph on PyTorch's tensors, by their addresses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from tilewright.frontends.aten import AtenSignature
from tilewright.frontends.aten.tensors import DTYPES, array_of, inverse
from tilewright.frontends.pytorch.tensors import tensor_of
from tilewright.runtime.arrays import check_arrays, numpy_dtype
from tilewright.runtime.model import Model, executable_of


class _Form(NamedTuple):
    """As much of an array as `check_arrays` looks at."""

    shape: Sequence[int]
    ndim: int
    dtype: np.dtype


def _unless_plain(order: tuple[int, ...]) -> tuple[int, ...] | None:
    return None if list(order) == sorted(order) else order


def _exact_strides(example: Any) -> tuple[int, ...] | None:
    """The traced strides, if the order of the axes does not settle them: that of an axis of one element is free."""
    if not isinstance(example, torch.Tensor) or not all(
        isinstance(n, int) for n in (*example.shape, *example.stride())
    ):
        return None
    is_dense = torch._prims_common.is_non_overlapping_and_dense_or_false(example)
    return example.stride() if 1 in example.shape and is_dense else None


class Caller:
    """A function from the graph's arguments to its results. Only a tensor with gaps or unforeseen strides is copied."""

    def __init__(self, model: Model, signature: AtenSignature, examples: Sequence[Any]) -> None:
        self._executable = executable_of(model)
        self._weights = self._executable.weights.ctypes.data
        self._feeds = [(feed, feed.position, _unless_plain(feed.order)) for feed in signature.feeds]
        self._returned = [
            (result, _unless_plain(inverse(result.order)), _exact_strides(example))
            for result, example in zip(signature.returned, examples, strict=True)
        ]
        self._checked: Any = None

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        tensors = []
        for feed, position, order in self._feeds:
            tensor = None if position is None else arguments[position]
            if not isinstance(tensor, torch.Tensor) or tensor.is_neg():
                tensor = feed.take(arguments)
            elif tensor._is_zerotensor():  # Autograd's stand-in for zeros, which has no memory.
                tensor = torch.zeros([tensor.shape[dim] for dim in feed.order], dtype=tensor.dtype)
            else:
                tensor = (tensor.permute(order) if order else tensor).contiguous()
            tensors.append(tensor)
        outputs = self._run(tensors)
        results = []
        for result, order, strides in self._returned:
            if result.position is None:
                results.append(result.constant)
            elif result.is_number:
                results.append(outputs[result.position].item())
            else:
                # Transposed as an array, since autograd would take a transposed tensor for a view.
                tensor = tensor_of(outputs[result.position].transpose(order) if order else outputs[result.position])
                results.append(tensor.as_strided_(tensor.shape, strides) if strides else tensor)
        return results

    def _run(self, tensors: Sequence[torch.Tensor]) -> list[np.ndarray]:
        executable, program = self._executable, self._executable.program
        if not executable.in_main_memory:
            return executable.run(list(map(array_of, tensors)))
        shapes = [tensor.shape for tensor in tensors]
        # Dynamo guards the graph's inputs, but nothing holds an operator of PyTorch's to what was traced.
        if (forms := (shapes, [tensor.dtype for tensor in tensors])) != self._checked:
            arrays: list[Any] = [
                _Form(tensor.shape, tensor.ndim, numpy_dtype(DTYPES[tensor.dtype])) for tensor in tensors
            ]
            check_arrays(program.inputs, arrays)
            self._checked = forms
        addresses = [self._weights, *[tensor.data_ptr() for tensor in tensors]]
        return executable.adopted(executable.call(addresses, shapes, None))
