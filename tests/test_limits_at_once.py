"""Each listener is driven to its limits in docs/limits.md at once, under a 1 GiB cap, while a bystander is served."""

import itertools
import json
import os
import resource
import select
import socket
import struct
from contextlib import ExitStack, suppress

import pytest

from fidelity.wire import Api, Connection, Partition, array, batch, create_topic, pack, string
from harness import PATIENCE_S, run_lowmark, wait_until
from harness.registry import Registry

MIB = 1 << 20
MEMORY_CAP = 1 << 30
# The default binary is unoptimised. It maps more code, and gives the schema parser twice the stack.
UNOPTIMISED_EXTRA = 128 * MIB if os.environ["LOWMARK_BIN"].endswith("debug/lowmark") else 0
HTTP_CONNECTIONS = 1024
# The bystander needs some of each listener's connections.
SPARE_CONNECTIONS = 24
WIDE_PARTITIONS = 10_000
CALLS_PER_CONNECTION = 1024
DESCRIBE_CONFIGS = 32
INVALID_COMMIT_OFFSET_SIZE, INVALID_REQUEST, POLICY_VIOLATION, GROUP_MAX_SIZE_REACHED = 28, 42, 44, 81
ZEROS = memoryview(bytes(100 * MIB))


@pytest.fixture
def memory_cap():
    return MEMORY_CAP


@pytest.fixture
def broker(start_broker, memory_cap):
    broker = start_broker(topics=["t", "bystander"], settings={"max.connections": 1000})
    resource.prlimit(broker.pid, resource.RLIMIT_AS, (memory_cap, memory_cap))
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


def wait_for_answers(links):
    """Waits until each connection has been answered or closed, in any order. The answers stay unread."""
    poller = select.poll()
    for link in links:
        poller.register(link, select.POLLIN)
    for _ in links:
        ready = poller.poll(PATIENCE_S * 1000)
        assert ready, "no further answer came"
        poller.unregister(ready[0][0])


def ask_at_once(address, path, count, connect):
    """Returns the connections once each has the start of its answer, which it leaves unread."""
    readers = [connect(address) for _ in range(count)]
    for link in readers:
        send(link, http_head("GET", path, 0))
    wait_for_answers(readers)
    return readers


def load_admin(broker, connect):
    fill_topic(broker)
    readers = ask_at_once(broker.admin, "/v1/topics/t/records?decode=false", 12, connect)
    assert b"unread replies on this port" in first_reply(readers, b"HTTP/1.1 503")
    load_http(broker.admin, "/v1/topics", 8 * MIB, connect)


def load_registry(broker, connect):
    load_http(broker.registry, "/subjects/s/versions", 16 * MIB, connect)


class UnfinishedCalls:
    """gRPC calls on one connection, in HTTP/2 frames, whose messages never arrive whole."""

    DATA, HEADERS, RESET, SETTINGS, WINDOW_UPDATE = 0, 1, 3, 4, 8
    # The broker's stream window, and its largest frame.
    WINDOW_BYTES, FRAME_BYTES = 4 * MIB, 64 << 10

    def __init__(self, link):
        self.link, self.frames, self.is_refused = link, link.makefile("rb"), False
        self.stream = -1
        self.credit = {0: 65_535}
        link.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self.write(self.SETTINGS, 0, b"")
        while self.read() != self.SETTINGS:
            pass
        self.write(self.SETTINGS, 0, b"", flags=1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.frames.close()

    def begin(self, size, path="/lowmark.v1.Log/Produce"):
        """Opens a call, and sends the length of its message."""
        self.stream += 2
        self.credit = {0: self.credit[0], self.stream: self.WINDOW_BYTES}
        fields = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "localhost"}
        literals = (bytes([0, len(name), *name.encode(), len(text), *text.encode()]) for name, text in fields.items())
        self.write(self.HEADERS, self.stream, b"".join(literals), flags=4)
        self.send_data(struct.pack(">BI", 0, size))

    def write(self, kind, stream, payload, flags=0):
        self.link.sendall(len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream))
        self.link.sendall(payload)

    def read(self):
        size, kind, _, stream = struct.unpack(">3sBBI", self.frames.read(9))
        payload = self.frames.read(int.from_bytes(size))
        if kind == self.WINDOW_UPDATE and stream in self.credit:
            self.credit[stream] += int.from_bytes(payload)
        self.is_refused |= kind in (self.HEADERS, self.RESET)
        return kind

    def send_data(self, data):
        while data and not self.is_refused:
            size = min(len(data), self.FRAME_BYTES, *self.credit.values())
            if size == 0:
                self.read()
                continue
            self.write(self.DATA, self.stream, data[:size])
            self.credit = {stream: credit - size for stream, credit in self.credit.items()}
            data = data[size:]

    def wait_for_refusal(self):
        while not self.is_refused:
            self.read()


def upload_all_but_a_byte(link, size):
    with UnfinishedCalls(link) as calls:
        calls.begin(size)
        calls.send_data(ZEROS[: size - 1])
        return calls.is_refused


def load_grpc(broker, connect):
    with UnfinishedCalls(connect(broker.rpc)) as calls:
        for _ in range(300):
            calls.begin(4_000_000, "/grpc.health.v1.Health/Check")
        calls.wait_for_refusal()
    refused = [upload_all_but_a_byte(connect(broker.rpc), 32 * MIB) for _ in range(20)]
    assert any(refused)
    # Each upload that was refused has given its memory back, which leaves less than these calls need.
    with UnfinishedCalls(connect(broker.rpc)) as calls:
        for _ in range(CALLS_PER_CONNECTION):
            calls.begin(60_000)
            calls.send_data(ZEROS[:59_999])
        calls.wait_for_refusal()
    for _ in range(HTTP_CONNECTIONS - SPARE_CONNECTIONS - 22):
        upload_all_but_a_byte(connect(broker.rpc), 60_000)


@pytest.mark.parametrize("load", [load_kafka, load_grpc, load_admin, load_registry])
def test_a_bystander_is_served_while_a_listener_is_at_its_limits(broker, connect, load):
    load(broker, connect)
    serve_bystander(broker)


def first_refusal(attempt):
    """Calls `attempt` with 0, 1, 2 and so on, and returns the first error code."""
    return next(filter(None, map(attempt, itertools.count())))


def commit(link, group, topic, partitions, metadata):
    offsets = array(*(pack("iqi", partition, 1, -1) + string(metadata) for partition in range(partitions)))
    head = string(group) + pack("i", -1) + string("") + string(None)
    reply = link.call(Api.OFFSET_COMMIT, 7, head + array(string(topic) + offsets))
    reply.take("i")
    reply.only_partition()
    return reply.take("h")


def fill_coordinators(broker):
    broker.create_topic("committed", 900)
    with Connection(broker.kafka) as link:

        def join(number):
            protocols = array(string("p") + pack("i", MIB) + bytes(MIB))
            body = string(f"joined-{number}") + pack("ii", 1_800_000, 1_800_000) + string("") + string("x") + protocols
            return link.call(Api.JOIN_GROUP, 3, body).take("ih")[1]

        def begin_transactions(number):
            return link.call(Api.INIT_PRODUCER_ID, 1, string(f"{number:030000}") + pack("i", 1000)).take("ih")[1]

        refusal = first_refusal(lambda number: commit(link, f"g{number}", "committed", 900, "m" * 4000))
        assert refusal == INVALID_COMMIT_OFFSET_SIZE
        assert first_refusal(join) == GROUP_MAX_SIZE_REACHED
        assert first_refusal(begin_transactions) == POLICY_VIOLATION


@pytest.mark.thorough
@pytest.mark.parametrize("memory_cap", [MEMORY_CAP + UNOPTIMISED_EXTRA])
def test_a_bystander_is_served_while_the_coordinators_and_the_kafka_listener_are_full(broker, connect):
    fill_coordinators(broker)
    # OffsetFetch 8, for all offsets of 25 groups: 90 MB.
    groups = b"".join(bytes([4]) + f"g{number}".encode() + b"\0\0" for number in range(10, 35))
    readers = [connect(broker.kafka) for _ in range(12)]
    for link in readers:
        send(link, kafka_request(Api.OFFSET_FETCH, 8, bytes([0, 26]) + groups + b"\0\0"))
    wait_for_answers(readers)
    for link in readers:
        link.close()
    load_kafka(broker, connect)
    serve_bystander(broker)


@pytest.mark.thorough
def test_a_bystander_is_served_while_the_registry_and_its_listener_are_full(broker, connect):
    registry = Registry(broker.registry)
    serve_bystander(broker)

    def register(number):
        schema = json.dumps({"type": "enum", "name": f"E{number}", "symbols": ["A"], "doc": "x" * 900_000})
        return registry.send(f"POST /subjects/s{number}/versions", {"schema": schema})[1].get("error_code")

    assert first_refusal(register) == 42205
    readers = ask_at_once(broker.registry, "/schemas?limit=30", 6, connect)
    assert b"unread replies on this port" in first_reply(readers, b"HTTP/1.1 503")
    load_registry(broker, connect)
    serve_bystander(broker)


def test_only_two_long_lists_of_groups_are_sent_at_once(broker, connect):
    with Connection(broker.kafka) as link:
        assert not any(commit(link, f"{number:030000}", "t", 1, "") for number in range(500))
    assert len(broker.get("/v1/groups")) == 500
    readers = ask_at_once(broker.admin, "/v1/groups", 3, connect)
    assert b"page with `after` and `limit`" in first_reply(readers, b"HTTP/1.1 503")
    assert len(broker.get("/v1/groups?limit=5")) == 5


@pytest.mark.thorough
def test_the_configs_of_all_topics_have_a_limit_and_describing_them_is_charged(start_broker):
    broker = start_broker(settings={"queued.max.request.bytes": 4 * MIB})
    padded = "delete" + " " * 32_000
    with Connection(broker.kafka) as link:
        refusal = first_refusal(lambda number: create_topic(link, f"t{number}", cleanup_policy=padded))
        assert refusal == INVALID_REQUEST
        assert create_topic(link, "plain") == 0

        def describe(count):
            resources = (pack("b", 2) + string(f"t{number}") + pack("i", -1) for number in range(count))
            return link.call(DESCRIBE_CONFIGS, 2, array(*resources) + b"\1").getvalue()

        assert b"queued.max.request.bytes" in describe(1000)
        assert b"queued.max.request.bytes" not in describe(10)
