"""Expressions as C.

A value that a statement uses twice gets a name, and a quotient or remainder is named outside the loops that it does
not depend on.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from tilewright.codegen.gpu.dialect import Dialect, held_as, is_wide, kind_of
from tilewright.codegen.gpu.spelling import MATH_NAMES, identifier
from tilewright.errors import unknown_node
from tilewright.ir import arith, dtypes, narrow
from tilewright.ir.dtypes import BOOL, INDEX
from tilewright.ir.expr import Affine, Buffer, Const, Expr, Fail, Load, Op, Var
from tilewright.ir.rewrite import walk
from tilewright.ir.semantics import CONVERSIONS, OPERATIONS
from tilewright.runtime import abi

_CHOICE, _OR, _AND, _COMPARISON, _SUM, _PRODUCT, _UNARY, _ATOM = range(8)
_INFIX = {"add": ("+", _SUM), "sub": ("-", _SUM), "mul": ("*", _PRODUCT), "div": ("/", _PRODUCT)}
_COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_BITWISE = {"and": "&", "or": "|", "xor": "^"}
_UNSIGNED_DIVISIONS = {"floordiv": "div", "truncdiv": "div", "mod": "rem", "truncmod": "rem"}
_LONGEST = 100  # Characters of an expression before it gets a name.


class _Code(NamedTuple):
    text: str
    level: int = _ATOM  # The precedence of its outermost operator.

    def within(self, level: int) -> str:
        return f"({self.text})" if self.level < level else self.text


def _converted(code: _Code, type_name: str) -> _Code:
    return _Code(f"({type_name}){code.within(_UNARY)}", _UNARY)


@dataclass
class CScope:
    """What stands between two braces. It joins its parent when it ends, so until then that can still grow."""

    lines: list[str] = field(default_factory=list)
    names: dict[Expr | Buffer, str] = field(default_factory=dict)
    taken: set[str] = field(default_factory=set)


def indented(lines: list[str]) -> list[str]:
    return ["  " + line for line in lines]


class CValues:
    def __init__(self, dialect: Dialect, outer_names: Container[str]) -> None:
        self.dialect = dialect
        self.scopes = [CScope()]
        self.used: dict[Var | Buffer, None] = {}
        self.messages: dict[int, str] = {}
        self._outer_names = outer_names
        self._repeated: set[Expr] = set()
        self._serials = itertools.count()

    def line(self, text: str) -> None:
        self.scopes[-1].lines.append(text)

    def fresh(self, wanted: str, scope: CScope | None = None) -> str:
        name = identifier(wanted, self._outer_names, *(each.taken for each in self.scopes))
        (scope or self.scopes[-1]).taken.add(name)
        return name

    def declare(self, item: Var | Buffer, scope: CScope | None = None, wanted: str = "") -> str:
        name = (scope or self.scopes[-1]).names[item] = self.fresh(wanted or item.name, scope)
        return name

    @contextmanager
    def scope(self) -> Iterator[CScope]:
        self.scopes.append(CScope())
        yield self.scopes[-1]
        self.scopes.pop()

    def begin(self, *exprs: Expr) -> None:
        """Starts a statement that evaluates `exprs`. Memory may have changed since the last one."""
        for scope in self.scopes:
            scope.names = {key: name for key, name in scope.names.items() if not getattr(key, "reads", False)}
        uses = Counter([*exprs, *(arg for node in walk(*exprs) for arg in node.args)])
        self._repeated = {node for node, count in uses.items() if count > 1 and node.args}

    def name_of(self, item: Expr | Buffer) -> str | None:
        if isinstance(item, Var | Buffer):
            self.used[item] = None
        return next((scope.names[item] for scope in reversed(self.scopes) if item in scope.names), None)

    def element(self, buffer: Buffer, offset: Expr) -> str:
        name = self.name_of(buffer) or self._table(buffer)
        return f"{name}[{self.of(offset)}]"

    def of(self, node: Expr) -> str:
        return self._code(node).text

    def _table(self, buffer: Buffer) -> str:
        assert buffer.table is not None
        stored = _stored_type(buffer)
        dialect, entries = self.dialect, buffer.table.view(stored).reshape(-1).tolist() or [0]
        text = ", ".join(dialect.literal(entry, stored) for entry in entries)
        name = self.declare(buffer, self.scopes[0])
        self.scopes[0].lines.insert(0, f"{dialect.table} {dialect.stored_type(stored)} {name}[] = {{{text}}};")
        return name

    def _code(self, node: Expr) -> _Code:
        if name := self.name_of(node):
            return _Code(name)
        if isinstance(node, Const):
            text = self.dialect.literal(node.value, kind_of(node))
            return _Code(text, _UNARY if text[0] in "-(" else _ATOM)
        home = len(self.scopes) - 1
        if isinstance(node, Op) and node.dtype == INDEX and node.name in ("floordiv", "mod") and not node.reads:
            home = max((at for at, scope in enumerate(self.scopes) if not node.vars.isdisjoint(scope.names)), default=0)
        inner, self.scopes[home + 1 :] = self.scopes[home + 1 :], []
        code = self._compute(node)
        self.scopes += inner
        if not code.text.isidentifier() and (inner or node in self._repeated or len(code.text) > _LONGEST):
            name = self.scopes[home].names[node] = self._temporary(node, self.scopes[home])
            self.scopes[home].lines.append(f"{constant(self.dialect.type_of(node))} {name} = {code.text};")
            return _Code(name)
        return code

    def _spelled_out(self, node: Expr) -> _Code:
        uses = Counter(arg for part in walk(node) for arg in part.args)
        self._repeated |= {part for part, count in uses.items() if count > 1 and part.args}
        return self._code(node)

    def _temporary(self, node: Expr, scope: CScope | None = None) -> str:
        return self.fresh(
            f"{'x' if node.dtype == INDEX else 'is' if node.dtype == BOOL else 'v'}{next(self._serials)}", scope
        )

    def _compute(self, node: Expr) -> _Code:
        if isinstance(node, Affine):
            return self._sum(node)
        if isinstance(node, Load):
            text = self.element(node.buffer, node.buffer.offset(node.args))
            stored = held_as(_stored_type(node.buffer))
            return _Code(text if stored == held_as(node.dtype) else f"tw_bits_{node.dtype}_{stored}({text})")
        if isinstance(node, Fail):
            number = abi.error_number(str(node.message))
            self.messages[number] = str(node.message)
            return _Code(f"tw_fail_{kind_of(node)}(status, {number})")
        if isinstance(node, Op) and node.name in CONVERSIONS:
            return self._spelled_out(narrow.spelled_out(node))
        if not isinstance(node, Op) or node.name not in OPERATIONS:
            raise unknown_node(f"the {self.dialect.name} emitter", node.name if isinstance(node, Op) else node)
        if node.name == "select":
            return self._select(node)
        if node.name in ("cast", "reinterpret"):
            return self._cast(node)
        if node.name == "offset":
            return _Code(f"(char*){self._code(node.args[0]).within(_UNARY)} + {self.of(node.args[1])}", _SUM)
        if node.name in _COMPARISONS:
            sides = _sides(node.args[0]) if node.args[0].dtype == INDEX and arith.same(node.args[1], 0) else node.args
            return _Code(f" {_COMPARISONS[node.name]} ".join(self._code(x).within(_SUM) for x in sides), _COMPARISON)
        if node.dtype == INDEX:
            return self._index_operation(node)
        args = [self._code(arg) for arg in node.args]
        if dtypes.is_float(node.dtype):
            return _float_operation(node.name, node.dtype, args, self.dialect)
        if node.dtype == BOOL:
            return _logic(node.name, args)
        return _integer_operation(node.name, kind_of(node), args, self.dialect)

    def _as(self, node: Expr, dtype: str) -> _Code:
        if kind_of(node) == dtype:
            return self._code(node)
        if isinstance(node, Const):
            return _Code(self.dialect.literal(node.value, INDEX), _UNARY)
        return _converted(self._code(node), self.dialect.type(dtype))

    def _sum(self, node: Affine) -> _Code:
        wide, text = is_wide(node), ""
        terms = sorted(zip(node.args, node.coefficients, strict=True), key=lambda term: (term[1] < 0, -abs(term[1])))
        for atom, c in terms:
            if abs(c) != 1:
                suffix = self.dialect.long_suffix * (wide and not is_wide(atom))
                term = f"{self._code(atom).within(_PRODUCT)} * {abs(c)}{suffix}"
            else:
                term = (self._code(atom) if text else self._as(atom, kind_of(node))).within(_PRODUCT)
            text += f" {'+' if c > 0 else '-'} {term}" if text else term if c > 0 else f"-({term})"
        return _Code(
            f"{text} {'+' if node.constant > 0 else '-'} {abs(node.constant)}" if node.constant else text, _SUM
        )

    def _index_operation(self, node: Op) -> _Code:
        working = "int64" if any(map(is_wide, (node, *node.args))) else "int32"
        args, name = [self._as(arg, working) for arg in node.args], node.name
        natural = node.args[0].lo >= 0 and node.args[-1].lo >= 0
        if name == "mul":
            code = _Code(" * ".join(arg.within(_UNARY) for arg in args), _PRODUCT)
        elif name in ("floordiv", "mod") and natural and node.args[1].lo > 0:
            code = _Code(
                f"{args[0].within(_PRODUCT)} {'%' if name == 'mod' else '/'} {args[1].within(_UNARY)}", _PRODUCT
            )
        else:
            code = _call(f"tw_{_UNSIGNED_DIVISIONS.get(name, name) if natural else name}_{working}", args)
        return code if working == kind_of(node) else _converted(code, "int")

    def _cast(self, node: Op) -> _Code:
        (source,), wanted = node.args, kind_of(node)
        code = self._code(source)
        if kind_of(source) == wanted:
            return code
        if node.name == "reinterpret":
            return _call(f"tw_bits_{wanted}_{kind_of(source)}", [code])
        if node.dtype == BOOL:
            return _Code(f"{code.within(_SUM)} != 0", _COMPARISON)
        if dtypes.is_float(source.dtype) and not dtypes.is_float(node.dtype):
            limits = [_Code(self.dialect.literal(limit, wanted)) for limit in dtypes.limits(wanted)]
            return _call(f"tw_saturate_{wanted}_{source.dtype}", [code, *limits])
        return _converted(code, self.dialect.type(wanted))

    def _select(self, node: Op) -> _Code:
        """A choice. Only the chosen side may run, so what it needs named stays inside it."""
        test, sides = self._code(node.args[0]), []
        for side in node.args[1:]:
            with self.scope() as scope:
                sides.append((scope, self._as(side, kind_of(node)).within(_OR)))
        if not any(scope.lines for scope, _ in sides):
            return _Code(f"{test.within(_OR)} ? {sides[0][1]} : {sides[1][1]}", _CHOICE)
        name = self.scopes[-1].names[node] = self._temporary(node)
        then, otherwise = (indented([*scope.lines, f"{name} = {text};"]) for scope, text in sides)
        self.scopes[-1].lines += [
            f"{self.dialect.type_of(node)} {name};",
            f"if ({test.text}) {{",
            *then,
            "} else {",
            *otherwise,
            "}",
        ]
        return _Code(name)


def constant(type_name: str) -> str:
    return f"{type_name} const" if type_name.endswith("*") else f"const {type_name}"


def _stored_type(buffer: Buffer) -> str:
    """The type of a buffer's elements in C. A table holds bits where there is no literal for an entry."""
    if buffer.table is None:
        return buffer.dtype
    odd = buffer.dtype in dtypes.NARROW or (
        dtypes.is_float(buffer.dtype) and not (abs(buffer.table) < float("inf")).all()
    )
    return dtypes.carrier(buffer.dtype) if odd else buffer.dtype


def _sides(difference: Expr) -> tuple[Expr, Expr]:
    terms, offset = arith.terms_of(difference)
    left = arith.from_terms({atom: c for atom, c in terms.items() if c > 0})
    right = arith.from_terms({atom: -c for atom, c in terms.items() if c < 0})
    return (left, right - offset) if left.args or left.vars else (left + offset, right)


def _call(function: str, args: list[_Code]) -> _Code:
    return _Code(f"{function}({', '.join(arg.text for arg in args)})")


def _float_operation(name: str, dtype: str, args: list[_Code], dialect: Dialect) -> _Code:
    if name in _INFIX:
        symbol, level = _INFIX[name]
        return _Code(f"{args[0].within(level)} {symbol} {args[1].within(level + 1)}", level)
    if name == "neg":
        return _Code(f"-{args[0].within(_ATOM)}", _UNARY)
    suffix = dialect.float_suffix * (dtype == "float32")
    return _call(MATH_NAMES[name] + suffix if name in MATH_NAMES else f"tw_{name}_{dtype}", args)


def _logic(name: str, args: list[_Code]) -> _Code:
    if name == "not":
        return _Code(f"!{args[0].within(_UNARY)}", _UNARY)
    symbol, level, inner = {"and": ("&&", _AND, _AND), "or": ("||", _OR, _COMPARISON)}.get(
        name, ("!=", _COMPARISON, _SUM)
    )
    return _Code(f" {symbol} ".join(arg.within(inner) for arg in args), level)


def _integer_operation(name: str, dtype: str, args: list[_Code], dialect: Dialect) -> _Code:
    if name == "not" or name in _BITWISE:
        operands = [arg.within(_UNARY) for arg in args]
        code = _Code(f"~{operands[0]}" if name == "not" else f" {_BITWISE[name]} ".join(operands), _CHOICE)
        return code if dtypes.itemsize(dtype) >= 4 else _converted(code, dialect.type(dtype))
    if dtype in dtypes.UNSIGNED:
        return args[0] if name == "abs" else _call(f"tw_{_UNSIGNED_DIVISIONS.get(name, name)}_{dtype}", args)
    return _call(f"tw_{name}_{dtype}", args)
