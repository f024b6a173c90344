"""Stores each order exactly once in SQLite, with kafka-python. MISTAKE plants a bug.

With ASSIGNMENT=manual it joins no group, and keeps its offsets in the database.
"""

import json
import os
import sqlite3
import time
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import CommitFailedError

MISTAKE = os.environ.get("MISTAKE", "")
IS_MANUAL = os.environ.get("ASSIGNMENT") == "manual"
FLUSH_INTERVAL_S = 2

database = sqlite3.connect(os.path.join(os.environ["LOWMARK_SCRATCH"], "orders.db"), timeout=30)
uniqueness = "" if MISTAKE == "no-unique-key" or IS_MANUAL else "primary key"
database.execute(f"create table if not exists orders (id text {uniqueness}, cents integer)")
database.execute("create table if not exists positions (partition integer primary key, next integer)")

consumer = KafkaConsumer(
    bootstrap_servers=os.environ["KAFKA_BOOTSTRAP_SERVERS"],
    group_id=None if IS_MANUAL else "sink",
    auto_offset_reset="earliest",
    isolation_level="read_committed",
    enable_auto_commit=False,
)


def store(records: list[Any]) -> None:
    with database:
        for record in records:
            database.execute("replace into positions values (?, ?)", (record.partition, record.offset + 1))
            try:
                order = json.loads(record.value or b"")
            except ValueError:
                continue
            database.execute("insert or ignore into orders values (?, ?)", (order["order"], order["cents"]))


def commit() -> None:
    try:
        consumer.commit()
    except CommitFailedError as error:
        print(f"not committed: {error}")


# A member asks too: kafka-python 3.0 can hang if its first join overtakes the topic's metadata.
partitions = consumer.partitions_for_topic("orders")
if IS_MANUAL:
    consumer.assign([TopicPartition("orders", partition) for partition in partitions])
    for partition, offset in database.execute("select * from positions").fetchall():
        consumer.seek(TopicPartition("orders", partition), offset)
else:
    consumer.subscribe(["orders"])

buffer: list[Any] = []
flushed_at = time.monotonic()
while True:
    records = [record for batch in consumer.poll(timeout_ms=1000).values() for record in batch]
    buffer += records
    if MISTAKE != "commit-overtakes-buffer" or time.monotonic() - flushed_at > FLUSH_INTERVAL_S:
        store(buffer)
        buffer, flushed_at = [], time.monotonic()
    if records and not IS_MANUAL:
        commit()
