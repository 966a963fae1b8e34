"""Files that are damaged, and writers that are killed."""

import contextlib
import fcntl
import io
import subprocess
import sys

import numpy as np
import pytest
from support.models import parse

import tilewright as tw
from tilewright.errors import FileError
from tilewright.runtime import cache, files
from tilewright.runtime.feeds import read_arrays
from tilewright.runtime.home import cache_folder

WRITER = """
import sys
from tilewright.runtime.files import replacing
with replacing(sys.argv[1]) as file:
    file.write(b"whole")
    print(flush=True)
    sys.stdin.read()
"""


@contextlib.contextmanager
def writing(path):
    """Another process, in the middle of writing. It finishes when the block ends."""
    with subprocess.Popen(
        [sys.executable, "-c", WRITER, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as writer:
        writer.stdout.readline()
        yield writer


@pytest.mark.parametrize("place", ["folder", "cache"])
def test_the_next_save_removes_the_drafts_of_killed_writers_only(place, tmp_path, monkeypatch):
    folder = cache_folder() if place == "cache" else tmp_path / "models"
    folder.mkdir(parents=True)
    (folder / "notes.partial").touch()
    with writing(folder / "live") as live:
        with writing(folder / "killed") as killed:
            killed.terminate()
            killed.wait()
        assert len(list(folder.glob(".*.partial"))) == 2
        model = tw.compile(parse("(float[2] x) => (y) { y = Neg(x) }"))
        if place == "cache":
            monkeypatch.setattr(cache, "size_limit", lambda: 1)  # Trimming must spare the live draft too.
            cache.store(folder / f"{'0' * 64}.o", lambda file: file.write(b"code"))
        else:
            model.save(folder / "net.tw")
        assert len(list(folder.glob(".*.partial"))) == 1
    assert (live.returncode, (folder / "live").read_bytes()) == (0, b"whole")
    assert [path.name for path in folder.glob("*.partial")] == ["notes.partial"]


def test_a_draft_that_is_removed_before_it_is_locked_is_begun_again(tmp_path, monkeypatch):
    def lock_late(file, operation):
        monkeypatch.undo()
        files.remove_abandoned_drafts(tmp_path)
        assert not list(tmp_path.iterdir())
        fcntl.flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", lock_late)
    with files.replacing(tmp_path / "file") as file:
        file.write(b"whole")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"whole")]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_archive_of_arrays_gets_a_message_or_is_read_rightly(save, tmp_path, rng):
    x, file, path = rng.standard_normal((900, 2)).round(), io.BytesIO(), tmp_path / "inputs.npz"
    save(file, x=x)
    whole, refused = file.getvalue(), 0
    for at in [*range(200), *range(len(whole) - 100, len(whole))]:
        for byte in (whole[at] ^ 1, whole[at] ^ 128, rng.integers(256), None):
            path.write_bytes(whole[:at] if byte is None else whole[:at] + bytes([byte]) + whole[at + 1 :])
            try:
                assert all(np.array_equal(array, x) for array in read_arrays(path).values())
            except FileError:
                refused += 1
    assert refused > 600
