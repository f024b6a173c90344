"""A billing service as it is often first written. It has a bug that no happy-path test shows."""

import json
import os

from confluent_kafka import Consumer, Producer

servers = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"]}
consumer = Consumer({**servers, "group.id": "billing", "auto.offset.reset": "earliest", "enable.auto.commit": False})
producer = Producer({**servers, "enable.idempotence": True})
consumer.subscribe(["orders"])

while True:
    message = consumer.poll(1)
    if message is None or message.error():
        continue
    try:
        order = json.loads(message.value() or b"")
    except ValueError:
        continue
    producer.produce("invoices", json.dumps({"order": order["order"], "due": order["cents"]}))
    consumer.commit(message=message, asynchronous=False)
