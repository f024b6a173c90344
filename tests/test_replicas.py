"""Replicas as Kafka has them: who is in sync, who may lead, and what `min.insync.replicas` holds back."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from confluent_kafka.admin import AdminClient

from fidelity.wire import Api, Connection, Partition, batch, create_topic, pack
from harness import PATIENCE_S, AdminError, wait_until
from harness.kafka import produce, read_to_end
from harness.wire import call

NOT_ENOUGH_REPLICAS, OFFSET_NOT_AVAILABLE, REQUEST_TIMED_OUT = 19, 78, 7
INVALID_REPLICA_ASSIGNMENT, UNKNOWN_TOPIC_OR_PARTITION = 39, 3
LATEST, EARLIEST = -1, -2


def log_on(broker, node, topic="t"):
    return Partition(Connection(broker.kafka.split(",")[node]), topic)


def partitions(broker, topic="t"):
    admin = AdminClient({"bootstrap.servers": broker.kafka})
    return list(admin.list_topics(topic, PATIENCE_S).topics[topic].partitions.values())


@pytest.fixture
def pair(start_broker):
    """Two brokers, both of which a write must reach. Broker 0 leads."""
    return start_broker("--brokers", 2, topics=["t:1"], settings={"min.insync.replicas": 2})


def test_too_few_replicas_hold_the_watermark(pair):
    log = log_on(pair, 0)
    pair.stop_broker(1)
    assert log.produce(batch(), acks=-1) == {"error": NOT_ENOUGH_REPLICAS}
    assert log.produce(batch(), acks=1)["base"] == 0
    assert log.fetch(0)["batches"] == []
    pair.start_broker(1)
    assert log.fetch(0)["batches"] == ["0-0"]


def test_a_waiting_write_is_not_acknowledged_by_too_few_replicas(pair):
    log = log_on(pair, 0)
    pair.hold_watermark("t", 0)
    waiting = log.send_produce(batch())
    wait_until(lambda: pair.partition("t")["end_offset"] == 1, "the write")
    pair.stop_broker(1)
    pair.hold_watermark("t", 0, False)
    assert log.produced(waiting) == {"error": REQUEST_TIMED_OUT}


def leave_only_a_stale_replica(broker):
    """Broker 1 has the first record, and not the second."""
    log = log_on(broker, 0)
    log.produce(batch())
    broker.stop_broker(1)
    log.produce(batch(), acks=1)
    broker.stop_broker(0)
    broker.start_broker(1)


def test_a_stale_replica_does_not_lead(start_broker):
    broker = start_broker("--brokers", 2, topics=["t:1"])
    leave_only_a_stale_replica(broker)
    assert broker.partition("t")["leader"] is None
    with pytest.raises(AdminError, match="unclean"):
        broker.move_leader("t", 0, 1)
    broker.start_broker(0)
    assert log_on(broker, 0).fetch(0)["batches"] == ["0-0", "1-1"]


@pytest.mark.parametrize(
    "flags",
    [["--set", "unclean.leader.election.enable=true"], ["--kafka-version", "4.4", "--set", "min.insync.replicas=2"]],
    ids=["unclean election", "eligible leader replica"],
)
def test_a_stale_replica_that_leads_loses_what_it_missed(start_broker, flags):
    broker = start_broker("--brokers", 2, *flags, topics=["t:1"])
    leave_only_a_stale_replica(broker)
    broker.start_broker(0)
    assert log_on(broker, 1).fetch(0)["batches"] == ["0-0"]


def test_new_partitions_avoid_a_stopped_broker(start_broker):
    broker = start_broker("--brokers", 3)
    broker.stop_broker(1)
    link = Connection(broker.kafka.split(",")[0])
    assert create_topic(link, "one", partitions=4, replicas=1) == 0
    assert [partition.replicas for partition in partitions(broker, "one")] == [[0], [2], [0], [2]]
    assert create_topic(link, "all", partitions=2, replicas=3) == 0
    assert [(one.replicas, one.isrs) for one in partitions(broker, "all")] == [([0, 2, 1], [0, 2]), ([2, 0, 1], [2, 0])]


def test_a_new_leader_reports_no_end_until_its_watermark_catches_up(pair):
    pair.hold_watermark("t", 0)
    log_on(pair, 0).produce(batch(), acks=1)
    pair.move_leader("t", 0, 1)
    log = log_on(pair, 1)
    assert log.list_offset(LATEST)["error"] == OFFSET_NOT_AVAILABLE
    assert log.list_offset(EARLIEST)["offset"] == 0
    pair.hold_watermark("t", 0, False)
    assert log.list_offset(LATEST)["offset"] == 1


def test_a_backlog_meets_fetch_min_bytes(start_broker):
    log = log_on(start_broker(topics=["t:1"]), 0)
    for _ in range(3):
        log.produce(batch(values=[bytes(600)]))
    # A fetch that waited for its minimum would outlast the connection's patience.
    assert log.fetch(0, min_bytes=1000, max_bytes=1000, wait_ms=10 * PATIENCE_S * 1000)["batches"] == ["0-0"]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_a_topic_stores_batches_in_its_own_codec(start_broker, codec):
    broker = start_broker("--kafka-version", "4.4")
    broker.create_topic("packed", configs={"compression.type": codec})
    broker.create_topic("plain", configs={"compression.type": "uncompressed"})
    value = bytes(50_000)
    produce(broker, "packed", [value])
    produce(broker, "plain", [value], config={"compression.type": codec})
    assert (
        broker.partition("packed")["size_bytes"]
        < len(value) / 10
        < len(value)
        < broker.partition("plain")["size_bytes"]
    )
    assert [message.value() for topic in ("packed", "plain") for message in read_to_end(broker, topic)] == [value] * 2


def test_the_cleaner_rests_at_kafkas_pace(start_broker):
    broker = start_broker("--pace", "kafka", settings={"log.cleaner.backoff.ms": 3_600_000})
    broker.create_topic("t", configs={"cleanup.policy": "compact", "segment.ms": 1000})
    produce(broker, "t", [b"old", b"new"], key=b"k")
    broker.advance_clock(60_000)
    produce(broker, "t", [b"rolls the segment"], key=b"other")
    broker.advance_clock(60_000)
    assert read_to_end(broker, "t")[0].value() == b"old"
    broker.advance_clock(3_600_000)
    assert read_to_end(broker, "t")[0].value() == b"new"


def test_an_unclean_election_can_be_asked_for(start_broker):
    broker = start_broker("--brokers", 2, topics=["t:1"])
    leave_only_a_stale_replica(broker)
    call(broker.kafka.split(",")[1], "ElectLeaders", 2, election_type=1, topic_partitions=[("t", [0])])
    assert log_on(broker, 1).fetch(0)["batches"] == ["0-0"]


def test_a_reassignment_moves_the_leader_and_is_kept(start_broker):
    broker = start_broker("--brokers", 3, durable=True, topics=["t:1"])
    produce(broker, "t", [b"kept"])

    def reassign(replicas):
        reply = call(broker.kafka.split(",")[0], "AlterPartitionReassignments", 0, topics=[("t", [(0, replicas)])])
        return reply["responses"][0]["partitions"][0]["error_code"]

    assert [reassign([2, 7]), reassign([2, 1])] == [INVALID_REPLICA_ASSIGNMENT, 0]
    assert [(one.leader, one.replicas, one.isrs) for one in partitions(broker)] == [(2, [2, 1], [2, 1])]
    broker.kill()
    broker = start_broker("--brokers", 3, data_dir=broker.data_dir)
    assert partitions(broker)[0].replicas == [2, 1]
    assert [message.value() for message in read_to_end(broker, "t")] == [b"kept"]


def test_a_consumer_reads_from_the_replica_in_its_rack(start_broker):
    selector = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
    settings = {"broker.rack": "a,b,c", "replica.selector.class": selector}
    broker = start_broker("--brokers", 3, topics=["t:1"], settings=settings)
    produce(broker, "t", [b"near"])
    assert [message.value() for message in read_to_end(broker, "t", config={"client.rack": "c"})] == [b"near"]
    served = [entry for entry in broker.requests(api="Fetch") if entry.get("next_offset") == 1]
    assert {entry["broker"] for entry in served} == {2}


def test_a_topic_that_is_being_created_is_unknown_at_kafkas_pace(start_broker):
    broker = start_broker("--pace", "kafka")
    replies = [call(broker.kafka, "Metadata", 9, topics=["new"]) for _ in range(2)]
    assert [reply["topics"][0]["error_code"] for reply in replies] == [UNKNOWN_TOPIC_OR_PARTITION, 0]


def test_the_only_broker_never_answers_that_there_is_none(start_broker):
    broker = start_broker(topics=["t:200"])
    is_over = threading.Event()

    def count_brokers():
        counts = set()
        while not is_over.is_set():
            with suppress(OSError), Connection(broker.kafka) as link:
                while not is_over.is_set():
                    counts.add(link.call(Api.METADATA, 1, pack("i", 0)).take("i"))
        return counts

    with ThreadPoolExecutor() as pool:
        watchers = [pool.submit(count_brokers) for _ in range(4)]
        try:
            for _ in range(30):
                broker.post("/v1/brokers/0/stop", {})
                broker.post("/v1/brokers/0/start", {})
                assert len(call(broker.kafka, "Metadata", 1, topics=[])["brokers"]) == 1
        finally:
            is_over.set()
    assert set().union(*(watcher.result() for watcher in watchers)) == {1}
