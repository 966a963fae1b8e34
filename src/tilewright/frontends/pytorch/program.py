"""An ATen graph as a source for the driver."""

import hashlib
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map

from tilewright.frontends.aten import ImportedAten, import_aten
from tilewright.frontends.aten.converter import example_of
from tilewright.frontends.aten.tensors import array_of
from tilewright.graph.model import Graph, Require


class AtenProgram:
    """A functional ATen graph that is known to import. The arguments are those of `import_aten`.

    `finish` may rename the imported graph's ports, and add checks of their sizes.
    """

    def __init__(
        self,
        module: torch.fx.GraphModule,
        constants: Mapping[str, torch.Tensor],
        parameters: Collection[str] = (),
        keep_strides: bool = True,
        finish: Callable[[ImportedAten], None] = lambda imported: None,
    ) -> None:
        self._module, self._constants, self._finish = module, constants, finish
        self._parameters, self._keep_strides = parameters, keep_strides
        imported = self._import()
        graph, self._unused = imported.graph, [imported]
        self.signature, self.input_names = imported.signature, [value.name for value in graph.inputs]
        self.expected_sizes = {symbol.name: size for symbol, size in imported.expected_sizes.items()}
        ports = [(value.name, value.shape) for value in (*graph.inputs, *graph.outputs)]
        checks = [(node.condition, str(node.message)) for node in graph.nodes if isinstance(node, Require)]
        self._outline = repr([ports, checks, self.expected_sizes, sorted(parameters), keep_strides])

    def _import(self) -> ImportedAten:
        imported = import_aten(self._module, self._constants, self._parameters, self._keep_strides)
        self._finish(imported)
        return imported

    def graph(self) -> Graph:
        """A graph of the caller's own, since planning changes it."""
        imported = self._unused.pop() if self._unused else self._import()
        return imported.graph

    def feed(self, arguments: Sequence[Any]) -> dict[str, np.ndarray]:
        """The graph's inputs by name, given a value for every placeholder."""
        return dict(zip(self.input_names, map(array_of, self.signature.inputs(arguments)), strict=True))

    def digest(self) -> str | None:
        """A digest of all that the graph depends on. There is none if it uses an operator of the user's."""
        digest = hashlib.sha256(repr([torch.__version__, torch.get_default_dtype(), self._outline]).encode())
        for node in self._module.graph.nodes:
            if getattr(node.target, "namespace", "aten") not in ("aten", "prims"):
                return None
            traced = tree_map(_describe, example_of(node))
            digest.update(repr([node.op, node.name, str(node.target), node.args, node.kwargs, traced]).encode())
            is_attribute = node.op == "get_attr"
            weight = operator.attrgetter(node.target)(self._module) if is_attribute else self._constants.get(node.name)
            if weight is not None:
                digest.update(array_of(weight).reshape(-1).view(np.uint8).data)
        return digest.hexdigest()


def _describe(example: Any) -> Any:
    if isinstance(example, torch.Tensor):
        return str((example.dtype, example.shape, example.stride(), example.storage_offset()))
    return str(example)
