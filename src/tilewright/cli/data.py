"""Arrays in `.npz` files, and results on standard output."""

import io
import json
import math
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.errors import FileError
from tilewright.runtime.files import replacing


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file:
            data = file.read() if file.peek().startswith(b"PK") else None
    except OSError as error:
        raise FileError(f"cannot read {str(path)!r}: {error.strerror}") from None
    advice = "write one with numpy.savez(path, name=array)"
    if data is None:
        raise FileError(f"{str(path)!r} is not an .npz file of numeric arrays; {advice}")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # Each is read whole, so that its checksum is tested even if a damaged header asks for fewer elements.
            members = {name.removesuffix(".npy"): archive.read(name) for name in archive.namelist()}
        return {name: np.lib.format.read_array(io.BytesIO(npy), allow_pickle=False) for name, npy in members.items()}
    except Exception as error:  # The two parsers raise a dozen kinds, from SyntaxError to MemoryError.
        raise FileError(
            f"{str(path)!r} is damaged, or is not an .npz file of numeric arrays ({error!r:.120}); {advice}"
        ) from None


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
