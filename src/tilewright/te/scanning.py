"""Recurrences: `scan` writes a cell of formulas out as one stage that steps through time."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from tilewright.analysis.safety import guard_reads
from tilewright.errors import FormulaError
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Buffer, Expr, Load, Reduce, Size, Var
from tilewright.ir.prove import prove
from tilewright.ir.rewrite import loads, rewriter, substituter, walk
from tilewright.ir.stmt import Stmt
from tilewright.tensor import Compute, Placeholder, Procedure, Tensor
from tilewright.tensor.core import topological_order
from tilewright.tensor.procedure import Writer
from tilewright.tensor.reductions import combine


class Scan(Procedure):
    """`cell` holds the stages that are computed afresh at each step, producers first."""

    def __init__(self, name: str, init: list[Tensor], update: list[Tensor], states: list[Tensor]) -> None:
        super().__init__(name)
        self.init, self.update, self.states = init, update, states
        self.outputs = tuple(
            Tensor(self, name if len(states) == 1 else f"{name}.{at}", state.shape, state.dtype)
            for at, state in enumerate(states)
        )
        self.scan_axis = Var("t", states[0].shape[0] - init[0].shape[0], init[0].shape[0])
        self.cell: list[Compute] = []
        varying = set(states)
        for op in topological_order(update):
            if not varying.isdisjoint(op.input_tensors):
                if not isinstance(op, Compute) or not op.axis:
                    raise FormulaError(
                        f"{op.name!r} reads the state of {name!r}, so te.compute must make it, with time first"
                    )
                varying.update(op.outputs)
                self.cell.append(op)
        self.body = self._write()

    def _write(self) -> Stmt:
        w = Writer()
        rows = {t: w.scratch(t.name, t.shape[1:], t.dtype) for op in self.cell for t in op.outputs}
        results = dict(zip(self.states, self.outputs, strict=True))

        def redirect(node: Expr) -> Expr | None:
            if not isinstance(node, Load) or not isinstance(node.buffer, Tensor):
                return None
            if node.buffer in rows:
                return scalar.load(rows[node.buffer], node.args[1:])
            return results[node.buffer][node.args] if node.buffer in results else None

        def elements(op: Compute, point: Sequence[Expr]) -> list[Expr]:
            bind = substituter(dict(zip(op.axis, point, strict=True)))
            return _with_totals(w, [rewriter(redirect)(bind(value)) for value in guard_reads(op)[0]])

        for result, first in zip(self.outputs, self.init, strict=True):
            # A symbolic time may be shorter than the init.
            with _nest(w, list(map(arith.minimum, first.shape, result.shape))) as i:
                w.store(
                    result, i, elements(first.op, i)[first.value_index] if isinstance(first.op, Compute) else first[i]
                )
        with w.loop("t", self.scan_axis.size) as step:
            now = self.scan_axis.start + step
            for op in self.cell:
                self._check_times(op)
                with _nest(w, op.outputs[0].shape[1:]) as i:
                    for tensor, value in zip(op.outputs, elements(op, [now, *i]), strict=True):
                        w.store(rows[tensor], i, value)
            for result, update in zip(self.outputs, self.update, strict=True):
                with _nest(w, result.shape[1:]) as i:
                    w.store(result, (now, *i), rewriter(redirect)(update[(now, *i)]))
        return w.finish()

    def _check_times(self, op: Compute) -> None:
        now, own = op.axis[0], {tensor for stage in self.cell for tensor in stage.outputs}
        if not arith.same(now.size, self.states[0].shape[0]):
            raise FormulaError(f"the first dimension of {op.name!r} must be the time of {self.name!r}")
        for read in loads(*op.body):
            if read.buffer in self.states and not prove(read.args[0] < now):
                raise FormulaError(f"{op.name!r} reads {read}, but a state can be read only at earlier times")
            if read.buffer in own and not arith.same(read.args[0] - now, 0):
                raise FormulaError(f"{op.name!r} reads {read} at another time; make that tensor a state of the scan")


@contextlib.contextmanager
def _nest(w: Writer, extents: Sequence[Size]) -> Iterator[list[Expr]]:
    with contextlib.ExitStack() as loops:
        yield [loops.enter_context(w.loop(f"i{at}", extent)) for at, extent in enumerate(extents)]


def _with_totals(w: Writer, body: Sequence[Expr]) -> list[Expr]:
    """Writes the loops of the reduction in `body`, if any, and puts its results in its place."""
    nodes = [node for node in walk(*body) if isinstance(node, Reduce)]
    if not nodes:
        return list(body)
    reducer = nodes[0].reducer
    totals: list[Buffer] = [w.variable("total", start, start.dtype) for start in reducer.identities]
    so_far = [scalar.load(total, ()) for total in totals]
    with _nest(w, [extent for _, extent in nodes[0].ranges]) as steps:
        points = [start + step for (start, _), step in zip(nodes[0].ranges, steps, strict=True)]
        bind = substituter(dict(zip(nodes[0].axes, points, strict=True)))
        values = [w.let("next", value) for value in combine(reducer, so_far, list(map(bind, nodes[0].sources)))]
        for total, value in zip(totals, values, strict=True):
            w.store(total, (), value)
    return list(map(substituter({node: so_far[node.position] for node in nodes}), body))


def scan(
    init: Any,
    update: Any,
    state_placeholder: Any,
    inputs: Any = None,
    name: str = "scan",
    tag: str = "",
    attrs: Any = None,
) -> Any:
    """The state at every time, which is axis 0: `init` gives the first rows, and `update` the others.

    `update` reads earlier rows of `state_placeholder`. Lists of all three give a list of results.
    What else it reads is found from its formula, so `inputs` is not needed.
    """
    del inputs  # Found from the formula.
    firsts, updates, states = (
        list(x) if isinstance(x, list | tuple) else [x] for x in (init, update, state_placeholder)
    )
    if not (len(firsts) == len(updates) == len(states) > 0):
        raise FormulaError(f"{name!r} needs one init and one update for each state")
    for first, step, state in zip(firsts, updates, states, strict=True):
        if not all(isinstance(t, Tensor) and t.ndim for t in (first, step, state)) or type(state.op) is not Placeholder:
            raise FormulaError(f"{name!r} takes tensors whose first dimension is time, and a placeholder as the state")
        fits = arith.same_shape(first.shape, [firsts[0].shape[0], *state.shape[1:]]) and all(
            arith.same_shape(t.shape, [states[0].shape[0], *state.shape[1:]]) for t in (step, state)
        )
        if not fits or not first.dtype == step.dtype == state.dtype:
            raise FormulaError(f"in {name!r}, the init {first} and the update {step} do not fit the state {state}")
    op = Scan(name, firsts, updates, states)
    op.tag, op.attrs = tag, attrs or op.attrs
    return op.outputs[0] if len(states) == 1 else list(op.outputs)
