"""Every Kafka client behind one interface. The programs and their output are described in clients/README.md."""

import json
import re
import sys
from dataclasses import dataclass

import pytest

from harness import kafka
from harness.paths import REPOSITORY, program
from harness.process import Process

PROGRAMS = REPOSITORY / "tests/clients"
# In the order of their numbers in a batch's attributes.
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
RESET_POLICIES = ("earliest", "latest", "none")


class Reader(Process):
    """A running consumer."""

    @property
    def events(self):
        return [json.loads(line) for line in list(self.stdout)]

    @property
    def records(self):
        return [event for event in self.events if "offset" in event]

    @property
    def assignment(self):
        return next((set(event["assigned"]) for event in reversed(self.events) if "assigned" in event), set())

    @property
    def saw_out_of_range(self):
        return {"error": "offset_out_of_range"} in self.events

    def wait_for_records(self, count):
        self.wait_for(lambda: len(self.records) >= count, f"{count} records")
        return self.records

    def wait_for_out_of_range(self):
        self.wait_for(lambda: self.saw_out_of_range or self.records, "an out-of-range error")
        assert self.records == []

    def leave(self):
        assert self.stop() == 0, self.describe()


@dataclass(frozen=True)
class Client:
    """A client library, and what it is able to do."""

    name: str
    codecs: tuple = CODECS
    reset_policies: tuple = RESET_POLICIES
    reads_without_group: bool = True

    def command(self):
        return [sys.executable, PROGRAMS / f"with_{self.name.replace('-', '_')}.py"]

    def produce(self, broker, topic, values, codec="none", acks=-1):
        _finish(Process([*self.command(), "produce", broker.kafka, topic, codec, acks, *values]))

    def delete_records(self, broker, topic, before):
        _finish(Process([*self.command(), "delete", broker.kafka, topic, before]))

    def read(self, broker, topic, offset):
        return Reader([*self.command(), "read", broker.kafka, topic, offset])

    def join(self, broker, topic, group, reset="earliest", env=None):
        return Reader([*self.command(), "group", broker.kafka, topic, group, reset], env)


class KafkaJs(Client):
    def command(self):
        _installed(PROGRAMS / "kafkajs/node_modules/kafkajs")
        return [program("node"), PROGRAMS / "kafkajs/main.js"]


class Sarama(Client):
    def command(self):
        return [_installed(REPOSITORY / "target/clients/sarama")]


class KcatReader(Reader):
    """kcat tells of rebalances and errors in prose, on stderr."""

    @property
    def assignment(self):
        last = next((line for line in reversed(self.stderr) if " rebalanced " in line), "")
        return {int(number) for number in re.findall(r"\[(\d+)\]", last.partition("assigned:")[2])}

    @property
    def saw_out_of_range(self):
        return any("Offset out of range" in line for line in self.stderr)


class Kcat(Client):
    FORMAT = '{"partition": %p, "offset": %o, "timestamp": %T, "value": "%s"}\\n'

    def produce(self, broker, topic, values, codec="none", acks=-1):
        settings = {"acks": acks, "compression.codec": codec, "linger.ms": 20_000, "batch.num.messages": len(values)}
        _finish(Process(self._kcat(broker, settings, "-P", "-t", topic, "-p", 0), stdin="\n".join(values) + "\n"))

    def delete_records(self, broker, topic, before):
        """kcat cannot, so another client does it."""
        kafka.delete_records(broker, topic, before)

    def read(self, broker, topic, offset):
        return self._consume(broker, "none", "-C", "-t", topic, "-p", 0, "-o", offset)

    def join(self, broker, topic, group, reset="earliest", env=None):
        return self._consume(broker, reset, "-G", group, topic)

    def _consume(self, broker, reset, *arguments):
        settings = {
            "auto.offset.reset": "error" if reset == "none" else reset,
            "auto.commit.interval.ms": 100,
            "heartbeat.interval.ms": 100,
            "fetch.wait.max.ms": 50,
        }
        return KcatReader(self._kcat(broker, settings, "-u", "-f", self.FORMAT, *arguments))

    def _kcat(self, broker, settings, *arguments):
        options = [word for key, value in settings.items() for word in ("-X", f"{key}={value}")]
        return [program("kcat"), "-b", broker.kafka, *options, *arguments]


CONFLUENT_KAFKA = Client("confluent-kafka")
CLIENTS = (
    CONFLUENT_KAFKA,
    Client("kafka-python"),
    Client("aiokafka"),
    Kcat("kcat"),
    KafkaJs("kafkajs", codecs=CODECS[:2], reset_policies=RESET_POLICIES[:2], reads_without_group=False),
    # Debian's sarama sends zstd in Produce v3, which Kafka refuses.
    Sarama("sarama", codecs=CODECS[:4], reset_policies=RESET_POLICIES[:2]),
)


def each_client(clients=CLIENTS):
    """Runs the decorated test once for each client."""
    return pytest.mark.parametrize("client", clients, ids=lambda client: client.name)


def _installed(path):
    return path if path.exists() else pytest.fail(f"{path} is missing; scripts/test installs it")


def _finish(process):
    with process:
        assert process.wait() == 0, process.describe()
