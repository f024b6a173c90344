"""Client quotas: setting and finding them, and the throttle times that they lead to."""

import pytest

from fidelity.wire import Connection, Partition, batch, create_topic
from harness.wire import call

WRITES, READS = "producer_byte_rate", "consumer_byte_rate"
EXACT, DEFAULT, ANY = range(3)


def alter(broker, entity, key, value, validate_only=False):
    entries = [(list(entity.items()), [(key, value or 0.0, value is None)])]
    reply = call(broker.kafka, "AlterClientQuotas", 1, entries=entries, validate_only=validate_only)
    return reply["entries"][0]["error_code"]


def describe(broker, *components, strict=False):
    reply = call(broker.kafka, "DescribeClientQuotas", 1, components=list(components), strict=strict)
    return sorted(value["value"] for entry in reply["entries"] for value in entry["values"])


def write_throttle_ms(broker, client_id, size):
    with Connection(broker.kafka, client_id) as link:
        reply = link.receive(Partition(link, "t").send_produce(batch(values=[bytes(size)])))
    return int.from_bytes(reply.read()[-4:])


def is_admitted(broker):
    try:
        return describe(broker) == [1]
    except ConnectionError:
        return False


def test_quotas_are_found_by_filter_removed_and_kept_across_a_restart(durable_broker):
    broker = durable_broker
    entities = [{"user": "alice"}, {"user": None}, {"user": "alice", "client-id": "c"}, {"client-id": "c"}]
    for number, entity in enumerate(entities, 1):
        assert alter(broker, entity, WRITES, float(number)) == 0
    assert alter(broker, {"user": "bob"}, WRITES, 9.0, validate_only=True) == 0
    broker.crash_and_restart()

    assert describe(broker) == [1, 2, 3, 4]
    assert describe(broker, ("user", EXACT, "alice")) == [1, 3]
    assert describe(broker, ("user", EXACT, "alice"), strict=True) == [1]
    assert describe(broker, ("user", DEFAULT, None)) == [2]
    assert describe(broker, ("client-id", ANY, None)) == [3, 4]
    assert alter(broker, {"user": "alice"}, WRITES, None) == 0
    assert describe(broker) == [2, 3, 4]


@pytest.mark.parametrize(
    ("entity", "key", "value"),
    [
        ({}, WRITES, 1.0),
        ({"group": "g"}, WRITES, 1.0),
        ({"ip": "127.0.0.1"}, WRITES, 1.0),
        ({"user": "a"}, "speed", 1.0),
        ({"user": "a"}, WRITES, 1.5),
        ({"user": "a"}, WRITES, -1.0),
        ({"user": "a"}, "request_percentage", float("nan")),
    ],
)
def test_a_bad_quota_is_an_invalid_request(broker, entity, key, value):
    assert (alter(broker, entity, key, value), describe(broker)) == (42, [])


def test_a_write_over_the_most_specific_quota_is_applied_and_throttled(start_broker):
    broker = start_broker(topics=["t"])
    alter(broker, {"client-id": None}, WRITES, 1000.0)
    alter(broker, {"user": "ANONYMOUS", "client-id": "fast"}, WRITES, 1e6)
    # Ten seconds' worth may go at once, and the rest is waited for.
    assert write_throttle_ms(broker, "small", 9000) == 0
    assert 5000 < write_throttle_ms(broker, "large", 15_000) < 5500
    assert write_throttle_ms(broker, "fast", 15_000) == 0
    assert broker.get("/v1/topics/t/partitions/0")["high_watermark"] == 3


def test_a_fetch_over_its_quota_gets_a_throttle_time_and_no_topics(start_broker):
    broker = start_broker(topics=["t"], settings={"quota.window.size.seconds": "100"})
    alter(broker, {"client-id": "reader"}, READS, 10.0)
    with Connection(broker.kafka, "reader") as link:
        log = Partition(link, "t")
        for _ in range(2):
            log.produce(batch(values=[bytes(6000)]))
        assert log.fetch(0)["batches"] == ["0-0"]
        throttle_ms, error, _, topics = link.receive(log.send_fetch(1)).take("ihii")
    assert (throttle_ms > 0, error, topics) == (True, 0, 0)


def test_a_client_over_its_share_of_time_is_throttled_for_one_window(start_broker):
    broker = start_broker(topics=["t"])
    alter(broker, {"client-id": "busy"}, "request_percentage", 1e-9)
    assert [write_throttle_ms(broker, client_id, 1) for client_id in ("busy", "other")] == [1000, 0]


def test_topics_past_the_mutation_quota_are_refused_or_for_an_old_client_throttled(start_broker):
    broker = start_broker(settings={"controller.quota.window.size.seconds": "1000"})
    alter(broker, {"user": None}, "controller_mutation_rate", 0.001)
    topics = [(name, 6, 1, [], []) for name in "abc"]
    reply = call(broker.kafka, "CreateTopics", 6, topics=topics, timeout_ms=60_000)
    assert ([topic["error_code"] for topic in reply["topics"]], reply["throttle_time_ms"] > 0) == ([0, 0, 89], True)
    with Connection(broker.kafka) as link:
        assert create_topic(link, "old") == 0


@pytest.mark.parametrize(("address", "admitted"), [("127.0.0.1", 100), (None, 100), ("127.0.0.2", 101)])
def test_a_connection_past_its_addresss_rate_is_closed(start_broker, address, admitted):
    # The rate is taken over at least one window, so that many connections may come at once.
    broker = start_broker(settings={"quota.window.num": 2, "quota.window.size.seconds": 100})
    assert alter(broker, {"ip": address}, "connection_creation_rate", 1.0) == 0
    assert sum(is_admitted(broker) for _ in range(101)) == admitted
