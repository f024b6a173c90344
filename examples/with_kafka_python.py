"""A client for `lowmark lab run`, on kafka-python."""

import os

from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import OffsetOutOfRangeError

BOOTSTRAP = os.environ["KAFKA_BOOTSTRAP_SERVERS"].split(",")
TOPIC = os.environ["LAB_TOPIC"]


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
    producer = KafkaProducer(bootstrap_servers=BOOTSTRAP, acks="all", retries=10)
    sent = [producer.send(TOPIC, str(value).encode()) for value in range(int(os.environ["LAB_COUNT"]))]
    for value, acknowledgement in enumerate(sent):
        acknowledgement.get()
        print(value, flush=True)
    producer.close()


if __name__ == "__main__":
    {"consume": consume, "produce": produce}[os.environ["LAB_ROLE"]]()
