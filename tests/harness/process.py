"""A child process whose output can be read while it runs."""

import os
import signal
import subprocess
import threading

from harness.wait import PATIENCE_S, wait_until


class Process:
    """Collects the child's output as lists of lines, `stdout` and `stderr`. Leaving a `with` block kills it."""

    def __init__(self, command, env=None, stdin=""):
        self.command = [str(word) for word in command]
        self.stdout = []
        self.stderr = []
        self._child = subprocess.Popen(
            self.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | (env or {}),
            text=True,
            errors="replace",
        )
        self._readers = [_collect(self._child.stdout, self.stdout), _collect(self._child.stderr, self.stderr)]
        with self._child.stdin as pipe:
            pipe.write(stdin)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def pid(self):
        return self._child.pid

    @property
    def running(self):
        return self._child.poll() is None

    def wait(self, timeout_s=PATIENCE_S):
        """Waits for the exit and the last output; returns the exit status."""
        status = self._child.wait(timeout_s)
        for reader in self._readers:
            reader.join(timeout_s)
        return status

    def stop(self, signal_number=signal.SIGTERM):
        self._child.send_signal(signal_number)
        return self.wait()

    def kill(self):
        return self.stop(signal.SIGKILL)

    def wait_for(self, condition, what):
        """`wait_until`, except that it fails as soon as the child has exited without `condition` holding."""

        def check():
            if self.running:
                return condition()
            status = self.wait()
            result = condition()
            assert result, f"exit status {status} while waiting for {what}\n{self.describe()}"
            return result

        return wait_until(check, lambda: f"{what}\n{self.describe()}")

    def describe(self):
        return "\n".join(["$ " + " ".join(self.command), *self.stdout[-30:], *self.stderr[-30:]])


def _collect(pipe, lines):
    def read():
        with pipe:
            for line in pipe:
                lines.append(line.rstrip("\n"))

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    return reader
