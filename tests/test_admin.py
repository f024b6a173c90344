"""Configs and the admin APIs, through real admin clients."""

import socket

import pytest
from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
    NewPartitions,
    NewTopic,
)
from kafka import KafkaAdminClient, TopicPartition

from harness import run_lowmark, wait_until
from harness.kafka import create_topic, produce, read_to_end, watermarks
from harness.wait import PATIENCE_S

SERVER_PROPERTIES = """\
# A production broker.
process.roles=broker,controller
node.id=7
controller.quorum.voters=7@kafka-7.invalid:9093
listeners=PLAINTEXT://:9092,\\
    CONTROLLER://:9093
advertised.listeners = PLAINTEXT://kafka-7.invalid:9092
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL
listener.name.controller.max.connections=50
confluent.support.metrics.enable=false
num.io.threads=8
log.dirs={log_dirs}
num.partitions: 4
log.retention.hours 24
log.segment.bytes=1000000
"""


def admin_client(broker):
    return AdminClient({"bootstrap.servers": broker.kafka})


def only_result(futures):
    (future,) = futures.values()
    return future.result(PATIENCE_S)


def set_configs(broker, kind, name, configs):
    admin = admin_client(broker)
    entries = [ConfigEntry(*pair, incremental_operation=AlterConfigOpType.SET) for pair in configs.items()]
    only_result(admin.incremental_alter_configs([ConfigResource(kind, name, incremental_configs=entries)]))


def describe(broker, kind, name):
    admin = admin_client(broker)
    configs = only_result(admin.describe_configs([ConfigResource(kind, name)]))
    return {key: (config.value, ConfigSource(config.source)) for key, config in configs.items()}


def delivery_error(broker, topic, value):
    producer, errors = Producer({"bootstrap.servers": broker.kafka}), []
    producer.produce(topic, value, on_delivery=lambda error, _: errors.append(error and error.code()))
    producer.flush(PATIENCE_S)
    return errors[0]


def test_a_production_properties_file_loads_but_does_not_move_the_broker(start_broker, tmp_path):
    file = tmp_path / "server.properties"
    file.write_text(SERVER_PROPERTIES.format(log_dirs=tmp_path / "production"), newline="\r\n")
    broker = start_broker("--config", file, settings={"log.segment.bytes": 2000})
    produce(broker, "t", [b"a"])
    assert len(admin_client(broker).list_topics("t", PATIENCE_S).topics["t"].partitions) == 4
    configs = describe(broker, "topic", "t")
    assert (configs["retention.ms"][0], configs["segment.bytes"][0]) == ("86400000", "2000")
    assert not (tmp_path / "production").exists()


def test_a_misspelt_name_is_refused_with_the_nearest_wherever_it_is_given(broker):
    done = run_lowmark("serve", "--free-ports", "--set", "log.retention.hour=1", check=False)
    assert done.returncode != 0
    assert "log.retention.hours" in done.stderr
    with pytest.raises(KafkaException, match=r"INVALID_CONFIG.*cleanup\.policy"):
        create_topic(broker, "t", configs={"cleanup.polcy": "compact"})
    with pytest.raises(KafkaException, match=r"INVALID_CONFIG.*message\.max\.bytes"):
        set_configs(broker, "broker", "0", {"message.max.byte": "1"})


def test_a_config_without_an_effect_is_kept(broker):
    create_topic(broker, "t", configs={"compression.type": "zstd"})
    set_configs(broker, "broker", "0", {"num.io.threads": "9"})
    assert describe(broker, "topic", "t")["compression.type"] == ("zstd", ConfigSource.DYNAMIC_TOPIC_CONFIG)
    assert describe(broker, "broker", "0")["num.io.threads"] == ("9", ConfigSource.DYNAMIC_BROKER_CONFIG)


@pytest.mark.parametrize(
    ("kind", "name", "config", "source"),
    [
        ("topic", "t", "max.message.bytes", ConfigSource.DYNAMIC_TOPIC_CONFIG),
        ("broker", "0", "message.max.bytes", ConfigSource.DYNAMIC_BROKER_CONFIG),
    ],
)
def test_a_change_applies_at_once_and_survives_a_crash(start_broker, kind, name, config, source):
    broker = start_broker(durable=True, topics=["t:1"])
    assert delivery_error(broker, "t", b"x" * 500) is None
    set_configs(broker, kind, name, {config: "200"})
    assert delivery_error(broker, "t", b"x" * 500) == KafkaError.MSG_SIZE_TOO_LARGE
    broker.crash_and_restart()
    assert delivery_error(broker, "t", b"x" * 500) == KafkaError.MSG_SIZE_TOO_LARGE
    assert describe(broker, "topic", "t")["max.message.bytes"] == ("200", source)


def test_a_shorter_retention_moves_the_log_start(start_broker):
    broker = start_broker(topics=["t:1"], settings={"log.retention.check.interval.ms": 10})
    produce(broker, "t", [b"a", b"b"])
    set_configs(broker, "topic", "t", {"retention.ms": "1"})
    wait_until(lambda: watermarks(broker, "t") == (2, 2), "the records to expire")


def test_a_lower_connection_limit_applies_at_once(broker):
    set_configs(broker, "broker", "0", {"max.connections": "0"})
    host, port = broker.kafka.split(":")
    with socket.create_connection((host, int(port)), PATIENCE_S) as connection:
        assert connection.recv(1) == b""


def test_added_partitions_take_records_and_survive_a_crash(durable_broker):
    admin = admin_client(durable_broker)
    only_result(admin.create_topics([NewTopic("t", 1)]))
    only_result(admin.create_partitions([NewPartitions("t", 3)]))
    produce(durable_broker, "t", [b"new"], partition=2)
    durable_broker.crash_and_restart()
    assert [message.value() for message in read_to_end(durable_broker, "t", 2)] == [b"new"]


def test_kafka_python_sees_the_cluster_its_folder_and_an_open_transaction(start_broker):
    broker = start_broker("--brokers", 2, durable=True, topics=["t:1"])
    produce(broker, "t", [b"before"])
    producer = Producer({"bootstrap.servers": broker.kafka, "transactional.id": "open"})
    producer.init_transactions(PATIENCE_S)
    producer.begin_transaction()
    producer.produce("t", b"within")
    producer.flush(PATIENCE_S)
    admin = KafkaAdminClient(bootstrap_servers=broker.kafka)
    try:
        assert [node["broker_id"] for node in admin.describe_cluster()["brokers"]] == [0, 1]
        assert str(broker.data_dir) in str(admin.describe_log_dirs())
        (state,) = admin.describe_producers([TopicPartition("t", 0)]).values()
        assert [entry.current_transaction_start_offset for entry in state.active_producers] == [1]
    finally:
        admin.close()
