"""Checks a function before LLVM sees it, since LLVM aborts the process on bad input."""

from tilewright.errors import CompileError
from tilewright.ir.dtypes import BOOL, INDEX
from tilewright.ir.expr import Buffer, Expr, Load, Reduce, Var
from tilewright.ir.stmt import (
    BUILT_IN,
    Allocate,
    Block,
    Check,
    For,
    Function,
    If,
    Launch,
    Let,
    Stmt,
    Store,
    While,
    children,
    own_exprs,
)


def verify(function: Function) -> None:
    """Raises `CompileError`, quoting the guilty line, if a name is unbound or a type is wrong."""
    bound: set[Var | Buffer] = {*function.sizes, *function.buffers, *function.variables, *BUILT_IN}
    well_formed: set[Expr] = set()

    def access_fault(buffer: Buffer, indices: tuple[Expr, ...]) -> str | None:
        if buffer not in bound and buffer.table is None:
            return f"{buffer.name} is not allocated here"
        if len(indices) != len(buffer.shape) or any(index.dtype != INDEX for index in indices):
            return f"{buffer.name} needs {len(buffer.shape)} integer indices"
        return None

    def expr_fault(node: Expr) -> str | None:
        if not node.reads or node in well_formed:
            return None
        well_formed.add(node)
        if isinstance(node, Reduce):
            return "a reduction was not lowered"
        own = access_fault(node.buffer, node.args) if isinstance(node, Load) else None
        return own or next(filter(None, map(expr_fault, node.args)), None)

    def fault(stmt: Stmt) -> str | None:
        for expr in own_exprs(stmt):
            if unbound := expr.vars - bound:
                return f"{min(var.name for var in unbound)} is not defined here"
            if found := expr_fault(expr):
                return found
        if isinstance(stmt, Store):
            if stmt.value.dtype != stmt.buffer.dtype:
                return f"a {stmt.value.dtype} is stored in {stmt.buffer}"
            return access_fault(stmt.buffer, stmt.indices)
        if isinstance(stmt, If | While | Check) and stmt.condition.dtype != BOOL:
            return "the condition is not a bool"
        return None

    def visit(stmt: Stmt) -> None:
        if found := fault(stmt):
            line = repr(stmt).partition("\n")[0]
            raise CompileError(f"internal error in {function.name}: {found}\n    {line[:300]}")
        names: list[Var | Buffer] = []
        if isinstance(stmt, For | Allocate):
            names.append(stmt.var if isinstance(stmt, For) else stmt.buffer)
        elif isinstance(stmt, Launch):
            names += stmt.indices.values()
        bound.update(names)
        for child in children(stmt):
            visit(child)
            if isinstance(stmt, Block) and isinstance(child, Let):
                names.append(child.var)
                bound.add(child.var)
        bound.difference_update(names)

    visit(function.body)
