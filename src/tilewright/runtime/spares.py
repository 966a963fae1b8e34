"""The memory of large outputs that the user has dropped, kept for the next run.

The C library would give it back to the system, and faulting it in again can take longer than the kernel that fills it.
"""

import ctypes
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewright.runtime.arrays import adopt, numpy_dtype, view_at
from tilewright.runtime.program import Port

_SMALL, _LARGE = 1 << 13, 1 << 17  # Bytes. A small output is copied sooner than it is adopted.


class Spares:
    """At most one block for each of a program's outputs. A block begins with its size, for `tw_acquire_output`."""

    def __init__(self, outputs: Sequence[Port], free: Callable[[Any], None], accepted: bool) -> None:
        self._dtypes, self._free = [numpy_dtype(port.dtype) for port in outputs], free
        self._least = _LARGE if accepted else math.inf
        self.blocks: dict[int, int] = {}  # Addresses, by the output's position.

    def adopt(self, results: Sequence[tuple[int, tuple[int, ...]]]) -> list[np.ndarray]:
        """The outputs at these addresses and of these shapes, as arrays that own their memory."""
        arrays: list[np.ndarray] = []
        for address, shape in results:
            view = view_at(address, self._dtypes[len(arrays)], shape)
            if view.nbytes <= _SMALL:
                arrays.append(view.copy())
                self._free(address)
            else:
                keep = functools.partial(self._keep, len(arrays), address, view.nbytes)
                arrays.append(adopt(address, view.dtype, shape, keep if view.nbytes >= self._least else self._free))
        return arrays

    def _keep(self, position: int, address: int, size: int, _: Any) -> None:
        ctypes.c_uint64.from_address(address).value = size
        if self.blocks.setdefault(position, address) is not address:
            self._free(address)

    def __del__(self) -> None:
        for address in self.blocks.values():
            self._free(address)
