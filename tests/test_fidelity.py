"""Edge cases of the protocol, compared with answers recorded from Apache Kafka."""

import json

import pytest

from fidelity.cases import ANSWERS_FILE, CASES, answer
from harness import Broker

KAFKAS_ANSWERS = json.loads(ANSWERS_FILE.read_text())


@pytest.fixture(scope="module", params=["throwaway", "durable"])
def shared_broker(request, tmp_path_factory):
    """Every case makes topics and groups of its own, so they can share a broker."""
    with Broker(data_dir=tmp_path_factory.mktemp("data") if request.param == "durable" else None) as broker:
        yield broker
    assert "panicked at" not in broker.stderr


@pytest.mark.parametrize("name", sorted(CASES.keys() | KAFKAS_ANSWERS.keys()))
def test_the_answer_equals_apache_kafkas(shared_broker, name):
    assert answer(name, shared_broker.kafka) == KAFKAS_ANSWERS[name]
