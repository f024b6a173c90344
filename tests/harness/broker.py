"""The real `lowmark` binary, run through the Python package as a user runs it."""

import json
import os
import shlex
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

import pytest

import lowmark
from harness.paths import REPOSITORY
from harness.wait import PATIENCE_S

# The package looks here first. A path that is relative would not survive a test that changes its folder.
os.environ["LOWMARK_BIN"] = str(Path(os.environ.get("LOWMARK_BIN", REPOSITORY / "target/debug/lowmark")).resolve())


def lowmark_binary():
    try:
        return lowmark.find_binary()
    except lowmark.LowmarkError as error:
        pytest.fail(f"{error}: run `cargo build`, or set LOWMARK_BIN")


def run_lowmark(*arguments, check=True, **options):
    """Runs one `lowmark` command to its end. `options` go to `subprocess.run`."""
    options = {"capture_output": True, "text": True, "timeout": PATIENCE_S} | options
    done = subprocess.run([lowmark_binary(), *map(str, arguments)], check=False, **options)
    assert not check or done.returncode == 0, f"{done.args} exited with {done.returncode}:\n{done.stderr}"
    return done


@contextmanager
def _file_limit(files):
    """Brokers that start in this block may open only so many files."""
    with tempfile.TemporaryDirectory() as folder:
        launcher = Path(folder, "lowmark")
        launcher.write_text(f'#!/bin/sh\nulimit -n {files}\nexec {shlex.quote(str(lowmark_binary()))} "$@"\n')
        launcher.chmod(0o755)
        with mock.patch.dict(os.environ, LOWMARK_BIN=str(launcher)):
            yield


class Broker(lowmark.Broker):
    """The package's broker, with what only our own tests need: signals, restarts, and routes called as they are.

    Its addresses are also `kafka`, `rpc`, `registry` and `admin`. They stay the same across restarts.
    """

    def __init__(self, *flags, data_dir=None, file_limit=None, **options):
        self.flags, self.data_dir = [*flags], data_dir
        self._options, self._file_limit = options, file_limit
        self._listeners = {}
        self._reserved_ports = ExitStack()
        self._earlier_logs = ""
        self._exit_status = None
        self._launch()

    def __exit__(self, *_):
        self.close()

    @property
    def stderr(self):
        """The log so far, across restarts."""
        return self._earlier_logs + self.log

    @property
    def addresses(self):
        """The line that `serve --json` printed."""
        return self._server.addresses

    def start(self):
        """Starts a stopped broker again, on the same ports."""
        if self._exit_status is not None:
            earlier_logs = self.stderr
            self._launch()
            self._earlier_logs, self._exit_status = earlier_logs, None
            self._reserved_ports.close()
        return self

    def stop(self, signal_number=signal.SIGTERM):
        """Returns the exit status, which is negative for a signal."""
        if self._exit_status is None:
            os.kill(self.pid, signal_number)
            self._exit_status = self._server.stop()
            self._reserve_ports()
        return self._exit_status

    def kill(self):
        self.stop(signal.SIGKILL)

    def crash_and_restart(self):
        self.kill()
        self.start()

    def close(self):
        """Ends the broker for good."""
        with self._reserved_ports:
            self.stop()

    def call(self, method, path, body=None):
        """Calls the admin API and returns the reply's JSON, if it has any."""
        text = self._http.text(method, path, None if body is None else json.dumps(body).encode(), wait_s=PATIENCE_S)
        return json.loads(text) if text else None

    def get(self, path):
        return self.call("GET", path)

    def post(self, path, body=None):
        return self.call("POST", path, body or {})

    def delete(self, path):
        return self.call("DELETE", path)

    def add_fault(self, **rule):
        """Sets a rule exactly as it is spelled, and returns its id."""
        return self.post("/v1/faults", rule)["id"]

    def wait_for_hits(self, fault_id, hits=1):
        rule = self.get(f"/v1/faults/{fault_id}?wait_hits={hits}&timeout_ms={PATIENCE_S * 1000}")
        assert rule["hits"] >= hits, f"waited in vain for {hits} hits on {rule}"

    def _launch(self):
        ports = [f"{flag}={address}" for flag, address in self._listeners.items() if flag not in self.flags]
        with ExitStack() as limits:
            if self._file_limit:
                limits.enter_context(_file_limit(self._file_limit))
            super().__init__(*ports, *self.flags, data_dir=self.data_dir, **self._options)
        self.kafka, self.rpc = self.bootstrap_servers, self.rpc_address
        self.registry, self.admin = self.registry_url, self.admin_url
        urls = {"--kafka": self.kafka, "--rpc": self.rpc, "--registry": self.registry, "--admin": self.admin}
        self._listeners = {flag: url.rpartition("//")[2] for flag, url in urls.items()}

    def _reserve_ports(self):
        """A socket that is bound but not listening keeps other tests off a port, yet lets the broker bind it."""
        for addresses in self._listeners.values():
            for address in addresses.split(","):
                holder = self._reserved_ports.enter_context(socket.socket())
                holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                # If another program has the port by now, only a restart will mind.
                with suppress(OSError):
                    holder.bind(("127.0.0.1", int(address.rpartition(":")[2])))
