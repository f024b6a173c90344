"""Single Kafka requests at an exact version, encoded and decoded by kafka-python."""

import socket
import struct

from kafka.protocol import admin, consumer, metadata, producer

from harness.wait import PATIENCE_S


def call(address, api, version, **fields):
    """Sends one request, such as `DescribeConfigs`, and returns the reply as a dict.

    Nested structures are given as tuples in the order of their fields.
    """
    messages = next(module for module in (admin, producer, consumer, metadata) if hasattr(module, f"{api}Request"))
    request = getattr(messages, f"{api}Request")(version=version, **fields)
    request.with_header(correlation_id=1)
    host, _, port = address.rpartition(":")
    with socket.create_connection((host, int(port)), PATIENCE_S) as connection, connection.makefile("rb") as replies:
        connection.sendall(request.encode(header=True, framed=True))
        (size,) = struct.unpack(">i", replies.read(4))
        return getattr(messages, f"{api}Response").decode(replies.read(size), version=version, header=True).to_dict()
