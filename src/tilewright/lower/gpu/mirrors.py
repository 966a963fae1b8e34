"""A stage written as loops runs on the host, on copies of the tensors that it touches."""

from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Buffer
from tilewright.ir.rewrite import buffers_read
from tilewright.ir.stmt import Allocate, Call, Stmt, Store, all_exprs, allocated_in, block, relocate, walk_stmts

DOWNLOAD, UPLOAD = "tw_download", "tw_upload"  # Both take a destination, a source and a count of bytes.


def run_on_host(body: Stmt) -> Stmt:
    own = allocated_in(body)
    written = list(dict.fromkeys(n.buffer for n in walk_stmts(body) if isinstance(n, Store) and n.buffer not in own))
    read = [b for b in buffers_read(*all_exprs(body)) if b.table is None and b not in own and b not in written]
    mirrors = {buffer: Buffer(f"{buffer.name}_host", buffer.shape, buffer.dtype) for buffer in (*read, *written)}
    sizes = {buffer: arith.mul(buffer.size, dtypes.itemsize(buffer.dtype)) for buffer in mirrors}
    result = block([
        *(Call(DOWNLOAD, (mirrors[buffer], buffer, sizes[buffer])) for buffer in read),
        relocate(body, lambda buffer, at: (mirrors.get(buffer, buffer), at)),
        *(Call(UPLOAD, (buffer, mirrors[buffer], sizes[buffer])) for buffer in written),
    ])  # fmt: skip
    for mirror in mirrors.values():
        result = Allocate(mirror, result)
    return result
