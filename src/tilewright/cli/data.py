"""Writes results, to `.npz` files and to standard output."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.runtime.files import replacing


def write_outputs(path: Path, outputs: Sequence[np.ndarray]) -> None:
    with replacing(path) as file:
        arrays: dict[str, Any] = {f"output_{at}": array for at, array in enumerate(outputs)}
        np.savez(file, **arrays)


def print_json(result: Any) -> None:
    def finite(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: finite(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(finite, value))
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(finite(result), indent=2))


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]], numeric: Sequence[int] = ()) -> None:
    """Plain columns. Names come from the model, so control characters in them are shown, not obeyed."""
    cells = [[text if (text := str(cell)).isprintable() else repr(text) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(
            "  ".join(
                cell.rjust(widths[at]) if at in numeric else cell.ljust(widths[at]) for at, cell in enumerate(row)
            ).rstrip()
        )


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3f} ms" if seconds < 0.01 else f"{seconds * 1e3:.1f} ms"
