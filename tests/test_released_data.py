"""A data folder written by an earlier release opens whole. `fixtures/write_data_folder.py` says what is in one."""

import json
import shutil
import urllib.request

import pytest
from confluent_kafka.admin import AdminClient, ConfigResource

from harness import PATIENCE_S, REPOSITORY, kafka, run_lowmark
from harness.batches import fetch_batches

# The fixtures grow older every day, and committed offsets expire after a week by default.
KEEP_OFFSETS = {"offsets.retention.minutes": 2**31 - 1}


def registry(broker, path, body=None):
    request = urllib.request.Request(broker.registry + path, body and json.dumps(body).encode())
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=PATIENCE_S) as reply:
        return json.load(reply)


def values(broker, topic):
    return [(message.offset(), message.value().decode()) for message in kafka.read_to_end(broker, topic)]


@pytest.mark.parametrize("release", ["0.1"])
@pytest.mark.parametrize(
    "flags", [[], ["--kafka-version", "3.9"], ["--kafka-version", "4.4", "--first-broker-id", "1"]]
)
def test_a_released_data_folder_opens_whole(release, flags, start_broker, tmp_path):
    folder = shutil.copytree(REPOSITORY / f"tests/fixtures/data-{release}", tmp_path / "data")
    run_lowmark("inspect", folder)
    broker = start_broker(*flags, data_dir=folder, settings=KEEP_OFFSETS)

    assert values(broker, "truncated") == [(offset, str(offset)) for offset in range(25, 65)]
    assert [batch.codec for batch in fetch_batches(broker, "truncated", 25)] == [1, 2, 3, 4, 0]
    assert kafka.watermarks(broker, "truncated", partition=1) == (0, 0)
    assert [offset for offset, _ in values(broker, "compacted")] == [0, 1, 2, 6, 7]

    # The transaction that was left open times out.
    broker.post("/v1/clock/advance", {"ms": 3_600_000})
    assert values(broker, "transactions") == [(0, "30")]
    assert kafka.produce(broker, "transactions", [b"next"]) == [6]
    committed = {
        group: kafka.committed(broker, group, "truncated") for group in ["classic", "consumer", "in-transaction"]
    }
    assert committed == {"classic": [26], "consumer": [26], "in-transaction": [30]}

    assert registry(broker, "/subjects") == ["avro", "proto"]
    assert [registry(broker, f"/subjects/avro/versions/{n}")["schema"] for n in (1, 2)] == ['"int"', '"long"']
    assert registry(broker, "/config/avro")["compatibilityLevel"] == "FULL"
    assert registry(broker, "/subjects/new/versions", {"schema": '"string"'})["id"] == 5

    admin = AdminClient({"bootstrap.servers": broker.kafka})
    (described,) = admin.describe_configs([ConfigResource("topic", "truncated")]).values()
    configs = described.result(PATIENCE_S)
    assert (configs["segment.bytes"].value, configs["max.message.bytes"].value) == ("400", "2000000")
    assert "WARN" not in broker.stderr
