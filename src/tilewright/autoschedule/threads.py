"""Sharing a stage among threads."""

from collections.abc import Sequence

from tilewright.autoschedule.choices import Choices
from tilewright.autoschedule.cost import Cost
from tilewright.autoschedule.view import View
from tilewright.ir.expr import Var

WORTH_THREADS = (
    12_000  # Nominal cycles. Below this, waking other cores and moving data to them costs more than it saves.
)
_DOUBT = 6
_FEW_TASKS = 6
ENOUGH_TASKS = 48  # Balances well at any likely thread count, not only the one tuned for.


def imbalance(tasks: float, threads: int) -> float:
    """The time of `tasks` equal pieces on `threads`, over the time if they divided evenly."""
    return -(-tasks // threads) * threads / tasks


def _is_symbolic(view: View) -> bool:
    return any(not isinstance(loop.var.size, int) for loop in view.nest.loops)


def wants_threads(view: View, cost: Cost) -> bool:
    """Whether a stage of this cost should have a parallel loop."""
    return view.is_root and (_is_symbolic(view) or cost.nominal > WORTH_THREADS)


def pick_threads(view: View, cost: Cost, choices: Choices, knob: str) -> bool:
    """The same, but near the threshold a tuner may overrule it."""
    pays, is_close = wants_threads(view, cost), WORTH_THREADS / _DOUBT < cost.nominal < WORTH_THREADS * _DOUBT
    is_open = is_close and view.is_root and view.setting.threads > 1 and not _is_symbolic(view)
    return choices.pick(f"{knob}.threaded", [pays, not pays] if is_open else [pays])


def parallelise_outer(view: View, axes: Sequence[Var]) -> list[Var]:
    """Runs as few of the adjacent `axes` in parallel as give enough tasks. Returns the loops as they then are."""
    tasks, count = 1, 0
    while count < len(axes) and tasks < ENOUGH_TASKS:
        # A symbolic size may turn out to be one, which matters only if that would leave very few tasks.
        size = axes[count].size
        tasks *= view.setting.typical(size) if isinstance(size, int) or tasks >= _FEW_TASKS else 1
        count += 1
    if not count:
        return []
    fused = view.stage.fuse(*axes[:count]) if count > 1 else axes[0]
    view.stage.parallel(fused)
    return [fused, *axes[count:]]
