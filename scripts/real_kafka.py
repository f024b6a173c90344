#!/usr/bin/env python3
"""Runs Apache Kafka, from the jars of scripts/fetch-kafka, on free loopback ports and in a temporary folder.

With a command, it runs that with KAFKA_BOOTSTRAP_SERVERS set and exits with its status. Without one, it prints the
brokers' addresses and runs until it is interrupted. Broker ids count from 0.
"""

import argparse
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

LIBS = Path(__file__).resolve().parents[1] / "target/kafka/libs"
JAVA = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{LIBS}/*"]
CLUSTER_ID = "bG93bWFyay1yZWFsLWthZg"
START_TIMEOUT_S = 180

Configs = Mapping[str, object]


@contextmanager
def reserved_port() -> Iterator[int]:
    """Kafka can bind this port, and no other program is given it while Kafka starts."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def node_configs(node: int, ports: list[int], controller_port: int, folder: Path) -> dict[str, object]:
    """Node 0 is also the only controller, so any other node can be stopped."""
    controller = f",CONTROLLER://127.0.0.1:{controller_port}" if node == 0 else ""
    return {
        "node.id": node,
        "process.roles": "broker,controller" if node == 0 else "broker",
        "listeners": f"PLAINTEXT://127.0.0.1:{ports[node]}{controller}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"0@127.0.0.1:{controller_port}",
        "log.dirs": folder / f"data-{node}",
        "log.cleaner.dedupe.buffer.size": 8 << 20,
        "offsets.topic.replication.factor": len(ports),
        "share.coordinator.state.topic.min.isr": 1,
        "share.coordinator.state.topic.replication.factor": len(ports),
        "transaction.state.log.min.isr": 1,
        "transaction.state.log.replication.factor": len(ports),
    }


def wait_until_serving(process: subprocess.Popen[bytes], port: int) -> None:
    """Kafka binds its port early, and answers only once it has joined the cluster."""
    api_versions = bytes.fromhex("0000000a 0012 0000 00000001 ffff")
    deadline = time.monotonic() + START_TIMEOUT_S
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1) as connection:
            connection.sendall(api_versions)
            if connection.recv(1):
                return
        time.sleep(0.1)
    raise RuntimeError(f"Kafka did not start on port {port}; its exit status is {process.poll()}")


@contextmanager
def real_kafka(brokers: int = 1, configs: Configs | None = None) -> Iterator[str]:
    """Yields the bootstrap servers of a new cluster. `configs` go to every node."""
    if not LIBS.is_dir():
        raise RuntimeError(f"{LIBS} does not exist: run scripts/fetch-kafka")
    with ExitStack() as cleanup:
        controller_port, *ports = [cleanup.enter_context(reserved_port()) for _ in range(brokers + 1)]
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="real-kafka-")))
        processes = []
        for node in range(brokers):
            file = folder / f"{node}.properties"
            merged = {**node_configs(node, ports, controller_port, folder), **(configs or {})}
            file.write_text("".join(f"{name}={value}\n" for name, value in merged.items()))
            formatting = ["kafka.tools.StorageTool", "format", "--cluster-id", CLUSTER_ID, "--config", str(file)]
            subprocess.run([*JAVA, *formatting], stdout=sys.stderr, check=True)
            process = cleanup.enter_context(subprocess.Popen([*JAVA, "kafka.Kafka", file], stdout=sys.stderr))
            cleanup.callback(process.kill)
            processes.append(process)
        for process, port in zip(processes, ports, strict=True):
            wait_until_serving(process, port)
        yield ",".join(f"127.0.0.1:{port}" for port in ports)


def config(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brokers", type=int, choices=(1, 2, 3), default=1)
    parser.add_argument("--set", type=config, action="append", default=[], metavar="KEY=VALUE", help="a broker config")
    parser.add_argument("command", nargs="*", help="a command and its arguments, after --")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), real_kafka(arguments.brokers, dict(arguments.set)) as servers:
        if arguments.command:
            return subprocess.call(arguments.command, env=os.environ | {"KAFKA_BOOTSTRAP_SERVERS": servers})
        print(servers, flush=True)
        signal.pause()
    return 130


if __name__ == "__main__":
    sys.exit(main())
