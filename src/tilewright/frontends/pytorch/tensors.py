"""Compiled code's results as PyTorch tensors."""

from typing import Any

import numpy as np
import torch


def tensor_of(array: Any) -> torch.Tensor:
    """A tensor over the same memory, be that a NumPy array's or a GPU's."""
    if not isinstance(array, np.ndarray):
        return torch.from_dlpack(array)
    if array.dtype.kind == "V":  # A type that NumPy itself lacks, such as bfloat16.
        return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))
    return torch.from_numpy(array)
