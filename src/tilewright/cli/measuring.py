"""`bench`, `profile` and `report`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from tilewright.cli import options as o
from tilewright.cli.data import milliseconds, print_json, print_table
from tilewright.runtime.feeds import read_arrays
from tilewright.runtime.files import replacing
from tilewright.runtime.model import executable_of


def bench(
    model: o.ModelSource,
    against: Annotated[str, Option(help="Runtimes to compare with.")] = "onnxruntime,openvino",
    rounds: Annotated[int, Option(min=1, help="Turns that each runtime takes.")] = 9,
    records: o.Records = None,
    inputs: o.Inputs = None,
    target: o.Target = None,
    threads: o.Threads = None,
    shapes: o.Shapes = None,
    layout: o.Layout = "auto",
    opt_level: o.OptLevel = 3,
    fast_algorithms: o.FastAlgorithms = True,
    precision: o.Precision = "float32",
    tolerance: o.Tolerance = None,
    as_json: o.Json = False,
) -> None:
    """Compare speed, answers and memory with other runtimes."""
    from tilewright.driver.compile import build_plan
    from tilewright.driver.plan import plan_for
    from tilewright.driver.profiling import feed_for
    from tilewright.driver.sources import load_onnx
    from tilewright.tools.bench import Score, check_peers, compare

    peers = list(dict.fromkeys(name.strip() for name in against.split(",") if name.strip()))
    check_peers(peers)
    source = load_onnx(model)
    plan = plan_for(
        source,
        o.model_options(target, threads, shapes, opt_level, layout, fast_algorithms, precision, tolerance),
        records=records,
    )
    compiled = build_plan(plan, o.existing_records(records))
    arrays = feed_for(plan, compiled, read_arrays(inputs) if inputs else None)
    feed = {port.name: array for port, array in zip(compiled.inputs, arrays, strict=True)}
    executable_of(compiled).warn_about_times()
    scores = compare(
        {"tilewright": compiled}, source, feed, peers, plan.options.threads, rounds, plan.options.precision
    )
    if as_json:
        runtimes = {
            name: asdict(score) if isinstance(score, Score) else {"failure": score} for name, score in scores.items()
        }
        print_json({"threads": plan.options.threads, "runtimes": runtimes})
        return
    rows = [
        (
            name,
            milliseconds(s.seconds),
            f"{s.ratio:.2f}x",
            f"{s.error:.1e}",
            milliseconds(s.cpu_seconds),
            f"{s.peak_bytes >> 20} MiB",
        )
        for name, s in scores.items()
        if isinstance(s, Score)
    ]
    print_table(
        (f"threads: {plan.options.threads}", "time", "over ours", "difference", "CPU time", "peak memory"),
        rows,
        range(1, 6),
    )
    for name, score in scores.items():
        if not isinstance(score, Score):
            print(f"{name} cannot run this model: {score}")


def profile(
    model: o.ModelSource,
    records: o.Records = None,
    inputs: o.Inputs = None,
    target: o.Target = None,
    threads: o.Threads = None,
    shapes: o.Shapes = None,
    layout: o.Layout = "auto",
    opt_level: o.OptLevel = 3,
    fast_algorithms: o.FastAlgorithms = True,
    precision: o.Precision = "float32",
    tolerance: o.Tolerance = None,
    as_json: o.Json = False,
) -> None:
    """Show the time, GFLOP/s and share of the measured peak of each kernel."""
    from tilewright.driver.compile import build_plan
    from tilewright.driver.plan import plan_for
    from tilewright.driver.profiling import feed_for
    from tilewright.tools.profile import kernel_table

    plan = plan_for(
        model,
        o.model_options(target, threads, shapes, opt_level, layout, fast_algorithms, precision, tolerance),
        records=records,
    )
    compiled = build_plan(plan, o.existing_records(records))
    feed = feed_for(plan, compiled, read_arrays(inputs) if inputs else None)
    executable_of(compiled).warn_about_times()
    table = kernel_table(plan, compiled, [feed], seconds=1.5)
    if as_json:
        print_json(table)
        return
    rows = [
        (
            k["name"],
            k["count"],
            milliseconds(k["seconds"]),
            f"{k['gflops']:.0f}",
            f"{k['share_of_peak']:.0%}",
            k["variant"],
            k["origin"],
            k["shapes"],
        )
        for k in table["kernels"]
    ]
    print_table(
        ("kernel", "count", "time", "GFLOP/s", "of peak", "variant", "schedule", "shapes as stored"), rows, range(1, 5)
    )
    print(f"total {milliseconds(table['seconds'])}; {table['peak_basis']} peak {table['peak_gflops']:.0f} GFLOP/s")
    print("Operations are counted as for direct summation, so a fast algorithm can pass 100%.")
    for k in (k for k in table["kernels"] if k["is_slow"]):
        print(
            f"{k['name']} is far below its roofline: it takes {milliseconds(k['seconds'])}, and its work "
            f"needs {milliseconds(k['roofline_seconds'])}. Try: tilewright tune --only {k['name']}"
        )


def report(
    model: o.ModelSource,
    output: Annotated[Path | None, Option("--output", "-o", help="Default: the model's name, with .html.")] = None,
    records: o.Records = None,
    inputs: o.Inputs = None,
    target: o.Target = None,
    threads: o.Threads = None,
    shapes: o.Shapes = None,
    layout: o.Layout = "auto",
    opt_level: o.OptLevel = 3,
    fast_algorithms: o.FastAlgorithms = True,
    precision: o.Precision = "float32",
    tolerance: o.Tolerance = None,
    as_json: o.Json = False,
) -> None:
    """Write a web page about a model's speed, its tuning and its kernels."""
    from tilewright.driver.plan import plan_for
    from tilewright.tools.report import examine, render

    output = output or o.named_after(model, ".html")
    o.check_output(output, model, records, inputs)
    plan = plan_for(
        model,
        o.model_options(target, threads, shapes, opt_level, layout, fast_algorithms, precision, tolerance),
        records=records,
    )
    findings = examine(plan, o.existing_records(records), read_arrays(inputs) if inputs else None)
    with replacing(output) as file:
        file.write(render(Path(model).name, findings))
    if as_json:
        figures = ("before", "after", "before_spread", "after_spread", "verdict")
        race = {name: None if findings.untimed else getattr(findings.race, name) for name in figures}
        print_json({"output": str(output), **race})
    else:
        print(f"wrote {output}")
