"""Hostile input under a 1 GiB memory cap: each gets a quick refusal, and other clients carry on."""

import json
import resource
import socket
import ssl
import struct
import urllib.error
import urllib.request
import zlib
from contextlib import ExitStack, suppress

import pytest
from confluent_kafka import KafkaError, KafkaException
from kafka.record.util import calc_crc32c

from fidelity.wire import varint
from harness import PATIENCE_S, kafka, wait_until, wire

MEMORY_CAP = 1 << 30
PRODUCE, FETCH, METADATA = 0, 1, 3
MESSAGE_TOO_LARGE = 10


@pytest.fixture
def capped(start_broker):
    """Starts a broker that may map 1 GiB at most, and checks afterwards that it still serves."""
    started = []

    def start(**settings):
        started.append(start_broker(topics=["t", "bystander"], settings=settings))
        resource.prlimit(started[0].pid, resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
        return started[0]

    yield start
    carries_on(started[0])


def carries_on(broker):
    (offset,) = kafka.produce(broker, "bystander", [b"x" * 500_000])
    assert [len(message) for message in kafka.read_to_end(broker, "bystander", offset=offset)] == [500_000]


def connect(broker):
    host, port = broker.kafka.split(":")
    return socket.create_connection((host, int(port)), PATIENCE_S)


def request(api, version, body):
    return struct.pack(">ihhih", len(body) + 10, api, version, 1, -1) + body


def fetch_request(partitions, copies=1, wait_ms=0):
    wanted = b"".join(struct.pack(">iqi", partition, 0, 1 << 30) for partition in partitions) * copies
    head = struct.pack(">iiiibih", -1, wait_ms, 1, 1 << 30, 0, 1, 1) + b"t"
    return request(FETCH, 4, head + struct.pack(">i", len(partitions) * copies) + wanted)


def is_closed(link):
    with suppress(ConnectionError):
        return link.recv(1) == b""
    return True


def assert_refused(broker, data, cause):
    with connect(broker) as link:
        with suppress(ConnectionError):
            link.sendall(data)
        assert is_closed(link)
    wait_until(lambda: cause in broker.stderr, lambda: f"{cause!r} in the log:\n{broker.stderr}")


def test_a_huge_frame_is_refused_on_its_size_alone(capped):
    assert_refused(capped(), struct.pack(">i", 2**31 - 1), "socket.request.max.bytes")


def test_large_frames_that_never_finish_cannot_take_all_memory(capped):
    broker = capped()
    almost_whole = struct.pack(">i", 100 << 20) + bytes(99 << 20)
    with ExitStack() as links:
        for _ in range(15):
            with suppress(ConnectionError):
                links.enter_context(connect(broker)).sendall(almost_whole)
        wait_until(lambda: "queued.max.request.bytes" in broker.stderr, "a refusal")
        carries_on(broker)


def test_a_huge_array_is_refused_whether_claimed_or_real(capped):
    broker = capped()
    assert_refused(broker, request(METADATA, 1, struct.pack(">i", 2**31 - 1)), "2147483647")
    empty_names = 40_000_000
    assert_refused(broker, request(METADATA, 1, struct.pack(">i", empty_names) + bytes(2 * empty_names)), "40000000")


def gzip_bomb(records, value_bytes):
    """A sound batch whose values are zeros."""
    compressor, body, zeros = zlib.compressobj(wbits=31), b"", bytes(value_bytes)
    for index in range(records):
        head = b"\0\0" + varint(index) + b"\1" + varint(value_bytes)
        body += b"".join(map(compressor.compress, [varint(len(head) + value_bytes + 1), head, zeros, b"\0"]))
    checked = struct.pack(">hiqqqhii", 1, records - 1, 0, 0, -1, -1, -1, records) + body + compressor.flush()
    return struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, calc_crc32c(checked)) + checked


@pytest.mark.parametrize(("records", "value_bytes"), [(1, 200 << 20), (200, 1 << 20)])
def test_a_compression_bomb_is_refused(capped, records, value_bytes):
    broker = capped()
    data = [("t", [(0, gzip_bomb(records, value_bytes))])]
    reply = wire.call(broker.kafka, "Produce", 9, acks=-1, timeout_ms=1000, topic_data=data)
    (answer,) = reply["responses"][0]["partition_responses"]
    assert (answer["error_code"], "decompresses" in answer["error_message"]) == (MESSAGE_TOO_LARGE, True)


@pytest.mark.parametrize(
    ("kind", "opening", "middle", "closing"),
    [
        ("AVRO", '{"type":"array","items":', '"int"', "}"),
        ("JSON", '{"items":', "{}", "}"),
        ("PROTOBUF", "message M {", "", "}"),
    ],
)
def test_a_deeply_nested_schema_is_refused(capped, kind, opening, middle, closing):
    body = json.dumps({"schemaType": kind, "schema": opening * 50_000 + middle + closing * 50_000}).encode()
    call = urllib.request.Request(
        f"{capped().registry}/subjects/s/versions", body, {"Content-Type": "application/json"}
    )
    with pytest.raises(urllib.error.HTTPError) as refusal:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(call, timeout=PATIENCE_S)
    answer = json.load(refusal.value)
    assert (answer["error_code"], "limit" in answer["message"]) == (42201, True)


def test_a_huge_partition_count_is_refused(capped):
    with pytest.raises(KafkaException, match=r"max\.partitions") as refusal:
        kafka.create_topic(capped(), "wide", 99_999)
    assert refusal.value.args[0].code() == KafkaError.POLICY_VIOLATION


def test_clients_that_never_read_hold_little(capped):
    broker = capped()
    kafka.produce(broker, "t", [bytes(900_000)] * 40)
    with ExitStack() as links:
        for _ in range(60):
            links.enter_context(connect(broker)).sendall(fetch_request([0]) * 100)
        carries_on(broker)


def test_a_fetch_that_repeats_a_partition_is_not_left_waiting(capped):
    with connect(capped()) as link:
        link.sendall(fetch_request([0], copies=1000, wait_ms=2**31 - 1))
        assert link.recv(4)


def test_connections_past_the_limit_are_refused_until_one_closes(capped):
    broker = capped(**{"max.connections": 20})
    with ExitStack() as links:
        served = [links.enter_context(connect(broker)) for _ in range(20)]
        assert_refused(broker, b"", "max.connections")
        served[0].sendall(fetch_request([0]))
        assert served[0].recv(4)


def test_connections_past_the_file_limit_are_refused_and_leave_files_for_the_log(start_broker):
    broker = start_broker(topics=["t", "bystander"], file_limit=256)
    with ExitStack() as links:
        first = links.enter_context(connect(broker))
        flood = [links.enter_context(connect(broker)) for _ in range(300)]
        assert is_closed(flood[-1])
        assert broker.post("/v1/topics/t/partitions/0/append", {"count": 1})
        first.sendall(fetch_request([0]))
        assert first.recv(4)
    wait_until(lambda: "ulimit" in broker.stderr, "the cause")
    carries_on(broker)


def test_http_and_tls_on_the_kafka_port_are_named_in_the_log(capped):
    broker = capped()
    assert_refused(broker, b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", "spoke HTTP")
    with connect(broker) as link, pytest.raises(OSError, match=r"EOF|reset"):
        ssl.create_default_context().wrap_socket(link, server_hostname="localhost")
    wait_until(lambda: "TLS handshake" in broker.stderr, "the cause")
