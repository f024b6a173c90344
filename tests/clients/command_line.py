"""The command line and output that the Python programs here share. See README.md."""

import json
import signal
import sys
import threading

HEARTBEAT_MS = 100
FETCH_WAIT_MS = 50
# Longer than any test, so that only a flush sends the batch.
LINGER_MS = 20_000

stopping = threading.Event()


def emit(**event):
    print(json.dumps(event), flush=True)


def emit_record(partition, offset, timestamp, value):
    emit(partition=partition, offset=offset, timestamp=timestamp, value=value.decode())


def emit_assignment(partitions):
    emit(assigned=sorted(entry.partition for entry in partitions))


def dispatch(produce, delete, read, group):
    """Calls the function that the arguments name, and returns its result."""
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    match sys.argv[1:]:
        case ["produce", bootstrap, topic, codec, acks, *values]:
            return produce(bootstrap, topic, codec, int(acks), [value.encode() for value in values])
        case ["delete", bootstrap, topic, offset]:
            return delete(bootstrap, topic, int(offset))
        case ["read", bootstrap, topic, offset]:
            return read(bootstrap, topic, int(offset))
        case ["group", bootstrap, topic, name, reset]:
            return group(bootstrap, topic, name, reset)
        case _:
            sys.exit("unknown arguments: see README.md")
