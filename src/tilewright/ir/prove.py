"""Proving index inequalities with symbolic sizes. Sound but incomplete: False means "not shown"."""

from collections.abc import Iterator, Sequence

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Const, Expr, Op, Var

_MAX_STEPS = 60


def prove(condition: Expr | bool, facts: Sequence[Expr] = ()) -> bool:
    """Whether `condition` holds wherever all of `facts` do."""
    known = tuple(part for fact in facts for part in scalar.conjuncts(fact))
    return all(_prove_part(part, known) for part in scalar.conjuncts(scalar.convert(condition)))


@arith.remembered
def _prove_part(goal: Expr, known: tuple[Expr, ...]) -> bool:
    if any(goal is fact for fact in known):
        return True
    if arith.is_op(goal, "or"):
        return any(prove(side, known) for side in goal.args)
    x = arith.negative_part(goal)
    if x is None:
        return False
    negatives = [part for fact in known if (part := arith.negative_part(fact)) is not None]
    return _Search().negative(x, negatives)


class _Search:
    """Eliminates one atom at a time by its bound, as in Fourier-Motzkin, within a budget of steps."""

    def __init__(self) -> None:
        self.steps = 0

    def negative(self, x: Expr, facts: list[Expr]) -> bool:
        condition = arith.is_negative(x)
        if isinstance(condition, Const):
            return bool(condition.value)
        self.steps += 1
        if self.steps > _MAX_STEPS:
            return False
        x = condition.args[0]
        terms, _ = arith.terms_of(x)
        if any(arith.sub(x, fact).hi <= 0 for fact in facts):
            return True
        for fact in facts:
            for atom, c in arith.terms_of(fact)[0].items():
                if terms.get(atom, 0) * c > 0:
                    # From fact + 1 <= 0, a multiple of it can be taken away to cancel the atom.
                    weight = abs(terms[atom])
                    rest = arith.linear([(x, abs(c)), (fact, -weight)], -weight)
                    if self.negative(rest, [other for other in facts if other is not fact]):
                        return True
                    break
        for atom in sorted(terms, key=_elimination_order, reverse=True):
            rest = arith.linear([(x, 1), (atom, -terms[atom])])
            for goals in _sufficient_goals(atom, terms[atom], rest):
                if all(self.negative(goal, facts + extra) for goal, extra in goals):
                    return True
        return False


def _elimination_order(atom: Expr) -> tuple[int, int]:
    """Inner axes first, since their bounds mention outer axes and sizes."""
    return max((var.serial for var in atom.vars if var.extent is not None), default=-1), atom.serial


def _sufficient_goals(atom: Expr, c: int, rest: Expr) -> Iterator[list[tuple[Expr, list[Expr]]]]:
    """Ways to show `c * atom + rest < 0`. Each is a list of (negative expression, extra facts)."""
    if isinstance(atom, Op) and atom.name in ("min", "max"):
        goals: list[tuple[Expr, list[Expr]]] = [(arg * c + rest, []) for arg in atom.args]
        yield from ([goal] for goal in goals) if (atom.name == "min") == (c > 0) else [goals]
    elif arith.is_op(atom, "select"):
        test, then, otherwise = atom.args
        yield [(then * c + rest, _negatives(test)), (otherwise * c + rest, _negatives(~test))]
    elif arith.is_op(atom, "floordiv") and atom.args[1].lo >= 0:
        x, d = atom.args
        if c == 1 or isinstance(d, Const):
            yield [((x if c > 0 else x - d + 1) * c + rest * d, [])]
    else:
        parts = arith.factors(atom)
        for position, factor in reversed(list(enumerate(parts))):
            others = arith.index(arith.product(parts[:position] + parts[position + 1 :]))
            bound = _symbolic_bound(factor, upper=c > 0)
            if bound is not None and others.lo >= 0:
                yield [(bound * others * c + rest, [])]


def _negatives(condition: Expr) -> list[Expr]:
    return [x for part in scalar.conjuncts(condition) if (x := arith.negative_part(part)) is not None]


def _symbolic_bound(atom: Expr, upper: bool) -> Expr | None:
    if isinstance(atom, Var) and atom.extent is not None:
        return atom.start + atom.extent - 1 if upper else atom.start
    if arith.is_op(atom, "mod") and atom.args[1].lo >= 0:
        return atom.args[1] - 1 if upper else arith.index(0)
    if arith.is_op(atom, "floordiv") and atom.args[1].lo >= 0:
        terms, constant = arith.terms_of(atom.args[0])
        bounds = [(_symbolic_bound(part, upper == (c > 0)), part, c) for part, c in terms.items()]
        if any(bound is not None for bound, _, _ in bounds):
            parts = [(part if bound is None else bound, c) for bound, part, c in bounds]
            return arith.linear(parts, constant) // atom.args[1]
    return None
