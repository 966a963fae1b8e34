"""Walks a functional ATen graph and hands each node to its converter."""

import functools
import itertools
import math
import operator
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.utils._pytree import tree_leaves

from tilewright.errors import ModelError, TilewrightError
from tilewright.frontends.aten.converter import AtenNode, arguments_of, conversion_of, example_of
from tilewright.frontends.aten.signature import AtenSignature, Feed, Returned
from tilewright.frontends.aten.support import is_arithmetic, why_unsupported
from tilewright.frontends.aten.symbols import NUMBERS, SYMBOLIC, SymbolTable, hint_of
from tilewright.frontends.aten.tensors import DTYPES, array_of, inverse, memory_order
from tilewright.graph.builder import GraphBuilder, check_shape, constant, parameter
from tilewright.graph.model import DefineSize, Graph, Value
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr, Size, Var
from tilewright.ops import random
from tilewright.tensor import compute

_NUMBER_TYPES = {torch.SymInt: torch.int64, torch.SymFloat: torch.float64, torch.SymBool: torch.bool}
_PRODUCTS = ("convolution", "mm", "addmm", "bmm", "baddbmm")
# Their last bits differ between PyTorch's own kernels, so a single reader may as well have them unrounded.
_INEXACT = (*_PRODUCTS, "_native_batch_norm_legit_no_training")


@dataclass(frozen=True)
class ImportedAten:
    """A graph, how to call it in place of the ATen graph, and the values that its symbols had when that was traced."""

    graph: Graph
    signature: AtenSignature
    expected_sizes: dict[Var, int]


def import_aten(
    module: torch.fx.GraphModule,
    constants: Mapping[str, torch.Tensor] = MappingProxyType({}),
    parameters: Collection[str] = (),
    keep_strides: bool = True,
) -> ImportedAten:
    """Imports a functional ATen graph whose nodes have `meta["val"]`.

    The placeholders named in `constants` are compiled in, and those in `parameters` are weights that come with each
    call. With `keep_strides`, the graph takes and gives each tensor with its axes in the order in which they lay in
    memory, so that a channels-last or transposed one needs no copy. Without, it has the tensors' own shapes.
    """
    refused = {node.name: (node.target, reason) for node in module.graph.nodes if (reason := why_unsupported(node))}
    if refused:
        causes = {f"  {target}: {reason}": name for name, (target, reason) in reversed(refused.items())}
        lines = [f"{cause} (node {name!r})" for cause, name in reversed(causes.items()) if "getitem" not in cause]
        raise ModelError("\n".join(["the model cannot be compiled:", *lines]))
    with unset_fake_temporarily():  # The constants are real.
        return _AtenImporter(module, keep_strides).run(constants, parameters)


class _AtenImporter:
    def __init__(self, module: torch.fx.GraphModule, keep_strides: bool) -> None:
        self.module, self.keep_strides = module, keep_strides
        self.builder, self.symbols = GraphBuilder(), SymbolTable()
        self.values: dict[torch.fx.Node, Any] = {}
        self.feeds: list[Feed] = []
        self.expected: dict[Var, int] = {}
        self._streams = itertools.count()
        self._unrounded: dict[Value, Value] = {}  # The float32 results of `_INEXACT` operators, by their 16-bit ones.

    def run(self, constants: Mapping[str, torch.Tensor], parameters: Collection[str]) -> ImportedAten:
        nodes = list(self.module.graph.nodes)
        self._take_inputs([node for node in nodes if node.op == "placeholder"], constants, parameters)
        wanted, given = set(nodes[-1].all_input_nodes), {}
        for node in nodes:
            if node.op == "get_attr":
                self.values[node] = constant(node.name, array_of(operator.attrgetter(node.target)(self.module)))
            elif node.op == "call_function":
                try:
                    self.values[node] = self._convert(node)
                except TilewrightError as error:
                    raise ModelError(f"the node {node.name!r} ({node.target}) cannot be compiled: {error}") from error
            if node in wanted:
                given[node] = self._give_output(node)
        results = [
            given[result] if isinstance(result, torch.fx.Node) else Returned(None, constant=result)
            for result in tree_leaves(nodes[-1].args[0])
        ]
        return ImportedAten(self.builder.graph, AtenSignature(tuple(self.feeds), tuple(results)), self.expected)

    def _call(self, node: torch.fx.Node) -> AtenNode:
        return AtenNode(node, self.builder, self.symbols, lambda: self._new_key(node.name))

    def _order(self, example: torch.Tensor) -> tuple[int, ...]:
        return memory_order(example) if self.keep_strides else tuple(range(example.ndim))

    def _input(self, name: str, shape: list[Size], feed: Feed, is_weight: bool = False) -> Value:
        check_shape(f"the input {name!r}", shape)
        self.feeds.append(feed)
        self.builder.graph.inputs.append((parameter if is_weight else Value)(name, tuple(shape), DTYPES[feed.dtype]))
        return self.builder.graph.inputs[-1]

    def _expect(self, symbol: Any, number: Any) -> None:
        if isinstance(number, torch.SymInt) and isinstance(symbol, Var) and hint_of(number) is not None:
            self.expected[symbol] = int(hint_of(number))

    def _take_inputs(
        self, placeholders: list[torch.fx.Node], constants: Mapping[str, torch.Tensor], parameters: Collection[str]
    ) -> None:
        """Adds the graph's inputs. A symbol is told by a dimension if it can be, and otherwise by a number."""
        examples = {node: example_of(node) for node in placeholders}
        positions = {node: at for at, node in enumerate(placeholders)}
        self.values |= {n: constant(n.name, array_of(constants[n.name])) for n in placeholders if n.name in constants}
        tensors = [n for n in placeholders if isinstance(examples[n], torch.Tensor) and n not in self.values]
        own_symbols: dict[Any, Var] = {}

        def dimension(size: Any) -> Size:
            if not isinstance(size, torch.SymInt) or size.node.expr.is_number:
                return int(size)
            if (expr := size.node.expr) not in own_symbols:
                own_symbols[expr] = Var(str(expr)) if expr.is_Symbol else self.builder.new_symbol()
                self._expect(own_symbols[expr], size)
            return own_symbols[expr]

        for node in tensors:
            order, example = self._order(examples[node]), examples[node]
            shape = [dimension(example.shape[dim]) for dim in order]
            feed = Feed(positions[node], example.dtype, order)
            self.values[node] = self._input(node.name, shape, feed, node.name in parameters)
        sources = [(size, None) for node in tensors for size in examples[node].shape if isinstance(size, SYMBOLIC)]
        sources += [(examples[node], node) for node in placeholders if isinstance(examples[node], SYMBOLIC)]
        for number, node in sorted(sources, key=lambda source: not source[0].node.expr.is_Symbol):
            if not self.symbols.knows(number):
                self.symbols.bind(number, self._read_number(node, positions[node]) if node else dimension(number))
        for node in placeholders:
            if node in tensors:
                call = self._call(node)
                given = _logical(call, self.values[node], self._order(examples[node]))
                self.values[node] = self._conformed(call, given, examples[node])
            elif node not in self.values:
                self.values[node] = self.symbols.value(examples[node])

    def _read_number(self, node: torch.fx.Node, position: int) -> Expr:
        number = example_of(node)
        given = self._input(node.name, [], Feed(position, _NUMBER_TYPES[type(number)]))
        is_size = isinstance(number, torch.SymInt) and number.node.shape_env.bound_sympy(number.node.expr).lower >= 0
        (symbol,) = self.builder.scalars(given, 0 if is_size else -math.inf)
        self._expect(symbol, number)
        return symbol

    @functools.cached_property
    def _seed(self) -> Expr:
        return self.builder.scalars(self._input("random.seed", [], Feed(None, torch.int64)))[0]

    def _new_key(self, name: str) -> Expr:
        key, bits = Var("key", dtype="int64"), random.bits(self._seed, next(self._streams))
        self.builder.graph.nodes.append(DefineSize(name, [], [], key, scalar.cast(bits, key.dtype)))
        return key

    def _convert(self, node: torch.fx.Node) -> Any:
        if node.target is operator.getitem:
            return self.values[node.args[0]][node.args[1]]
        if is_arithmetic(node):
            return self.symbols.value(example_of(node))
        call, conversion = self._call(node), conversion_of(node.target)
        assert conversion is not None

        def read(source: torch.fx.Node) -> Any:
            value = self.values[source]
            if not isinstance(value, Value) or conversion.typed:
                return value
            if value in self._unrounded and len(source.users) == 1 and call.op not in _PRODUCTS:
                return self._unrounded[value]
            return call.cast(value, dtypes.widen(value.dtype))

        if all(map(self._is_empty, call.examples)):
            results: list[Any] = [None] * len(call.examples)
        else:
            result = conversion.convert(call, *arguments_of(node, read))
            results = list(result) if isinstance(result, tuple | list) else [result]
        traced = [self._conformed(call, *pair) for pair in zip(results, call.examples, strict=True)]
        if call.op in _INEXACT and results[0] is not None and call.stored_dtype in dtypes.HALVES:
            self._unrounded[traced[0]] = call.reshaped(results[0], traced[0].shape)
        return traced if isinstance(example_of(node), tuple | list) else traced[0]

    def _is_empty(self, example: Any) -> bool:
        if not isinstance(example, torch.Tensor) or not all(map(self.symbols.knows, example.shape)):
            return False
        return any(arith.same(self.symbols.value(size), 0) for size in example.shape)

    def _conformed(self, call: AtenNode, result: Any, example: Any) -> Any:
        """A result with the type and shape that were traced. Sizes that depend on data are learnt from it."""
        if self._is_empty(example):
            return call.filled(call.shape_of(example), 0, DTYPES[example.dtype])
        if result is None or example is None:
            return None
        if isinstance(example, NUMBERS):
            if not self.symbols.knows(example):
                self.symbols.bind(example, result)
            traced = self.symbols.value(example)
            call.require(traced is result or result.equal(traced), "it is {}, but was traced as {}", result, traced)
            return traced
        for traced, size in zip(example.shape, result.shape, strict=False):
            if not self.symbols.knows(traced):
                self.symbols.bind(traced, size)
        result, shape = call.cast(result, DTYPES[example.dtype]), call.shape_of(example)
        if len(shape) != result.ndim or arith.same(arith.product(shape), result.size):
            return call.reshaped(result, shape)
        for size, traced in zip(result.shape, shape, strict=True):
            call.require(arith.index(size).equal(traced), "its shape is {}, but was traced as {}", result.shape, shape)
        return call.apply(lambda t: compute(shape, lambda *i: t[i], "renamed"), result, op="Reshape")

    def _give_output(self, node: torch.fx.Node) -> Returned:
        value, call, outputs = self.values[node], self._call(node), self.builder.graph.outputs
        if not isinstance(value, Value | Expr):
            return Returned(None, constant=value)
        example = example_of(node)
        if isinstance(value, Expr):
            outputs.append(self.builder.fresh_copy(call.tensor(value, DTYPES[_NUMBER_TYPES[type(example)]]), node.name))
            return Returned(len(outputs) - 1, is_number=True)
        order = tuple(range(value.ndim)) if example is None else self._order(example)
        outputs.append(self.builder.fresh_copy(call.transposed(value, order), node.name))
        if value.known is None and not value.is_parameter and not _is_view(node):  # Stored once, for every reader.
            self.values[node] = _logical(call, outputs[-1], order)
        return Returned(len(outputs) - 1, order)


def _logical(call: AtenNode, stored: Value, order: tuple[int, ...]) -> Value:
    """A tensor with its own axes, given it in their `order` in memory. What follows a channels-last image is so too."""
    return call.transposed(stored, inverse(order), spatial=len(order) > 3 and order == (0, *range(2, len(order)), 1))


def _is_view(node: torch.fx.Node) -> bool:
    return node.op != "call_function" or getattr(node.target, "is_view", False)
