"""A compiled formula."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from tilewright.errors import InputError
from tilewright.runtime.arrays import as_array, dense
from tilewright.runtime.executable import Executable


class Kernel:
    """Call it with one array for each of the formula's tensors; the outputs are written in place."""

    def __init__(
        self, executable: Executable, written: Collection[int], sources: Callable[[str], str], tuned: bool
    ) -> None:
        self._executable = executable
        self._written = written
        self._sources = sources
        self.tuned = tuned

    def __call__(self, *values: Any) -> None:
        ports = self._executable.program.inputs
        if len(values) != len(ports):
            names = ", ".join(port.name for port in ports)
            raise InputError(f"the kernel takes {len(ports)} arrays ({names}), but got {len(values)}")
        given = [as_array(value, port) for value, port in zip(values, ports, strict=True)]
        arrays = list(given)
        for at in self._written:
            if not given[at].flags.writeable or not hasattr(values[at], "__dlpack__"):
                raise InputError(f"{ports[at].name!r} is an output, so it must be a writable array")
            # The code assumes that nothing else overlaps an output.
            shared = any(other != at and np.may_share_memory(given[at], array) for other, array in enumerate(given))
            arrays[at] = dense(given[at].copy() if shared else given[at])
        self._executable.run(arrays)
        for at in self._written:
            if arrays[at] is not given[at]:
                given[at][...] = arrays[at]

    def source(self, form: str = "llvm") -> str:
        """The kernel as "llvm" IR, "asm", readable "loops", or the Python of its "schedule"."""
        return self._sources(form)
