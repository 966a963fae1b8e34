"""The flags that commands share, and the parsers of their values."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tilewright.errors import FileError, UsageError

if TYPE_CHECKING:
    from tilewright.driver.options import Options


def _only_target(target: str | None) -> str | None:
    """The one target given. The parser would keep the last of several, in silence."""
    if sum(word.partition("=")[0] == "--target" for word in sys.argv) > 1:
        raise UsageError("only `compile` takes several targets; run this command once for each")
    return target


ModelSource = Annotated[str, Argument(metavar="MODEL", help="An ONNX or .pt2 file, or zoo:NAME.")]
Target = Annotated[
    str | None, Option(callback=_only_target, help='Such as "llvm -mcpu=skylake-avx512". Default: this machine.')
]
Targets = Annotated[
    list[str] | None, Option("--target", help="Such as x86-64-v3. Repeat it for several. Default: this machine.")
]
Threads = Annotated[int | None, Option(min=1, help="Default: the cores that this process may use.")]
Shapes = Annotated[str | None, Option("--input-shapes", help='Such as "x:[1,3,224,224] y:[-1]"; -1 is any size.')]
Layout = Annotated[str, Option("--layout", "--desired-layout", help="auto, NCHW, NHWC, NCHW8c or NCHW16c.")]
OptLevel = Annotated[int, Option("--opt-level", "-O", min=0, max=3)]
FastAlgorithms = Annotated[bool, Option(help="Allow Winograd's and Strassen's algorithms.")]
Precision = Annotated[str, Option(help="Of convolutions and matrix products: float32, bfloat16 or float16.")]
Tolerance = Annotated[float | None, Option(help="The error to allow against float32; `tune` finds what it buys.")]
State = Annotated[str | None, Option(help='auto, or inputs and the outputs that they take next: "h=hn c=cn".')]
ModelFormat = Annotated[str, Option(help="Only onnx.")]
Records = Annotated[Path | None, Option("--tuning-records", "--records", help="Default: your own store.")]
RequireTuned = Annotated[bool, Option("--require-tuned", help="Fail if a tunable kernel has no record.")]
Inputs = Annotated[Path | None, Option("--inputs", "-i", help="An .npz file of arrays, keyed by input name.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]

_UNITS = {"h": 3600, "m": 60, "s": 1, "": 1}


def _pieces(pattern: str, text: str) -> list[tuple[str, ...]]:
    """The groups of each match, if matches make up all of the text. It takes linear time."""
    compiled, position, found = re.compile(pattern), 0, []
    while match := compiled.match(text, position):
        position = match.end()
        found.append(match.groups())
    return found if position == len(text) else []


def parse_duration(text: str) -> float:
    """Seconds, from "90", "45s", "5m" or "1h30m"."""
    part = r"([0-9]{1,9}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})\s*+(h|m|s|$)(?:(?<=m)in|(?<=s)ec)?\s*"
    seconds = sum(float(number) * _UNITS[unit] for number, unit in _pieces(part, text.strip().lower()))
    if not seconds:
        raise UsageError(f"--time {text!r} is not a length of time; try 90s, 5m or 1h")
    return seconds


def parse_shapes(text: str | None) -> dict[str, list[int | str]] | None:
    """The shapes that a flag gives, by input. A name may itself hold colons, as "input:0" does."""
    if text is None:
        return None
    entry, size = r"([^\s\[\],][^\[\]]*):\s*+\[([^\[\]]*)\][\s,]*", r"-1|[0-9]{1,18}|\?|[^\W\d]\w*"
    found = [
        (name.rstrip(), [s.strip() for s in sizes.split(",")] if sizes.strip() else [])
        for name, sizes in _pieces(entry, text.strip())
    ]
    if not found or not all(re.fullmatch(size, s) for _, sizes in found for s in sizes):
        raise UsageError(f'cannot read --input-shapes {text!r}; write it like "x:[1,3,224,224] y:[-1]"')
    return {name: [int(s) if s.lstrip("-").isdecimal() else s for s in sizes] for name, sizes in found}


def parse_state(text: str | None) -> Any:
    if text is None or text == "auto":
        return text
    pairs = [word.split("=") for word in text.replace(",", " ").split()]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise UsageError(f'cannot read --state {text!r}; write auto, or pairs such as "past=present"')
    return dict(pairs)


def model_options(target: str | None, threads: int | None, shapes: str | None, *rest: Any) -> "Options":
    from tilewright.driver.options import Options

    return Options.parse(target, threads, parse_shapes(shapes), *rest)


def check_format(model_format: str) -> None:
    if model_format != "onnx":
        raise UsageError(
            f"--model-format {model_format} is not supported; export the model to ONNX or .pt2, and leave it out"
        )


def existing_records(path: Path | None) -> Path | None:
    if path is not None and not path.exists():
        raise FileError(f"there are no records at {str(path)!r}; make them with `tilewright tune --output`")
    return path


def named_after(model: str, suffix: str) -> Path:
    """The default for an output: a file in the current folder."""
    return Path(Path(model.removeprefix("zoo:")).stem + suffix)


def check_output(path: Path, *sources: str | Path | None) -> None:
    """Refuses, before any work is done, a path that cannot be written or would destroy an input."""
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise FileError(
            f"cannot write {str(path)!r}: {'it is a folder' if path.is_dir() else 'its folder does not exist'}"
        )
    if any(source and Path(source).resolve() == path.resolve() for source in sources):
        raise UsageError(f"{str(path)!r} is an input of this command; choose another name for the output")
