"""`tune`. The compiler is imported late, so that `run` and `--help` start quickly."""

import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from tilewright.cli import options as o
from tilewright.cli.data import print_json

_TVMC_STRATEGIES = {"ga": "evolutionary", "gridsearch": "grid"}


def _replay_command(code: str) -> str:
    return shlex.join(["tilewright", *sys.argv[1:], "--replay", code])


def tune(
    model: o.ModelSource,
    time: Annotated[
        str | None, Option(help="In all, such as 90s or 5m. Default: 60s, unless --trials is given.")
    ] = None,
    trials: Annotated[int | None, Option(min=1, help="In all.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Records to add to. Default: your own store.")] = None,
    earlier: Annotated[Path | None, Option("--tuning-records", help="Earlier records to go on from.")] = None,
    inputs: Annotated[
        list[Path] | None,
        Option("--inputs", "-i", help="An .npz file of arrays, keyed by input name. May be repeated."),
    ] = None,
    only: Annotated[str | None, Option(help="A pattern that chooses tasks by name.")] = None,
    target: o.Target = None,
    threads: o.Threads = None,
    shapes: o.Shapes = None,
    layout: o.Layout = "auto",
    opt_level: o.OptLevel = 3,
    fast_algorithms: o.FastAlgorithms = True,
    precision: o.Precision = "float32",
    tolerance: o.Tolerance = None,
    model_format: o.ModelFormat = "onnx",
    number: Annotated[int, Option(min=1, help="Runs in a sample, if there is time.")] = 1,
    repeat: Annotated[int, Option(min=1, help="Samples in a trial, if there is time.")] = 3,
    timeout: Annotated[float, Option(min=0.001, help="Seconds of slack before a trial counts as hung.")] = 10,
    min_repeat_ms: Annotated[float, Option(min=0, help="The shortest sample.")] = 0,
    parallel: Annotated[int | None, Option(min=1, help="Processes that compile.")] = None,
    early_stopping: Annotated[
        int | None, Option(min=1, help="Leave a task after this many trials with no gain.")
    ] = None,
    strategy: Annotated[
        str, Option("--strategy", "--tuner", help="auto, neighbours, learned, evolutionary, random or grid.")
    ] = "auto",
    replay: Annotated[str | None, Option(help="Run one failed trial again, as a summary gives it.")] = None,
    ray: Annotated[str | None, Option(help="The address of a Ray cluster to use, or local to start one.")] = None,
    enable_autoscheduler: Annotated[
        bool, Option("--enable-autoscheduler", help="For tvmc's sake: it always is.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Search for fast schedules, and record them."""
    from tilewright.driver.tune import tune_within
    from tilewright.driver.tuning.budget import Budget
    from tilewright.driver.tuning.progress import progress_display
    from tilewright.search.maintenance import merge
    from tilewright.search.records import RecordStore
    from tilewright.search.strategies import check_strategy

    del enable_autoscheduler  # Its rules are always searched.
    strategy = "learned" if strategy.startswith("xgb") else _TVMC_STRATEGIES.get(strategy, strategy)
    check_strategy(strategy)
    o.check_format(model_format)
    options = o.model_options(target, threads, shapes, opt_level, layout, fast_algorithms, precision, tolerance)
    if output is not None:
        o.check_output(output, model, *inputs or ())
    store = RecordStore(output)
    if o.existing_records(earlier):
        merge(store, RecordStore(earlier))
    with progress_display(even_in_logs=True) as watcher:
        seconds = None if time is None else o.parse_duration(time)
        pacing = number, repeat, timeout, min_repeat_ms, parallel, early_stopping
        budget = Budget(seconds, trials, *pacing, watcher, strategy, replay=replay, spell_replay=_replay_command)
        try:
            result = tune_within(budget, store, model, options, None, inputs, only, ray)
        except KeyboardInterrupt:
            print(f"\nstopped; the trials so far are in {store.path}, and the same command goes on", file=sys.stderr)
            raise Exit(130) from None
    for note in result.notes:
        print(f"note: {note}", file=sys.stderr)
    if as_json:
        print_json(asdict(result) | {"records": str(store.path)})
    elif not replay:
        if result.verdict:
            print(result)
        print(f"records: {store.path}")
    if replay and result.failures:
        raise Exit(1)
