"""The one plan that `tasks`, `tune` and `compile` share, so that what is tuned is what is built."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from tilewright import intrinsics
from tilewright.analysis.fingerprint import digest
from tilewright.autoschedule import Setting
from tilewright.backends import backend_of
from tilewright.driver.collector import seldom_collecting
from tilewright.driver.expectations import as_expected, example_feed, guess_sizes, sizes_in
from tilewright.driver.kernels import TaskKernel
from tilewright.driver.layout_records import LayoutChoice, layouts_are_open, recorded_layouts
from tilewright.driver.mixes import Mix, recorded_mix
from tilewright.driver.options import Options
from tilewright.driver.sources import as_aten, import_graph, traced
from tilewright.graph.byte_products import seven_bit_weights
from tilewright.graph.formulas import RegionFormulas, formulas_of
from tilewright.graph.fusion import Region, form_regions, merge_chains
from tilewright.graph.layout_costs import improve_layouts
from tilewright.graph.layouts import assign_layouts, change_layouts, check_node_names
from tilewright.graph.model import DIRECT, Graph, Kind, Operator, Value
from tilewright.graph.narrowing import narrow_operands
from tilewright.graph.parameters import Weights
from tilewright.graph.precision import declared_narrow, worth_narrowing
from tilewright.graph.progress import report, showing_progress
from tilewright.graph.samples import free_to_mix
from tilewright.graph.simplify import fold_channel_scales, remove_dead_nodes
from tilewright.graph.slicing import keep_last_position, slice_before_products
from tilewright.graph.state import tie_states
from tilewright.ir.expr import Var
from tilewright.ir.layout import Layout
from tilewright.ops import integer_winograd, narrow_products, strassen
from tilewright.search.records import RecordsArgument, RecordStore
from tilewright.search.task import Task
from tilewright.tensor import Operation

if TYPE_CHECKING:
    from tilewright.frontends.pytorch import Exported

_Edit = Callable[[Graph], object]
_Relayout = Callable[[Graph], LayoutChoice | None]


@dataclass(frozen=True, eq=False)
class Use:
    """A region that a task computes. `symbols` maps the task's symbolic sizes to the region's own."""

    task: Task
    formulas: RegionFormulas
    symbols: dict[Var, Var]


@dataclass
class Plan:
    """A graph of regions, with the layout of each value and the task that computes each region."""

    graph: Graph
    layouts: dict[Value, Layout]
    options: Options
    sizes: dict[Var, int]  # What the symbolic sizes are expected to be.
    exported: Exported | None
    examples: Mapping[str, Any] | None = None  # The user's, by the inputs' names.
    precisions: str = ""  # In words, what a tolerance has bought.
    tasks: list[Task] = field(default_factory=list)
    uses: dict[Region, Use] = field(default_factory=dict)
    # Whether it will be built just once, so that each stored weight can be freed as soon as it is prepared.
    built_once: bool = False
    build_seconds: float = 0.0  # Of its slowest build so far.
    # Tuning builds a plan twice, with many kernels unchanged.
    kernels: dict[Task, tuple[str, list[TaskKernel]]] = field(default_factory=dict)


class Planner:
    """Plans one source, as often as wanted. A PyTorch module is captured just once."""

    def __init__(self, source: Any, options: Options, example_inputs: Any = None) -> None:
        self.options, self._example_inputs = options, example_inputs
        self.exported = traced(source, example_inputs, options)
        self._source = self.exported.model if self.exported else source

    @showing_progress()
    @seldom_collecting()
    def plan(self, narrow: _Edit | None = None, relayout: _Relayout | None = None) -> Plan:
        graph, given, exported = import_graph(self._source, self.options), self._example_inputs, self.exported
        examples = exported.feed if exported else None if given is None else example_feed(graph, given)
        program = as_aten(self._source)
        expected = program.expected_sizes if program else sizes_in(graph, examples) if examples else {}
        return replace(make_plan(graph, self.options, exported, expected, narrow, relayout), examples=examples)


@showing_progress()
@seldom_collecting()
def plan_for(source: Any, options: Options, example_inputs: Any = None, records: RecordsArgument = False) -> Plan:
    """`records` hold the layouts that tuning chose, and under a tolerance the layers' precisions."""
    mixes: list[Mix] = []

    def narrow(graph: Graph) -> None:
        mixes.append(recorded_mix(graph, options, RecordStore(records)))
        mixes[0].apply(graph, options.target)

    def relayout(graph: Graph) -> LayoutChoice | None:
        return recorded_layouts(graph, options, RecordStore(records))

    plan = Planner(source, options, example_inputs).plan(None if options.tolerance is None else narrow, relayout)
    plan.precisions = "".join(mix.summary for mix in mixes)
    return plan


@seldom_collecting()
def make_plan(
    graph: Graph,
    options: Options,
    exported: Exported | None = None,
    expected: Mapping[Any, int] | None = None,
    narrow: _Edit | None = None,
    relayout: _Relayout | None = None,
) -> Plan:
    """`expected` has values for symbolic sizes, or for their names. They change no fusion or layout.

    `narrow` changes the precision of layers, once they have their final weights. `relayout` overrules the estimates'
    layouts, where the options allow it.
    """
    level = options.opt_level
    check_node_names(graph, options.layout)
    if options.last_position_of:
        keep_last_position(graph, options.last_position_of)
    if level >= 1:
        slice_before_products(graph)
    remove_dead_nodes(graph)
    if options.state is not None:
        tie_states(graph, options.state, "append" in backend_of(options.target).rewrites)
    sizes = guess_sizes(graph)
    if level >= 2:
        fold_channel_scales(graph)
    if narrow:
        narrow(graph)
    _drop_unwanted_algorithms(graph, options)
    _lower_precision(graph, options, sizes)
    form_regions(graph, fuse=level >= 1)
    if level >= 3:
        merge_chains(graph, sizes)
    usual, *others = backend_of(options.target).layouts
    layouts = assign_layouts(graph, options.layout, usual if level >= 2 else "NCHW")
    images = set(layouts)
    if level >= 3 and others:
        # For one thread, so that the tasks are the same at any number.
        improve_layouts(graph, layouts, options.layout, Setting(options.target, 1, sizes))
    if images and relayout and layouts_are_open(options):
        change_layouts(graph, layouts, images, relayout(graph) or {})
    plan = Plan(graph, layouts, options, as_expected(graph, sizes, expected or {}), exported)
    _find_tasks(plan)
    return plan


def _drop_unwanted_algorithms(graph: Graph, options: Options) -> None:
    is_fast = options.opt_level >= 3 and options.fast_algorithms
    useless = () if intrinsics.multiplies_shorts(options.target) else integer_winograd.TILES
    for node in (node for part in graph.all_graphs() for node in part.nodes if isinstance(node, Operator)):
        names = node.algorithms if is_fast else [DIRECT]
        node.algorithms = {name: node.algorithms[name] for name in names if name not in useless}


def _lower_precision(graph: Graph, options: Options, sizes: Mapping[Var, int]) -> None:
    backend, dtype = backend_of(options.target), options.precision
    fast, by_matrices = backend.fast_types(options.target), backend.matrix_types(options.target)
    chosen = dict.fromkeys(worth_narrowing(graph, sizes, dtype in by_matrices), dtype) if dtype in fast else {}
    narrow_operands(graph, chosen | declared_narrow(graph, by_matrices), fast, any_depth=bool(by_matrices))
    remove_dead_nodes(graph)


def _find_tasks(plan: Plan) -> None:
    """Gives each region its task. Regions share one if they have the same formula and the same variants."""
    options = plan.options
    regions = [node for part in plan.graph.all_graphs() for node in part.nodes if isinstance(node, Region)]
    formulas = {region: formulas_of(region, plan.layouts) for region in regions}
    own = {r: Task("", f.variants, f.build, options.target, options.threads) for r, f in formulas.items()}
    pairable: set[Operation] = set()
    if options.opt_level >= 3 and options.fast_algorithms and "strassen" in backend_of(options.target).rewrites:
        definitions = {region: (formulas[region], own[region].formula()) for region in regions}
        pairable = free_to_mix(plan.graph, definitions, strassen.paired_axes)
    widens = options.opt_level >= 3 and intrinsics.widens_bytes(options.target)
    shared: dict[tuple[str, tuple[int, ...], int, tuple[int, ...]], Task] = {}
    for done, region in enumerate(regions):
        report("finding tasks", done, len(regions))
        definition = own[region].formula()
        products = tuple(at for at, op in enumerate(definition.ops) if op in pairable)
        suspects = sum(operator.checks_data for operator in region.operators)  # Its code numbers them.
        seven_bits = seven_bit_weights(formulas[region]) if widens else ()
        task = shared.setdefault((own[region].key, products, suspects, seven_bits), own[region])
        if task is own[region]:
            task.name = _task_name(region, len(plan.tasks))
            task.tunable = region.kind in (Kind.REDUCTION, Kind.CONTRACTION)
            task.expect({symbol: plan.sizes[symbol] for symbol in definition.symbols if symbol in plan.sizes})
            given = zip(formulas[region].placeholders, formulas[region].inputs, strict=True)
            task.weights = Weights({t: value for t, value in given if value.is_constant})  # type: ignore[assignment]
            if products:
                task.offer("strassen", functools.partial(strassen.rewrite, products=pairable))
            if seven_bits:
                clip = functools.partial(narrow_products.with_clipped_weights, positions=seven_bits)
                task.offer("seven_bits", clip, better=True)
            elif options.opt_level >= 3:
                task.offer_narrow_products()
            if options.opt_level >= 3:
                task.offer_attention()
            plan.tasks.append(task)
        else:
            task.count += 1
        symbols = dict(zip(task.formula().symbols, definition.symbols, strict=True))
        plan.uses[region] = Use(task, formulas[region], symbols)
    # Tasks that differ only in their variants need records of their own. The one with the most keeps the plain key.
    taken: set[str] = set()
    for (key, *differences, seven_bits), task in sorted(shared.items(), key=lambda item: -len(item[0][1])):
        task.key = digest(key, [*differences, *seven_bits]) if key in taken else key
        taken.add(key)
        if task.tunable and options.opt_level >= 2:
            task.add_versions()


def _task_name(region: Region, position: int) -> str:
    """A name such as "conv_add_relu_3": the main operators, made unique by the task's position."""
    main = region.operators[region.operators.index(region.anchor) :]
    main = region.heavy if len(region.heavy) > 1 else [op for op in main if op.kind > Kind.VIEW] or main[:1]
    words = [re.sub(r"(?<=[a-z])(?=[A-Z])", "_", op.op.replace("MatMul", "Matmul")).lower() for op in main]
    words = words if len(region.heavy) > 1 else list(dict.fromkeys(words))
    return "_".join([*words[:4], str(position)])
