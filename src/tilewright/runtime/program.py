"""Everything that running compiled code needs, as plain data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from tilewright.runtime import abi

# What the host code of a GPU program may ask of the runtime, with the number of arguments. A request's
# number is its position here; launches follow, in the order of the kernels.
REQUESTS = {"acquire": 2, "release": 1, "download": 3, "upload": 3, "append": 5}
CACHE_STEP = 256
ABSENT_DIMENSION = -1  # The size reported for each last dimension that an output of varying rank lacks in a run.


@dataclass(frozen=True)
class Port:
    """An input or output. A dimension is a number, or the text of a symbolic size."""

    name: str
    dtype: str
    shape: tuple[int | str, ...]

    def describe(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class State:
    """An output that is the next run's input. Both are given by position.

    If it grows in place along an `axis`, it is stored with `capacity_for` its length there, and a run that gives no
    address for it has left it where it was. Each size that it `start`s with is a number, or an input and its dimension.
    """

    input: int
    output: int
    axis: int | None
    start: Sequence[int | Sequence[int]]


def capacity_for(length: Any) -> Any:
    """A cache moves once in so many positions, which costs next to nothing beside reading it for each."""
    return (length + (CACHE_STEP - 1)) // CACHE_STEP * CACHE_STEP


@dataclass(frozen=True)
class Step:
    """One kernel call: the kernel's position in the model's list, the nodes that it computes, and how
    many symbolic sizes it has. `suspects` are those of its nodes that check data, each with a remark for its errors."""

    kernel: int
    nodes: str
    symbols: int
    suspects: Sequence[Sequence[str]] = ()

    @property
    def blames(self) -> list[tuple[str, str]]:
        """What goes before and after the cause of an error, for each value of the context's `culprit`."""
        return [(f"in {node}: ", remark) for node, remark in [(self.nodes, ""), *self.suspects]]


@dataclass(frozen=True)
class DeviceKernel:
    """One kernel of a device's module.

    Its `arguments` are arrays, then numbers of these `widths` in bytes. If it `may_fail`, the address of an error
    number follows them.
    """

    name: str
    block: tuple[int, ...]
    arguments: int
    may_fail: bool
    shared_bytes: int = 0  # That each launch must ask for.
    widths: Sequence[int] = ()


@dataclass(frozen=True)
class DeviceModule:
    text: str
    kernels: tuple[DeviceKernel, ...]
    images: dict[str, bytes] = field(default_factory=dict)  # Machine code by architecture, if any is at hand.


@dataclass(frozen=True)
class DeviceCode:
    """The part of a program that a device runs. It fills the inputs `written`; the host reads `host_inputs`.

    If it `repeats`, runs on inputs of the same shapes make the same requests, up to the first that waits for data.
    """

    runtime: str  # The name of what loads it.
    modules: tuple[DeviceModule, ...]
    written: tuple[int, ...] = ()
    host_inputs: tuple[int, ...] = ()
    repeats: bool = False

    def to_json(self) -> dict[str, Any]:
        modules = [{"text": module.text, "kernels": list(map(asdict, module.kernels))} for module in self.modules]
        return vars(self) | {"modules": modules}

    @staticmethod
    def from_json(data: dict[str, Any]) -> DeviceCode:
        modules = tuple(
            DeviceModule(m["text"], tuple(DeviceKernel(**k | {"block": tuple(k["block"])}) for k in m["kernels"]))
            for m in data["modules"]
        )
        inputs = tuple(data["written"]), tuple(data["host_inputs"])
        return DeviceCode(data.get("runtime", "cuda"), modules, *inputs, data.get("repeats", False))


@dataclass(frozen=True)
class Program:
    triple: str
    features: tuple[str, ...]
    support: bytes  # Object code of the thread pool and allocator.
    objects: tuple[bytes, ...]
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    messages: dict[int, str]
    steps: tuple[Step, ...] = ()
    device: DeviceCode | None = None
    states: tuple[State, ...] = ()

    @property
    def runtime(self) -> str:
        """The name of what loads it."""
        return self.device.runtime if self.device else "cpu"

    def to_json(self) -> dict[str, Any]:
        """The program as plain data, less its object code."""
        return {
            "triple": self.triple,
            "features": self.features,
            "inputs": list(map(asdict, self.inputs)),
            "outputs": list(map(asdict, self.outputs)),
            "steps": list(map(asdict, self.steps)),
            "messages": self.messages,
            "device": self.device and self.device.to_json(),
            "states": list(map(asdict, self.states)),
        }

    @staticmethod
    def from_json(data: dict[str, Any], support: bytes, objects: tuple[bytes, ...]) -> Program:
        inputs, outputs = (
            tuple(Port(**port | {"shape": tuple(port["shape"])}) for port in data[side])
            for side in ("inputs", "outputs")
        )
        messages = {int(number): text for number, text in data["messages"].items()}
        steps = tuple(Step(**step) for step in data["steps"])
        device = DeviceCode.from_json(data["device"]) if data.get("device") else None
        states = tuple(State(**state) for state in data.get("states", ()))
        return Program(
            data["triple"], tuple(data["features"]), support, objects, inputs, outputs, messages, steps, device, states
        )

    def explain(self, status: int, context: abi.Context) -> str:
        """The message for a run that ended with the error number `status`."""
        cause = abi.NO_MEMORY_MESSAGE if status == abi.OUT_OF_MEMORY else self.messages[status]
        for value in context.quoted:
            cause = cause.replace(abi.VALUE_MARK, str(value), 1)
        before, after = self.steps[context.step - 1].blames[context.culprit] if context.step else ("", "")
        return before + cause + after
