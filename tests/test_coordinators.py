"""The group and transaction coordinators: the lab's verbs, routing by key, Kafka's pace, limits and damage."""

import os
import struct
from contextlib import ExitStack

import pytest
from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from fidelity.wire import Connection, Partition, TransactionalProducer
from harness import PATIENCE_S, AdminError, kafka, wait_until, wire
from harness.java import run_java

LOAD_IN_PROGRESS, NOT_AVAILABLE, NOT_COORDINATOR, COMMIT_TOO_LARGE, CONCURRENT_TRANSACTIONS = 14, 15, 16, 28, 51
# Sessions are long, so that only the lab ends one.
SESSION_MS = 600_000
SETTINGS = {
    "group.consumer.heartbeat.interval.ms": 50,
    "group.consumer.session.timeout.ms": SESSION_MS,
    "group.share.session.timeout.ms": SESSION_MS,
}
CLASSIC = {"heartbeat.interval.ms": 50, "session.timeout.ms": SESSION_MS, "max.poll.interval.ms": SESSION_MS}


def commit(address, group, offset=1, partition=0):
    topics = [("t", [(partition, offset, -1, "")])]
    reply = wire.call(address, "OffsetCommit", 2, group_id=group, member_id="", topics=topics)
    return reply["topics"][0]["partitions"][0]["error_code"]


def fetch(address, group):
    reply = wire.call(address, "OffsetFetch", 1, group_id=group, topics=[("t", [0])])
    partition = reply["topics"][0]["partitions"][0]
    return partition["error_code"], partition["committed_offset"]


def coordinator(address, key):
    return wire.call(address, "FindCoordinator", 1, key=key, key_type=0)["node_id"]


def init_producer(address, name, producer=(-1, -1)):
    fields = {"transaction_timeout_ms": 60_000, "producer_id": producer[0], "producer_epoch": producer[1]}
    reply = wire.call(address, "InitProducerId", 4, transactional_id=name, **fields)
    return reply["error_code"], reply["producer_epoch"]


def open_transaction(broker, timeout_ms=60_000):
    producer = TransactionalProducer(Partition(Connection(broker.kafka), "t"), "x", timeout_ms)
    assert producer.write(1)["error"] == 0
    return producer


def test_the_java_clients_get_transactions_v2_and_share_groups(start_broker):
    broker = start_broker("--kafka-version", "4.4", "--brokers", 3, settings=SETTINGS)
    assert run_java("coordinators", broker.kafka, broker.admin).count("passed ") == 8


@pytest.mark.parametrize(
    "protocol",
    [CLASSIC, CLASSIC | {"group.instance.id": "{}"}, {"group.protocol": "consumer"}],
    ids=["classic", "static", "kip-848"],
)
def test_an_eviction_removes_that_member_alone(start_broker, protocol):
    broker = start_broker(topics=["t:2"], settings=SETTINGS)
    with ExitStack() as stack:
        consumers = []
        for name in ["victim", "bystander"]:
            config = {key: str(value).format(name) for key, value in protocol.items()}
            config |= {"client.id": name, "auto.offset.reset": "earliest"}
            consumers.append(stack.enter_context(kafka.consumer(broker, "g", config)))
            consumers[-1].subscribe(["t"])

        def members():
            for consumer in consumers:
                consumer.poll(0.01)
            group = next(iter(broker.get("/v1/groups")), {"state": None})
            have_polled_assignments = all(len(consumer.assignment()) == 1 for consumer in consumers)
            if group["state"] == "Stable" and len(group["members"]) == 2 and have_polled_assignments:
                return {member["client_id"]: member["id"] for member in group["members"]}, group["generation"]
            return None

        before, generation = wait_until(members, "both members")
        assert broker.post("/v1/groups/g/evict", {"client_id": "victim"})["member_id"] == before["victim"]
        after, later = wait_until(members, "the victim's return")
        assert after["bystander"] == before["bystander"]
        assert later > generation
        broker.post("/v1/groups/g/rebalance")
        assert wait_until(members, "the rebalance") == (after, later + 1)


def test_the_verbs_say_what_is_missing(start_broker):
    broker = start_broker(topics=["t:1"])
    assert commit(broker.kafka, "g") == 0
    for path, body, status, words in [
        ("/v1/groups/other/evict", {"client_id": "a"}, 404, "no group"),
        ("/v1/groups/g/evict", {"client_id": "a"}, 404, "its members are none"),
        ("/v1/groups/g/evict", {}, 400, "either"),
        ("/v1/groups/g/rebalance", {}, 409, "no members"),
        ("/v1/transactions/x/expire", {}, 404, "no transactional id"),
    ]:
        with pytest.raises(AdminError, match=words) as refusal:
            broker.post(path, body)
        assert refusal.value.status == status


def test_an_expired_transaction_is_aborted_and_its_v1_producer_fenced(start_broker):
    broker = start_broker(topics=["t:1"])
    producer = Producer({"bootstrap.servers": broker.kafka, "transactional.id": "x"})
    producer.init_transactions(PATIENCE_S)
    producer.begin_transaction()
    producer.produce("t", b"late")
    producer.flush(PATIENCE_S)
    broker.post("/v1/transactions/x/expire")
    assert broker.partition("t")["last_stable_offset"] == 2
    with pytest.raises(KafkaException) as refusal:
        producer.commit_transaction(PATIENCE_S)
    assert refusal.value.args[0].code() == KafkaError._FENCED
    assert kafka.read_to_end(broker, "t") == []


def test_a_producer_bumps_its_own_epoch_during_a_transaction(start_broker):
    broker = start_broker(topics=["t:1"])
    producer = open_transaction(broker).producer
    assert [init_producer(broker.kafka, "x", producer) for _ in range(2)] == [(0, 1), (0, 1)]


def test_with_a_version_each_key_has_its_own_coordinator(start_broker):
    broker = start_broker("--kafka-version", "4.4", "--brokers", 3, topics=["t:1"])
    nodes = broker.kafka.split(",")
    # Java's hashes of these are 97, 98 and 99, so Kafka keeps them in partitions 47, 48 and 49.
    assert [coordinator(nodes[0], key) for key in "abc"] == [2, 0, 1]
    assert [commit(node, "a", 7) for node in nodes] == [NOT_COORDINATOR, NOT_COORDINATOR, 0]
    assert commit(nodes[0], "b") == 0
    listed = [[group["group_id"] for group in wire.call(node, "ListGroups", 0)["groups"]] for node in nodes]
    assert listed == [["b"], [], ["a"]]

    broker.stop_broker(2)
    assert [coordinator(nodes[0], key) for key in "abc"] == [0, 0, 1]
    assert fetch(nodes[0], "a") == (0, 7)
    broker.move_coordinator(1)
    assert [coordinator(nodes[0], key) for key in "abc"] == [1, 1, 1]


def test_kafkas_pace_plays_loading_markers_and_the_sweep(start_broker):
    hour_ms = 3_600_000
    settings = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 500 * hour_ms}
    broker = start_broker("--pace", "kafka", topics=["t:1"], settings=settings)
    assert commit(broker.kafka, "g") == LOAD_IN_PROGRESS
    wait_until(lambda: commit(broker.kafka, "g") == 0, "the load")

    producer = open_transaction(broker).producer
    assert init_producer(broker.kafka, "x", producer) == (CONCURRENT_TRANSACTIONS, -1)
    wait_until(lambda: init_producer(broker.kafka, "x", producer) == (0, 1), "the abort")

    # Just after a sweep, so that the next is far away.
    broker.advance_clock(500 * hour_ms - broker.advance_clock(0) % (500 * hour_ms))
    open_transaction(broker, timeout_ms=1000)
    broker.advance_clock(hour_ms)
    assert broker.partition("t")["last_stable_offset"] == 2
    broker.advance_clock(500 * hour_ms)
    assert broker.partition("t")["last_stable_offset"] == 4


def test_commits_and_transactions_fail_under_min_insync_replicas(start_broker):
    broker = start_broker("--brokers", 2, topics=["t:1"], settings={"min.insync.replicas": 2})
    first = broker.kafka.split(",")[0]
    assert (commit(first, "g", 1), init_producer(first, "x")) == (0, (0, 0))
    broker.stop_broker(1)
    assert (commit(first, "g", 2), init_producer(first, "x")) == (NOT_AVAILABLE, (NOT_AVAILABLE, -1))
    assert fetch(first, "g") == (0, 1)
    broker.start_broker(1)
    assert commit(first, "g", 2) == 0


def test_a_limit_refuses_what_is_new_and_names_itself(start_broker):
    broker = start_broker(topics=["t:2"], settings={"max.committed.offsets": 1})
    assert [commit(broker.kafka, "g", partition=index) for index in (0, 1, 0)] == [0, COMMIT_TOO_LARGE, 0]
    assert "max.committed.offsets" in broker.stderr


def test_a_deleted_topics_offsets_do_not_return_after_a_kill(start_broker):
    broker = start_broker(durable=True)
    kafka.create_topic(broker, "t")
    assert commit(broker.kafka, "g", 500) == 0
    broker.stop()
    (log,) = broker.data_dir.glob("topics/__consumer_offsets-*/0")
    before = {path: path.read_bytes() for path in log.iterdir()}
    broker.start()
    admin = AdminClient({"bootstrap.servers": broker.kafka})
    admin.delete_topics(["t"])["t"].result(PATIENCE_S)
    kafka.create_topic(broker, "t")
    broker.kill()
    # As if the kill had come before the tombstones were written.
    for path in log.iterdir():
        path.unlink()
    for path, content in before.items():
        path.write_bytes(content)
    broker.start()
    assert fetch(broker.kafka, "g") == (0, -1)


def test_a_damaged_offset_is_not_served_and_its_file_is_named(start_broker):
    broker = start_broker(durable=True, topics=["t:1"])
    assert commit(broker.kafka, "g", 0x1234) == 0
    broker.stop()
    (segment,) = broker.data_dir.glob("topics/__consumer_offsets-*/0/*.log")
    times, content = segment.stat(), bytearray(segment.read_bytes())
    content[content.rindex(struct.pack(">q", 0x1234)) + 5] ^= 1
    segment.write_bytes(content)
    os.utime(segment, ns=(times.st_atime_ns, times.st_mtime_ns))
    broker.start()
    assert fetch(broker.kafka, "g") == (NOT_AVAILABLE, -1)
    assert str(segment) in broker.stderr
