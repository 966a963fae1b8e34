"""A compiled formula."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from tilewright.errors import InputError
from tilewright.runtime.build import KernelInfo
from tilewright.runtime.executable import Executable
from tilewright.runtime.model import Model, executable_of


class Kernel:
    """Call it with one array for each of the formula's tensors; the outputs are written in place."""

    def __init__(
        self,
        executable: Executable,
        written: Collection[int],
        sources: Callable[[str], str],
        language: str,
        tuned: bool,
    ) -> None:
        self._executable = executable
        self._written = written
        self._info = KernelInfo("kernel", False, "default", "direct", sources, language=language)
        self.tuned = tuned

    def __call__(self, *values: Any, stream: Any = None) -> None:
        """Runs the kernel.

        On a GPU, the work is queued on `stream`: by default the current one of the arrays' library.
        """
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
        executable.run_in_place(given, self._written, stream)

    def source(self, form: str | None = None) -> str:
        """The kernel as readable "loops", the Python of its "schedule", or its code, which is the default.

        That is "llvm" IR or "asm" for a CPU; for a GPU, a stand-alone "cuda" file or its "ptx".
        """
        return self._info.source(form)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles it as a model of one kernel."""
        return kernel_of, (model_of(self), self._written, self.tuned)


def model_of(kernel: Kernel) -> Model:
    """The kernel as a model, which can be saved."""
    return Model(kernel._executable, [kernel._info])


def kernel_of(model: Model, written: Collection[int], tuned: bool = False) -> Kernel:
    """The inverse of `model_of`."""
    return Kernel(executable_of(model), written, model.kernels[0].source, model.kernels[0].language, tuned)
