"""The registry on logs that users bring: Confluent's, backups, the first release's, and topics that are unfit."""

import json
from pathlib import Path

import pytest

from harness import run_lowmark, wait_until
from harness.registry import Registry, avro_record, compact, read_log, schema_record, write_log

ORDER, USER, CART = avro_record("Order", "sku"), avro_record("User", "email"), avro_record("Cart", "owner")
CHECKPOINT = "POST /admin/checkpoint"


@pytest.fixture
def registry(broker):
    return Registry(broker.registry)


def wait_for_warning(broker, text):
    wait_until(lambda: any("WARN" in line and text in line for line in broker.stderr.splitlines()), text)


def test_each_context_numbers_its_own_ids(broker, registry):
    write_log(broker, [schema_record(":.staging:users", 1, 1, USER), schema_record("orders", 1, 1, ORDER)])
    for _ in ("as replayed", "after a checkpoint"):
        for path, schema in [
            ("/schemas/ids/1", ORDER),
            ("/schemas/ids/1?subject=orders", ORDER),
            ("/schemas/ids/1?subject=unknown", ORDER),
            ("/schemas/ids/1?subject=:.:orders", ORDER),
            ("/schemas/ids/1?subject=:.staging:", USER),
            ("/schemas/ids/1?subject=:.staging:users", USER),
            ("/schemas/ids/1?subject=users", USER),
            ("/contexts/.staging/schemas/ids/1", USER),
            ("/contexts/staging/subjects/users/versions/1", USER),
            ("/subjects/users/versions/latest", USER),
        ]:
            assert registry.schema(path) == schema, path
        registry.ok(CHECKPOINT)
    registry.fails("GET /schemas/ids/1?subject=:.other:", 40403)
    assert registry.get("/schemas/ids/1/subjects?subject=:.staging:") == [":.staging:users"]
    assert registry.look_up("users", USER)["subject"] == ":.staging:users"
    assert [registry.register(subject, CART)["id"] for subject in (":.staging:c", ":.new:c", ":.:c")] == [2, 1, 2]
    guid = registry.get("/schemas/ids/2")["guid"]
    expected = [{"context": ".", "id": 2}, {"context": ".new", "id": 1}, {"context": ".staging", "id": 2}]
    assert registry.get(f"/schemas/guids/{guid}/ids") == expected


def test_listings_stay_within_a_context_unless_they_have_the_wildcard(registry):
    for subject in ("a", "b", ":.x:a", ":.xy:a"):
        registry.register(subject, ORDER)
    assert registry.get("/contexts") == [".", ".x", ".xy"]
    assert registry.get("/contexts?contextPrefix=.xy") == [".xy"]
    assert registry.get("/subjects") == [":.x:a", ":.xy:a", "a", "b"]
    assert registry.get("/subjects?subjectPrefix=:*:a") == [":.x:a", ":.xy:a", "a"]
    assert registry.get("/subjects?subjectPrefix=") == registry.get("/subjects?subjectPrefix=:.:") == ["a", "b"]
    assert registry.get("/subjects?subjectPrefix=:.x:") == registry.get("/contexts/.x/subjects") == [":.x:a"]
    assert [entry["subject"] for entry in registry.get("/schemas")] == ["a", "b"]

    registry.fails("DELETE /contexts/:.x:", 42211)
    registry.ok("DELETE /subjects/:.x:a")
    registry.ok("DELETE /subjects/:.x:a?permanent=true")
    assert registry.get("/contexts") == [".", ".x", ".xy"]
    registry.ok("DELETE /contexts/:.x:")
    assert registry.get("/contexts") == [".", ".xy"]
    assert registry.register(":.x:a", USER)["id"] == 2


def test_a_reference_is_relative_to_its_context(registry):
    registry.register("part", avro_record("Part", "in_default"))
    registry.register(":.x:part", avro_record("Part", "in_x"))
    whole = avro_record("Whole", {"name": "part", "type": "Part"})
    registry.register(":.x:whole", whole, references=[{"name": "Part", "subject": "part", "version": -1}])
    latest = "/subjects/:.x:whole/versions/1"
    assert "in_x" in registry.get(f"{latest}?format=resolved")["schema"]
    assert registry.get(f"{latest}?referenceFormat=qualified")["references"][0]["subject"] == ":.x:part"
    registry.fails("DELETE /subjects/:.x:part", 42206)
    registry.ok("DELETE /subjects/part")


def test_settings_and_imports_apply_to_a_whole_context(registry):
    registry.ok("PUT /config", {"compatibility": "FULL"})
    registry.ok("PUT /contexts/.x/config", {"compatibility": "NONE"})
    registry.ok("PUT /config/:.__GLOBAL:", {"compatibility": "FORWARD"})
    levels = [registry.get(f"/config/{name}?defaultToGlobal=true") for name in ("s", ":.x:s", ":.y:s")]
    assert [level["compatibilityLevel"] for level in levels] == ["FULL", "NONE", "FORWARD"]

    for subject in ("s", ":.x:s"):
        registry.register(subject, ORDER)
    registry.fails("PUT /mode/:.x:", 42205, {"mode": "IMPORT"})
    registry.ok("DELETE /subjects/s")
    registry.ok("DELETE /subjects/:.x:s")
    registry.ok("PUT /mode/:.x:", {"mode": "IMPORT"})
    assert registry.get("/subjects?deleted=true") == ["s"]
    assert registry.register(":.x:t", USER, id=40)["id"] == 40
    assert registry.register("t", USER)["id"] == 2

    registry.ok("PUT /mode/:.x:t", {"mode": "READONLY"})
    registry.ok("DELETE /mode/:.x:?recursive=true")
    assert registry.get("/mode/:.x:t?defaultToGlobal=true") == {"mode": "READWRITE"}


def test_a_checkpoint_refuses_to_erase_what_it_cannot_read(broker, registry):
    unknown = ({"keytype": "FUTURE", "seq": 1, "node": 0}, {"kept": True})
    write_log(broker, [schema_record("xml", 1, 7, "<a/>", schemaType="XML"), unknown])
    assert registry.register("orders", ORDER)["id"] == 8
    assert "offset 0" in registry.fails(CHECKPOINT, 42205)
    assert len(read_log(broker)) == 3
    registry.ok(f"{CHECKPOINT}?drop_skipped=true")
    registry.ok(CHECKPOINT)
    assert compact(unknown[1]) in dict(read_log(broker)).values()


def test_a_backup_made_after_a_checkpoint_is_restored_and_written_to(start_broker, broker, registry):
    registry.register("orders", ORDER)
    registry.register("gone", USER)
    registry.ok("DELETE /subjects/gone")
    registry.ok("DELETE /subjects/gone?permanent=true")
    registry.ok(CHECKPOINT)
    for generation in range(2):
        backup, served = read_log(broker), registry.get("/schemas")
        broker = start_broker()
        registry = Registry(broker.registry)
        write_log(broker, backup)
        assert registry.get("/schemas") == served
        assert registry.register(f"new{generation}", avro_record("New", f"f{generation}"))["id"] == 3 + generation
        assert registry.get("/status")["void_records"] == 0
    registry.ok("DELETE /subjects/orders")
    registry.ok("DELETE /subjects/orders?permanent=true")
    assert registry.get("/subjects?deleted=true") == ["new0", "new1"]


def test_a_tombstone_that_a_console_consumer_printed_as_null_still_deletes(broker, registry):
    key, value = schema_record("gone", 1, 1, ORDER)
    write_log(broker, [(key, value), (key, "null")])
    assert registry.get("/subjects?deleted=true") == []
    assert registry.register("users", USER)["id"] == 2


def test_a_record_is_decoded_in_the_context_of_its_subject(broker, registry, cli):
    write_log(broker, [schema_record("orders", 1, 1, ORDER), schema_record(":.x:users-value", 1, 1, USER)])
    cli("produce users --records -", input=json.dumps({"value": "\0\0\0\0\1\2a"}))
    assert json.loads(cli("consume users --decode")) == {"email": "a"}


def test_a_full_registry_serves_what_it_has_and_names_its_limit(broker, registry):
    write_log(broker, [schema_record(f":.c{number}:s", 1, 1, '"int"') for number in range(999)])
    assert "1000 contexts" in registry.fails("POST /subjects/:.more:s/versions", 42205, {"schema": '"int"'})
    assert registry.register(":.c0:t", '"long"')["id"] == 2


def test_a_backup_restored_behind_other_records_is_reported_and_its_ids_are_kept_back(start_broker, broker, registry):
    registry.register("orders", ORDER)
    other = start_broker()
    write_log(other, [({"keytype": "NOOP", "magic": 0}, None), *read_log(broker)])
    assert Registry(other.registry).get("/status")["void_subjects"] == ["orders"]
    wait_for_warning(other, "new, empty topic")
    assert Registry(other.registry).register("users", USER)["id"] == 2


def test_a_log_of_the_first_format_gives_the_answers_that_its_writer_gave(broker, registry):
    recorded = json.loads((Path(__file__).parent / "data/registry-first-format.json").read_text())
    write_log(broker, recorded["log"])
    for _ in ("as replayed", "after a checkpoint"):
        assert {path: registry.get(path) for path in recorded["answers"]} == recorded["answers"]
        registry.ok(CHECKPOINT)
    assert registry.get("/subjects/:.x:outer/versions/1?format=resolved")["id"] == 2
    assert registry.register(":.x:outer", '"int"')["id"] > 2


def test_a_topic_that_expires_takes_no_writes_until_it_is_cured(start_broker, transport):
    broker = start_broker(topics=["_schemas"], settings={"schema.registry.transport": transport})
    registry = Registry(broker.registry)
    assert "cleanup.policy=compact" in registry.fails("POST /subjects/s/versions", 50001, {"schema": '"int"'})
    assert registry.get("/subjects") == []
    assert "retention" in registry.get("/status")["topic_problem"]
    wait_for_warning(broker, "retention")
    run_lowmark("topics", "alter", "_schemas", "-c", "cleanup.policy=compact", "--bootstrap", broker.kafka)
    assert registry.register("s", '"int"')["id"] == 1


def test_a_topic_of_several_partitions_is_refused(start_broker, transport):
    broker = start_broker(topics=["_schemas:3"], settings={"schema.registry.transport": transport})
    assert "3 partitions" in Registry(broker.registry).fails("GET /subjects", 50001)


def test_its_topics_get_three_replicas_where_there_are_three_brokers(start_broker):
    broker = start_broker("--brokers", 4, settings={"schema.registry.transport": "kafka"})
    Registry(broker.registry).register("s", ORDER)
    for topic in ("_schemas", "_schemas_id_floor"):
        assert len(broker.get(f"/v1/topics/{topic}/partitions/0")["replicas"]) == 3


def test_ids_go_on_counting_after_a_reset_between_restarts(durable_broker):
    registry = Registry(durable_broker.registry)
    for subject in ("s", ":.x:s"):
        registry.register(subject, ORDER)
    durable_broker.crash_and_restart()
    durable_broker.post("/v1/reset", {"force": True})
    durable_broker.crash_and_restart()
    assert [registry.register(subject, USER)["id"] for subject in ("s", ":.x:s")] == [2, 2]
