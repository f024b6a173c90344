"""Turns orders into invoices, at least once, with confluent-kafka. MISTAKE plants one of the bugs named below."""

import json
import os
import signal
import threading
import time
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

MISTAKE = os.environ.get("MISTAKE", "")

settings: dict[str, Any] = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}
consumer_settings = {
    **settings,
    "group.id": "invoicer",
    "group.protocol": os.environ.get("GROUP_PROTOCOL", "classic"),
    "auto.offset.reset": "latest" if MISTAKE == "reset-to-latest" else "earliest",
    "isolation.level": "read_uncommitted" if MISTAKE == "read-uncommitted" else "read_committed",
    "enable.auto.commit": MISTAKE in ("auto-commit", "no-flush-at-stop"),
}

consumer = Consumer(consumer_settings)
producer = Producer({**settings, "enable.idempotence": True})
stopping = threading.Event()
failures: list[KafkaError] = []
next_offsets: dict[int | None, int] = {}


def hang() -> None:
    """What is left of a service whose consumer thread has died."""
    consumer.close()
    stopping.wait()
    raise SystemExit


def confirm(error: KafkaError | None, message: Message) -> None:
    if error is None or MISTAKE == "ignore-delivery-errors":
        return
    failures.append(error)


def read_order(message: Message) -> dict[str, Any] | None:
    """The order in a record, or None if it holds none."""
    value = message.value()
    if MISTAKE == "assume-key" and message.key() is None:
        raise TypeError("the key is None")
    if value is None:
        if MISTAKE == "assume-value":
            raise TypeError("the value is None")
        return None
    try:
        order: dict[str, Any] = json.loads(value)
        return order
    except ValueError:
        if MISTAKE in ("assume-json", "drop-bad-batch"):
            raise
        producer.produce("orders.dlq", value, message.key(), on_delivery=confirm)
        return None


def handle(messages: list[Message]) -> None:
    for message in messages:
        offset = message.offset() or 0
        if MISTAKE == "assume-consecutive-offsets" and offset != next_offsets.get(message.partition(), offset):
            raise RuntimeError(f"a record is missing before offset {offset}")
        next_offsets[message.partition()] = offset + 1
    try:
        orders = [read_order(message) for message in messages]
    except ValueError:
        if MISTAKE != "drop-bad-batch":
            raise
        return
    for order in orders:
        # An order of nothing gets no invoice.
        if order and order["cents"] > 0:
            invoice = {"order": order["order"], "due": order["cents"], "issued": time.time()}
            producer.produce("invoices", json.dumps(invoice), order["order"], on_delivery=confirm)


def commit() -> None:
    try:
        consumer.commit(asynchronous=False)
    except KafkaException as error:
        # A rebalance has taken the partitions, and their next owner reads these records again.
        print(f"not committed: {error}")
        if MISTAKE == "die-on-commit-error":
            hang()


def poll() -> list[Message]:
    messages = []
    for message in consumer.consume(100, timeout=0.1):
        if message.error() is None:
            messages.append(message)
        elif MISTAKE == "die-on-fetch-error":
            hang()
    return messages


def load_backlog() -> list[Message]:
    """Reads up to the end of each partition, as a service does that fills a cache before it begins."""
    places = [TopicPartition("orders", index) for index in consumer.list_topics("orders").topics["orders"].partitions]
    ends = {place.partition: consumer.get_watermark_offsets(place)[1] for place in places}
    behind = {place.partition for place in consumer.committed(places) if max(place.offset, 0) < ends[place.partition]}
    backlog = []
    while behind and not stopping.is_set():
        for message in poll():
            backlog.append(message)
            if message.offset() == ends[message.partition() or 0] - 1:
                behind.discard(message.partition() or 0)
    return backlog


def on_broker_error(error: KafkaError) -> None:
    if error.code() == KafkaError._ALL_BROKERS_DOWN:
        failures.append(error)


signal.signal(signal.SIGTERM, lambda *_: stopping.set())
if MISTAKE == "die-on-outage":
    consumer = Consumer({**consumer_settings, "error_cb": on_broker_error})
consumer.subscribe(["orders"])
backlog = load_backlog() if MISTAKE == "wait-for-last-offset" else []

while not stopping.is_set():
    messages, backlog = backlog or poll(), []
    if failures and MISTAKE == "die-on-outage":
        hang()
    if not messages:
        continue
    if MISTAKE == "commit-first":
        commit()
    handle(messages)
    if MISTAKE == "no-flush-at-stop":
        continue
    producer.flush()
    if failures:
        # Nothing has been committed, so a restart reads these records again.
        raise SystemExit(f"an invoice was not delivered: {failures[0]}")
    if MISTAKE not in ("commit-first", "auto-commit"):
        commit()

consumer.close()
