"""Consumer groups as librdkafka sees them: both protocols, static members, crashes, timeouts and admin calls."""

import signal
import struct
import sys
from contextlib import ExitStack

import pytest
from confluent_kafka import ConsumerGroupState, ConsumerGroupType, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions

from harness import PATIENCE_S, kafka, wait_until

# Sessions are long, so that only an advance of the broker's clock ends one.
SESSION_MS = 600_000
SETTINGS = {"group.consumer.heartbeat.interval.ms": 50, "group.consumer.session.timeout.ms": SESSION_MS}
CLASSIC = {"heartbeat.interval.ms": 50, "session.timeout.ms": SESSION_MS}
PROTOCOLS = {
    "eager": CLASSIC | {"partition.assignment.strategy": "range"},
    "cooperative": CLASSIC | {"partition.assignment.strategy": "cooperative-sticky"},
    "uniform": {"group.protocol": "consumer"},
    "range": {"group.protocol": "consumer", "group.remote.assignor": "range"},
}
COMMON = {"max.poll.interval.ms": SESSION_MS, "reconnect.backoff.max.ms": 100, "auto.offset.reset": "earliest"}
ALL = {("t", index) for index in range(4)}


class Member:
    """A consumer in the group `g` that notes what it is given and what is taken from it."""

    def __init__(self, consumer, topics):
        self.consumer = consumer
        self.held, self.taken, self.errors, self.values = set(), [], [], []
        consumer.subscribe(topics, on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._revoked)

    def _assigned(self, _, partitions):
        self.held |= {(entry.topic, entry.partition) for entry in partitions}

    def _revoked(self, _, partitions):
        self.taken += [(entry.topic, entry.partition) for entry in partitions]
        self.held -= {(entry.topic, entry.partition) for entry in partitions}

    def poll(self):
        message = self.consumer.poll(0.01)
        if message is not None and message.error():
            self.errors.append(message.error())
        elif message is not None:
            self.values.append(message.value())


class Group:
    def __init__(self, broker, cleanup):
        self.broker, self.cleanup = broker, cleanup
        self.admin = AdminClient({"bootstrap.servers": broker.kafka, "reconnect.backoff.max.ms": 100})
        self.members = []

    def join(self, protocol, topics=("t",), instance=None):
        config = COMMON | PROTOCOLS[protocol] | ({"group.instance.id": instance} if instance else {})
        consumer = self.cleanup.enter_context(kafka.consumer(self.broker, "g", config))
        member = Member(consumer, list(topics))
        self.members.append(member)
        self.cleanup.callback(self._withdraw, member)
        return member

    def _withdraw(self, member):
        # Another member's close may have brought an assignment, on which librdkafka's own can hang (its issue 4884).
        if member in self.members and not any(error.code() == KafkaError._FATAL for error in member.errors):
            member.consumer.unsubscribe()
            member.poll()

    def leave(self, member):
        self.members.remove(member)
        member.consumer.close()

    def poll_until(self, condition, what):
        def poll():
            for member in self.members:
                member.poll()
            held = [partition for member in self.members for partition in member.held]
            assert len(held) == len(set(held)), "a partition has two owners"
            return condition()

        return wait_until(poll, what)

    def settle(self, *sizes):
        self.poll_until(lambda: [len(member.held) for member in self.members] == list(sizes), f"shares of {sizes}")

    def describe(self):
        return self.admin.describe_consumer_groups(["g"])["g"].result(PATIENCE_S)

    def listed(self, **filters):
        return [entry.group_id for entry in self.admin.list_consumer_groups(**filters).result(PATIENCE_S).valid]


@pytest.fixture
def start_group(start_broker):
    with ExitStack() as cleanup:
        yield lambda *flags, **options: Group(
            start_broker(*flags, topics=["t:4"], settings=SETTINGS, **options), cleanup
        )


@pytest.fixture
def group(start_group):
    return start_group()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_only_eager_members_give_up_more_than_they_must(group, protocol):
    first = group.join(protocol)
    group.settle(4)
    second = group.join(protocol)
    group.settle(2, 2)
    assert set(first.taken) == (ALL if protocol == "eager" else second.held)
    group.leave(second)
    group.settle(4)


@pytest.mark.parametrize("protocol", ["eager", "uniform"])
def test_a_static_member_restarts_without_a_rebalance(group, protocol):
    stays = group.join(protocol, instance="a")
    group.settle(4)
    restarts = group.join(protocol, instance="b")
    group.settle(2, 2)
    share, taken = set(restarts.held), list(stays.taken)
    group.leave(restarts)
    restarted = group.join(protocol, instance="b")
    group.settle(2, 2)
    assert (restarted.held, stays.taken) == (share, taken)


@pytest.mark.parametrize(("protocol", "loser", "cause"), [("eager", 0, "fenced"), ("uniform", 1, "instance ID")])
def test_two_members_cannot_share_an_instance_id(group, protocol, loser, cause):
    group.join(protocol, instance="a")
    group.settle(4)
    group.join(protocol, instance="a")
    member = group.members[loser]
    wait_until(lambda: member.poll() or member.errors, "a fatal error")
    assert member.errors[0].code() == KafkaError._FATAL
    assert cause in member.errors[0].str()
    winner = group.members[1 - loser]
    wait_until(lambda: winner.poll() or winner.held == ALL, "the other member's assignment")


@pytest.mark.parametrize("protocol", ["eager", "uniform"])
def test_members_and_offsets_survive_a_crash(start_group, protocol):
    group = start_group(durable=True)
    member = group.join(protocol)
    kafka.produce(group.broker, "t", [b"before"])
    group.poll_until(lambda: member.values, "a record")
    member.consumer.commit(asynchronous=False)
    member_id = member.consumer.memberid()

    group.broker.crash_and_restart()
    assert kafka.committed(group.broker, "g", "t") == [1]
    kafka.produce(group.broker, "t", [b"after"])
    group.poll_until(lambda: member.values == [b"before", b"after"], "the next record")
    member.consumer.commit(asynchronous=False)
    assert (member.consumer.memberid(), member.taken) == (member_id, [])
    assert kafka.committed(group.broker, "g", "t") == [2]


@pytest.mark.parametrize("protocol", ["eager", "uniform"])
def test_a_killed_member_holds_its_partitions_until_its_session_ends(group, spawn, protocol):
    config = COMMON | PROTOCOLS[protocol] | {"bootstrap.servers": group.broker.kafka, "group.id": "g"}
    program = f"import confluent_kafka as k\nc = k.Consumer({config})\nc.subscribe(['t'])\nwhile True: c.poll(0.1)"
    kafka.commit(group.broker, "g", "t", 0)  # A group with no offsets would not outlast its members.
    doomed = spawn([sys.executable, "-c", program])
    wait_until(lambda: group.listed(states={ConsumerGroupState.STABLE}), "a stable group")
    doomed.stop(signal.SIGKILL)

    group.broker.post("/v1/clock/advance", {"ms": SESSION_MS // 2})
    assert len(group.describe().members) == 1
    group.broker.post("/v1/clock/advance", {"ms": SESSION_MS})
    assert (group.describe().members, group.describe().state) == ([], ConsumerGroupState.EMPTY)
    group.join(protocol)
    group.settle(4)


@pytest.mark.parametrize("protocol", ["cooperative", "uniform"])
def test_members_follow_the_coordinator_without_losing_partitions(start_group, protocol):
    group = start_group("--brokers", 2)
    first = group.join(protocol)
    group.settle(4)
    # librdkafka never repeats an OffsetFetch that meets the move (its issue 5586), and then cannot finish a revocation.
    group.poll_until(lambda: group.broker.get("/v1/requests?api=OffsetFetch"), "the request for offsets")
    group.broker.post("/v1/coordinators/move", {"broker": 1})
    group.join(protocol)
    group.settle(2, 2)
    assert (len(first.taken), group.describe().coordinator.id) == (2, 1)


def test_a_pattern_takes_in_new_topics_and_partitions(group):
    member = group.join("uniform", topics=["^events-.*"])
    kafka.create_topic(group.broker, "events-1")
    group.settle(1)
    kafka.create_topic(group.broker, "events-2")
    group.admin.create_partitions([NewPartitions("events-1", 2)])["events-1"].result(PATIENCE_S)
    group.settle(3)
    assert member.held == {("events-1", 0), ("events-1", 1), ("events-2", 0)}


@pytest.mark.parametrize("classic", ["eager", "cooperative"])
def test_a_running_group_moves_to_the_new_protocol_and_back(group, classic):
    group.join(classic)
    group.settle(4)
    new = group.join("uniform")
    group.settle(2, 2)
    assert group.describe().type == ConsumerGroupType.CONSUMER
    group.leave(new)
    group.settle(4)
    assert group.describe().type == ConsumerGroupType.CLASSIC


@pytest.mark.parametrize(
    ("protocol", "kind", "assignor"),
    [("cooperative", ConsumerGroupType.CLASSIC, "cooperative-sticky"), ("range", ConsumerGroupType.CONSUMER, "range")],
)
def test_admin_tools_list_describe_and_delete_a_group(group, protocol, kind, assignor):
    member = group.join(protocol)
    group.settle(4)
    member.consumer.commit(offsets=[TopicPartition("t", 0, 7)], asynchronous=False)
    described = group.describe()
    assert (described.type, described.partition_assignor, described.state) == (
        kind,
        assignor,
        ConsumerGroupState.STABLE,
    )
    (found,) = described.members
    assert (found.member_id, found.host) == (member.consumer.memberid(), "/127.0.0.1")
    assert {(entry.topic, entry.partition) for entry in found.assignment.topic_partitions} == ALL
    assert (group.listed(types={kind}), group.listed(states={ConsumerGroupState.EMPTY})) == (["g"], [])
    with pytest.raises(KafkaException, match="NON_EMPTY_GROUP"):
        group.admin.delete_consumer_groups(["g"])["g"].result(PATIENCE_S)

    group.leave(member)
    group.admin.delete_consumer_groups(["g"])["g"].result(PATIENCE_S)
    assert (group.listed(), kafka.committed(group.broker, "g", "t")) == ([], [-1001])


def test_offsets_of_an_unused_group_expire_after_a_week_also_across_a_crash(start_group):
    group, day_ms = start_group(durable=True), 86_400_000
    kafka.commit(group.broker, "g", "t", 7)
    group.broker.post("/v1/clock/advance", {"ms": 6 * day_ms})
    assert kafka.committed(group.broker, "g", "t") == [7]
    group.broker.crash_and_restart()
    group.broker.post("/v1/clock/advance", {"ms": day_ms})
    assert kafka.committed(group.broker, "g", "t") == [-1001]


def test_a_topic_that_is_made_again_does_not_inherit_offsets(start_group):
    group = start_group(durable=True)
    kafka.create_topic(group.broker, "u")
    kafka.commit(group.broker, "g", "u", 7)
    group.broker.crash_and_restart()
    group.admin.delete_topics(["u"])["u"].result(PATIENCE_S)
    kafka.create_topic(group.broker, "u")
    assert kafka.committed(group.broker, "g", "u") == [-1001]


@pytest.mark.parametrize(("ending", "expected"), [("commit_transaction", 2), ("abort_transaction", 1)])
def test_offsets_of_an_open_transaction_wait_out_a_crash(start_group, ending, expected):
    broker = start_group(durable=True).broker
    kafka.commit(broker, "g", "t", 1)
    producer = Producer({"bootstrap.servers": broker.kafka, "transactional.id": "x", "reconnect.backoff.max.ms": 100})
    producer.init_transactions(PATIENCE_S)
    producer.begin_transaction()
    with kafka.consumer(broker, "g") as reader:
        producer.send_offsets_to_transaction([TopicPartition("t", 0, 2)], reader.consumer_group_metadata(), PATIENCE_S)

    broker.crash_and_restart()
    with kafka.consumer(broker, "g", {"isolation.level": "read_uncommitted"}) as reader:
        assert reader.committed([TopicPartition("t", 0)], PATIENCE_S)[0].offset == 1
    getattr(producer, ending)(PATIENCE_S)
    assert kafka.committed(broker, "g", "t") == [expected]
    broker.crash_and_restart()
    assert kafka.committed(broker, "g", "t") == [expected]


def test_the_offsets_topic_compacts_to_the_last_commit_in_kafkas_layout(start_group):
    broker = start_group(durable=True).broker
    with kafka.consumer(broker, "g") as member:
        for offset in range(20):
            member.commit(offsets=[TopicPartition("t", 3, offset)], asynchronous=False)
    broker.post("/v1/topics/__consumer_offsets/partitions/0/compact")
    broker.crash_and_restart()
    (record,) = kafka.read_to_end(broker, "__consumer_offsets")
    assert struct.unpack(">hh1sh1si", record.key()) == (1, 1, b"g", 1, b"t", 3)
    assert struct.unpack(">hqih", record.value()[:-8]) == (3, 19, -1, 0)
    assert kafka.committed(broker, "g", "t", 4)[3] == 19
