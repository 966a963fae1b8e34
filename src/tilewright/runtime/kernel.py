"""A compiled formula."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from tilewright.errors import InputError
from tilewright.runtime.arrays import dense
from tilewright.runtime.cuda.executable import GpuExecutable
from tilewright.runtime.executable import Executable
from tilewright.runtime.model import KernelInfo, Model, executable_of


class Kernel:
    """Call it with one array for each of the formula's tensors; the outputs are written in place."""

    def __init__(
        self, executable: Executable, written: Collection[int], sources: Callable[[str], str], tuned: bool
    ) -> None:
        self._executable = executable
        self._written = written
        self._sources = sources
        self.tuned = tuned

    def __call__(self, *values: Any, stream: Any = None) -> None:
        """On a GPU, the work is queued on `stream`: by default the current one of the arrays' library."""
        ports = self._executable.program.inputs
        if len(values) != len(ports):
            names = ", ".join(port.name for port in ports)
            raise InputError(f"the kernel takes {len(ports)} arrays ({names}), but got {len(values)}")
        executable = self._executable
        given = [executable.accept(value, port) for value, port in zip(values, ports, strict=True)]
        for at in self._written:
            if isinstance(given[at], np.ndarray) and not (
                given[at].flags.writeable and hasattr(values[at], "__dlpack__")
            ):
                raise InputError(f"{ports[at].name!r} is an output, so it must be a writable array")
        if isinstance(executable, GpuExecutable):
            executable.run(given, stream=stream)
            return
        if stream is not None:
            raise InputError('stream= is for a kernel that is built with target="cuda"')
        arrays = list(given)
        for at in self._written:
            # The code assumes that nothing else overlaps an output.
            shared = any(other != at and np.may_share_memory(given[at], array) for other, array in enumerate(given))
            arrays[at] = dense(given[at].copy() if shared else given[at])
        executable.run(arrays)
        for at in self._written:
            if arrays[at] is not given[at]:
                given[at][...] = arrays[at]

    def source(self, form: str | None = None) -> str:
        """The kernel as readable "loops", the Python of its "schedule", or its code, which is the default.

        That is "llvm" IR or "asm" for a CPU; for a GPU, a stand-alone "cuda" file or its "ptx".
        """
        return self._sources(form or ("cuda" if self._executable.program.device else "llvm"))

    def __reduce__(self) -> tuple[Any, ...]:
        """It is copied and pickled as a model of one kernel."""
        model = Model(self._executable, [KernelInfo("kernel", False, "default", "direct", self._sources)])
        return _from_model, (model, self._written, self.tuned)


def _from_model(model: Model, written: Collection[int], tuned: bool) -> Kernel:
    return Kernel(executable_of(model), written, model.kernels[0].source, tuned)
