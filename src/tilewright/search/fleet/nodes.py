"""What runs on a node of the cluster, and which nodes are fit to measure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import ray

from tilewright.codegen.build import Draft
from tilewright.runtime.cache import source_digest
from tilewright.search.crew import Job, LocalCrew, Rig
from tilewright.target import Target, host_target, why_cannot_time
from tilewright.target.gpus import Gpu, local_gpu
from tilewright.target.host import available_cores


@dataclass(frozen=True)
class Hardware:
    machine: str
    cores: int
    compiler: bytes
    objection: str | None  # Why it cannot time the target's code.


def inspect_node(target: Target) -> Hardware:
    gpu = local_gpu() if target.gpu else None
    here = replace(host_target(), gpu=gpu) if isinstance(gpu, Gpu) else host_target()
    return Hardware(here.machine, available_cores(), source_digest(), why_cannot_time(target))


def objections(nodes: Mapping[str, Hardware], target: Target, threads: int) -> dict[str, str | None]:
    """For each node, why it may not measure. Those that may are all of one model, so that their times compare.

    That is the target's own. A target given by name also stands for whatever runs its code, as on one machine;
    if its own model is absent, the commonest such is taken.
    """
    found = {
        node: hardware.objection
        or (
            f"it has {hardware.cores} cores for {threads} threads"
            if hardware.cores < threads and not target.gpu
            else None
        )
        for node, hardware in nodes.items()
    }
    models = Counter(nodes[node].machine for node, objection in found.items() if objection is None)
    exact = target.machine in models or target == host_target() or not models
    wanted = target.machine if exact else models.most_common(1)[0][0]
    return {
        node: objection or (None if nodes[node].machine == wanted else f"it is {nodes[node].machine}, not {wanted}")
        for node, objection in found.items()
    }


class Station:
    """A Ray actor. Candidates run in its worker process, so one that crashes or hangs does not cost the node."""

    def __init__(self) -> None:
        self._crew = LocalCrew(parallel=1)
        self._rigs: dict[ray.ObjectRef, Rig] = {}

    def ready(self) -> None:
        pass

    def compile(self, draft: Draft, timeout: float) -> Any:
        return self._crew.compile([draft], timeout)[0]

    def measure(self, rig: list[ray.ObjectRef], job: Job) -> Any:
        """The reference is in a list, or Ray would fetch the arrays for every job."""
        if rig[0] not in self._rigs:
            self._rigs = {rig[0]: ray.get(rig[0])}
        return self._crew.measure(self._rigs[rig[0]], [job])[0]
