"""`why` names each classic hang and each risky habit of real clients, and says nothing of sound ones. And chaos."""

import socket
import struct

import pytest
from confluent_kafka import Producer

from harness import PATIENCE_S, AdminError, kafka, wait_until

EARLIEST = {"auto.offset.reset": "earliest"}
IDEMPOTENT = {"enable.idempotence": True}
LOST_PRODUCE = "/v1/requests?api=Produce&outcome=reply_lost"


@pytest.fixture
def broker(start_broker):
    return start_broker(topics=["orders:1"])


def findings(broker):
    return {found["kind"]: found["text"] for found in broker.why()["findings"]}


def poll_until(consumer, condition):
    return wait_until(lambda: (consumer.poll(0.05), condition())[1], "the broker to see it")


def finding(broker, consumer, kind):
    return poll_until(consumer, lambda: findings(broker).get(kind))


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_sound_clients_give_no_finding(broker, protocol):
    assert "No client has sent a request" in broker.why()["report"]
    with kafka.consumer(broker, "g", {"group.protocol": protocol, "auto.offset.reset": "latest"}) as consumer:
        consumer.subscribe(["orders"])
        poll_until(consumer, lambda: broker.requests(api="Fetch"))
        kafka.produce(broker, "orders", ["a"], config=IDEMPOTENT)
        consumer.commit(consumer.poll(PATIENCE_S), asynchronous=False)
        consumer.get_watermark_offsets(consumer.assignment()[0])
        since = broker.requests()[-1]["seq"]
        broker.requests(api="Fetch", since=since, wait_for=2)
        why = broker.why()
    assert why["findings"] == []
    assert '"g": Stable, 1 member, lag 0' in why["report"]
    assert findings(broker) == {}


def test_a_reset_to_latest(broker):
    broker.append("orders", 0, 5)
    with kafka.consumer(broker, "g", {"auto.offset.reset": "latest", "client.id": "late"}) as consumer:
        consumer.subscribe(["orders"])
        text = finding(broker, consumer, "reset_to_latest")
    assert '"late" began to read orders/0 at offset 5, and so skipped offsets 0 to 4' in text


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
@pytest.mark.parametrize(("exists", "state"), [(False, "does not exist"), (True, "is empty")])
def test_a_misspelt_topic(broker, protocol, exists, state):
    broker.append("orders", 0, 1)
    if exists:
        broker.create_topic("order")
    with kafka.consumer(broker, "g", EARLIEST | {"group.protocol": protocol}) as consumer:
        consumer.subscribe(["order"])
        assert f'"order", which {state}. Did you mean "orders"' in finding(broker, consumer, "idle_topic")


def test_an_open_transaction(broker):
    producer = Producer({"bootstrap.servers": broker.kafka, "transactional.id": "tx"})
    producer.init_transactions(PATIENCE_S)
    producer.begin_transaction()
    producer.produce("orders", "a")
    producer.flush(PATIENCE_S)
    assert '"tx" has a transaction open on orders/0 from offset 0' in findings(broker)["open_transaction"]
    producer.commit_transaction(PATIENCE_S)
    assert findings(broker) == {}


def test_a_forgotten_hold_and_a_repeated_error(broker):
    broker.append("orders", 0, 1)
    with kafka.consumer(broker, "g", EARLIEST | {"fetch.error.backoff.ms": 1}) as consumer:
        with broker.fault("Fetch", "hold") as hold:
            consumer.subscribe(["orders"])
            assert f"Rule {hold.id} holds or delays a Fetch of orders/0" in finding(broker, consumer, "held_request")
        with broker.fault("Fetch", "error", error="KAFKA_STORAGE_ERROR", times=0):
            assert "got KAFKA_STORAGE_ERROR for its last" in finding(broker, consumer, "repeated_error")
        poll_until(consumer, lambda: findings(broker).keys() <= {"never_committed"})


def test_a_refused_version(broker):
    host, port = broker.kafka.split(":")
    with socket.create_connection((host, int(port)), PATIENCE_S) as connection:
        metadata_99 = struct.pack(">hhih3sb", 3, 99, 1, 3, b"new", 0)
        connection.sendall(struct.pack(">i", len(metadata_99)) + metadata_99)
        assert connection.recv(1) == b""
    assert '"new" was refused Metadata version 99' in findings(broker)["refused_version"]


def test_a_held_watermark_and_a_stopped_broker(start_broker):
    broker = start_broker("--first-broker-id", 7, brokers=2, topics=["orders:1"])
    broker.hold_watermark("orders", 0)
    broker.append("orders", 0, 2)
    broker.stop_broker(8)
    found = findings(broker)
    assert "stands at 0, and its log ends at 2" in found["held_watermark"]
    assert "Broker 8 is stopped" in found["stopped_broker"]


def test_notes_on_producers(broker):
    broker.create_topic("keyed", 2)
    for partition in (0, 1):
        kafka.produce(broker, "keyed", ["v"], partition, {"acks": 1}, key="k")
    for _ in range(5):
        kafka.produce(broker, "orders", ["v"], config=IDEMPOTENT)
    notes = {found["kind"]: found["text"] for found in broker.why()["findings"] if found["note"]}
    assert notes.keys() == {"weak_producer", "split_key", "producer_per_record"}
    assert "acks=1" in notes["weak_producer"]
    assert 'Key "k" is in partitions 0 and 1 of keyed' in notes["split_key"]
    assert "5 producers wrote 5 records to orders" in notes["producer_per_record"]


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_notes_on_consumers(start_broker, protocol, capfd):
    broker = start_broker(topics=["orders:1"], settings={"group.min.session.timeout.ms": 100})
    broker.append("orders", 0, 1)
    impatient = {"max.poll.interval.ms": 1000, "group.protocol": protocol}
    if protocol == "classic":
        impatient |= {"session.timeout.ms": 1000, "heartbeat.interval.ms": 100}
    with kafka.consumer(broker, "g", EARLIEST | impatient) as consumer:
        consumer.subscribe(["orders"])
        assert 'group "g" has never committed' in finding(broker, consumer, "never_committed")
        # librdkafka logs it from its own thread, and under KIP-848 leaves only at the next poll.
        wait_until(lambda: "MAXPOLL" in capfd.readouterr().err, "the poll interval to run out")
        assert "max.poll.interval.ms" in finding(broker, consumer, "poll_interval")


def test_a_seed_gives_the_same_chaos_again(start_broker):
    broker = start_broker(brokers=3, topics=["orders:3"])

    def steps(seed):
        broker.reset()
        broker.start_chaos(seed, interval_ms=1, steps=30)
        wait_until(lambda: not broker.chaos()["running"], "the chaos to end")
        return broker.chaos()["steps"]

    first = steps(7)
    assert first == steps(7) != steps(8)
    assert {" ".join(step.split()[:3]) for step in first} == {
        "moved the leader",
        "moved the coordinator",
        "set the next",
    }
    assert broker.faults() == []


def test_an_idempotent_producer_loses_and_doubles_nothing_under_chaos(start_broker):
    broker = start_broker(brokers=3, topics=["orders:1"])
    quick = {"retry.backoff.ms": 1, "retry.backoff.max.ms": 10, "reconnect.backoff.ms": 0, "linger.ms": 0}
    producer = Producer({"bootstrap.servers": broker.kafka} | IDEMPOTENT | quick)
    broker.start_chaos(3, interval_ms=50)
    with pytest.raises(AdminError, match="running already"):
        broker.start_chaos()
    sent = []
    while not (broker.requests(api="Produce", error="NOT_LEADER_OR_FOLLOWER") and broker.get(LOST_PRODUCE)):
        sent.append(str(len(sent)).encode())
        producer.produce("orders", sent[-1])
        assert producer.flush(PATIENCE_S) == 0
    assert not broker.stop_chaos()["running"]
    assert [record["value"] for record in broker.read("orders")] == sent
    broker.assert_faults_fired()
