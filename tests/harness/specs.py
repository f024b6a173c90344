"""Requests of any API and version, made from the message specs in Kafka's client jar."""

import json
import re
import struct
import zipfile
from functools import cache

from harness.java import KAFKA

LAYOUTS = {"bool": "?", "int8": "b", "int16": "h", "uint16": "H", "int32": "i", "int64": "q", "float64": "d"}


@cache
def request_specs():
    """By API key."""
    (jar,) = KAFKA.glob("libs/kafka-clients-*.jar")
    with zipfile.ZipFile(jar) as files:
        texts = [files.read(name).decode() for name in files.namelist() if name.endswith("Request.json")]
    specs = [json.loads(re.sub(r"^\s*//.*$", "", text, flags=re.MULTILINE)) for text in texts]
    return {spec["apiKey"]: spec for spec in specs}


def _within(versions, version):
    if versions == "none":
        return False
    low, _, high = versions.rstrip("+").partition("-")
    return version >= int(low) and (versions.endswith("+") or version <= int(high or low))


class Filler:
    """Encodes a request in which every list has one item, and every field has the value given for its name or type.

    A number that is given neither way has its default. With `null_lists`, a list that may be null is.
    """

    def __init__(self, spec, version, values, null_lists=False):
        self.spec, self.version, self.values, self.null_lists = spec, version, values, null_lists
        self.is_flexible = _within(spec["flexibleVersions"], version)
        self.common = {struct["name"]: struct["fields"] for struct in spec.get("commonStructs", [])}

    def body(self):
        """What follows the client id in the header."""
        return self._no_tags() + self._struct(self.spec["fields"])

    def _no_tags(self):
        return b"\0" if self.is_flexible else b""

    def _length(self, length, layout):
        assert length < 127
        return bytes([length + 1]) if self.is_flexible else struct.pack(f">{layout}", length)

    def _struct(self, fields):
        present = [field for field in fields if _within(field["versions"], self.version) and "tag" not in field]
        return b"".join(self._field(field) for field in present) + self._no_tags()

    def _field(self, field):
        kind = field["type"]
        if not kind.startswith("[]"):
            return self._value(field, kind)
        if self.null_lists and _within(field.get("nullableVersions", "none"), self.version):
            return self._length(-1, "i")
        return self._length(1, "i") + self._value(field, kind[2:])

    def _value(self, field, kind):
        if fields := field.get("fields") or self.common.get(kind):
            # A structure that may be null has a byte in front that says whether it is.
            is_optional = field["type"] == kind and "nullableVersions" in field
            return (b"\1" if is_optional else b"") + self._struct(fields)
        value = self.values.get(field["name"], self.values.get(kind))
        if kind in LAYOUTS:
            default = str(field.get("default", "0")).replace("true", "1").replace("false", "0").replace("null", "0")
            return struct.pack(f">{LAYOUTS[kind]}", int(default, 0) if value is None else value)
        if kind == "uuid":
            return value
        return self._length(len(value), "h" if kind == "string" else "i") + value
