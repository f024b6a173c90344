"""Each listener is driven to its limits in docs/limits.md at once, under a 1 GiB cap, while a bystander is served."""

import json
import resource
import select
import socket
import struct
from contextlib import ExitStack, suppress

import pytest

from fidelity.wire import Api, Connection, Partition, array, batch, pack, string
from harness import PATIENCE_S, run_lowmark, wait_until

MIB = 1 << 20
MEMORY_CAP = 1 << 30
HTTP_CONNECTIONS = 1024
# The bystander needs some of each listener's connections.
SPARE_CONNECTIONS = 24
WIDE_PARTITIONS = 10_000
ZEROS = memoryview(bytes(100 * MIB))


@pytest.fixture
def broker(start_broker):
    broker = start_broker(topics=["t", "bystander"], settings={"max.connections": 1000})
    resource.prlimit(broker.pid, resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    yield broker
    serve_bystander(broker)


@pytest.fixture
def connect():
    """Opens connections that stay open to the end of the test."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8192)), hard))
    with ExitStack() as links:

        def open_one(address):
            host, port = address.rpartition("//")[2].split(":")
            return links.enter_context(socket.create_connection((host, int(port)), PATIENCE_S))

        yield open_one


def serve_bystander(broker):
    with Connection(broker.kafka) as link:
        log = Partition(link, "bystander")
        offset = log.produce(batch(values=[bytes(10_000)]))["base"]
        assert log.fetch(offset)["batches"] == [f"{offset}-{offset}"]
    assert broker.append("bystander", 0, ["over HTTP"])
    # The registry reaches its log over gRPC, so this crosses both listeners.
    with socket.create_connection(("127.0.0.1", int(broker.registry.rpartition(":")[2])), PATIENCE_S) as link:
        body = json.dumps({"schema": '"int"'}).encode()
        link.sendall(http_head("POST", "/subjects/bystander/versions", len(body)) + body)
        assert link.recv(12) == b"HTTP/1.1 200"
    run_lowmark("health", "--admin", broker.admin)


def send(link, *parts):
    """The broker may hang up on what passes a limit."""
    with suppress(ConnectionError):
        for part in parts:
            link.sendall(part)


def kafka_request(api, version, body):
    return pack("ihhih", len(body) + 10, api, version, 1, -1) + body


def fetch_request(topic, partitions, wait_ms):
    wanted = array(*(pack("iqi", partition, 0, 1 << 30) for partition in range(partitions)))
    return kafka_request(Api.FETCH, 4, pack("iiiib", -1, wait_ms, 1, 1 << 30, 0) + array(string(topic) + wanted))


def fill_topic(broker):
    large = batch(values=[b"x" * 100_000])
    with Connection(broker.kafka) as link:
        for _ in range(100):
            Partition(link, "t").produce(large)


def load_kafka(broker, connect):
    broker.create_topic("wide", WIDE_PARTITIONS)
    fill_topic(broker)
    for _ in range(60):
        send(connect(broker.kafka), fetch_request("t", 1, 0) * 100)
    parked = fetch_request("wide", WIDE_PARTITIONS, 2**31 - 1)
    for _ in range(20):
        send(connect(broker.kafka), parked)
    for _ in range(6):
        send(connect(broker.kafka), pack("i", 100 * MIB), ZEROS[: 99 * MIB])
    wait_until(lambda: "queued.max.request.bytes" in broker.stderr, "a refusal")
    for _ in range(800):
        send(connect(broker.kafka), pack("i", MIB), ZEROS[:10_000])


def http_head(method, path, length):
    return f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


def load_http(address, path, body_bytes, connect):
    uploads = [connect(address) for _ in range(60)]
    for link in uploads:
        send(link, http_head("POST", path, body_bytes), ZEROS[: body_bytes - 1])
    for _ in range(HTTP_CONNECTIONS - SPARE_CONNECTIONS - 100):
        send(connect(address), http_head("POST", path, 1 << 16), ZEROS[: (1 << 16) - 1])
    assert b"request bodies on this port" in first_reply(uploads, b"HTTP/1.1 503")


def first_reply(links, status):
    """Waits for one of the connections to be answered with this status, and returns the start of the answer."""
    poller, by_number = select.poll(), {link.fileno(): link for link in links}
    for number in by_number:
        poller.register(number, select.POLLIN)

    def find():
        answers = (by_number[number].recv(4096, socket.MSG_PEEK) for number, _ in poller.poll(0))
        return next((answer for answer in answers if answer.startswith(status)), None)

    return wait_until(find, f"a reply of {status}")


def load_admin(broker, connect):
    fill_topic(broker)
    readers = [connect(broker.admin) for _ in range(12)]
    for link in readers:
        send(link, http_head("GET", "/v1/topics/t/records?decode=false", 0))
        link.recv(1, socket.MSG_PEEK)
    assert b"unread replies on this port" in first_reply(readers, b"HTTP/1.1 503")
    load_http(broker.admin, "/v1/topics", 8 * MIB, connect)


def load_registry(broker, connect):
    load_http(broker.registry, "/subjects/s/versions", 16 * MIB, connect)


class UnfinishedCall:
    """A gRPC call, in HTTP/2 frames, whose one message never arrives whole."""

    DATA, HEADERS, RESET, SETTINGS, WINDOW_UPDATE = 0, 1, 3, 4, 8
    # The broker's stream window, and its largest frame.
    WINDOW_BYTES, FRAME_BYTES = 4 * MIB, MIB

    def __init__(self, link):
        self.link, self.frames, self.is_refused = link, link.makefile("rb"), False
        self.credit = {0: 65_535, 1: self.WINDOW_BYTES}
        link.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self.write(self.SETTINGS, 0, b"")
        while self.read() != self.SETTINGS:
            pass
        self.write(self.SETTINGS, 0, b"", flags=1)
        fields = {":method": "POST", ":scheme": "http", ":path": "/lowmark.v1.Log/Produce", ":authority": "localhost"}
        literals = (bytes([0, len(name), *name.encode(), len(text), *text.encode()]) for name, text in fields.items())
        self.write(self.HEADERS, 1, b"".join(literals), flags=4)

    def write(self, kind, stream, payload, flags=0):
        self.link.sendall(len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream))
        self.link.sendall(payload)

    def read(self):
        size, kind, _, stream = struct.unpack(">3sBBI", self.frames.read(9))
        payload = self.frames.read(int.from_bytes(size))
        if kind == self.WINDOW_UPDATE:
            self.credit[stream] += int.from_bytes(payload)
        self.is_refused |= kind in (self.HEADERS, self.RESET)
        return kind

    def send_data(self, data):
        while data and not self.is_refused:
            size = min(len(data), self.FRAME_BYTES, *self.credit.values())
            if size == 0:
                self.read()
                continue
            self.write(self.DATA, 1, data[:size])
            self.credit = {stream: credit - size for stream, credit in self.credit.items()}
            data = data[size:]

    def upload_all_but_a_byte(self, size):
        with self.frames:
            self.send_data(struct.pack(">BI", 0, size))
            self.send_data(ZEROS[: size - 1])
        return self.is_refused


def load_grpc(broker, connect):
    refused = [UnfinishedCall(connect(broker.rpc)).upload_all_but_a_byte(32 * MIB) for _ in range(20)]
    assert any(refused)
    for _ in range(HTTP_CONNECTIONS - SPARE_CONNECTIONS - 20):
        UnfinishedCall(connect(broker.rpc)).upload_all_but_a_byte(60_000)


@pytest.mark.parametrize("load", [load_kafka, load_grpc, load_admin, load_registry])
def test_a_bystander_is_served_while_a_listener_is_at_its_limits(broker, connect, load):
    load(broker, connect)
    serve_bystander(broker)
