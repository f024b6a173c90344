"""A client for `lowmark lab run`, on aiokafka."""

import asyncio
import os
import sys

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

BOOTSTRAP = os.environ["KAFKA_BOOTSTRAP_SERVERS"]
PRODUCER = {"bootstrap_servers": BOOTSTRAP, "enable_idempotence": True, "request_timeout_ms": 10_000}
TOPIC = os.environ["LAB_TOPIC"]
VALUES = range(int(os.environ["LAB_COUNT"]))


async def consume() -> None:
    async with AIOKafkaConsumer(
        TOPIC,
        bootstrap_servers=BOOTSTRAP,
        group_id=os.environ["LAB_GROUP"],
        auto_offset_reset=os.environ["LAB_RESET"],
        isolation_level="read_committed",
    ) as consumer:
        while True:
            try:
                record = await consumer.getone()
            except OffsetOutOfRangeError:
                print("ERROR offset_out_of_range", flush=True)
                return
            except KafkaError as error:
                print(repr(error), file=sys.stderr)
            else:
                print(record.partition, record.offset, flush=True)


async def produce() -> None:
    async with AIOKafkaProducer(**PRODUCER) as producer:
        sent = [await producer.send(TOPIC, str(value).encode()) for value in VALUES]
        for value, acknowledgement in enumerate(sent):
            await acknowledgement
            print(value, flush=True)


async def transact(transactional_id: str, size: int) -> None:
    async with AIOKafkaProducer(**PRODUCER, transactional_id=transactional_id) as producer:
        left = VALUES
        while left:
            await producer.begin_transaction()
            try:
                await asyncio.gather(*[await producer.send(TOPIC, str(value).encode()) for value in left[:size]])
                await producer.commit_transaction()
            except KafkaError as error:
                print(repr(error), file=sys.stderr)
                await producer.abort_transaction()
            else:
                print(*left[:size], sep="\n", flush=True)
                left = left[size:]


if __name__ == "__main__":
    if os.environ["LAB_ROLE"] == "consume":
        asyncio.run(consume())
    elif "LAB_TRANSACTIONAL_ID" in os.environ:
        asyncio.run(transact(os.environ["LAB_TRANSACTIONAL_ID"], int(os.environ["LAB_TRANSACTION_SIZE"])))
    else:
        asyncio.run(produce())
