"""Branches, and the values whose rank depends on which side was taken.

Such a value is `Forked`. A node that reads one is converted once for each side, in a branch of its own, and its
results are plain tensors again as soon as their ranks agree. A side that the node refuses becomes a run-time error,
after which only the other side is left.
"""

from collections.abc import Callable, Iterator, Sequence

import onnx

from tilewright.errors import ModelError, TilewrightError
from tilewright.frontends.onnx.converter import Items, OnnxNode
from tilewright.frontends.onnx.importer import OnnxScope, Refusals
from tilewright.frontends.onnx.items import Absent, Forked, Item, Listed, Packed, common_rank
from tilewright.frontends.onnx.loops import common_value, outlives
from tilewright.frontends.onnx.sequences import packed
from tilewright.frontends.onnx.views import filled, reshaped
from tilewright.graph.builder import GraphBuilder, known_value
from tilewright.graph.model import Branch, Value
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Const, Expr, Size, Var
from tilewright.ir.message import Message

_MAX_ALTERNATIVES = 16  # Each independent condition doubles them.


def as_tensors(call: OnnxNode, item: Item) -> list[Value]:
    """What stands for an item that enters or leaves a subgraph."""
    if isinstance(item, Absent):
        raise ModelError("an optional that may or may not be empty, depending on the path taken, is not supported")
    assert not isinstance(item, Forked)
    if isinstance(item, Value):
        return [item]
    sequence = packed(call, item)
    return [sequence.values, sequence.shapes]


def as_item(tensors: Iterator[Value], *alike: Item) -> Item:
    """The way back from `as_tensors`, for something that may be any of `alike`."""
    if all(isinstance(item, Value) for item in alike):
        return next(tensors)
    sequences = [item for item in alike if isinstance(item, Listed | Packed)]
    if len(sequences) < len(alike):
        raise ModelError("a result is a tensor on one path and a sequence on another")
    return Packed(next(tensors), next(tensors), common_rank(*sequences))


def _holding(condition: Expr, taken: bool) -> Expr:
    return condition if taken else ~condition


def _decision(builder: GraphBuilder, condition: Expr) -> bool | None:
    """The value of `condition`, if the branches and checks so far settle it."""
    if isinstance(condition, Const):
        return bool(condition.value)
    return next((taken for taken in (True, False) if _holding(condition, taken) in builder.notes), None)


def resolved(builder: GraphBuilder, item: Item) -> Item:
    """`item` without the sides that are ruled out by now."""
    if not isinstance(item, Forked):
        return item
    taken = _decision(builder, item.condition)
    if taken is None:
        return Forked(item.condition, resolved(builder, item.then), resolved(builder, item.otherwise))
    return resolved(builder, item.then if taken else item.otherwise)


def alternatives(item: Item) -> list[Item]:
    return [*alternatives(item.then), *alternatives(item.otherwise)] if isinstance(item, Forked) else [item]


def rank_of(item: Item) -> Size:
    if isinstance(item, Forked):
        return scalar.select(item.condition, rank_of(item.then), rank_of(item.otherwise))
    return item.ndim if isinstance(item, Value) else 0


class _Branching:
    """A branch being built. `sides` maps the condition's value to the node as it is within that side."""

    def __init__(self, call: OnnxNode, condition: Expr) -> None:
        self.call, self.mark = call, Var("mark")
        self.sides = {taken: call.nested() for taken in (True, False)}
        for taken, side in self.sides.items():
            side.builder.notes[_holding(condition, taken)] = True
        then, otherwise = (side.builder.graph for side in self.sides.values())
        self.node = Branch(call.name, [], [], condition, then, otherwise, [])

    def _hand_out(self, values: dict[bool, Value], candidates: Sequence[Value]) -> Value:
        for taken, side in self.sides.items():
            side.builder.graph.outputs.append(side.builder.fresh_copy(values[taken]))
        self.node.outputs.append(common_value(self.call, candidates, self.mark, self.node.symbols))
        return self.node.outputs[-1]

    def merged(self, then: Item, otherwise: Item) -> Item:
        tensors = zip(as_tensors(self.sides[True], then), as_tensors(self.sides[False], otherwise), strict=False)
        return as_item((self._hand_out({True: a, False: b}, [a, b]) for a, b in tensors), then, otherwise)

    def _is_visible_outside(self, x: Value, taken: bool) -> bool:
        if x.known is None:
            return all(x not in node.outputs for node in self.sides[taken].builder.graph.nodes)
        return x.is_constant or all(outlives(item, self.mark) for item in x.known.flat)

    def lifted(self, item: Item, taken: bool, where: Expr | bool = True) -> Item:
        """One side's result as it is seen after the branch. Within the side, it has elements only `where`."""
        if isinstance(item, Forked):
            condition = item.condition
            parts = [
                self.lifted(part, taken, _holding(condition, own) & where)
                for own, part in ((True, item.then), (False, item.otherwise))
            ]
            if not outlives(condition, self.mark):
                flag = self._lifted_tensor(known_value(self.call.name, [condition], [], dtypes.BOOL), taken, True)
                (condition,) = self.call.builder.scalars(flag)
            return Forked(condition, *parts)
        if isinstance(item, Listed):
            return Listed(tuple(self._lifted_tensor(x, taken, where) for x in item.tensors), item.dtype)
        if isinstance(item, Packed):
            values, shapes = (self._lifted_tensor(x, taken, where) for x in (item.values, item.shapes))
            return Packed(values, shapes, item.rank)
        return self._lifted_tensor(item, taken, where) if isinstance(item, Value) else item

    def _lifted_tensor(self, x: Value, taken: bool, where: Expr | bool) -> Value:
        if self._is_visible_outside(x, taken):
            return x
        own, nothing = x, filled(self.sides[not taken], [0] * x.ndim, 0, x.dtype)
        if isinstance(where, Expr):
            guard = _Branching(self.sides[taken], where)
            guard.add()
            own = guard._hand_out({True: x, False: nothing}, [x, nothing])
        return self._hand_out({taken: own, not taken: nothing}, [x])

    def add(self) -> None:
        self.call.builder.graph.nodes.append(self.node)

    def keep_only(self, taken: bool, otherwise: Message) -> None:
        """Puts one side in the branch's place, after a check that it is the one."""
        builder, inner = self.call.builder, self.sides[taken].builder
        self.call.require(_holding(self.node.condition, taken), "{}", otherwise)
        builder.graph.nodes += inner.graph.nodes
        builder.notes.update(inner.notes.maps[0])


def _stay_apart(then: Item, otherwise: Item, keep_known: bool) -> bool:
    if isinstance(then, Value) and isinstance(otherwise, Value) and then.dtype == otherwise.dtype:
        are_known = not then.is_computed and not otherwise.is_computed
        return then.ndim != otherwise.ndim or (
            are_known and (keep_known or not arith.same_shape(then.shape, otherwise.shape))
        )
    return isinstance(then, Forked) or isinstance(otherwise, Forked)


def _in_one_line(error: TilewrightError) -> str:
    if not isinstance(error, Refusals):
        return str(error)
    return "; ".join(f"{cause} (node {names[0]!r})" for cause, names in error.causes.items())


def choose(
    call: OnnxNode,
    condition: Expr,
    build: Callable[[OnnxNode, bool], Items],
    explain: Callable[[bool], Message] | None = None,
    keep_known: bool = False,
) -> list[Item | None]:
    """The results that `build` gives for the side that a run takes.

    With `explain`, which begins the error, a side that cannot be built fails only the runs that take it.
    With `keep_known`, results that are known on both sides stay known, so that they can decide ranks.
    """
    if (decided := _decision(call.builder, condition)) is not None:
        return list(build(call.inner(), decided))
    branching = _Branching(call, condition)
    results: dict[bool, list[Item | None]] = {}
    errors: dict[bool, TilewrightError] = {}
    for taken, side in branching.sides.items():
        try:
            results[taken] = [item and resolved(side.builder, item) for item in build(side, taken)]
        except TilewrightError as error:
            if explain is None:
                raise
            errors[taken] = error
    if not results:
        raise errors[True]
    if explain and errors:
        ((refused, cause),) = errors.items()
        branching.keep_only(not refused, Message.of("{}: {}", explain(refused), _in_one_line(cause)))
        return results[not refused]

    def joined(then: Item, otherwise: Item) -> Item:
        if not _stay_apart(then, otherwise, keep_known):
            return branching.merged(then, otherwise)
        if len(alternatives(then) + alternatives(otherwise)) > _MAX_ALTERNATIVES:
            raise ModelError(f"a rank is decided on more than {_MAX_ALTERNATIVES} paths; fix the sizes with shapes=")
        return Forked(condition, branching.lifted(then, True), branching.lifted(otherwise, False))

    branching.add()
    return [a and b and joined(a, b) for a, b in zip(results[True], results[False], strict=True)]


def united(call: OnnxNode, item: Item, rank: int | None = None) -> Item:
    """`item` with its sides merged. They must agree in rank, unless ones are to be appended up to `rank`."""
    item = resolved(call.builder, item)
    if isinstance(item, Value) and rank is not None:
        return reshaped(call, item, [*item.shape, *[1] * (rank - item.ndim)])
    if not isinstance(item, Forked):
        return item
    branching = _Branching(call, item.condition)
    then, otherwise = (united(side, item, rank) for side in branching.sides.values())
    branching.add()
    return branching.merged(then, otherwise)


class _Undecided(Exception):
    def __init__(self, condition: Expr) -> None:
        self.condition = condition


def decide(call: OnnxNode, condition: Expr) -> bool:
    """The value of a condition that decides a rank. If only a run can tell, the node is converted for each answer."""
    if (decided := _decision(call.builder, condition)) is None:
        raise _Undecided(condition)
    return decided


class ForkingScope(OnnxScope):
    """A scope whose nodes may read `Forked` values. Converters never see one."""

    def convert(self, node: onnx.NodeProto, name: str, inputs: Items, opset: int | None = None) -> Items:
        inputs = [item and resolved(self.builder, item) for item in inputs]
        fork = next((item for item in inputs if isinstance(item, Forked)), None)
        if fork is None:
            try:
                return super().convert(node, name, inputs, opset)
            except _Undecided as open_question:
                condition = open_question.condition

        def side(call: OnnxNode, _: bool) -> Items:
            try:
                return call.scope.convert(node, name, inputs, opset)
            except (ArithmeticError, LookupError, TypeError, ValueError) as error:
                raise ModelError("its inputs and attributes do not fit the operator") from error

        def explain(taken: bool) -> Message:
            given = fork and (fork.then if taken else fork.otherwise)
            if not isinstance(given, Value):
                return Message.of("on the path taken")
            return Message.of("an input has the shape {} on the path taken", given.shape)

        return choose(
            OnnxNode(node, name, None, [], self), fork.condition if fork else condition, side, explain, keep_known=True
        )
