"""Errors that old scripts catch by a built-in type."""

from tilewright.errors import TilewrightError


class UnsupportedError(TilewrightError, NotImplementedError):
    def __init__(self, what: str, advice: str = "") -> None:
        super().__init__(f"{what} is not supported; {advice}" if advice else what)


class ClassicValueError(TilewrightError, ValueError):
    pass


class ClassicRuntimeError(TilewrightError, RuntimeError):
    pass


class ClassicAssertionError(TilewrightError, AssertionError):
    pass


class MissingAttributeError(UnsupportedError, AttributeError):
    def __init__(self, what: str) -> None:
        super().__init__(what, "see the table of what is supported in docs/classic.md")
