"""`run`."""

import copy
import statistics
import timeit
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

import tilewright
from tilewright.cli import options as o
from tilewright.cli.data import milliseconds, print_json, print_table, write_outputs
from tilewright.errors import ExecutionError, UsageError
from tilewright.runtime.arrays import filled_input
from tilewright.runtime.feeds import read_arrays
from tilewright.runtime.model import executable_of

_SOURCES = (".onnx", ".pt2")


def run(
    file: Annotated[Path, Argument(metavar="FILE", help="Made by `tilewright compile`, or an .onnx or .pt2 file.")],
    inputs: o.Inputs = None,
    outputs: Annotated[
        Path | None, Option("--outputs", "--output", "-o", help="An .npz keyed output_0, output_1...")
    ] = None,
    threads: o.Threads = None,
    fill_mode: Annotated[str, Option(help="Without --inputs: random, zeros or ones.")] = "random",
    print_time: Annotated[bool, Option("--print-time", help="Time the runs after the first.")] = False,
    print_top: Annotated[int | None, Option(min=1, help="Show the N largest elements of the first output.")] = None,
    repeat: Annotated[int, Option(min=1, help="Samples to time.")] = 10,
    number: Annotated[int, Option(min=1, help="Runs in a sample.")] = 1,
    device: Annotated[
        str | None, Option(help="cpu, cuda or opencl: it must be what the model was compiled for.")
    ] = None,
    check: Annotated[
        bool, Option("--check", help="Compare with a reference; name the first node that differs.")
    ] = False,
    reference: Annotated[
        Path | None, Option(help="The model's source, for --check. Default: the .onnx or .pt2 of the same name.")
    ] = None,
    tolerance: Annotated[float | None, Option(min=0, help="The relative error that --check allows.")] = None,
    as_json: o.Json = False,
) -> None:
    """Run a model."""
    if not check and (reference or tolerance is not None):
        raise UsageError("--reference and --tolerance go with --check")
    sources = [file] if file.suffix in _SOURCES else filter(Path.exists, map(file.with_suffix, _SOURCES))
    reference = reference or next(iter(sources), None)
    if check and not reference:
        raise UsageError(f"--check needs the model that {str(file)!r} was compiled from; give it with --reference")
    if fill_mode not in ("random", "zeros", "ones"):
        raise UsageError(f"--fill-mode is random, zeros or ones; not {fill_mode!r}")
    if outputs is not None:
        o.check_output(outputs, file, inputs)
    model = (tilewright.compile if file.suffix in _SOURCES else tilewright.load)(file, threads=threads)
    built_for = executable_of(model).program.runtime
    if device not in (None, built_for):
        raise UsageError(f"--device {device} cannot run {str(file)!r}, which is compiled for {built_for}")
    feed = read_arrays(inputs) if inputs else {}
    for port in model.inputs if inputs is None else ():
        shape = [size for size in port.shape if isinstance(size, int)]
        if len(shape) < len(port.shape):
            raise UsageError(
                f"the input {port.name!r} is {port.describe()}, whose size is open; supply it with --inputs"
            )
        feed[port.name] = filled_input(port, shape, fill_mode)
    unused = copy.deepcopy(model)  # A run may change a model's buffers.
    results, verdict = model.run(feed), None
    if check:
        from tilewright.tools.check import check as check_model

        verdict = check_model(reference, feed, unused, tolerance, threads=threads)
        if verdict.difference:
            raise ExecutionError(str(verdict))
    if outputs is not None:
        write_outputs(outputs, results)

    described = [
        (port.name, array.dtype.name, list(array.shape)) for port, array in zip(model.outputs, results, strict=True)
    ]
    report: dict[str, Any] = {"outputs": [dict(zip(("name", "dtype", "shape"), row, strict=True)) for row in described]}
    if verdict:
        report["check"] = {"reference": verdict.reference, "tolerance": verdict.tolerance, "errors": verdict.errors}
    if print_top:
        flat = results[0].reshape(-1)
        report["top"] = [
            (int(at), flat[at].item()) for at in np.argsort(-flat.astype(np.float64), kind="stable")[:print_top]
        ]
    if print_time:
        executable_of(model).warn_about_times()
        times = [total / number for total in timeit.repeat(lambda: model.run(feed), number=number, repeat=repeat)]
        report["seconds"] = {
            "mean": statistics.mean(times),
            "median": statistics.median(times),
            "min": min(times),
            "max": max(times),
        }
    if as_json:
        print_json(report)
        return
    print_table(("output", "dtype", "shape"), described)
    if verdict:
        print(verdict)
    if print_top:
        print_table(("index", "value"), [(at, f"{value:.6g}") for at, value in report["top"]], numeric=(0, 1))
    if print_time:
        print("time: " + ", ".join(f"{name} {milliseconds(value)}" for name, value in report["seconds"].items()))
