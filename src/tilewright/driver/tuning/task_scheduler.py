"""Shares a budget among tasks: each batch of trials goes where it is expected to gain the most time."""

import math
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from tilewright.driver.tuning.budget import Budget
from tilewright.errors import InputError
from tilewright.search.measurer import Measurer
from tilewright.search.roofline import Roofline
from tilewright.search.tuner import Tuner

_FIRST_VISIT = 3  # Trials.
_NEAR_ROOFLINE, _FAR_FROM_ROOFLINE = 0.95, 0.4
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


class _Scheduler:
    def __init__(self, costs: Mapping[Tuner, float | None], fixed: float, measurer: Measurer, budget: Budget) -> None:
        self.accounts = [_Account(tuner, cost) for tuner, cost in costs.items()]
        self.fixed, self.measurer, self.budget = fixed, measurer, budget
        first = self.accounts[0].tuner.task
        self.roofline = Roofline(measurer.pool, first.target, first.threads)
        self.in_flight: dict[_Account, int] = {}  # With the trials of each one's batch.
        self.is_over = False
        self.notes: list[str] = []

    def is_open(self, account: _Account) -> bool:
        tuner, budget = account.tuner, self.budget
        near = account.times_near >= _SIGHTINGS and budget.trials is None  # A count of trials is kept to.
        stalled = tuner.trials_since_gain >= (budget.early_stopping or math.inf)
        return not (tuner.exhausted or account.unmeasurable or near or stalled)

    def next_batch(self) -> tuple[_Account, int] | None:
        measurer, budget = self.measurer, self.budget
        waiting = [account for account in self.accounts if self.is_open(account) and account not in self.in_flight]
        begun = measurer.trials + sum(self.in_flight.values())
        remaining = measurer.pool.width if budget.trials is None else budget.trials - begun
        if not waiting or remaining <= 0 or (begun and measurer.out_of_time()) or self.is_over:
            return None
        # Every task is seen once before any is seen again, unless that would use up most of the budget.
        unseen = [account for account in waiting if not account.tuner.trials]
        early = budget.seconds is None or budget.elapsed < 0.6 * budget.seconds
        account = max(unseen if unseen and early else waiting, key=lambda account: account.promise)
        tuner = account.tuner
        if not tuner.trials:
            return account, min(_FIRST_VISIT, max(1, remaining // len(unseen))) if budget.trials else _FIRST_VISIT
        before_stopping = (budget.early_stopping or remaining + tuner.trials) - tuner.trials_since_gain
        return account, min(measurer.pool.width, remaining, before_stopping)

    def visit(self, account: _Account, count: int) -> None:
        tuner, measurer = account.tuner, self.measurer
        now = self.fixed + sum(other.cost / other.tuner.speedup for other in self.accounts)
        speedup = (self.fixed + sum(other.cost for other in self.accounts)) / now if now else 1
        self.budget.report(tuner.task.name, measurer.trials, speedup)
        start = time.monotonic()
        try:
            tuner.run(count, 0 < account.efficiency < _FAR_FROM_ROOFLINE)
        except InputError as error:
            if len(self.accounts) == 1 and not self.fixed:
                raise
            account.unmeasurable = True
            self.notes.append(str(error))
        account.spent += time.monotonic() - start
        is_due = tuner.trials >= _TRIALS_BEFORE_ROOFLINE or len(tuner.task.variants) > 1
        if tuner.seconds and is_due and self.budget.seconds and not measurer.out_of_time():
            account.efficiency = self.roofline.least_seconds(tuner.task, account.times_near > 0) / tuner.seconds
            account.times_near = account.times_near + 1 if account.efficiency >= _NEAR_ROOFLINE else 0

    def work(self) -> None:
        """One of the threads that keep the pool busy. They take turns, so none needs a lock of its own."""
        turn = self.measurer.pool.turn
        with turn:
            while (batch := self.next_batch()) or (self.in_flight and not self.is_over):
                if batch is None:
                    turn.wait()
                    continue
                self.in_flight[batch[0]] = batch[1]
                try:
                    self.visit(*batch)
                except BaseException:
                    self.is_over = True
                    raise
                finally:
                    del self.in_flight[batch[0]]
                    turn.notify_all()


def schedule_tasks(costs: Mapping[Tuner, float | None], fixed: float, measurer: Measurer, budget: Budget) -> list[str]:
    """Tunes until the budget is spent or nothing is left to gain. `fixed` is the rest of the latency. Returns notes."""
    scheduler = _Scheduler(costs, fixed, measurer, budget)
    accounts, count = scheduler.accounts, min(measurer.pool.batches, len(costs))
    with ThreadPoolExecutor(count) as threads:
        others = [threads.submit(scheduler.work) for _ in range(count - 1)]
        try:
            scheduler.work()
        finally:
            scheduler.is_over = True
    for other in others:
        other.result()
    if any(map(scheduler.is_open, accounts)):
        return scheduler.notes
    near = sum(account.times_near >= _SIGHTINGS for account in accounts) if budget.trials is None else 0
    tried = sum(account.tuner.exhausted for account in accounts)
    reasons = {f"within {1 - _NEAR_ROOFLINE:.0%} of the roofline": near, "no schedule left to try": tried}
    found = [reason + (f" ({n} tasks)" if len(accounts) > 1 else "") for reason, n in reasons.items() if n]
    return [*scheduler.notes, *([f"stopped early: {'; '.join(found)}"] if found else [])]
