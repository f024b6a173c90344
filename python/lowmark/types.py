"""The shapes of what the admin API takes and returns. At run time they are plain dicts."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

Action = Literal[
    "error",
    "delay",
    "throttle",
    "disconnect",
    "lose_reply",
    "hold",
    "truncate",
    "restamp_start",
    "one_batch",
    "corrupt",
]
Moment = Literal["before_read", "after_read"]
Codec = Literal["none", "gzip", "snappy", "lz4", "zstd"]
Transaction = Literal["commit", "abort", "open"]
DiskFault = Literal["none", "full", "failing", "slow"]
Data = str | bytes | None


class NewRecord(TypedDict, total=False):
    """A record to append. Without `value`, its value is its offset in decimal."""

    key: Data
    value: Data
    headers: Mapping[str, Data] | Sequence[tuple[str, Data]]
    timestamp_ms: int


class KeyedRecord(TypedDict, total=False):
    """A record to produce. A key or value other than text or bytes is stored as JSON, or encoded by a schema."""

    key: object
    value: object
    headers: Mapping[str, Data] | Sequence[tuple[str, Data]]
    partition: int
    timestamp_ms: int


class Position(TypedDict):
    partition: int
    offset: int


class _Read(Position):
    topic: str
    timestamp_ms: int
    key: Any
    value: Any
    headers: list[tuple[bytes, bytes | None]]


class TopicRecord(_Read, total=False):
    """A key or value with a schema id is its decoded JSON. Any other is bytes or `None`, perhaps with an error."""

    key_schema_id: int
    value_schema_id: int
    key_error: str
    value_error: str


class AppendedBatch(TypedDict):
    base_offset: int
    last_offset: int
    marker_offset: int | None
    next_offset: int
    producer_id: int | None
    producer_epoch: int | None


class StoredRecord(TypedDict):
    """A record or a marker."""

    offset: int
    timestamp_ms: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[bytes, bytes | None]]
    batch: int
    leader_epoch: int
    codec: Codec
    producer_id: int | None
    transactional: bool
    marker: Literal["commit", "abort"] | None


class Segment(TypedDict):
    base_offset: int
    next_offset: int
    size_bytes: int


class Partition(TypedDict):
    partition: int
    leader: int | None
    leader_epoch: int
    replicas: list[int]
    start_offset: int
    last_stable_offset: int
    high_watermark: int
    end_offset: int
    size_bytes: int
    segments: list[Segment]


class ParkedFetch(TypedDict):
    client_id: str
    offset: int


class Topic(TypedDict):
    name: str
    id: str
    internal: bool
    configs: dict[str, str]
    partitions: list[Partition]


class Registration(TypedDict):
    subject: str
    id: int
    version: int
    guid: str


class _Created(TypedDict):
    name: str
    partitions: int
    created: bool


class CreatedTopic(_Created, total=False):
    key_schema: Registration
    value_schema: Registration


class Node(TypedDict):
    id: int
    address: str
    up: bool


class Cluster(TypedDict):
    cluster_id: str
    version: str
    brokers: list[Node]
    coordinator: int | None
    follower: bool
    now_ms: int
    advance_ms: int


class TopicPartition(TypedDict):
    topic: str
    partition: int


class CommittedOffset(TopicPartition):
    offset: int


class Member(TypedDict):
    id: str
    client_id: str
    partitions: list[TopicPartition]


class Group(TypedDict):
    id: str
    type: str
    state: str
    generation: int
    members: list[Member]
    offsets: list[CommittedOffset]


class PartitionLag(TopicPartition):
    committed: int | None
    start_offset: int
    end_offset: int
    lag: int
    member_id: str | None


class GroupLag(Group):
    """`lag` is how many records the group has yet to commit, in all of `partitions`."""

    lag: int
    partitions: list[PartitionLag]


class Chaos(TypedDict):
    seed: int
    running: bool
    steps: list[str]


class Finding(TypedDict):
    """A `note` is a risky habit of a client, and not a cause of a hang."""

    kind: str
    text: str
    note: bool


class Why(TypedDict):
    """`report` has the findings, the groups with their lag, the rules and the latest requests, ready to print."""

    findings: list[Finding]
    report: str


class Subject(TypedDict):
    subject: str
    versions: list[int]
    id: int
    schema_type: Literal["AVRO", "JSON", "PROTOBUF"]
    schema: str


class _RequestDetails(TypedDict, total=False):
    call: int
    connection: int | None
    principal: str
    outcome: str
    applied: bool
    group: str
    member: str
    generation: int
    producer_id: int
    producer_epoch: int
    transactional_id: str
    acks: int
    committed: bool
    isolation_level: str
    first_offset: int
    next_offset: int


class Request(_RequestDetails):
    """An entry of the journal: one partition of a request."""

    seq: int
    time_ms: int
    api: str
    version: int | None
    client_id: str
    broker: int | None
    topic: str | None
    partition: int | None
    offset: int | None
    error: str | None
    fault: int | None
