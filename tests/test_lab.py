"""The admin API: every route with its errors, and the rules on the gRPC service."""

import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from harness import PATIENCE_S, AdminError, run_lowmark
from harness.rpc import LogClient, error_info

LOG = "/v1/topics/t/partitions/0"


@pytest.fixture
def lab(start_broker):
    """Partition 0 of `t` holds three batches of three records."""
    broker = start_broker("--brokers", 2, topics=["t:2"])
    broker.post(f"{LOG}/append", [{"count": 3}] * 3)
    return broker


@pytest.fixture
def log(lab):
    with LogClient(lab.rpc) as client:
        yield client


def send(url, method, path, body=None, headers=None):
    """One request with no header but those given. Returns the status and the body's text."""
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=PATIENCE_S)
    try:
        connection.request(method, path, body, headers or {})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()
    finally:
        connection.close()


def failure(call, **fields):
    with pytest.raises(grpc.RpcError) as caught:
        call(**fields)
    return caught.value


def offsets(reply):
    return [record.offset for record in reply.records]


def rule(**fields):
    return {"api": "Fetch", "action": "hold"} | fields


BAD_RULES = [
    ({}, "`api` is required"),
    ({"api": "Fetch"}, "`action` is required"),
    (rule(api="Fecth"), '`api`: "Fecth" is no API here; did you mean "Fetch"?'),
    (rule(action="lose_repl"), 'did you mean "lose_reply"?'),
    (rule(topik="t"), "unknown field `topik`; did you mean `topic`?"),
    (rule(ms=5), '`ms`: the action "hold" has no such field'),
    (rule(action="delay"), "`ms` is required"),
    (rule(action="delay", ms=-1), "`ms`: expected a whole number"),
    (rule(action="error", error="OFSET_OUT_OF_RANGE"), 'did you mean "OFFSET_OUT_OF_RANGE"?'),
    (rule(action="error", error=0), "`error`: 0 is not"),
    (rule(action="truncate", before=-2), "`before`"),
    (rule(at="later"), "`at`"),
    (rule(times="often"), "`times`"),
    (rule(topic=" t"), "`topic`"),
    (rule(partition=-1), "`partition`"),
    (rule(broker=2), "`broker`: There is no broker 2"),
    (rule(api="rpc.Consume", broker=0), "`broker`"),
    (rule(api="Produce", action="one_batch"), "`action`"),
    (rule(api="Heartbeat", topic="t"), "`topic`"),
    (rule(api="Metadata", topic="t", partition=0), "`partition`"),
    (rule(api="Heartbeat", action="truncate", before=1), "`topic`"),
    (rule(client_id="lowmark-registry"), "`topic`"),
    ([rule()], "expected an object"),
]
BAD_POSTS = [
    *(("/v1/faults", body, 400, cause) for body, cause in BAD_RULES),
    (f"{LOG}/truncate", {}, 400, "`before` is required"),
    (f"{LOG}/truncate", {"befor": 1}, 400, "did you mean `before`?"),
    (f"{LOG}/truncate", {"before": "1"}, 400, "`before`: expected a whole number"),
    (f"{LOG}/truncate", {"before": 10}, 400, "`before`: offset 10 is out of range; the valid range is 0 to 9"),
    (f"{LOG}/truncate", {"before": -2}, 400, "`before`"),
    ("/v1/topics/t/partitions/2/truncate", {"before": 0}, 404, "its partitions are 0 to 1"),
    ("/v1/topics/u/partitions/0/truncate", {"before": 0}, 404, "no such topic"),
    ("/v1/topics/t/partitions/x/truncate", {"before": 0}, 400, "`partition`"),
    (f"{LOG}/append", {}, 400, "`records`"),
    (f"{LOG}/append", [], 400, "`batches`"),
    (f"{LOG}/append", {"count": 1, "codec": "brotli"}, 400, "`codec`"),
    (f"{LOG}/append", {"count": 1, "values": ["a"]}, 400, "only one of"),
    (f"{LOG}/append", {"keys": ["a"], "values": ["a", "b"]}, 400, "equally long"),
    (f"{LOG}/append", [{"count": 1}, {"records": [{"kye": 1}]}], 400, "`batches[1]`: `records[0]`: unknown field"),
    (f"{LOG}/append", [{"count": 1}, {"values": ['",' * 600_000]}], 400, "`batches[1]`: `records`"),
    (f"{LOG}/append", {"records": [{"value_base64": "?"}]}, 400, "`value_base64`"),
    (f"{LOG}/append", {"values": [0] * 250_000}, 413, "at most 250000 items"),
    (f"{LOG}/append", {"count": 4_000_000_000}, 400, "at most 1000000"),
    (f"{LOG}/append", {"count": 1, "producer": {"epoch": -1}}, 400, "`producer`"),
    (f"{LOG}/append", {"transaction": "commit"}, 409, "`transaction`"),
    (f"{LOG}/compact", {}, 400, "cleanup.policy"),
    (f"{LOG}/leader", {}, 400, "`broker` is required"),
    (f"{LOG}/leader", {"broker": 2}, 400, "`broker`"),
    (f"{LOG}/leader", {"broker": 1, "lose_from": 10}, 400, "`lose_from`"),
    (f"{LOG}/watermark", {"hold": "yes"}, 400, "`hold`"),
    ("/v1/brokers/2/stop", {}, 404, "no broker 2"),
    ("/v1/brokers/-1/start", {}, 404, "no broker -1"),
    ("/v1/brokers/0/stop", {"now": True}, 400, "`now`"),
    ("/v1/coordinators/move", {"broker": 2}, 400, "`broker`"),
    ("/v1/clock/advance", {"ms": -1}, 400, "`ms`"),
    ("/v1/clock/advance", {"ms": 2**63}, 400, "`ms`"),
    ("/v1/reset", {"forse": True}, 400, "did you mean `force`?"),
    ("/v1/nothing", {}, 404, "no route"),
    ("/v1/requests", {}, 405, "does not take POST"),
]
BAD_GETS = [
    ("/v1/faults/1", 404, "id 1"),
    ("/v1/faults/x", 404, "`id`"),
    ("/v1/faults/1?wait_hits=x", 400, "`wait_hits`"),
    ("/v1/faults/1?wait_hit=1", 400, "did you mean `wait_hits`?"),
    ("/v1/requests?api=Fech", 400, "`api`"),
    ("/v1/topics/u", 404, "no topic"),
    (f"{LOG}?wait_parked=1", 400, "`wait_parked`"),
    (f"{LOG}/records?offset=10", 400, "`offset`"),
    (f"{LOG}/records?limit=0", 400, "`limit`"),
]


def test_a_bad_request_is_refused_naming_the_field_and_changes_nothing(lab):
    before = lab.get("/v1/topics")
    requests = [("POST", path, json.dumps(body), status, cause) for path, body, status, cause in BAD_POSTS]
    requests += [("GET", path, None, status, cause) for path, status, cause in BAD_GETS]
    requests += [("POST", "/v1/faults", text, 400, "not JSON") for text in ("{", "[" * 100_000, b"\xff")]
    for method, path, body, expected_status, cause in requests:
        status, text = send(lab.admin, method, path, body)
        assert (status, cause in json.loads(text)["error"]) == (expected_status, True), f"{path} {body!s:.80}: {text}"
    assert (lab.get("/v1/topics"), lab.get("/v1/faults")) == (before, [])


def test_an_empty_body_and_a_missing_content_type_are_fine(lab):
    assert send(lab.admin, "POST", f"{LOG}/truncate", '{"before": 4}') == (200, '{"start_offset":4}')
    assert send(lab.admin, "POST", "/v1/brokers/1/stop")[0] == 200
    assert [broker["up"] for broker in lab.get("/v1/cluster")["brokers"]] == [True, False]
    assert send(lab.admin, "GET", "/health")[0] == 200


@pytest.mark.parametrize("port", ["admin", "registry"])
def test_another_site_cannot_drive_a_port(start_broker, port):
    broker = start_broker(settings={"http.allowed.hosts": "kafka.test"})
    url, path = getattr(broker, port), {"admin": "/v1/faults", "registry": "/subjects"}[port]
    for headers in ({"Origin": "http://other.test"}, {"Origin": "null"}, {"Host": "other.test"}):
        assert send(url, "GET", path, headers=headers)[0] == 403
        assert send(url, "POST", path, json.dumps(rule()), headers)[0] == 403
    for headers in ({"Origin": url}, {"Host": "localhost:1"}, {"Host": "kafka.test:9644"}):
        assert send(url, "GET", path, headers=headers) == (200, "[]")


def test_every_form_of_a_batch_is_stored_as_given(lab):
    record = {"key_base64": "/w==", "value": {"a": 1}, "headers": {"h": "v", "none": None}, "timestamp_ms": 7}
    batches = [
        {"records": ["plain", record, {"key": "k", "value": None}], "codec": "zstd", "timestamp_ms": 5},
        {"keys": ["a", None], "timestamps": [1, 2], "producer": {"id": 9, "epoch": 1}, "transaction": "open"},
        {"records": 1, "producer_id": 9, "transaction": "abort"},
    ]
    reply = lab.post("/v1/topics/t/partitions/1/append", {"batches": batches})
    assert (reply["base_offset"], reply["next_offset"]) == (0, 7)
    landed = [(b["base_offset"], b["last_offset"], b["marker_offset"], b["producer_epoch"]) for b in reply["batches"]]
    assert landed == [(0, 2, None, None), (3, 4, None, 1), (5, 5, 6, 1)]

    records = lab.get("/v1/topics/t/partitions/1/records")["records"]
    assert [record["value"] for record in records] == ["plain", '{"a":1}', None, "3", "4", "5", None]
    assert [record["timestamp_ms"] for record in records[:5]] == [5, 7, 5, 1, 2]
    assert (records[1]["key_base64"], records[1]["codec"], records[6]["marker"]) == ("/w==", "zstd", "abort")
    assert records[1]["headers"] == [{"key": "h", "value": "v"}, {"key": "none", "value": None}]


def test_records_are_paged_from_the_start_and_long_values_cut(lab):
    lab.post(f"{LOG}/truncate", {"before": 1})
    lab.post(f"{LOG}/append", {"values": ["é" * 5000]})
    first = lab.get(f"{LOG}/records?limit=4")
    rest = lab.get(f"{LOG}/records?offset={first['next_offset']}")
    assert [record["offset"] for record in first["records"] + rest["records"]] == list(range(1, 10))
    assert (rest["records"][-1]["value"], rest["records"][-1]["value_size"]) == ("é" * 2048, 10_000)


def test_the_topics_show_what_the_verbs_did(lab):
    assert lab.post(f"{LOG}/watermark", {"hold": True})["high_watermark"] == 9
    lab.post(f"{LOG}/append", {"count": 2})
    lab.post(f"{LOG}/truncate", {"before": 4})
    assert lab.post(f"{LOG}/leader", {"broker": 1})["leader_epoch"] == 1
    lab.post("/v1/coordinators/move", {"broker": 1})
    (topic,) = lab.get("/v1/topics")
    shown = topic["partitions"][0]
    assert [shown[name] for name in ("leader", "start_offset", "high_watermark", "end_offset")] == [1, 4, 9, 11]
    assert (shown["segments"][-1]["next_offset"], lab.get("/v1/cluster")["coordinator"]) == (11, 1)
    assert (lab.get("/v1/groups"), lab.get("/v1/subjects"), len(lab.get("/v1/topics"))) == ([], [], 1)


def test_an_error_is_named_as_in_kafka_or_given_by_code(lab):
    for error in ("NOT_LEADER_OR_FOLLOWER", "NotLeaderOrFollower", "NOT_LEADER_FOR_PARTITION", 6, "6"):
        fault = lab.add_fault(api="Fetch", action="error", error=error)
        assert lab.delete(f"/v1/faults/{fault}")["error"] == "NOT_LEADER_OR_FOLLOWER"


def test_a_wait_that_times_out_returns_the_rule_with_its_hits(lab):
    fault = lab.add_fault(**rule(topic="t"))
    shown = lab.get(f"/v1/faults/{fault}?wait_hits=1&timeout_ms=1")
    assert shown == rule(id=fault, topic="t", skip=0, times=1, at="before_read", hits=0, never_fired=True)


def test_a_rule_that_never_fired_is_reported_at_removal_reset_and_shutdown(lab, log):
    lab.add_fault(api="rpc.GetOffsets", action="delay", ms=0)
    log.GetOffsets(topic="t")
    lab.delete(f"/v1/faults/{lab.add_fault(**rule())}")
    lab.add_fault(**rule())
    lab.post("/v1/reset")
    lab.add_fault(**rule())
    assert lab.stop() == 0
    warnings = [line.partition("WARN ")[2][:24] for line in lab.stderr.splitlines() if "never fired" in line]
    assert warnings == [f"fault rule {fault} never fired" for fault in (2, 3, 4)]


def test_rules_from_a_file_are_set_at_start(start_broker, tmp_path):
    rules = tmp_path / "rules.json"
    text = json.dumps([rule(), rule(api="rpc.GetOffsets", action="disconnect")], indent=2).replace("\n", "\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        rules.write_bytes(text.encode(encoding))
        broker = start_broker("--faults", rules)
        assert [fault["action"] for fault in broker.get("/v1/faults")] == ["hold", "disconnect"]

    for bad, cause in [(rule(tims=2), "line 3: unknown field `tims`"), (rule(broker=1), "line 3: `broker`")]:
        rules.write_text(f"{json.dumps(rule())}\n\n{json.dumps(bad)}\n")
        done = run_lowmark("serve", "--free-ports", "--faults", rules, check=False)
        assert done.returncode != 0
        assert cause in done.stderr


def test_the_journal_can_be_filtered_and_awaited(lab, log):
    fault = lab.add_fault(api="rpc.Consume", action="error", error="REQUEST_TIMED_OUT", skip=1)
    with ThreadPoolExecutor() as pool:
        awaited = pool.submit(lab.get, f"/v1/requests?fault={fault}&wait_count=1&timeout_ms={PATIENCE_S * 1000}")
        log.Consume(topic="t", offset=3)
        failure(log.Consume, topic="t", offset=4)
        failure(log.Consume, topic="t", partition=1, offset=5)
        assert [(entry["offset"], entry["error"]) for entry in awaited.result()] == [(4, "REQUEST_TIMED_OUT")]
    (served, _, refused) = lab.get("/v1/requests?api=rpc.Consume&topic=t")
    assert (served["offset"], served["error"], served["fault"], served["bytes"] > 0) == (3, None, None, True)
    for query in ("error=OFFSET_OUT_OF_RANGE", "partition=1", "limit=1", f"since={refused['seq'] - 1}"):
        assert lab.get(f"/v1/requests?{query}") == [refused]


def test_metrics_count_requests_errors_and_hits(lab, log):
    lab.add_fault(api="rpc.Consume", action="truncate", before=2)
    failure(log.Consume, topic="t")
    lines = send(lab.admin, "GET", "/metrics")[1].splitlines()
    samples = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    assert samples['lowmark_requests_total{api="rpc.Consume"}'] == "1"
    assert samples['lowmark_request_errors_total{api="rpc.Consume",error="OFFSET_OUT_OF_RANGE"}'] == "1"
    assert samples['lowmark_log_start_offset{topic="t",partition="0"}'] == "2"
    assert (samples["lowmark_fault_hits_total"], samples["lowmark_registry_replays_total"]) == ("1", "0")
    assert {name.partition("{")[0] for name in samples} <= {line.split()[2] for line in lines if "# TYPE" in line}


def test_the_registry_is_shielded_from_general_rules_and_emptied_by_a_reset(start_broker, transport):
    broker = start_broker(settings={"schema.registry.transport": transport})
    for api in ("Produce", "Fetch", "Metadata", "ApiVersions", "rpc.Produce", "rpc.Consume"):
        broker.add_fault(api=api, action="disconnect", times=0)
    for schema_id, name in enumerate(("first", "second"), 1):
        schema = json.dumps({"type": "record", "name": name, "fields": []})
        created = broker.post("/v1/topics", {"name": name, "value_schema": {"schema": schema}})
        assert created["value_schema"]["id"] == schema_id
        assert [subject["subject"] for subject in broker.get("/v1/subjects")] == [f"{name}-value"]
        assert not any(fault["hits"] for fault in broker.get("/v1/faults"))
        broker.post("/v1/reset")
        assert (broker.get("/v1/topics"), broker.get("/v1/faults")) == ([], [])


def test_a_data_folder_is_reset_only_by_force_and_a_crash_keeps_the_clock(start_broker):
    broker = start_broker(durable=True, topics=["t"])
    broker.post(f"{LOG}/append", {"count": 3})
    broker.post("/v1/clock/advance", {"ms": 5000})
    with pytest.raises(AdminError, match=r"force.*409"):
        broker.post("/v1/reset")
    broker.crash_and_restart()
    assert (broker.get(LOG)["end_offset"], broker.get("/v1/cluster")["advance_ms"]) == (3, 5000)
    broker.post("/v1/reset", {"force": True})
    assert (broker.get(LOG)["end_offset"], broker.get("/v1/cluster")["advance_ms"]) == (0, 0)


@pytest.mark.parametrize(
    ("fields", "status", "end"),
    [
        ({"action": "error", "error": "TOPIC_AUTHORIZATION_FAILED"}, grpc.StatusCode.PERMISSION_DENIED, 9),
        ({"action": "disconnect"}, grpc.StatusCode.UNAVAILABLE, 9),
        ({"action": "lose_reply"}, grpc.StatusCode.UNAVAILABLE, 10),
    ],
)
def test_grpc_append_is_applied_only_when_its_reply_is_lost(lab, log, fields, status, end):
    lab.add_fault(api="rpc.Produce", **fields)
    assert failure(log.Produce, topic="t", records=[{"value": b"v"}]).code() == status
    assert log.Produce(topic="t", records=[{"value": b"v"}]).base_offset == end


def test_grpc_record_written_after_an_advance_lives_its_own_week(lab, log):
    day_ms = 24 * 3600 * 1000
    lab.post("/v1/clock/advance", {"ms": 30 * day_ms})
    log.Produce(topic="t", records=[{"value": b"v"}])
    for days, start in [(6, 9), (2, 10)]:
        lab.post("/v1/clock/advance", {"ms": days * day_ms})
        assert log.GetOffsets(topic="t").start_offset == start


@pytest.mark.parametrize("action", ["delay", "throttle"])
def test_grpc_call_is_slowed(lab, log, action):
    lab.add_fault(api="rpc.GetOffsets", action=action, ms=200)
    began = time.monotonic()
    assert log.GetOffsets(topic="t").high_watermark == 9
    assert time.monotonic() - began >= 0.2


@pytest.mark.parametrize("at", ["before_read", "after_read"])
def test_grpc_read_that_is_held_races_a_truncation(lab, log, at):
    fault = lab.add_fault(api="rpc.Consume", action="hold", at=at)
    with ThreadPoolExecutor() as pool:
        read = pool.submit(log.Consume, topic="t")
        lab.wait_for_hits(fault)
        lab.post(f"{LOG}/truncate", {"before": 5})
        assert not read.done()
        lab.delete("/v1/faults")
    if at == "before_read":
        assert error_info(read.exception()).metadata["start_offset"] == "5"
    else:
        assert (read.result().start_offset, offsets(read.result())) == (0, list(range(9)))


def test_grpc_read_meets_truncate_and_restamp_rules(lab, log):
    lab.add_fault(api="rpc.Consume", action="truncate", before=2, at="after_read")
    assert (log.Consume(topic="t").start_offset, log.GetOffsets(topic="t").start_offset) == (0, 2)
    lab.add_fault(api="rpc.Consume", action="restamp_start", before=7)
    reply = log.Consume(topic="t", offset=2)
    assert (reply.start_offset, offsets(reply)[0]) == (7, 2)


def test_grpc_read_is_shaped(lab, log):
    lab.add_fault(api="rpc.Subscribe", action="one_batch", partial=True, times=2)
    replies = log.Subscribe(topic="t", offset=1)
    assert [offsets(next(replies)) for _ in range(3)] == [[1, 2], [3, 4, 5], [6, 7, 8]]
    assert lab.get(f"{LOG}?wait_parked=true")["parked"] == [{"client_id": "", "offset": 9}]
    replies.cancel()
    lab.add_fault(api="rpc.Consume", action="corrupt")
    assert failure(log.Consume, topic="t").code() == grpc.StatusCode.DATA_LOSS
    assert offsets(log.Consume(topic="t")) == list(range(9))
