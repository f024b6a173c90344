"""A client for `lowmark lab run`, on aiokafka."""

import asyncio
import os

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.errors import OffsetOutOfRangeError

BOOTSTRAP = os.environ["KAFKA_BOOTSTRAP_SERVERS"]
TOPIC = os.environ["LAB_TOPIC"]


async def consume() -> None:
    async with AIOKafkaConsumer(
        TOPIC,
        bootstrap_servers=BOOTSTRAP,
        group_id=os.environ["LAB_GROUP"],
        auto_offset_reset=os.environ["LAB_RESET"],
        isolation_level="read_committed",
    ) as consumer:
        try:
            async for record in consumer:
                print(record.partition, record.offset, flush=True)
        except OffsetOutOfRangeError:
            print("ERROR offset_out_of_range", flush=True)


async def produce() -> None:
    async with AIOKafkaProducer(bootstrap_servers=BOOTSTRAP, enable_idempotence=True) as producer:
        sent = [await producer.send(TOPIC, str(value).encode()) for value in range(int(os.environ["LAB_COUNT"]))]
        for value, acknowledgement in enumerate(sent):
            await acknowledgement
            print(value, flush=True)


if __name__ == "__main__":
    asyncio.run({"consume": consume, "produce": produce}[os.environ["LAB_ROLE"]]())
