"""The sizes for which an exported program holds, as checks in the graph."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram

from tilewright.frontends.aten.converter import example_of
from tilewright.frontends.aten.symbols import SymbolTable, unknown_function
from tilewright.graph.builder import GraphBuilder
from tilewright.graph.model import Graph, Value
from tilewright.ir.expr import Var

_TORCH = str(Path(torch.__file__).parent)


def symbolic_sizes(program: ExportedProgram) -> list[torch.SymInt]:
    examples = map(example_of, program.graph.find_nodes(op="placeholder"))
    return [size for x in examples if isinstance(x, torch.Tensor) for size in x.shape if is_open(size)]


def is_open(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and not size.node.expr.is_number


def assumptions(program: ExportedProgram) -> Iterator[sympy.Basic]:
    """What tracing took for granted about the open sizes. `program` is not yet decomposed.

    PyTorch's operators also assume that sizes are not special, above all not 0 or 1, to work out strides. Their
    general case is right for those too, except that of `squeeze`.
    """
    for symbol, limits in program.range_constraints.items():
        yield from [symbol >= limits.lower] if limits.lower > 2 else ()
        yield from [symbol <= limits.upper] if isinstance(limits.upper, sympy.Integer) else ()
    for size in symbolic_sizes(program)[:1]:
        for guard in size.node.shape_env.guards:
            is_internal = getattr(guard.sloc.framework_loc, "filename", _TORCH).startswith(_TORCH)
            if not (is_internal and _excludes_special_case(guard.expr)):
                yield guard.expr
    for node in program.graph.nodes:
        if getattr(node.target, "overloadpacket", None) in (torch.ops.aten.squeeze, torch.ops.aten.squeeze_):
            shape = example_of(node.args[0]).shape
            dims = torch.utils._pytree.tree_leaves(node.args[1:]) or range(len(shape))
            yield from (sympy.Ne(shape[dim].node.expr, 1) for dim in dims if shape and is_open(shape[dim]))


def _excludes_special_case(condition: sympy.Basic) -> bool:
    if isinstance(condition, sympy.And | sympy.Or):
        return (all if isinstance(condition, sympy.And) else any)(map(_excludes_special_case, condition.args))
    lesser = getattr(condition, "lts", None)
    return isinstance(condition, sympy.Ne) or (lesser is not None and lesser.is_number and lesser <= 2)


def holds(condition: sympy.Basic, values: Mapping[sympy.Basic, int]) -> bool:
    """Whether a condition is met, or at least not known to fail, when some sizes have `values`."""
    return condition.xreplace({size: sympy.Integer(value) for size, value in values.items()}) is not sympy.false


def add_checks(graph: Graph, inputs: Mapping[Value, torch.Tensor], conditions: Sequence[sympy.Basic]) -> None:
    """Makes a run fail unless `conditions` hold. `inputs` are the graph's, each with the tensor that was traced."""
    symbols, builder, named = SymbolTable(), GraphBuilder(), {}
    for value, example in inputs.items():
        for traced, size in zip(example.shape, value.shape, strict=True):
            if is_open(traced) and isinstance(size, Var):
                symbols.bind(traced, size)
                environment, named[traced.node.expr] = traced.node.shape_env, size
    for condition in conditions if named else ():
        test = environment.create_symboolnode(environment.replace(condition))
        if isinstance(test, torch.SymBool) and symbols.knows(test) and not unknown_function(test.node.expr):
            used = {expr: size for expr, size in named.items() if expr.free_symbols & test.node.expr.free_symbols}
            shown = test.node.expr.xreplace({expr: sympy.Symbol(size.name) for expr, size in used.items()})
            text = f"{shown.lhs} {shown.rel_op} {shown.rhs}" if shown.is_Relational else str(shown)
            facts = " and ".join(["{} is {}"] * len(used))
            builder.require(
                "forward",
                symbols.value(test),
                f"the module was traced for sizes with {{}}, but {facts}; compile it on examples of such sizes too",
                text,
                *(item for size in used.values() for item in (size.name, size)),
            )
    graph.nodes[:0] = builder.graph.nodes
