"""Records by key and from files: the routes of a whole topic, `produce --records`, `consume`'s filters and `--seed`."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import Producer

from harness import PATIENCE_S, AdminError, kafka, run_lowmark
from harness.cli import Cli

RECORDS = "/v1/topics/t/records"
LOG = "/v1/topics/t/partitions/0"
FILE = (
    '{"key": "é", "value": {"cents": 1.10, "big": 123456789012345678901, "note": "a \\" \\u00e9"}, "timestamp_ms": 5}\n'
    '{"key": "b", "value": null, "headers": {"source": "web", "none": null}, "timestamp_ms": 6}\n'
)
LOADED = [
    {"key": "é", "value": '{"cents":1.10,"big":123456789012345678901,"note":"a \\" é"}', "headers": []},
    {"key": "b", "value": None, "headers": [{"key": "source", "value": "web"}, {"key": "none", "value": None}]},
]


def read(broker, query="", fields="value"):
    return [record[fields] for record in broker.get(f"{RECORDS}?{query}")["records"]]


def contents(records):
    return [{name: record[name] for name in ("key", "value", "headers")} for record in records]


def test_keys_go_where_a_java_producer_sends_them(start_broker):
    broker = start_broker(topics=["t:7", "oracle:7"])
    keys = [f"key-{'x' * length}" for length in range(30)] + [""]
    producer = Producer({"bootstrap.servers": broker.kafka, "partitioner": "murmur2"})
    expected = {}
    for key in keys:
        producer.produce(
            "oracle", b"", key, on_delivery=lambda _, sent: expected.update({sent.key(): sent.partition()})
        )
    assert producer.flush(PATIENCE_S) == 0
    landed = broker.post(RECORDS, {"records": [{"key": key, "value": key} for key in keys]})["records"]
    assert [at["partition"] for at in landed] == [expected[key.encode()] for key in keys]
    stored = {(record["partition"], record["offset"]): record["value"] for record in broker.get(RECORDS)["records"]}
    assert [stored[at["partition"], at["offset"]] for at in landed] == keys


def test_a_topic_is_read_whole_committed_and_in_pages(start_broker):
    broker = start_broker(topics=["t:3"])
    large = "x" * 100_000
    batches = [{"values": ["gone", "a"]}, {"values": ["aborted"], "transaction": "abort"}]
    batches += [
        {"values": ["b"], "transaction": "commit", "codec": "zstd"},
        {"values": ["open"], "transaction": "open"},
    ]
    broker.post(f"{LOG}/append", batches)
    broker.post(f"{LOG}/truncate", {"before": 1})
    broker.post(RECORDS, {"records": [{"value": large, "partition": 2}, {"value": "c", "partition": 2}]})
    assert read(broker) == ["a", "b", large, "c"]
    assert broker.get("/v1/topics/t/partitions/2/records?whole=true")["records"][0]["value"] == large
    assert read(broker, "isolation=read_uncommitted&partition=0") == ["a", "aborted", "b", "open"]
    pages = [broker.get(f"{RECORDS}?limit=2")]
    pages.append(broker.get(f"{RECORDS}?limit=2&from={pages[0]['next']}"))
    assert [(len(page["records"]), page["next"]) for page in pages] == [(2, "2:0"), (2, None)]
    assert [record["offset"] for record in broker.get(f"{LOG}/records")["records"] if record.get("aborted")] == [2]


@pytest.mark.parametrize(
    ("query", "flags", "found"),
    [
        ("key=k1", "--key k1", [0]),
        ("value=pai", "--value pai", [0, 2]),
        ("header=source", "--header source", [0, 1]),
        ("header=source%3Dweb", "--header source=web", [1]),
        ("key=k1&value=new", "--key k1 --value new", []),
    ],
)
def test_records_are_found_by_key_value_or_header(broker, cli, query, flags, found):
    records = [
        {"key": "k1", "value": "paid", "headers": {"source": "web-shop"}},
        {"key": "k12", "value": "new", "headers": {"source": "web"}},
        {"value": {"state": "unpaid"}},
    ]
    broker.post(RECORDS, {"records": records})
    assert read(broker, query, "offset") == [record["offset"] for record in cli.json(f"consume t {flags}")] == found


def test_a_wait_ends_when_enough_committed_records_match_even_in_a_topic_yet_to_come(broker):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(read, broker, f"wait_count=2&key=k&timeout_ms={PATIENCE_S * 1000}")
        broker.post(RECORDS, {"records": [{"key": "k", "value": "first"}, {"key": "other", "value": "no"}]})
        broker.post(f"{LOG}/append", {"keys": ["k"], "values": ["second"], "transaction": "open"})
        assert read(broker, "wait_count=2&key=k&timeout_ms=20") == ["first"]
        broker.post(f"{LOG}/append", {"transaction": "commit"})
        assert waiting.result(PATIENCE_S / 2) == ["first", "second"]


@pytest.mark.parametrize("route", [RECORDS, f"{LOG}/records"])
def test_a_damaged_batch_is_reported_and_never_shown(durable_broker, route):
    durable_broker.post(RECORDS, {"records": [{"value": "precious"}]})
    (segment,) = durable_broker.data_dir.glob("topics/t-*/0/*.log")
    with segment.open("r+b") as file:
        file.seek(file.read().index(b"precious"))
        file.write(b"P")
    with pytest.raises(AdminError, match="CRC"):
        durable_broker.get(route)


@pytest.mark.parametrize(
    "saved",
    [
        FILE.encode(),
        FILE.rstrip().encode("utf-8-sig"),
        FILE.replace("\n", "\r\n").encode("utf-16"),
        FILE.replace("\n", "\r").encode(),
        ("\n  \n" + FILE.replace("\n", " \r\n\r\n")).encode(),
    ],
    ids=["clean", "bom", "powershell", "lone-cr", "empty-lines"],
)
def test_a_file_loads_the_same_however_it_was_saved_and_by_every_way_in(start_broker, tmp_path, saved):
    path = tmp_path / "records.jsonl"
    path.write_bytes(saved)
    broker = start_broker("--seed", f"t={path}")
    Cli(broker)("produce t --records", path)
    Cli(broker)("produce t --records -", input=saved, text=False)
    broker.post(RECORDS, {"jsonl_base64": base64.b64encode(saved).decode()})
    assert contents(broker.get(RECORDS)["records"]) == LOADED * 4
    assert read(broker, fields="timestamp_ms") == [5, 6] * 4


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"key": "a", "value": ', "it is not JSON"),
        (b'{"key": "a"} {"key": "b"}', "it is not JSON"),
        (b'["a", 1]', "not a JSON object"),
        (b'{"key": "a", "valeu": 1}', "unknown field `valeu`; did you mean `value`?"),
        (b'{"key": "a", "partition": "1"}', "`partition`: expected a whole number"),
        (b'{"key": "a", "partition": 2}', "no partition 2"),
        (b'{"key": "a", "timestamp_ms": -5}', "may not be negative"),
        (b'{"key": "a", "value_base64": "!"}', "`value_base64`: it is not base64"),
        (b'{"key": "a", "headers": [{"value": "v"}]}', "`key` is required"),
        (b'{"key": "\xe9"}', "not UTF-8"),
        (b'{"value": "no key"}', "a compacted topic takes no record without a key"),
        (b'{"key": "a", "value": "' + b"x" * 2000 + b'"}', "max.message.bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_and_nothing_is_loaded(broker, cli, tmp_path, line, cause):
    configs = {"cleanup.policy": "compact", "max.message.bytes": 1000}
    broker.post("/v1/topics", {"name": "t", "partitions": 2, "configs": configs})
    path = tmp_path / "records.jsonl"
    path.write_bytes(FILE.encode() + b"\n" + line)
    with pytest.raises(AdminError) as refused:
        broker.post(RECORDS, {"jsonl_base64": base64.b64encode(path.read_bytes()).decode()})
    for message in (str(refused.value), cli.error("produce t --records", path)):
        assert "line 4" in message
        assert cause in message
    assert read(broker) == []


def test_records_are_split_into_batches_that_the_topic_takes(broker, cli):
    broker.post("/v1/topics", {"name": "t", "configs": {"max.message.bytes": 1000}})
    records = [{"value": f"{number:300}"} for number in range(20)]
    broker.post(RECORDS, {"records": records})
    cli("produce t --records -", input="\n".join(map(json.dumps, records)))
    assert read(broker) == [record["value"] for record in records] * 2


def test_what_consume_prints_loads_again(start_broker):
    broker = start_broker(topics=["t:2", "copy:2"])
    cli = Cli(broker)
    kafka.produce(
        broker, "t", [b"\xff\x00", None, b"", b'{"a": 1}'], 1, key=b"\xfe", headers=[("h", b"\xfd"), ("h", None)]
    )
    cli("produce copy --records -", input=cli("consume t --json"))
    assert [record | {"topic": "t"} for record in cli.json("consume copy")] == cli.json("consume t")


def test_a_seed_fills_only_an_empty_topic_and_comes_back_after_a_reset(start_broker, tmp_path):
    path = tmp_path / "seed.jsonl"
    path.write_text('{"value": "seed", "partition": 1}')
    broker = start_broker("--seed", f"t={path}", topics=["t:2"], durable=True)
    broker.post(RECORDS, {"records": [{"value": "later"}]})
    broker.crash_and_restart()
    assert read(broker) == ["later", "seed"]
    for reset in ({"keep_clients": True}, {}):
        broker.post("/v1/reset", {"force": True} | reset)
        assert read(broker) == ["seed"]
    refused = run_lowmark("serve", "--free-ports", "--seed", f"t={path}", check=False)
    assert (refused.returncode, "line 1: the topic has no partition 1" in refused.stderr) == (1, True)


def test_times_are_written_and_read_as_dates(cli):
    cli("produce t old --timestamp 2020-02-29T12:00:00.250Z")
    cli("produce t new --timestamp -1m")
    assert cli("consume t --time -n 1") == "2020-02-29T12:00:00.250Z\told\n"
    assert cli("consume t --from @-1h") == cli("consume t --from @2021-01-01T00:00:00Z") == "new\n"


@pytest.mark.parametrize("follow", ["", "--follow"])
def test_the_timeout_holds_against_a_held_fetch(broker, cli, follow):
    cli("produce t a")
    broker.add_fault(api="Fetch", action="hold", times=0)
    assert "no reply in 2s" in cli.error(f"consume t --timeout 2 {follow}")


def test_a_topic_is_altered(cli):
    cli("topics create t --config segment.ms=5000")
    for _ in range(2):
        cli("topics alter t --partitions 3 --config retention.ms=60000 --delete-config segment.ms")
    assert "can only add" in cli.error("topics alter t --partitions 2")
    assert "retention.mss" in cli.error("topics alter t --partitions 4 --config retention.mss=1")
    (topic,) = cli.json("topics describe t")
    assert (len(topic["partitions"]), topic["configs"]) == (3, {"retention.ms": "60000"})


@pytest.mark.parametrize(
    ("batch", "expected"),
    [
        ({"records": 1, "compression": "gzip", "timestamp": 7}, {"value": "0", "codec": "gzip", "timestamp_ms": 7}),
        ({"count": 1, "codec": "lz4", "compression": "gzip", "records": None, "producer": None}, {"codec": "lz4"}),
        ({"count": 1, "producer": 70, "producer_id": 5}, {"producer_id": 70}),
        ({"count": 1, "producer": False, "producer_id": 71, "producer_epoch": 1, "sequence": 0}, {"producer_id": 71}),
        ({"count": 1, "producer": {"epoch": 2, "id": None}, "producer_id": 72}, {"producer_id": 72}),
        ({"keys": [1], "values": [{"a": [1, 2]}], "timestamps": [9]}, {"key": "1", "value": '{"a":[1,2]}'}),
        ({"records": [[1, "é"]]}, {"key": None, "value": '[1,"é"]'}),
        ({"records": [{"value": None, "timestamp": 3, "headers": None}]}, {"value": None, "timestamp_ms": 3}),
        ({"records": [{"key": None, "key_base64": "aw==", "value_base64": None}]}, {"key": "k", "value": "0"}),
        ({"batches": [{"records": [{"headers": [{"key": "h"}]}]}]}, {"headers": [{"key": "h", "value": None}]}),
    ],
)
def test_every_spelling_of_an_appended_batch_is_accepted(start_broker, batch, expected):
    broker = start_broker(topics=["t"])
    broker.post(f"{LOG}/append", batch)
    (record,) = broker.get(f"{LOG}/records")["records"]
    assert {name: record[name] for name in expected} == expected
