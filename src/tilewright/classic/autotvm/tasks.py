"""Templates, the tasks made of them or of a model's kernels, and how a template comes by its configuration."""

from __future__ import annotations

import functools
import logging
import math
import random
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from tilewright.analysis.work import typical
from tilewright.classic import te
from tilewright.classic.autotvm.space import ConfigEntity, ConfigSpace, FallbackConfigEntity, InstantiationError
from tilewright.classic.errors import ClassicRuntimeError, ClassicValueError, UnsupportedError
from tilewright.classic.schedules import ClassicSchedule
from tilewright.classic.targets import Target, target_or_current, thread_count
from tilewright.classic.topi.utils import get_const_tuple
from tilewright.driver.ignored import unless, warn_ignored
from tilewright.errors import ScheduleError
from tilewright.ir import dtypes
from tilewright.ir.expr import Const, Expr, Op, Reduce
from tilewright.schedule import Schedule
from tilewright.search import task as search
from tilewright.search.templates import Knobs, TemplateTask
from tilewright.target import parse_target, resolve_threads
from tilewright.tensor import Compute, Formula, Tensor
from tilewright.tensor.core import topological_order

logger = logging.getLogger("autotvm")
_TRIES = 100
Workload = tuple[Any, ...]
_templates: dict[str, Callable[..., Any]] = {}
_topi_computes: dict[str, Callable[..., Any]] = {}
_extracted: weakref.WeakValueDictionary[Workload, ModelTask] = weakref.WeakValueDictionary()


def serialize_args(args: Any) -> Any:
    if isinstance(args, Tensor):
        return "TENSOR", get_const_tuple(args.shape), args.dtype
    if isinstance(args, list | tuple):
        return tuple(map(serialize_args, args))
    return args.item() if isinstance(args, np.generic) else args.value if isinstance(args, Const) else args


def deserialize_args(args: Sequence[Any]) -> list[Any]:
    return [te.placeholder(*arg[1:]) if isinstance(arg, tuple) and arg[:1] == ("TENSOR",) else arg for arg in args]


def args_to_workload(args: Sequence[Any], task_name: str | None = None) -> Workload:
    return (*([] if task_name is None else [task_name]), *serialize_args(args))


class DispatchContext:
    """A source of configurations.

    Within a `with` block, it is asked for each template's configuration before the blocks around it are.
    """

    _built: ClassVar[list[DispatchContext]] = []
    _missed: ClassVar[set[str]] = set()
    current: ClassVar[DispatchContext]  # Stands for whichever blocks are open.

    def _query_inside(self, target: Any, workload: Workload | None) -> ConfigSpace | None:
        return None

    def query(self, target: Any, workload: Workload | None) -> ConfigSpace:
        for context in (self, *reversed(self._built)):
            if (config := context._query_inside(target, workload)) is not None:
                return config
        message = (
            f"no record of {workload} for the target {target_or_current(target)}; each knob takes its first choice"
        )
        if message not in self._missed and not GLOBAL_SCOPE.silent:
            self._missed.add(message)
            logger.warning("%s", message)
        return FallbackConfigEntity()

    def __enter__(self) -> Any:
        self._built.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._built.pop()


DispatchContext.current = DispatchContext()


class FallbackContext(DispatchContext):
    def _query_inside(self, target: Any, workload: Workload | None) -> ConfigSpace:
        return FallbackConfigEntity()


class ApplyConfig(DispatchContext):
    def __init__(self, config: ConfigSpace) -> None:
        self._config = config

    def _query_inside(self, target: Any, workload: Workload | None) -> ConfigSpace:
        return self._config


class _GlobalScope:
    silent = in_tuning = False


GLOBAL_SCOPE = _GlobalScope()


def get_config() -> ConfigSpace:
    return DispatchContext.current.query(None, None)


def _configured(name: str, args: Sequence[Any]) -> ApplyConfig:
    return ApplyConfig(DispatchContext.current.query(Target.current(), args_to_workload(args, name)))


def template(task_name: Any, func: Callable[..., Any] | None = None) -> Any:
    if callable(task_name):  # Before 0.7, templates had no names.
        return template(task_name.__name__, task_name)

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: Any) -> Any:
            with _configured(task_name, args):
                return function(*args)

        _templates[task_name], call.task_name = function, task_name  # type: ignore[attr-defined]
        return call

    return register if func is None else register(func)


def register_topi_compute(task_name: str, func: Callable[..., Any] | None = None) -> Any:
    """The formula's half of a template. Its result remembers the configuration, for the schedule's half."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: Any) -> Any:
            with _configured(task_name, args):
                result = function(config := get_config(), *args)
            op = (result if isinstance(result, Tensor) else result[0]).op
            op.attrs = {**op.attrs, "workload": args_to_workload(args, task_name), "config": config}
            return result

        _topi_computes[task_name] = call
        return call

    return register if func is None else register(func)


def register_topi_schedule(task_name: str, func: Callable[..., Any] | None = None) -> Any:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(outs: Any, *args: Any) -> Schedule:
            ops = topological_order([outs] if isinstance(outs, Tensor) else outs)
            made = [op for op in ops if op.attrs.get("workload", [None])[0] == task_name]
            if not made:
                raise ClassicValueError(f"none of these tensors was made by the compute function of {task_name!r}")
            return function(made[-1].attrs["config"], outs, *args)

        def whole(*args: Any) -> tuple[Schedule, list[Tensor]]:
            result = _topi_computes[task_name](*args)
            return call([result]), [*(arg for arg in args if isinstance(arg, Tensor)), result]

        _templates[task_name] = whole
        return call

    return register if func is None else register(func)


def compute_flop(sch: ClassicSchedule) -> int:
    count = _flop(Formula.of_outputs(sch.results))
    if not count:
        raise ClassicRuntimeError("the formula has no arithmetic to count; give a figure with cfg.add_flop")
    return count


def _flop(formula: Formula) -> int:
    """Operations as they are written, so one that is repeated counts each time. Indices and conversions are free."""

    @functools.cache
    def count(node: Expr) -> int:
        if isinstance(node, Reduce):
            steps = math.prod(typical(extent, {}) for _, extent in node.ranges)
            return steps * (count(node.reducer.results[0]) + count(node.sources[0]))
        if not isinstance(node, Op) or all(arg.dtype == dtypes.INDEX for arg in node.args):
            return 0
        counts = list(map(count, node.args))
        return counts[0] + max(counts[1:]) if node.name == "select" else sum(counts) + (len(counts) > 1)

    return sum(count(op.body[0]) * typical(op.outputs[0].size, {}) for op in formula.ops if isinstance(op, Compute))


class Task:
    """A template with its arguments, to be tuned. One that is read from a log has only its name and arguments."""

    def __init__(self, name: str, args: Sequence[Any], target: Any = None) -> None:
        self.name, self.args, self.kwargs = name, serialize_args(args), dict[str, Any]()
        self.target, self.target_host = target_or_current(target), None
        self.workload: Workload = (self.name, *self.args)

    def __repr__(self) -> str:
        return f"Task(func_name={self.name}, args={self.args}, kwargs={self.kwargs}, workload={self.workload})"

    def instantiate(self, config: ConfigSpace) -> tuple[Schedule, list[Tensor]]:
        if self.name not in _templates:
            raise ClassicValueError(
                f"there is no template {self.name!r}; define one with @autotvm.template. "
                "For TVM's built-in tasks, extract a model's with autotvm.task.extract_from_program"
            )
        config.flop, config.errors = 0, []
        with self.target, ApplyConfig(config):
            return _templates[self.name](*deserialize_args(self.args))

    @cached_property
    def config_space(self) -> ConfigSpace:
        """The space of the template's knobs.

        An illegal step ends the template before all its knobs are defined, so other choices are then tried.
        """
        refusals = []
        for space in (ConfigSpace(), *(ConfigSpace(random.Random(seed).choice) for seed in range(_TRIES))):
            try:
                formula = Formula(self.instantiate(space)[1])
            except ScheduleError as refusal:
                refusals.append(refusal)
                continue
            space.flop = space.flop or _flop(formula) or typical(formula.outputs[0].size, {})
            return space
        raise refusals[0]

    @property
    def flop(self) -> float:
        return self.config_space.flop

    @cached_property
    def native(self) -> search.Task:
        return TemplateTask(
            self._turn_knobs, parse_target(self.target.native), resolve_threads(thread_count()), self.name
        )

    def _turn_knobs(self, knobs: Knobs) -> tuple[Schedule, list[Tensor]]:
        space, positions = self.config_space, {}
        for name, entities in reversed(space.space_map.items()):  # A grid turns the last knob fastest.
            # The numbers that the learned model reads; a split's first size says nothing.
            options = [e.value[1:] if e.kind == "sp" and e.value[0] == -1 else e.value for e in entities]
            chosen = knobs.choose(name, options)
            positions[name] = next(at for at, option in enumerate(options) if option is chosen)
        config = space.at(positions)
        knobs.require(all(keep(config) for keep in space.filters))
        result = self.instantiate(config)
        if config.errors:
            raise InstantiationError("; ".join(config.errors))
        return result

    def config_at(self, point: search.Point) -> ConfigEntity:
        return self.config_space.at({name: point.offered[name].index(label) for name, label in point.choices.items()})

    def point_of(self, config: ConfigEntity) -> search.Point | None:
        """The point for `config`, or None if that is not in the space."""
        default, choices = self.native.default, {}
        for name, labels in default.offered.items():
            values = serialize_args([entity.value for entity in self.config_space.space_map[name]])
            if name not in config or serialize_args(config[name].value) not in values:
                return None
            choices[name] = labels[values.index(serialize_args(config[name].value))]
        return search.Point(default.variant, choices, default.offered)


class ModelTask(Task):
    """A kernel of a model. Its space is the one that the rules offer around its default schedule."""

    def __init__(self, native: search.Task, target: Target) -> None:
        super().__init__(native.name, [native.describe()], target)
        self.native = native
        _extracted[self.args] = _extracted[native.name, *self.args] = self

    @cached_property
    def config_space(self) -> ConfigSpace:
        space, default = ConfigSpace(), self.native.default
        space.define_knob("variant", sorted(self.native.variants, key=default.variant.__ne__))
        for name, labels in default.offered.items():
            space.define_knob(name, labels)
        space.flop = self.native.operations
        return space

    def instantiate(self, config: ConfigSpace) -> tuple[Schedule, list[Tensor]]:
        raise UnsupportedError(f"instantiating {self.name!r}, a model's kernel,", "tune it, then call relay.build")

    def config_at(self, point: search.Point) -> ConfigEntity:
        space = ConfigSpace()
        for name, label in {"variant": point.variant, **point.choices}.items():
            space.define_knob(name, [label])
        return space.get(0)

    def point_of(self, config: ConfigEntity) -> search.Point | None:
        choices = {name: entity.value for name, entity in config._entity_map.items()}
        return search.Point(choices.pop("variant"), choices, {}) if "variant" in choices else None


def create(
    task_name: Any, args: Sequence[Any], target: Any, target_host: Any = None, template_key: str | None = None
) -> Task:
    """Given an extracted task's arguments, it is that task: its space has every algorithm that a key could name."""
    target_or_current(target, target_host)
    name, given = getattr(task_name, "task_name", task_name), serialize_args(args)
    if name not in _templates and (known := _extracted.get((name, *given)) or _extracted.get(given)):
        variants = known.native.variants
        if template_key not in (None, "direct") and not any(template_key in variant for variant in variants):
            raise ClassicValueError(f"{known.name!r} has no template {template_key!r}, only {', '.join(variants)}")
        return known
    warn_ignored("task.create", "a template has one form", template_key=unless(template_key, "direct"))
    task = Task(name, args, target)
    task.config_space  # noqa: B018  (runs the template, so that its mistakes show here)
    return task


def extract_from_program(mod: Any, params: Any, target: Any, target_host: Any = None, ops: Any = None) -> list[Task]:
    from tilewright.classic.relay.building import model_tasks  # Here, so that templates never import onnx.

    where = target_or_current(target, target_host)
    return [ModelTask(task, where) for task in model_tasks(mod, params, where, ops)]


def extract_from_multiple_program(mods: Any, params: Any, target: Any, target_host: Any = None, ops: Any = None) -> Any:
    found = [
        task
        for pair in zip(mods, params, strict=True)
        for task in extract_from_program(*pair, target, target_host, ops)
    ]
    return list({task.native.key: task for task in found}.values())
