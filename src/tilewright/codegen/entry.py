"""The parts of an entry function that kernels and models share. See `runtime.abi` for the contract."""

import itertools
from collections.abc import Sequence

from tilewright.errors import FormulaError
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Buffer, Expr, Op, Size, Var
from tilewright.ir.message import Message
from tilewright.ir.rewrite import evaluate_size, free_vars, substituter
from tilewright.ir.stmt import Call, Check, Function, Let, Stmt, block
from tilewright.runtime import abi
from tilewright.runtime.program import Port


def ports_of(buffers: Sequence[Buffer]) -> tuple[Port, ...]:
    """The ports that describe `buffers`. Different symbols of one name are told apart by primes."""
    names: dict[str, Var] = {}
    for var in free_vars(size for buffer in buffers for size in buffer.shape):
        name = var.name
        while name in names:
            name += "'"
        names[name] = var
    rename = substituter(
        {var: Var(name, dtype=var.dtype, lo=var.lo) for name, var in names.items() if name != var.name}
    )
    return tuple(
        Port(
            b.name,
            b.dtype,
            tuple(size if isinstance(size, int) else str(rename(size)) for size in b.shape),
        )
        for b in buffers
    )


def offset_pointer(pointer: Expr, offset: int) -> Expr:
    return Op.make("offset", dtypes.POINTER, (pointer, arith.index(offset)))


def bytes_of(buffer: Buffer) -> Size:
    return buffer.size * dtypes.itemsize(buffer.dtype)


class Frame:
    """The two arrays that an entry function is given."""

    def __init__(self, inputs: Sequence[Buffer], outputs: Sequence[Buffer] = ()) -> None:
        self.inputs = inputs
        self.pointers = Buffer("pointers", [1 + len(inputs) + len(outputs)], dtypes.POINTER)
        self.sizes = Buffer("sizes", [sum(len(port.shape) for port in (*inputs, *outputs))], dtypes.INDEX)

    def weights(self, offset: int) -> Expr:
        return offset_pointer(scalar.load(self.pointers, [0]), offset)

    def input(self, position: int) -> Expr:
        return scalar.load(self.pointers, [1 + position])

    def bind_symbols(self, required: Sequence[Var] = ()) -> list[Stmt]:
        """Works out each symbolic size from the inputs' dimensions, and checks the other dimensions."""
        dimensions = [(port, size) for port in self.inputs for size in port.shape]
        symbolic = [
            (port, size, scalar.load(self.sizes, [at]))
            for at, (port, size) in enumerate(dimensions)
            if isinstance(size, Expr)
        ]
        stmts: list[Stmt] = []
        known: set[Var] = set()
        for _, size, given in sorted(symbolic, key=lambda item: not isinstance(item[1], Var)) * 2:
            unknown = [var for var in size.vars if var not in known]
            step = arith.stride(size, unknown[0]) if len(unknown) == 1 else None
            if step is not None:
                stmts.append(Let(unknown[0], arith.maximum((given - (size - unknown[0] * step)) // step, 0)))
                known.add(unknown[0])
        for var in [*required, *free_vars(size for _, size in dimensions)]:
            if var not in known:
                raise FormulaError(f"the size {var.name!r} cannot be worked out from the shapes of the arguments")
        for port, size, given in symbolic:
            demand = f"{port.name!r} must be {ports_of([port])[0].describe()}"
            stmts.append(Check(given.equal(size), Message.of("{}, but has {} in place of {}", demand, given, size)))
        return stmts

    def function(self, body: Sequence[Stmt], variables: Sequence[Buffer] = ()) -> Function:
        return Function(abi.ENTRY, (self.pointers, self.sizes), (), block(body), tuple(variables))


def aligned(count: int) -> int:
    return -(-count // abi.ALIGNMENT) * abi.ALIGNMENT


def weight_bytes(constant: Buffer) -> int:
    """The room that a constant takes among the weights."""
    return aligned(evaluate_size(bytes_of(constant), {}))


def kernel_entry(
    kernel: Function, argument_count: int, told_sizes: Sequence[Var], checks: Sequence[Check]
) -> tuple[Function, Frame, list[int]]:
    """An entry that calls one kernel, its frame, and where each constant lies in the weights, then their end.

    With `told_sizes`, one more input holds the values of those symbols; a model's kernel may have
    sizes that its arguments' shapes do not reveal. Otherwise the sizes are a caller's, and must pass the `checks`.
    """
    told = Buffer("sizes", [len(told_sizes)], "int64", "stack")
    frame = Frame([*kernel.buffers[:argument_count], *([told] if told_sizes else [])])
    offsets = [0, *itertools.accumulate(map(weight_bytes, kernel.buffers[argument_count:]))]
    pointers = [*map(frame.input, range(argument_count)), *map(frame.weights, offsets[:-1])]
    if told_sizes:
        values = [Let(var, scalar.cast(scalar.load(told, [at]), var.dtype)) for at, var in enumerate(told_sizes)]
        bindings = [Call("tw_copy", (told, frame.input(argument_count), arith.index(bytes_of(told)))), *values]
    else:
        bindings = [*frame.bind_symbols(kernel.sizes), *checks]
    return frame.function([*bindings, Call(kernel.name, (*pointers, *kernel.sizes))], [told]), frame, offsets
