"""Calls every route, on the broker that tests/harness/tour.py has staged."""

import os

import pytest

from lowmark import Admin, AdminError, FaultNeverFired, types

admin = Admin(os.environ["TOUR_ADMIN"])


def test_groups():
    assert admin.wait_for_members("live/1", 1)["members"][0]["client_id"] == "reader"
    admin.wait_for_fetch("quiet")
    assert admin.requests(api="Fetch", waiting=True, wait_for=1)[0]["outcome"] == "parked"
    assert admin.requests(api="JoinGroup", group="live/1", wait_for=1)[0]["group"] == "live/1"
    assert "open_transaction" in [finding["kind"] for finding in admin.why()["findings"]]
    admin.expire_transaction("open/1")
    admin.rebalance("live/1")
    admin.evict("live/1", client_id="reader")

    admin.append("t", 0, ["a", "b"])
    admin.set_offsets("g", {("t", 0): 1})
    assert admin.group("g")["partitions"][0].keys() == types.PartitionLag.__required_keys__
    assert admin.groups()[0]["id"] == "g"
    with pytest.raises(TimeoutError, match="t/0: committed 1, end 2, lag 1"):
        admin.wait_for_lag("g", timeout=0.001)
    assert admin.reset_offsets("g", "t", "latest") == [{"topic": "t", "partition": 0, "offset": 2}]
    admin.wait_for_lag("g")
    admin.delete_offsets("g", "t")
    admin.delete_group("g")
    with pytest.raises(AdminError, match="404"):
        admin.group("g")
    with pytest.raises(TimeoutError, match="no group"):
        admin.wait_for_members("g", 1, timeout=0.001)
    with pytest.raises(TimeoutError, match="absent"):
        admin.wait_for_records("absent", 1, timeout=0.001)


def test_records(tmp_path):
    schema, file = tmp_path / "order.avsc", tmp_path / "orders.jsonl"
    schema.write_text('{"type": "record", "name": "Order", "fields": [{"name": "order_id", "type": "long"}]}')
    assert admin.register_schema("typed", "value", schema) == 1
    assert admin.subjects()[0]["schema_type"] == "AVRO"
    admin.produce("typed", [{"key": "k", "value": {"order_id": 1}, "headers": {"h": "1"}}], encode=True)
    file.write_bytes(b'\xef\xbb\xbf{"value": {"order_id": 2}}\r\n\r\n')
    assert admin.produce_file("typed", file, encode=True) == [{"partition": 0, "offset": 1}]
    first = admin.wait_for_records("typed", 2)[0]
    assert (first["key"], first["value"], first["headers"]) == (b"k", {"order_id": 1}, [(b"h", b"1")])
    assert admin.read("typed", key="k", decode=False)[0]["value"] == b"\0\0\0\0\x01\x02"
    with pytest.warns(UserWarning, match="schema"):
        admin.produce("typed", [{"value": {"order_id": 3}}])

    admin.produce("raw", [{"key": b"\xff", "value": None}, "x" * 5000])
    assert [(record["key"], record["value"]) for record in admin.read("raw")] == [(b"\xff", None), (None, b"x" * 5000)]
    assert admin.records("raw")[1]["value"] == b"x" * 5000
    admin.append("raw", 0, 2500, transaction="abort")
    assert (len(admin.read("raw")), len(admin.read("raw", committed=False))) == (2, 2502)


def test_logs():
    admin.create_topic("c", configs={"cleanup.policy": "compact"})
    admin.append("c", 0, [{"key": "k", "value": "old"}, {"key": "k", "value": "new"}])
    admin.compact("c", 0)
    assert admin.read("c")[0]["value"] == b"new"
    assert admin.topic("c") in admin.topics()
    assert (admin.truncate("t", 0, 1), admin.hold_watermark("t", 0, False)) == (1, 2)
    admin.move_leader("t", 0, 1)
    assert admin.partition("t")["leader"] == 1


def test_faults():
    fault = admin.fault("OffsetCommit", "hold", group="x*")
    assert admin.faults() == [fault]
    assert fault.hits == 0
    fault.remove(drop=True)
    with pytest.raises(FaultNeverFired):
        admin.assert_faults_fired()
    admin.fault("registry", "error", status=503, share=0.5, seed=1, times=0, must_fire=False)
    admin.clear_faults()
    assert admin.start_chaos(7, interval_ms=3_600_000)["seed"] == 7
    assert admin.chaos()["running"]
    assert len(admin.stop_chaos()["steps"]) == 1
    admin.set_disk("slow", delay_ms=1)
    assert admin.disk() == "slow"
    admin.set_disk("none")


def test_the_cluster():
    admin.move_coordinator(0)
    admin.stop_broker(1)
    assert admin.metrics()['lowmark_broker_up{broker="1"}'] == 0
    admin.start_broker(1)
    admin.advance_clock(1000)
    assert admin.cluster()["advance_ms"] == 1000
    admin.health()
    admin.reset(keep_clients=True)
    assert admin.read("raw") == []
    admin.assert_faults_fired()
