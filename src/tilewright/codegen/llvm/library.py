"""A whole model as one object file with a C interface. The code of that interface is in support/library.c."""

from collections.abc import Iterable, Sequence

import numpy as np

from tilewright.codegen.draft import Draft
from tilewright.codegen.llvm.objects import compile_together
from tilewright.codegen.support import EXPORT, support_modules
from tilewright.ir import dtypes
from tilewright.runtime import abi
from tilewright.runtime.program import Port, State

ERROR_SIZE = 512
_EXPORTED = ("open", "run", "free_outputs", "close", "inputs", "outputs")
_EXPORTED_FOR_STATE = ("stream_open", "stream_run", "stream_reset", "stream_close")
_CHECKSUM_WORDS = 1 << 20


def weights_checksum(weights: np.ndarray) -> int:
    """A weighted sum of the weights' words.

    Any change to one word changes it, since each has an odd factor. It takes two lines of C to check.
    """
    words, total = weights[: weights.size // 8 * 8].view("<u8"), 0
    for start in range(0, words.size, _CHECKSUM_WORDS):
        part = words[start : start + _CHECKSUM_WORDS]
        total += int((part ^ (part >> 32)) @ (2 * np.arange(start, start + part.size, dtype=np.uint64) + 1))
    return total % 2**64


def greatest_rank(draft: Draft) -> int:
    """The most dimensions of any input or output; at least one, since C has no empty arrays."""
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

    def table(self, element: str, items: Iterable[str], name: str = "") -> str:
        """An array, which is private unless it is given a `name`. Returns its symbol."""
        typed, symbol = [f"{element} {item}" for item in items], f"@{name or f'table{len(self.lines)}'}"
        linkage = "" if name else "private"
        self.lines.append(f"{symbol} = {linkage} constant [{len(typed)} x {element}] [{', '.join(typed)}]")
        return symbol

    def ports(self, name: str, ports: Sequence[Port], rank: int) -> str:
        """The table ends with a port of zeros."""

        def fields(port: Port) -> str:
            sizes = [size if isinstance(size, int) else -1 for size in port.shape] + [0] * (rank - len(port.shape))
            shape = ", ".join(f"i64 {size}" for size in sizes)
            return (
                f"{{ ptr {self.string(port.name)}, ptr {self.string(port.dtype)}, "
                f"i64 {dtypes.itemsize(port.dtype)}, i64 {len(port.shape)}, [{rank} x i64] [{shape}] }}"
            )

        return self.table(f"{{ ptr, ptr, i64, i64, [{rank} x i64] }}", [*map(fields, ports), "zeroinitializer"], name)


def _state_fields(state: State, rank: int) -> str:
    start = [size if isinstance(size, int) else ~(rank * size[0] + size[1]) for size in state.start]
    return f"[{', '.join(f'i64 {n}' for n in (state.input, state.output, *start, *[0] * (rank - len(start))))}]"


def _description(draft: Draft, states: Sequence[State], weights: np.ndarray, threads: int) -> str:
    """LLVM IR that defines the `tw_model` of library.c."""
    data, rank = _Data(), greatest_rank(draft)
    messages = draft.messages | {abi.OUT_OF_MEMORY: abi.NO_MEMORY_MESSAGE, 0: "the run failed"}
    blames = [
        data.table("[2 x ptr]", (f"[ptr {data.string(before)}, ptr {data.string(after)}]" for before, after in pairs))
        for pairs in ([("", "")], *(step.blames for step in draft.steps))
    ]
    tables = [
        data.ports("tw_export_inputs", draft.inputs, rank),
        data.ports("tw_export_outputs", draft.outputs, rank),
        data.table("ptr", (data.string(f"{port.name!r} must be {port.describe()}") for port in draft.inputs)),
        data.table("{ i32, ptr }", (f"{{ i32 {n}, ptr {data.string(text)} }}" for n, text in messages.items())),
        data.table("ptr", blames),
        data.table(f"[{2 + rank} x i64]", (_state_fields(state, rank) for state in states)),
    ]
    sizes = sum(len(port.shape) for port in (*draft.inputs, *draft.outputs))
    counts = len(draft.inputs), len(draft.outputs), len(states), sizes
    numbers = *counts, rank, weights.size, weights_checksum(weights), threads, abi.SPINS
    fields = [*(f"ptr {table}" for table in tables), *(f"i64 {number}" for number in numbers)]
    model = f"@tw_model = constant {{ {', '.join(field[:3] for field in fields)} }} {{ {', '.join(fields)} }}"
    return "\n".join([f'target triple = "{draft.target.triple}"', *data.lines, model])


def library_object(draft: Draft, states: Sequence[State], weights: np.ndarray, name: str, threads: int) -> bytes:
    """The model's object file. Its symbols all begin with the identifier `name`, so models can share a program."""
    optimised = [
        *support_modules(EXPORT, draft.target),
        _description(draft, states, weights, threads),
        *(source.text for source in draft.kernels),
    ]
    modules = [*((text, True) for text in optimised), (draft.entry.text, False)]
    return compile_together(
        modules,
        draft.target,
        {f"tw_export_{symbol}": f"{name}_{symbol}" for symbol in (*_EXPORTED, *_EXPORTED_FOR_STATE * bool(states))},
    )
