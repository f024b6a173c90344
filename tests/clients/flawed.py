"""A `lowmark lab` client on confluent-kafka, with the one flaw that its argument names. `none` gives it no flaw."""

import os
import sys
import time

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition

FLAW = sys.argv[1]
BOOTSTRAP, TOPIC = os.environ["KAFKA_BOOTSTRAP_SERVERS"], os.environ["LAB_TOPIC"]
# The flaws strike at this offset or value.
VICTIM = 6
# These commit after each record, at this distance from its offset. The others never commit.
COMMIT_DISTANCES = {"commit-behind": 0, "commit-ahead": 2, "ignore-commit": 1, "ignore-assignment": 1}


def say(*words):
    print(*words, flush=True)


def shown_for(offset):
    """The offsets to print when the record at `offset` arrives."""
    return {
        ("skip", VICTIM): [],
        ("repeat", VICTIM): [VICTIM, VICTIM],
        ("reorder", VICTIM): [],
        ("reorder", VICTIM + 1): [VICTIM + 1, VICTIM],
        ("deleted", 4): [3, 4],
    }.get((FLAW, offset), [offset])


def consume():
    reset = {"spin": "error", "wrong-reset": "earliest"}.get(FLAW, os.environ["LAB_RESET"].replace("none", "error"))
    consumer = Consumer(
        {
            "bootstrap.servers": BOOTSTRAP,
            "group.id": os.environ["LAB_GROUP"],
            "auto.offset.reset": reset,
            "enable.auto.commit": False,
            "isolation.level": "read_uncommitted" if FLAW == "aborted" else "read_committed",
            "fetch.wait.max.ms": 10,
            "heartbeat.interval.ms": 500,
        }
    )

    def assigned(consumer, partitions):
        if FLAW == "ignore-commit":
            consumer.assign([TopicPartition(TOPIC, each.partition, OFFSET_BEGINNING) for each in partitions])
        elif FLAW == "ignore-assignment":
            consumer.assign([TopicPartition(TOPIC, partition) for partition in (0, 1)])

    consumer.subscribe([TOPIC], on_assign=assigned)
    while True:
        message = consumer.poll(1)
        if message is None:
            continue
        if message.error():
            if message.error().code() == KafkaError._AUTO_OFFSET_RESET:
                say("ERROR offset_out_of_range")
            while FLAW == "spin":
                consumer.get_watermark_offsets(TopicPartition(TOPIC, 0))
        elif message.offset() == VICTIM and FLAW == "refetch":
            consumer.seek(TopicPartition(TOPIC, message.partition(), VICTIM))
        elif message.offset() == VICTIM and FLAW == "hang":
            time.sleep(3600)
        elif message.offset() == VICTIM and FLAW == "crash":
            raise RuntimeError("the <poison> record")
        else:
            for offset in shown_for(message.offset()):
                say(message.partition(), offset)
            if FLAW in COMMIT_DISTANCES:
                offset = message.offset() + COMMIT_DISTANCES[FLAW]
                consumer.commit(offsets=[TopicPartition(TOPIC, message.partition(), offset)], asynchronous=False)


def produce():
    producer = Producer({"bootstrap.servers": BOOTSTRAP, "acks": 0 if FLAW == "no-acks" else -1})
    for value in range(int(os.environ["LAB_COUNT"])):
        if FLAW == "claim":
            say(value)
        for shown in shown_for(value):
            producer.produce(TOPIC, str(shown), on_delivery=lambda error, sent: error or say(int(sent.value())))
    producer.flush()


def transact():
    """Sends every value in one transaction, and then aborts it or sends it again."""
    producer = Producer({"bootstrap.servers": BOOTSTRAP, "transactional.id": os.environ["LAB_TRANSACTIONAL_ID"]})
    producer.init_transactions()
    values = range(int(os.environ["LAB_COUNT"]))
    for _ in range(2):
        producer.begin_transaction()
        for value in values:
            producer.produce(TOPIC, str(value))
        producer.flush()
        if FLAW == "txn-claim":
            producer.abort_transaction()
            say(values[0])
        else:
            producer.commit_transaction()


{"consume": consume, "produce": transact if FLAW.startswith("txn-") else produce}[os.environ["LAB_ROLE"]]()
