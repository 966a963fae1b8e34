"""Intrinsics as LLVM IR: each is a small function that is always inlined, and its operands are loaded as words."""

from tilewright import intrinsics
from tilewright.codegen.llvm.builder import IrBuilder, IrValue, memory_type, vector_type
from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Buffer, Load, Var


def as_words(read: Load, step: Var, words: dict[tuple[Buffer, int], Buffer]) -> Load:
    """The elements that `read` takes as `step` runs, as one integer. `words` keeps the buffers seen in that way."""
    buffer, count = read.buffer, int(step.hi) + 1
    if (buffer, count) not in words:
        dtype = f"int{8 * count * dtypes.itemsize(buffer.dtype)}"
        words[buffer, count] = Buffer(buffer.name, [buffer.size // count], dtype, buffer.scope)
    return Load.make(words[buffer, count], (arith.floordiv(buffer.offset(read.args) - step, count),))


def call_intrinsic(b: IrBuilder, name: str, total: IrValue, words: list[IrValue]) -> IrValue:
    intrinsic, arguments = intrinsics.named(name), [total]
    for operand, value in zip(intrinsic.operands, words, strict=True):
        element, count = memory_type(operand.dtype), value.lanes * intrinsic.depth
        arguments.append(b.emit(f"bitcast {value} to {vector_type(element, count)}", element, count))
    labels = ["total", *(operand.buffer.name for operand in intrinsic.operands)]
    parameters = ", ".join(f'{value.type} %"{label}"' for value, label in zip(arguments, labels, strict=True))
    header = f'define internal {total.type} @"{name}"({parameters}) alwaysinline #0'
    b.module.declarations[f"{header} {{\n{intrinsic.llvm}\n}}"] = None
    b.module.extensions.update(set(intrinsic.features) - set(b.module.target.instructions.features))
    return b.emit(f'call {total.type} @"{name}"({", ".join(map(str, arguments))})', total.element, total.lanes)
