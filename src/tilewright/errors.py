"""Every error and warning that Tilewright raises on purpose."""


class TilewrightError(Exception):
    """The base of all deliberate errors. The message names the thing, the cause and the next step."""


class UsageError(TilewrightError):
    """An option has a value that makes no sense."""


class FormulaError(TilewrightError):
    """A tensor expression is malformed."""


class ScheduleError(TilewrightError):
    """A schedule step is illegal."""


class ModelError(TilewrightError):
    """A model cannot be read, or uses something that is not supported."""


class CompileError(TilewrightError):
    """Code generation failed."""


class InputError(TilewrightError):
    """The arrays passed to compiled code do not fit its signature."""


class ExecutionError(TilewrightError):
    """Compiled code cannot run here, or stopped on a run-time check."""


class FileError(TilewrightError):
    """A file cannot be read or written."""


class TilewrightWarning(UserWarning):
    """Something worked, but perhaps not as the user meant."""


def unknown_node(emitter: str, node: object) -> CompileError:
    """The error for a statement, an expression or the name of an operation that `emitter` has no code for."""
    what = f"the operation {node!r}" if isinstance(node, str) else f"a node of type {type(node).__name__}"
    return CompileError(f"{emitter} has no code for {what}; a lowering pass must replace it first")
