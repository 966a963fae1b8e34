"""Makes a launch of each root stage, and refuses those that a GPU cannot run."""

import itertools
import math

from tilewright.errors import ScheduleError
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Buffer, Expr
from tilewright.ir.message import Message
from tilewright.ir.stmt import (
    BLOCK_KINDS,
    BOUND_KINDS,
    THREAD_KINDS,
    Block,
    Check,
    For,
    Launch,
    Producer,
    Stmt,
    allocated_in,
    block,
    branch,
    children,
    map_children,
)
from tilewright.lower.tree import Nest
from tilewright.target import gpus


def enclose(nest: Nest, body: Stmt, gpu: gpus.Gpu) -> Stmt:
    """A stage's statements, as a launch or as a producer within one."""
    stage = nest.stage
    body = _unroll_short_loops(body, stage.unroll_budget)
    if nest.enclosing:
        return Producer(body, stage.double_buffered and nest.scope == "shared")
    if stage.scope != "global":
        raise ScheduleError(
            f"{stage.name!r} is in {stage.scope} memory, which no other launch can read; "
            "place it in its reader with compute_at"
        )
    unbound = [loop for loop in nest.loops if not loop.reduces and not loop.is_unit]
    if unbound and not any(kind in BOUND_KINDS for kind in stage.kinds.values()):
        raise ScheduleError(
            f"no loop of {stage.name!r} is bound, so one GPU thread would run all of {unbound[0].axis.name!r}; "
            "bind loops to blockIdx and threadIdx, or use compute_inline or compute_at"
        )
    for loop in reversed(nest.loops):
        body = For(loop.var, loop.kind, body) if loop.kind == "vthread" else body
    return launched(Launch(stage.name, nest.launch, body), gpu)


def launched(launch: Launch, gpu: gpus.Gpu) -> Stmt:
    """A launch, made if its grid is neither empty nor too large."""
    return block([*_check_extents(launch, gpu), branch(scalar.all_of(size > 0 for size in launch.grid), launch)])


def thread_number(nest: Nest) -> tuple[Expr, int]:
    """A thread's position in its block, in the order in which they form warps, and how many there are."""
    indices = [nest.launch[kind] for kind in reversed(THREAD_KINDS) if kind in nest.launch]
    sizes = [int(var.hi) + 1 for var in indices]
    return arith.ravel(indices, sizes), math.prod(sizes)


def is_storing_thread(nest: Nest) -> Expr:
    """Threads that differ only in indices which the stage does not spread over hold the same results."""
    spread = {loop.kind for loop in nest.loops if not loop.reduces}
    spare = [var for kind, var in nest.launch.items() if kind in THREAD_KINDS and kind not in spread]
    return scalar.all_of(var < 1 for var in spare if nest.scope != "register")


def _check_extents(launch: Launch, gpu: gpus.Gpu) -> list[Stmt]:
    """Returns the checks that have to wait for symbolic sizes."""
    checks: list[Stmt] = []
    for kind, limit in zip((*BLOCK_KINDS, *THREAD_KINDS), (*gpus.MAX_GRID, *gpu.max_block), strict=True):
        if (var := launch.indices.get(kind)) is None:
            continue
        loop = f"the loop {var.name!r} of {launch.name!r}"
        message = Message.of("{} has {} iterations, but {} allows {}", loop, var.size, kind, limit)
        if not isinstance(var.size, int):
            checks.append(Check(var.size <= limit, message))
        elif var.size > limit:
            raise ScheduleError(f"{message}; split it first")
    if math.prod(launch.block) > gpu.max_threads:
        loops = " by ".join(f"{v.size} of {v.name!r}" for kind, v in launch.indices.items() if kind in THREAD_KINDS)
        raise ScheduleError(
            f"{launch.name!r} has {math.prod(launch.block)} threads in a block ({loops}), "
            f"above {gpu.max_threads}; bind shorter loops"
        )
    return checks


def _room_for(buffer: Buffer) -> int:
    assert isinstance(buffer.size, int)
    return -(-max(buffer.size, 1) * dtypes.itemsize(buffer.dtype) // gpus.VECTOR_BYTES) * gpus.VECTOR_BYTES


def shared_offsets(launch: Launch) -> tuple[dict[Buffer, int], int]:
    """Where each buffer would lie in one piece of shared memory, and the size of that."""
    buffers = [buffer for buffer in allocated_in(launch) if buffer.scope == "shared"]
    *starts, end = itertools.accumulate(map(_room_for, buffers), initial=0)
    return dict(zip(buffers, starts, strict=True)), end


def check_storage(launch: Launch, gpu: gpus.Gpu) -> None:
    for memory, limit in (("shared", gpu.shared_bytes), ("local", gpus.MAX_LOCAL_BYTES)):
        buffers = [b for b in allocated_in(launch) if (b.scope == "shared") == (memory == "shared")]
        for buffer in buffers:
            if not isinstance(buffer.size, int):
                raise ScheduleError(
                    f"{buffer} is in the {memory} memory of {launch.name!r}, so its size must be fixed; "
                    "split the symbolic loop, and compute it inside the outer part"
                )
        if (total := sum(map(_room_for, buffers))) > limit:
            raise ScheduleError(
                f"{launch.name!r} needs {total} bytes of {memory} memory ({'; '.join(map(repr, buffers))}), "
                f"above {limit}; use smaller tiles"
            )


def _steps(stmt: Stmt) -> float:
    if isinstance(stmt, For):
        return stmt.var.size * _steps(stmt.body) if isinstance(stmt.var.size, int) else math.inf
    return sum(map(_steps, children(stmt)), 0 if children(stmt) or isinstance(stmt, Block) else 1)


def _unroll_short_loops(stmt: Stmt, budget: int) -> Stmt:
    if not budget:
        return stmt
    stmt = map_children(stmt, lambda child: _unroll_short_loops(child, budget))
    if isinstance(stmt, For) and stmt.kind == "serial" and _steps(stmt) <= budget:
        return For(stmt.var, "unrolled", stmt.body)
    return stmt
