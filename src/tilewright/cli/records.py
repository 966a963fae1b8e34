"""`records`: show, merge and prune."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option, Typer

from tilewright.cli import options as o
from tilewright.cli.data import milliseconds, print_json, print_table
from tilewright.errors import FileError

if TYPE_CHECKING:
    from tilewright.search.records import RecordStore

records = Typer(help="Show, merge and prune tuning records.", rich_markup_mode=None)
File = Annotated[Path | None, Argument(metavar="[FILE]", help="Default: your own store.")]


def _open(file: Path | None) -> "RecordStore":
    from tilewright.search.records import RecordStore

    return RecordStore(o.existing_records(file))


@records.callback(invoke_without_command=True)
def _show_by_default(context: Context) -> None:
    if context.invoked_subcommand is None:
        show()


@records.command()
def show(file: File = None, as_json: o.Json = False) -> None:
    """List each kernel's trials and best time."""
    from tilewright.search.maintenance import summarise

    store = _open(file)
    found = summarise(store)
    if skipped := store.unreadable():
        print(f"note: {skipped} of {len(store)} lines are damaged, or from a later release", file=sys.stderr)
    if as_json:
        print_json(list(map(asdict, found)))
        return
    rows = [
        (
            row.task,
            f"{row.cpu} ({row.instructions})",
            row.threads,
            row.trials,
            milliseconds(row.first) if row.first else "",
            milliseconds(row.best) if row.best else "estimated" if row.estimated else "",
            row.variant or "",
            ", ".join(f"{count} {cause}" for cause, count in row.failures.items()),
        )
        for row in found
    ]
    if rows:
        print_table(("task", "machine", "threads", "trials", "first", "best", "variant", "failed"), rows, range(2, 6))
    print(f"{len(store)} records of {len(rows)} kernels in {store.path}")


@records.command()
def merge(
    files: Annotated[list[Path], Argument(metavar="FILE...")],
    output: Annotated[Path | None, Option("--output", "-o", help="Records to add to. Default: your own store.")] = None,
    as_json: o.Json = False,
) -> None:
    """Add the records of other files. Where two have a winner, the faster is used."""
    from tilewright.search import maintenance
    from tilewright.search.records import RecordStore

    sources, store = list(map(_open, files)), RecordStore(output)
    added = sum(maintenance.merge(store, source) for source in sources)
    if as_json:
        print_json({"added": added, "records": str(store.path)})
    else:
        print(f"added {added} records to {store.path}")


@records.command()
def prune(file: File = None, as_json: o.Json = False) -> None:
    """Keep only the winners. Builds stay the same, but further tuning forgets what was tried."""
    from tilewright.search import maintenance

    path = _open(file).path
    if path is None or not path.exists():
        raise FileError(f"there are no records at {str(path)!r}; make them with `tilewright tune`")
    before, after = maintenance.prune(path)
    if as_json:
        print_json({"before": before, "after": after, "records": str(path)})
    else:
        print(f"kept {after} of {before} lines in {path}")
