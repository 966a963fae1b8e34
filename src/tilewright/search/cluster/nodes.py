"""What runs on a node of the cluster, and which nodes are fit to measure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import ray

from tilewright.backends import backend_of
from tilewright.codegen.draft import Draft
from tilewright.runtime.cache import source_digest
from tilewright.search.orders import Order
from tilewright.search.pool import Job, LocalPool, TimingSetup
from tilewright.target import Target, host_target, why_cannot_time
from tilewright.target.host import available_cores


@dataclass(frozen=True)
class Hardware:
    machine: str
    cores: int
    compiler: bytes
    objection: str | None  # Why it cannot time the target's code.


def inspect_node(target: Target) -> Hardware:
    return Hardware(backend_of(target).local_machine(), available_cores(), source_digest(), why_cannot_time(target))


def objection_to(hardware: Hardware, wanted: str, target: Target, threads: int) -> str | None:
    """Why it may not measure, when the model of CPU or GPU that may is `wanted`."""
    if hardware.objection:
        return hardware.objection
    if hardware.cores < backend_of(target).timing_resources(threads)["CPU"]:
        return f"it has {hardware.cores} cores for {threads} threads"
    return None if hardware.machine == wanted else f"it is {hardware.machine}, not {wanted}"


def measuring_model(nodes: Iterable[Hardware], target: Target, threads: int) -> str:
    """The one model of machine that measures, so that times compare.

    That is the target's own. A target given by name also stands for whatever runs its code, as on one machine;
    if its own model is absent, the commonest such is taken.
    """
    models = Counter(node.machine for node in nodes if not objection_to(node, node.machine, target, threads))
    exact = target.machine in models or target == host_target() or not models
    return target.machine if exact else models.most_common(1)[0][0]


class NodeWorker:
    """A Ray actor. Candidates run in its worker process, so one that crashes or hangs does not cost the node."""

    def __init__(self) -> None:
        self._pool = LocalPool(parallel=1)
        self._setups: dict[ray.ObjectRef, TimingSetup] = {}

    def ready(self) -> None:
        pass

    def compile(self, draft: Draft | Order, timeout: float) -> Any:
        return self._pool.compile([draft], timeout)[0]

    def measure(self, setup: list[ray.ObjectRef], job: Job) -> Any:
        """Runs a job. The reference to its setup is in a list, or Ray would fetch the arrays for every job."""
        if setup[0] not in self._setups:
            self._setups[setup[0]] = ray.get(setup[0])  # It stays in the node's shared memory.
        return self._pool.measure(self._setups[setup[0]], [job])[0]
