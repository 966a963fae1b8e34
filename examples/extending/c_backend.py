"""A back end: `target="c"` prints each kernel's loops as plain C, on one thread, and compiles that with `cc`."""

import math
import subprocess
import tempfile
from pathlib import Path

from tilewright.autoschedule import auto_schedule, least_cycles
from tilewright.backends import Backend, register
from tilewright.codegen.draft import Source
from tilewright.errors import CompileError, unknown_node
from tilewright.ir import dtypes
from tilewright.ir.expr import Affine, Const, Fail, Load, Op, Var
from tilewright.ir.stmt import Allocate, Block, For, If, Let, Prefetch, Store
from tilewright.lower import Lowering
from tilewright.lower.loops import build_loops
from tilewright.lower.tighten import tighten_loops
from tilewright.runtime import abi
from tilewright.target import Target, TargetKind, host_target

TYPES = {"float32": "float", "bool": "_Bool", "int32": "int32_t", "int64": "int64_t", dtypes.INDEX: "int64_t"}
# They keep the rules of `ir.semantics`. The operations and types that are left out are errors, not guesses.
ANY_TYPE = {
    "add": "({} + {})", "sub": "({} - {})", "div": "({} / {})", "neg": "(-{})",
    "lt": "({} < {})", "le": "({} <= {})", "eq": "({} == {})", "ne": "({} != {})",
    "and": "({} & {})", "or": "({} | {})", "select": "({} ? {} : {})",
}  # fmt: skip
FLOATS = {name: f"{name}f({{}})" for name in ("exp", "log", "sqrt", "tanh", "erf")} | {
    "min": "minimum({}, {})", "max": "maximum({}, {})", "scale": "scale({}, {})",
}  # fmt: skip
INDICES = {"min": "least({}, {})", "max": "most({}, {})", "floordiv": "floordiv({}, {})", "mod": "mod({}, {})"}
OPERATIONS = {"float32": FLOATS, dtypes.INDEX: INDICES, "bool": {"not": "(!{})"}}
PRELUDE = """#include <math.h>
#include <stdint.h>
void *tw_allocate(int32_t *context, int64_t bytes);
int32_t tw_release(int32_t *context, void *block);
static inline float minimum(float a, float b) { return a < b || a != a ? a : b; }
static inline float maximum(float a, float b) { return a > b || a != a ? a : b; }
static inline float scale(float entry, float x) { return entry == 0 ? -0.0f : entry * x; }
static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t floordiv(int64_t a, int64_t b) { return b ? a / b - (a % b && (a < 0) != (b < 0)) : 0; }
static inline int64_t mod(int64_t a, int64_t b) { return b ? a - floordiv(a, b) * b : 0; }"""


def c_type(dtype):
    if dtype not in TYPES:
        raise CompileError(f"the C emitter has no type for {dtype}")
    return TYPES[dtype]


def literal(value, dtype):
    if not isinstance(value, float):
        return f"({c_type(dtype)}){int(value)}"
    text = value.hex() if math.isfinite(value) else str(value).upper().replace("INF", "INFINITY")
    return f"({c_type(dtype)}){text}"


class Writer:
    """Writes one kernel. Variables are numbered, so no name of a user's becomes code."""

    def __init__(self):
        self.names, self.tables, self.messages = {}, {}, {}

    def name(self, item):
        return self.names.setdefault(item, f"v{len(self.names)}")

    def element(self, buffer, indices):
        if buffer.table is not None:
            entries = ", ".join(literal(entry, buffer.dtype) for entry in buffer.table.ravel().tolist())
            self.tables[buffer] = f"static const {c_type(buffer.dtype)} {self.name(buffer)}[] = {{{entries}}};"
        return f"{self.name(buffer)}[{self.value(buffer.offset(indices))}]"

    def value(self, node):
        match node:
            case Const():
                return literal(node.value, node.dtype)
            case Var():
                return self.name(node)
            case Affine():
                terms = (f"{self.value(atom)} * {c}" for atom, c in zip(node.args, node.coefficients, strict=True))
                return f"({' + '.join([*terms, str(node.constant)])})"
            case Load():
                return self.element(node.buffer, node.args)
            case Fail():  # The context begins with the run's error number.
                number = abi.error_number(str(node.message))
                self.messages[number] = str(node.message)
                return f"(*context = {number}, 0)"
            case Op(name="cast") if not dtypes.is_float(node.args[0].dtype):
                return f"({c_type(node.dtype)}){self.value(node.args[0])}"
            case Op(name="mul"):  # An index may have many factors.
                return f"({' * '.join(map(self.value, node.args))})"
            case Op() if form := (ANY_TYPE | OPERATIONS.get(node.dtype, {})).get(node.name):
                return form.format(*map(self.value, node.args))
        raise unknown_node("the C emitter", node.name if isinstance(node, Op) else node)

    def statement(self, stmt):
        match stmt:
            case Block(stmts):
                return "\n".join(map(self.statement, stmts))
            case Store(buffer, indices, value):
                return f"{self.element(buffer, indices)} = {self.value(value)};"
            case Let(var, value):
                return f"{c_type(var.dtype)} {self.name(var)} = {self.value(value)};"
            case If(condition, then, otherwise):
                return f"if ({self.value(condition)}) {self.braced(then)} else {self.braced(otherwise)}"
            case For(var, _, body):  # Parallel, vectorized and unrolled loops all mean what a serial one does.
                i = self.name(var)
                return f"for (int64_t {i} = 0; {i} < {self.value(stmt.extent)}; ++{i}) {self.braced(body)}"
            case Allocate(buffer, body) if buffer.scope != "heap":
                return f"{{ {c_type(buffer.dtype)} {self.name(buffer)}[{buffer.size}];\n{self.statement(body)} }}"
            case Allocate(buffer, body):
                name, count = (
                    self.name(buffer),
                    buffer.size if isinstance(buffer.size, int) else self.value(buffer.size),
                )
                return (
                    f"{{ {c_type(buffer.dtype)} *{name} = tw_allocate(context, {count} * sizeof *{name});\n"
                    f"if (!{name}) return {abi.OUT_OF_MEMORY};\n{self.statement(body)}\ntw_release(context, {name}); }}"
                )
            case Prefetch():
                return ""
        raise unknown_node("the C emitter", stmt)

    def braced(self, stmt):
        return f"{{\n{self.statement(stmt)}\n}}"


class CTarget(Target):
    """This machine, as C sees it: there are no special instructions, and its tuning records are its own."""

    kind = level = "c"
    kernel_features = ()


class CBackend(Backend):
    kind = TargetKind("c", options=(), describe=lambda options: CTarget(**vars(host_target())))
    schedule = staticmethod(auto_schedule)
    least_cycles = staticmethod(least_cycles)
    lowering = Lowering(build_loops, passes=[tighten_loops])
    language = "c"

    def emit(self, function, target):
        writer = Writer()
        parameters = [
            "int32_t *context",
            *(f"{c_type(buffer.dtype)} *restrict {writer.name(buffer)}" for buffer in function.buffers),
            *(f"{c_type(size.dtype)} {writer.name(size)}" for size in function.sizes),
        ]
        body = writer.statement(function.body)
        definition = f"int32_t {function.name}({', '.join(parameters)}) {{\n{body}\nreturn *context;\n}}\n"
        return Source("\n".join([PRELUDE, *writer.tables.values(), definition]), writer.messages)

    def compile(self, source, target):
        with tempfile.TemporaryDirectory() as folder:
            result = Path(folder, "kernel.o")
            command = ["cc", "-O1", "-fPIC", "-fwrapv", "-c", "-x", "c", "-", "-o", result]
            compiler = subprocess.run(command, input=source.text, text=True, capture_output=True, check=False)
            if compiler.returncode:
                raise CompileError(f"cc rejected a kernel: {compiler.stderr[:500]}")
            return result.read_bytes()


register(CBackend())
