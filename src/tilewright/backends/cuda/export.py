"""Writes a model as one `.cu` file that stands alone, and its weights."""

from collections.abc import Iterator, Sequence
from typing import Any

from tilewright.backends.interface import ModelCode
from tilewright.codegen.cuda.source import CudaFile
from tilewright.runtime.program import Port


def cuda_files(model: ModelCode, name: str, marker: str) -> dict[str, Any]:
    """The contents of each file, by name. `marker` is the first line of the source."""
    file, weights = CudaFile(), model.weights
    for kernel in model.kernels:
        file.add(kernel, exported=False)
    notes = [
        "Queues the model on `stream`. Arrays are row-major, in the GPU's memory, and aligned to 16 bytes.",
        f"  pointers[0]: the {weights.size} bytes of {name}.weights",
        *_describe(model.ports, model.input_count),
        "It allocates the outputs and fills in their pointers and sizes; free each with cudaFreeAsync.",
        "Sizes that do not fit, and indices that are out of range, give cudaErrorInvalidValue.",
    ]
    file.add_entry(model.entry, f"{name}_run", notes)
    heading = f"For {model.target}. Call {name}_run, which comes last."
    return {f"{name}.cu": file.text(marker, heading).encode(), f"{name}.weights": weights.data}


def _describe(ports: Sequence[Port], input_count: int) -> Iterator[str]:
    first = 0
    for at, port in enumerate(ports):
        side, last = "input" if at < input_count else "output", first + len(port.shape) - 1
        sizes = f"; its shape is sizes[{first}] to sizes[{last}]" if port.shape else ""
        yield f"  pointers[{at + 1}]: the {side} {port.name!r}, {port.describe()}{sizes}"
        first = last + 1
