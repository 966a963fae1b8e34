"""PyTorch's element types and strides, in the graph's terms."""

from typing import Any

import numpy as np
import torch

from tilewright.frontends.aten.symbols import hint_of
from tilewright.ir import dtypes

DTYPES: dict[torch.dtype, str] = {
    getattr(torch, name): dtypes.parse(name)
    for name in (*dtypes.STORABLE, "float16", "bfloat16")
    if hasattr(torch, name)
}


def array_of(tensor: torch.Tensor) -> np.ndarray:
    """The elements of a tensor, in row-major order. A contiguous one shares its memory."""
    dense = tensor.detach().cpu().resolve_neg().contiguous()
    if dense.dtype is torch.bfloat16:
        return dense.view(torch.int16).numpy().view(dtypes.to_numpy("bfloat16"))
    return dense.numpy()


def memory_order(example: Any) -> tuple[int, ...]:
    """A tensor's axes, from the slowest in memory to the fastest. Those that do not move in memory keep their place."""
    strides = [hint_of(stride) for stride in example.stride()]
    moving = [dim for dim, size in enumerate(example.shape) if hint_of(size) != 1 and strides[dim]]
    ranked = iter(sorted(moving, key=lambda dim: -(strides[dim] or 0)))
    return tuple(next(ranked) if dim in moving else dim for dim in range(example.ndim))


def inverse(order: tuple[int, ...]) -> tuple[int, ...]:
    """The permutation that undoes `order`."""
    return tuple(order.index(dim) for dim in range(len(order)))
