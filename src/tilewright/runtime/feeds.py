"""Reads a model's inputs from an `.npz` file."""

import io
import zipfile
from pathlib import Path

import numpy as np

from tilewright.errors import FileError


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
