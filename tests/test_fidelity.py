"""Edge cases of the protocol, compared with answers recorded from Apache Kafka."""

import subprocess
import sys

import pytest

from harness import shared


@pytest.mark.parametrize("durable", [False, True], ids=["throwaway", "durable"])
def test_every_answer_equals_apache_kafkas(start_broker, durable):
    check = shared("fidelity/check.py")
    broker = start_broker(durable=durable)
    done = subprocess.run([sys.executable, "-B", check, broker.kafka], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
