"""Everything that running compiled code needs, as plain data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Port:
    """An input or output. A dimension is a number, or the text of a symbolic size."""

    name: str
    dtype: str
    shape: tuple[int | str, ...]

    def describe(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class Step:
    """One kernel call: the kernel's position in the model's list, the nodes that it computes, and how
    many symbolic sizes it has."""

    kernel: int
    nodes: str
    symbols: int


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
