"""Quix Streams as its quick start sets it up. CURED=1 adds the settings that docs/check.md names."""

import os
from typing import Any

from quixstreams import Application

cures: dict[str, Any] = {}
if os.environ.get("CURED"):
    cures = {
        "auto_offset_reset": "earliest",
        "on_consumer_error": lambda error, message, logger: message is not None,
        "on_processing_error": lambda error, row, logger: row is not None and row.value is None,
    }

app = Application(
    broker_address=os.environ["KAFKA_BOOTSTRAP_SERVERS"],
    consumer_group="invoicer",
    state_dir=os.path.join(os.environ["LOWMARK_SCRATCH"], os.environ["LOWMARK_INSTANCE"]),
    **cures,
)
orders = app.dataframe(app.topic("orders"))
orders.apply(lambda order: {"order": order["order"], "due": order["cents"]}).to_topic(app.topic("invoices"))
app.run()
