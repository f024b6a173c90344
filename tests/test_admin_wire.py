"""The admin APIs at every version, errors included.

A test that needs only the `shared_broker` broker states what Apache Kafka 3.9 answers too, unless it says not.
"""

import socket
import struct
import uuid

import pytest
from kafka.protocol.admin import DescribeTopicPartitionsRequest
from kafka.record.default_records import DefaultRecordBatchBuilder

from harness import Broker, wait_until
from harness.kafka import create_topic, produce
from harness.wire import call

TOPIC, BROKER, GROUP, UNKNOWN_TYPE = 2, 4, 32, 64
SET, DELETE, APPEND, SUBTRACT = range(4)
FROM_TOPIC, FROM_BROKER, FROM_CLUSTER, FROM_SETTINGS, FROM_DEFAULT = range(1, 6)
UNKNOWN_TOPIC, NOT_LEADER, INVALID_TOPIC, UNSUPPORTED_VERSION, INVALID_PARTITIONS = 3, 6, 17, 35, 37
INVALID_ASSIGNMENT, INVALID_CONFIG, INVALID_REQUEST, POLICY_VIOLATION, SECURITY_DISABLED = 39, 40, 42, 44, 54
PREFERRED_LEADER_NOT_AVAILABLE, ELIGIBLE_LEADERS_NOT_AVAILABLE, ELECTION_NOT_NEEDED = 80, 83, 84

ANY_ACL = {"resource_type_filter": 1, "pattern_type_filter": 1, "operation": 1, "permission_type": 1}
ONE_ACL = (TOPIC, "t", 3, "User:a", "*", 3, 3)


@pytest.fixture(scope="module")
def shared_broker():
    with Broker(
        settings={"message.max.bytes": 2000, "log.retention.hours": 2, "ssl.key.password": "hunter2"}
    ) as broker:
        yield broker


def new_topic(broker, partitions=1, configs=None, prefix="t"):
    name = f"{prefix}-{uuid.uuid4().hex}"
    create_topic(broker, name, partitions, configs)
    wait_until(lambda: describe(broker, TOPIC, name), "the topic")
    return name


def codes(entries):
    return [entry["error_code"] for entry in entries]


def describe(broker, kind, name, keys=None, version=4):
    reply = call(broker.kafka, "DescribeConfigs", version, resources=[(kind, name, keys)], include_synonyms=True)
    return {config["name"]: config for config in reply["results"][0]["configs"]}


def wait_for_own_configs(broker, topic, expected):
    """Kafka shows a change a moment after it acknowledges it."""

    def own():
        configs = describe(broker, TOPIC, topic).values()
        return {config["name"]: config["value"] for config in configs if config["config_source"] == FROM_TOPIC}

    wait_until(lambda: own() == expected, f"the configs {expected}")


def alter(broker, kind, name, *changes, version=1, validate_only=False):
    resources = [(kind, name, list(changes))]
    reply = call(broker.kafka, "IncrementalAlterConfigs", version, resources=resources, validate_only=validate_only)
    return reply["responses"][0]["error_code"]


@pytest.mark.parametrize("version", range(1, 5))
def test_a_topic_config_shows_its_source_and_what_it_overrides(shared_broker, version):
    topic = new_topic(shared_broker, configs={"max.message.bytes": "1000"})
    configs = describe(shared_broker, TOPIC, topic, ["max.message.bytes", "retention.ms", "no.such"], version)
    assert {name: (config["value"], config["config_source"]) for name, config in configs.items()} == {
        "max.message.bytes": ("1000", FROM_TOPIC),
        "retention.ms": ("7200000", FROM_DEFAULT),
    }
    assert [tuple(synonym.values()) for synonym in configs["max.message.bytes"]["synonyms"]] == [
        ("max.message.bytes", "1000", FROM_TOPIC),
        ("message.max.bytes", "2000", FROM_SETTINGS),
        ("message.max.bytes", "1048588", FROM_DEFAULT),
    ]
    assert configs["retention.ms"].get("config_type") == (5 if version >= 3 else None)


def test_a_broker_describes_itself_without_its_secrets(shared_broker):
    configs = describe(shared_broker, BROKER, "0")
    assert "hunter2" not in str(configs)
    assert configs["ssl.key.password"]["is_sensitive"]
    assert configs["num.partitions"]["read_only"]
    assert not configs["log.retention.ms"]["read_only"]
    assert configs["node.id"]["value"] == "0"
    assert configs["advertised.listeners"]["value"] == f"PLAINTEXT://{shared_broker.kafka}"


@pytest.mark.parametrize("version", range(1, 5))
def test_each_described_resource_fails_alone_unless_its_type_is_unknown(shared_broker, version):
    def errors(*resources):
        resources = [(*resource, None) for resource in resources]
        return codes(call(shared_broker.kafka, "DescribeConfigs", version, resources=resources)["results"])

    assert errors((TOPIC, "absent"), (TOPIC, "a b"), (BROKER, "")) == [UNKNOWN_TOPIC, INVALID_TOPIC, 0]
    assert errors((BROKER, "1"), (BROKER, "x")) == [INVALID_REQUEST] * 2
    assert errors((UNKNOWN_TYPE, "g"), (BROKER, "")) == [INVALID_REQUEST] * 2


def test_describe_configs_v0_marks_defaults(shared_broker):
    """Kafka 3.9 never sets the flag."""

    def text(value):
        return struct.pack(">h", len(value)) + value.encode()

    topic = new_topic(shared_broker, configs={"flush.ms": "5"})
    resource = b"\x02" + text(topic)
    body = (
        struct.pack(">hhihi", 32, 0, 7, -1, 1) + resource + struct.pack(">i", 2) + text("flush.ms") + text("segment.ms")
    )
    host, port = shared_broker.kafka.split(":")
    with socket.create_connection((host, int(port))) as connection, connection.makefile("rb") as replies:
        connection.sendall(struct.pack(">i", len(body)) + body)
        reply = replies.read(*struct.unpack(">i", replies.read(4)))
    head = struct.pack(">iiih", 7, 0, 1, 0) + text("") + resource + struct.pack(">i", 2)
    own, default = text("flush.ms") + text("5") + b"\0\0\0", text("segment.ms") + text("604800000") + b"\0\1\0"
    assert reply in (head + own + default, head + default + own)


@pytest.mark.parametrize("version", range(3))
def test_alter_configs_replaces_everything(shared_broker, version):
    topic = new_topic(shared_broker, configs={"flush.ms": "5"})

    def replace(*configs, validate_only=False):
        resources = [(TOPIC, topic, list(configs))]
        reply = call(shared_broker.kafka, "AlterConfigs", version, resources=resources, validate_only=validate_only)
        return reply["responses"][0]["error_code"]

    assert replace(("segment.ms", "9")) == 0
    assert replace(("segment.ms", "8"), validate_only=True) == 0
    assert replace(("segment.ms", "0")) == INVALID_CONFIG
    assert replace(("segment.ms", None)) == INVALID_REQUEST
    wait_for_own_configs(shared_broker, topic, {"segment.ms": "9"})


@pytest.mark.parametrize("version", range(2))
def test_incremental_changes_leave_the_rest_alone(shared_broker, version):
    topic = new_topic(shared_broker, configs={"flush.ms": "5"})
    for change, expected in [
        (("cleanup.policy", APPEND, "compact"), {"flush.ms": "5", "cleanup.policy": "delete,compact"}),
        (("cleanup.policy", APPEND, "compact"), {"flush.ms": "5", "cleanup.policy": "delete,compact"}),
        (("cleanup.policy", SUBTRACT, "delete"), {"flush.ms": "5", "cleanup.policy": "compact"}),
        (("flush.ms", SET, "6"), {"flush.ms": "6", "cleanup.policy": "compact"}),
        (("flush.ms", DELETE, None), {"cleanup.policy": "compact"}),
    ]:
        assert alter(shared_broker, TOPIC, topic, ("segment.ms", SET, "9"), version=version, validate_only=True) == 0
        assert alter(shared_broker, TOPIC, topic, change, version=version) == 0
        wait_for_own_configs(shared_broker, topic, expected)


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (("retention.ms", SET, "soon"), INVALID_CONFIG),
        (("retenton.ms", SET, "1"), INVALID_CONFIG),
        (("retention.ms", APPEND, "1"), INVALID_CONFIG),
        (("cleanup.policy", APPEND, "shred"), INVALID_CONFIG),
        (("retention.ms", SET, None), INVALID_REQUEST),
        (("flush.ms", SET, "7"), INVALID_REQUEST),
    ],
)
def test_one_bad_change_fails_all_of_its_resource(shared_broker, change, error):
    topic = new_topic(shared_broker)
    assert alter(shared_broker, TOPIC, topic, ("flush.ms", SET, "6"), change) == error
    wait_for_own_configs(shared_broker, topic, {})


@pytest.mark.parametrize(
    ("kind", "name", "change", "error"),
    [
        (TOPIC, "absent", ("flush.ms", SET, "1"), UNKNOWN_TOPIC),
        (TOPIC, "absent", ("flush.ms", SET, "x"), INVALID_CONFIG),
        (TOPIC, "a b", ("flush.ms", SET, "1"), INVALID_TOPIC),
        (TOPIC, "", ("flush.ms", SET, "1"), INVALID_REQUEST),
        (GROUP, "", ("consumer.session.timeout.ms", SET, "50000"), INVALID_REQUEST),
        (BROKER, "1", ("log.retention.ms", SET, "1"), INVALID_REQUEST),
        (BROKER, "0", ("num.partitions", SET, "2"), INVALID_REQUEST),
        (BROKER, "0", ("log.retention.ms", SET, "soon"), INVALID_REQUEST),
        (BROKER, "0", ("log.retention.ms", APPEND, "1"), INVALID_CONFIG),
        (BROKER, "", ("sasl.kerberos.service.name", SET, "x"), INVALID_REQUEST),
    ],
)
def test_a_bad_alteration_gets_kafkas_error(shared_broker, kind, name, change, error):
    assert alter(shared_broker, kind, name, change) == error


@pytest.mark.parametrize("api", ["AlterConfigs", "IncrementalAlterConfigs"])
def test_a_resource_may_be_altered_once_in_a_request(shared_broker, api):
    """Kafka 3.9 sends no reply to such an AlterConfigs."""
    resources = [(TOPIC, new_topic(shared_broker), [])] * 2
    assert codes(call(shared_broker.kafka, api, 0, resources=resources)["responses"]) == [INVALID_REQUEST] * 2


@pytest.mark.parametrize("version", range(4))
def test_partitions_can_only_be_added(shared_broker, version):
    topic = new_topic(shared_broker, 2)

    def grow(*topics, validate_only=False):
        fields = {"topics": list(topics), "timeout_ms": 10_000, "validate_only": validate_only}
        return codes(call(shared_broker.kafka, "CreatePartitions", version, **fields)["results"])

    assert grow((topic, 9, None), validate_only=True) == [0]
    assert grow((topic, 9, None), (topic, 8, None)) == [INVALID_REQUEST]
    assert grow(("absent", 9, None)) == [UNKNOWN_TOPIC]
    for count, replicas in [(4, [0]), (3, [7]), (3, [0, 0]), (3, [])]:
        assert grow((topic, count, [(replicas,)])) == [INVALID_ASSIGNMENT]
    assert grow((topic, 3, [([0],)])) == [0]
    assert grow((topic, 3, None)) == grow((topic, -1, None)) == [INVALID_PARTITIONS]


@pytest.mark.parametrize("version", range(2))
def test_describe_cluster_lists_brokers_and_no_controllers(shared_broker, version):
    reply = call(shared_broker.kafka, "DescribeCluster", version, include_cluster_authorized_operations=True)
    assert [f"{node['host']}:{node['port']}" for node in reply["brokers"]] == [shared_broker.kafka]
    assert (reply["controller_id"], reply["authorized_operations"]) == (0, [5, 7, 8, 9, 10, 11, 12])
    assert [call(shared_broker.kafka, "DescribeCluster", 1, endpoint_type=kind)["error_code"] for kind in (2, 3)] == [
        114,
        115,
    ]


@pytest.mark.parametrize("version", range(1, 5))
def test_log_dirs_report_the_size_of_the_partitions_asked_for(shared_broker, version):
    topic = new_topic(shared_broker, 3)
    produce(shared_broker, topic, [b"x" * 1000])
    (folder,) = call(shared_broker.kafka, "DescribeLogDirs", version, topics=[(topic, [0, 1, 9]), ("absent", [0])])[
        "results"
    ]
    (found,) = folder["topics"]
    assert {part["partition_index"]: part["partition_size"] for part in found["partitions"]} == {0: 1070, 1: 0}
    assert version < 4 or 0 < folder["usable_bytes"] <= folder["total_bytes"]
    (folder,) = call(shared_broker.kafka, "DescribeLogDirs", version, topics=None)["results"]
    assert [len(found["partitions"]) for found in folder["topics"] if found["name"] == topic] == [3]


def test_describe_producers_shows_the_last_write(shared_broker):
    topic = new_topic(shared_broker)
    produce(shared_broker, topic, [b"a", b"b"], config={"enable.idempotence": True}, timestamp=4_000_000_000_000)
    reply = call(shared_broker.kafka, "DescribeProducers", 0, topics=[(topic, [0, 9]), ("absent", [0]), ("a b", [0])])
    assert [codes(found["partitions"]) for found in reply["topics"]] == [[0, 3], [UNKNOWN_TOPIC], [INVALID_TOPIC]]
    (producer,) = reply["topics"][0]["partitions"][0]["active_producers"]
    assert list(producer.values())[1:] == [0, 1, 4_000_000_000_000, -1, -1]


def test_topic_partitions_come_a_page_at_a_time(shared_broker):
    first, second = new_topic(shared_broker, 3, prefix="a"), new_topic(shared_broker, 1, prefix="b")

    def page(limit, cursor=None):
        fields = {"topics": [("z absent",), ("missing",), (second,), (first,)], "response_partition_limit": limit}
        cursor = cursor and DescribeTopicPartitionsRequest.Cursor(topic_name=cursor[0], partition_index=cursor[1])
        reply = call(shared_broker.kafka, "DescribeTopicPartitions", 0, cursor=cursor, **fields)
        indexes = [
            topic["error_code"] or [part["partition_index"] for part in topic["partitions"]]
            for topic in reply["topics"]
        ]
        return indexes, reply["next_cursor"] and tuple(reply["next_cursor"].values())

    assert page(0) == ([[0]], (first, 1))
    assert page(2, (first, 1)) == ([[1, 2]], (second, 0))
    assert page(2, (second, 0)) == ([[0], UNKNOWN_TOPIC, INVALID_TOPIC], None)
    assert page(2, ("other", 0)) == page(2, (first, -1)) == ([INVALID_REQUEST] * 4, None)
    everything = call(shared_broker.kafka, "DescribeTopicPartitions", 0, topics=[], response_partition_limit=2000)
    assert {first, second} <= {topic["name"] for topic in everything["topics"]}


def elect(address, topics, version=2, election_type=0):
    reply = call(address, "ElectLeaders", version, election_type=election_type, topic_partitions=topics)
    return [code for topic in reply["replica_election_results"] for code in codes(topic["partition_result"])]


@pytest.mark.parametrize("version", range(3))
def test_a_preferred_leader_needs_no_election(shared_broker, version):
    assert elect(shared_broker.kafka, [(new_topic(shared_broker), [0, 9])], version) == [
        ELECTION_NOT_NEEDED,
        UNKNOWN_TOPIC,
    ]
    assert elect(shared_broker.kafka, None, version) == []


@pytest.mark.parametrize("version", range(1, 4))
def test_acls_are_disabled(shared_broker, version):
    assert call(shared_broker.kafka, "DescribeAcls", version, **ANY_ACL)["error_code"] == SECURITY_DISABLED
    assert (
        codes(call(shared_broker.kafka, "CreateAcls", version, creations=[ONE_ACL] * 2)["results"])
        == [SECURITY_DISABLED] * 2
    )
    assert codes(call(shared_broker.kafka, "DeleteAcls", version, filters=[ONE_ACL])["filter_results"]) == [
        SECURITY_DISABLED
    ]


@pytest.mark.parametrize("version", range(2))
def test_there_are_no_quotas_or_reassignments(shared_broker, version):
    def quotas(*components):
        reply = call(shared_broker.kafka, "DescribeClientQuotas", version, components=list(components))
        return reply["error_code"] or reply["entries"]

    assert quotas(("user", 0, "alice"), ("client-id", 2, None)) == []
    assert quotas(("user", 0, None)) == quotas(("ip", 2, None), ("user", 2, None)) == INVALID_REQUEST
    assert quotas(("planet", 2, None)) == UNSUPPORTED_VERSION
    reply = call(shared_broker.kafka, "ListPartitionReassignments", 0, topics=None)
    assert (reply["error_code"], reply["topics"]) == (0, [])


def test_a_stopped_broker_is_fenced_and_an_election_gives_it_its_partition_back(start_broker):
    broker = start_broker("--brokers", 2, topics=["t:1"])
    other = broker.kafka.split(",")[1]

    def partition():
        found = call(other, "DescribeTopicPartitions", 0, topics=[("t",)])["topics"][0]["partitions"][0]
        return found["leader_id"], found["isr_nodes"], found["offline_replicas"]

    def fenced(include):
        nodes = call(other, "DescribeCluster", 2, include_fenced_brokers=include)["brokers"]
        return {node["broker_id"]: node["is_fenced"] for node in nodes}

    broker.post("/v1/brokers/0/stop")
    assert (fenced(False), fenced(True)) == ({1: False}, {0: True, 1: False})
    assert partition() == (1, [1], [0])
    assert elect(other, None) == [PREFERRED_LEADER_NOT_AVAILABLE]
    broker.post("/v1/brokers/0/start")
    assert elect(other, [("t", [0])], election_type=1) == [ELECTION_NOT_NEEDED]
    assert elect(other, None) == [0]
    assert partition() == (0, [0, 1], [])


def test_a_broker_knows_only_the_partitions_that_it_replicates(start_broker):
    broker = start_broker("--brokers", 2, topics=["t:2"], settings={"default.replication.factor": 1})
    other = broker.kafka.split(",")[1]
    (topic,) = call(other, "DescribeLogDirs", 4, topics=None)["results"][0]["topics"]
    assert [partition["partition_index"] for partition in topic["partitions"]] == [1]
    assert codes(call(other, "DescribeProducers", 0, topics=[("t", [0, 1])])["topics"][0]["partitions"]) == [
        NOT_LEADER,
        0,
    ]
    broker.post("/v1/brokers/0/stop")
    assert elect(other, [("t", [0])], election_type=1) == [ELIGIBLE_LEADERS_NOT_AVAILABLE]


def test_without_verification_a_stray_write_hangs_a_transaction(start_broker):
    broker = start_broker(topics=["t:1"])
    batch = DefaultRecordBatchBuilder(2, 0, True, producer_id=7, producer_epoch=0, base_sequence=0, batch_size=1000)
    batch.append(0, None, None, b"stray", [])
    fields = {
        "transactional_id": "x",
        "acks": -1,
        "timeout_ms": 10_000,
        "topic_data": [("t", [(0, bytes(batch.build()))])],
    }

    def write():
        return codes(call(broker.kafka, "Produce", 7, **fields)["responses"][0]["partition_responses"])

    assert write() != [0]
    assert alter(broker, BROKER, "", ("transaction.partition.verification.enable", SET, "false")) == 0
    assert write() == [0]
    (partition,) = call(broker.kafka, "DescribeProducers", 0, topics=[("t", [0])])["topics"][0]["partitions"]
    assert [producer["current_txn_start_offset"] for producer in partition["active_producers"]] == [0]


def test_oversized_requests_are_refused_and_change_nothing(start_broker):
    broker = start_broker(topics=["t:1"])
    results = call(broker.kafka, "DescribeConfigs", 4, resources=[(TOPIC, "t", ["flush.ms"])] * 103)["results"]
    assert codes(results) == [0] * 101 + [INVALID_REQUEST] * 2
    for operation in (SET, APPEND):
        assert alter(broker, TOPIC, "t", ("cleanup.policy", operation, "delete," * 5000 + "delete")) == INVALID_CONFIG
    assert alter(broker, TOPIC, "t", ("\t" * 32_000, SET, "1"), version=0) == INVALID_CONFIG
    assert alter(broker, BROKER, "", *[(f"confluent.{n}", SET, "") for n in range(1001)]) == INVALID_REQUEST
    assert codes(call(broker.kafka, "CreatePartitions", 0, topics=[("t", 2**31 - 1, None)])["results"]) != [0]
    assert describe(broker, BROKER, "") == {}
    wait_for_own_configs(broker, "t", {})


@pytest.mark.parametrize(
    ("api", "versions", "fields"),
    [
        ("DescribeConfigs", range(1, 5), {"resources": [(TOPIC, "t", None)]}),
        ("AlterConfigs", range(3), {"resources": [(TOPIC, "t", [])]}),
        ("IncrementalAlterConfigs", range(2), {"resources": [(TOPIC, "t", [])]}),
        ("CreatePartitions", range(4), {"topics": [("t", 2, None)]}),
        ("DescribeCluster", range(3), {}),
        ("DescribeLogDirs", range(1, 5), {"topics": None}),
        ("DescribeProducers", range(1), {"topics": [("t", [0])]}),
        ("DescribeTopicPartitions", range(1), {"topics": [("t",)]}),
        ("ElectLeaders", range(3), {"topic_partitions": [("t", [0])]}),
        ("ListPartitionReassignments", range(1), {}),
        ("DescribeAcls", range(1, 4), ANY_ACL),
        ("CreateAcls", range(1, 4), {"creations": [ONE_ACL]}),
        ("DeleteAcls", range(1, 4), {"filters": [ONE_ACL]}),
        ("DescribeClientQuotas", range(2), {"components": []}),
    ],
)
def test_an_injected_error_is_reported_at_every_version(start_broker, api, versions, fields):
    broker = start_broker(topics=["t:1"])
    broker.add_fault(api=api, action="error", error=POLICY_VIOLATION, times=0)
    for version in versions:
        assert f"'error_code': {POLICY_VIOLATION}" in str(call(broker.kafka, api, version, **fields))
