"""Copies topic `in` to topic `out` in upper case, exactly once: `transform_worker.py BOOTSTRAP`.

It prints the name of each step that it has taken, and exits on any error, to be started again.
"""

import faulthandler
import sys

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

RECORDS_PER_TRANSACTION = 5
TIMEOUT_S = 30
# librdkafka can hang past its time-outs when the broker dies in mid-call, with Apache Kafka too.
WATCHDOG_S = 3


def main(bootstrap):
    common = {"bootstrap.servers": bootstrap, "reconnect.backoff.max.ms": 100, "retry.backoff.ms": 10}
    producer = Producer(common | {"transactional.id": "worker", "linger.ms": 0})
    producer.init_transactions(TIMEOUT_S)
    producer.list_topics("out", TIMEOUT_S)
    membership = {
        "group.id": "workers",
        # A static member takes its killed predecessor's place without waiting for the session to time out.
        "group.instance.id": "worker",
        "enable.auto.commit": False,
        "auto.offset.reset": "earliest",
        "heartbeat.interval.ms": 100,
        "fetch.wait.max.ms": 50,
    }
    consumer = Consumer(common | membership)
    consumer.subscribe(["in"])
    while True:
        faulthandler.dump_traceback_later(WATCHDOG_S, exit=True)
        if messages := consumer.consume(RECORDS_PER_TRANSACTION, 0.1):
            transform(messages, consumer, producer)


def transform(messages, consumer, producer):
    producer.begin_transaction()
    for message in messages:
        if message.error():
            raise KafkaException(message.error())
        producer.produce("out", message.value().upper(), partition=message.partition())
    producer.flush()
    print("produced", flush=True)
    positions = [TopicPartition("in", message.partition(), message.offset() + 1) for message in messages]
    latest = list({position.partition: position for position in positions}.values())
    producer.send_offsets_to_transaction(latest, consumer.consumer_group_metadata(), TIMEOUT_S)
    print("sent offsets", flush=True)
    producer.commit_transaction(TIMEOUT_S)
    print("committed", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
