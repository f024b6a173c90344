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
    "group.share.assignment.interval.ms=0",
    "group.share.assignor.offload.enable=false",
]
# With --acls, both brokers take these. The listener keeps its name, and Kafka's controller stays anonymous.
ACL_CONFIGS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:admin;User:ANONYMOUS",
    "listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
    "inter.broker.listener.name": "PLAINTEXT",
    "sasl.enabled.mechanisms": "OAUTHBEARER",
    "sasl.mechanism.inter.broker.protocol": "OAUTHBEARER",
    "listener.name.plaintext.oauthbearer.sasl.jaas.config": (
        "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"
        ' unsecuredLoginStringClaim_sub="admin";'
    ),
}


@contextmanager
def real_kafka(acls=False):
    configs = KAFKA_CONFIGS + [f"{name}={value}" for name, value in ACL_CONFIGS.items() if acls]
    flags = [word for config in configs for word in ("--set", config)]
    command = [sys.executable, REPOSITORY / "scripts/real_kafka.py", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as kafka:
        try:
            address = kafka.stdout.readline().strip()
            assert address, "Kafka did not start"
            yield address
        finally:
            kafka.terminate()


def compare(kafka, *options, acls=False):
    """Prints each kind of difference, and returns 0 if there is none."""
    settings = ACL_CONFIGS | {"listeners": "PLAINTEXT://:0"} if acls else {}
    with Broker("--kafka-version", "4.4", settings=settings) as broker:
        status = subprocess.call(java_command("differential", kafka, broker.kafka, "--acls", acls, *options))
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
    parser.add_argument("--acls", action="store_true", help="with an authorizer, and clients that lose permissions")
    arguments, options = parser.parse_known_args()
    if not arguments.all:
        options += ["--ignore", KNOWN_DIFFERENCES]
    if arguments.kafka:
        return compare(arguments.kafka, *options, acls=arguments.acls)
    with real_kafka(arguments.acls) as kafka:
        return compare(kafka, *options, acls=arguments.acls)


if __name__ == "__main__":
    sys.exit(main())
