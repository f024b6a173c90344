"""Starts Apache Kafka 4.4 and lowmark, and compares their replies to seeded requests: see tests/java/differential."""

import argparse
import subprocess
import sys
from contextlib import contextmanager

from harness import REPOSITORY, Broker
from harness.java import java_command

KNOWN_DIFFERENCES = REPOSITORY / "tests/fidelity/known-differences.txt"
# With these, Kafka's answers do not depend on timing.
KAFKA_CONFIGS = [
    "group.initial.rebalance.delay.ms=0",
    "group.consumer.assignment.interval.ms=0",
    "group.consumer.assignor.offload.enable=false",
]


@contextmanager
def real_kafka():
    flags = [word for config in KAFKA_CONFIGS for word in ("--set", config)]
    command = [sys.executable, REPOSITORY / "scripts/real_kafka.py", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as kafka:
        try:
            address = kafka.stdout.readline().strip()
            assert address, "Kafka did not start"
            yield address
        finally:
            kafka.terminate()


def compare(kafka, *options):
    """Prints each kind of difference, and returns 0 if there is none."""
    with Broker("--kafka-version", "4.4") as broker:
        status = subprocess.call(java_command("differential", kafka, broker.kafka, *options))
        assert "panicked at" not in broker.stderr, broker.stderr
    return status


def main():
    parser = argparse.ArgumentParser(
        prog="scripts/differential",
        description=__doc__,
        epilog="Other options go to the comparison: --seed N, --sequences N, --edges N, --profiles A,B, --seconds S.",
    )
    parser.add_argument("--kafka", metavar="ADDR", help="use this running Kafka, which must hold nothing of value")
    parser.add_argument("--all", action="store_true", help="also report the known differences")
    arguments, options = parser.parse_known_args()
    if not arguments.all:
        options += ["--ignore", KNOWN_DIFFERENCES]
    if arguments.kafka:
        return compare(arguments.kafka, *options)
    with real_kafka() as kafka:
        return compare(kafka, *options)


if __name__ == "__main__":
    sys.exit(main())
