"""`tune`. The compiler is imported late, so that `run` and `--help` start quickly."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from tilewright.cli import options as o
from tilewright.cli.data import milliseconds, print_json, read_arrays
from tilewright.errors import UsageError

_TUNERS = ("xgb", "xgb_knob", "xgb_itervar", "xgb_curve", "xgb_rank", "xgb-rank", "ga", "random", "gridsearch")


def tune(
    model: o.ModelSource,
    time: Annotated[
        str | None, Option(help="In all, such as 90s or 5m. Default: 60s, unless --trials is given.")
    ] = None,
    trials: Annotated[int | None, Option(min=1, help="In all.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Records to add to. Default: your own store.")] = None,
    earlier: Annotated[Path | None, Option("--tuning-records", help="Earlier records to go on from.")] = None,
    inputs: o.Inputs = None,
    only: Annotated[str | None, Option(help="A pattern that chooses tasks by name.")] = None,
    target: o.Target = None,
    threads: o.Threads = None,
    shapes: o.Shapes = None,
    layout: o.Layout = "auto",
    opt_level: o.OptLevel = 3,
    fast_algorithms: o.FastAlgorithms = True,
    model_format: o.ModelFormat = "onnx",
    number: Annotated[int, Option(min=1, help="Runs in a sample, if there is time.")] = 1,
    repeat: Annotated[int, Option(min=1, help="Samples in a trial, if there is time.")] = 3,
    timeout: Annotated[float, Option(min=0.001, help="Seconds of slack before a trial counts as hung.")] = 10,
    min_repeat_ms: Annotated[float, Option(min=0, help="The shortest sample.")] = 0,
    parallel: Annotated[int | None, Option(min=1, help="Processes that compile.")] = None,
    early_stopping: Annotated[
        int | None, Option(min=1, help="Leave a task after this many trials with no gain.")
    ] = None,
    tuner: Annotated[str | None, Option(help="For tvmc's sake: there is one search.")] = None,
    enable_autoscheduler: Annotated[
        bool, Option("--enable-autoscheduler", help="For tvmc's sake: it always is.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Search for fast schedules, and record them."""
    from tilewright.driver.api import tune_within
    from tilewright.driver.progress import progress_display
    from tilewright.driver.tuning import Budget
    from tilewright.search.records import Store

    if tuner is not None and tuner not in _TUNERS and not tuner.startswith("xgb"):
        raise UsageError(f"--tuner {tuner} is not one of {', '.join(_TUNERS)}")
    options = o.model_options(shapes, layout, opt_level, fast_algorithms, model_format)
    if output is not None:
        o.check_output(output, model, inputs)
    store = Store(output)
    if o.existing_records(earlier):
        store.merge(Store(earlier))
    with progress_display(even_in_logs=True) as watcher:
        seconds = None if time is None else o.parse_duration(time)
        budget = Budget(seconds, trials, number, repeat, timeout, min_repeat_ms, parallel, early_stopping, watcher)
        result = tune_within(
            budget, store, model, None, read_arrays(inputs) if inputs else None, only, target, threads, **options
        )
    for note in (*result.notes, *(["--tuner has no effect: there is one search"] if tuner else [])):
        print(f"note: {note}", file=sys.stderr)
    if as_json:
        print_json(asdict(result) | {"records": str(store.path)})
        return
    if result.before and result.after:
        change = f"{milliseconds(result.before)} -> {milliseconds(result.after)} ({result.before / result.after:.2f}x)"
        print(f"{change} after {result.trials} trials, {sum(result.failures.values())} failed")
    print(f"records: {store.path}")
