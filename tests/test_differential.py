"""A short seed of `scripts/differential`."""

from fidelity.differential import KNOWN_DIFFERENCES, compare, real_kafka

# Those of share groups are left out, since they wait for Kafka's work in the background.
PROFILES = "admin,classic,consumer,idempotent,log,mixed,offsets,security,transactions,transactions-v2"


def test_replies_to_ordinary_requests_are_those_of_kafka_4_4():
    with real_kafka() as kafka:
        options = ["--seed", 1, "--sequences", 30, "--edges", 0, "--profiles", PROFILES]
        assert compare(kafka, *options, "--ignore", KNOWN_DIFFERENCES) == 0
