"""What the black-box tests share: the real binary, its gRPC service, and waiting on conditions."""

from harness.broker import Broker, lowmark_binary, run_lowmark
from harness.paths import REPOSITORY, shared
from harness.process import Process
from harness.wait import PATIENCE_S, wait_until
from lowmark import AdminError

__all__ = [
    "PATIENCE_S",
    "REPOSITORY",
    "AdminError",
    "Broker",
    "Process",
    "lowmark_binary",
    "run_lowmark",
    "shared",
    "wait_until",
]
