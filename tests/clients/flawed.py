"""A `lowmark lab` client on confluent-kafka, with the one flaw that its argument names. `none` gives it no flaw."""

import os
import sys
import time

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

FLAW = sys.argv[1]
BOOTSTRAP, TOPIC = os.environ["KAFKA_BOOTSTRAP_SERVERS"], os.environ["LAB_TOPIC"]
# The flaws strike at this offset or value.
VICTIM = 6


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
            "group.protocol": os.environ.get("GROUP_PROTOCOL", "classic"),
            "auto.offset.reset": reset,
            "enable.auto.commit": False,
            "isolation.level": "read_uncommitted" if FLAW == "aborted" else "read_committed",
            "fetch.wait.max.ms": 10,
        }
    )
    consumer.subscribe([TOPIC])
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


def produce():
    producer = Producer({"bootstrap.servers": BOOTSTRAP, "acks": 0 if FLAW == "no-acks" else -1})
    for value in range(int(os.environ["LAB_COUNT"])):
        if FLAW == "claim":
            say(value)
        for shown in shown_for(value):
            producer.produce(TOPIC, str(shown), on_delivery=lambda error, sent: error or say(int(sent.value())))
    producer.flush()


{"consume": consume, "produce": produce}[os.environ["LAB_ROLE"]]()
