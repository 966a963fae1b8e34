"""Writing a file so that it appears whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tilewright.errors import FileError


@contextmanager
def replacing(path: str | os.PathLike[str], durable: bool = True) -> Iterator[BinaryIO]:
    """Unless it is `durable`, a power cut may leave the file damaged."""
    final = Path(os.path.realpath(path))
    if final.exists() and not final.is_file():
        raise FileError(f"cannot write {os.fspath(path)!r}: it is not a regular file")
    draft = final.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        draft.replace(final)
    except OSError as error:
        raise FileError(f"cannot write {os.fspath(path)!r}: {error.strerror}") from None
    finally:
        if draft.exists():
            draft.unlink()
