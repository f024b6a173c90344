"""What serializers and build tools rely on: lookups by meaning, metadata and rules, settings and parameters."""

import hashlib
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import lowmark_binary
from harness.registry import Registry, avro_record, compact, schema_record, write_log

PAY = avro_record("Pay", "card")
PAY_WITH_MEMO = avro_record("Pay", "card", {"name": "memo", "type": "string", "default": ""})
OWNER = {"properties": {"owner": "payments"}}
RULE = {"name": "c", "kind": "CONDITION", "mode": "WRITE", "type": "CEL", "expr": "true", "disabled": False}
RULES = {"domainRules": [RULE]}
REGISTER = "POST /subjects/s/versions"


@pytest.fixture
def registry(broker):
    return Registry(broker.registry)


def test_avro_is_found_with_its_references_inlined_and_its_properties_in_any_order(registry):
    address = avro_record("Address", "street", namespace="shop")

    def customer(home, **properties):
        return avro_record("Customer", {"name": "home", "type": home}, namespace="shop", **properties)

    registry.register("address", address)
    references = [{"name": "shop.Address", "subject": "address", "version": 1}]
    registered = registry.register("s", customer("shop.Address", a=1, b=2), references=references)
    assert registry.look_up("s", customer(address, b=2, a=1))["id"] == registered["id"]
    assert registry.register("s", customer(address, b=2, a=1)) == registered
    assert registry.schema("/schemas/ids/2?format=resolved") == customer(avro_record("Address", "street"), a=1, b=2)
    registry.fails("POST /subjects/s", 40403, {"schema": compact(customer(address, a=1, b=3))})


def test_metadata_and_rules_are_matched_and_inherited(registry):
    first = registry.register("s", PAY, metadata=OWNER, ruleSet=RULES)
    assert (first["schema"], first["metadata"], first["ruleSet"]) == (compact(PAY), OWNER, RULES)
    assert registry.look_up("s", PAY)["id"] == registry.register("s", PAY)["id"] == 1
    second = registry.register("s", PAY_WITH_MEMO)
    assert (second["version"], second["metadata"], second["ruleSet"]) == (2, OWNER, RULES)

    third = registry.ok(REGISTER, {"metadata": {"properties": {"owner": "billing"}}})
    assert (third["version"], third["schema"], third["ruleSet"]) == (3, compact(PAY_WITH_MEMO), RULES)
    assert [entry["version"] for entry in registry.get("/schemas?ruleType=CEL&latestOnly=true")] == [3]
    assert registry.get("/schemas?ruleType=ENCRYPT") == []
    assert "mode" in registry.fails(REGISTER, 42210, {"ruleSet": {"migrationRules": [RULE]}})


def test_a_config_adds_its_defaults_and_overrides(registry):
    default, override = {"properties": {"a": "default", "b": "default"}}, {"properties": {"c": "override"}}
    registry.ok("PUT /config/s", {"defaultMetadata": default, "overrideMetadata": override, "defaultRuleSet": RULES})
    own = {"properties": {"b": "own", "c": "own"}}
    registered = registry.register("s", PAY, metadata=own)
    assert registered["metadata"] == {"properties": {"a": "default", "b": "own", "c": "override"}}
    assert registered["ruleSet"] == RULES
    assert registry.register("s", PAY, metadata=own) == registered
    assert "defaultRuleSet" not in registry.ok("PUT /config/s", {"defaultRuleSet": None})


def test_version_minus_one_makes_an_older_schema_the_latest_again(registry):
    registry.register("s", PAY)
    registry.register("s", PAY_WITH_MEMO)
    again = registry.register("s", PAY, version=-1)
    assert (again["id"], again["metadata"]) == (3, {"properties": {"confluent:version": "3"}})
    assert registry.register("s", PAY, version=-1) == again


def test_guids_are_confluents(broker, registry):
    metadata = {"sensitive": ["s"], "properties": {"b": "2", "a": "1"}, "tags": {"path": ["y", "x"]}}
    rules = {"domainRules": [{"name": "n", "type": "T", "params": {"k": "v"}, "disabled": True}]}
    hashed = compact(PAY).encode() + b"\1pathxya1b2s" + b"\1nTRANSFORMWRITEREADTkv\1"
    guid = str(uuid.UUID(bytes=hashlib.md5(hashed).digest()))
    write_log(broker, [schema_record("old", 1, 1, PAY, metadata=metadata, ruleSet=rules)])
    assert registry.schema(f"/schemas/guids/{guid}") == PAY
    assert registry.register(":.x:s", PAY, metadata=metadata, ruleSet=rules)["guid"] == guid


@pytest.mark.parametrize(
    "loose",
    [avro_record("A", {"name": "x", "type": "string", "default": None}), avro_record("B", "x", namespace="a-b")],
)
def test_only_a_new_registration_is_validated(broker, registry, loose):
    write_log(broker, [schema_record("old", 1, 7, loose)])
    registry.ok("PUT /mode/copy", {"mode": "IMPORT"})
    replies = [registry.look_up("old", loose), registry.register("old", loose), registry.register("copy", loose, id=7)]
    assert [reply["id"] for reply in replies] == [7, 7, 7]
    registry.fails(REGISTER, 42201, {"schema": compact(loose)})
    registry.ok("PUT /config/s", {"validateNewSchemas": False})
    assert registry.register("s", loose)["id"] == 7


def test_the_lenient_policy_lets_an_open_object_gain_a_property(registry):
    def with_properties(*names, **more):
        schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}, **more}
        return {"schemaType": "JSON", "schema": compact(schema)}

    registry.ok(REGISTER, with_properties("a"))
    registry.fails(REGISTER, 40901, with_properties("a", "b"))
    registry.ok("PUT /config", {"compatibilityPolicy": "LENIENT"})
    registry.fails(REGISTER, 40901, with_properties("a", "b", required=["b"]))
    registry.ok(REGISTER, with_properties("a", "b"))
    registry.ok(f"{REGISTER}?force=true", with_properties("c", required=["c"]))


def test_validate_fields_keeps_reserved_names_free(registry):
    registry.ok("PUT /config", {"validateFields": True})
    registry.register("s", PAY, metadata={"properties": {"confluent:reserved": "memo, pin"}})
    assert "'memo'" in registry.fails(REGISTER, 40901, {"schema": compact(PAY_WITH_MEMO)})
    assert "'pin'" in registry.fails(REGISTER, 40901, {"metadata": {"properties": {"confluent:reserved": "memo"}}})


def test_an_alias_stands_for_its_subject(registry):
    registry.register("s", PAY)
    registry.ok("PUT /config/other", {"alias": "s"})
    assert registry.register("other", PAY_WITH_MEMO)["version"] == 2
    assert registry.get("/subjects/other/versions/latest")["subject"] == "s"
    assert registry.get("/subjects") == ["s"]
    assert registry.get("/schemas?subjectPrefix=oth&aliases=true")[0]["aliases"] == ["other"]


def test_parameters_and_settings_are_honoured_or_refused(broker, registry):
    registry.register("s", PAY)
    registry.register("s", PAY_WITH_MEMO)
    registry.ok("DELETE /subjects/s/versions/1")
    assert registry.get("/subjects/s/versions?deletedAsNegative=true") == [-1, 2]
    assert registry.get("/schemas/ids/1?fetchMaxId=true")["maxId"] == 2
    clusters = registry.get("/v1/metadata/id")["scope"]["clusters"]
    assert clusters["kafka-cluster"] == broker.get("/v1/cluster")["cluster_id"]
    assert "is not a valid version id" in registry.fails("GET /subjects/s/versions/0", 42202)
    for line, body, name in [
        ("GET /schemas/ids/1?findTags=PII", None, "findTags"),
        ("GET /schemas/ids/1?format=ignore_extensions", None, "ignore_extensions"),
        ("GET /schemas?resourceType=topic", None, "resourceType"),
        (REGISTER, {"schema": '"int"', "propagateSchemaTags": True}, "propagateSchemaTags"),
        ("PUT /config", {"compatibility": "FULL", "validateRules": True}, "validateRules"),
        ("PUT /config", {"compatibilityPolicy": "LOGICAL"}, "compatibilityPolicy"),
    ]:
        assert name in registry.fails(line, 422, body)


def test_large_bodies_and_many_parses_fit_in_one_gibibyte(spawn, broker):
    command = ["prlimit", f"--as={1 << 30}", lowmark_binary(), "registry", "--json", "--listen", "127.0.0.1:0"]
    process = spawn([*command, "--rpc", broker.rpc])
    registry = Registry(json.loads(process.wait_for(lambda: process.stdout, "its address")[0])["registry"])
    items = "[" + '{"a":0},' * 750_000 + "0]"
    for line, field, code in [
        (REGISTER, "metadata", 42209),
        (REGISTER, "ruleSet", 42209),
        (REGISTER, "references", 42201),
        ("PUT /config", "defaultMetadata", 413),
    ]:
        assert "bytes" in registry.fails(line, code, f'{{"schema": "\\"int\\"", "{field}": {{"a": {items}}}}}')

    wide = [avro_record(f"R{number}", *(f"f{field}" for field in range(500))) for number in range(32)]
    with ThreadPoolExecutor(len(wide)) as pool:
        ids = {reply["id"] for reply in pool.map(lambda schema: registry.register(schema["name"], schema), wide)}
    assert len(ids) == len(wide)
