"""Calls methods of an object in another process, which may crash or hang without harming this one.

A worker is a fresh interpreter, so the user's script is never imported again and needs no
`__main__` guard. It ends as soon as its parent does, however that happens.
"""

import importlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from multiprocessing.connection import Connection, Pipe
from typing import Any

from tilewright.errors import TilewrightError

_STARTUP_SECONDS = 120


class WorkerFailure(TilewrightError):
    """A call that a worker did not answer. Its `cause` is "crash", "timeout", or "error" if the method raised."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return WorkerFailure, (self.cause, str(self))


class Worker:
    """Serves an instance of `server`. After a crash or a timeout, the next call starts a new one."""

    def __init__(self, server: type) -> None:
        self._server = server
        self._process: subprocess.Popen[bytes] | None = None
        self._ready = False

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def fileno(self) -> int:
        """For `multiprocessing.connection.wait`."""
        return self._connection.fileno()

    def start(self) -> None:
        if self._process is not None:
            return
        self._connection, theirs = Pipe()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        arguments = [self._server.__module__, self._server.__name__, str(theirs.fileno())]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()", *arguments],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            pass_fds=[theirs.fileno()],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the parent to handle.
        )
        self._ready = False
        theirs.close()

    def wait_until_ready(self) -> None:
        if self.is_running and not self._ready:
            self._ready = self.receive(_STARTUP_SECONDS)

    def send(self, method: str, *arguments: Any) -> None:
        self.start()
        self.wait_until_ready()
        try:
            self._connection.send_bytes(pickle.dumps((method, arguments), pickle.HIGHEST_PROTOCOL))
        except OSError:
            raise self._crashed() from None

    def receive(self, timeout: float | None, has_waited: bool = False) -> Any:
        try:
            if not self._connection.poll(0 if has_waited else timeout):
                self.stop()
                raise WorkerFailure("timeout", f"no result after {timeout:.3g} s")
            succeeded, result = pickle.loads(self._connection.recv_bytes())
        except (EOFError, OSError):
            raise self._crashed() from None
        if not succeeded:
            raise WorkerFailure("error", result)
        return result

    def call(self, method: str, *arguments: Any, timeout: float | None) -> Any:
        self.send(method, *arguments)
        return self.receive(timeout)

    def _crashed(self) -> WorkerFailure:
        assert self._process is not None
        code = self._process.wait()
        self._log.seek(0)
        last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        self.stop()
        how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        return WorkerFailure("crash", ": ".join([f"the worker process ended ({how})", *last_words])[:300])

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._connection.close()
            self._log.close()
            self._process = None


def serve() -> None:
    def die_with_parent() -> None:
        os.read(0, 1)  # Nothing is ever written, so this returns when the parent's end closes.
        os._exit(0)

    threading.Thread(target=die_with_parent, daemon=True).start()
    module, name, descriptor = sys.argv[1:]
    server, connection = getattr(importlib.import_module(module), name)(), Connection(int(descriptor))
    reply: tuple[bool, Any] = True, True
    while True:
        connection.send_bytes(pickle.dumps(reply, pickle.HIGHEST_PROTOCOL))
        method, arguments = pickle.loads(connection.recv_bytes())
        try:
            reply = True, getattr(server, method)(*arguments)
        except Exception as error:
            reply = False, str(error) if isinstance(error, TilewrightError) else f"{type(error).__name__}: {error}"
