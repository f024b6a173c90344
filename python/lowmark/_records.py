"""Records between Python's bytes and the admin API's JSON, which holds text or base64."""

import base64
from collections.abc import Mapping
from typing import Any

from lowmark.types import Data


def _put(name: str, data: object) -> dict[str, object]:
    if isinstance(data, bytes | bytearray | memoryview):
        return {f"{name}_base64": base64.b64encode(data).decode()}
    return {name: data}


def encode(record: Mapping[str, Any] | Data) -> dict[str, object]:
    if not isinstance(record, Mapping):
        return _put("value", record)
    fields: dict[str, object] = {}
    for name, data in record.items():
        fields |= _put(name, data)
    if headers := record.get("headers"):
        pairs = headers.items() if isinstance(headers, Mapping) else headers
        fields["headers"] = [{"key": key, **_put("value", value)} for key, value in pairs]
    return fields


def _take(fields: dict[str, Any], name: str) -> Any:
    """Bytes or `None`; but what the registry has decoded stays as it is."""
    if f"{name}_schema_id" in fields:
        return fields[name]
    if (encoded := fields.pop(f"{name}_base64", None)) is not None:
        return base64.b64decode(encoded)
    text: str | None = fields[name]
    return None if text is None else text.encode()


def decode(fields: dict[str, Any]) -> dict[str, Any]:
    fields["key"], fields["value"] = _take(fields, "key"), _take(fields, "value")
    fields["headers"] = [(_take(header, "key"), _take(header, "value")) for header in fields["headers"]]
    return fields
