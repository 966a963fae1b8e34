"""The device's part of a file: a kernel for each launch."""

from collections.abc import Sequence
from dataclasses import dataclass

from tilewright.codegen.gpu.dialect import Dialect, kind_of
from tilewright.codegen.gpu.helpers import helpers_for
from tilewright.codegen.gpu.spelling import comment, identifier
from tilewright.codegen.gpu.statements import KernelWriter
from tilewright.codegen.gpu.values import indented
from tilewright.ir import dtypes
from tilewright.ir.expr import Buffer, Var
from tilewright.ir.stmt import Call, Function, Launch, Stmt, Store, allocated_in, walk_stmts
from tilewright.lower.gpu.barriers import straighten_barriers
from tilewright.lower.gpu.launches import shared_offsets
from tilewright.lower.gpu.mirrors import UPLOAD
from tilewright.runtime.program import DeviceKernel
from tilewright.target.gpus import STATIC_SHARED_BYTES

_LINE = 120


@dataclass(frozen=True)
class Launched:
    kernel: DeviceKernel
    arguments: tuple[Buffer | Var, ...]


def written_in(body: Stmt) -> set[Buffer]:
    uploads = [node.args[0] for node in walk_stmts(body) if isinstance(node, Call) and node.name == UPLOAD]
    stores = [node.buffer for node in walk_stmts(body) if isinstance(node, Store)]
    return {buffer for buffer in (*stores, *uploads) if isinstance(buffer, Buffer)}


def type_of_parameter(item: Buffer | Var, written: set[Buffer], dialect: Dialect) -> str:
    if isinstance(item, Var):
        return dialect.stored_type(kind_of(item))
    return f"{dialect.global_space}{'' if item in written else 'const '}{dialect.stored_type(item.dtype)}*"


def definition(notes: Sequence[str], head: str, parameters: Sequence[str], body: list[str]) -> str:
    line = f"{head}({', '.join(parameters)}) {{"
    spread = [f"{head}(", "    " + ",\n    ".join(parameters) + ") {"]
    return "\n".join([*map(comment, notes), *([line] if len(line) <= _LINE else spread), *indented(body), "}"])


class KernelFile:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.launches: dict[Launch, Launched] = {}
        self.messages: dict[int, str] = {}
        self.names: set[str] = set()
        self._kernels: list[str] = []

    def add(self, function: Function) -> None:
        """The kernels of a lowered formula."""
        self.names.add(function.name)
        for node in walk_stmts(function.body):
            if isinstance(node, Launch):
                self._add_kernel(function, node)

    def text(self, *heading: str, host: str = "") -> str:
        kernels = "\n\n".join(self._kernels)
        helpers = "\n".join(helpers_for(kernels + host, self.dialect))
        parts = ["\n".join(map(comment, heading)), self.dialect.preamble, helpers, kernels, host]
        return "\n\n".join(filter(None, parts)) + "\n"

    def _add_kernel(self, function: Function, launch: Launch) -> None:
        dialect, name = self.dialect, identifier(f"{function.name}_{launch.name}", self.names)
        self.names.add(name)
        offsets, shared_bytes = shared_offsets(launch)
        is_dynamic = bool(dialect.dynamic_shared) and shared_bytes > STATIC_SHARED_BYTES
        writer = KernelWriter(dialect, self.names, offsets if is_dynamic else {})
        values = writer.values
        scratch = [buffer for buffer in allocated_in(function.body) if buffer.scope == "device"]
        outside: list[Buffer | Var] = [*function.buffers, *scratch, *function.sizes]
        for item in outside:
            values.declare(item)
        for kind, var in sorted(launch.indices.items()):
            index = dialect.block_index if kind.startswith("block") else dialect.thread_index
            declared = f"const {dialect.type_of(var)} {values.declare(var, wanted=kind[0] + kind[-1])}"
            writer.line(
                f"{declared} = {index.format(axis=kind[-1], number='xyz'.index(kind[-1]))};  {comment(var.name)}"
            )
        writer.statement(straighten_barriers(launch.body) if dialect.straightens_barriers else launch.body)

        arguments, written = tuple(item for item in outside if item in values.used), written_in(launch)
        typed = [(type_of_parameter(item, written, dialect), values.scopes[0].names[item]) for item in arguments]
        parameters, prologue = self._parameters(
            typed + [(f"{dialect.global_space}int*", "status")] * bool(values.messages)
        )
        x, y, z = launch.block
        notes = [
            f"{launch.name}: a grid of ({', '.join(map(str, launch.grid))}) blocks, each of ({x}, {y}, {z}) threads.",
            *(f"Sets *status to {number} if {message}." for number, message in values.messages.items()),
        ]
        head = f"{dialect.kernel.format(x=x, y=y, z=z, threads=x * y * z)} {name}"
        self._kernels.append(definition(notes, head, parameters, [*prologue, *writer.shared, *values.scopes[0].lines]))
        self.messages |= values.messages
        widths = tuple(dtypes.itemsize(kind_of(item)) for item in arguments if isinstance(item, Var))
        kernel = DeviceKernel(name, (x, y, z), len(arguments), bool(values.messages), shared_bytes * is_dynamic, widths)
        self.launches[launch] = Launched(kernel, arguments)

    def _parameters(self, typed: Sequence[tuple[str, str]]) -> tuple[list[str], list[str]]:
        """The parameters for these types and names, and the lines that make pointers of any offsets among them."""
        dialect, parameters, prologue = self.dialect, [], []
        for at, (kind, name) in enumerate(typed):
            declared = f"{kind} {dialect.restrict} {name}" if kind.endswith("*") else f"{kind} {name}"
            if kind.endswith("*") and dialect.takes_offsets:
                parameters.append(f"{dialect.global_space}char* tw_buffer{at}, {dialect.long} tw_offset{at}")
                prologue.append(f"{declared} = ({kind})(tw_buffer{at} + tw_offset{at});")
            else:
                parameters.append(declared)
        return parameters, prologue
