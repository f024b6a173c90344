"""ACLs, with one listener for an anonymous guest and one on which users log in."""

import base64
import json
from contextlib import closing
from urllib.request import ProxyHandler, Request, build_opener

import grpc
import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicCollection, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewTopic,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from fidelity.wire import Api, Connection, Partition, batch, pack, string
from harness import PATIENCE_S, wait_until, wire
from harness.rpc import LogClient
from harness.specs import Filler, request_specs

AUTHORIZER = {"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer"}
SETTINGS = AUTHORIZER | {
    "super.users": "User:nobody; User:admin",
    "listeners": "PLAINTEXT://:0,SASL_PLAINTEXT://:0",
    "sasl.users": "admin:pw,alice:pw",
}
# The APIs that Kafka answers for anyone. Those that list things leave out what the principal may not see.
OPEN = {"ApiVersions", "DescribeCluster", "ListGroups", "ListTransactions", "SaslAuthenticate", "SaslHandshake"}
LITERAL, PREFIXED = ResourcePatternType.LITERAL, ResourcePatternType.PREFIXED
ALLOW, DENY = AclPermissionType.ALLOW, AclPermissionType.DENY
EVERY_ACL = AclBindingFilter(
    ResourceType.ANY, None, ResourcePatternType.ANY, None, None, AclOperation.ANY, AclPermissionType.ANY
)


def start(start_broker, settings=None, **options):
    flags = ["--kafka-version", "4.4", "--listener", "127.0.0.1:0=127.0.0.1"]
    return start_broker(*flags, settings=SETTINGS | (settings or {}), **options)


def as_user(broker, name):
    login = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanisms": "PLAIN", "sasl.password": "pw"}
    return login | {"bootstrap.servers": broker.addresses["listeners"][0][0], "sasl.username": name}


def results(futures):
    return [future.result(PATIENCE_S) for future in futures.values()]


def acl(name, operation, kind=ResourceType.TOPIC, pattern=LITERAL, permission=ALLOW, who="User:ANONYMOUS", host="*"):
    return AclBinding(kind, name, pattern, who, host, operation, permission)


def grant(broker, *acls):
    admin = AdminClient(as_user(broker, "admin"))
    results(admin.create_acls(list(acls)))


def guest_write(broker, topic):
    with Connection(broker.kafka) as link:
        return Partition(link, topic).produce(batch())["error"]


def make_secrets(broker):
    """Makes a topic, group, transactional id, ACL and user that are all called "secret". Returns the topic's id."""
    config = as_user(broker, "admin")
    admin = AdminClient(config)
    results(admin.create_topics([NewTopic("secret")]))
    grant(broker, acl("secret", AclOperation.READ, who="User:secret"))
    credential = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_256, 4096)
    results(admin.alter_user_scram_credentials([UserScramCredentialUpsertion("secret", credential, b"pw")]))
    with closing(Consumer(config | {"group.id": "secret"})) as consumer:
        consumer.commit(offsets=[TopicPartition("secret", 0, 1)], asynchronous=False)
    producer = Producer(config | {"transactional.id": "secret", "transaction.timeout.ms": 600_000})
    producer.init_transactions(PATIENCE_S)
    producer.begin_transaction()
    producer.produce("secret", b"secret")
    assert producer.flush(PATIENCE_S) == 0
    (topic,) = results(admin.describe_topics(TopicCollection(["secret"])))
    return base64.b64decode(str(topic.topic_id) + "==", altchars=b"-_")


def state(broker):
    admin = AdminClient(as_user(broker, "admin"))
    acls = admin.describe_acls(EVERY_ACL).result(PATIENCE_S)
    users = admin.describe_user_scram_credentials().result(PATIENCE_S)
    return [broker.get(path) for path in ("/v1/topics", "/v1/topics/secret", "/v1/groups")], acls, list(users)


def walk(broker, link, topic_id, null_lists=False, name=b"secret", **fields):
    """Sends each version of each API about `name`. Gives each one's reply, and the errors that it journaled."""
    offered = link.call(Api.API_VERSIONS, 0, b"")
    offered.take("h")
    values = {"string": name, "bytes": b"", "records": batch(times=[1]), "uuid": topic_id, "Acks": -1}
    values |= {"ResourceType": 2, "bool": True, "ValidateOnly": False, "MemberEpoch": 0}
    values |= {"ResourceTypeFilter": 2, "Operation": 3, "PermissionType": 3} | fields
    answers = {}
    for key, oldest, newest in offered.each(lambda: offered.take("hhh")):
        spec = request_specs()[key]
        for version in range(max(oldest, 3 if key == Api.PRODUCE else 0), newest + 1):
            reply = link.call(key, version, Filler(spec, version, values, null_lists).body()).read()
            (entry,) = broker.get("/v1/requests?client_id=walker&limit=1")
            answers[spec["name"].removesuffix("Request"), version] = reply, entry["error"] or ""
    return answers


def test_a_denied_principal_neither_reads_changes_nor_learns_of_a_resource_through_any_api(start_broker):
    broker = start(start_broker)
    with Connection(broker.kafka, "walker") as guest:
        absent = [walk(broker, guest, bytes(16), null_lists) for null_lists in (False, True)]
        topic_id = make_secrets(broker)
        before = state(broker)
        present = [walk(broker, guest, bytes(16), null_lists) for null_lists in (False, True)]
        by_id = walk(broker, guest, topic_id, name=b"guess")
    assert state(broker) == before
    assert present == absent
    assert [api for api, (reply, _) in by_id.items() if b"secret" in reply] == []
    undenied = {api for (api, _), (_, error) in by_id.items() if not error.endswith("AUTHORIZATION_FAILED")}
    assert undenied == OPEN


def test_a_group_and_a_transactional_id_of_its_own_give_a_principal_no_topic(start_broker):
    broker = start(start_broker)
    topic_id = make_secrets(broker)
    kinds = (ResourceType.GROUP, ResourceType.TRANSACTIONAL_ID)
    grant(broker, *(acl("own", AclOperation.ALL, kind) for kind in kinds))
    before = broker.get("/v1/topics/secret")
    own = dict.fromkeys(["GroupId", "GroupsNames", "GroupIds", "TransactionalId", "TransactionalIds"], b"own")
    with Connection(broker.kafka, "walker") as guest:
        walk(broker, guest, topic_id, **own)
        by_id = walk(broker, guest, topic_id, name=b"guess", **own)
    assert broker.get("/v1/topics/secret") == before
    assert [api for api, (reply, _) in by_id.items() if b"secret" in reply] == []
    entries = broker.get("/v1/requests?client_id=walker&topic=secret")
    assert {"OffsetCommit", "TxnOffsetCommit", "ShareFetch"} <= {entry["api"] for entry in entries}
    assert [entry["api"] for entry in entries if entry["applied"] or not entry["error"]] == []


def test_a_super_user_is_denied_nothing(start_broker):
    broker = start(start_broker)
    topic_id = make_secrets(broker)
    with Connection(broker.addresses["listeners"][0][0], "walker") as admin:
        admin.call(17, 1, string("PLAIN"))
        admin.call(36, 0, pack("i", 9) + b"\0admin\0pw")
        answers = walk(broker, admin, topic_id)
    assert [api for api, (_, error) in answers.items() if "AUTHORIZATION" in error] == []


def test_a_denial_beats_a_permission_and_names_hosts_and_principals_narrow_it(start_broker):
    topics = ["pay-in", "pay-out", "other", "far", "hers"]
    broker = start(start_broker, topics=topics)
    grant(
        broker,
        acl("pay-", AclOperation.ALL, pattern=PREFIXED, host="127.0.0.1"),
        acl("pay-out", AclOperation.WRITE, permission=DENY, who="User:*"),
        acl("far", AclOperation.WRITE, host="192.0.2.1"),
        acl("hers", AclOperation.WRITE, who="User:alice"),
    )
    assert [guest_write(broker, topic) for topic in topics] == [0, 29, 29, 29, 29]

    guest = AdminClient({"bootstrap.servers": broker.kafka})
    assert set(guest.list_topics(timeout=PATIENCE_S).topics) == {"pay-in", "pay-out"}
    (described,) = results(guest.describe_topics(TopicCollection(["pay-out"]), include_authorized_operations=True))
    assert AclOperation.READ in described.authorized_operations
    assert AclOperation.WRITE not in described.authorized_operations


def test_allow_everyone_opens_only_what_has_no_acl(start_broker):
    broker = start(start_broker, {"allow.everyone.if.no.acl.found": "true"}, topics=["open", "hers"])
    grant(broker, acl("hers", AclOperation.READ, who="User:alice"))
    assert [guest_write(broker, topic) for topic in ("open", "hers")] == [0, 29]


def test_a_service_needs_its_topics_and_its_group_and_no_more(start_broker):
    broker = start(start_broker, topics=["t"])
    grant(broker, *(acl("t", operation, who="User:alice") for operation in (AclOperation.READ, AclOperation.WRITE)))
    producer = Producer(as_user(broker, "alice") | {"enable.idempotence": True})
    producer.produce("t", b"hello")
    assert producer.flush(PATIENCE_S) == 0

    def first_message():
        with closing(Consumer(as_user(broker, "alice") | {"group.id": "g", "auto.offset.reset": "earliest"})) as reader:
            reader.subscribe(["t"])
            return reader.poll(PATIENCE_S)

    assert first_message().error().code() == KafkaError.GROUP_AUTHORIZATION_FAILED
    grant(broker, acl("g", AclOperation.READ, ResourceType.GROUP, who="User:alice"))
    assert first_message().value() == b"hello"


def test_a_pattern_is_assigned_only_the_topics_that_its_subscriber_may_describe(start_broker):
    broker = start(start_broker, {"group.consumer.heartbeat.interval.ms": 50}, topics=["pay-in:1", "pay-out:1"])
    grant(broker, acl("g", AclOperation.READ, ResourceType.GROUP), acl("pay-in", AclOperation.READ))

    def assigned():
        consumer.poll(0.05)
        members = [member for group in broker.groups() for member in group["members"]]
        return {partition["topic"] for member in members for partition in member["partitions"]}

    config = {"bootstrap.servers": broker.kafka, "group.id": "g", "group.protocol": "consumer"}
    with closing(Consumer(config)) as consumer:
        consumer.subscribe(["^pay-.*"])
        assert wait_until(assigned, "an assignment") == {"pay-in"}
        grant(broker, acl("pay-out", AclOperation.READ))
        wait_until(lambda: assigned() == {"pay-in", "pay-out"}, "the topic that it may now describe")
        grant(broker, acl("pay-in", AclOperation.DESCRIBE, permission=DENY))
        wait_until(lambda: assigned() == {"pay-out"}, "the loss of the topic that is now denied")


def test_a_topic_is_deleted_by_its_own_permission_or_the_clusters(start_broker):
    broker = start(start_broker, topics=["kept", "own", "other"])

    def delete(*topics):
        reply = wire.call(broker.kafka, "DeleteTopics", 1, topic_names=topics, timeout_ms=5000)
        return [topic["error_code"] for topic in reply["responses"]]

    grant(broker, acl("own", AclOperation.DELETE), acl("k", AclOperation.DESCRIBE, pattern=PREFIXED))
    assert delete("kept", "known-to-be-missing", "own", "other", "missing") == [29, 3, 0, 29, 29]
    grant(broker, acl("kafka-cluster", AclOperation.DELETE, ResourceType.BROKER))
    assert delete("kept", "other", "missing") == [0, 0, 3]


def test_acls_are_found_by_filter_deleted_and_kept_across_a_restart(start_broker):
    broker = start(start_broker, topics=["ab"], durable=True)
    acls = [acl("a", AclOperation.WRITE, pattern=PREFIXED), acl("*", AclOperation.READ), acl("b", AclOperation.READ)]
    grant(broker, *acls)
    broker.crash_and_restart()
    assert guest_write(broker, "ab") == 0

    admin = AdminClient(as_user(broker, "admin"))
    applying = AclBindingFilter(
        ResourceType.TOPIC, "ab", ResourcePatternType.MATCH, None, None, AclOperation.ANY, AclPermissionType.ANY
    )
    assert sorted(admin.describe_acls(applying).result(PATIENCE_S)) == sorted(acls[:2])
    assert sorted(results(admin.delete_acls([applying]))[0]) == sorted(acls[:2])
    assert admin.describe_acls(EVERY_ACL).result(PATIENCE_S) == acls[2:]
    assert guest_write(broker, "ab") == 29
    with pytest.raises(KafkaException, match="only valid name for the CLUSTER"):
        grant(broker, acl("mine", AclOperation.ALTER, ResourceType.BROKER))


def test_grpc_obeys_the_acls_and_the_registry_needs_none(start_broker):
    broker = start(start_broker, topics=["t"])
    with LogClient(broker.rpc) as log:
        calls = [log.GetOffsets, log.Consume, log.Produce, log.DeleteRecords, log.CreateTopic]
        for call in [*calls, lambda **fields: next(log.Subscribe(**fields))]:
            with pytest.raises(grpc.RpcError) as refused:
                call(topic="t")
            assert refused.value.code() == grpc.StatusCode.PERMISSION_DENIED
        grant(broker, acl("t", AclOperation.READ, host="127.0.0.1"))
        assert log.GetOffsets(topic="t").high_watermark == 0
    schema = json.dumps({"schema": '"string"'}).encode()
    request = Request(f"{broker.registry}/subjects/s/versions", schema, {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=PATIENCE_S) as reply:
        assert json.load(reply)["id"] == 1


def test_an_authorizer_without_a_kafka_version_is_a_warning(start_broker):
    broker = start_broker(topics=["t"], settings=AUTHORIZER)
    assert guest_write(broker, "t") == 0
    assert "ACLs are enforced only with --kafka-version" in broker.stderr
