"""Keeps a model's samples apart: finds the stages that may combine values along an axis, since the model does."""

from collections.abc import Callable, Mapping

from tilewright.analysis.mixing import Lineage, Marks, Mixing
from tilewright.graph.formulas import RegionFormulas
from tilewright.graph.fusion import Region
from tilewright.graph.model import Graph, Value, values_used
from tilewright.ir.expr import Var
from tilewright.tensor import Formula, Operation


def free_to_mix(
    graph: Graph,
    regions: Mapping[Region, tuple[RegionFormulas, Formula]],
    candidates: Callable[[Formula], Mapping[Operation, Var]],
) -> set[Operation]:
    """Of the stages that `candidates` names in each region's formula, those that may combine along the axis given."""
    watched = {region: candidates(formula) for region, (_, formula) in regions.items()}
    if not any(watched.values()):
        return set()
    mixing = Mixing()
    lineages: dict[Value, Lineage] = {}
    questions: dict[Operation, Marks] = {}

    def follow(part: Graph) -> None:
        lineages.update({value: mixing.input(value.shape) for value in part.inputs})
        for node in part.nodes:
            if isinstance(node, Region):
                formulas, formula = regions[node]
                given = zip(formulas.placeholders, formulas.inputs, strict=True)
                inputs = {tensor: lineages[value] for tensor, value in given if value in lineages}
                results, asked = mixing.follow(formula, inputs, watched[node])
                questions.update(asked)
            else:
                for subgraph in node.subgraphs:
                    follow(subgraph)
                used = [lineages[value] for value in values_used(node) if value in lineages]
                results = [mixing.input(value.shape, used) for value in node.outputs]
            lineages.update(zip(node.outputs, results, strict=True))
        for value in part.outputs:
            mixing.output(lineages.get(value, Lineage()))

    follow(graph)
    return {op for op, question in questions.items() if mixing.combines(question)}
