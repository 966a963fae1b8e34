"""Shares a budget among tasks: each batch of trials goes where it is expected to gain the most time."""

import math
import time
from collections.abc import Mapping

from tilewright.driver.tuning.budget import Budget
from tilewright.errors import InputError
from tilewright.search.measurer import Measurer
from tilewright.search.roofline import Roofline
from tilewright.search.tuner import Tuner

_FIRST_VISIT = 3  # Trials.
_NEAR_ROOFLINE = 0.95
_SIGHTINGS = 4  # Near the roofline, a batch apart: a probe in a busy moment makes any kernel look good.
_TRIALS_BEFORE_ROOFLINE = 8  # Its probes cost a few trials' time, and one lucky timing should not end a search.


class _Account:
    """What has been spent on a task.

    `cost` is the task's part in the latency when tuning started; None if that is its own time.
    """

    def __init__(self, tuner: Tuner, cost: float | None) -> None:
        self.tuner, self._cost = tuner, cost
        self.spent = 0.0
        self.efficiency = 0.0  # The share of its roofline that it reaches, once that is known.
        self.times_near = 0
        self.unmeasurable = False

    @property
    def cost(self) -> float:
        return self.tuner.seconds * self.tuner.speedup * self.tuner.task.count if self._cost is None else self._cost

    @property
    def promise(self) -> float:
        """What is left to gain, discounted by the time that it has had and by its run of trials with no gain."""
        headroom = self.cost / self.tuner.speedup * (1 - min(self.efficiency or 0.6, _NEAR_ROOFLINE))
        return headroom / (0.3 + self.spent) / (1 + self.tuner.trials_since_gain / 15)


def schedule_tasks(costs: Mapping[Tuner, float | None], fixed: float, measurer: Measurer, budget: Budget) -> list[str]:
    """Tunes until the budget is spent or nothing is left to gain. `fixed` is the rest of the latency. Returns notes."""
    accounts = [_Account(tuner, cost) for tuner, cost in costs.items()]
    first = accounts[0].tuner.task
    roofline = Roofline(measurer.pool, first.target, first.threads)
    notes = []

    def is_open(account: _Account) -> bool:
        tuner = account.tuner
        near = account.times_near >= _SIGHTINGS and budget.trials is None  # A count of trials is kept to.
        stalled = tuner.trials_since_gain >= (budget.early_stopping or math.inf)
        return not (tuner.exhausted or account.unmeasurable or near or stalled)

    while waiting := list(filter(is_open, accounts)):
        remaining = measurer.pool.width if budget.trials is None else budget.trials - measurer.trials
        if remaining <= 0 or (measurer.trials and measurer.out_of_time()):
            break
        # Every task is seen once before any is seen again, unless that would use up most of the budget.
        unseen = [account for account in waiting if not account.tuner.trials]
        early = budget.seconds is None or budget.elapsed < 0.6 * budget.seconds
        account = max(unseen if unseen and early else waiting, key=lambda account: account.promise)
        tuner = account.tuner
        if tuner.trials:
            count = min(
                measurer.pool.width,
                remaining,
                (budget.early_stopping or remaining + tuner.trials) - tuner.trials_since_gain,
            )
        else:
            count = min(_FIRST_VISIT, max(1, remaining // len(unseen))) if budget.trials else _FIRST_VISIT
        now = fixed + sum(other.cost / other.tuner.speedup for other in accounts)
        budget.report(
            tuner.task.name, measurer.trials, (fixed + sum(other.cost for other in accounts)) / now if now else 1
        )
        start = time.monotonic()
        try:
            tuner.run(count)
        except InputError as error:
            if len(accounts) == 1 and not fixed:
                raise
            account.unmeasurable = True
            notes.append(str(error))
        account.spent += time.monotonic() - start
        if tuner.seconds and tuner.trials >= _TRIALS_BEFORE_ROOFLINE and budget.seconds and not measurer.out_of_time():
            account.efficiency = roofline.least_seconds(tuner.task, probe_again=account.times_near > 0) / tuner.seconds
            account.times_near = account.times_near + 1 if account.efficiency >= _NEAR_ROOFLINE else 0
    else:
        near = sum(account.times_near >= _SIGHTINGS for account in accounts) if budget.trials is None else 0
        tried = sum(account.tuner.exhausted for account in accounts)
        reasons = {f"within {1 - _NEAR_ROOFLINE:.0%} of the roofline": near, "no schedule left to try": tried}
        found = [reason + (f" ({n} tasks)" if len(accounts) > 1 else "") for reason, n in reasons.items() if n]
        notes += [f"stopped early: {'; '.join(found)}"] if found else []
    return notes
