"""A whole model as one object file with a C interface. The code of that interface is in library.ll."""

import ctypes
from collections.abc import Iterable, Sequence

import numpy as np

from tilewright.codegen.build import Draft
from tilewright.codegen.llvm.objects import SUPPORT_FILES, compile_together, handwritten_module
from tilewright.ir import dtypes
from tilewright.runtime import abi
from tilewright.runtime.program import Port
from tilewright.target.host import MAX_THREADS, system_of

ERROR_SIZE = 512
_EXPORTED = ("open", "run", "free_outputs", "close", "inputs", "outputs")
_DARWIN_ONCE = 0x30B1BCBA  # What PTHREAD_ONCE_INIT starts with there; on Linux it is zero.
_CHECKSUM_WORDS = 1 << 20


def weights_checksum(weights: np.ndarray) -> int:
    """Any change to one word changes it, since each has an odd factor. It takes a few lines of IR to check."""
    words, total = weights[: weights.size // 8 * 8].view("<u8"), 0
    for start in range(0, words.size, _CHECKSUM_WORDS):
        part = words[start : start + _CHECKSUM_WORDS]
        total += int((part ^ (part >> 32)) @ (2 * np.arange(start, start + part.size, dtype=np.uint64) + 1))
    return total % 2**64


def greatest_rank(draft: Draft) -> int:
    """At least one, since C has no empty arrays."""
    return max(1, *(len(port.shape) for port in (*draft.inputs, *draft.outputs)))


class _Data:
    """Global constants. Text is written byte by byte, so a name from a model cannot become code."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def string(self, text: str) -> str:
        data, name = text.encode(errors="replace") + b"\0", f"@text{len(self.lines)}"
        escaped = "".join(f"\\{byte:02X}" for byte in data)
        self.lines.append(f'{name} = private constant [{len(data)} x i8] c"{escaped}"')
        return name

    def table(self, name: str, element: str, items: Iterable[str], linkage: str = "private") -> None:
        typed = [f"{element} {item}" for item in items]
        self.lines.append(f"@{name} = {linkage} constant [{len(typed)} x {element}] [{', '.join(typed)}]")

    def ports(self, name: str, ports: Sequence[Port], rank: int) -> None:
        """The table ends with a port of zeros."""

        def fields(port: Port) -> str:
            sizes = [size if isinstance(size, int) else -1 for size in port.shape] + [0] * (rank - len(port.shape))
            shape = ", ".join(f"i64 {size}" for size in sizes)
            return (
                f"{{ ptr {self.string(port.name)}, ptr {self.string(port.dtype)}, "
                f"i64 {dtypes.itemsize(port.dtype)}, i64 {len(port.shape)}, [{rank} x i64] [{shape}] }}"
            )

        self.table(name, "%Port", [*map(fields, ports), "zeroinitializer"], linkage="")


def library_object(draft: Draft, weights: np.ndarray, name: str, threads: int) -> bytes:
    """Its symbols all begin with `name`, which must be an identifier, so several models can share a program."""
    data, rank, sources = _Data(), greatest_rank(draft), (*draft.kernels, draft.entry)
    messages = {number: text for source in sources for number, text in source.messages.items()}
    messages |= {abi.OUT_OF_MEMORY: abi.NO_MEMORY_MESSAGE, 0: "the run failed"}
    data.table("messages", "%Message", (f"{{ i32 {n}, ptr {data.string(text)} }}" for n, text in messages.items()))
    data.table("places", "ptr", map(data.string, ["", *(f"in {step.nodes}: " for step in draft.steps)]))
    data.table("demands", "ptr", (data.string(f"{port.name!r} must be {port.describe()}") for port in draft.inputs))
    data.ports(f"{name}_inputs", draft.inputs, rank)
    data.ports(f"{name}_outputs", draft.outputs, rank)
    interface = handwritten_module(
        (*SUPPORT_FILES, "library.ll"),
        draft.target,
        name=name,
        rank=rank,
        input_count=len(draft.inputs),
        output_count=len(draft.outputs),
        input_dimensions=sum(len(port.shape) for port in draft.inputs),
        pointer_count=1 + len(draft.inputs) + len(draft.outputs),
        size_count=sum(len(port.shape) for port in (*draft.inputs, *draft.outputs)),
        weight_bytes=weights.size,
        weight_checksum=weights_checksum(weights),
        context_bytes=ctypes.sizeof(abi.Context),
        default_threads=threads,
        max_threads=MAX_THREADS,
        spins=abi.SPINS,
        error_size=ERROR_SIZE,
        once_initialiser=_DARWIN_ONCE if system_of(draft.target.triple) == "darwin" else 0,
        nothing=data.string(""),
        two_strings=data.string("%s%s"),
        read_binary=data.string("rb"),
        no_memory=data.string(abi.NO_MEMORY_MESSAGE),
        cannot_open=data.string("cannot open the weights '%s'"),
        wrong_weights=data.string("the weights '%s' are damaged, or were not exported with this code"),
    )
    modules = [("\n".join([interface, *data.lines]), True), *((source.text, True) for source in draft.kernels)]
    return compile_together(
        [*modules, (draft.entry.text, False)], draft.target, {f"{name}_{symbol}" for symbol in _EXPORTED}
    )
