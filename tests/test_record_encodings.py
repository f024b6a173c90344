"""JSON to the registry's wire format and back, held against Confluent's serializers in both directions."""

import base64
import datetime
import json
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, json_format, message_factory, timestamp_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from fidelity.wire import unsigned_varint, varint
from harness import AdminError, kafka, run_lowmark

RECORDS = "/v1/topics/t/records"


def avro_record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


PRICE = {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}
AVRO_CUSTOMER = avro_record("shop.Customer", name="string")
AVRO_ORDER = avro_record(
    "shop.Order",
    id="long",
    customer="shop.Customer",
    note=["null", "string"],
    paid="boolean",
    weight="float",
    ratio="double",
    state={"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
    lines={"type": "array", "items": "int"},
    tags={"type": "map", "values": ["null", "int"]},
    raw="bytes",
    code={"type": "fixed", "name": "Code", "size": 2},
    price=PRICE,
    refund=PRICE | {"type": "fixed", "name": "Refund", "size": 9},
    at={"type": "long", "logicalType": "timestamp-millis"},
    parent=["null", "Order"],
)
ORDER = {
    "id": -(2**63),
    "customer": {"name": "Zoë"},
    "note": "by the door",
    "paid": True,
    "weight": 0.5,
    "ratio": 0.1,
    "state": "PAID",
    "lines": [1, -2, 2**31 - 1],
    "tags": {"a": None, "b": 7},
    "raw": "\x00\xff",
    "code": "ab",
    "price": "123456789012345678.90",
    "refund": "-1.28",
    "at": 1000,
    "parent": None,
}
NATIVE_ORDER = ORDER | {
    "raw": b"\x00\xff",
    "code": b"ab",
    "price": Decimal(ORDER["price"]),
    "refund": Decimal(ORDER["refund"]),
    "at": datetime.datetime.fromtimestamp(1, datetime.UTC),
}
PROTO_CUSTOMER = 'syntax = "proto3"; package shop; message Customer { string name = 1; }'
PROTO_ORDER = """
    syntax = "proto3"; package shop; import "customer.proto"; import "google/protobuf/timestamp.proto";
    message Order { int64 order_id = 1; Customer customer = 2; google.protobuf.Timestamp at = 3; int32 count = 4; }
    message Events { message Unused {} message Paid { repeated double amounts = 1; } }
"""


@pytest.fixture
def registry(broker):
    return SchemaRegistryClient({"url": broker.registry})


def context(headers=None):
    return SerializationContext("t", MessageField.VALUE, headers)


def register(broker, schema, part="value", **fields):
    text = schema if isinstance(schema, str) else json.dumps(schema)
    return broker.post(f"/v1/topics/t/schemas/{part}", {"schema": text} | fields)["id"]


def encode(broker, *values, **fields):
    """Writes the values encoded, and returns the bytes of every value in the topic."""
    broker.post(RECORDS, {"records": [{"value": value} | fields for value in values], "encode": True})
    return [message.value() for message in kafka.read_to_end(broker, "t")]


def decoded(broker, cli):
    """The topic's records, on which the admin API and the command line must agree."""
    records = broker.get(RECORDS)["records"]
    assert cli.json("consume t --decode") == records
    return records


def refusal(broker, value):
    with pytest.raises(AdminError) as refused:
        broker.post(RECORDS, {"records": [{"value": value}], "encode": True})
    return str(refused.value)


def test_avro_agrees_with_confluent(broker, cli, registry):
    registry.register_schema("customer", Schema(json.dumps(AVRO_CUSTOMER), "AVRO"))
    schema = Schema(json.dumps(AVRO_ORDER), "AVRO", [SchemaReference("shop.Customer", "customer", 1)])
    order, native = ORDER | {"parent": ORDER}, NATIVE_ORDER | {"parent": NATIVE_ORDER}
    kafka.produce(broker, "t", [AvroSerializer(registry, schema)(native, context())])
    assert [(record["value"], record["value_schema_id"]) for record in decoded(broker, cli)] == [(order, 2)]
    theirs, ours = encode(broker, order)
    assert ours == theirs
    assert AvroDeserializer(registry)(ours, context()) == native


def test_a_schema_that_is_named_in_a_header_is_found(broker, cli, registry):
    serializer = AvroSerializer(
        registry, json.dumps(AVRO_CUSTOMER), conf={"schema.id.serializer": header_schema_id_serializer}
    )
    written = context([])
    kafka.produce(broker, "t", [serializer({"name": "Ada"}, written)], headers=written.headers)
    cli("produce t --encode --records -", input=cli("consume t --decode --json"))
    assert [record["value"] for record in decoded(broker, cli)] == [{"name": "Ada"}] * 2


def test_avro_takes_defaults_and_either_spelling_of_a_union(broker, cli):
    twins = ["null", avro_record("a.Paid", id="int"), avro_record("a.Refunded", id="int")]
    schema = avro_record("Event", what=twins, price=PRICE)
    schema["fields"][1]["default"] = "\u0001"
    register(broker, schema)
    given = [{}, {"what": {"id": 1}, "price": 12.3}, {"what": {"a.Paid": {"id": 1}}}, {"what": {"Refunded": {"id": 1}}}]
    encode(broker, *given)
    assert [tuple(record["value"].values()) for record in decoded(broker, cli)] == [
        (None, "0.01"),
        ({"id": 1}, "12.30"),
        ({"id": 1}, "0.01"),
        ({"a.Refunded": {"id": 1}}, "0.01"),
    ]


def test_avro_says_where_a_value_does_not_fit(broker):
    broker.post("/v1/topics/customer/schemas/value", {"schema": json.dumps(AVRO_CUSTOMER)})
    register(broker, AVRO_ORDER, references=[{"name": "shop.Customer", "subject": "customer-value", "version": 1}])
    for change, cause in [
        ({"lines": [1, 2**31]}, "at /lines/1: expected a whole number of 32 bits"),
        ({"customer": {}}, "at /customer/name: the field is missing"),
        ({"customer": {"name": "A", "age": 3}}, "at /customer: unknown field `age`"),
        ({"parent": ORDER | {"state": "LOST"}}, "at /parent/state: expected one of NEW, PAID"),
        ({"price": "1.234"}, "at /price: expected a decimal"),
        ({"price": 123456789012345678.9}, "at /price: expected a decimal"),
        ({"weight": 1e60}, "at /weight"),
        ({"code": "abc"}, "at /code: expected 2 bytes"),
    ]:
        assert cause in refusal(broker, ORDER | change)


def protobuf_class(registry, name):
    """Builds the class from the descriptors that the registry serves."""
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    for subject, file_name in [("customer.proto", "customer.proto"), ("t-value", "order.proto")]:
        served = registry.get_latest_version(subject, fmt="serialized").schema.schema_str
        file = FileDescriptorProto.FromString(base64.b64decode(served))
        file.name = file_name
        pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


@pytest.mark.parametrize(
    ("message", "value"),
    [
        ("shop.Order", {"order_id": 2**60 + 1, "customer": {"name": "Zoë"}, "at": "2020-01-01T00:00:00Z", "count": 0}),
        ("shop.Events.Paid", {"amounts": [1.5, -2.0]}),
    ],
)
def test_protobuf_agrees_with_confluent(broker, cli, registry, message, value):
    registry.register_schema("customer.proto", Schema(PROTO_CUSTOMER, "PROTOBUF"))
    references = [{"name": "customer.proto", "subject": "customer.proto", "version": 1}]
    register(broker, PROTO_ORDER, file_name="order.proto", references=references)
    kind = protobuf_class(registry, message)
    native = json_format.ParseDict(value, kind())
    serializer = ProtobufSerializer(kind, registry)
    kafka.produce(broker, "t", [serializer(native, context())])
    assert [(record["value"], record["value_message"]) for record in decoded(broker, cli)] == [(value, message)]
    theirs, ours = encode(broker, value, **({} if message == "shop.Order" else {"value_message": message}))
    assert ours == theirs
    assert ProtobufDeserializer(kind, {}, registry)(ours, context()) == native
    assert "at /customer/name" in refusal(broker, {"customer": {"name": 5}})
    assert "colour" in refusal(broker, {"colour": "red"})


def test_json_schema_agrees_with_confluent(broker, cli, registry):
    customer = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    order = {"title": "Order", "type": "object", "properties": {"customer": {"$ref": "customer.json"}}}
    registry.register_schema("customer", Schema(json.dumps(customer), "JSON"))
    schema = Schema(json.dumps(order), "JSON", [SchemaReference("customer.json", "customer", 1)])
    value = {"customer": {"name": "Zoë"}}
    kafka.produce(broker, "t", [JSONSerializer(schema, registry)(value, context())])
    assert [record["value"] for record in decoded(broker, cli)] == [value]
    _, ours = encode(broker, value)
    assert JSONDeserializer(None, schema_registry_client=registry)(ours, context()) == value
    assert "at /customer/name: want string" in refusal(broker, {"customer": {"name": 5}})


def test_the_command_line_encodes_keys_and_values_and_loads_nothing_of_a_bad_file(broker, cli):
    assert "register one under the subject t-value" in cli.error("produce t --encode 1")
    register(broker, '"long"', "key")
    register(broker, AVRO_CUSTOMER)
    lines = '{"key": 7, "value": {"name": "Ada"}}\n{"key": 8, "value": null}\n'
    assert "line 3: the value does not fit" in cli.error("produce t --encode --records -", input=lines + '{"value": 1}')
    cli("produce t --encode --records -", input=lines)
    cli("produce t --encode --key 9", '{"name": "Bo"}')
    assert cli("consume t --decode --verbose") == '0\t0\t7\t{"name":"Ada"}\n0\t1\t8\tnull\n0\t2\t9\t{"name":"Bo"}\n'
    assert cli("consume t --decode --key 9") == '{"name":"Bo"}\n'
    assert [record["key"] for record in broker.get(f"{RECORDS}?search=Ada")["records"]] == [7]


def test_plain_json_in_a_topic_with_a_schema_gets_a_warning(broker, cli):
    plain = {"records": [{"key": "k", "value": {"name": "Ada"}}]}
    assert broker.post(RECORDS, plain)["warnings"] == []
    assert cli.json("consume t --decode") != []
    assert [topic["name"] for topic in broker.get("/v1/topics")] == ["t"], "looking for a schema creates no topic"
    register(broker, AVRO_CUSTOMER)
    (warning,) = broker.post(RECORDS, plain)["warnings"]
    assert "t-value has a schema" in warning
    assert broker.post(RECORDS, plain | {"encode": True})["warnings"] == []
    assert warning in run_lowmark("produce", "t", "{}", env=cli.env).stderr


def test_what_cannot_be_decoded_keeps_its_bytes_and_says_why(broker, cli):
    nulls = register(broker, {"type": "array", "items": "null"})
    chain = register(broker, avro_record("Link", next=["null", "Link"]), "key")
    prefix = b"\0\0\0\0"
    cases = {
        prefix + bytes([99]) + b"x": "no schema 99",
        prefix + bytes([nulls]) + b"\0\0": "left over",
        prefix + bytes([nulls]) + b"\xfe\xff\xff\xff\xff\xff\xff\xff\x7f": "values in one Avro key or value",
        prefix + bytes([chain]) + b"\x02" * 100_000: "levels of nesting",
        prefix + bytes([chain]) + b"\x04": "outside the union",
        prefix + bytes([chain]): "cut short",
    }
    kafka.produce(broker, "t", cases, key=(65).to_bytes(8))
    for record, (stored, cause) in zip(broker.get(RECORDS)["records"], cases.items(), strict=True):
        assert (base64.b64decode(record["value_base64"]), "key_error" in record) == (stored, False)
        assert cause in record["value_error"]


def length_delimited(number, payload):
    return bytes([number << 3 | 2]) + unsigned_varint(len(payload)) + payload


def test_a_protobuf_record_whose_json_would_pass_a_limit_stays_undecoded(broker):
    fields = " ".join(f"int32 f{number} = {number};" for number in range(3, 300))
    text = f"""syntax = "proto3"; import "google/protobuf/any.proto";
        message M {{ google.protobuf.Any packed = 1; repeated M items = 2; {fields} }}"""
    schema_id = register(broker, text, file_name="m.proto")

    def packed(levels, items_between=0):
        message = b""
        for _ in range(levels):
            message = length_delimited(1, length_delimited(1, b"type.googleapis.com/M") + length_delimited(2, message))
            for _ in range(items_between):
                message = length_delimited(2, message)
        return message

    cases = {
        packed(16): None,
        packed(17): "levels of Any",
        packed(2, 60): "levels of nested messages",
        length_delimited(2, b"") * 10_000: "values in one Protobuf key or value",
    }
    kafka.produce(broker, "t", [b"\0" + schema_id.to_bytes(4) + b"\0" + message for message in cases])
    for record, cause in zip(broker.get(RECORDS)["records"], cases.values(), strict=True):
        assert cause in record["value_error"] if cause else "value_error" not in record


def test_a_page_ends_by_the_size_of_its_records_once_decoded(broker, cli):
    nulls = register(broker, {"type": "array", "items": "null"})
    # Nulls take no bytes, so this is 100,000 of them.
    kafka.produce(broker, "t", [b"\0" + nulls.to_bytes(4) + varint(100_000) + b"\0"] * 30)
    first = broker.get(RECORDS)
    assert 0 < len(first["records"]) < 30
    assert first["next"] == f"0:{len(first['records'])}"
    assert [(record["offset"], len(record["value"])) for record in broker.read("t")] == [
        (n, 100_000) for n in range(30)
    ]
    assert len(cli.json("consume t --decode")) == 30
