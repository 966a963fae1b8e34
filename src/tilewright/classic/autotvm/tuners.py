"""AutoTVM's tuners, each a strategy of the one tuner, and their callbacks."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tilewright.classic import logs
from tilewright.classic.autotvm.record import MeasureInput, Pair, check_protocol, encode, own_record
from tilewright.classic.autotvm.space import ConfigEntity
from tilewright.classic.autotvm.tasks import Task, logger
from tilewright.classic.errors import ClassicValueError, UnsupportedError
from tilewright.classic.logs import MeasureResult
from tilewright.classic.measuring import budget_of, ignore_search_settings, run_trials
from tilewright.driver.tuning.budget import Budget
from tilewright.errors import ScheduleError
from tilewright.search import task as search
from tilewright.search.lookup import record_of
from tilewright.search.measurer import replay_code
from tilewright.search.records import BEST, Record, RecordStore

Callback = Callable[[Any, list[MeasureInput], list[MeasureResult]], Any]
_PREFIXES = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}


def measure_option(builder: Any, runner: Any) -> dict[str, Any]:
    return {"builder": builder, "runner": runner}


def _run(task: Task, runner: Any, store: RecordStore, budget: Budget, report: Callable[[Pair], None]) -> None:
    def on_trial(_: search.Task, point: search.Point, record: Record, result: MeasureResult) -> None:
        config = task.config_at(point)
        config.record = record  # type: ignore[attr-defined]
        report((MeasureInput(task.target, task, config), result))

    given = {}
    if (arrays := getattr(runner, "ref_input", None)) is not None:
        formula = task.native.formula()
        pairs = zip(formula.arguments, arrays, strict=False)
        given = {tensor: np.array(array, tensor.dtype) for tensor, array in pairs if tensor in formula.inputs}
    for note in run_trials({task.native: given}, store, budget, on_trial, runner):
        logger.info("%s", note)


class Tuner:
    """The settings of the old search algorithms, such as `plan_size` and `pop_size`, have no effect."""

    strategy = "auto"

    def __init__(self, task: Task, *args: Any, **kwargs: Any) -> None:
        ignore_search_settings(type(self).__name__, args, kwargs)
        if hasattr(self, "next_batch"):
            raise UnsupportedError(f"the custom tuner {type(self).__name__}", "choose one of the four built-in tuners")
        self.task, self.space = task, task.config_space
        self.best_config: ConfigEntity | None = None
        self.best_measure_pair: Pair | None = None
        self.best_flops, self.best_iter = 0.0, 0
        self._trials = 0
        self._store = RecordStore(False)

    def load_history(self, data_set: Iterable[Pair], min_seed_records: int = 0) -> None:
        ignore_search_settings("load_history", (), {"min_seed_records": min_seed_records})
        native, records = self.task.native, []
        for inp, result in data_set:
            if record := own_record(inp):
                records.append(record)
            elif inp.task.workload == self.task.workload and not result.error_no:
                with contextlib.suppress(ScheduleError):
                    if point := self.task.point_of(inp.config):
                        records.append(
                            record_of(native, native.propose(point.variant, point.choices), BEST, result.mean)
                        )
        self._store.add(*logs.fastest_last(records))

    def tune(
        self,
        n_trial: int,
        measure_option: dict[str, Any],
        early_stopping: int | None = None,
        callbacks: Sequence[Callback] = (),
        si_prefix: str = "G",
    ) -> None:
        def report(pair: Pair) -> None:
            inp, result = pair
            flops, unit, record = self.task.flop / max(result.mean, 1e-12), _PREFIXES[si_prefix], own_record(inp)
            if flops > self.best_flops:
                self.best_flops, self.best_config, self.best_measure_pair = flops, inp.config, pair
                self.best_iter = self._trials
            self._trials += 1
            rates = f"{si_prefix}FLOPS: {flops / unit:.2f}/{self.best_flops / unit:.2f}"
            logger.debug(
                "No: %d\t%s\tresult: %s\t%s\t%s", self._trials, rates, result, inp.config, record and record.detail
            )
            for callback in callbacks:
                callback(self, [inp], [result])

        if n_trial > 0:
            budget = budget_of(
                measure_option["builder"], measure_option["runner"], n_trial, early_stopping, self.strategy
            )
            _run(self.task, measure_option["runner"], self._store, budget, report)
        for callback in callbacks:
            getattr(callback, "finish", lambda: None)()


class XGBTuner(Tuner):
    """The search that does best in the task's space: evolution for a template, neighbours for a model's kernel."""


class GATuner(Tuner):
    strategy = "evolutionary"


class RandomTuner(Tuner):
    strategy = "random"


class GridSearchTuner(Tuner):
    strategy = "grid"


def create_measure_batch(task: Task, option: dict[str, Any]) -> Callable[[Sequence[MeasureInput]], list[MeasureResult]]:
    def measure_batch(measure_inputs: Sequence[MeasureInput]) -> list[MeasureResult]:
        pairs: list[Pair] = []
        for inp in measure_inputs:
            if (point := task.point_of(inp.config)) is None:
                raise ClassicValueError(f"{inp.config} is not in the space of {task.name!r}")
            budget = budget_of(option["builder"], option["runner"], 1, None, "auto")
            budget.replay = replay_code(task.native, point)
            _run(task, option["runner"], RecordStore(False), budget, pairs.append)
        return [result for _, result in pairs]

    return measure_batch


def log_to_file(file_out: Any, protocol: str = "json") -> Callback:
    check_protocol(protocol)

    def write(_: Any, inputs: list[MeasureInput], results: list[MeasureResult]) -> None:
        lines = map(encode, inputs, results)
        if isinstance(file_out, str | os.PathLike):
            logs.append(file_out, lines)
        else:
            file_out.writelines(f"{line}\n" for line in lines)

    return write


class ProgressBar:
    def __init__(self, total: int, prefix: str = "", si_prefix: str = "G") -> None:
        self._total, self._prefix, self._si_prefix = total, prefix, si_prefix
        self._count, self._start = 0, time.monotonic()

    def __call__(self, tuner: Tuner, inputs: list[MeasureInput], results: list[MeasureResult]) -> None:
        self._count += len(inputs)
        now, best = (f / _PREFIXES[self._si_prefix] for f in (tuner.task.flop / results[-1].mean, tuner.best_flops))
        sys.stdout.write(
            f"\r{self._prefix} {now:7.2f} {self._si_prefix}FLOPS, best {best:7.2f} | "
            f"{self._count}/{self._total} trials | {time.monotonic() - self._start:.1f} s"
        )
        sys.stdout.flush()

    def finish(self) -> None:
        print()
