"""A short seed of `scripts/differential`."""

from fidelity.differential import KNOWN_DIFFERENCES, compare, real_kafka


def test_replies_to_ordinary_requests_are_those_of_kafka_4_4():
    with real_kafka() as kafka:
        assert compare(kafka, "--seed", 1, "--sequences", 27, "--edges", 0, "--ignore", KNOWN_DIFFERENCES) == 0
