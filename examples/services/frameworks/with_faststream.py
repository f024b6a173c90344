"""FastStream as its quick start sets it up. CURED=1 adds the settings that docs/check.md names."""

import asyncio
import os
from typing import Any

from faststream import AckPolicy, FastStream
from faststream.kafka import KafkaBroker

cures: dict[str, Any] = {}
if os.environ.get("CURED"):
    cures = {
        "auto_offset_reset": "earliest",
        "isolation_level": "read_committed",
        "ack_policy": AckPolicy.NACK_ON_ERROR,
    }

broker = KafkaBroker(os.environ["KAFKA_BOOTSTRAP_SERVERS"])


async def invoice(order: Any) -> None:
    if isinstance(order, dict):
        await broker.publish({"order": order["order"], "due": order["cents"]}, "invoices")


broker.subscriber("orders", group_id="invoicer", **cures)(invoice)
asyncio.run(FastStream(broker).run())
