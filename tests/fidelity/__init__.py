"""Edge cases of the protocol, and what Apache Kafka answered.

kafka-answers.json was recorded from Apache Kafka 3.9.0-rc3, one KRaft node, which gave the same answers in three runs.
To record it again, against Apache Kafka only:

    PYTHONPATH=tests:python .venv/bin/python -m fidelity HOST:PORT
"""
