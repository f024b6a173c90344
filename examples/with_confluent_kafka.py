"""A client for `lowmark lab run`, on confluent-kafka (librdkafka)."""

from __future__ import annotations

import os
import sys

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer

BOOTSTRAP = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}
PRODUCER = {**BOOTSTRAP, "enable.idempotence": True, "socket.timeout.ms": 10_000}
TOPIC = os.environ["LAB_TOPIC"]
VALUES = range(int(os.environ["LAB_COUNT"]))


def consume() -> None:
    consumer = Consumer(
        {
            **BOOTSTRAP,
            "group.id": os.environ["LAB_GROUP"],
            "auto.offset.reset": os.environ["LAB_RESET"].replace("none", "error"),
            "isolation.level": "read_committed",
        }
    )
    consumer.subscribe([TOPIC])
    while True:
        message = consumer.poll(1)
        if message is None:
            continue
        error = message.error()
        if error is None:
            print(message.partition(), message.offset(), flush=True)
        elif error.name() == "_AUTO_OFFSET_RESET":
            print("ERROR offset_out_of_range", flush=True)
        else:
            print(error, file=sys.stderr)


def report(error: KafkaError | None, message: Message) -> None:
    if error:
        sys.exit(str(error))
    print((message.value() or b"").decode(), flush=True)


def produce() -> None:
    producer = Producer(PRODUCER)
    for value in VALUES:
        producer.produce(TOPIC, str(value).encode(), on_delivery=report)
    producer.flush()


def transact(transactional_id: str, size: int) -> None:
    producer = Producer({**PRODUCER, "transactional.id": transactional_id})
    producer.init_transactions()
    left = VALUES
    while left:
        producer.begin_transaction()
        try:
            for value in left[:size]:
                producer.produce(TOPIC, str(value).encode())
            producer.commit_transaction()
        except KafkaException as error:
            if not error.args[0].txn_requires_abort():
                raise
            producer.abort_transaction()
        else:
            print(*left[:size], sep="\n", flush=True)
            left = left[size:]


if __name__ == "__main__":
    if os.environ["LAB_ROLE"] == "consume":
        consume()
    elif "LAB_TRANSACTIONAL_ID" in os.environ:
        transact(os.environ["LAB_TRANSACTIONAL_ID"], int(os.environ["LAB_TRANSACTION_SIZE"]))
    else:
        produce()
