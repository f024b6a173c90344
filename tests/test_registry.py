"""confluent-kafka's serializers against the registry, and what only the real binary shows: logs, kills, restarts."""

import json
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    SchemaRegistryError,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, message_factory, text_format, timestamp_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from harness import PATIENCE_S, AdminError, kafka, run_lowmark, wait_until

HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))
TRANSPORT = "schema.registry.transport"
POLICY = "schema.registry.on.truncation"
ORDER = {"id": 7, "customer": {"name": "Ada Lovelace"}}
AVRO_CUSTOMER = {"type": "record", "name": "shop.Customer", "fields": [{"name": "name", "type": "string"}]}
AVRO_ORDER = {
    "type": "record",
    "name": "shop.Order",
    "fields": [{"name": "id", "type": "int"}, {"name": "customer", "type": "shop.Customer"}],
}
PROTO_CUSTOMER = """
    name: "shop/customer.proto" package: "shop" syntax: "proto3"
    message_type { name: "Customer" field { name: "name" number: 1 type: TYPE_STRING label: LABEL_OPTIONAL } }
"""
PROTO_ORDER = """
    name: "shop/order.proto" package: "shop" syntax: "proto3"
    dependency: "shop/customer.proto" dependency: "google/protobuf/timestamp.proto"
    message_type { name: "Unused" }
    message_type {
        name: "Order"
        field { name: "id" number: 1 type: TYPE_INT32 label: LABEL_OPTIONAL }
        field { name: "customer" number: 2 type: TYPE_MESSAGE type_name: ".shop.Customer" label: LABEL_OPTIONAL }
        field { name: "at" number: 3 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" label: LABEL_OPTIONAL }
    }
"""


@pytest.fixture
def broker(start_broker, transport):
    return start_broker(durable=True, topics=["orders"], settings={TRANSPORT: transport})


def client(broker):
    """A new client, so that nothing is answered from a cache."""
    return SchemaRegistryClient({"url": broker.registry, "max.retries": 0})


def call(url, method="GET", body=None):
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"}, method=method)
    try:
        with HTTP.open(request, timeout=PATIENCE_S) as reply:
            return reply.status, json.load(reply)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


def read(url):
    with HTTP.open(url, timeout=PATIENCE_S) as reply:
        return reply.read()


def fixed(size):
    return json.dumps({"type": "fixed", "name": "F", "size": size})


def register(url, subject, size):
    status, reply = call(f"{url}/subjects/{subject}/versions", "POST", {"schema": fixed(size)})
    assert status == 200, reply
    return reply["id"]


def warnings(broker):
    return [line for line in broker.stderr.splitlines() if "WARN" in line and "_schemas" in line]


def round_trip(broker, value, serializer, make_deserializer):
    """Reads the value back after a crash, so the schemas come from a replay of the log."""
    context = SerializationContext("orders", MessageField.VALUE, [])
    payload = serializer(value, context)
    kafka.produce(broker, "orders", [payload], headers=context.headers)
    broker.crash_and_restart()
    (message,) = kafka.read_to_end(broker, "orders")
    context = SerializationContext("orders", MessageField.VALUE, message.headers())
    return make_deserializer(client(broker))(message.value(), context)


def order_class():
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    for text in (PROTO_CUSTOMER, PROTO_ORDER):
        pool.AddSerializedFile(text_format.Parse(text, FileDescriptorProto()).SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Order"))


@pytest.mark.parametrize("conf", [{}, {"schema.id.serializer": header_schema_id_serializer}], ids=["id", "guid"])
def test_avro_round_trips_with_a_reference(broker, conf):
    client(broker).register_schema("customer", Schema(json.dumps(AVRO_CUSTOMER), "AVRO"))
    schema = Schema(json.dumps(AVRO_ORDER), "AVRO", [SchemaReference("shop.Customer", "customer", 1)])
    assert round_trip(broker, ORDER, AvroSerializer(client(broker), schema, conf=conf), AvroDeserializer) == ORDER
    assert client(broker).get_referenced_by("customer", 1) == [2]


def test_json_schema_round_trips_with_a_reference(broker):
    customer = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    order = {"title": "Order", "type": "object", "properties": {"customer": {"$ref": "customer.json"}}}
    client(broker).register_schema("customer", Schema(json.dumps(customer), "JSON"))
    schema = Schema(json.dumps(order), "JSON", [SchemaReference("customer.json", "customer", 1)])
    serializer = JSONSerializer(schema, client(broker))
    assert round_trip(broker, ORDER, serializer, lambda sr: JSONDeserializer(None, schema_registry_client=sr)) == ORDER
    assert client(broker).get_latest_version("orders-value").schema.references == schema.references


def test_protobuf_round_trips_with_an_import(broker):
    order = order_class()
    value = order(**ORDER, at={"seconds": 5})
    serializer = ProtobufSerializer(order, client(broker))
    assert round_trip(broker, value, serializer, lambda sr: ProtobufDeserializer(order, {}, sr)) == value
    assert client(broker).get_subjects() == ["orders-value", "shop/customer.proto"]
    assert "message Order" in client(broker).get_latest_version("orders-value").schema.schema_str


def test_protobuf_registered_as_text_serves_a_serializer_that_registers_nothing(broker):
    customer = 'syntax = "proto3"; package shop; message Customer { string name = 1; }'
    text = """
        syntax = "proto3"; package shop; import "shop/customer.proto"; import "google/protobuf/timestamp.proto";
        message Unused {} message Order { int32 id = 1; Customer customer = 2; google.protobuf.Timestamp at = 3; }
    """
    client(broker).register_schema("customer", Schema(customer, "PROTOBUF"))
    references = [SchemaReference("shop/customer.proto", "customer", 1)]
    client(broker).register_schema("orders-value", Schema(text, "PROTOBUF", references))
    order = order_class()
    serializer = ProtobufSerializer(order, client(broker), {"auto.register.schemas": False, "use.latest.version": True})
    value = order(**ORDER)
    assert round_trip(broker, value, serializer, lambda sr: ProtobufDeserializer(order, {}, sr)) == value


def test_the_client_manages_levels_and_deletions(broker):
    first, second = Schema(fixed(1), "AVRO"), Schema(fixed(2), "AVRO")
    client(broker).register_schema("a/b", first)
    assert not client(broker).test_compatibility("a/b", second)
    with pytest.raises(SchemaRegistryError) as refusal:
        client(broker).register_schema("a/b", second)
    assert refusal.value.http_status_code == 409
    client(broker).set_compatibility("a/b", "none")
    assert client(broker).get_compatibility("a/b") == "NONE"
    assert client(broker).register_schema("a/b", second) == 2
    assert client(broker).lookup_schema("a/b", second).version == 2
    assert client(broker).delete_version("a/b", 1) == 1
    assert client(broker).delete_subject("a/b") == [2]
    assert client(broker).get_subjects(deleted=True) == ["a/b"]


@pytest.mark.parametrize(("policy", "status"), [("warn", 200), ("refuse", 503)])
def test_a_cut_history_is_logged_once_and_the_broker_keeps_running(start_broker, transport, policy, status):
    broker = start_broker(durable=True, topics=["orders"], settings={TRANSPORT: transport, POLICY: policy})
    assert [register(broker.registry, f"s{n}", n) for n in range(1, 5)] == [1, 2, 3, 4]
    broker.post("/v1/topics/_schemas/partitions/0/truncate", {"before": 3})
    broker.crash_and_restart()
    assert [call(f"{broker.registry}/subjects")[0] for _ in range(3)] == [status] * 3
    assert kafka.produce(broker, "orders", [b"still here"]) == [0]
    broker.stop()
    (line,) = warnings(broker)
    assert "offset 3" in line


def test_a_checkpoint_needs_no_warning_and_a_malformed_record_gets_one(broker):
    register(broker.registry, "s", 1)
    assert call(f"{broker.registry}/admin/checkpoint", "POST") == (200, {"start_offset": 1, "records": 1})
    (offset,) = kafka.produce(broker, "_schemas", [b"{"], key=b"not json")
    broker.crash_and_restart()
    assert call(f"{broker.registry}/subjects") == (200, ["s"])
    broker.stop()
    (line,) = warnings(broker)
    assert f"malformed record at offset {offset}" in line


def test_a_standalone_registry_shares_the_log_and_exits_cleanly(broker, start_registry):
    process, url = start_registry(broker)
    assert register(url, "a", 1) == 1
    assert register(broker.registry, "b", 2) == 2
    assert call(f"{url}/subjects") == (200, ["a", "b"])
    assert process.stop() == 0


def test_a_registry_killed_before_its_checkpoint_truncates_loses_nothing(broker, start_registry, transport):
    process, url = start_registry(broker)
    register(url, "a", 1)
    api = "rpc.DeleteRecords" if transport == "rpc" else "DeleteRecords"
    rule = broker.add_fault(api=api, topic="_schemas", action="hold")
    with ThreadPoolExecutor() as pool:
        checkpoint = pool.submit(call, f"{url}/admin/checkpoint", "POST")
        broker.wait_for_hits(rule)
        process.kill()
        assert isinstance(checkpoint.exception(), OSError)
    broker.crash_and_restart()
    broker.post("/v1/clock/advance", {"ms": 30 * 24 * 3600 * 1000})
    assert call(f"{broker.registry}/subjects") == (200, ["a"])
    assert call(f"{broker.registry}/status")[1]["history"] == "whole"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "--bootstrap"),
        (["--rpc", "127.0.0.1:1", "--set", f"{POLICY}=ignore"], "warn or refuse"),
        (["--rpc", "127.0.0.1:1", "--set", "schema.registry.on.truncaton=warn"], "schema.registry.on.truncaton"),
    ],
)
def test_the_registry_command_names_a_mistake(flags, cause):
    done = run_lowmark("registry", "--listen", "127.0.0.1:0", *flags, check=False)
    assert done.returncode != 0
    assert cause in done.stderr


def test_replay_on_startup_needs_no_request(start_broker, transport):
    broker = start_broker(settings={TRANSPORT: transport, "schema.registry.replay.on.startup": "true"})
    wait_until(lambda: b"\nlowmark_registry_replays_total 1\n" in read(f"{broker.admin}/metrics"), "a replay")
    assert call(f"{broker.registry}/subjects") == (200, [])
    assert b"\nlowmark_registry_replays_total 1\n" in read(f"{broker.registry}/metrics")


def test_a_restart_does_not_register_a_topics_schemas_again(broker):
    topic = {"name": "payments", "partitions": 2, "value_schema": {"schema": fixed(1)}}
    broker.post("/v1/topics", topic)
    assert client(broker).delete_subject("payments-value") == [1]
    broker.crash_and_restart()
    assert client(broker).get_subjects() == []
    assert kafka.watermarks(broker, "payments", partition=1) == (0, 0)
    with pytest.raises(AdminError, match="partitions"):
        broker.post("/v1/topics", topic | {"partitions": 3})
    assert client(broker).get_subjects() == []
