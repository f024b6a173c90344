"""A `lowmark serve` that cannot outlive this process.

It stops, and removes its temporary folder, when its stdin closes; and the kernel closes that however we end.
"""

from __future__ import annotations

import json
import os
import selectors
import subprocess
import tempfile
import weakref
from collections.abc import Sequence

from lowmark._binary import find_binary
from lowmark._errors import LowmarkError

# Starting may include recovering a large data folder, and stopping flushing one.
_PATIENCE_S = 60.0

_running: weakref.WeakSet[Server] = weakref.WeakSet()


def let_go_of_all() -> None:
    """Closes this process's end of every broker's stdin."""
    for server in list(_running):
        server.close_stdin()


# A forked child's copy of the pipe would keep the broker alive.
os.register_at_fork(after_in_child=let_go_of_all)


class Server:
    def __init__(self, flags: Sequence[str]) -> None:
        command = [str(find_binary()), "serve", "--free-ports", "--json", "--stop-with-stdin", *flags]
        # A file with no name needs no reader and no removal.
        self._log_file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `stop`)
        self._final_log = ""
        # In a session of its own, a signal to our process group leaves it alive to clean up.
        self._child = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log_file,
            start_new_session=True,
        )
        _running.add(self)
        try:
            line = self._first_line()
        except BaseException:
            self.stop()
            raise
        if not line:
            self.stop()
            raise LowmarkError(f"lowmark did not start:\n{self.log.strip()}")
        self.addresses: dict[str, str] = json.loads(line)

    def _first_line(self) -> bytes:
        assert self._child.stdout
        with self._child.stdout as pipe, selectors.DefaultSelector() as selector:
            selector.register(pipe, selectors.EVENT_READ)
            return pipe.readline() if selector.select(_PATIENCE_S) else b""

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def log(self) -> str:
        if self._log_file.closed:
            return self._final_log
        # The broker shares the file's position, so reading must not move it.
        descriptor = self._log_file.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def close_stdin(self) -> None:
        assert self._child.stdin
        self._child.stdin.close()

    def stop(self) -> int:
        """Returns the exit status."""
        self.close_stdin()
        try:
            self._child.wait(_PATIENCE_S)
        except subprocess.TimeoutExpired:
            self._child.kill()
        status = self._child.wait()
        self._final_log = self.log
        self._log_file.close()
        return status
