// The shapes of what the admin API takes and returns.

export interface AdminOptions {
  /** `name:password`, for a broker with SASL users. */
  auth?: string
  /** The certificates to trust, as PEM, for a broker with TLS. */
  ca?: string
}

export interface BrokerOptions extends AdminOptions {
  /** Partition counts by name, or a list of `name` and `name:partitions`. */
  topics?: Record<string, number> | string[]
  brokers?: number
  /** Broker configs, by Kafka's names. */
  settings?: Record<string, string | number | boolean>
  /** Keeps the data here, and not in a temporary folder. */
  dataDir?: string
  /** Any further flags of `lowmark serve`. */
  flags?: string[]
}

export interface Wait {
  /** 30,000 by default. */
  timeoutMs?: number
}

export type Effect =
  | { action: 'error'; error?: string | number; status?: number; at?: Moment }
  | { action: 'delay' | 'throttle'; ms: number }
  | { action: 'disconnect' | 'lose_reply' | 'corrupt' }
  | { action: 'hold'; at?: Moment }
  | { action: 'truncate'; before: number; at?: Moment }
  | { action: 'restamp_start'; before: number }
  | { action: 'one_batch'; partial?: boolean }

export type Moment = 'before_read' | 'after_read'

/** Changes the fate of matching requests. A name may hold a `*`. */
export type Rule = Effect & {
  /** A Kafka API such as `Fetch`, a gRPC method such as `rpc.Consume`, `registry`, or `*`. */
  api: string
  topic?: string
  partition?: number
  clientId?: string
  group?: string
  transactionalId?: string
  broker?: number
  /** Matching requests to let pass first. */
  skip?: number
  /** Requests to fire on: 1 by default, and 0 for all until the rule is removed. */
  times?: number
  /** Fires on this share of the matching requests, from 0 to 1, drawn from `seed`. */
  share?: number
  seed?: number
  /** With false, the test may pass although this rule never fired. */
  mustFire?: boolean
}

export type RuleStatus = Rule & { id: number; hits: number; neverFired: boolean }

export interface RequestFilter {
  api?: string
  clientId?: string
  broker?: number
  topic?: string
  partition?: number
  group?: string
  transactionalId?: string
  /** By Kafka's name, such as `OFFSET_OUT_OF_RANGE`. */
  error?: string
  /** A rule's id. */
  fault?: number
  /** Only the entries after this `seq`. */
  since?: number
  /** Only the newest so many. */
  limit?: number
}

/** An entry of the journal: one partition of a finished request. */
export interface JournalEntry {
  seq: number
  timeMs: number
  api: string
  version: number | null
  clientId: string
  broker: number | null
  topic: string | null
  partition: number | null
  offset: number | null
  group?: string | null
  member?: string | null
  transactionalId?: string | null
  producerId?: number | null
  error: string | null
  /** Such as `answered`, `reply_lost` or `held`. */
  outcome: string
  fault: number | null
  bytes: number
}

export type Data = string | Uint8Array | null

export interface NewRecord {
  /** Text or bytes. Any other JSON is stored as its text, or encoded by the topic's schema. */
  key?: unknown
  /** As `key`. Null is a tombstone. */
  value?: unknown
  headers?: Record<string, Data> | { key: string; value: Data }[]
  /** For `produce`. Without it, the key chooses the partition. */
  partition?: number
  timestampMs?: number
}

export interface BatchOptions {
  codec?: 'none' | 'gzip' | 'snappy' | 'lz4' | 'zstd'
  timestampMs?: number
  /** `true` for a new idempotent producer. What is left out carries on from that producer's last batch. */
  producer?: true | { id: number; epoch?: number; sequence?: number }
  transaction?: 'commit' | 'abort' | 'open'
}

export interface Appended {
  baseOffset: number
  lastOffset: number
  markerOffset: number | null
  nextOffset: number
  producerId: number | null
}

export interface Position {
  partition: number
  offset: number
}

export interface ReadOptions {
  partition?: number
  /** Only the records with this key. */
  key?: string
  isolation?: 'read_committed' | 'read_uncommitted'
  /** With false, keys and values stay as they are stored. */
  decode?: boolean
}

/** A key or value is its JSON if it has a schema id; otherwise a string, or a Buffer if it is not UTF-8. */
export interface TopicRecord<Value = unknown> extends Position {
  topic: string
  timestampMs: number
  key: unknown
  value: Value
  headers: { key: string; value: Data }[]
  keySchemaId?: number
  valueSchemaId?: number
  /** Why it could not be decoded. */
  keyError?: string
  valueError?: string
}

export interface StoredRecord {
  offset: number
  timestampMs: number
  key: Data
  value: Data
  headers: { key: Data; value: Data }[]
  /** The base offset of its batch. */
  batch: number
  producerId: number | null
  transactional: boolean
  marker: 'commit' | 'abort' | null
}

export interface TopicOptions {
  partitions?: number
  replicationFactor?: number
  configs?: Record<string, string | number | boolean>
}

export interface Partition {
  partition: number
  leader: number | null
  leaderEpoch: number
  replicas: number[]
  startOffset: number
  lastStableOffset: number
  highWatermark: number
  endOffset: number
  sizeBytes: number
}

export interface Topic {
  name: string
  id: string
  internal: boolean
  configs: Record<string, string>
  partitions: Partition[]
}

export interface Subject {
  subject: string
  versions: number[]
  id: number
  schemaType: 'AVRO' | 'JSON' | 'PROTOBUF'
  schema: string
}

export interface GroupOffset extends Position {
  topic: string
}

export interface Group {
  id: string
  type: string
  state: string
  generation: number
  members: { id: string; clientId: string; partitions: { topic: string; partition: number }[] }[]
  offsets: GroupOffset[]
  /** How many records it has yet to commit, in all of `partitions`. */
  lag: number
  partitions: {
    topic: string
    partition: number
    committed: number | null
    startOffset: number
    endOffset: number
    lag: number
    memberId: string | null
  }[]
}

export interface Cluster {
  clusterId: string
  version: string
  brokers: { id: number; address: string; up: boolean }[]
  coordinator: number | null
  nowMs: number
  advanceMs: number
}

export type Disk = { fault: 'none' | 'full' | 'failing' } | { fault: 'slow'; delayMs: number }

export interface Chaos {
  seed: number
  running: boolean
  steps: string[]
}

export interface Why {
  /** A `note` is a risky habit of a client, and not a cause of a hang. */
  findings: { kind: string; text: string; note: boolean }[]
  /** The findings, the groups with their lag, the rules and the latest requests, ready to print. */
  report: string
}
