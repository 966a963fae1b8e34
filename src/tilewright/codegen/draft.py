"""Generated code that has yet to be compiled. It is plain data, so another process can do that."""

from dataclasses import dataclass, field

from tilewright.runtime.program import Port, Step
from tilewright.target import Target


@dataclass(frozen=True)
class Source:
    """The text that compiles to one object file, and the message for each error number that it can return."""

    text: str
    messages: dict[int, str]
    # The features that it uses beyond the target's instruction set.
    extensions: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def listing(self) -> str:
        """The code that does the arithmetic, in its back end's language."""
        return self.text


@dataclass(frozen=True)
class Draft:
    """A program as source: its kernels, and the entry function that calls them, which is always LLVM IR."""

    target: Target
    kernels: tuple[Source, ...]
    entry: Source
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...] = ()
    steps: tuple[Step, ...] = ()
    written: tuple[int, ...] = ()  # The inputs that are a kernel's outputs.
    host_inputs: tuple[int, ...] = ()  # Those that only the entry reads.
    repeats: bool = False  # Whether it is a model that does not count its runs, as one that draws random numbers does.

    @property
    def features(self) -> tuple[str, ...]:
        """What a CPU needs to run it."""
        return (*self.target.instructions.features, *{name for source in self.kernels for name in source.extensions})

    @property
    def messages(self) -> dict[int, str]:
        return {number: text for source in (*self.kernels, self.entry) for number, text in source.messages.items()}
