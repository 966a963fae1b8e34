"""The order of the passes for a GPU, where each root stage is one launch."""

from collections.abc import Callable, Sequence

from tilewright.ir.stmt import Launch, Producer, Stmt, map_children
from tilewright.lower.depth import limit_launch_depth
from tilewright.lower.gpu.barriers import place_barriers
from tilewright.lower.gpu.double_buffers import double_buffers
from tilewright.lower.gpu.guards import sink_guards
from tilewright.lower.gpu.matrices import asynchronous_copies
from tilewright.lower.gpu.mirrors import run_on_host
from tilewright.lower.gpu.nests import LaunchWriter
from tilewright.lower.gpu.vthreads import interleave_virtual_threads
from tilewright.lower.loops import build_loops
from tilewright.lower.pipeline import PASSES, Lowering, run_passes
from tilewright.lower.tree import Nest
from tilewright.lower.unroll import unroll_tables
from tilewright.target import Target
from tilewright.target.gpus import gpu_of
from tilewright.tensor import Tensor

LAUNCH_PASSES: tuple[Callable[[Launch], Launch], ...] = (
    asynchronous_copies,
    sink_guards,
    interleave_virtual_threads,
    double_buffers,
    unroll_tables,
    place_barriers,
    limit_launch_depth,
)


def _lower_stages(stmt: Stmt) -> Stmt:
    """Runs the passes that suit each stage. A producer outside any launch is for the host."""
    if isinstance(stmt, Launch):
        return run_passes(LAUNCH_PASSES, stmt)
    if isinstance(stmt, Producer):
        return run_on_host(run_passes(PASSES, stmt.body))
    return map_children(stmt, _lower_stages)


def _build_launches(nests: Sequence[Nest], outputs: Sequence[Tensor], target: Target) -> Stmt:
    return build_loops(nests, outputs, target, LaunchWriter(gpu_of(target)))


LAUNCHES = Lowering(_build_launches, (_lower_stages,))
