"""Share groups as librdkafka sees them, under the lab's faults. test_coordinators.py runs the Java client."""

import pytest
from confluent_kafka import AcknowledgeType, Producer, ShareConsumer

from harness import PATIENCE_S, kafka, wait_until, wire

GROUP_RESOURCE, SET, INVALID_CONFIG = 32, 0, 40
LOCK_MS = 600_000
# Locks and sessions are long, so that only an advance of the broker's clock ends one.
SETTINGS = {
    "group.share.record.lock.duration.ms": LOCK_MS,
    "group.share.session.timeout.ms": 10 * LOCK_MS,
    "group.share.heartbeat.interval.ms": 50,
}


def configure(broker, name, value):
    resources = [(GROUP_RESOURCE, "g", [(name, SET, value)])]
    reply = wire.call(broker.kafka.split(",")[0], "IncrementalAlterConfigs", 0, resources=resources)
    return reply["responses"][0]["error_code"]


def share_consumer(broker):
    config = {"bootstrap.servers": broker.kafka, "group.id": "g", "share.acknowledgement.mode": "explicit"}
    consumer = ShareConsumer(config | {"fetch.wait.max.ms": 50})
    consumer.subscribe(["t"])
    return consumer


def receive(consumer):
    return wait_until(lambda: list(consumer.poll(0.05)), "records")


def described(messages):
    return [(message.value(), message.delivery_count()) for message in messages]


def acknowledge(consumer, messages, *kinds):
    for message, kind in zip(messages, kinds, strict=True):
        consumer.acknowledge(message, kind)
    assert not any(consumer.commit_sync().values())


@pytest.fixture
def filled(start_broker):
    """Starts a broker whose topic `t` holds two records, which the group `g` is to read."""

    def start(*flags, **options):
        broker = start_broker(*flags, topics=["t:1"], settings=SETTINGS, **options)
        assert configure(broker, "share.auto.offset.reset", "earliest") == 0
        kafka.produce(broker, "t", [b"a", b"b"])
        return broker

    return start


def test_a_group_starts_at_the_end_of_the_log(start_broker):
    broker = start_broker(topics=["t:1"], settings=SETTINGS)
    kafka.produce(broker, "t", [b"old"])
    with share_consumer(broker) as consumer:
        wait_until(lambda: not list(consumer.poll(0.05)) and any(g["offsets"] for g in broker.groups()), "a fetch")
        kafka.produce(broker, "t", [b"new"])
        assert described(receive(consumer)) == [(b"new", 1)]


def test_a_transactions_marker_and_its_aborted_records_leave_no_lag(start_broker):
    broker = start_broker(topics=["t:1"], settings=SETTINGS)
    assert configure(broker, "share.auto.offset.reset", "earliest") == 0
    assert configure(broker, "share.isolation.level", "read_committed") == 0
    producer = Producer({"bootstrap.servers": broker.kafka, "transactional.id": "x"})
    producer.init_transactions(PATIENCE_S)
    for value, end in [(b"aborted", producer.abort_transaction), (b"committed", producer.commit_transaction)]:
        producer.begin_transaction()
        producer.produce("t", value)
        assert producer.flush(PATIENCE_S) == 0
        end(PATIENCE_S)
    with share_consumer(broker) as consumer:
        messages = receive(consumer)
        assert described(messages) == [(b"committed", 1)]
        acknowledge(consumer, messages, AcknowledgeType.ACCEPT)
    assert broker.get("/v1/groups/g")["offsets"][0]["offset"] == 4


def test_a_lock_runs_out_by_the_labs_clock(filled):
    broker = filled()
    with share_consumer(broker) as slow, share_consumer(broker) as other:
        assert described(receive(slow)) == [(b"a", 1), (b"b", 1)]
        broker.advance_clock(LOCK_MS)
        assert described(receive(other)) == [(b"a", 2), (b"b", 2)]


def test_a_member_that_closes_gives_its_records_back(filled):
    broker = filled()
    with share_consumer(broker) as first:
        receive(first)
    with share_consumer(broker) as second:
        assert described(receive(second)) == [(b"a", 2), (b"b", 2)]


def test_a_member_whose_connection_breaks_gives_its_records_back(filled):
    broker = filled()
    broker.add_fault(api="ShareFetch", action="lose_reply")
    with share_consumer(broker) as consumer:
        assert described(receive(consumer)) == [(b"a", 2), (b"b", 2)]


def test_acknowledgements_and_delivery_counts_outlive_a_kill(filled):
    broker = filled(durable=True)
    with share_consumer(broker) as consumer:
        acknowledge(consumer, receive(consumer), AcknowledgeType.RELEASE, AcknowledgeType.ACCEPT)
        broker.crash_and_restart()
    with share_consumer(broker) as consumer:
        messages = receive(consumer)
        assert described(messages) == [(b"a", 2)]
        acknowledge(consumer, messages, AcknowledgeType.ACCEPT)
    assert broker.get("/v1/groups/g")["lag"] == 0


def test_a_member_follows_its_partition_through_errors_and_a_new_leader(filled):
    broker = filled("--brokers", 2)
    rule = broker.add_fault(api="ShareFetch", topic="t", action="error", error="KAFKA_STORAGE_ERROR", times=2)
    with share_consumer(broker) as consumer:
        acknowledge(consumer, receive(consumer), AcknowledgeType.ACCEPT, AcknowledgeType.ACCEPT)
        broker.wait_for_hits(rule, 2)
        broker.move_leader("t", 0, 1)
        kafka.produce(broker, "t", [b"c"])
        assert described(receive(consumer)) == [(b"c", 1)]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("share.auto.offset.reset", "none"),
        ("share.isolation.level", "serializable"),
        ("share.record.lock.duration.ms", "1000"),
        ("consumer.session.timeout.ms", "many"),
        ("errors.deadletterqueue.topic.name", "dlq"),
        ("share.typo", "1"),
    ],
)
def test_a_bad_group_config_is_refused(broker, name, value):
    assert configure(broker, name, value) == INVALID_CONFIG


def test_the_lab_evicts_and_resets_a_share_group(filled):
    broker = filled()
    with share_consumer(broker) as consumer:
        acknowledge(consumer, receive(consumer), AcknowledgeType.ACCEPT, AcknowledgeType.ACCEPT)
        (member,) = broker.get("/v1/groups/g")["members"]
        assert broker.post("/v1/groups/g/evict", {"member_id": member["id"]})["member_id"] == member["id"]
        wait_until(lambda: not list(consumer.poll(0.05)) and broker.get("/v1/groups/g")["members"], "its return")
        broker.post("/v1/reset", {"keep_clients": True})
        kafka.produce(broker, "t", [b"c"])
        assert described(receive(consumer)) == [(b"c", 1)]
