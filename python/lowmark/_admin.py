"""The client of the admin API: a method for each route."""

from __future__ import annotations

import base64
import os
import ssl
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, cast
from urllib.parse import quote

from lowmark import _records, types
from lowmark._errors import AdminError, FaultNeverFired, LowmarkError
from lowmark._fault import Fault
from lowmark._http import Http, without_none

# The most records that the broker gives at once.
_PAGE_RECORDS = 1000


def _topic_path(topic: str) -> str:
    return f"/v1/topics/{quote(topic, safe='')}"


def _partition_path(topic: str, partition: int) -> str:
    return f"{_topic_path(topic)}/partitions/{partition:d}"


def _group_path(group: str) -> str:
    return f"/v1/groups/{quote(group, safe='')}"


def _registration(schema: str | Mapping[str, object] | None) -> object:
    return {"schema": schema} if isinstance(schema, str) else schema and dict(schema)


class Admin:
    """Controls a running broker, such as `Admin(os.environ["LOWMARK_ADMIN"])`.

    A broker with SASL users needs `auth`, a name and password; one with TLS needs an `ssl_context` that trusts it.
    A refused request raises `AdminError`. A wait that runs out raises `TimeoutError`, with the report of `why`.
    Timeouts are in seconds.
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
        group: str | None = None,
        transactional_id: str | None = None,
        status: int | None = None,
        share: float | None = None,
        seed: int | None = None,
    ) -> Fault:
        """Sets a rule on a Kafka API (`"Fetch"`), a gRPC method (`"rpc.Consume"`), `"registry"` or `"*"`.

        It fires once, unless `times` says otherwise; 0 is until it is removed. `must_fire=False` excuses it from
        `assert_faults_fired`.
        """
        matchers = {"api": api, "topic": topic, "partition": partition, "client_id": client_id, "broker": broker}
        effect = {"action": action, "error": error, "ms": ms, "at": at, "before": before, "partial": partial}
        matchers |= {"group": group, "transactional_id": transactional_id}
        choice = {"skip": skip, "times": times, "share": share, "seed": seed}
        rule = without_none({**matchers, **choice, **effect, "status": status})
        reply = self._http.post("/v1/faults", **rule, must_fire=None if must_fire else False)
        fault = Fault(self._http, reply["id"], rule, must_fire=must_fire)
        self._faults[fault.id] = fault
        return fault

    def faults(self) -> list[Fault]:
        """The rules that are set now, whoever set them."""
        return [self._track(status) for status in self._http.get("/v1/faults")]

    def clear_faults(self, *, drop: bool = False) -> None:
        """Removes every rule, and releases the requests that they hold. With `drop`, those are never applied."""
        for status in self._http.delete("/v1/faults", drop=drop):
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

    def start_chaos(
        self, seed: int | None = None, *, interval_ms: int | None = None, steps: int | None = None
    ) -> types.Chaos:
        """Moves leaders and coordinators and loses replies, for so many `steps` or until it is stopped."""
        return cast(types.Chaos, self._http.post("/v1/chaos", seed=seed, interval_ms=interval_ms, steps=steps))

    def chaos(self) -> types.Chaos:
        """The latest chaos, with the steps that it has taken."""
        return cast(types.Chaos, self._http.get("/v1/chaos"))

    def stop_chaos(self) -> types.Chaos:
        """Returns once its last step is over."""
        return cast(types.Chaos, self._http.delete("/v1/chaos"))

    def set_disk(self, fault: types.DiskFault, *, delay_ms: int | None = None) -> None:
        """Makes the disk full, failing, or slow by `delay_ms`. `"none"` ends that."""
        self._http.post("/v1/disk", fault=fault, delay_ms=delay_ms)

    def disk(self) -> types.DiskFault:
        """What `set_disk` has set."""
        return cast(types.DiskFault, self._http.get("/v1/disk")["fault"])

    def why(self) -> types.Why:
        """Why a test may be hanging."""
        return cast(types.Why, self._http.get("/v1/why"))

    def _timed_out(self, what: str, timeout: float) -> TimeoutError:
        return TimeoutError(f"{what} within {timeout} s\n{self.why()['report']}")

    def _await(self, path: str, timeout: float, **query: object) -> Any:
        """For the routes that wait for a topic or group to exist, and answer 404 if it never does."""
        try:
            return self._http.get(path, timeout, **query)
        except AdminError as error:
            if error.status != 404:
                raise
            raise self._timed_out(f"{error.message}; none came", timeout) from None

    def _keep_last_counts(self) -> None:
        """Lets each `Fault` answer for itself, as it must once the broker has stopped."""
        with suppress(LowmarkError):
            self.faults()
        self._http.is_closed = True
        for fault in self._faults.values():
            fault._removed = True

    def _track(self, status: Mapping[str, Any], *, removed: bool = False) -> Fault:
        rule = {name: value for name, value in status.items() if name not in ("id", "hits", "never_fired")}
        found = Fault(self._http, status["id"], rule, must_fire=rule.get("must_fire", True))
        fault = self._faults.setdefault(found.id, found)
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
        group: str | None = None,
        transactional_id: str | None = None,
        waiting: bool = False,
    ) -> list[types.Request]:
        """The journal's matching entries after the `seq` in `since`, oldest first.

        With `wait_for`, it waits until there are that many, or raises `TimeoutError`. `limit` keeps the last ones.
        With `waiting`, it gives the requests that are held or parked now, and not those that have ended.
        """
        fault_id = fault.id if isinstance(fault, Fault) else fault
        query = {"api": api, "client_id": client_id, "broker": broker, "topic": topic, "partition": partition}
        query |= {
            "error": error,
            "fault": fault_id,
            "since": since,
            "group": group,
            "transactional_id": transactional_id,
        }
        route = "/v1/requests/waiting" if waiting else "/v1/requests"
        fetched = limit and max(limit, wait_for)
        found: list[types.Request] = self._http.get(route, timeout, wait_count=wait_for, limit=fetched, **query)
        if len(found) < wait_for:
            raise self._timed_out(f"{len(found)} of {wait_for} requests matched {without_none(query)}", timeout)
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

    def register_schema(self, topic: str, part: Literal["key", "value"], file: str | os.PathLike[str]) -> int:
        """Registers an `.avsc`, `.proto` or `.json` file for a topic's keys or values, and returns the schema's id."""
        path = Path(file)
        text = path.read_text(encoding="utf-8-sig")
        return int(self._http.post(f"{_topic_path(topic)}/schemas/{part}", schema=text, file_name=path.name)["id"])

    def produce(
        self, topic: str, records: Sequence[types.KeyedRecord | types.Data], *, encode: bool = False
    ) -> list[types.Position]:
        """Writes values or records, each to the partition that the Java client would choose for its key.

        With `encode`, the latest schemas of the topic's subjects encode the keys and values.
        """
        if isinstance(records, str | bytes | Mapping):
            raise TypeError(f"records must be a list; for one record, pass [{records!r}]")
        return self._produce(topic, records=[_records.encode(record) for record in records], encode=encode)

    def produce_file(self, topic: str, file: str | os.PathLike[str], *, encode: bool = False) -> list[types.Position]:
        """Writes the records of a JSON Lines file, all or none."""
        return self._produce(topic, jsonl_base64=base64.b64encode(Path(file).read_bytes()).decode(), encode=encode)

    def _produce(self, topic: str, **body: object) -> list[types.Position]:
        reply = self._http.post(f"{_topic_path(topic)}/records", **body)
        for warning in reply["warnings"]:
            warnings.warn(warning, stacklevel=3)
        return cast(list[types.Position], reply["records"])

    def read(
        self,
        topic: str,
        *,
        partition: int | None = None,
        key: str | None = None,
        committed: bool = True,
        decode: bool = True,
    ) -> list[types.TopicRecord]:
        """Every committed record of a topic, whole and decoded, by partition and offset."""
        return self.wait_for_records(topic, 0, partition=partition, key=key, committed=committed, decode=decode)

    def wait_for_records(
        self,
        topic: str,
        count: int,
        *,
        partition: int | None = None,
        key: str | None = None,
        committed: bool = True,
        decode: bool = True,
        timeout: float = 30,
    ) -> list[types.TopicRecord]:
        """As `read`, once there are at least `count`."""
        path = f"{_topic_path(topic)}/records"
        isolation = "read_committed" if committed else "read_uncommitted"
        query: dict[str, Any] = {"partition": partition, "key": key, "isolation": isolation, "decode": decode}
        pages = [self._await(path, timeout, wait_count=count, **query) if count else self._http.get(path, **query)]
        while pages[-1]["next"] is not None:
            pages.append(self._http.get(path, **query | {"from": pages[-1]["next"]}))
        found = [cast(types.TopicRecord, _records.decode(record)) for page in pages for record in page["records"]]
        if len(found) < count:
            raise self._timed_out(f"{len(found)} of {count} records reached {topic!r}", timeout)
        return found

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

    # Groups and transactions

    def group(self, group: str) -> types.GroupLag:
        """A group with its lag, in all and by partition."""
        return cast(types.GroupLag, self._http.get(_group_path(group)))

    def wait_for_members(self, group: str, members: int, *, timeout: float = 30) -> types.GroupLag:
        """Waits until the group has exactly so many members, is stable, and has partitions assigned."""
        return self._wait_for_group(group, f"settle with {members} members", timeout, wait_members=members)

    def wait_for_lag(self, group: str, lag: int = 0, *, timeout: float = 30) -> types.GroupLag:
        """Waits until the group has at most so many records left to commit."""
        return self._wait_for_group(group, f"get its lag down to {lag}", timeout, wait_lag=lag)

    def _wait_for_group(self, group: str, goal: str, timeout: float, **query: int) -> types.GroupLag:
        found = self._await(_group_path(group), timeout, **query)
        if not found.pop("reached"):
            raise self._timed_out(f"group {group!r} did not {goal}", timeout)
        return cast(types.GroupLag, found)

    def set_offsets(self, group: str, offsets: Mapping[tuple[str, int], int]) -> None:
        """Commits an offset for each `(topic, partition)`, for a group that has no members."""
        listed = [{"topic": topic, "partition": index, "offset": offset} for (topic, index), offset in offsets.items()]
        self._http.post(f"{_group_path(group)}/offsets", offsets=listed)

    def reset_offsets(
        self, group: str, topic: str, to: str | int, *, partition: int | None = None
    ) -> list[types.CommittedOffset]:
        """`to` is `"earliest"`, `"latest"`, an offset, or `"@"` and a time in milliseconds."""
        reply = self._http.post(f"{_group_path(group)}/offsets", topic=topic, partition=partition, to=to)
        return cast(list[types.CommittedOffset], reply["offsets"])

    def delete_offsets(self, group: str, topic: str, *, partition: int | None = None) -> None:
        """Deletes the offsets in one topic of a group that has no members."""
        self._http.delete(f"{_group_path(group)}/offsets", topic=topic, partition=partition)

    def delete_group(self, group: str) -> None:
        """Deletes a group that has no members."""
        self._http.delete(_group_path(group))

    def evict(self, group: str, *, client_id: str | None = None, member_id: str | None = None) -> None:
        """Removes one member, as if its session had run out."""
        self._http.post(f"{_group_path(group)}/evict", client_id=client_id, member_id=member_id)

    def rebalance(self, group: str) -> None:
        """Makes every member of a classic group join again. Any other group gets a new epoch."""
        self._http.post(f"{_group_path(group)}/rebalance")

    def expire_transaction(self, transactional_id: str) -> None:
        """Aborts an open transaction as its timeout would."""
        self._http.post(f"/v1/transactions/{quote(transactional_id, safe='')}/expire")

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

    def reset(self, *, force: bool = False, keep_clients: bool = False) -> None:
        """Back to a fresh start on the same ports. With a data folder of your own, only if `force` is set.

        With `keep_clients` it only empties the logs, rules and journal. Clients go on, and so do offsets.
        """
        # The reset takes the rules' counts with it.
        self.faults()
        self._http.post("/v1/reset", force=force, keep_clients=keep_clients)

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
        parked = self._http.get(_partition_path(topic, partition), timeout, wait_parked=True)["parked"]
        if not parked:
            raise self._timed_out(f"no fetch waited on partition {partition} of {topic!r}", timeout)
        return cast(list[types.ParkedFetch], parked)

    def records(
        self, topic: str, partition: int = 0, *, offset: int | None = None, limit: int | None = None
    ) -> list[types.StoredRecord]:
        """One partition as it is stored, markers and aborted records included. Most tests want `read`."""
        path = f"{_partition_path(topic, partition)}/records"
        found: list[types.StoredRecord] = []
        while limit is None or len(found) < limit:
            wanted = _PAGE_RECORDS if limit is None else min(_PAGE_RECORDS, limit - len(found))
            page = self._http.get(path, offset=offset, limit=wanted, whole=True)
            if not page["records"]:
                break
            found += (cast(types.StoredRecord, _records.decode(record)) for record in page["records"])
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
