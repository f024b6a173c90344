"""A `lowmark lab` client that sends requests which no library would. Its argument names them."""

import os
import signal
import sys

from fidelity.wire import Api, Connection, array, pack, string

LINK = Connection(os.environ["KAFKA_BOOTSTRAP_SERVERS"])
PARTITIONS = 64
# More partitions than the journal keeps entries, so the one request pushes its own first entries out.
NAMED_PARTITIONS = 10_000


def fetch(offset, partitions):
    wanted = array(*(pack("iqi", index, offset, 1 << 20) for index in range(partitions)))
    LINK.call(Api.FETCH, 4, pack("iiiib", -1, 0, 1, 1 << 20, 0) + array(string(os.environ["LAB_TOPIC"]) + wanted))


def wide_fetch():
    """Reads the one record of each partition."""
    fetch(0, NAMED_PARTITIONS)
    for partition in range(PARTITIONS):
        print(partition, 0, flush=True)
    fetch(1, PARTITIONS)
    signal.pause()


def future_version():
    LINK.call(Api.FETCH, 99, b"\0")


{"wide-fetch": wide_fetch, "future-version": future_version}[sys.argv[1]]()
