"""Shows how tuning is going, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from tilewright.driver.tuning.budget import Progress


def _describe(progress: Progress) -> str:
    so_far = f"{progress.trials} trials" + (
        f", perhaps {progress.speedup:.2f}x faster" if progress.speedup > 1.005 else ""
    )
    return f"{so_far}; {progress.activity}" if progress.trials else progress.activity


@contextmanager
def progress_display(even_in_logs: bool) -> Iterator[Callable[[Progress], None]]:
    """A live bar on a terminal. Elsewhere, a line for each tenth of the budget if `even_in_logs`."""
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    if console.is_terminal or console.is_jupyter:
        columns = bars.BarColumn(20), bars.TaskProgressColumn(), bars.TextColumn("{task.description}", markup=False)
        # Redrawn only between batches: a thread of its own would disturb the timings.
        with bars.Progress(*columns, console=console, transient=True, auto_refresh=False) as bar:
            row = bar.add_task("", total=1.0)
            yield lambda progress: bar.update(
                row, completed=progress.fraction, description=_describe(progress), refresh=True
            )
        return
    shown: set[int] = set()

    def log(progress: Progress) -> None:
        if even_in_logs and (tenth := int(10 * progress.fraction)) not in shown:
            shown.add(tenth)
            console.print(f"{progress.fraction:4.0%} {_describe(progress)}")

    yield log
