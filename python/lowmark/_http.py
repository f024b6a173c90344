"""JSON over HTTP, straight to the broker: proxy variables are not consulted."""

from __future__ import annotations

import base64
import http.client
import json
import ssl
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode, urlsplit

from lowmark._errors import AdminError, LowmarkError

# How long a reply may take, on top of any wait that the request asks for.
_PATIENCE_S = 60.0


def without_none(fields: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


def _with_query(path: str, query: Mapping[str, object]) -> str:
    given = {
        name: json.dumps(value) if isinstance(value, bool) else value for name, value in without_none(query).items()
    }
    return f"{path}?{urlencode(given)}" if given else path


class Http:
    def __init__(self, url: str, auth: tuple[str, str] | None, ssl_context: ssl.SSLContext | None) -> None:
        self._url = urlsplit(url if "://" in url else f"http://{url}")
        self._ssl_context = ssl_context
        # Once our broker has stopped, its port may be another's.
        self.is_closed = False
        self._headers = {"Content-Type": "application/json"}
        if auth:
            self._headers["Authorization"] = "Basic " + base64.b64encode(":".join(auth).encode()).decode()

    def get(self, path: str, wait_s: float | None = None, **query: object) -> Any:
        """With `wait_s`, the route may take that long to see what the query waits for."""
        if wait_s is not None:
            query["timeout_ms"] = max(0, round(wait_s * 1000))
        return json.loads(self.text("GET", _with_query(path, query), wait_s=wait_s or 0))

    def post(self, path: str, **fields: object) -> Any:
        return json.loads(self.text("POST", path, json.dumps(without_none(fields)).encode()))

    def delete(self, path: str, **query: object) -> Any:
        return json.loads(self.text("DELETE", _with_query(path, query)))

    def text(self, method: str, path: str, body: bytes | None = None, wait_s: float = 0) -> str:
        if self.is_closed:
            raise LowmarkError("the broker has been stopped")
        connection = self._connection(_PATIENCE_S + wait_s)
        try:
            connection.request(method, path, body, self._headers)
            reply = connection.getresponse()
            text = reply.read().decode(errors="replace")
        except (OSError, http.client.HTTPException) as error:
            raise LowmarkError(f"no answer from the admin API at {self._url.geturl()}: {error}") from error
        finally:
            connection.close()
        if reply.status >= 400:
            raise AdminError(_stated_error(text), reply.status)
        return text

    def _connection(self, timeout_s: float) -> http.client.HTTPConnection:
        if self._url.scheme == "https":
            return http.client.HTTPSConnection(self._url.netloc, timeout=timeout_s, context=self._ssl_context)
        return http.client.HTTPConnection(self._url.netloc, timeout=timeout_s)


def _stated_error(text: str) -> str:
    try:
        return str(json.loads(text)["error"])
    except (ValueError, LookupError, TypeError):
        return text
