"""The commands that are clients of a broker, run as a user runs them."""

import base64
import json
import os
import pty
import subprocess

import pytest
from confluent_kafka import Producer

from harness import PATIENCE_S, kafka, lowmark_binary, run_lowmark
from harness.cli import UNNAMED, Cli

COMMANDS = ["topics", "offsets", "produce", "consume", "truncate", "inspect", "health", "completions"]
COMMANDS += [f"topics {action}" for action in ("list", "create", "alter", "describe", "delete")]


def test_the_main_job(cli):
    cli("topics create orders --partitions 2")
    assert cli.json("produce orders -p 1 a b c d") == [
        {"topic": "orders", "partition": 1, "count": 4, "base_offset": 0, "last_offset": 3}
    ]
    assert cli.json("truncate orders --partition 1 --before 2")[0]["start_offset"] == 2
    assert [(row["start_offset"], row["high_watermark"]) for row in cli.json("offsets orders")] == [(0, 0), (2, 4)]
    assert cli("offsets orders -p 1").split("\n")[1].split() == ["orders", "1", "2", "4", "4"]
    assert cli("consume orders") == cli("consume orders -p 1 --offset 2") == "c\nd\n"
    for outside in (1, 5, -1):
        error = cli.error(f"consume orders -p 1 --from {outside}")
        assert "offset_out_of_range" in error
        assert "the valid range is 2 to 4" in error
    assert "the valid range is 2 to 4" in cli.error("truncate orders -p 1 --before 5")
    assert "choose one with --partition" in cli.error("truncate orders --before 0")


def test_topics_are_created_described_and_deleted(cli):
    create = "topics create prices -p 3 --config cleanup.policy=compact"
    assert [cli.json(create)[0]["created"] for _ in range(2)] == [True, False]
    assert "already exists, with 3 partitions" in cli.error("topics create prices -p 4")
    assert "another value" in cli.error("topics create prices -c cleanup.policy=delete")
    assert "retention.mss" in cli.error("topics create other -c retention.mss=1")
    assert cli("topics") == cli("topics list") == "TOPIC   PARTITIONS  REPLICAS\nprices  3           1\n"
    (described,) = cli.json("topics describe prices")
    assert described["configs"] == {"cleanup.policy": "compact"}
    assert [partition["leader"] for partition in described["partitions"]] == [0, 0, 0]
    assert "cleanup.policy=compact" in cli("topics describe prices")
    assert 'Did you mean "prices"?' in cli.error("topics delete prices pricse")
    assert cli.json("topics delete prices") == [{"name": "prices", "deleted": True}]
    assert cli.json("topics") == []


SCHEMAS = {
    "a.avsc": ("AVRO", '{\n"type": "record",\n"name": "A",\n"fields": [{"name": "n", "type": "int"}]\n}\n'),
    "b.proto": ("PROTOBUF", 'syntax = "proto3";\n// An order.\nmessage B {\nint32 n = 1;\n}\n'),
    "c.json": ("JSON", '{\n"type": "object",\n"properties": {"n": {"type": "integer"}}\n}\n'),
    "avro.json": ("AVRO", '{\n"type": "enum",\n"name": "E",\n"symbols": ["X"]\n}\n'),
}


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_schema_file_reads_the_same_however_it_was_saved(broker, tmp_path, name):
    schema_type, text = SCHEMAS[name]
    untidy = "\r\n \r\n" + text.replace("\n", " \t\r\n\r\n   ")
    ids = set()
    for index, saved in enumerate([text.encode(), untidy.encode("utf-8-sig"), untidy.encode("utf-16")]):
        (tmp_path / name).write_bytes(saved)
        command = ["topics", "create", f"t{index}", "--value-schema", tmp_path / name, "--json"]
        ids.add(json.loads(run_lowmark(*command, "--admin", broker.admin, env=UNNAMED).stdout)["value_schema"]["id"])
    assert len(ids) == 1
    assert [subject["schema_type"] for subject in broker.get("/v1/subjects")] == [schema_type] * 3


def test_a_refused_schema_leaves_no_topic(cli, tmp_path):
    (tmp_path / "key.txt").write_text('"string"')
    (tmp_path / "bad.avsc").write_text('{"type": "recrod"}')
    assert "--schema-type" in cli.error("topics create t --key-schema key.txt", cwd=tmp_path)
    assert "value_schema" in cli.error("topics create t --value-schema bad.avsc", cwd=tmp_path)
    assert "t" not in [topic["name"] for topic in cli.json("topics")]
    (created,) = cli.json("topics create t --key-schema key.txt --key-schema-type avro", cwd=tmp_path)
    assert created["key_schema"]["subject"] == "t-key"


def test_lines_become_records_whatever_their_ending(broker, cli):
    cli("produce t -K : -H a=1 -H flag --tombstone", input=b"\xef\xbb\xbfk:v:w\r\ngone:\n:\xff\rend", text=False)
    messages = kafka.read_to_end(broker, "t")
    assert [(m.key(), m.value()) for m in messages] == [(b"k", b"v:w"), (b"gone", None), (b"", b"\xff\rend")]
    assert messages[0].headers() == [("a", b"1"), ("flag", None)]
    assert "record 1 has no" in cli.error("produce t -K : plain")


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_batches_have_the_codec_and_size_asked_for(broker, cli, codec):
    cli(f"produce t --codec {codec} --batch-records 2 a b c")
    stored = broker.get("/v1/topics/t/partitions/0/records")["records"]
    assert [(record["codec"], record["batch"]) for record in stored] == [(codec, 0), (codec, 0), (codec, 2)]
    assert cli("consume t") == "a\nb\nc\n"


def test_keys_go_where_the_java_client_sends_them(broker, cli):
    keys = ["ké-123456789"[:length] for length in range(1, 13)]
    cli("topics create t -p 7")
    cli("produce t -K =", *(f"{key}=ours" for key in keys))
    producer = Producer({"bootstrap.servers": broker.kafka, "partitioner": "murmur2"})
    for key in keys:
        producer.produce("t", "theirs", key)
    assert producer.flush(PATIENCE_S) == 0
    records = cli.json("consume t")
    ours, theirs = ({r["key"]: r["partition"] for r in records if r["value"] == by} for by in ("ours", "theirs"))
    assert ours == theirs
    assert len(ours) == len(keys)


def test_a_lost_reply_doubles_no_record(broker, cli):
    fault = broker.add_fault(api="Produce", action="lose_reply")
    cli("produce t a b")
    broker.wait_for_hits(fault)
    assert cli("consume t") == "a\nb\n"


def test_produce_waits_for_a_topic_that_is_slow_to_appear(broker, cli):
    """Kafka answers that the topic is unknown while it creates it."""
    fault = broker.add_fault(
        api="Metadata", topic="t", action="error", error="UNKNOWN_TOPIC_OR_PARTITION", skip=2, times=3
    )
    cli("produce t a")
    broker.wait_for_hits(fault)
    assert cli("consume t") == "a\n"


def test_consume_begins_and_ends_where_it_is_told(broker, cli):
    cli("topics create t")
    batches = [
        {"values": ["a", "b"], "timestamps": [4_000_000_000_000, 4_000_000_000_500]},
        {"values": ["aborted"], "transaction": "abort"},
        {"values": ["c"]},
        {"values": ["open"], "transaction": "open"},
    ]
    broker.post("/v1/topics/t/partitions/0/append", batches)
    assert cli("consume t").split() == ["a", "b", "aborted", "c", "open"]
    assert cli("consume t --read-committed").split() == ["a", "b", "c"]
    assert cli("consume t --last 2").split() == ["c", "open"]
    assert cli("consume t --from @4000000000001 --count 1") == "b\n"
    assert cli("consume t --from latest") == cli("consume t --count 0") == ""
    assert cli("consume t --offset 1 -n 1 --verbose") == "0\t1\tnull\tb\n"


def test_a_truncation_during_the_read_is_out_of_range(broker, cli):
    cli("produce t a b c")
    broker.add_fault(api="Fetch", action="truncate", before=2)
    assert "the valid range is 2 to 3" in cli.error("consume t")


def test_follow_prints_records_as_they_are_typed(broker, cli, spawn):
    cli("topics create t -p 2")
    follower = spawn([lowmark_binary(), "consume", "t", "--follow", "--count", 2], cli.env)
    with cli.popen("produce t -p 1", stdin=subprocess.PIPE, bufsize=0) as typist:
        typist.stdin.write(b"first\n")
        follower.wait_for(lambda: follower.stdout == ["first"], "the first record")
    cli("produce t -p 0 second")
    assert follower.wait() == 0
    assert follower.stdout == ["first", "second"]


HOSTILE = "\x1b[2J\x9b\x7f\u202e\né".encode()


def test_json_and_pipes_keep_every_byte(broker, cli):
    kafka.produce(broker, "t", [HOSTILE, b"\xff\x00", None], key=b"\xfe", headers=[("h", b"\xfd")])
    assert cli("consume t", text=False) == HOSTILE + b"\n\xff\x00\n\n"
    assert all(character.isprintable() for character in cli("consume t --json").replace("\n", ""))
    text, binary, null = cli.json("consume t")
    assert text["value"].encode() == HOSTILE
    assert base64.b64decode(binary["value_base64"]) == b"\xff\x00"
    assert (null["value"], null["key_base64"]) == (None, "/g==")
    assert null["headers"] == [{"key": "h", "value_base64": "/Q=="}]


def read_terminal(terminal, until):
    seen = b""
    while until not in seen:
        seen += os.read(terminal, 4096)
    return seen


def test_a_terminal_gets_control_characters_as_text(broker, cli):
    kafka.produce(broker, "t", [HOSTILE + b"\xff"])
    terminal, its_end = pty.openpty()
    assert cli.popen("consume t", stdout=its_end).wait(PATIENCE_S) == 0
    assert read_terminal(terminal, b"\n").decode() == r"\u{1b}[2J\u{9b}\u{7f}\u{202e}\né\xff" + "\r\n"


def test_slow_work_shows_progress_on_a_terminal_only(broker, cli):
    cli("produce t a")
    broker.add_fault(api="Fetch", action="delay", ms=600, times=2)
    cli.env["TERM"] = "xterm"
    assert run_lowmark("consume", "t", env=cli.env).stderr == ""
    terminal, its_end = pty.openpty()
    assert cli.popen("consume t", stdout=subprocess.DEVNULL, stderr=its_end).wait(PATIENCE_S) == 0
    os.write(its_end, b"$")
    assert read_terminal(terminal, b"$") == b"\r\x1b[KConsumed 1 record; partition 0 is at offset 1 of 1\r\x1b[K$"


@pytest.mark.parametrize("line", ["consume t", "consume t --from latest --follow", "offsets", "completions bash"])
def test_a_closed_pipe_ends_a_command_quietly(cli, line):
    cli("produce t a")
    reader, writer = os.pipe()
    os.close(reader)
    with cli.popen(line, stdout=writer, stderr=subprocess.PIPE) as command:
        assert (command.wait(PATIENCE_S), command.stderr.read()) == (0, b"")


def test_a_compacted_topic_is_truncated_only_by_force(cli):
    cli("topics create t -c cleanup.policy=compact")
    cli("produce t --key k a b")
    assert "--force" in cli.error("truncate t --before 1")
    assert cli.json("truncate t --before end --force")[0]["start_offset"] == 2


def test_the_address_named_most_directly_chooses_the_broker(start_broker, cli):
    other = start_broker(topics=["t"])
    cli("produce t ours")
    cli(f"produce t theirs --admin {other.admin}")
    assert cli(f"consume t --kafka {other.kafka}") == "theirs\n"
    assert cli(f"topics --bootstrap {other.kafka} describe t") == cli(f"topics describe t --admin {other.admin}")
    assert "Name it with --admin" in cli.error(f"truncate t --before 1 --force --bootstrap {other.kafka}")
    assert cli("consume t") == "ours\n"


def test_errors_say_what_to_do_next(start_broker):
    broker = start_broker(topics=["orders"], settings={"auto.create.topics.enable": "false"})
    cli = Cli(broker)
    for line in ("consume odrers", "offsets odrers", "produce odrers x", "truncate odrers --before 0"):
        assert 'Did you mean "orders"?' in cli.error(line)
    assert "lowmark topics create" in cli.error("consume zzz")
    assert "ASCII letters" in cli.error("consume a/b")
    assert "choose from 0 to 0" in cli.error("produce orders -p 3 x")
    assert "max.message.bytes" in cli.error("produce orders", input="x" * 2_000_000)
    assert "Check that this is Kafka's" in cli.error("topics --timeout 2 --bootstrap", broker.admin)
    assert cli.json("health")[0]["status"] == "ok"
    broker.stop()
    for line in ("topics", "health", "health --wait 0.1"):
        assert "Start a broker with `lowmark serve`" in cli.error(line)


def test_client_settings_reach_both_protocols(start_broker, tmp_path):
    cli = Cli(start_broker(settings={"sasl.users": "alice:secret"}))
    assert "-X" in cli.error("topics")
    assert "-X" in cli.error("health")
    assert "sasl.password" in cli.error("topics -X sasl.username=alice -X sasl.password=wrong")
    file = tmp_path / "client.properties"
    file.write_bytes(b"\xef\xbb\xbfsasl.username = alice\r\n\r\nlinger.ms=5\r\n  sasl.password: secret\r\n")
    cli("produce t a --client-config", file)
    assert cli.json("truncate t --before 1 --force --client-config", file)[0]["start_offset"] == 1


def test_inspect_shows_log_offsets_beside_kafka_offsets_in_a_live_folder(durable_broker):
    cli = Cli(durable_broker)
    cli("produce t a b c")
    cli("truncate t --before 1")
    durable_broker.post("/v1/topics/t/partitions/0/append", {"values": ["d"], "transaction": "commit"})
    entries = cli.json("inspect --topic t", durable_broker.data_dir)
    assert {(entry["topic"], entry["partition"]) for entry in entries} == {("t", 0)}
    assert [(entry["kind"], entry["log_offset"], entry["kafka_offset"]) for entry in entries] == [
        ("leader_epoch", 0, None),
        ("batch", 1, 0),
        ("prefix_truncation", 4, None),
        ("batch", 5, 3),
        ("marker", 6, 4),
    ]
    assert entries[0]["segment"] in cli("inspect", durable_broker.data_dir)


def flip_last_bit(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


@pytest.mark.parametrize(("harm", "victim"), [(flip_last_bit, 1), (os.remove, 0), (os.remove, 1), (os.remove, -1)])
def test_inspect_reports_damage_and_shows_the_rest(durable_broker, harm, victim):
    cli, folder = Cli(durable_broker), durable_broker.data_dir
    cli("topics create t -c segment.bytes=1024")
    cli("produce t --batch-records 1", *["x" * 700] * 4)
    durable_broker.stop()
    whole = cli.json("inspect", folder)
    segment = sorted(folder.glob("topics/t-*/0/*.log"))[victim]
    harm(segment)
    done = run_lowmark("inspect", folder, "--json", check=False)
    assert done.returncode == 1
    assert f"{segment.parent}/" in done.stderr
    assert "is damaged at byte" in done.stderr
    shown = [json.loads(line) for line in done.stdout.splitlines()]
    assert shown == [entry for entry in whole if entry["segment"] != segment.name]


def test_inspect_refuses_what_is_no_data_folder(tmp_path):
    for folder in (tmp_path, tmp_path / "absent"):
        done = run_lowmark("inspect", folder, check=False)
        assert (done.returncode, "--data-dir" in done.stderr) == (1, True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(command):
    assert f"lowmark {command}" in run_lowmark(*command.split(), "--help").stdout.partition("Examples:")[2]


def test_bash_completes_commands_and_flags():
    script = run_lowmark("completions", "bash").stdout
    ask = 'COMP_WORDS=(lowmark consume --read-c); COMP_CWORD=2; _lowmark lowmark --read-c consume; echo "$COMPREPLY"'
    assert subprocess.check_output(["bash"], input=f"{script}\n{ask}", text=True) == "--read-committed\n"
