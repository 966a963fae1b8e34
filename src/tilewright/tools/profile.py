"""The time of each kernel of a model, against what the machine can do."""

import timeit
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tilewright.backends import backend_of
from tilewright.backends.build import KernelDraft, compile_draft
from tilewright.driver.plan import Plan
from tilewright.driver.profiling import Feed, observe_sizes, profile_in_turns
from tilewright.runtime.arrays import aligned_bytes
from tilewright.runtime.executables import executable_for
from tilewright.runtime.model import Model
from tilewright.search.roofline import arithmetic_probe, bytes_touched
from tilewright.target import Target

_BEYOND_CACHES = 64 << 20
_FAR_BELOW = 0.25  # Of its roofline.
_WORTH_NOTING = 0.05  # Of the model's time.
_CALL_SECONDS = 2e-5  # A shorter call is mostly overhead.


def measure_peak(target: Target, threads: int) -> float:
    """Operations a second of a matrix product that never leaves the first-level cache."""
    probe = arithmetic_probe(target, threads)
    formula, schedule = probe.formula(), probe.propose("direct", backend_of(target).probes.get(probe.name)).schedule
    executable = executable_for(compile_draft(KernelDraft(formula, schedule, target).draft), threads)
    arrays = [aligned_bytes(4 * int(t.size)).view("float32").reshape(t.shape) for t in formula.arguments]  # type: ignore[arg-type]
    best = min(timeit.repeat(lambda: executable.run(arrays), number=1, repeat=50))
    return probe.operations / best


def measure_bandwidth(threads: int) -> float:
    """Bytes a second that the cores read and write in main memory, supposing that each does as well as one alone."""
    source, copy = np.ones((2, _BEYOND_CACHES), np.uint8)
    return threads * 2 * source.nbytes / min(timeit.repeat(lambda: np.copyto(copy, source), number=1, repeat=3))


def kernel_table(plan: Plan, model: Model, feeds: Sequence[Feed], seconds: float) -> Mapping[str, Any]:
    shares = observe_sizes(plan, model, feeds)
    (profile,) = profile_in_turns(plan, [model], feeds, seconds)
    target, threads = plan.options.target, plan.options.threads
    peak, basis = backend_of(target).peak(target, lambda: measure_peak(target, threads))
    bandwidth = measure_bandwidth(threads)
    rows = []
    for task, kernel in zip(plan.tasks, model.kernels, strict=True):
        spent, version = profile.tasks[task], max(shares[task], key=shares[task].__getitem__)
        rate = version.operations * task.count / spent if spent else 0.0
        least = task.count * max(version.operations / peak, bytes_touched(version) / bandwidth)
        is_slow = least < _FAR_BELOW * spent and spent > max(_WORTH_NOTING * profile.total, _CALL_SECONDS * task.count)
        rows.append({
            "name": task.name, "count": task.count, "shapes": version.describe(actual=True), "variant": kernel.variant,
            "origin": kernel.origin, "seconds": spent, "gflops": rate / 1e9, "share_of_peak": rate / peak,
            "roofline_seconds": least, "is_slow": is_slow,
        })  # fmt: skip
    return {"seconds": profile.total, "peak_gflops": peak / 1e9, "peak_basis": basis, "kernels": rows}
