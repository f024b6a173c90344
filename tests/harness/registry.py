"""A registry's REST API, and the records of its topic."""

import json
import urllib.error
import urllib.request

from harness.broker import run_lowmark
from harness.wait import PATIENCE_S

_LOOPBACK_HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def compact(value):
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def avro_record(name, *fields, **attributes):
    """A field that is given by its name alone is a string."""
    fields = [field if isinstance(field, dict) else {"name": field, "type": "string"} for field in fields]
    return {"type": "record", "name": name, **attributes, "fields": fields}


def schema_record(subject, version, schema_id, schema, **more):
    """The key and the value of a registration, as Confluent's registry writes them."""
    key = {"keytype": "SCHEMA", "subject": subject, "version": version, "magic": 1}
    return key, {"subject": subject, "version": version, "id": schema_id, "schema": compact(schema), **more}


def write_log(broker, records):
    """Produces keys and values into `_schemas`, creating it if need be. A value of None is a tombstone."""
    where = ("--bootstrap", broker.kafka)
    run_lowmark("topics", "create", "_schemas", "-c", "cleanup.policy=compact", *where)
    lines = (json.dumps({"key": compact(key), "value": value and compact(value)}) for key, value in records)
    run_lowmark("produce", "_schemas", "--records", "-", *where, input="\n".join(lines))


def read_log(broker):
    lines = run_lowmark("consume", "_schemas", "--json", "--bootstrap", broker.kafka).stdout.splitlines()
    return [(record["key"], record["value"]) for record in map(json.loads, lines)]


class Registry:
    def __init__(self, url):
        self.url = url

    def send(self, line, body=None):
        """`line` is a method and a path. Returns the status and the reply."""
        method, path = line.split(" ")
        data = None if body is None else compact(body).encode()
        request = urllib.request.Request(self.url + path, data, {"Content-Type": "application/json"}, method=method)
        try:
            with _LOOPBACK_HTTP.open(request, timeout=2 * PATIENCE_S) as reply:
                return reply.status, json.loads(reply.read() or "null")
        except urllib.error.HTTPError as error:
            return error.code, json.load(error)

    def ok(self, line, body=None):
        status, reply = self.send(line, body)
        assert status < 300, f"{line}: {reply}"
        return reply

    def fails(self, line, code, body=None):
        """Expects this error code, and returns the message."""
        status, reply = self.send(line, body)
        assert status >= 400, f"{line}: {reply}"
        assert reply["error_code"] == code, f"{line}: {reply}"
        return reply["message"]

    def get(self, path):
        return self.ok(f"GET {path}")

    def register(self, subject, schema, **fields):
        return self.ok(f"POST /subjects/{subject}/versions", {"schema": compact(schema), **fields})

    def look_up(self, subject, schema, **fields):
        return self.ok(f"POST /subjects/{subject}", {"schema": compact(schema), **fields})

    def schema(self, path):
        return json.loads(self.get(path)["schema"])
