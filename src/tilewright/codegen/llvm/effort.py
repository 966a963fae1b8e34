"""Whether a parallel loop over open sizes is worth waking other threads for, which only a run can tell."""

from tilewright.analysis.work import instructions_in
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Instruction
from tilewright.ir.rewrite import substitute
from tilewright.ir.stmt import For, If, Prefetch, Stmt, Store, While, children

_WORTH_THREADS = 48_000  # Instructions: about four microseconds' worth.
_LOAD_AND_STORE = 6  # A store to memory, with the loads that go with it, takes as long as so many instructions.
_LINE_OF_WEIGHTS = 20  # And so does a cache line that has to be fetched.


def is_too_short_to_share(loop: For) -> Expr:
    """A condition on the sizes. It is false if they are fixed, since the schedule has then decided."""
    total = _instructions(loop)
    return scalar.convert(total is not None and bool(total.vars) and total < _WORTH_THREADS)


def _instructions(stmt: Stmt) -> Expr | None:
    """Roughly how many it runs, going by each loop's first iteration and each branch's first side. None if unknown."""
    if isinstance(stmt, Store):
        own = len(stmt.value.operands) if isinstance(stmt.value, Instruction) else instructions_in(stmt.value)
        return arith.index(own + _LOAD_AND_STORE * (stmt.buffer.scope != "register"))
    if isinstance(stmt, Prefetch):
        return arith.index(_LINE_OF_WEIGHTS)
    if isinstance(stmt, While):
        return None
    total = arith.index(0)
    for child in (stmt.then,) if isinstance(stmt, If) else children(stmt):
        if (part := _instructions(child)) is None:
            return None
        total += part
    if not isinstance(stmt, For) or stmt.kind == "vectorized":
        return total
    if stmt.extent.reads or any(var.extent is None and var.lo < 0 for var in stmt.extent.vars):
        return None
    return arith.mul(stmt.extent, substitute(total, {stmt.var: 0}))
