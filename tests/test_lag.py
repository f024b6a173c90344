"""A group's lag, the waits on it, its offsets, and the reset that live clients survive."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import Producer

from harness import PATIENCE_S, AdminError, kafka, wait_until

EARLIEST = {"auto.offset.reset": "earliest"}


def lag_from(broker, offset):
    broker.set_offsets("g", {("t", 0): offset})
    return broker.group("g")["lag"]


def take(consumer, count):
    found = []
    wait_until(lambda: found.extend(consumer.consume(count, 0.05)) or len(found) >= count, f"{count} records")
    assert [message.error() for message in found] == [None] * count
    return [message.value().decode() for message in found]


def test_lag_counts_only_the_records_that_a_consumer_is_given(start_broker):
    broker = start_broker(topics=["t:1"])
    broker.append("t", 0, 3, transaction="commit")
    broker.append("t", 0, 2, transaction="abort")
    assert [lag_from(broker, offset) for offset in (0, 2, 3, 7, 99)] == [3, 1, 0, 0, 0]
    broker.truncate("t", 0, 1)
    assert lag_from(broker, 0) == 2
    broker.append("t", 0, 4, transaction="open")
    assert lag_from(broker, 3) == 4


def test_a_long_lag_leaves_out_the_trailing_marker(start_broker):
    broker = start_broker(topics=["t:1"])
    for _ in range(3):
        broker.append("t", 0, ["x" * 100_000] * 2)
    broker.append("t", 0, 1, transaction="commit")
    assert lag_from(broker, 0) == 7


def test_lag_leaves_out_what_compaction_took(broker):
    broker.create_topic("t", configs={"cleanup.policy": "compact"})
    broker.append("t", 0, [{"key": "k"}] * 5)
    broker.compact("t", 0)
    assert lag_from(broker, 0) == 1


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_the_waits_follow_a_group_from_before_it_exists(start_broker, protocol):
    broker = start_broker(topics=["t:2"])
    broker.append("t", 1, 3)
    with (
        ThreadPoolExecutor() as pool,
        kafka.consumer(broker, "a/b c", EARLIEST | {"group.protocol": protocol}) as member,
    ):
        caught_up = pool.submit(broker.wait_for_lag, "a/b c", timeout=PATIENCE_S)
        member.subscribe(["t"])
        take(member, 3)
        group = broker.wait_for_members("a/b c", 1)
        assert [(at["committed"], at["lag"]) for at in group["partitions"]] == [(None, 0), (None, 3)]
        with pytest.raises(TimeoutError, match="t/1: no commit, end 3, lag 3"):
            broker.wait_for_members("a/b c", 2, timeout=0.01)
        with pytest.raises(AdminError, match="has members"):
            broker.reset_offsets("a/b c", "t", "latest")
        assert not caught_up.done()
        member.commit(asynchronous=False)
        assert caught_up.result()["lag"] == 0


def test_offsets_are_reset_and_deleted(start_broker):
    broker = start_broker(topics=["orders:2"])
    broker.append("orders", 0, [{"timestamp_ms": ms} for ms in (10, 20, 30)])
    broker.truncate("orders", 0, 1)
    for to, offsets in [("earliest", [1, 0]), ("latest", [3, 0]), (7, [7, 7]), ("@25", [2, 0]), ("@99", [3, 0])]:
        broker.reset_offsets("billing", "orders", to)
        assert kafka.committed(broker, "billing", "orders", 2) == offsets
    broker.delete_offsets("billing", "orders", partition=0)
    assert [at["partition"] for at in broker.group("billing")["offsets"]] == [1]

    for refused, message in [
        (lambda: broker.reset_offsets("billing", "orders", "soon"), "`to`"),
        (lambda: broker.reset_offsets("billing", "order", 0), 'did you mean "orders"'),
        (lambda: broker.set_offsets("billing", {("orders", 0): 1, ("orders", 2): 1}), "no partition 2"),
        (lambda: broker.group("biling"), 'did you mean "billing"'),
        (lambda: broker.group("shipping"), r'no group "shipping" \(HTTP 404'),
    ]:
        with pytest.raises(AdminError, match=message):
            refused()
    assert len(broker.group("billing")["offsets"]) == 1
    broker.delete_group("billing")
    assert broker.groups() == []


def test_groups_are_listed_by_the_page(start_broker):
    broker = start_broker(topics=["t:1"])
    broker.append("t", 0, 5)
    for offset, group in enumerate("abcd"):
        broker.set_offsets(group, {("t", 0): offset})
    assert [group["id"] for group in broker.groups()] == list("abcd")
    page = broker.get("/v1/groups?after=a&limit=2&lag=true")
    assert [(group["id"], group["lag"]) for group in page] == [("b", 4), ("c", 3)]


@pytest.mark.parametrize("version", ["3.9", "4.4"])
@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_clients_go_on_after_a_reset_that_keeps_them(start_broker, version, protocol):
    if (version, protocol) == ("3.9", "consumer"):
        pytest.skip("Kafka 3.9 has the consumer protocol switched off")
    broker = start_broker("--kafka-version", version, brokers=2, topics=["t:1"])
    broker.create_topic("typed", value_schema='"string"')
    producer = Producer({"bootstrap.servers": broker.kafka, "transactional.id": "tx"})
    producer.init_transactions(PATIENCE_S)

    def write(value):
        producer.begin_transaction()
        producer.produce("t", value)
        producer.commit_transaction(PATIENCE_S)

    with kafka.consumer(broker, "g", {"group.protocol": protocol} | EARLIEST) as member:
        member.subscribe(["t"])
        write("before")
        assert take(member, 1) == ["before"]
        members = broker.wait_for_members("g", 1)["members"]
        broker.append("t", 0, 2, transaction="open")
        broker.hold_watermark("t", 0)
        broker.set_offsets("gone", {("t", 0): 0})
        broker.fault("DeleteTopics", "hold")
        broker.start_chaos(1, interval_ms=3_600_000)

        broker.reset(keep_clients=True)
        assert (broker.read("t"), broker.faults(), broker.requests(api="Produce")) == ([], [], [])
        assert broker.get("/v1/faults?never_fired=true") == []
        assert [(group["id"], group["members"]) for group in broker.groups()] == [("g", members)]
        assert [subject["subject"] for subject in broker.subjects()] == ["typed-value"]
        write("after")
        assert take(member, 1) == ["after"]
        member.commit(asynchronous=False)
        broker.wait_for_lag("g")
