"""Whole `.cu` files: a kernel for each launch, and a host function that makes the launches.

NVRTC and the emulator compile the very same text, and skip its host part.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tilewright.codegen.cuda.helpers import DEVICE_HELPERS, HOST_HELPERS, needed
from tilewright.codegen.cuda.spelling import c_type, comment, identifier, type_of
from tilewright.codegen.cuda.statements import CudaWriter, KernelWriter
from tilewright.codegen.cuda.values import indented
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Buffer, Expr, Var
from tilewright.ir.stmt import (
    THREAD,
    THREAD_COUNT,
    Call,
    Check,
    Function,
    Launch,
    Stmt,
    Store,
    allocated_in,
    walk_stmts,
)
from tilewright.lower.gpu.mirrors import DOWNLOAD, UPLOAD
from tilewright.runtime.program import DeviceKernel

_LINE = 120
_MEMORY_CALLS = {
    "tw_acquire": "acquire",
    "tw_acquire_output": "acquire",
    "tw_release": "release",
    "tw_append": "append",
}


@dataclass(frozen=True)
class Launched:
    kernel: DeviceKernel
    arguments: tuple[Buffer | Var, ...]


def _written(body: Stmt) -> set[Buffer]:
    uploads = [node.args[0] for node in walk_stmts(body) if isinstance(node, Call) and node.name == UPLOAD]
    stores = [node.buffer for node in walk_stmts(body) if isinstance(node, Store)]
    return {buffer for buffer in (*stores, *uploads) if isinstance(buffer, Buffer)}


def _parameter(item: Buffer | Var, name: str, written: set[Buffer], qualifier: str = "") -> str:
    if isinstance(item, Var):
        return f"{type_of(item)} {name}"
    return f"{'' if item in written else 'const '}{c_type(item.dtype)}*{qualifier} {name}"


def _definition(head: str, parameters: Sequence[str], body: list[str]) -> list[str]:
    line = f"{head}({', '.join(parameters)}) {{"
    spread = [
        f"{head}(",
        *(f"    {text}," for text in parameters[:-1]),
        *(f"    {text}) {{" for text in parameters[-1:]),
    ]
    return [*([line] if len(line) <= _LINE else spread), *indented(body), "}"]


class CudaFile:
    def __init__(self) -> None:
        self.launches: dict[Launch, Launched] = {}
        self.messages: dict[int, str] = {}
        self.functions: dict[str, Function] = {}
        self.names: set[str] = set()
        self._device: list[str] = []
        self._host: list[str] = []

    def add(self, function: Function, exported: bool = True) -> None:
        """The kernels of a lowered formula, and its launcher."""
        self.functions[function.name] = function
        self.names.add(function.name)
        for node in walk_stmts(function.body):
            if isinstance(node, Launch):
                self._add_kernel(function, node)
        writer, written = _HostWriter(self), _written(function.body)
        items: list[Buffer | Var] = [*function.buffers, *function.sizes]
        parameters = [_parameter(item, writer.values.declare(item), written) for item in items]
        notes = [
            "Takes row-major arrays in the GPU's memory, aligned to 16 bytes; no output may overlap another array.",
            *(f"  {buffer}" for buffer in function.buffers),
        ]
        head = f"""{'extern "C"' if exported else "static"} cudaError_t {function.name}"""
        self._add_host(notes[not exported :], head, parameters, writer.body(function))

    def add_entry(self, entry: Function, name: str, notes: Sequence[str]) -> None:
        """A model's entry function, which calls the launchers added so far."""
        writer = _HostWriter(self)
        parameters = [_parameter(buffer, writer.values.declare(buffer), set(entry.buffers)) for buffer in entry.buffers]
        body = ["tw_memory memory{stream};", *writer.body(entry, "memory.held.clear();  // The outputs are left.")]
        self._add_host(notes, f'extern "C" cudaError_t {name}', parameters, body)

    def _add_host(self, notes: Sequence[str], head: str, parameters: list[str], body: list[str]) -> None:
        definition = _definition(head, [*parameters, "cudaStream_t stream"], body)
        self._host.append("\n".join([*map(comment, notes), *definition]))

    def _add_kernel(self, function: Function, launch: Launch) -> None:
        name = identifier(f"{function.name}_{launch.name}", self.names)
        self.names.add(name)
        writer = KernelWriter(self.names)
        values, written = writer.values, _written(launch)
        scratch = [buffer for buffer in allocated_in(function.body) if buffer.scope == "device"]
        outside: list[Buffer | Var] = [*function.buffers, *scratch, *function.sizes]
        for item in outside:
            values.declare(item)
        for kind, var in sorted(launch.indices.items()):
            index = values.declare(var, wanted=kind[0] + kind[-1])
            writer.line(f"const {type_of(var)} {index} = {kind};  {comment(var.name)}")
        writer.statement(launch.body)

        arguments, names = tuple(item for item in outside if item in values.used), values.scopes[0].names
        parameters = [_parameter(item, names[item], written, " __restrict__") for item in arguments]
        x, y, z = launch.block
        head = f'extern "C" __global__ void __launch_bounds__({x * y * z}) {name}'
        notes = [
            f"{launch.name}: a grid of ({', '.join(map(str, launch.grid))}) blocks, each of ({x}, {y}, {z}) threads.",
            *(f"Sets *status to {number} if {message}." for number, message in values.messages.items()),
        ]
        parameters += ["int* status"] * bool(values.messages)
        definition = _definition(head, parameters, [*writer.shared, *values.scopes[0].lines])
        self._device.append("\n".join([*map(comment, notes), *definition]))
        self.messages |= values.messages
        self.launches[launch] = Launched(
            DeviceKernel(name, (x, y, z), len(arguments), bool(values.messages)), arguments
        )

    def text(self, *heading: str) -> str:
        device, host = "\n\n".join(self._device), "\n\n".join(self._host)
        parts = [
            "\n".join(map(comment, heading)),
            "\n".join(needed(DEVICE_HELPERS, device + host)),
            device,
            "#ifndef __CUDACC_RTC__\n#include <cuda_runtime.h>"
            + "".join(f"\n#include <{name}>" for name, use in _HEADERS if use in host),
            *needed(HOST_HELPERS, host),
            host + "\n#endif\n",
        ]
        return "\n\n".join(filter(None, parts))


_HEADERS = (("map", "tw_memory"), ("memory", "std::unique_ptr"))


class _HostWriter(CudaWriter):
    """Writes the host's side of a function. A failed check or an index out of range is `cudaErrorInvalidValue`."""

    def __init__(self, file: CudaFile) -> None:
        super().__init__(file.names)
        self._file = file
        self.values.scopes[0].names.update({THREAD: "0LL", THREAD_COUNT: "1LL"})  # Its loops run serially.

    def body(self, function: Function, *last: str) -> list[str]:
        for buffer in function.variables:
            self.allocate(buffer)
        self.statement(function.body)
        lines = [*self.values.scopes[0].lines, *last]
        if not self.values.messages:
            return [*lines, "return cudaSuccess;"]
        return ["int status[1] = {0};", *lines, "return *status ? cudaErrorInvalidValue : cudaSuccess;"]

    def allocate(self, buffer: Buffer) -> None:
        if buffer.scope not in ("device", "heap"):
            super().allocate(buffer)
            return
        kind, owner = c_type(buffer.dtype), self.values.fresh(f"{buffer.name}_memory")
        if buffer.scope == "device":
            size = self.text(arith.mul(buffer.size, dtypes.itemsize(buffer.dtype)))
            self.line(f"tw_scratch {owner}(stream);")
            self.line(f"TW_TRY({owner}.allocate({size}));")
            self.line(f"{kind}* const {self.values.declare(buffer)} = ({kind}*){owner}.data;")
        else:
            self.line(
                f"const std::unique_ptr<{kind}[]> {owner}(new {kind}[{self.text(arith.maximum(buffer.size, 1))}]);"
            )
            self.line(f"{kind}* const {self.values.declare(buffer)} = {owner}.get();")

    def _argument(self, arg: Expr | Buffer | tuple[Buffer, int]) -> str:
        if isinstance(arg, tuple):
            return "&" + self.values.element(arg[0], arith.index(arg[1]))
        return self.text(arg) if isinstance(arg, Expr) else str(self.values.name_of(arg))

    def special(self, stmt: Stmt) -> None:
        match stmt:
            case Launch():
                self._launch(stmt)
            case Check(condition) if scalar.is_const(condition, 1):
                pass
            case Check(condition, message):
                self.line(f"if ({self.text(~condition)}) return cudaErrorInvalidValue;  {comment(str(message))}")
            case Call("tw_step" | "tw_note"):
                pass  # They serve the profiler and error messages, and a file that stands alone has neither.
            case Call(name, args) if name in _MEMORY_CALLS:
                self.line(f"TW_TRY(memory.{_MEMORY_CALLS[name]}({', '.join(map(self._argument, args))}));")
            case Call(name, args) if name in (DOWNLOAD, UPLOAD, "tw_copy"):
                arguments = ", ".join(map(self._argument, args))
                self.line(f"TW_TRY({UPLOAD if name == UPLOAD else DOWNLOAD}({arguments}, stream));")
            case Call(name, args) if name in self._file.functions:
                kinds = [f"({c_type(buffer.dtype)}*)" for buffer in self._file.functions[name].buffers]
                texts = list(map(self._argument, args))
                texts[: len(kinds)] = [f"{kind}({text})" for kind, text in zip(kinds, texts, strict=False)]
                self.line(f"TW_TRY({name}({', '.join(texts)}, stream));")
            case _:
                super().special(stmt)

    def _launch(self, launch: Launch) -> None:
        launched = self._file.launches[launch]
        kernel, arguments = launched.kernel, list(map(self._argument, launched.arguments))
        grid, threads = (", ".join(map(str, sizes)) for sizes in (list(map(self.text, launch.grid)), kernel.block))
        if kernel.may_fail:
            flag, failure = self.values.fresh("flag"), self.values.fresh("failure")
            self.line(f"tw_scratch {flag}(stream);")
            self.line(f"TW_TRY({flag}.allocate(sizeof(int)));")
            self.line(f"TW_TRY(cudaMemsetAsync({flag}.data, 0, sizeof(int), stream));")
            arguments.append(f"(int*){flag}.data")
        self.line(f"{kernel.name}<<<dim3({grid}), dim3({threads}), 0, stream>>>({', '.join(arguments)});")
        self.line("TW_TRY(cudaGetLastError());")
        if kernel.may_fail:
            self.line(f"int {failure};")
            self.line(f"TW_TRY(tw_download(&{failure}, {flag}.data, sizeof(int), stream));")
            self.line(f"if ({failure}) return cudaErrorInvalidValue;")
