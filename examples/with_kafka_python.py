"""A client for `lowmark lab run`, on kafka-python."""

import os
import sys

from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError, OffsetOutOfRangeError

BOOTSTRAP = os.environ["KAFKA_BOOTSTRAP_SERVERS"].split(",")
PRODUCER = {"bootstrap_servers": BOOTSTRAP, "acks": "all", "retries": 100, "request_timeout_ms": 10_000}
TOPIC = os.environ["LAB_TOPIC"]
VALUES = range(int(os.environ["LAB_COUNT"]))


def consume() -> None:
    # Releases before 2.2 know nothing of transactions, and refuse the setting.
    isolation = {"isolation_level": "read_committed"} if "isolation_level" in KafkaConsumer.DEFAULT_CONFIG else {}
    consumer = KafkaConsumer(
        TOPIC,
        bootstrap_servers=BOOTSTRAP,
        group_id=os.environ["LAB_GROUP"],
        auto_offset_reset=os.environ["LAB_RESET"],
        **isolation,
    )
    try:
        for record in consumer:
            print(record.partition, record.offset, flush=True)
    except OffsetOutOfRangeError:
        print("ERROR offset_out_of_range", flush=True)


def produce() -> None:
    producer = KafkaProducer(**PRODUCER)
    sent = [producer.send(TOPIC, str(value).encode()) for value in VALUES]
    for value, acknowledgement in enumerate(sent):
        acknowledgement.get()
        print(value, flush=True)
    producer.close()


def transact(transactional_id: str, size: int) -> None:
    producer = KafkaProducer(**PRODUCER, transactional_id=transactional_id)
    producer.init_transactions()
    left = VALUES
    while left:
        producer.begin_transaction()
        try:
            for acknowledgement in [producer.send(TOPIC, str(value).encode()) for value in left[:size]]:
                acknowledgement.get()
            producer.commit_transaction()
        except KafkaError as error:
            print(repr(error), file=sys.stderr)
            producer.abort_transaction()
        else:
            print(*left[:size], sep="\n", flush=True)
            left = left[size:]
    producer.close()


if __name__ == "__main__":
    if os.environ["LAB_ROLE"] == "consume":
        consume()
    elif "LAB_TRANSACTIONAL_ID" in os.environ:
        transact(os.environ["LAB_TRANSACTIONAL_ID"], int(os.environ["LAB_TRANSACTION_SIZE"]))
    else:
        produce()
