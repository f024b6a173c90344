"""The API versions that only Kafka 3.9 or only Kafka 4.4 has, byte for byte."""

import uuid

import pytest

from fidelity.wire import Connection, Partition, array, batch, pack, string
from harness.wire import call

LIST_OFFSETS, OFFSET_COMMIT, OFFSET_FETCH, API_VERSIONS, CREATE_TOPICS, DELETE_TOPICS = 2, 8, 9, 18, 19, 20
OFFSET_FOR_LEADER_EPOCH = 23
TOPIC_ALREADY_EXISTS, INVALID_REQUEST, UNKNOWN_TOPIC_ID, REBOOTSTRAP_REQUIRED = 36, 42, 100, 129
NO_TAGS = b"\0"


def about_t(partition_fields):
    """A list of topics that holds only `t`, with one partition."""
    return array(string("t") + array(partition_fields))


def compact(text):
    return b"\0" if text is None else bytes([len(text) + 1]) + text.encode()


@pytest.fixture
def old(start_broker):
    """Sends one request to a Kafka 3.9 whose topic `t` has three records, and returns the reply's body."""
    link = Connection(start_broker("--kafka-version", "3.9", topics=["t:1"]).kafka)
    Partition(link, "t").produce(batch(3))
    return lambda key, version, body: link.call(key, version, body).read()


@pytest.fixture
def new(start_broker):
    return start_broker("--kafka-version", "4.4", topics=["t:1"])


def test_topics_are_created_and_deleted_at_the_oldest_versions(old):
    topic = array(string("n") + pack("ih", 1, 1) + array() + array(string("retention.ms") + string("5")))
    timeout = pack("i", 5000)
    assert old(CREATE_TOPICS, 1, topic + timeout + pack("?", True)) == array(string("n") + pack("h", 0) + string(None))
    assert old(CREATE_TOPICS, 0, topic + timeout) == array(string("n") + pack("h", 0))
    assert old(CREATE_TOPICS, 0, topic + timeout) == array(string("n") + pack("h", TOPIC_ALREADY_EXISTS))
    assert old(DELETE_TOPICS, 0, array(string("n")) + timeout) == array(string("n") + pack("h", 0))


@pytest.mark.parametrize(("timestamp", "offset"), [(-2, 0), (-1, 3)])
def test_list_offsets_0_answers_with_a_list(old, timestamp, offset):
    reply = old(LIST_OFFSETS, 0, pack("i", -1) + about_t(pack("iqi", 0, timestamp, 1)))
    assert reply == about_t(pack("ih", 0, 0) + array(pack("q", offset)))


def test_an_epochs_end_is_found_at_the_oldest_versions(old):
    assert old(OFFSET_FOR_LEADER_EPOCH, 0, about_t(pack("ii", 0, 0))) == about_t(pack("hiq", 0, 0, 3))
    assert old(OFFSET_FOR_LEADER_EPOCH, 1, about_t(pack("ii", 0, 0))) == about_t(pack("hiiq", 0, 0, 0, 3))


def test_offsets_are_committed_and_fetched_at_version_0(old):
    assert old(OFFSET_COMMIT, 0, string("g") + about_t(pack("iq", 0, 2) + string("m"))) == about_t(pack("ih", 0, 0))
    fetched = old(OFFSET_FETCH, 0, string("g") + about_t(pack("i", 0)))
    assert fetched == about_t(pack("iq", 0, 2) + string("m") + pack("h", 0))


def test_a_request_that_is_cut_short_closes_the_connection(old):
    with pytest.raises(ConnectionResetError):
        old(LIST_OFFSETS, 0, pack("ii", -1, 200_000))


def test_offsets_are_committed_and_fetched_by_topic_id(new):
    known, unknown = uuid.UUID(new.topic("t")["id"]), uuid.uuid4()
    topics = [(one, [(0, 7, -1, "")]) for one in (known, unknown)]
    committed = call(new.kafka, "OffsetCommit", 10, group_id="g", topics=topics)["topics"]
    errors = {topic["topic_id"]: topic["partitions"][0]["error_code"] for topic in committed}
    assert errors == {str(known): 0, str(unknown): UNKNOWN_TOPIC_ID}

    (group,) = call(new.kafka, "OffsetFetch", 10, groups=[("g", None, -1, None)])["groups"]
    (topic,) = group["topics"]
    assert (topic["topic_id"], topic["partitions"][0]["committed_offset"]) == (str(known), 7)


def test_api_versions_5_checks_which_broker_was_reached(new):
    def error(cluster_id, node_id):
        body = NO_TAGS + compact("a") + compact("1") + compact(cluster_id) + pack("i", node_id) + NO_TAGS
        return Connection(new.kafka).call(API_VERSIONS, 5, body).take("h")

    own = new.cluster()["cluster_id"]
    assert [error(None, -1), error(own, 0)] == [0, 0]
    assert [error(own, -1), error(None, 0)] == [INVALID_REQUEST] * 2
    assert [error(own, 1), error("other", 0)] == [REBOOTSTRAP_REQUIRED] * 2
