"""Writing a file so that it appears whole or not at all.

The data goes to a draft in the same folder, which is then renamed. Its writer holds a lock on the draft, and the
system drops a lock with its process, so a draft that is not locked is one whose writer was killed.
"""

import fcntl
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tilewright.errors import FileError

_DRAFT = re.compile(r"\.[0-9a-f]{16}\.partial")


@contextmanager
def replacing(path: str | os.PathLike[str], durable: bool = True) -> Iterator[BinaryIO]:
    """The file to write in place of `path`. Unless it is `durable`, a power cut may leave it damaged."""
    final = Path(os.path.realpath(path))
    if final.exists() and not final.is_file():
        raise FileError(f"cannot write {os.fspath(path)!r}: it is not a regular file")
    remove_abandoned_drafts(final.parent)
    try:
        with _locked_draft(final.parent) as (draft, file):
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
            draft.replace(final)
    except OSError as error:
        raise FileError(f"cannot write {os.fspath(path)!r}: {error.strerror}") from None


@contextmanager
def _locked_draft(folder: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """A new file, which is removed afterwards, unless it has been renamed."""
    while True:
        draft = folder / f".{secrets.token_hex(8)}.partial"
        with draft.open("xb") as file:
            try:
                with suppress(OSError):  # On a file system without locks, nobody can take the draft for abandoned.
                    fcntl.flock(file, fcntl.LOCK_EX)
                if draft.exists():  # Another writer may have removed it just before it was locked.
                    yield draft, file
                    return
            finally:
                draft.unlink(missing_ok=True)


def remove_abandoned_drafts(folder: Path) -> None:
    """Deletes what killed writers left in `folder`, as far as that is allowed."""
    with suppress(OSError):
        for name in filter(_DRAFT.fullmatch, os.listdir(folder)):
            with suppress(OSError), open(os.open(folder / name, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                os.unlink(folder / name)
