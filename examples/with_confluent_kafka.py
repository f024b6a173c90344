"""A client for `lowmark lab run`, on confluent-kafka (librdkafka)."""

import os
import sys

from confluent_kafka import Consumer, KafkaError, Message, Producer

BOOTSTRAP = os.environ["KAFKA_BOOTSTRAP_SERVERS"]
TOPIC = os.environ["LAB_TOPIC"]


def consume() -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": BOOTSTRAP,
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
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            print("ERROR offset_out_of_range", flush=True)
        else:
            print(error, file=sys.stderr)


def report(error: KafkaError | None, message: Message) -> None:
    if error:
        sys.exit(str(error))
    print((message.value() or b"").decode(), flush=True)


def produce() -> None:
    producer = Producer({"bootstrap.servers": BOOTSTRAP, "enable.idempotence": True})
    for value in range(int(os.environ["LAB_COUNT"])):
        producer.produce(TOPIC, str(value).encode(), on_delivery=report)
    producer.flush()


if __name__ == "__main__":
    {"consume": consume, "produce": produce}[os.environ["LAB_ROLE"]]()
