"""Clients on both sides of a port mapping, which a forwarder on loopback stands in for."""

import json
import re
import shlex
import socket
import socketserver
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest
from confluent_kafka.admin import AdminClient

from harness import PATIENCE_S, REPOSITORY, kafka


class Forward(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.target) as inner:
            threading.Thread(target=self.copy, args=(inner, self.request), daemon=True).start()
            self.copy(self.request, inner)

    def copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                self.server.carried += data
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


@pytest.fixture
def mapping():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward) as server:
        server.daemon_threads, server.carried = True, bytearray()
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def ready_line(broker):
    return broker.addresses


def advertised(address):
    brokers = AdminClient({"bootstrap.servers": address}).list_topics(timeout=PATIENCE_S).brokers
    return [f"{broker.host}:{broker.port}" for _, broker in sorted(brokers.items())]


def host_and_port(address):
    host, _, port = address.rpartition(":")
    return host, int(port)


def test_each_side_of_a_mapping_is_sent_to_its_own_address(start_broker, mapping):
    outside = SimpleNamespace(kafka=f"127.0.0.1:{mapping.server_address[1]}")
    inside = start_broker("--listener", f"127.0.0.1:0={outside.kafka}", topics=["t"])
    mapping.target = host_and_port(ready_line(inside)["listeners"][0][0])
    assert advertised(outside.kafka) == [outside.kafka]
    assert advertised(inside.kafka) == [inside.kafka]

    kafka.produce(outside, "t", [b"from the host"])
    kafka.produce(inside, "t", [b"from a container"])
    assert len(kafka.read_to_end(inside, "t")) == 2
    assert b"from the host" in mapping.carried
    assert b"from a container" not in mapping.carried

    assert [message.value() for message in kafka.read_to_end(outside, "t")] == [b"from the host", b"from a container"]
    kafka.commit(outside, "a-group-on-the-host", "t", 2)
    assert mapping.carried.count(b"a-group-on-the-host") >= 2, "the commit must follow the lookup through the mapping"


def test_every_broker_has_each_listener_and_stops_them_all(start_broker):
    broker = start_broker("--brokers", 2, "--listener", "127.0.0.1:0=localhost", "--listener", "127.0.0.1:0=127.0.0.1")
    named, numbered = ready_line(broker)["listeners"]
    assert advertised(named[1]) == [address.replace("127.0.0.1", "localhost") for address in named]
    assert advertised(numbered[0]) == numbered

    broker.post("/v1/brokers/1/stop")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(host_and_port(numbered[1]))
    broker.post("/v1/brokers/1/start")
    assert advertised(numbered[1]) == numbered


def test_the_image_starts_with_flags_that_exist(start_broker):
    """Runs the Dockerfile's entry point, moved to free loopback ports."""
    dockerfile = (REPOSITORY / "Dockerfile").read_text().replace("\\\n", "")
    program, command, *flags = json.loads(re.search(r"^ENTRYPOINT (.*)", dockerfile, re.MULTILINE)[1])
    assert (program, command) == ("lowmark", "serve")
    broker = start_broker(*shlex.split(re.sub(r"0\.0\.0\.0:\d+", "127.0.0.1:0", shlex.join(flags))))
    assert advertised(broker.kafka) == [broker.kafka]
    assert len(ready_line(broker)["listeners"]) == 1
