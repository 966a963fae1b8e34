"""`tvm.lower` and `tvm.build`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tilewright as tw
from tilewright.backends import backend_of
from tilewright.classic.errors import UnsupportedError
from tilewright.classic.modules import Function, Module
from tilewright.classic.packed import Extern, Pipeline
from tilewright.classic.schedules import create_schedule
from tilewright.classic.targets import Target, target_or_current, thread_count
from tilewright.driver.ignored import warn_ignored
from tilewright.errors import FormulaError, UsageError
from tilewright.ir.expr import Load, Var
from tilewright.ir.stmt import BOUND_KINDS
from tilewright.lower.nests import resolve_nests
from tilewright.runtime.kernel import Kernel
from tilewright.schedule import Schedule
from tilewright.target import parse_target
from tilewright.tensor import Placeholder, Tensor
from tilewright.tensor.core import topological_order


def _as_tensor(argument: Any) -> Tensor:
    if isinstance(argument, Var) and argument.extent is None:
        carrier = Placeholder(argument.name)
        carrier.outputs = (Tensor(carrier, argument.name, (argument, 0), "bool"),)
        return carrier.outputs[0]
    argument = argument.buffer if isinstance(argument, Load) and not argument.args else argument
    if not isinstance(argument, Tensor):
        raise FormulaError(f"a function's arguments are tensors and te.var; {argument!r} is neither")
    return argument


@dataclass(frozen=True, repr=False)
class LoopProgram:
    """A schedule as it was when it was lowered. It prints as loops, and `build` takes it."""

    schedule: Schedule
    arguments: Sequence[Any]
    name: str

    def __repr__(self) -> str:
        tensors = [t for t in map(_as_tensor, self.arguments) if t in self.schedule._stage_of]
        outputs = [t for stage in self.schedule.stages for t in stage.tensors if t in self.schedule.outputs]
        read_in_python = [t for s in self.schedule.stages if isinstance(s.op, Extern) for t in s.op.sources]
        stored = [t for t in (*tensors, *outputs, *read_in_python) if not isinstance(t.op, Placeholder)]
        is_bound = any(kind in BOUND_KINDS for stage in self.schedule.stages for kind in stage.kinds.values())
        target = parse_target("cuda" if is_bound else None)
        loops = backend_of(target).lowering.build(resolve_nests(self.schedule, stored, target), stored, target)
        externs = [stage.op for stage in self.schedule.stages if isinstance(stage.op, Extern)]
        notes = [f"# {op.name} is computed by {op.call.name}" for op in externs]
        head = f"def {self.name}({', '.join(map(repr, self.arguments))}):"
        return "\n    ".join([head, *notes, *repr(loops).splitlines()])

    def script(self, *style: Any, **named_style: Any) -> str:
        del style, named_style  # Loops print in one way.
        return repr(self)

    astext = script

    def show(self, *style: Any, **named_style: Any) -> None:
        print(self.script(*style, **named_style))

    def __getitem__(self, name: str) -> LoopProgram:
        if name != self.name:
            raise KeyError(name)
        return self

    def compile(self, target: Target) -> Function:
        tensors = list(map(_as_tensor, self.arguments))

        def build(arguments: list[Tensor]) -> Kernel:
            return tw.build(arguments, self.schedule, target=target.native, threads=thread_count())

        calls_python = any(isinstance(op, Extern) for op in topological_order(tensors))
        return Function(
            self.name,
            Pipeline(tensors, build) if calls_python else build(tensors),
            [at for at, tensor in enumerate(tensors) if type(tensor.op) is not Placeholder],
            [at for at, argument in enumerate(self.arguments) if isinstance(argument, Var)],
            backend_of(parse_target(target.native)).language,
        )


def lower(
    inp: Any, args: Sequence[Any] | None = None, name: str = "main", binds: Any = None, simple_mode: bool = False
) -> LoopProgram:
    del simple_mode  # It only shortened what was printed.
    if isinstance(inp, LoopProgram):
        return inp
    if binds:
        raise UnsupportedError("binds=", "leave it out: every argument is a dense array")
    if not isinstance(inp, Schedule) or args is None:
        raise UsageError("give a schedule from te.create_schedule, and the list of the function's tensors")
    return LoopProgram(inp.copy(), list(args), name)


def create_prim_func(ops: Sequence[Any]) -> LoopProgram:
    return lower(create_schedule([t for t in map(_as_tensor, ops) if type(t.op) is not Placeholder]), ops)


def build(
    inputs: Any,
    args: Sequence[Any] | None = None,
    target: Any = None,
    target_host: Any = None,
    runtime: Any = None,
    name: str | None = "default_function",
    binds: Any = None,
) -> Module:
    if isinstance(runtime, str):  # Before 0.9 there was no `runtime`, and the name came in its place.
        name, runtime = runtime, None
    warn_ignored("tvm.build", "there is one runtime", runtime=runtime)
    if isinstance(args, str | Target) and not isinstance(inputs, Schedule):
        args, target = None, args
    groups = inputs.items() if isinstance(inputs, Mapping) else [(target, inputs)]
    return Module(
        [
            lower(program, args, name or "default_function", binds).compile(target_or_current(where, target_host))
            for where, programs in groups
            for program in (programs if isinstance(programs, list | tuple) else [programs])
        ]
    )
