"""The loading half of each back end, which is here so that running a saved model never imports the compiler."""

import numpy as np

from tilewright.errors import ExecutionError
from tilewright.runtime import abi
from tilewright.runtime.cuda.executable import CudaExecutable
from tilewright.runtime.executable import Executable
from tilewright.runtime.opencl.executable import OpenClExecutable
from tilewright.runtime.program import Program

# By a program's `runtime`.
EXECUTABLES: dict[str, type[Executable]] = {"cpu": Executable, "cuda": CudaExecutable, "opencl": OpenClExecutable}


def executable_for(
    program: Program, threads: int, weights: np.ndarray | None = None, abi_version: int = abi.VERSION
) -> Executable:
    if program.runtime not in EXECUTABLES:
        raise ExecutionError(f"the code is for {program.runtime!r}; import that back end first, or upgrade Tilewright")
    return EXECUTABLES[program.runtime](program, threads, weights, abi_version)
