#!/usr/bin/env python3
"""Runs two registries, a follower and the command line against three Apache Kafka brokers.

Every client is under a byte quota, and each broker is restarted in turn while they work. The run fails if a record or a
schema is lost or doubled. It takes a few minutes, and needs scripts/fetch-kafka and `cargo build` (or LOWMARK_BIN).
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from real_kafka import CLUSTER_ID, JAVA, node_configs, reserved_port, wait_until_serving

LOWMARK = os.environ.get("LOWMARK_BIN", str(Path(__file__).resolve().parents[1] / "target/debug/lowmark"))
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))
BROKERS = 3
QUOTA_BYTES_PER_S = 50_000
# Each broker lets a client exceed its quota for ten seconds' worth. The first records are well past that.
FIRST_RECORDS = 3000
PADDING = "x" * 1000
PATIENCE_S = 300


def say(text: str) -> None:
    print(time.strftime("%T"), text, flush=True)


def require(holds: bool, what: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {what}")
    say(f"ok: {what}")


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"FAILED: waited in vain until {what}")
        time.sleep(1)


def call(url: str, body: object = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    with HTTP.open(urllib.request.Request(url, data), timeout=PATIENCE_S) as reply:
        return json.load(reply)


def lowmark(bootstrap: str, *words: str) -> list[Any]:
    command = [LOWMARK, *words, "--bootstrap", bootstrap, "--timeout", "60", "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


class Run:
    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rolling-restart-")))
        self.controller_port, *self.ports = [cleanup.enter_context(reserved_port()) for _ in range(BROKERS + 1)]
        self.bootstrap = ",".join(f"127.0.0.1:{port}" for port in self.ports)
        self.stopping = threading.Event()
        self.brokers: list[subprocess.Popen[bytes]] = []

    def spawn(self, *command: str, **options: Any) -> subprocess.Popen[bytes]:
        process: subprocess.Popen[bytes] = self.cleanup.enter_context(subprocess.Popen(command, **options))
        self.cleanup.callback(process.kill)
        return process

    def serve(self, *words: str) -> Any:
        """Starts a lowmark server, and returns its addresses."""
        process = self.spawn(LOWMARK, *words, "--json", stdout=subprocess.PIPE)
        assert process.stdout
        return json.loads(process.stdout.readline())

    def start_registry(self) -> str:
        return str(self.serve("registry", "--listen", "127.0.0.1:0", "--bootstrap", self.bootstrap)["registry"])

    def start_broker(self, node: int) -> subprocess.Popen[bytes]:
        file = self.folder / f"{node}.properties"
        if not file.exists():
            configs = node_configs(node, self.ports, self.controller_port, self.folder) | {"min.insync.replicas": 2}
            file.write_text("".join(f"{name}={value}\n" for name, value in configs.items()))
            formatting = ["kafka.tools.StorageTool", "format", "--cluster-id", CLUSTER_ID, "--config", str(file)]
            subprocess.run([*JAVA, *formatting], stdout=subprocess.DEVNULL, check=True)
        return self.spawn(*JAVA, "kafka.Kafka", str(file), stdout=subprocess.DEVNULL)

    def start_cluster(self) -> None:
        self.brokers = [self.start_broker(node) for node in range(BROKERS)]
        for process, port in zip(self.brokers, self.ports, strict=True):
            wait_until_serving(process, port)
        quota = f"producer_byte_rate={QUOTA_BYTES_PER_S},consumer_byte_rate={QUOTA_BYTES_PER_S}"
        change = ["--alter", "--add-config", quota, "--entity-type", "clients", "--entity-default"]
        subprocess.run(
            [*JAVA, "org.apache.kafka.tools.ConfigCommand", "--bootstrap-server", self.bootstrap, *change], check=True
        )

    def is_in_sync(self) -> bool:
        topics = [lowmark(self.bootstrap, "topics", "describe", name)[0] for name in ("orders", "_schemas")]
        return all(len(partition["in_sync"]) == BROKERS for topic in topics for partition in topic["partitions"])

    def restart_each_broker(self) -> None:
        for node in reversed(range(BROKERS)):
            say(f"restarting broker {node}")
            self.brokers[node].terminate()
            self.brokers[node].wait()
            self.brokers[node] = self.start_broker(node)
            wait_until_serving(self.brokers[node], self.ports[node])
            wait_until(self.is_in_sync, "every replica is in sync")

    def produce(self) -> int:
        """Feeds one `lowmark produce` until the run stops, and returns how many records it was given."""
        command = [LOWMARK, "produce", "orders", "-K", "=", "--bootstrap", self.bootstrap, "--timeout", "60"]
        producer = self.spawn(*command, stdin=subprocess.PIPE, bufsize=0)
        assert producer.stdin
        count = 0
        while count < FIRST_RECORDS or not self.stopping.wait(0.1):
            producer.stdin.write(f"{count}={PADDING}\n".encode())
            count += 1
        producer.stdin.close()
        require(producer.wait() == 0, "the producer succeeded")
        return count

    def register(self, writer: str, reader: str, subject: str) -> dict[int, str]:
        """Registers new schemas until the run stops, and returns them by id. A failure is retried, as clients do."""
        schemas: dict[int, str] = {}
        while not self.stopping.wait(0.3):
            text = json.dumps({"type": "enum", "name": "E", "doc": f"{subject} {len(schemas)}", "symbols": ["A"]})
            try:
                reply = call(f"{writer}/subjects/{subject}/versions", {"schema": text})
                schemas[reply["id"]] = reply["schema"]
                # A 404 here would be a stale read.
                assert call(f"{reader}/schemas/ids/{reply['id']}")["schema"] == reply["schema"]
            except urllib.error.HTTPError as error:
                if error.code < 500:
                    raise
                say(f"a registry answered {error.read().decode()}")
        return schemas


def check_records(run: Run, count: int, follower: Any, followed: Path) -> None:
    def in_order(records: list[Any]) -> list[Any]:
        return sorted(records, key=lambda record: (record["partition"], record["offset"]))

    wait_until(lambda: followed.read_text().count("\n") >= count, "consume --follow has printed every record")
    records = in_order(lowmark(run.bootstrap, "consume", "orders"))
    require(sorted(int(record["key"]) for record in records) == list(range(count)), f"{count} records, each once")
    keys = [[int(record["key"]) for record in records if record["partition"] == index] for index in range(BROKERS)]
    require(all(of_partition == sorted(of_partition) for of_partition in keys), "each partition is in order")
    printed = in_order([json.loads(line) for line in followed.read_text().splitlines()])
    require(printed == records, "consume --follow printed each once")
    wait_until(lambda: len(lowmark(follower["kafka"], "consume", "orders")) >= count, "the follower has caught up")
    require(in_order(lowmark(follower["kafka"], "consume", "orders")) == records, "the follower's copy is the same")


def check_schemas(run: Run, acknowledged: list[dict[int, str]], registries: list[str]) -> None:
    expected = sorted(item for schemas in acknowledged for item in schemas.items())
    require(len(dict(expected)) == len(expected), f"{len(expected)} schemas, each with an id of its own")
    served = [call(f"{url}/schemas") for url in [*registries, run.start_registry()]]
    call(f"{registries[0]}/admin/checkpoint", {})
    served.append(call(f"{run.start_registry()}/schemas"))
    for entries in served:
        require(sorted((entry["id"], entry["schema"]) for entry in entries) == expected, "a registry serves each once")


def main() -> None:
    with ExitStack() as cleanup:
        run = Run(cleanup)
        run.start_cluster()
        lowmark(run.bootstrap, "topics", "create", "orders", "-p", str(BROKERS), "-r", str(BROKERS))
        one, two = run.start_registry(), run.start_registry()
        call(f"{one}/subjects")
        follower = run.serve("serve", "--free-ports", "--follow", run.bootstrap, "--topic", "orders")
        followed = run.folder / "followed.jsonl"
        consume = [LOWMARK, "consume", "orders", "--follow", "--json", "--bootstrap", run.bootstrap, "--timeout", "60"]
        run.spawn(*consume, stdout=cleanup.enter_context(followed.open("w")))
        with ThreadPoolExecutor() as pool:
            produced = pool.submit(run.produce)
            registered = [pool.submit(run.register, one, two, "one"), pool.submit(run.register, two, one, "two")]
            try:
                wait_until(lambda: followed.stat().st_size > 0, "the first records have arrived")
                run.restart_each_broker()
            finally:
                run.stopping.set()
        check_records(run, produced.result(), follower, followed)
        check_schemas(run, [schemas.result() for schemas in registered], [one, two])


if __name__ == "__main__":
    main()
