"""Search tasks, and tuning one or many of them."""

from __future__ import annotations

import copy
import enum
import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tilewright as tw
from tilewright.classic import logs, measuring
from tilewright.classic.auto_scheduler import records, workloads
from tilewright.classic.auto_scheduler.records import MeasureInput, PathLike
from tilewright.classic.auto_scheduler.workloads import ComputeDAG
from tilewright.classic.building import build
from tilewright.classic.errors import ClassicAssertionError, ClassicRuntimeError, ClassicValueError
from tilewright.classic.passes import PassContext
from tilewright.classic.schedules import ClassicSchedule
from tilewright.classic.targets import target_or_current, thread_count
from tilewright.driver.ignored import unless, warn_ignored
from tilewright.schedule import Schedule
from tilewright.search.lookup import choose
from tilewright.search.records import Record, RecordStore
from tilewright.search.task import Point, Task
from tilewright.tensor import Tensor

_HARDWARE_ADVICE = "the target describes the hardware; give it -mcpu or -arch"


@dataclass
class LocalRunner(measuring.LocalRunner):
    number: int = 3
    repeat: int = 1
    min_repeat_ms: float = 100


class RPCRunner(measuring.RPCRunner):
    _POSITIONAL = ("n_parallel", "timeout", "number", "repeat", "min_repeat_ms", "cooldown_interval")


class LocalRPCMeasureContext:
    """The holder of a runner, and no more, since every measurement is in a process of its own already."""

    def __init__(self, priority: int = 1, n_parallel: int = 1, *args: Any, **options: Any) -> None:
        del priority  # Nobody else waits for this machine.
        warn_ignored("LocalRPCMeasureContext", "trials are timed one at a time", n_parallel=unless(n_parallel, 1))
        self.runner = measuring.LocalRunner(*args, **options)


@dataclass
class TuningOptions:
    num_measure_trials: int = 0
    early_stopping: int | None = None
    num_measures_per_round: int = 64
    verbose: int = 1
    builder: Any = "local"
    runner: Any = "local"
    measure_callbacks: Sequence[Any] | None = None

    def __post_init__(self) -> None:
        why = "the tuner sizes its own batches"
        warn_ignored("TuningOptions", why, num_measures_per_round=unless(self.num_measures_per_round, 64))


class HardwareParams:
    """A description of hardware that is not used, since the target describes it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        del args  # The task that is given these says that they have no effect.
        vars(self).update(kwargs)


class LayoutRewriteOption(enum.IntEnum):
    """Arguments always keep their layouts, and are repacked inside the kernel where that pays."""

    NO_REWRITE = 0
    INSERT_TRANSFORM_STAGE = 1
    REWRITE_FOR_PRE_TRANSFORMED = 2


class PreloadMeasuredStates:
    def __init__(self, filename: PathLike) -> None:
        self.records = records.records_in(filename)


class XGBModel:
    """Holds earlier trials, which the tuner learns from."""

    strategy = "auto"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        measuring.ignore_search_settings(type(self).__name__, args, kwargs)
        self.records: list[Record] = []

    def update_from_file(self, file_name: PathLike, n_lines: int | None = None) -> None:
        self.records += records.records_in(file_name, n_lines)


class RandomModel(XGBModel):
    strategy = "random"


class SketchPolicy:
    def __init__(
        self,
        task: SearchTask,
        program_cost_model: XGBModel | None = None,
        params: Any = None,
        seed: int | None = None,
        verbose: int = 1,
        init_search_callbacks: Sequence[PreloadMeasuredStates] | None = None,
    ) -> None:
        del verbose  # A policy has nothing of its own to print.
        measuring.ignore_search_settings("SketchPolicy", (), {"params": params or None})
        self.seed = seed or 0
        self.search_task, self.strategy = task, getattr(program_cost_model, "strategy", "auto")
        sources = filter(None, [program_cost_model, *(init_search_callbacks or ())])
        self.records = list({record.to_line(): record for source in sources for record in source.records}.values())


class MeasureCallback:
    """Subclasses define `callback(policy, inputs, results)`."""


class SearchTask:
    def __init__(
        self,
        func: Any = None,
        args: Sequence[Any] | None = None,
        compute_dag: ComputeDAG | None = None,
        workload_key: str | None = None,
        target: Any = None,
        target_host: Any = None,
        hardware_params: Any = None,
        layout_rewrite_option: Any = None,
        task_inputs: Mapping[str, Any] | None = None,
        task_inputs_overwrite: bool = False,
        task_inputs_save_to_file: bool = False,
        desc: str = "",
    ) -> None:
        del task_inputs_overwrite, task_inputs_save_to_file  # A task holds its own inputs, with no table to keep.
        warn_ignored("SearchTask", _HARDWARE_ADVICE, hardware_params=hardware_params)
        workloads.check_layout_rewrite(layout_rewrite_option)
        if func is not None:
            workload_key = workloads.make_workload_key(func, args or ())
            compute_dag = compute_dag or ComputeDAG(workloads.call_workload(func, args or ()))
        if compute_dag is None and workload_key is None:
            raise ClassicValueError("a SearchTask needs func= and args=, or a workload_key")
        self.compute_dag = compute_dag or ComputeDAG(workload_key)
        self.workload_key = workload_key or self.compute_dag.workload_key()
        self.target, self.target_host = target_or_current(target, target_host), target_host
        self.hardware_params, self.layout_rewrite_option, self.desc = hardware_params, layout_rewrite_option, desc
        self.task_input_names = list(task_inputs or ())
        self.given = workloads.match_inputs(self.compute_dag.formula, task_inputs or {})

    @functools.cached_property
    def native(self) -> Task:
        (task,) = tw.tasks(self.compute_dag.tensors, target=self.target.native, threads=thread_count())
        return task

    def tune(self, tuning_options: TuningOptions, search_policy: Any = None, adaptive_training: bool = False) -> None:
        measuring.ignore_search_settings("SearchTask.tune", (), {"adaptive_training": adaptive_training})
        _tune([self], tuning_options, getattr(search_policy, "records", []), search_policy)

    def apply_best(
        self, log_file: PathLike, include_compatible: bool = False, layout_rewrite_option: Any = None
    ) -> tuple[Schedule, list[Tensor]]:
        workloads.check_layout_rewrite(layout_rewrite_option)
        inp, _ = records.load_best_record(log_file, self.workload_key, self.target, include_compatible)
        if inp is None or inp.state is None:
            own = [i for i, _ in records.load_records(log_file) if i.task.workload_key == self.workload_key]
            foreign = sum(i.state is None for i in own)
            why = logs.cannot_replay(foreign) if foreign else "tune it with RecordToFile among the measure_callbacks"
            raise ClassicRuntimeError(f"{str(log_file)!r} has no valid schedule for {self.workload_key}: {why}")
        return self.best_in([inp.state])

    def best_in(self, known: Sequence[Record]) -> tuple[Schedule, list[Tensor]]:
        store = RecordStore(False)
        store.add(*known)
        best = choose(self.native, store)[0]
        return ClassicSchedule(best.formula.outputs).replay(best.schedule.steps), list(best.formula.arguments)

    def print_best(self, log_file: PathLike, print_mode: str = "schedule") -> str:
        if print_mode != "schedule" and (print_mode, self.target.kind) != ("cuda", "cuda"):
            raise ClassicValueError(f'print_mode is "schedule", or "cuda" for a cuda target; not {print_mode!r}')
        schedule, tensors = self.apply_best(log_file)
        if print_mode == "schedule":
            return schedule.to_python()
        return build(schedule, tensors, self.target).imported_modules[0].get_source()


def _tune(tasks: Sequence[SearchTask], options: TuningOptions, known: Sequence[Record], policy: Any) -> list[Record]:
    """Returns the earlier records, and those of these trials."""
    by_native = {task.native: task for task in tasks}
    store, count = RecordStore(False), 0
    store.add(*logs.fastest_last(known))

    def report(native: Task, _: Point, record: Record, result: logs.MeasureResult) -> None:
        nonlocal count
        count += 1
        for callback in options.measure_callbacks or ():
            callback.callback(policy, [MeasureInput(by_native[native], record)], [records.with_cost_values(result)])
        if options.verbose > 1 or (options.verbose and record.steps):
            outcome = f"{record.seconds * 1e3:.4f} ms" if record.seconds else record.detail or "not timed"
            print(f"trial {count}, {native.name}: {outcome}{', the best so far' * bool(record.steps)}", flush=True)

    if options.num_measure_trials > 0:
        first = policy[0] if isinstance(policy, list) and policy else policy
        strategy = "random" if first == "sketch.random" else getattr(first, "strategy", "auto")
        budget = measuring.budget_of(
            options.builder, options.runner, options.num_measure_trials, options.early_stopping, strategy
        )
        budget.seed = getattr(first, "seed", 0)
        notes = measuring.run_trials({task.native: task.given for task in tasks}, store, budget, report, options.runner)
        for note in notes if options.verbose else ():
            print(f"note: {note}")
    return list(store)


def create_task(
    func: Any, args: Sequence[Any], target: Any, target_host: Any = None, hardware_params: Any = None
) -> Any:
    return SearchTask(func, args, target=target, target_host=target_host, hardware_params=hardware_params)


def auto_schedule(task: SearchTask, search_policy: Any = None, tuning_options: TuningOptions | None = None) -> Any:
    known = getattr(search_policy, "records", [])
    return task.best_in(_tune([task], tuning_options or TuningOptions(), known, search_policy))


def extract_tasks(
    mod: Any,
    params: Any,
    target: Any,
    target_host: Any = None,
    hardware_params: Any = None,
    include_simple_tasks: bool = False,
    *,
    opt_level: int | None = None,
    **options: Any,
) -> tuple[list[SearchTask], list[int]]:
    from tilewright.classic.relay.building import model_tasks  # Here, so that formulas never import onnx.

    warn_ignored("extract_tasks", _HARDWARE_ADVICE, hardware_params=hardware_params)
    warn_ignored("extract_tasks", "it only lists the kernels that a build for this target has", **options)
    with PassContext(PassContext.level() if opt_level is None else opt_level):
        natives = model_tasks(mod, params, target_or_current(target, target_host), simple_too=include_simple_tasks)
    tasks = []
    for native in natives:
        dag, key = ComputeDAG(native.formula().arguments), json.dumps([native.key, native.describe()])
        tasks.append(SearchTask(compute_dag=dag, workload_key=key, target=target, desc=native.name))
        tasks[-1].native = native
    return tasks, [task.native.count for task in tasks]


class TaskScheduler:
    """Whatever the `strategy`, trials go where they are expected to gain the most time."""

    def __init__(
        self,
        tasks: Sequence[SearchTask],
        task_weights: Sequence[float] | None = None,
        objective_func: Any = None,
        strategy: str = "gradient",
        load_model_file: Any = None,
        load_log_file: PathLike | None = None,
        **settings: Any,
    ) -> None:
        why = "it minimises the sum of the tasks' times; weigh them with task_weights"
        warn_ignored("TaskScheduler", why, objective_func=objective_func)
        why = "its cost model is fitted anew from trials; give earlier ones with load_log_file"
        warn_ignored("TaskScheduler", why, load_model_file=load_model_file)
        measuring.ignore_search_settings("TaskScheduler", (), {"strategy": strategy, **settings})
        if not tasks:
            raise ClassicAssertionError("there are no tasks to tune")
        self.tasks, self._weights = list(tasks), task_weights or [1] * len(tasks)
        self._known = records.records_in(load_log_file) if load_log_file else []
        self.best_costs = [logs.FAILED_COST] * len(tasks)

    def tune(
        self,
        tune_option: TuningOptions,
        search_policy: Any = "default",
        *,
        per_task_early_stopping: int | None = None,
        **settings: Any,
    ) -> None:
        measuring.ignore_search_settings("TaskScheduler.tune", (), settings)
        if per_task_early_stopping:
            tune_option = copy.copy(tune_option)
            tune_option.early_stopping = per_task_early_stopping
        if tune_option.num_measure_trials < len(self.tasks):
            raise ClassicValueError(f"num_measure_trials is a total, so it must be {len(self.tasks)} or more")
        for task, weight in zip(self.tasks, self._weights, strict=True):
            task.native.count = weight  # type: ignore[assignment]
        policies = search_policy if isinstance(search_policy, list) else []
        known = [*self._known, *(record for policy in policies for record in policy.records)]
        self._known = _tune(self.tasks, tune_option, known, search_policy)
        self.best_costs = [
            min(
                (r.seconds for r in self._known if r.formula == task.native.key and r.seconds), default=logs.FAILED_COST
            )
            for task in self.tasks
        ]
