"""The batch headers in a Fetch reply, which client libraries hide."""

import socket
import struct
from typing import NamedTuple

from harness.wait import PATIENCE_S

_FETCH, _VERSION, _MAX_BYTES = 1, 10, 1 << 20
# Base offset, length, (epoch, magic, CRC), attributes, last offset delta.
_BATCH_HEADER = struct.Struct(">qi9xhi")


class Batch(NamedTuple):
    first_offset: int
    last_offset: int
    codec: int


def fetch_batches(broker, topic, offset):
    """The batches of partition 0 from `offset` on."""
    name = struct.pack(">h", len(topic)) + topic.encode()
    request = struct.pack(">hhih", _FETCH, _VERSION, 0, -1) + struct.pack(">iiiibii", -1, 0, 0, _MAX_BYTES, 0, 0, -1)
    request += struct.pack(">i", 1) + name + struct.pack(">iiiqqii", 1, 0, -1, offset, -1, _MAX_BYTES, 0)
    reply = _exchange(broker.kafka, request)
    partition = struct.Struct(f">18x{len(name)}x8xh28xi")
    error, size = partition.unpack_from(reply)
    assert (error, size) == (0, len(reply) - partition.size)
    batches, position = [], partition.size
    while position < len(reply):
        base, length, attributes, last_delta = _BATCH_HEADER.unpack_from(reply, position)
        batches.append(Batch(base, base + last_delta, attributes & 7))
        position += 12 + length
    return batches


def _exchange(address, request):
    host, port = address.split(":")
    with socket.create_connection((host, int(port)), PATIENCE_S) as link, link.makefile("rb") as replies:
        link.sendall(struct.pack(">i", len(request)) + request)
        return replies.read(struct.unpack(">i", replies.read(4))[0])
