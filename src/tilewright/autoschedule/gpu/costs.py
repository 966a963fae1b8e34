"""What the GPU's rules share: rough costs in cycles, and the splitting of a long reduction among blocks."""

from collections.abc import Sequence

from tilewright.autoschedule.view import View
from tilewright.ir import dtypes
from tilewright.ir.expr import Var
from tilewright.lower.tree import Loop
from tilewright.target.gpus import gpu_of

LAUNCH = 4000  # Between the end of one kernel and the first useful work of the next.
MEMORY_LATENCY = 500
RESIDENT_THREADS = 1024  # On one processor, at a usual number of registers.
L2_SPEEDUP = 3  # Its bandwidth over that of memory.


def ceildiv(a: int, b: int) -> int:
    return -(-a // b)


def memory_cycles(view: View) -> float:
    """To read each operand and write the result once."""
    loops = (*view.spatial, *view.reducing)
    sizes = {access.tensor: view.footprint(access, loops) for access in (*view.operands, *view.epilogue, view.store)}
    return sum(sizes.values()) / gpu_of(view.setting.target).memory_bytes_per_cycle


def slicing_cycles(view: View, slices: int) -> float:
    """What it costs to store that many partial results and add them in another launch."""
    size = view.extent(*view.spatial) * dtypes.itemsize(view.nest.sources[0].dtype) if slices > 1 else 0
    return (slices > 1) * LAUNCH + 2 * slices * size / gpu_of(view.setting.target).memory_bytes_per_cycle


def fused(view: View, loops: Sequence[Loop | Var]) -> Var:
    """One loop for all of `loops`, in this order, at the end of the nest."""
    stage, axes = view.stage, [loop.axis if isinstance(loop, Loop) else loop for loop in loops]
    stage.reorder(*(axis for axis in stage.loops if axis not in set(axes)), *axes)
    return stage.fuse(*axes) if len(axes) > 1 else axes[0]


def slice_reduction(view: View, depth: Sequence[Loop], slices: int) -> None:
    """Leaves the stage adding up the partial results of a new one. Both are still to be scheduled."""
    part, _ = view.stage.split(fused(view, depth), nparts=slices)
    view.stage.schedule.rfactor(view.stage.tensors[0], part)


def allowed_blocks(view: View, sizes: Sequence[int]) -> list[int]:
    """Those numbers of threads that the GPU can have in a block, or else its largest."""
    most = gpu_of(view.setting.target).max_threads
    return [size for size in sizes if size <= most] or [most]
