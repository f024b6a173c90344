"""Turns orders into invoices exactly once, with confluent-kafka's transactions. MISTAKE plants a bug."""

import json
import os
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Message, Producer, TopicPartition

MISTAKE = os.environ.get("MISTAKE", "")

settings: dict[str, Any] = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}
consumer = Consumer({**settings, "group.id": "invoicer", "auto.offset.reset": "earliest", "enable.auto.commit": False})
if MISTAKE != "no-transactions":
    settings["transactional.id"] = f"invoicer-{os.environ['LOWMARK_INSTANCE']}"
producer = Producer(settings)


def invoice(message: Message) -> None:
    try:
        order = json.loads(message.value() or b"")
    except ValueError:
        return
    producer.produce("invoices", json.dumps({"order": order["order"], "due": order["cents"]}), order["order"])


def position_after(message: Message) -> list[TopicPartition]:
    step = 0 if MISTAKE == "commit-last-offset" else 1
    return [TopicPartition("orders", message.partition() or 0, (message.offset() or 0) + step)]


def rewind() -> None:
    for place in consumer.committed(consumer.assignment()):
        consumer.seek(TopicPartition(place.topic, place.partition, max(place.offset, OFFSET_BEGINNING)))


def transact(message: Message) -> None:
    if MISTAKE == "no-transactions":
        invoice(message)
        producer.flush()
        consumer.commit(offsets=position_after(message), asynchronous=False)
        return
    producer.begin_transaction()
    invoice(message)
    if MISTAKE == "offsets-outside-transaction":
        producer.commit_transaction()
        consumer.commit(offsets=position_after(message), asynchronous=False)
        return
    producer.flush()
    producer.send_offsets_to_transaction(position_after(message), consumer.consumer_group_metadata())
    producer.commit_transaction()


if MISTAKE != "no-transactions":
    producer.init_transactions()
consumer.subscribe(["orders"])
while True:
    message = consumer.poll(0.1)
    if message is None or message.error():
        continue
    try:
        transact(message)
    except KafkaException as error:
        # Any other error ends the service. Its successor's init_transactions() decides the open transaction.
        if not error.args[0].txn_requires_abort():
            raise
        producer.abort_transaction()
        if MISTAKE != "no-rewind":
            rewind()
