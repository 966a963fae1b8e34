"""Writes a model as one `.cu` file that stands alone, and its weights."""

from collections.abc import Iterator, Sequence
from typing import Any

from tilewright.codegen.cuda.source import CudaFile
from tilewright.codegen.entry import ports_of
from tilewright.driver.assemble import write_model
from tilewright.driver.plan import Plan
from tilewright.driver.selection import Selection
from tilewright.runtime.program import Port


def cuda_files(plan: Plan, selection: Selection, name: str, marker: str) -> dict[str, Any]:
    """The contents of each file, by name. `marker` is the first line of the source."""
    lowered, writer, weights = write_model(plan, selection)
    file = CudaFile()
    for code in lowered:
        file.add(code.function, exported=False)
    ports = ports_of([*writer.inputs, *writer.outputs])
    notes = [
        "Queues the model on `stream`. Arrays are row-major, in the GPU's memory, and aligned to 16 bytes.",
        f"  pointers[0]: the {weights.size} bytes of {name}.weights",
        *_describe(ports, len(writer.inputs)),
        "It allocates the outputs and fills in their pointers and sizes; free each with cudaFreeAsync.",
        "Sizes that do not fit, and indices that are out of range, give cudaErrorInvalidValue.",
    ]
    file.add_entry(writer.function(), f"{name}_run", notes)
    heading = f"For {plan.options.target}. Compile it with nvcc -std=c++17 -c, and call {name}_run, which comes last."
    return {f"{name}.cu": file.text(marker, heading).encode(), f"{name}.weights": weights.data}


def _describe(ports: Sequence[Port], input_count: int) -> Iterator[str]:
    first = 0
    for at, port in enumerate(ports):
        side, last = "input" if at < input_count else "output", first + len(port.shape) - 1
        sizes = f"; its shape is sizes[{first}] to sizes[{last}]" if port.shape else ""
        yield f"  pointers[{at + 1}]: the {side} {port.name!r}, {port.describe()}{sizes}"
        first = last + 1
