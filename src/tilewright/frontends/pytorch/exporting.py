"""Modules by way of `torch.export`, and the programs that it gives."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from tilewright.errors import ModelError
from tilewright.frontends.aten import ImportedAten, decompositions
from tilewright.frontends.aten.converter import conversion_of, example_of
from tilewright.frontends.aten.symbols import SYMBOLIC
from tilewright.frontends.aten.tensors import array_of, memory_order
from tilewright.frontends.pytorch import conditions, eager
from tilewright.frontends.pytorch.examples import Examples, Flat, named_leaves
from tilewright.frontends.pytorch.failures import first_line
from tilewright.frontends.pytorch.model import Convention, Exported
from tilewright.frontends.pytorch.program import AtenProgram
from tilewright.ir.expr import Var


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Keeps PyTorch from printing its partial graphs and warnings about an attempt that may not be the last."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(disabled)


def export_module(module: torch.nn.Module, examples: Examples, behaviour: eager.Behaviour) -> Exported:
    """A module as an ATen graph. It is a `ModelError` if no graph can be had that does all that the module does."""
    # PyTorch takes a size of 0 or 1 for a constant.
    larger = examples.at({size: 2 for size, count in examples.sizes.items() if count < 2})
    for strict in (False, True):  # Only the slower, strict way follows `len(x)`.
        program = _export(module, larger, behaviour.written, strict)
        frozen = _frozen_sizes(module, program, larger)
        if not frozen:
            break
    else:
        raise ModelError(f"the module turns the open size {frozen[0]!r} into a constant")
    functional = Functional(program, examples, is_flat=True)
    for name in set(behaviour.written) - set(functional.buffers):
        raise ModelError(f"the module's write to {name!r} is lost")
    for name in set(behaviour.written_inputs) - set(functional.written):
        raise ModelError(f"the module's write to its input {name!r} is lost")
    if not behaviour.is_random:
        _check_small_sizes(module, functional, examples)
    if not functional.holds_for(examples):
        raise ModelError("the module does something else where a size is 1, as it is in the examples")
    if functional.buffers and not behaviour.is_random:
        _, buffers = functional.evaluate(examples, functional.buffers)
        if fault := eager.difference(functional.evaluate(examples, buffers)[0], behaviour.second):
            raise ModelError(f"the module keeps state outside its tensors: in a second call, {fault}")
    return functional.exported()


def _export(module: torch.nn.Module, examples: Examples, written: Sequence[str], strict: bool) -> ExportedProgram:
    with eager.borrowed(module) as scratch, quietly():
        for name in written:  # Only writes to buffers and parameters are followed.
            path, _, attribute = name.rpartition(".")
            if attribute in vars(owner := scratch.get_submodule(path)):
                owner.register_buffer(attribute, vars(owner).pop(attribute))
        tensors, opened = examples.copied().tensors, [place for places in examples.open.values() for place in places]
        shapes = tuple({dim: Dim.AUTO for own, dim in opened if own == name} or None for name in tensors)
        try:
            return torch.export.export(
                Flat(scratch, examples),
                tuple(tensors.values()),
                dynamic_shapes=[shapes] if opened else None,
                strict=strict,
            )
        except Exception as error:
            raise ModelError(f"torch.export fails: {first_line(error)}") from error


def _user_inputs(program: ExportedProgram, names: Iterable[str]) -> dict[str, Node]:
    pairs = zip(program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder"), strict=True)
    return dict(zip(names, [node for spec, node in pairs if spec.kind is InputKind.USER_INPUT], strict=True))


def _frozen_sizes(module: torch.nn.Module, program: ExportedProgram, examples: Examples) -> list[str]:
    """The open sizes that tracing has fixed, though the module accepts others."""
    nodes, sizes = _user_inputs(program, examples.tensors), examples.sizes
    return [
        size
        for size, places in examples.open.items()
        if not all(conditions.is_open(example_of(nodes[name]).shape[dim]) for name, dim in places)
        and any(eager.result_of(module, examples.at({size: n})) is not None for n in (sizes[size] + 1, sizes[size] * 2))
    ]


def _check_small_sizes(module: torch.nn.Module, functional: "Functional", examples: Examples) -> None:
    """Rules out a size of 1 where the module has a case for it, which tracing never notices.

    So too for 0, but only if the examples have it: some of PyTorch's kernels crash on empty tensors.
    """
    for size, places in examples.open.items():
        traced = example_of(functional.inputs[places[0][0]]).shape[places[0][1]]
        for count in {1, min(examples.sizes[size], 1)} if conditions.is_open(traced) else ():
            small = examples.at({size: count}).enlivened()
            if (expected := eager.result_of(module, small)) is not None:
                try:
                    is_right = not eager.difference(functional.evaluate(small, functional.buffers)[0], expected)
                except Exception:
                    is_right = False
                functional.conditions += [] if is_right else [sympy.Ne(traced.node.expr, count)]


def _decomposed(program: ExportedProgram) -> ExportedProgram:
    table = decompositions()
    for target in {node.target for node in program.graph.nodes if isinstance(node.target, torch._ops.OpOverload)}:
        # Export keeps whole any composite operator that the table does not mention.
        if target._can_decompose() and not conversion_of(target) and not target._schema.is_mutable:
            table.setdefault(target, target.decompose)
    try:
        with quietly():
            return program.run_decompositions(table)
    except Exception as error:
        raise ModelError(f"PyTorch cannot decompose the program: {first_line(error)}") from error


class Functional:
    """An exported program as a function from weights, buffers and inputs to results and the values that it writes.

    If it `is_flat`, it was exported from a `Flat` of the module that takes the `examples`.
    """

    def __init__(self, program: ExportedProgram, examples: Examples, is_flat: bool = False) -> None:
        self.conditions: list[sympy.Basic] = list(conditions.assumptions(program))
        self._examples = examples
        self._program = program = _decomposed(program)
        self.inputs = _user_inputs(program, examples.tensors if is_flat else examples.leaves)
        prefix = f"{Flat.INNER}." if is_flat else ""
        self._placeholders = program.graph.find_nodes(op="placeholder")
        self._names = {node: name for name, node in self.inputs.items()}
        self._weights: dict[str, torch.Tensor] = {}
        for spec, node in zip(program.graph_signature.input_specs, self._placeholders, strict=True):
            if spec.kind is not InputKind.USER_INPUT:
                weight = program.state_dict.get(spec.target, program.constants.get(spec.target))
                if not isinstance(weight, torch.Tensor):
                    raise ModelError(f"the program takes {node.name!r}, which is a {spec.kind.name}, not a tensor")
                name = self._names[node] = spec.target.removeprefix(prefix)
                self._weights[name] = weight
        self._kinds = program.graph_signature.output_specs
        inputs = {node.name: name for name, node in self.inputs.items()}
        self.written = [
            inputs[spec.target] if spec.kind is OutputKind.USER_INPUT_MUTATION else spec.target.removeprefix(prefix)
            for spec in self._kinds
            if spec.kind is not OutputKind.USER_OUTPUT
        ]
        self.buffers = {name: self._weights[name] for name in self.written if name in self._weights}
        for name in self.buffers.keys() & self.inputs.keys():
            raise ModelError(f"the module writes to a buffer {name!r} and has an input of that name; rename one")

    def _arguments(self, examples: Examples, buffers: Mapping[str, torch.Tensor]) -> list[Any]:
        weights, leaves = self._weights | dict(buffers), examples.leaves
        own = set(self.inputs.values())
        return [(leaves if node in own else weights)[self._names[node]] for node in self._placeholders]

    def _parted(self, outputs: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The results among the graph's outputs, and the values that are written."""
        pairs = list(zip(self._kinds, outputs, strict=True))
        results = [output for spec, output in pairs if spec.kind is OutputKind.USER_OUTPUT]
        return results, [output for spec, output in pairs if spec.kind is not OutputKind.USER_OUTPUT]

    def evaluate(self, examples: Examples, buffers: Mapping[str, torch.Tensor]) -> tuple[Any, dict[str, torch.Tensor]]:
        """The result and the new buffers, as PyTorch computes them from the graph."""
        with torch.no_grad():
            results, writes = self._parted(self._program.graph_module(*self._arguments(examples.copied(), buffers)))
        new = {name: value for name, value in zip(self.written, writes, strict=True) if name in buffers}
        return pytree.tree_unflatten(results, self._program.call_spec.out_spec), new

    def _open_dimensions(self) -> Iterator[tuple[str, int, torch.SymInt]]:
        for name, node in self.inputs.items():
            shape = getattr(example_of(node), "shape", ())
            yield from ((name, dim, size) for dim, size in enumerate(shape) if conditions.is_open(size))

    def holds_for(self, examples: Examples) -> bool:
        tensors = examples.tensors
        values = {size.node.expr: tensors[name].shape[dim] for name, dim, size in self._open_dimensions()}
        return all(conditions.holds(condition, values) for condition in self.conditions)

    def exported(self) -> Exported:
        results, writes = self._parted(self._program.graph.output_node().args[0])
        computed = [result for result in results if isinstance(result, Node)]
        marked = [torch.empty(0) if isinstance(result, Node) else result for result in results]
        structure = pytree.tree_unflatten(marked, self._program.call_spec.out_spec)
        names = [name for name, leaf in named_leaves(structure, "output").items() if isinstance(leaf, torch.Tensor)]
        names += [f"{name}.next" for name in self.written]
        own = set(self.inputs.values())
        constants = {
            node.name: self._weights[name]
            for node, name in self._names.items()
            if node not in own and name not in self.buffers
        }
        module = _returning(self._program.graph_module, [*computed, *writes])
        source = AtenProgram(module, constants, keep_strides=False, finish=lambda made: self._finish(made, names))
        traced = dict(enumerate(map(example_of, computed)))
        orders = {at: memory_order(x) for at, x in traced.items() if isinstance(x, torch.Tensor)}
        variable = {
            name for name, node in self.inputs.items() if isinstance(example_of(node), (torch.Tensor, *SYMBOLIC))
        }
        convention = Convention(
            self._examples.parameters,
            {name: leaf for name, leaf in self._examples.leaves.items() if name not in variable},
            structure,
            {at: order for at, order in orders.items() if list(order) != sorted(order)},
            [at for at in traced if at not in orders],
            self.written,
            {name: array_of(tensor).copy() for name, tensor in self.buffers.items()},
        )
        return Exported(source, source.feed(self._arguments(self._examples, self.buffers)), convention)

    def _finish(self, imported: ImportedAten, output_names: Sequence[str]) -> None:
        """Gives the graph's ports and sizes the user's names, and checks the conditions."""
        graph, examples = imported.graph, self._examples
        feeds = zip(graph.inputs, imported.signature.feeds, strict=True)
        nodes = {value: self._placeholders[feed.position] for value, feed in feeds if feed.position is not None}
        size_names = {place: size for size, places in examples.open.items() for place in places}
        tensors = examples.tensors
        for value, node in reversed(nodes.items()):  # A size that several inputs have is named after the first.
            value.name = self._names[node]
            for dim, size in reversed(list(enumerate(value.shape))):
                if isinstance(size, Var):
                    size.name = size_names.get((value.name, dim), f"{value.name}.{dim}")
                    imported.expected_sizes[size] = max(tensors[value.name].shape[dim], 1)
        graph.outputs = [
            graph.outputs[at] for result in imported.signature.returned if (at := result.position) is not None
        ]
        for value, name in zip(graph.outputs, output_names, strict=True):
            value.name = name
        traced = {value: example_of(node) for value, node in nodes.items() if value.ndim}
        conditions.add_checks(graph, traced, self.conditions)


def _returning(module: GraphModule, outputs: Sequence[Node]) -> GraphModule:
    """`module` with other outputs, each of which is a node of its own."""
    graph, copies = torch.fx.Graph(), dict[Node, Node]()
    graph.graph_copy(module.graph, copies)
    distinct: list[Node] = []
    for node in (copies[output] for output in outputs):
        distinct.append(graph.call_function(torch.ops.aten.alias.default, (node,)) if node in distinct else node)
        distinct[-1].meta["val"] = node.meta["val"]
    graph.output(distinct)
    return GraphModule(module, graph)
