"""Fixtures that run the real binary: `target/debug/lowmark`, or the one that `LOWMARK_BIN` names."""

import json
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("harness")

from harness import Broker, Process, lowmark_binary  # noqa: E402 (must follow the registration above)
from harness.cli import Cli  # noqa: E402


@pytest.fixture
def start_broker(tmp_path_factory):
    """Starts brokers that end with the test: `start_broker("--brokers", 3, durable=True, topics=["t:2"])`.

    `durable` gives the broker a data folder; other keywords go to `Broker`, which is the Python package's.
    A failed test shows the brokers' logs, and a panic in a broker fails the test.
    """
    with ExitStack() as cleanup:

        def start(*flags, durable=False, **options):
            if durable:
                options["data_dir"] = tmp_path_factory.mktemp("data")
            broker = Broker(*flags, **options)
            cleanup.callback(_finish, broker)
            return broker

        yield start


@pytest.fixture
def broker(start_broker):
    """A fresh broker with default settings."""
    return start_broker()


@pytest.fixture
def durable_broker(start_broker):
    """A fresh broker with a data folder, for tests that restart it."""
    return start_broker(durable=True)


@pytest.fixture
def cli(broker):
    """Runs `lowmark` commands against `broker`."""
    return Cli(broker)


@pytest.fixture
def spawn():
    """Starts `Process`es that are killed when the test ends."""
    with ExitStack() as cleanup:
        yield lambda command, env=None: cleanup.enter_context(Process(command, env))


@pytest.fixture(params=["rpc", "kafka"])
def transport(request):
    """How a registry reaches its log."""
    return request.param


@pytest.fixture
def start_registry(spawn, transport):
    """Starts `lowmark registry` on a broker's log; returns the process and its URL."""

    def start(broker, *flags):
        log = ["--rpc", broker.rpc] if transport == "rpc" else ["--bootstrap", broker.kafka]
        process = spawn([lowmark_binary(), "registry", "--listen", "127.0.0.1:0", "--json", *log, *flags])
        return process, json.loads(process.wait_for(lambda: process.stdout, "the registry's address")[0])["registry"]

    return start


def _finish(broker):
    broker.close()
    print(broker.stderr)
    assert "panicked at" not in broker.stderr
