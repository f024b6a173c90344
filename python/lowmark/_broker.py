"""A broker of one's own."""

from __future__ import annotations

import os
import ssl
from collections.abc import Mapping, Sequence

from lowmark._admin import Admin
from lowmark._errors import LowmarkError
from lowmark._process import Server


def _setting(key: str, value: object) -> str:
    return f"--set={key}={str(value).lower() if isinstance(value, bool) else value}"


class Broker(Admin):
    """Starts `lowmark serve` on free loopback ports. Use it in a `with` block, or call `stop`.

    `topics` holds `"name"` or `"name:partitions"`, or maps names to counts. `settings` are broker configs by Kafka's
    names. `flags` are any further flags of `lowmark serve`. `auth` and `ssl_context` are as for `Admin`.
    """

    def __init__(
        self,
        *flags: str | os.PathLike[str],
        brokers: int | None = None,
        topics: Sequence[str] | Mapping[str, int] = (),
        settings: Mapping[str, object] | None = None,
        data_dir: str | os.PathLike[str] | None = None,
        auth: tuple[str, str] | None = None,
        ssl_context: ssl.SSLContext | None = None,
    ) -> None:
        if isinstance(topics, Mapping):
            topics = [f"{name}:{count}" for name, count in topics.items()]
        words = [f"--topic={topic}" for topic in ([topics] if isinstance(topics, str) else topics)]
        words += [_setting(key, value) for key, value in (settings or {}).items()]
        words += [] if brokers is None else [f"--brokers={brokers}"]
        words += [] if data_dir is None else [f"--data-dir={os.fspath(data_dir)}"]
        self._server = Server([*words, *map(str, flags)])
        addresses = self._server.addresses
        super().__init__(addresses["admin"], auth=auth, ssl_context=ssl_context)
        #: For a Kafka client's `bootstrap.servers`: every broker's `host:port`, in order of id.
        self.bootstrap_servers: str = addresses["kafka"]
        #: The schema registry's base URL.
        self.registry_url: str = addresses["registry"]
        #: The `host:port` of `lowmark.v1.Log`.
        self.rpc_address: str = addresses["rpc"]

    def __repr__(self) -> str:
        return f"<lowmark.Broker kafka={self.bootstrap_servers} admin={self.admin_url}>"

    def __enter__(self) -> Broker:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def env(self) -> dict[str, str]:
        """The variables that `lowmark run` would give a child process."""
        return {
            "KAFKA_BOOTSTRAP_SERVERS": self.bootstrap_servers,
            "SCHEMA_REGISTRY_URL": self.registry_url,
            "LOWMARK_RPC": self.rpc_address,
            "LOWMARK_ADMIN": self.admin_url,
        }

    @property
    def pid(self) -> int:
        """The broker's process id."""
        return self._server.pid

    @property
    def log(self) -> str:
        """What the broker has logged so far."""
        return self._server.log

    def stop(self) -> None:
        """Stops the broker and removes its temporary folder. Raises `LowmarkError` if it had crashed."""
        if self._http.is_closed:
            return
        try:
            self._keep_last_counts()
        finally:
            status = self._server.stop()
        if status != 0:
            raise LowmarkError(f"lowmark ended with status {status}:\n{self.log.strip()}")
