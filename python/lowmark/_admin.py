"""The client of the admin API: a method for each route."""

from __future__ import annotations

import ssl
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, cast
from urllib.parse import quote

from lowmark import _records, types
from lowmark._errors import FaultNeverFired, LowmarkError
from lowmark._fault import Fault
from lowmark._http import Http, without_none

# The most records that the broker gives at once.
_PAGE_RECORDS = 1000


def _topic_path(topic: str) -> str:
    return f"/v1/topics/{quote(topic, safe='')}"


def _partition_path(topic: str, partition: int) -> str:
    return f"{_topic_path(topic)}/partitions/{partition:d}"


def _registration(schema: str | Mapping[str, object] | None) -> object:
    return {"schema": schema} if isinstance(schema, str) else schema and dict(schema)


class Admin:
    """Controls a running broker, such as `Admin(os.environ["LOWMARK_ADMIN"])`.

    A broker with SASL users needs `auth`, a name and password; one with TLS needs an `ssl_context` that trusts it.
    A refused request raises `AdminError`. Timeouts are in seconds.
    """

    def __init__(
        self, url: str, *, auth: tuple[str, str] | None = None, ssl_context: ssl.SSLContext | None = None
    ) -> None:
        self.admin_url = url
        self._http = Http(url, auth, ssl_context)
        self._faults: dict[int, Fault] = {}

    # Faults

    def fault(
        self,
        api: str,
        action: types.Action,
        *,
        topic: str | None = None,
        partition: int | None = None,
        client_id: str | None = None,
        broker: int | None = None,
        skip: int | None = None,
        times: int | None = None,
        error: str | int | None = None,
        ms: int | None = None,
        at: types.Moment | None = None,
        before: int | None = None,
        partial: bool | None = None,
        must_fire: bool = True,
    ) -> Fault:
        """Sets a rule on a Kafka API (`"Fetch"`) or a gRPC method (`"rpc.Consume"`).

        It fires once, unless `times` says otherwise; 0 is until it is removed. `must_fire=False` excuses it from
        `assert_faults_fired`.
        """
        matchers = {"api": api, "topic": topic, "partition": partition, "client_id": client_id, "broker": broker}
        effect = {"action": action, "error": error, "ms": ms, "at": at, "before": before, "partial": partial}
        rule = without_none({**matchers, "skip": skip, "times": times, **effect})
        fault = Fault(self._http, self._http.post("/v1/faults", **rule)["id"], rule, must_fire=must_fire)
        self._faults[fault.id] = fault
        return fault

    def faults(self) -> list[Fault]:
        """The rules that are set now, whoever set them."""
        return [self._track(status) for status in self._http.get("/v1/faults")]

    def clear_faults(self) -> None:
        """Removes every rule, and releases the requests that they hold."""
        for status in self._http.delete("/v1/faults"):
            self._track(status, removed=True)

    def assert_faults_fired(self) -> None:
        """Raises `FaultNeverFired` if a rule, set now or removed since, met no request. Each is reported once."""
        # A test that has set no rule need not have given the credentials that asking would take.
        with suppress(LowmarkError):
            self.faults()
        idle = [fault for fault in self._faults.values() if fault.must_fire and fault.hits == 0]
        if not idle:
            return
        lines = []
        for fault in idle:
            fault.must_fire = False
            lines.append(f"{fault!r} never fired.")
        with suppress(LowmarkError):
            seen = sorted({request["api"] for request in self.requests()})
            lines.append(f"The broker was asked: {', '.join(seen) or 'nothing'}.")
        lines.append("Correct the rule, wait for it with fault.wait(), or pass must_fire=False.")
        raise FaultNeverFired("\n".join(lines))

    def _keep_last_counts(self) -> None:
        """Lets each `Fault` answer for itself, as it must once the broker has stopped."""
        with suppress(LowmarkError):
            self.faults()
        self._http.is_closed = True
        for fault in self._faults.values():
            fault._removed = True

    def _track(self, status: Mapping[str, Any], *, removed: bool = False) -> Fault:
        rule = {name: value for name, value in status.items() if name not in ("id", "hits", "never_fired")}
        fault = self._faults.setdefault(status["id"], Fault(self._http, status["id"], rule, must_fire=True))
        fault._note(status, removed=removed)
        return fault

    def requests(
        self,
        *,
        api: str | None = None,
        client_id: str | None = None,
        broker: int | None = None,
        topic: str | None = None,
        partition: int | None = None,
        error: str | None = None,
        fault: Fault | int | None = None,
        since: int | None = None,
        limit: int | None = None,
        wait_for: int = 0,
        timeout: float = 30,
    ) -> list[types.Request]:
        """The journal's matching entries after the `seq` in `since`, oldest first.

        With `wait_for`, it waits until there are that many, or raises `TimeoutError`. `limit` keeps the last ones.
        """
        fault_id = fault.id if isinstance(fault, Fault) else fault
        query = {"api": api, "client_id": client_id, "broker": broker, "topic": topic, "partition": partition}
        query |= {"error": error, "fault": fault_id, "since": since}
        fetched = limit and max(limit, wait_for)
        found: list[types.Request] = self._http.get(
            "/v1/requests", timeout, wait_count=wait_for, limit=fetched, **query
        )
        if len(found) < wait_for:
            raise TimeoutError(f"{len(found)} of {wait_for} requests matched {without_none(query)} within {timeout} s")
        return found[-limit:] if limit else found

    # Logs

    def create_topic(
        self,
        name: str,
        partitions: int | None = None,
        *,
        replication_factor: int | None = None,
        configs: Mapping[str, str | int | float | bool] | None = None,
        key_schema: str | Mapping[str, object] | None = None,
        value_schema: str | Mapping[str, object] | None = None,
    ) -> types.CreatedTopic:
        """Repeating it is safe. A schema is Avro text, or a registration body with `schema` and `schemaType`."""
        reply = self._http.post(
            "/v1/topics",
            name=name,
            partitions=partitions,
            replication_factor=replication_factor,
            configs=dict(configs or {}),
            key_schema=_registration(key_schema),
            value_schema=_registration(value_schema),
        )
        return cast(types.CreatedTopic, reply)

    def append(
        self,
        topic: str,
        partition: int,
        values: Sequence[types.NewRecord | types.Data] | int = (),
        *,
        codec: types.Codec | None = None,
        timestamp_ms: int | None = None,
        producer_id: int | None = None,
        producer_epoch: int | None = None,
        sequence: int | None = None,
        transaction: types.Transaction | None = None,
    ) -> types.AppendedBatch:
        """Appends exactly one batch: of these values or records, or of so many records that hold their own offset.

        With a `producer_id`, a `transaction` of commit or abort, and no values, it ends that open transaction.
        """
        if isinstance(values, str | bytes | Mapping):
            raise TypeError(f"values must be a list or a count; for one record, pass [{values!r}]")
        reply = self._http.post(
            f"{_partition_path(topic, partition)}/append",
            records=values if isinstance(values, int) else [_records.encode(record) for record in values],
            codec=codec,
            timestamp_ms=timestamp_ms,
            producer_id=producer_id,
            producer_epoch=producer_epoch,
            sequence=sequence,
            transaction=transaction,
        )
        return cast(types.AppendedBatch, reply["batches"][0])

    def truncate(self, topic: str, partition: int, before: int) -> int:
        """Moves the log start up to `before` (-1: the end), whatever the cleanup policy, and returns the start."""
        return int(self._http.post(f"{_partition_path(topic, partition)}/truncate", before=before)["start_offset"])

    def compact(self, topic: str, partition: int) -> types.Partition:
        """Rolls the segment and compacts now."""
        return cast(types.Partition, self._http.post(f"{_partition_path(topic, partition)}/compact"))

    def hold_watermark(self, topic: str, partition: int, hold: bool = True) -> int:
        """Stops the high watermark as a slow replica would, or frees it. Returns where it stands."""
        return int(self._http.post(f"{_partition_path(topic, partition)}/watermark", hold=hold)["high_watermark"])

    # The cluster

    def move_leader(self, topic: str, partition: int, broker: int, *, lose_from: int | None = None) -> types.Partition:
        """Elects `broker`. With `lose_from` the election is unclean, and loses the log from that offset's batch on."""
        reply = self._http.post(f"{_partition_path(topic, partition)}/leader", broker=broker, lose_from=lose_from)
        return cast(types.Partition, reply)

    def stop_broker(self, broker: int) -> None:
        """Closes that broker's connections, refuses new ones, and moves its work to a live broker."""
        self._http.post(f"/v1/brokers/{broker:d}/stop")

    def start_broker(self, broker: int) -> None:
        """Undoes `stop_broker`."""
        self._http.post(f"/v1/brokers/{broker:d}/start")

    def move_coordinator(self, broker: int) -> None:
        """Moves the coordinator of every group and transaction."""
        self._http.post("/v1/coordinators/move", broker=broker)

    def advance_clock(self, ms: int) -> int:
        """Returns the broker's time in milliseconds, once everything that fell due has run."""
        return int(self._http.post("/v1/clock/advance", ms=ms)["now_ms"])

    def reset(self, *, force: bool = False) -> None:
        """Back to a fresh start on the same ports. With a data folder of your own, only if `force` is set."""
        # The reset takes the rules' counts with it.
        self.faults()
        self._http.post("/v1/reset", force=force)

    # Looking

    def cluster(self) -> types.Cluster:
        """The brokers, the coordinator and the clock."""
        return cast(types.Cluster, self._http.get("/v1/cluster"))

    def topics(self) -> list[types.Topic]:
        """Every topic, internal ones included."""
        return cast(list[types.Topic], self._http.get("/v1/topics"))

    def topic(self, name: str) -> types.Topic:
        """A topic's own configs and its partitions."""
        return cast(types.Topic, self._http.get(_topic_path(name)))

    def partition(self, topic: str, partition: int = 0) -> types.Partition:
        """A partition's leader, offsets and segments."""
        return cast(types.Partition, self._http.get(_partition_path(topic, partition)))

    def wait_for_fetch(self, topic: str, partition: int = 0, *, timeout: float = 30) -> list[types.ParkedFetch]:
        """Waits until a consumer has caught up and its long poll is parked, or raises `TimeoutError`."""
        parked = self._http.get(_partition_path(topic, partition), timeout, wait_parked="true")["parked"]
        if not parked:
            raise TimeoutError(f"no fetch waited on partition {partition} of {topic!r} within {timeout} s")
        return cast(list[types.ParkedFetch], parked)

    def records(
        self, topic: str, partition: int = 0, *, offset: int | None = None, limit: int | None = None
    ) -> list[types.StoredRecord]:
        """The log as it is stored, from `offset` or its start: markers and aborted records included."""
        found: list[types.StoredRecord] = []
        while limit is None or len(found) < limit:
            wanted = _PAGE_RECORDS if limit is None else min(_PAGE_RECORDS, limit - len(found))
            page = self._http.get(f"{_partition_path(topic, partition)}/records", offset=offset, limit=wanted)
            if not page["records"]:
                break
            found += map(_records.decode, page["records"])
            offset = page["next_offset"]
        return found

    def groups(self) -> list[types.Group]:
        """The consumer groups, with their members and committed offsets."""
        return cast(list[types.Group], self._http.get("/v1/groups"))

    def subjects(self) -> list[types.Subject]:
        """The registry's subjects, each with its latest schema."""
        return cast(list[types.Subject], self._http.get("/v1/subjects"))

    def metrics(self) -> dict[str, float]:
        """Each Prometheus sample, by its name and labels as `/metrics` writes them."""
        lines = self._http.text("GET", "/metrics").split("\n")
        samples = (line.rpartition(" ") for line in lines if line and not line.startswith("#"))
        return {name: float(value) for name, _, value in samples}

    def health(self) -> None:
        """Raises `LowmarkError` unless the broker answers."""
        self._http.get("/health")
