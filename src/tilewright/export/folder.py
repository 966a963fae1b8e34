"""Writes the files that a model's back end makes of it into a folder."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilewright.backends import backend_of
from tilewright.backends.interface import ModelCode
from tilewright.codegen.entry import ports_of
from tilewright.driver.assemble import write_model
from tilewright.driver.plan import Plan
from tilewright.driver.selection import Selection
from tilewright.errors import FileError, UsageError
from tilewright.ir.rewrite import evaluate_size
from tilewright.ir.verify import verify
from tilewright.runtime.files import replacing

MARKER = "Written by `tilewright export`, which replaces any file that begins with this line."
_SOURCE_SUFFIXES = (".c", ".h", ".cu")


def check_destination(folder: Path, name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise UsageError(f"the name {name!r} begins every C symbol, so it must be an identifier, such as my_model")
    if folder.exists() and not folder.is_dir():
        raise FileError(f"cannot export to {str(folder)!r}: it is not a folder")


def export_model(plan: Plan, selection: Selection, folder: Path, name: str) -> list[Path]:
    """Exports a model, and returns its files. Nothing is written until all of them have been made."""
    check_destination(folder, name)
    lowered, writer, weights = write_model(plan, selection)
    model = ModelCode(
        plan.options.target,
        plan.options.threads,
        [code.function for code in lowered],
        writer.function(),
        ports_of([*writer.inputs, *writer.outputs]),
        len(writer.inputs),
        tuple(writer.steps),
        weights,
        [[evaluate_size(size, plan.sizes) for size in value.shape] for value in plan.graph.inputs],
        plan.graph.states,
    )
    verify(model.entry)
    return _write_all(folder, backend_of(model.target).export(model, name, MARKER))


def _write_all(folder: Path, files: Mapping[str, Any]) -> list[Path]:
    """Writes the files. Those that are None are removed, since one from an earlier export is of another model."""
    try:
        for path in (folder / name for name in files if name.endswith(_SOURCE_SUFFIXES)):
            if path.exists() and MARKER.encode() not in path.read_bytes().partition(b"\n")[0]:
                raise FileError(f"{str(path)!r} is not from an earlier export; move it, or choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        for name, data in files.items():
            if data is None:
                (folder / name).unlink(missing_ok=True)
            else:
                with replacing(folder / name) as file:
                    file.write(data)
    except OSError as error:
        raise FileError(f"cannot export to {str(folder)!r}: {error.strerror}") from None
    return [folder / name for name, data in files.items() if data is not None]
