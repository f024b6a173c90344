"""Turns Avro orders into Avro invoices, at least once, with aiokafka. MISTAKE plants a bug."""

import asyncio
import json
import os

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.errors import CommitFailedError
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.serialization import MessageField, SerializationContext, SerializationError

MISTAKE = os.environ.get("MISTAKE", "")
SERVERS = os.environ["KAFKA_BOOTSTRAP_SERVERS"]
INVOICE = {
    "type": "record",
    "name": "Invoice",
    "fields": [{"name": "order", "type": "string"}, {"name": "due", "type": "long"}],
}

registry = SchemaRegistryClient({"url": os.environ["SCHEMA_REGISTRY_URL"], "max.retries": 0})
decode = AvroDeserializer(registry)
encode = AvroSerializer(registry, json.dumps(INVOICE))
turn = asyncio.Lock()


def is_poison(error: Exception) -> bool:
    """Whether the record is to blame. Any other error ends the service, and a restart tries again."""
    if not isinstance(error, SchemaRegistryError):
        return True
    if MISTAKE == "assume-known-schema":
        return False
    return bool(error.http_status_code == 404) or MISTAKE == "blame-the-record"


async def handle(record: ConsumerRecord, producer: AIOKafkaProducer) -> None:
    try:
        order = decode(record.value, SerializationContext(record.topic, MessageField.VALUE))
    except (SerializationError, SchemaRegistryError) as error:
        if not is_poison(error):
            raise
        await producer.send_and_wait("orders.dlq", record.value, record.key)
        return
    if isinstance(order, dict):
        invoice = {"order": order["order"], "due": order["cents"]}
        await producer.send_and_wait("invoices", encode(invoice, SerializationContext("invoices", MessageField.VALUE)))


class CancelOnRevoke(ConsumerRebalanceListener):  # type: ignore[misc]
    """Gives up the work in hand, and commits the position all the same."""

    def __init__(self, consumer: AIOKafkaConsumer, workers: set[asyncio.Task[None]]) -> None:
        self.consumer = consumer
        self.workers = workers

    async def on_partitions_revoked(self, revoked: list[TopicPartition]) -> None:
        for worker in self.workers:
            worker.cancel()
        if revoked:
            await self.consumer.commit()

    async def on_partitions_assigned(self, assigned: list[TopicPartition]) -> None:
        self.workers.clear()


async def handle_in_turn(record: ConsumerRecord, producer: AIOKafkaProducer, consumer: AIOKafkaConsumer) -> None:
    async with turn:
        await handle(record, producer)
        await commit(record, consumer)


async def commit(record: ConsumerRecord, consumer: AIOKafkaConsumer) -> None:
    try:
        await consumer.commit({TopicPartition(record.topic, record.partition): record.offset + 1})
    except CommitFailedError as error:
        print(f"not committed: {error}")


async def main() -> None:
    consumer = AIOKafkaConsumer(
        bootstrap_servers=SERVERS,
        group_id="avro-invoicer",
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        enable_auto_commit=False,
    )
    workers: set[asyncio.Task[None]] = set()
    consumer.subscribe(
        ["orders"], listener=CancelOnRevoke(consumer, workers) if MISTAKE == "cancel-on-revoke" else None
    )
    async with consumer, AIOKafkaProducer(bootstrap_servers=SERVERS, enable_idempotence=True) as producer:
        async for record in consumer:
            if MISTAKE == "unawaited-workers":
                workers.add(asyncio.create_task(handle(record, producer)))
                await commit(record, consumer)
            elif MISTAKE == "cancel-on-revoke":
                workers.add(asyncio.create_task(handle_in_turn(record, producer, consumer)))
            else:
                await handle_in_turn(record, producer, consumer)


asyncio.run(main())
