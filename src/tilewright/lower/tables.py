"""Looks a costly function of one byte up in a table of its 256 values, such as a quantised model's SiLU or GELU.

quantize(x * sigmoid(x)), where x = dequantize(byte)   ->   table[byte]
"""

from tilewright.analysis.evaluate import evaluate
from tilewright.analysis.work import instructions_in
from tilewright.ir import dtypes, scalar
from tilewright.ir.expr import Buffer, Const, Expr, Load, Op
from tilewright.ir.rewrite import postorder, rewriter, substituter
from tilewright.ir.stmt import Stmt, all_exprs, map_exprs
from tilewright.lower.polynomials import as_polynomial
from tilewright.tensor import compute

_BYTES = ("uint8", "int8")
_RESULTS = (*_BYTES, "int16", "int32", "float32")
_WORTH_A_LOOKUP = 36  # Instructions. A vector is looked up about as slowly as lane by lane.


def _arguments(roots: list[Expr]) -> dict[Expr, Expr | None]:
    """Every node, children first, with the earliest byte that alone decides it."""
    found: dict[Expr, Expr | None] = {}
    for node in (node for root in roots for node in postorder(root, found.__contains__)):
        sources = {found[arg] for arg in node.args if not isinstance(arg, Const)} if isinstance(node, Op) else set()
        source = sources.pop() if len(sources) == 1 else None
        found[node] = node if source is None and node.dtype in _BYTES else source
    return found


def _lookup(function: Expr, byte: Expr, key: Expr) -> Expr:
    """`function` of `byte`, at `key`. Entries have 32 bits, since processors gather nothing narrower."""
    least, is_float = int(dtypes.limits(byte.dtype)[0]), function.dtype == "float32"

    def entry(at: Expr) -> Expr:
        value = substituter({byte: (at + least).astype(byte.dtype)})(function)
        value = rewriter(as_polynomial)(value)  # Plain arithmetic comes out the same on every host.
        return scalar.reinterpret(value, "int32") if is_float else value.astype("int32")

    table = Buffer("function_of_byte", [256], "int32", table=evaluate([compute([256], entry)], {})[0])
    found = Load.make(table, (scalar.subscript(key.astype("int32")) - least,))
    return scalar.reinterpret(found, "float32") if is_float else found.astype(function.dtype)


def tabulate_byte_functions(stmt: Stmt) -> Stmt:
    roots = all_exprs(stmt)
    arguments = _arguments(roots)
    outermost = {
        *roots,
        *(arg for node, byte in arguments.items() if byte is None or byte is node for arg in node.args),
    }
    lookups: dict[Expr, Expr] = {}
    for node, byte in arguments.items():
        if byte is None or node not in outermost or node.dtype not in _RESULTS:
            continue
        if instructions_in(node) - instructions_in(byte) >= _WORTH_A_LOOKUP:
            lookups[node] = _lookup(node, byte, substituter(lookups)(byte))
    return map_exprs(stmt, substituter(lookups)) if lookups else stmt
