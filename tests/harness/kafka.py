"""Setting up and reading back a log over the Kafka protocol, with confluent-kafka."""

from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from harness.wait import PATIENCE_S, wait_until


def create_topic(broker, topic, partitions=1, configs=None):
    admin = AdminClient({"bootstrap.servers": broker.kafka})
    admin.create_topics([NewTopic(topic, partitions, config=configs or {})])[topic].result(PATIENCE_S)


def produce(broker, topic, values, partition=0, config=None, **fields):
    """Writes `values` as one batch (if they fit one) and returns their offsets. `fields` go into every record."""
    producer = Producer({"bootstrap.servers": broker.kafka, "linger.ms": 10_000} | (config or {}))
    producer.list_topics(topic, PATIENCE_S)
    reports = []
    for value in values:
        producer.produce(
            topic, value, partition=partition, on_delivery=lambda *report: reports.append(report), **fields
        )
    assert producer.flush(PATIENCE_S) == 0, "some records were never acknowledged"
    assert [error for error, _ in reports if error] == []
    return [message.offset() for _, message in reports]


def delete_records(broker, topic, before, partition=0):
    """Returns the new log start."""
    admin = AdminClient({"bootstrap.servers": broker.kafka})
    (future,) = admin.delete_records([TopicPartition(topic, partition, before)]).values()
    return future.result(PATIENCE_S).low_watermark


def consumer(broker, group="unused", config=None):
    """A consumer to use in a `with` block. It commits and resets nothing by itself.

    Poll its assignment before the block ends. Else librdkafka can hang in `close`, on any broker (its issue 4884).
    """
    defaults = {"enable.auto.commit": False, "auto.offset.reset": "error", "fetch.wait.max.ms": 50}
    return closing(Consumer({"bootstrap.servers": broker.kafka, "group.id": group} | defaults | (config or {})))


def read_to_end(broker, topic, partition=0, offset=-2, config=None):
    """The messages from `offset` (by default the log start) to the end, reading committed."""
    messages = []
    with consumer(broker, config={"enable.partition.eof": True} | (config or {})) as reader:
        reader.assign([TopicPartition(topic, partition, offset)])
        while True:
            # A message has a length, so one with no value is false: hence the list.
            (message,) = wait_until(lambda: reader.consume(1, 0.1), f"the end of {topic}")
            if message.error() is None:
                messages.append(message)
            elif message.error().code() == KafkaError._PARTITION_EOF:
                return messages
            else:
                raise KafkaException(message.error())


def watermarks(broker, topic, partition=0):
    """The log's start and end."""
    with consumer(broker) as reader:
        return reader.get_watermark_offsets(TopicPartition(topic, partition), PATIENCE_S)


def commit(broker, group, topic, offset, partition=0):
    with consumer(broker, group) as member:
        member.commit(offsets=[TopicPartition(topic, partition, offset)], asynchronous=False)


def committed(broker, group, topic, partitions=1):
    """The group's offset in each partition; negative where it has none."""
    # A consumer that reads committed would wait here for open transactions to end.
    with consumer(broker, group, {"isolation.level": "read_uncommitted"}) as member:
        found = member.committed([TopicPartition(topic, index) for index in range(partitions)], PATIENCE_S)
    return [entry.offset for entry in found]
