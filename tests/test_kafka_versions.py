"""`--kafka-version`, `--first-broker-id`, and configs that were written for Kafka."""

import time

import pytest
from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient, ConfigResource

from fidelity.wire import TRANSACTIONAL, Api, Connection, Partition, batch
from harness import PATIENCE_S, AdminError, run_lowmark
from harness.kafka import create_topic, produce, read_to_end
from harness.wire import call


def api_versions(broker):
    connection = Connection(broker.kafka)
    reply = connection.receive(connection.send(Api.API_VERSIONS, 0, b""))
    assert reply.take("h") == 0
    return {key: (oldest, newest) for key, oldest, newest in reply.each(lambda: reply.take("hhh"))}


def configs(broker, kind="broker", name="0"):
    admin = AdminClient({"bootstrap.servers": broker.kafka})
    (described,) = admin.describe_configs([ConfigResource(kind, name)]).values()
    return {name: entry.value for name, entry in described.result(PATIENCE_S).items()}


def delivery_error(broker, value=b"v", codec="none", **fields):
    errors = []
    producer = Producer({"bootstrap.servers": broker.kafka, "compression.type": codec})
    producer.produce("t", value, on_delivery=lambda error, _: errors.append(error), **fields)
    producer.flush(PATIENCE_S)
    return errors[0] and errors[0].code()


def test_a_version_chooses_the_api_versions(start_broker, monkeypatch):
    assert api_versions(start_broker())[Api.PRODUCE] == (0, 13)
    monkeypatch.setenv("LOWMARK_KAFKA_VERSION", "3.9")
    assert api_versions(start_broker())[Api.PRODUCE] == (0, 11)
    assert api_versions(start_broker("--kafka-version", "4.4"))[Api.OFFSET_COMMIT][0] == 2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--kafka-version", "4.1"], "3.9 or 4.4"),
        (["--pace", "slow"], "fast or kafka"),
        (["--first-broker-id", "2147483647"], "must be from 0 to"),
        (["--set", "num.partition=1"], "num.partitions"),
        (["--kafka-version", "4.4", "--set", "zookeeper.connect=zk"], "Unknown broker config"),
        (["--kafka-version", "4.4", "--set", "log.segment.bytes=1000"], "at least 1048576"),
    ],
)
def test_a_bad_choice_is_refused_with_its_cause(flags, cause):
    done = run_lowmark("run", *flags, "--", "true", check=False)
    assert done.returncode != 0
    assert cause in done.stderr


@pytest.mark.parametrize(("version", "error"), [("3.9", None), ("4.4", KafkaError.INVALID_TIMESTAMP)])
def test_kafka_4_refuses_a_timestamp_in_microseconds(start_broker, version, error):
    broker = start_broker("--kafka-version", version, topics=["t:1"])
    assert delivery_error(broker, timestamp=int(time.time() * 1e6)) == error


@pytest.mark.parametrize(
    ("name", "value", "refused_by"),
    [
        ("segment.bytes", "1000", "4.4"),
        ("message.format.version", "3.0-IV1", "4.4"),
        ("max.decompressed.message.bytes", "1000", "3.9"),
    ],
)
def test_topic_configs_follow_the_version(start_broker, name, value, refused_by):
    (taken_by,) = {"3.9", "4.4"} - {refused_by}
    writer = start_broker("--kafka-version", taken_by, durable=True)
    create_topic(writer, "old", configs={name: value})
    writer.stop()

    broker = start_broker("--kafka-version", refused_by, data_dir=writer.data_dir)
    assert configs(broker, "topic", "old")[name] == value
    with pytest.raises(KafkaException, match="INVALID_CONFIG"):
        create_topic(broker, "new", configs={name: value})


def test_broker_ids_count_from_the_first(start_broker):
    writer = start_broker(durable=True, topics=["old:1"])
    produce(writer, "old", [b"kept"])
    writer.stop()

    broker = start_broker("--first-broker-id", 1001, "--brokers", 2, data_dir=writer.data_dir, topics=["t:2"])
    metadata = AdminClient({"bootstrap.servers": broker.kafka}).list_topics(timeout=PATIENCE_S)
    assert sorted(metadata.brokers) == [1001, 1002]
    assert [partition.leader for partition in metadata.topics["t"].partitions.values()] == [1001, 1002]
    assert [message.value() for message in read_to_end(broker, "old")] == [b"kept"]
    broker.post("/v1/brokers/1002/stop")
    assert produce(broker, "t", [b"v"], partition=1) == [0]
    with pytest.raises(AdminError, match="1001 to 1002"):
        broker.post("/v1/brokers/0/stop")


def test_unknown_names_in_a_file_draw_one_warning(start_broker, tmp_path):
    file = tmp_path / "server.properties"
    file.write_text("jmx.port=9101\nnum.partitions=4\njmx.hostname=localhost\n")
    broker = start_broker("--config", file)
    assert configs(broker)["num.partitions"] == "4"
    (warning,) = [line for line in broker.stderr.splitlines() if "jmx" in line]
    assert '["jmx.hostname", "jmx.port"]' in warning


def test_variables_are_read_as_kafkas_images_read_them(start_broker, monkeypatch):
    variables = {
        "KAFKA_NUM_PARTITIONS": "4",
        "KAFKA_CFG_LOG_RETENTION_HOURS": "5",
        "KAFKA_MESSAGE_MAX_BYTES": "6",
        "KAFKA_HEAP_OPTS": "-Xmx1g",
        "KAFKA_PORT": "tcp://kafka:9092",
        "KAFKA_ADVERTISED_LISTENERS": "PLAINTEXT://kafka:9092",
        "KAFKA_A_B__C___D": "1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert configs(start_broker())["num.partitions"] == "1"

    monkeypatch.setenv("LOWMARK_CONFIG_FROM_ENV", "1")
    broker = start_broker("--set", "message.max.bytes=7")
    described = configs(broker)
    assert [described[name] for name in ("num.partitions", "log.retention.hours", "message.max.bytes")] == list("457")
    assert '"a.b_c-d"' in broker.stderr
    assert "--advertise" in broker.stderr
    assert "heap" not in broker.stderr


def test_the_last_of_a_repeated_flag_wins(start_broker):
    broker = start_broker("--rpc", "127.0.0.1:0", "--brokers", 3, "--rpc", "127.0.0.1:0", "--brokers", 2)
    assert len(broker.kafka.split(",")) == 2


def test_a_record_may_not_decompress_past_its_topics_limit(start_broker):
    broker = start_broker("--kafka-version", "4.4", topics=["t:1"], settings={"max.decompressed.message.bytes": 1000})
    # Seven bytes of each record are its framing.
    assert delivery_error(broker, bytes(993), codec="gzip") is None
    assert delivery_error(broker, bytes(994), codec="gzip") == KafkaError.INVALID_RECORD
    assert delivery_error(broker, bytes(994)) is None


@pytest.mark.parametrize(("version", "metadata_level"), [("3.9", 21), ("4.4", 33)])
def test_features_are_finalized_at_the_versions_level(start_broker, version, metadata_level):
    broker = start_broker("--kafka-version", version)
    reply = call(broker.kafka, "ApiVersions", 4, client_software_name="a", client_software_version="1")
    levels = {feature["name"]: feature["max_version_level"] for feature in reply["finalized_features"]}
    assert levels["metadata.version"] == metadata_level

    def update(level):
        return call(broker.kafka, "UpdateFeatures", 1, feature_updates=[("metadata.version", level, 1)])["error_code"]

    assert [update(metadata_level), update(metadata_level - 1)] == [0, KafkaError.INVALID_UPDATE_VERSION]


def test_a_marker_aborts_a_hanging_transaction(start_broker):
    broker = start_broker(topics=["t:1"], settings={"transaction.partition.verification.enable": "false"})
    log = Partition(Connection(broker.kafka), "t")
    log.produce(batch(producer=(7, 0), sequence=0, attributes=TRANSACTIONAL), transaction="lost")
    assert log.fetch(0, committed=True)["stable"] == 0
    call(broker.kafka, "WriteTxnMarkers", 2, markers=[(7, 0, False, [("t", [0])], 0, 0)])
    fetched = log.fetch(0, committed=True)
    assert (fetched["stable"], fetched["aborted"]) == (2, [0])
