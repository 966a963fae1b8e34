"""The command line. Exit status 0 is success, 1 a failure, and 2 a mistake in the arguments."""

import sys
import warnings
from typing import Any

import typer

from tilewright.cli import building, classic, generating, measuring, records, running, tuning
from tilewright.errors import TilewrightError, UsageError

app = typer.Typer(
    help="An auto-tuning tensor compiler. MODEL is an ONNX file, or a name such as zoo:resnet18.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for _command in (
    tuning.tune,
    building.compile,
    running.run,
    measuring.bench,
    building.tasks,
    measuring.profile,
    measuring.report,
    building.export,
    generating.generate,
):
    app.command()(_command)
app.command(context_settings=classic.SETTINGS)(classic.classic)
app.add_typer(records.records, name="records")


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main() -> None:
    warnings.showwarning = _show_warning
    try:
        app(prog_name="tilewright")
    except TilewrightError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except MemoryError:
        sys.exit("error: there is not enough memory")
