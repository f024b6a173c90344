"""Apache Kafka's Java client, its tools and Kafka Streams, and franz-go."""

import pytest

from harness import REPOSITORY, kafka, wait_until
from harness.java import java_command, run_java

PARTITIONS = 2
RULES = [
    {"api": "Produce", "action": "lose_reply", "topic": "out"},
    {"api": "TxnOffsetCommit", "action": "disconnect"},
    {"api": "EndTxn", "action": "lose_reply"},
    {"api": "EndTxn", "action": "error", "error": "NOT_COORDINATOR"},
]


@pytest.mark.parametrize(("version", "protocol"), [("3.9", "classic"), ("4.4", "consumer")])
def test_the_java_client_writes_reads_and_administers(start_broker, version, protocol):
    broker = start_broker("--kafka-version", version)
    assert run_java("RoundTrip", broker.kafka, protocol).splitlines() == [
        "read kept",
        "committed 4",
        "end 4",
        "groups 0",
    ]


def test_kafkas_own_tools_work(start_broker):
    run_java("Tools", start_broker("--kafka-version", "4.4").kafka)


@pytest.mark.parametrize("library", ["Kafka Streams", "franz-go"])
def test_a_copy_is_exactly_once_under_faults(start_broker, spawn, tmp_path, library):
    broker = start_broker("--kafka-version", "4.4", "--brokers", 3, topics=[f"in:{PARTITIONS}", f"out:{PARTITIONS}"])
    if library == "franz-go":
        worker = spawn([REPOSITORY / "target/clients/franz-go", broker.kafka])
    else:
        worker = spawn(java_command("StreamsCopy", broker.kafka, tmp_path))
    sent = []

    def copied():
        messages = [message for index in range(PARTITIONS) for message in kafka.read_to_end(broker, "out", index)]
        return sorted(message.value().decode() for message in messages)

    def copy_more():
        for partition in range(PARTITIONS):
            values = [f"<{len(sent) + index:03}>" for index in range(5)]
            broker.append("in", partition, values)
            sent.extend(values)
        wait_until(lambda: set(copied()) >= set(sent), lambda: f"the copies\n{worker.describe()}")

    copy_more()
    for rule in RULES:
        fault = broker.add_fault(**rule)
        copy_more()
        broker.wait_for_hits(fault)
    broker.move_coordinator(1)
    broker.move_leader("out", 0, 2)
    copy_more()
    assert copied() == sent
