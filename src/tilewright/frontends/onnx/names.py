"""Decides which of the inputs' dimensions that a model gives the same name are one symbol.

A shared name is only a hint: exporters reuse names for sizes that are unrelated. So each dimension starts with a
symbol of its own. A name is believed once an operator needs a check that believing it would settle, as when a
mask meets its tokens: from there on, separate symbols would cost speed.
"""

from collections.abc import Collection
from dataclasses import dataclass

from tilewright.graph.model import DefineSize, Require
from tilewright.ir.expr import Expr, Var
from tilewright.ir.prove import prove
from tilewright.ir.rewrite import substitute

_PLACEHOLDERS = frozenset(["", "?", "*", "-1", "none", "null", "unk", "unknown", "dynamic"])


def is_placeholder(name: str) -> bool:
    """Whether it only says that the size is open."""
    return name.lower() in _PLACEHOLDERS


@dataclass(frozen=True)
class Hint:
    """A dimension's name in the model, and how many dimensions of the same input had that name before."""

    name: str
    occurrence: int


class Believed(Exception):
    """Stops an import, to start it again with each of `hints` as one symbol. A bare name covers all its occurrences."""

    def __init__(self, hints: Collection[Hint | str]) -> None:
        self.hints = hints


class Symbols:
    """The symbols of one attempt to import a model."""

    def __init__(self, believed: Collection[Hint | str]) -> None:
        self._believed = believed
        self._shared: dict[Hint | str, Var] = {}
        self._by_name: dict[str, list[Var]] = {}
        self._hints: dict[Var, Hint] = {}
        self._definitions: dict[Var, Expr] = {}

    @property
    def doubted(self) -> set[str]:
        """The names that stand for more than one symbol."""
        return {name for name, symbols in self._by_name.items() if len(symbols) > 1}

    def symbol(self, size: Hint | str) -> Var:
        """The symbol of a dimension with a hint, or with a name that binds."""
        if isinstance(size, str) or size.name in self._believed:
            name = size if isinstance(size, str) else size.name
            return self._shared.setdefault(name, Var(name))
        if size in self._shared:
            return self._shared[size]
        namesakes = self._by_name.setdefault(size.name, [])
        namesakes.append(Var(size.name + "'" * len(namesakes)))
        self._hints[namesakes[-1]] = size
        if size in self._believed:
            self._shared[size] = namesakes[-1]
        return namesakes[-1]

    def observe(self, node: DefineSize | Require) -> None:
        """Raises `Believed` at a check that equal names would settle."""
        if isinstance(node, DefineSize):
            self._definitions[node.symbol] = substitute(node.definition, self._definitions)
            return
        condition = substitute(node.condition, self._definitions)
        used = ([var for var in symbols if var in condition.vars] for symbols in self._by_name.values())
        groups = [group for group in used if len(group) > 1]
        if groups and prove(substitute(condition, {var: group[0] for group in groups for var in group[1:]})):
            alike = ({self._hints[var] for var in group} for group in groups)
            raise Believed([hints.pop() if len(hints) == 1 else hints.pop().name for hints in alike])
