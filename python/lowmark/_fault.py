"""A handle on one fault rule."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

from lowmark._errors import AdminError, FaultNeverFired
from lowmark._http import Http


class Fault:
    """A rule that is set on the broker. As a context manager, it is removed when the block ends."""

    def __init__(self, http: Http, fault_id: int, rule: Mapping[str, object], *, must_fire: bool) -> None:
        self.id = fault_id
        self.rule = dict(rule)
        self.must_fire = must_fire
        self._http = http
        self._hits = 0
        self._removed = False

    def __repr__(self) -> str:
        return f"<Fault {self.id} {json.dumps(self.rule)}>"

    def __enter__(self) -> Fault:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    @property
    def hits(self) -> int:
        """How often it has fired. Once it is removed, the count stands."""
        return self._ask(self._http.get)

    def wait(self, hits: int = 1, timeout: float = 30) -> int:
        """Waits until it has fired `hits` times, or raises `FaultNeverFired` after `timeout` seconds."""
        seen = self._ask(self._http.get, wait_s=timeout, wait_hits=hits)
        if seen < hits:
            raise FaultNeverFired(f"{self!r} fired {seen} of {hits} times within {timeout} s")
        return seen

    def remove(self, *, drop: bool = False) -> None:
        """Removes the rule, and releases the requests that it holds. With `drop`, those are never applied."""
        self._ask(self._http.delete, drop=drop)
        self._removed = True

    def _ask(self, request: Callable[..., Any], **query: object) -> int:
        if not self._removed:
            try:
                self._note(request(f"/v1/faults/{self.id}", **query))
            except AdminError as error:
                if error.status != 404:
                    raise
                self._removed = True
                # Someone else removed it, so the journal is the only witness left.
                self._note({"hits": len(self._http.get("/v1/requests", fault=self.id))})
        return self._hits

    def _note(self, status: Mapping[str, Any], *, removed: bool = False) -> None:
        self._hits = max(self._hits, status["hits"])
        self._removed |= removed
