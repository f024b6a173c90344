"""Each client as a member of a consumer group."""

import pytest

from harness import kafka, wait_until
from harness.clients import CLIENTS, CONFLUENT_KAFKA, each_client

PARTITIONS = {0, 1, 2, 3}
LOG_START, LOG_END = 5, 10
# Each client with its default protocol, and confluent-kafka with the two others.
MEMBERS = [pytest.param(client, None, id=client.name) for client in CLIENTS] + [
    pytest.param(CONFLUENT_KAFKA, {"GROUP_PROTOCOL": protocol}, id=f"confluent-kafka-{protocol}")
    for protocol in ("cooperative", "consumer")
]
QUICK_HEARTBEATS = {"group.consumer.heartbeat.interval.ms": 100, "group.consumer.min.heartbeat.interval.ms": 100}


def write_to_each_partition(broker, value):
    for partition in PARTITIONS:
        kafka.produce(broker, "t", [value], partition)


def wait_for_commits(broker, offset):
    wait_until(lambda: kafka.committed(broker, "g", "t", len(PARTITIONS)) == [offset] * 4, f"commits at {offset}")


def fetched_partitions(broker):
    return {entry["partition"] for entry in broker.get("/v1/requests?api=Fetch")}


def partitions_with(value, member):
    return sorted(record["partition"] for record in member.records if record["value"] == value)


@pytest.mark.parametrize(("client", "env"), MEMBERS)
def test_a_group_resumes_from_its_commits_after_a_crash(start_broker, client, env):
    broker = start_broker(durable=True, topics=["t:4"], settings=QUICK_HEARTBEATS)
    write_to_each_partition(broker, "before")
    with client.join(broker, "t", "g", env=env) as member:
        member.wait_for_records(4)
        wait_for_commits(broker, 1)
        member.leave()
    assert partitions_with("before", member) == sorted(PARTITIONS)

    broker.crash_and_restart()
    write_to_each_partition(broker, "after")
    with client.join(broker, "t", "g", env=env) as member:
        assert [record["value"] for record in member.wait_for_records(4)] == ["after"] * 4


@pytest.mark.parametrize(("client", "env"), MEMBERS)
def test_partitions_are_shared_when_a_member_joins_and_taken_back_when_it_leaves(start_broker, client, env):
    broker = start_broker(topics=["t:4"], settings=QUICK_HEARTBEATS)
    with client.join(broker, "t", "g", env=env) as first:
        first.wait_for(lambda: first.assignment == PARTITIONS, "every partition")
        # A rebalance during librdkafka's offset reset leaves a timer behind, which resets the partitions again later.
        wait_until(lambda: fetched_partitions(broker) == PARTITIONS, "a fetch from every partition")

        with client.join(broker, "t", "g", env=env) as second:
            second.wait_for(lambda: len(second.assignment) == 2, "half of the partitions")
            first.wait_for(lambda: first.assignment == PARTITIONS - second.assignment, "the other half")
            write_to_each_partition(broker, "shared")
            for member in (first, second):
                member.wait_for_records(2)
                assert partitions_with("shared", member) == sorted(member.assignment)
            wait_for_commits(broker, 1)
            second.leave()

        first.wait_for(lambda: first.assignment == PARTITIONS, "every partition again")
        write_to_each_partition(broker, "alone")
        first.wait_for_records(6)
        assert partitions_with("alone", first) == sorted(PARTITIONS)


@pytest.fixture(params=[LOG_START - 1, LOG_END + 1000], ids=["below-start", "beyond-end"])
def stranded_broker(request, start_broker):
    """A broker where group `g` has committed an offset outside topic `t`."""
    broker = start_broker(topics=["t"])
    kafka.produce(broker, "t", [str(offset) for offset in range(LOG_END)])
    kafka.commit(broker, "g", "t", request.param)
    kafka.delete_records(broker, "t", LOG_START)
    assert kafka.committed(broker, "g", "t") == [request.param]
    return broker


@each_client()
def test_reset_to_earliest_delivers_every_surviving_record(stranded_broker, client):
    with client.join(stranded_broker, "t", "g", "earliest") as member:
        records = member.wait_for_records(LOG_END - LOG_START)
    assert [int(record["value"]) for record in records] == list(range(LOG_START, LOG_END))


@each_client()
def test_reset_to_latest_delivers_only_new_records(stranded_broker, client):
    with client.join(stranded_broker, "t", "g", "latest") as member:

        def delivered():
            """No client tells when it has reset, so write until a record gets through."""
            kafka.produce(stranded_broker, "t", ["new"])
            return member.records

        member.wait_for(lambda: member.assignment, "an assignment")
        assert member.wait_for(delivered, "a record")[0]["value"] == "new"


@each_client([client for client in CLIENTS if "none" in client.reset_policies])
def test_no_reset_policy_reports_the_error(stranded_broker, client):
    with client.join(stranded_broker, "t", "g", "none") as member:
        member.wait_for_out_of_range()
