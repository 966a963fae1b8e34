"""`tw.build`: from a formula or a template to a kernel."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Sequence

from tilewright.backends import backend_of
from tilewright.backends.build import KernelDraft, compile_draft, show_source
from tilewright.driver.formulas import formula_task
from tilewright.driver.ignored import warn_ignored
from tilewright.driver.options import Options
from tilewright.driver.selection import log_coverage, select
from tilewright.driver.sources import is_template
from tilewright.errors import ScheduleError, TilewrightWarning, UsageError
from tilewright.runtime.executables import executable_for
from tilewright.runtime.kernel import Kernel
from tilewright.schedule import Schedule
from tilewright.search.records import RecordsArgument
from tilewright.search.templates import Template
from tilewright.tensor import Tensor


def build(
    tensors: Sequence[Tensor] | Template,
    schedule: Schedule | None = None,
    *,
    target: str | None = None,
    threads: int | None = None,
    records: RecordsArgument = None,
    require_tuned: bool = False,
    fast_algorithms: bool = True,
) -> Kernel:
    """Compiles a formula, given as the list of its input and output tensors, or a template.

    Without a `schedule`, it uses the tuned one if there is a record, and the default otherwise.
    Either may compute a convolution or a product by a fast algorithm, unless `fast_algorithms` is off.
    """
    task = formula_task(tensors, Options.parse(target, threads, fast_algorithms=fast_algorithms))
    formula, origin = task.formula(), "default"
    if schedule is None:
        selection, coverage = select([task], records, require_tuned)
        log_coverage(coverage)
        candidate, origin = selection[task]
        formula, schedule = candidate.formula, candidate.schedule
    elif is_template(tensors) or require_tuned:
        raise UsageError("a template, or require_tuned, chooses the schedule itself; leave out schedule=")
    elif not isinstance(schedule, Schedule):
        raise ScheduleError(f"schedule must come from te.create_schedule, not be a {type(schedule).__name__}")
    else:
        warn_ignored("tw.build", "schedule= is used as it is; leave that out to use them", records=records or None)
    if schedule.overruns:
        warnings.warn(f"{'; '.join(schedule.overruns[:3])}; such reads give zero", TilewrightWarning, stacklevel=2)
    kernel = KernelDraft(formula, schedule, task.target)
    written = [at for at, tensor in enumerate(formula.arguments) if tensor in formula.outputs]
    sources = functools.partial(show_source, lowered=kernel.lowered, schedule=schedule, target=task.target)
    executable = executable_for(compile_draft(kernel.draft), task.threads)
    return Kernel(executable, written, sources, backend_of(task.target).language, origin in ("tuned", "borrowed"))
