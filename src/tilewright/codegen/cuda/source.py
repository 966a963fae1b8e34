"""Whole `.cu` files: a kernel for each launch, and a host function that makes the launches.

NVRTC and the emulator compile the very same text, and skip its host part.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilewright.codegen.cuda.dialect import CUDA_CPP
from tilewright.codegen.cuda.helpers import needed
from tilewright.codegen.gpu.kernels import KernelFile, definition, type_of_parameter, written_in
from tilewright.codegen.gpu.spelling import comment
from tilewright.codegen.gpu.statements import CWriter
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Buffer, Expr, Var
from tilewright.ir.stmt import THREAD, THREAD_COUNT, Call, Check, Function, Launch, Stmt
from tilewright.lower.gpu.mirrors import DOWNLOAD, UPLOAD

_HEADERS = (("map", "tw_memory"), ("memory", "std::unique_ptr"))
_MEMORY_CALLS = {
    "tw_acquire": "acquire",
    "tw_acquire_output": "acquire",
    "tw_release": "release",
    "tw_append": "append",
}


class CudaFile(KernelFile):
    def __init__(self) -> None:
        super().__init__(CUDA_CPP)
        self.functions: dict[str, Function] = {}
        self._host: list[str] = []

    def add(self, function: Function, exported: bool = True) -> None:
        """The kernels of a lowered formula, and its launcher."""
        super().add(function)
        self.functions[function.name] = function
        writer = _HostWriter(self)
        parameters = writer.parameters([*function.buffers, *function.sizes], written_in(function.body))
        notes = [
            "Takes row-major arrays in the GPU's memory, aligned to 16 bytes; no output may overlap another array.",
            *(f"  {buffer}" for buffer in function.buffers),
        ]
        head = f"""{'extern "C"' if exported else "static"} cudaError_t {function.name}"""
        self._host.append(definition(notes[not exported :], head, parameters, writer.body(function)))

    def add_entry(self, entry: Function, name: str, notes: Sequence[str]) -> None:
        """A model's entry function, which calls the launchers added so far."""
        writer = _HostWriter(self)
        parameters = writer.parameters(entry.buffers, set(entry.buffers))
        body = ["tw_memory memory{stream};", *writer.body(entry, "memory.held.clear();  // The outputs are left.")]
        self._host.append(definition(notes, f'extern "C" cudaError_t {name}', parameters, body))

    def text(self, *heading: str, host: str = "") -> str:
        host = "\n\n".join(filter(None, [*self._host, host]))
        headers = "".join(f"\n#include <{name}>" for name, use in _HEADERS if use in host)
        parts = [f"#ifndef __CUDACC_RTC__\n#include <cuda_runtime.h>{headers}", *needed(host), f"{host}\n#endif"]
        return super().text(*heading, "It stands alone: nvcc -std=c++17 -c compiles it.", host="\n\n".join(parts))


class _HostWriter(CWriter):
    """Writes the host's side of a function. A failed check or an index out of range is `cudaErrorInvalidValue`."""

    def __init__(self, file: CudaFile) -> None:
        super().__init__(CUDA_CPP, file.names)
        self._file = file
        self.values.scopes[0].names.update({THREAD: "0LL", THREAD_COUNT: "1LL"})  # Its loops run serially.

    def parameters(self, items: Sequence[Buffer | Var], written: set[Buffer]) -> list[str]:
        own = [f"{type_of_parameter(item, written, CUDA_CPP)} {self.values.declare(item)}" for item in items]
        return [*own, "cudaStream_t stream"]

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
        kind, owner = CUDA_CPP.type(buffer.dtype), self.values.fresh(f"{buffer.name}_memory")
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
                kinds = [f"({CUDA_CPP.type(buffer.dtype)}*)" for buffer in self._file.functions[name].buffers]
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
        if shared := kernel.shared_bytes:
            attribute = "cudaFuncAttributeMaxDynamicSharedMemorySize"
            self.line(f"TW_TRY(cudaFuncSetAttribute({kernel.name}, {attribute}, {shared}));")
        self.line(f"{kernel.name}<<<dim3({grid}), dim3({threads}), {shared}, stream>>>({', '.join(arguments)});")
        self.line("TW_TRY(cudaGetLastError());")
        if kernel.may_fail:
            self.line(f"int {failure};")
            self.line(f"TW_TRY(tw_download(&{failure}, {flag}.data, sizeof(int), stream));")
            self.line(f"if ({failure}) return cudaErrorInvalidValue;")
