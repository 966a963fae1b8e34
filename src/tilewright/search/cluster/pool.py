"""A pool with a worker on every node. All of them build; those with the target's hardware also measure."""

from __future__ import annotations

import contextlib
import functools
import itertools
import threading
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tilewright.backends import backend_of
from tilewright.codegen.draft import Draft
from tilewright.errors import ExecutionError
from tilewright.runtime.cache import source_digest
from tilewright.search.cluster.connection import last_line
from tilewright.search.cluster.nodes import Hardware, NodeWorker, inspect_node, measuring_model, objection_to
from tilewright.search.orders import Order
from tilewright.search.pool import Job, TimingSetup
from tilewright.search.workers import WorkerFailure
from tilewright.target import Target

_JOINING_SECONDS = 60  # For a node to answer, and for its cores to come free.
_SILENT_SECONDS = 60  # Beyond a call's own timeout, after which its node counts as lost.
_NARROWEST_BATCH, _WIDEST_BATCH = 5, 32
_ALL_LOST = "the last node that could measure was lost; the trials so far are recorded, and tuning again goes on"


@dataclass(eq=False)
class ClusterNode:
    """A node and its worker, as the driver knows it."""

    node: str
    actor: Any
    measures: bool
    is_busy: bool = False


@dataclass
class _Call:
    position: int
    arguments: tuple[Any, ...]
    timeout: float
    is_retry: bool = False


def _pinned(node: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node, soft=False)


class RayPool:
    """A worker pool on a Ray cluster. `work` counts the calls that each node has answered, by method."""

    def __init__(self, target: Target, threads: int) -> None:
        self.work: dict[str, Counter[str]] = {"compile": Counter(), "measure": Counter()}
        self._left_out: Counter[str] = Counter()
        self.width, self._lost = _NARROWEST_BATCH, 0
        self._setups: WeakKeyDictionary[TimingSetup, ray.ObjectRef] = WeakKeyDictionary()
        self.turn, self._announcer = threading.Condition(), ThreadPoolExecutor(1)
        resources = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        resources = {node: own for node, own in resources.items() if own.get("CPU", 0) >= 1}
        nodes = self._inspect(resources, target)
        wanted = measuring_model(nodes.values(), target, threads)
        unfit = {node: objection_to(hardware, wanted, target, threads) for node, hardware in nodes.items()}
        self.objection_to_driver = objection_to(inspect_node(target), wanted, target, threads)
        self._left_out.update(filter(None, unfit.values()))
        self.members: list[ClusterNode] = []
        self.joining: dict[ray.ObjectRef, ClusterNode] = {}  # Workers that are starting, or waiting for their CPUs.
        for node in unfit if not all(unfit.values()) else ():
            members = self._open(node, resources[node], target, not unfit[node])
            self.joining |= {member.actor.ready.remote(): member for member in members}
        self.batches = 2 + 2 * len(self.joining) // _WIDEST_BATCH  # While one judges a finalist, another has the nodes.
        if not self._find_measurer():
            self._left_out.update("it is busy with other work" for member in self.joining.values() if member.measures)
            self.close()
            raise ExecutionError(
                f"no node of the Ray cluster can measure for {target} ({self._reasons() or 'none has CPUs'}); "
                "name the cluster's hardware with --target and --threads"
            )

    def _inspect(self, resources: Mapping[str, Mapping[str, float]], target: Target) -> dict[str, Hardware]:
        inspect, gpus = ray.remote(inspect_node), backend_of(target).timing_resources(1).get("GPU", 0)
        asked = {
            node: inspect.options(
                num_cpus=0, num_gpus=min(gpus, int(own.get("GPU", 0))), scheduling_strategy=_pinned(node)
            ).remote(target)
            for node, own in resources.items()
        }
        ray.wait(list(asked.values()), num_returns=len(asked), timeout=_JOINING_SECONDS)
        found = {}
        for node, reference in asked.items():
            try:
                hardware = ray.get(reference, timeout=0)
            except ray.exceptions.RayTaskError as error:
                self._left_out[f"of {last_line(error)}"] += 1
            except ray.exceptions.RayError:
                self._left_out["it did not answer"] += 1
            else:
                if hardware.compiler == source_digest():
                    found[node] = hardware
                else:
                    self._left_out["it has another version of Tilewright"] += 1
        return found

    def admit(self, patience: float = 0) -> None:
        """Puts the workers that have started to work, after waiting so many seconds for one."""
        if not self.joining:
            return
        ray.wait(list(self.joining), timeout=patience)
        for reference in ray.wait(list(self.joining), num_returns=len(self.joining), timeout=0)[0]:
            member = self.joining.pop(reference)
            with contextlib.suppress(ray.exceptions.RayError):
                ray.get(reference)
                self.members.append(member)
        self.width = min(_WIDEST_BATCH, max(_NARROWEST_BATCH, 2 * sum(member.measures for member in self.members)))

    def _find_measurer(self) -> bool:
        deadline = time.monotonic() + _JOINING_SECONDS
        while not any(member.measures for member in self.members):
            if time.monotonic() > deadline or not any(member.measures for member in self.joining.values()):
                return False
            self.admit(1)
        return True

    @staticmethod
    def _open(node: str, resources: Mapping[str, float], target: Target, measures: bool) -> list[ClusterNode]:
        """A node's workers. One that measures holds all that it times on, so Ray puts no other work there."""
        needs = backend_of(target).timing_resources(int(resources["CPU"])) if measures else {"CPU": 1}
        count = min(int(resources.get(name, 0)) // amount for name, amount in needs.items()) if measures else 1
        claims = [{"num_cpus": needs["CPU"], "num_gpus": needs.get("GPU", 0)}] * count
        actor: Any = ray.remote(NodeWorker)
        return [
            ClusterNode(node, actor.options(scheduling_strategy=_pinned(node), **c).remote(), measures) for c in claims
        ]

    def compile(self, drafts: Iterable[Draft | Order], timeout: float) -> list[Any]:
        return self._spread("compile", (_Call(at, (draft, timeout), timeout) for at, draft in enumerate(drafts)))

    def measure(self, setup: TimingSetup, jobs: Sequence[Job]) -> list[Any]:
        if setup not in self._setups:
            self._setups[setup] = ray.put(setup)
        shared = [self._setups[setup]]
        return self._spread("measure", (_Call(at, (shared, job), job.timeout) for at, job in enumerate(jobs)))

    def _spread(self, method: str, calls: Iterable[_Call]) -> list[Any]:
        """Gives each call to the next idle worker. One whose node is lost goes to another, once."""
        running: dict[Future, tuple[ClusterNode, _Call, float]] = {}
        fresh, waiting, results = iter(calls), list[_Call](), dict[int, Any]()
        with self.turn:
            self.admit()
            while waiting or (waiting := list(itertools.islice(fresh, 1))) or running:
                if not any(member.measures for member in self.members):
                    raise ExecutionError(_ALL_LOST)
                idle = (each for each in self.members if not each.is_busy and (each.measures or method == "compile"))
                if waiting and (member := min(idle, key=lambda each: each.measures, default=None)):
                    call, member.is_busy = waiting.pop(), True
                    future = getattr(member.actor, method).remote(*call.arguments).future()
                    running[future] = member, call, time.monotonic() + call.timeout + _SILENT_SECONDS
                    future.add_done_callback(functools.partial(self._free, member))
                elif ended := [each for each in running if each.done() or running[each][2] < time.monotonic()]:
                    for future in ended:
                        member, call, _ = running.pop(future)
                        results[call.position], is_lost = self._collect(method, member, future)
                        waiting += [replace(call, is_retry=True)] * (is_lost and not call.is_retry)
                else:
                    self.turn.wait(1)
        return [results[at] for at in range(len(results))]

    def _free(self, member: ClusterNode, future: Future) -> None:
        """Runs in a thread of Ray's, which must not wait for its turn."""

        def announce() -> None:
            with self.turn:
                self.turn.notify_all()

        member.is_busy = future.exception() is not None
        with contextlib.suppress(RuntimeError):  # The pool has been closed.
            self._announcer.submit(announce)

    def _collect(self, method: str, member: ClusterNode, future: Future) -> tuple[Any, bool]:
        """A call's result, and whether its node was lost."""
        try:
            result = future.result(0)
        except (ray.exceptions.RayError, TimeoutError) as error:
            self._lose(member)
            return WorkerFailure("crash", f"its node was lost: {last_line(error) if str(error) else 'silent'}"), True
        self.work[method][member.node] += 1
        return result, False

    def _lose(self, member: ClusterNode) -> None:
        self.members.remove(member)
        ray.kill(member.actor)
        self._lost += 1
        if not self._find_measurer():
            raise ExecutionError(_ALL_LOST) from None

    def _reasons(self) -> str:
        return "; ".join(f"{count} because {reason}" for reason, count in self._left_out.items())

    def summary(self) -> str:
        return (
            f"Ray nodes: {len(self.work['compile'])} built, {len(self.work['measure'])} measured"
            + (f", {self._lost} lost" if self._lost else "")
            + (f"; not measuring: {self._reasons()}" if self._left_out else "")
        )

    def close(self) -> None:
        self._announcer.shutdown(wait=False)
        for member in (*self.members, *self.joining.values()):
            ray.kill(member.actor)
