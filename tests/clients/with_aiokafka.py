"""aiokafka behind the common command line."""

import asyncio

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRebalanceListener, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete
from aiokafka.errors import OffsetOutOfRangeError
from command_line import FETCH_WAIT_MS, HEARTBEAT_MS, dispatch, emit, emit_assignment, emit_record, stopping


class PrintAssignments(ConsumerRebalanceListener):
    def on_partitions_revoked(self, revoked):
        emit_assignment([])

    def on_partitions_assigned(self, assigned):
        emit_assignment(assigned)


async def produce(bootstrap, topic, codec, acks, values):
    compression = None if codec == "none" else codec
    async with AIOKafkaProducer(bootstrap_servers=bootstrap, compression_type=compression, acks=acks) as producer:
        batch = producer.create_batch()
        for value in values:
            assert batch.append(key=None, value=value, timestamp=None)
        await (await producer.send_batch(batch, topic, partition=0))


async def delete(bootstrap, topic, offset):
    admin = AIOKafkaAdminClient(bootstrap_servers=bootstrap)
    await admin.start()
    starts = await admin.delete_records({TopicPartition(topic, 0): RecordsToDelete(offset)})
    await admin.close()
    assert starts == {TopicPartition(topic, 0): offset}


async def read(bootstrap, topic, offset):
    async with connect(bootstrap, None, "none") as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        consumer.seek(TopicPartition(topic, 0), offset)
        await print_records(consumer)


async def group(bootstrap, topic, name, reset):
    async with connect(bootstrap, name, reset) as consumer:
        consumer.subscribe([topic], listener=PrintAssignments())
        await print_records(consumer)


def connect(bootstrap, name, reset):
    return AIOKafkaConsumer(
        bootstrap_servers=bootstrap,
        group_id=name,
        auto_offset_reset=reset,
        auto_commit_interval_ms=HEARTBEAT_MS,
        heartbeat_interval_ms=HEARTBEAT_MS,
        fetch_max_wait_ms=FETCH_WAIT_MS,
    )


async def print_records(consumer):
    try:
        while not stopping.is_set():
            for records in (await consumer.getmany(timeout_ms=50)).values():
                for record in records:
                    emit_record(record.partition, record.offset, record.timestamp, record.value)
    except OffsetOutOfRangeError:
        emit(error="offset_out_of_range")


if __name__ == "__main__":
    asyncio.run(dispatch(produce, delete, read, group))
