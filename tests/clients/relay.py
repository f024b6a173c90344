"""A small service for the tests of `lowmark check`. It copies TOPICS to `out`, without idempotence.

With ROWS it appends to that file instead, with COUNT it writes counts by key, and with HEALTH_PORT it listens there.
"""

import json
import os
import socket
import time
import uuid
from collections import Counter

from confluent_kafka import Consumer, Producer

servers = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}
consumer = Consumer({**servers, "group.id": "relay", "auto.offset.reset": "earliest", "enable.auto.commit": False})
producer = Producer(servers)
counts = Counter()
if "HEALTH_PORT" in os.environ:
    health = socket.create_server(("127.0.0.1", int(os.environ["HEALTH_PORT"])))

consumer.subscribe(os.environ.get("TOPICS", "in").split(","))
while True:
    message = consumer.poll(0.1)
    if message is None or message.error():
        continue
    if "ROWS" in os.environ:
        with open(os.environ["ROWS"], "ab") as rows:
            rows.write(message.value() + b"\n")
    elif "COUNT" in os.environ:
        counts[message.key()] += 1
        result = {"count": counts[message.key()], "at": int(time.time()), "id": str(uuid.uuid4())}
        producer.produce("out", json.dumps(result), message.key())
    else:
        producer.produce("out", message.value().upper())
    producer.flush()
    consumer.commit(message, asynchronous=False)
