"""Hand-written schedules for a GPU."""

from support.formulas import matmul
from tilewright import te

BX, BY, BZ, TX, TY = map(te.thread_axis, ["blockIdx.x", "blockIdx.y", "blockIdx.z", "threadIdx.x", "threadIdx.y"])


def cut(stage, axis, block, virtual, threads):
    """A loop as the block's, the virtual thread's, the thread's and the thread's own."""
    outer, inner = stage.split(axis, block)
    virtual, inner = stage.split(inner, nparts=virtual)
    return outer, virtual, *stage.split(inner, nparts=threads)


def fetch_together(stage, rows, columns):
    row, rest = stage.split(rows, nparts=4)
    column, inner = stage.split(columns, nparts=4)
    _, lanes = stage.split(inner, 4)
    stage.reorder(row, column, rest, lanes)
    stage.bind(row, TY), stage.bind(column, TX), stage.vectorize(lanes)


def tiled(s, output, operands, rows, columns, double_buffered=False):
    """Two levels of caches under a register tile of 2 by 2 virtual threads. Returns the block's loops."""
    shared = [s.cache_read(tensor, "shared", [output]) for tensor in operands]
    local = [s.cache_read(tensor, "local", [output]) for tensor in shared]
    total = s.cache_write(output, "local")
    (by, vy, ty, y), (bx, vx, tx, x) = (cut(s[output], axis, 32, 2, 4) for axis in (rows, columns))
    s[output].reorder(by, bx, vy, vx, ty, tx, y, x)
    for axis, thread in zip(
        (by, bx, vy, vx, ty, tx), (BY, BX, "vthread", te.thread_axis((0, 2), "vthread"), TY, TX), strict=True
    ):
        s[output].bind(axis, thread)
    s[total].compute_at(s[output], tx)
    *taps, depth = s[total].op.reduce_axis
    outer, inner = s[total].split(depth, 8)
    s[total].reorder(*taps, outer, inner, *s[total].op.axis)
    for copy, near in zip(shared, local, strict=True):
        s[copy].compute_at(s[total], outer), s[near].compute_at(s[total], inner)
        fetch_together(s[copy], *s[copy].op.axis[-2:])
        if double_buffered:
            s[copy].double_buffer()
    return by


def tiled_matmul(m, k, n, double_buffered=False):
    A, B, C = matmul(m, n, k)
    s = te.create_schedule(C.op)
    s[C].pragma(tiled(s, C, [A, B], *C.op.axis, double_buffered), "auto_unroll_max_step", 64)
    return [A, B, C], s
