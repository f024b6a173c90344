"""The real `lowmark` binary, run as a user runs it."""

import json
import os
import signal
import socket
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from harness.paths import REPOSITORY
from harness.process import Process
from harness.wait import PATIENCE_S

_LOOPBACK_HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def lowmark_binary():
    path = Path(os.environ.get("LOWMARK_BIN", REPOSITORY / "target/debug/lowmark")).resolve()
    if not path.is_file():
        pytest.fail(f"{path} does not exist: run `cargo build`, or set LOWMARK_BIN")
    return path


def run_lowmark(*arguments, check=True, **options):
    """Runs one `lowmark` command to its end. `options` go to `subprocess.run`."""
    options = {"capture_output": True, "text": True, "timeout": PATIENCE_S} | options
    done = subprocess.run([lowmark_binary(), *map(str, arguments)], check=False, **options)
    assert not check or done.returncode == 0, f"{done.args} exited with {done.returncode}:\n{done.stderr}"
    return done


class AdminError(Exception):
    """The admin API answered with a status of 400 or above."""

    def __init__(self, status, body):
        super().__init__(f"{status}: {body}")
        self.status = status
        self.body = body


class Broker:
    """One `lowmark serve`.

    Its addresses are `kafka` (comma-separated with several brokers), `rpc`, `registry` and `admin`.
    They stay the same across restarts.
    """

    def __init__(self, *flags, data_dir=None, topics=(), settings=None, file_limit=None):
        self._launcher = ["prlimit", f"--nofile={file_limit}"] if file_limit else []
        self.data_dir = data_dir
        self.flags = [*flags]
        self.flags += ["--data-dir", data_dir] if data_dir else []
        self.flags += [word for topic in topics for word in ("--topic", topic)]
        self.flags += [word for key, value in (settings or {}).items() for word in ("--set", f"{key}={value}")]
        self.kafka = self.rpc = self.registry = self.admin = None
        self._runs = []
        self._reserved = []

    @property
    def process(self):
        return self._runs[-1]

    @property
    def stderr(self):
        """The log so far, across restarts."""
        return "\n".join(line for run in self._runs for line in run.stderr)

    def start(self):
        """Starts the broker, or starts it again on the same ports, and waits until it accepts."""
        listeners = {flag: address for flag, address in self._listeners().items() if flag not in self.flags}
        ports = [word for pair in listeners.items() for word in pair]
        command = [*self._launcher, lowmark_binary(), "serve", "--free-ports", "--json", *ports, *self.flags]
        self._runs.append(Process(command))
        ready = json.loads(self.process.wait_for(lambda: self.process.stdout, "the broker's addresses")[0])
        self.kafka, self.rpc, self.registry, self.admin = (ready[key] for key in ("kafka", "rpc", "registry", "admin"))
        self._release_ports()
        return self

    def stop(self, signal_number=signal.SIGTERM):
        """Returns the exit status."""
        status = self.process.stop(signal_number)
        self._reserve_ports()
        return status

    def kill(self):
        self.stop(signal.SIGKILL)

    def crash_and_restart(self):
        self.kill()
        self.start()

    def close(self):
        """Ends the broker for good, giving it the chance to remove its temporary folder."""
        try:
            if self._runs:
                self.process.stop()
        except subprocess.TimeoutExpired:
            self.process.kill()
            raise
        finally:
            self._release_ports()

    def call(self, method, path, body=None):
        """Calls the admin API and returns the reply's JSON, if it has any."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.admin + path, data, {"Content-Type": "application/json"}, method=method)
        try:
            with _LOOPBACK_HTTP.open(request, timeout=2 * PATIENCE_S) as reply:
                text = reply.read()
        except urllib.error.HTTPError as error:
            raise AdminError(error.code, error.read().decode()) from None
        return json.loads(text) if text else None

    def get(self, path):
        return self.call("GET", path)

    def post(self, path, body=None):
        return self.call("POST", path, body or {})

    def delete(self, path):
        return self.call("DELETE", path)

    def add_fault(self, **rule):
        """Returns the rule's id."""
        return self.post("/v1/faults", rule)["id"]

    def wait_for_hits(self, fault_id, hits=1):
        rule = self.get(f"/v1/faults/{fault_id}?wait_hits={hits}&timeout_ms={PATIENCE_S * 1000}")
        assert rule["hits"] >= hits, f"waited in vain for {hits} hits on {rule}"

    def _listeners(self):
        if self.kafka is None:
            return {}
        addresses = {"--kafka": self.kafka, "--rpc": self.rpc, "--registry": self.registry, "--admin": self.admin}
        return {flag: address.rpartition("//")[2] for flag, address in addresses.items()}

    def _reserve_ports(self):
        """A socket that is bound but not listening keeps other tests off a port, yet lets the broker bind it."""
        self._release_ports()
        for addresses in self._listeners().values():
            for address in addresses.split(","):
                holder = socket.socket()
                self._reserved.append(holder)
                holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                holder.bind(("127.0.0.1", int(address.rpartition(":")[2])))

    def _release_ports(self):
        while self._reserved:
            self._reserved.pop().close()
