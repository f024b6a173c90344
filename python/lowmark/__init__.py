"""A Kafka-compatible broker to test against. `Broker` runs one, and `Admin` controls one that runs already."""

from lowmark._admin import Admin
from lowmark._binary import find_binary
from lowmark._broker import Broker
from lowmark._errors import AdminError, FaultNeverFired, LowmarkError
from lowmark._fault import Fault

__all__ = ["Admin", "AdminError", "Broker", "Fault", "FaultNeverFired", "LowmarkError", "find_binary"]
