"""The service that docs/recipes.md tests: it writes an invoice for each Avro order, at least once."""

import os
import time

from confluent_kafka import Consumer, Message, Producer
from confluent_kafka.schema_registry import SchemaRegistryClient, SchemaRegistryError
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext, SerializationError

REGISTRY_RETRY_S = 0.1

kafka = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP_SERVERS"], "client.id": os.environ["INSTANCE"]}
group = {"group.id": "billing", "auto.offset.reset": "earliest", "heartbeat.interval.ms": 200}
consumer = Consumer({**kafka, **group, "enable.auto.commit": False})
producer = Producer({**kafka, "enable.idempotence": True})
deserialize = AvroDeserializer(SchemaRegistryClient({"url": os.environ["SCHEMA_REGISTRY_URL"], "max.retries": 0}))


def order_in(message: Message) -> object:
    """`None` if the record is at fault. If the registry is, it waits."""
    while True:
        try:
            return deserialize(message.value(), SerializationContext("orders", MessageField.VALUE))
        except SchemaRegistryError as error:
            if error.http_status_code < 500:
                return None
            time.sleep(REGISTRY_RETRY_S)
        except (SerializationError, EOFError):
            return None


def end_on_failure(error: object, _: Message) -> None:
    if error:
        raise SystemExit(f"an output was lost: {error}")


consumer.subscribe(["orders"])
while True:
    message = consumer.poll(1)
    if message is None or message.error():
        continue
    if order := order_in(message):
        producer.produce("invoices", f"invoice for {order}", message.key(), on_delivery=end_on_failure)
    else:
        producer.produce("dead-letters", message.value(), message.key(), on_delivery=end_on_failure)
    producer.flush()
    consumer.commit(message=message)
