"""The order of the passes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tilewright.errors import ScheduleError
from tilewright.ir.stmt import Function, Stmt
from tilewright.ir.verify import verify
from tilewright.lower.choices import branch_wide_choices, decide_by_whole_vectors
from tilewright.lower.depth import limit_depth
from tilewright.lower.flatten import flatten_buffers
from tilewright.lower.instructions import check_operands
from tilewright.lower.interleaving import interleave_stores
from tilewright.lower.lanes import unmask_tiles
from tilewright.lower.loops import build_loops
from tilewright.lower.nests import Nest, resolve_nests
from tilewright.lower.peel import peel_tails
from tilewright.lower.polynomials import expand_math
from tilewright.lower.round_trips import skip_round_trips
from tilewright.lower.scratch import hoist_scratch
from tilewright.lower.tables import tabulate_byte_functions
from tilewright.lower.tails import specialise_tiles
from tilewright.lower.tighten import tighten_loops
from tilewright.lower.unroll import unroll_loops
from tilewright.schedule import Schedule
from tilewright.target import Target
from tilewright.tensor import Formula, Tensor

_Code = TypeVar("_Code", bound=Stmt)

PASSES: tuple[Callable[[Stmt], Stmt], ...] = (
    tabulate_byte_functions,
    skip_round_trips,
    tighten_loops,
    specialise_tiles,
    unmask_tiles,
    peel_tails,
    flatten_buffers,
    interleave_stores,
    unroll_loops,
    decide_by_whole_vectors,
    branch_wide_choices,
    limit_depth,
    expand_math,
    hoist_scratch,
)


@dataclass(frozen=True)
class Lowering:
    """How a back end lowers: what makes statements of a schedule's nests, and the passes that follow."""

    build: Callable[[Sequence[Nest], Sequence[Tensor], Target], Stmt]
    passes: Sequence[Callable[[Stmt], Stmt]]


LOOPS = Lowering(build_loops, PASSES)


@dataclass(frozen=True)
class Lowered:
    """`function` takes `arguments`, then `constants`, then the formula's symbols.

    `arguments` are the formula's, less its weights. `constants` are what the code reads in their
    place: the weights themselves, or packed and transformed forms to be computed at compile time.
    """

    function: Function
    arguments: tuple[Tensor, ...]
    constants: tuple[Tensor, ...]
    outline: Stmt  # The loops before any pass, for people to read.


def lower(formula: Formula, schedule: Schedule, target: Target, lowering: Lowering, name: str = "kernel") -> Lowered:
    for tensor in formula.outputs:
        if schedule[tensor].inlined or schedule[tensor].attachment:
            raise ScheduleError(f"{tensor.name!r} is an argument of the kernel, so it must be computed at the root")
    nests = resolve_nests(schedule, formula.outputs, target)
    read = [tensor for nest in nests for tensor in schedule.inputs_of(nest.stage)]
    constants = tuple(dict.fromkeys(t for t in read if t.op.constant and t not in formula.outputs))
    arguments = tuple(t for t in formula.arguments if t in formula.outputs or not t.op.constant)

    outline = lowering.build(nests, formula.outputs, target)
    if any(nest.intrinsic for nest in nests):
        check_operands(outline)
    body = run_passes(lowering.passes, outline)
    function = Function(name, (*arguments, *constants), tuple(formula.symbols), body)
    verify(function)
    return Lowered(function, arguments, constants, outline)


def run_passes(passes: Sequence[Callable[[_Code], _Code]], code: _Code) -> _Code:
    for run in passes:
        code = run(code)
    return code
