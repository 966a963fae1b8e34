"""The loop IR as Python-like text."""

import itertools
from collections.abc import Iterator

from tilewright.errors import unknown_node
from tilewright.ir import arith
from tilewright.ir.expr import Affine, Buffer, Const, Expr, Fail, Instruction, Load, Op, Reduce, Var
from tilewright.ir.semantics import CONVERSIONS
from tilewright.ir.stmt import (
    NOTHING,
    Allocate,
    Barrier,
    Block,
    Call,
    Check,
    For,
    Function,
    If,
    Launch,
    Let,
    Prefetch,
    Primitive,
    Producer,
    Shuffle,
    Stmt,
    Store,
    While,
)

_SUM, _PRODUCT = 4, 5
_INFIX = {
    "or": ("or", 1), "and": ("and", 2),
    "lt": ("<", 3), "le": ("<=", 3), "eq": ("==", 3), "ne": ("!=", 3),
    "add": ("+", _SUM), "sub": ("-", _SUM),
    "mul": ("*", _PRODUCT), "scale": ("*", _PRODUCT), "div": ("/", _PRODUCT),
    "floordiv": ("//", _PRODUCT), "mod": ("%", _PRODUCT),
}  # fmt: skip
_MAX_DEPTH, _MAX_NODES = 24, 2000


def format_expr(node: Expr, outer: int = 0, depth: int = 0, shown: Iterator[int] | None = None) -> str:
    """An expression as text. `outer` is the precedence of the surrounding operator, and `shown` counts its nodes."""
    shown = shown or itertools.count()

    def show(child: Expr, level: int = 0) -> str:
        return format_expr(child, level, depth + 1, shown)

    def grouped(text: str, level: int) -> str:
        return f"({text})" if level < outer else text

    if isinstance(node, Const):
        return (
            f"{node.value:.9g}" + ("f" if node.dtype == "float32" else "")
            if isinstance(node.value, float)
            else str(node.value)
        )
    if isinstance(node, Var):
        return node.name
    if depth > _MAX_DEPTH or next(shown) > _MAX_NODES:  # Shared subexpressions would make the text exponential.
        return "..."
    if isinstance(node, Affine):
        text = ""
        for atom, c in sorted(arith.terms_of(node)[0].items(), key=lambda term: -term[1]):
            term = show(atom, _SUM) if abs(c) == 1 else f"{show(atom, _PRODUCT)} * {abs(c)}"
            text += f" {'+' if c > 0 else '-'} {term}" if text else term if c > 0 else f"-({term})"
        if node.constant:
            text += f" {'+' if node.constant > 0 else '-'} {abs(node.constant)}"
        return grouped(text, _SUM)
    if isinstance(node, Load):
        return f"{node.buffer.name}[{', '.join(map(show, node.args))}]"
    if isinstance(node, Fail):
        return f"fail({str(node.message)!r})"
    if isinstance(node, Instruction):
        return f"{node.name}({', '.join(map(show, node.args))}, over={node.step})"
    if isinstance(node, Reduce):
        which = f"[{node.position}]" if len(node.sources) > 1 else ""
        axes = ", ".join(axis.name for axis in node.axes)
        return f"{node.reducer.name}({', '.join(map(show, node.sources))}, axis=[{axes}]){which}"
    if not isinstance(node, Op):
        raise unknown_node("the printer", node)
    if (negative := arith.negative_part(node)) is not None:
        terms, constant = arith.terms_of(negative)
        left = arith.from_terms({atom: c for atom, c in terms.items() if c > 0})
        right = arith.from_terms({atom: -c for atom, c in terms.items() if c < 0}, -constant)
        return grouped(f"{show(left)} < {show(right)}", 3)
    if node.name in _INFIX:
        symbol, level = _INFIX[node.name]
        parts = [show(arg, level + (position > 0)) for position, arg in enumerate(node.args)]
        return grouped(f" {symbol} ".join(parts), level)
    name = node.dtype if node.name in ("cast", *CONVERSIONS) else node.name
    return f"{name}({', '.join(map(show, node.args))})"


def _lines(stmt: Stmt) -> Iterator[str]:
    def nested(head: str, body: Stmt) -> Iterator[str]:
        yield head
        yield from ("    " + line for line in list(_lines(body)) or ["pass"])

    match stmt:
        case Block(stmts):
            for part in stmts:
                yield from _lines(part)
        case Store(buffer, indices, value):
            yield f"{buffer.name}[{', '.join(map(str, indices))}] = {value}"
        case For(var, kind, body):
            yield from nested(f"for {var.name} in {'range' if kind == 'serial' else kind}({stmt.extent}):", body)
        case While(condition, body):
            yield from nested(f"while {condition}:", body)
        case If(condition, then, otherwise):
            yield from nested(f"if {condition}:", then)
            if otherwise is not NOTHING:
                yield from nested("else:", otherwise)
        case Allocate(buffer, body):
            yield f"{buffer} @ {buffer.scope}"
            yield from _lines(body)
        case Launch(_, indices, body):
            bound = ", ".join(f"{var.name} in {kind}({var.size})" for kind, var in sorted(indices.items()))
            yield from nested(f"launch {bound}:", body)
        case Producer(body):
            yield from _lines(body)
        case Barrier():
            yield "barrier()"
        case Shuffle(var, value, distance):
            yield f"{var.name} = shuffle_xor({value}, {distance})"
        case Primitive(name, places, values):
            addresses = [f"&{buffer.name}[{', '.join(map(str, indices))}]" for buffer, indices in places]
            yield f"{name}({', '.join([*addresses, *map(str, values)])})"
        case Let(var, value):
            yield f"{var.name} = {value}"
        case Prefetch(buffer, indices):
            yield f"prefetch({buffer.name}[{', '.join(map(str, indices))}])"
        case Check(condition, message):
            yield f"assert {condition}, {str(message)!r}"
        case Call(name, args):
            shown = [
                arg.name
                if isinstance(arg, Buffer)
                else f"&{arg[0].name}[{arg[1]}]"
                if isinstance(arg, tuple)
                else str(arg)
                for arg in args
            ]
            yield f"{name}({', '.join(shown)})"
        case _:
            raise unknown_node("the printer", stmt)


def format_stmt(stmt: Stmt) -> str:
    return "\n".join(_lines(stmt))


def format_function(function: Function) -> str:
    parameters = ", ".join([*map(repr, function.buffers), *(size.name for size in function.sizes)])
    return "\n".join([f"def {function.name}({parameters}):", *("    " + line for line in _lines(function.body))])
