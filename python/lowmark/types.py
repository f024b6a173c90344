"""The shapes of what the admin API takes and returns. At run time they are plain dicts."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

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
Data = str | bytes | None


class NewRecord(TypedDict, total=False):
    """A record to append. Without `value`, its value is its offset in decimal."""

    key: Data
    value: Data
    headers: Mapping[str, Data] | Sequence[tuple[str, Data]]
    timestamp_ms: int


class AppendedBatch(TypedDict):
    base_offset: int
    last_offset: int
    marker_offset: int | None
    next_offset: int
    producer_id: int | None
    producer_epoch: int | None


class StoredRecord(TypedDict):
    """A record or a marker. Keys, values and headers are cut at 4,096 bytes."""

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


class Subject(TypedDict):
    subject: str
    versions: list[int]
    id: int
    schema_type: Literal["AVRO", "JSON", "PROTOBUF"]
    schema: str


class Request(TypedDict):
    """An entry of the journal: one partition of a finished request."""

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
