"""The memory of large outputs that the user has dropped, kept for the next run.

The C library would give it back to the system, and faulting it in again can take longer than the kernel that fills it.
"""

import ctypes
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.runtime.arrays import adopt, numpy_dtype

_LARGE = 1 << 15  # Elements.


class Spares:
    """At most one block for each of a program's outputs. A block begins with its size, for `tw_acquire_output`."""

    def __init__(self, free: Callable[[Any], None], accepted: bool) -> None:
        self._free, self._accepted = free, accepted
        self.blocks: dict[int, int] = {}  # Addresses, by the output's position.

    def adopt(self, position: int, address: int, dtype: str, shape: tuple[int, ...]) -> np.ndarray:
        if (count := math.prod(shape)) < _LARGE or not self._accepted:
            return adopt(address, dtype, shape, self._free)
        size = count * numpy_dtype(dtype).itemsize
        return adopt(address, dtype, shape, functools.partial(self._keep, position, address, size))

    def _keep(self, position: int, address: int, size: int, _: Any) -> None:
        _word_at(address).value = size
        if self.blocks.setdefault(position, address) is not address:
            self._free(address)

    def __del__(self) -> None:
        for address in self.blocks.values():
            self._free(address)


_word_at = ctypes.c_uint64.from_address
