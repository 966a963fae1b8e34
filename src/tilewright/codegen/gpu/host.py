"""The host's side of a GPU program, as LLVM IR: the same entry function, with requests in place of kernels.

A request is a call to `runtime/gpu/session.c`, which calls the driver. `runtime.program.REQUESTS` lists the
general ones, and each kernel is one more.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilewright.codegen.draft import Source
from tilewright.codegen.entry import bytes_of
from tilewright.codegen.gpu.kernels import KernelFile
from tilewright.codegen.llvm.functions import emit_function
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Buffer, Expr, Var
from tilewright.ir.stmt import Allocate, Call, Function, Launch, Stmt, block, map_children
from tilewright.lower.gpu.mirrors import DOWNLOAD, UPLOAD
from tilewright.runtime import abi
from tilewright.runtime.program import REQUESTS, DeviceModule
from tilewright.target import Target

# A model's entry function copies only to read sizes that a kernel has computed.
_REQUEST_FOR = {
    "tw_acquire": "acquire",
    "tw_acquire_output": "acquire",
    "tw_release": "release",
    "tw_append": "append",
    "tw_copy": "download",
    DOWNLOAD: "download",
    UPLOAD: "upload",
}


@dataclass(frozen=True)
class GpuSource(Source):
    """The host's LLVM IR, and the kernels that it launches."""

    module: DeviceModule

    @property
    def listing(self) -> str:
        return self.module.text


def emit_for_gpu(function: Function, target: Target, file: KernelFile) -> GpuSource:
    """`file` is an empty one, of the dialect that is wanted."""
    file.add(function)
    slots: dict[Buffer, Buffer] = {}

    def address(arg: Expr | Buffer | tuple[Buffer, int]) -> Expr | Buffer | tuple[Buffer, int]:
        return scalar.load(slots[arg], [0]) if isinstance(arg, Buffer) and arg in slots else arg

    def visit(stmt: Stmt) -> Stmt:
        match stmt:
            case Launch():
                launched = file.launches[stmt]
                words = [_word(item) if isinstance(item, Var) else address(item) for item in launched.arguments]
                return Call(f"tw_launch_{launched.kernel.name}", (*stmt.grid, *words))
            case Allocate(buffer, body) if buffer.scope == "device":
                slot = slots[buffer] = Buffer(buffer.name, [1], dtypes.POINTER, "stack")
                acquire = Call("tw_gpu_acquire", (slot, arith.index(bytes_of(buffer))))
                return block([acquire, visit(body), Call("tw_gpu_release", (address(buffer),))])
            case Call(name, args):
                return Call(f"tw_gpu_{_REQUEST_FOR[name]}", tuple(map(address, args)))
        return map_children(stmt, visit)

    body = visit(function.body)
    host = emit_function(replace(function, body=body, variables=(*function.variables, *slots.values())), target)
    text = file.text(f"Written by Tilewright for {target}.")
    kernels = tuple(launched.kernel for launched in file.launches.values())
    return GpuSource(host.text, host.messages | file.messages, DeviceModule(text, kernels))


def _word(symbol: Var) -> Expr:
    """64 bits that begin with those of a symbol, which may be a float or a flag that a model has read."""
    bits = scalar.reinterpret(symbol, dtypes.carrier(symbol.dtype)) if dtypes.is_float(symbol.dtype) else symbol
    return scalar.cast(bits, dtypes.INDEX)


def with_gpu_memory(entry: Function) -> Function:
    """A model's entry function, keeping its values on the GPU."""

    def visit(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Call) and stmt.name in _REQUEST_FOR:
            return Call(f"tw_gpu_{_REQUEST_FOR[stmt.name]}", stmt.args)
        return map_children(stmt, visit)

    return replace(entry, body=visit(entry.body))


def request_stubs(modules: Sequence[DeviceModule], target: Target) -> str:
    """Defines each request: it puts its number and arguments in an array, for the session that the context names."""
    requests = [(f"tw_gpu_{name}", count) for name, count in REQUESTS.items()]
    requests += [(f"tw_launch_{k.name}", 3 + k.arguments) for module in modules for k in module.kernels]
    lines = [f'target triple = "{target.triple}"']
    for number, (name, count) in enumerate(requests):
        words = [f"%a{at}" for at in range(count)]
        lines.append(f"define i32 @{name}({', '.join(['ptr %context', *(f'i64 {word}' for word in words)])}) {{")
        lines.append(f"  %request = alloca [{count + 1} x i64]")
        for at, word in enumerate([str(number), *words]):
            lines += [f"  %p{at} = getelementptr i64, ptr %request, i64 {at}", f"  store i64 {word}, ptr %p{at}"]
        lines += [
            f"  %field = getelementptr i8, ptr %context, i64 {abi.Context.gpu.offset}",
            "  %session = load ptr, ptr %field",
            "  %answer = load ptr, ptr %session",
            f"  %step_field = getelementptr i8, ptr %context, i64 {abi.Context.step.offset}",
            "  %step = load i64, ptr %step_field",
            "  %status = call i32 %answer(ptr %session, i64 %step, ptr %request)",
            "  ret i32 %status",
            "}",
        ]
    return "\n".join(lines)
