"""`compile`, `export` and `tasks`. The compiler is imported late, so that `run` and `--help` start quickly."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import tilewright as tw
from tilewright.cli import options as o
from tilewright.cli.data import print_json, print_table
from tilewright.errors import UsageError
from tilewright.runtime.files import replacing

_DUMPS = {
    "ll": "llvm",
    "llvm": "llvm",
    "asm": "asm",
    "cuda": "cuda",
    "ptx": "ptx",
    "opencl": "opencl",
    "tir": "loops",
    "loops": "loops",
    "schedule": "schedule",
}


def compile(
    model: o.ModelSource,
    output: Annotated[Path | None, Option("--output", "-o", help="Default: the model's name, with .tw.")] = None,
    records: o.Records = None,
    require_tuned: o.RequireTuned = False,
    target: o.Targets = None,
    threads: o.Threads = None,
    shapes: o.Shapes = None,
    layout: o.Layout = "auto",
    opt_level: o.OptLevel = 3,
    fast_algorithms: o.FastAlgorithms = True,
    precision: o.Precision = "float32",
    tolerance: o.Tolerance = None,
    state: o.State = None,
    model_format: o.ModelFormat = "onnx",
    dump_code: Annotated[
        str, Option(help="Also write OUTPUT.FORM for: ll, asm, cuda, ptx, opencl, loops, schedule.")
    ] = "",
    disabled_pass: Annotated[str, Option(help="For tvmc's sake: use --opt-level.")] = "",
    as_json: o.Json = False,
) -> None:
    """Compile a model to a .tw file, using any tuning records."""

    from tilewright.driver.selection import coverage_of

    forms = [form.strip() for form in dump_code.split(",") if form.strip()]
    for form in set(forms) - set(_DUMPS):
        raise UsageError(f"--dump-code takes {', '.join(_DUMPS)}; not {form!r}")
    if disabled_pass:
        print("note: --disabled-pass has no effect; --opt-level chooses the passes", file=sys.stderr)
    output = output or o.named_after(model, ".tw")
    o.check_output(output, model, records)
    o.check_format(model_format)
    compiled = tw.compile(
        model,
        target=target,
        threads=threads,
        records=o.existing_records(records),
        require_tuned=require_tuned,
        shapes=o.parse_shapes(shapes),
        opt_level=opt_level,
        layout=layout,
        fast_algorithms=fast_algorithms,
        precision=precision,
        tolerance=tolerance,
        state=o.parse_state(state),
    )
    compiled.save(output)
    for form in forms:
        with replacing(f"{output}.{form}") as file:
            file.write("\n".join(kernel.source(_DUMPS[form]) for kernel in compiled.kernels).encode())
    coverage = coverage_of(compiled)
    origins = coverage.counts
    counts = {origin: origins[origin] for origin in ("tuned", "borrowed", "estimated", "default")}
    if as_json:
        print_json(
            {"output": str(output), "kernels": len(compiled.kernels), "schedules": counts, "misses": coverage.misses}
        )
    else:
        schedules = ", ".join(f"{count} {origin}" for origin, count in counts.items() if count)
        print(
            f"wrote {output}: {len(compiled.kernels)} kernels, {origins.total()} tunable"
            + (f" ({schedules})" if schedules else ""),
            *coverage.explain(),
            sep="\n  ",
        )


def export(
    model: o.ModelSource,
    output: Annotated[Path, Option("--output", "-o", help="A folder.")],
    name: Annotated[str, Option(help="What the files and the C symbols begin with.")] = "model",
    records: o.Records = None,
    require_tuned: o.RequireTuned = False,
    target: o.Target = None,
    threads: o.Threads = None,
    shapes: o.Shapes = None,
    layout: o.Layout = "auto",
    opt_level: o.OptLevel = 3,
    fast_algorithms: o.FastAlgorithms = True,
    precision: o.Precision = "float32",
    tolerance: o.Tolerance = None,
    state: o.State = None,
    as_json: o.Json = False,
) -> None:
    """Write a model as an object file, header and weights, for a program with no Python."""
    from tilewright.driver.plan import plan_for
    from tilewright.driver.selection import select
    from tilewright.export.folder import check_destination, export_model

    check_destination(output, name)
    plan = plan_for(
        model,
        o.model_options(
            target, threads, shapes, opt_level, layout, fast_algorithms, precision, tolerance, o.parse_state(state)
        ),
        records=records,
    )
    selection, _ = select(plan.tasks, o.existing_records(records), require_tuned)
    files = export_model(plan, selection, output, name)
    if as_json:
        print_json({"output": str(output), "files": [file.name for file in files]})
    else:
        print(f"wrote {', '.join(file.name for file in files)} in {output}")


def tasks(
    model: o.ModelSource,
    target: o.Target = None,
    threads: o.Threads = None,
    shapes: o.Shapes = None,
    layout: o.Layout = "auto",
    opt_level: o.OptLevel = 3,
    fast_algorithms: o.FastAlgorithms = True,
    precision: o.Precision = "float32",
    tolerance: o.Tolerance = None,
    records: o.Records = None,
    as_json: o.Json = False,
) -> None:
    """List what `tune` would tune."""
    from tilewright.driver.tuning.measuring import NOTHING_TO_TUNE

    found = tw.tasks(
        model,
        records=o.existing_records(records),
        **o.model_options(target, threads, shapes, opt_level, layout, fast_algorithms, precision, tolerance).keywords,
    )
    if as_json:
        print_json(
            [
                {
                    "name": t.name,
                    "count": t.count,
                    "shapes": t.describe(),
                    "operations": t.operations,
                    "variants": t.variants,
                }
                for t in found
            ]
        )
    elif found:
        rows = [(t.name, t.count, f"{t.operations / 1e6:.1f}", len(t.variants), t.describe()) for t in found]
        print_table(("task", "count", "MFLOP", "variants", "shapes as stored"), rows, numeric=(1, 2, 3))
    else:
        print(NOTHING_TO_TUNE)
