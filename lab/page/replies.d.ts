// What the server answers. The routes under /page are in lab/src/admin/page.

export interface Overview {
  version: string
  brokers: { id: number; address: string; up: boolean; is_coordinator: boolean }[]
  rpc: string | null
  registry: string | null
  has_topics: boolean
  follower: boolean
  advance_ms: number
}

/** One page of a long list. */
export interface Listing<Row> {
  total: number
  skip: number
  page_size: number
  rows: Row[]
}

export interface Commit {
  group: string
  offset: number
}

export interface Log {
  topic: string
  topic_id: string
  partition: number
  leader: number | null
  leader_epoch: number
  start_offset: number
  last_stable_offset: number
  high_watermark: number
  end_offset: number
  size_bytes: number
  segment_starts: number[]
  /** Those outside the log come first. */
  commits: Commit[]
  commit_count: number
}

/** A key, a value, or half of a header. */
export interface Content {
  text: string
  size_bytes: number
  is_cut: boolean
  /** The text is then the bytes in hexadecimal. */
  is_binary: boolean
  /** What four or eight binary bytes are as a big-endian number. */
  number: string | null
  schema_id: number | null
  error: string | null
}

export interface LogRecord {
  partition: number
  offset: number
  timestamp_ms: number
  key: Content | null
  value: Content | null
  headers: [Content, Content | null][]
  header_count: number
  marker: 'commit' | 'abort' | null
  status: 'aborted' | 'unstable' | 'unreplicated' | null
  producer_id: number | null
  transactional: boolean
}

export interface Records {
  /** Sent back with the next request, which is answered with null if nothing has changed. */
  version: string
  records: LogRecord[]
  has_schema: boolean
  /** The offsets that the older and the newer page end and begin at, where there is such a page. */
  older: number | null
  newer: number | null
  /** The offset at which this page ends. */
  before: number | null
  /** The record that a seek landed on. */
  marked: number | null
  /** Where a search goes on. */
  resume: string | null
  notice: string | null
}

export interface WholeRecord {
  record: LogRecord
  commits: Commit[]
}

export interface Schema {
  id: number
  schema_type: string
  text: string
  references: [name: string, text: string][]
  versions: { subject: string; version: number; id: number }[]
}

export interface Subjects extends Listing<{ subject: string; schema_type: string; version: number; id: number }> {
  version: string
  is_asleep: boolean
}

export interface Lag {
  records: number
  /** Offsets were subtracted, and the records not counted. */
  is_estimate: boolean
}

export interface GroupRow {
  id: string
  state: string
  member_count: number
  has_commits: boolean
  lag: Lag | null
}

export interface Group {
  type: string
  generation: number
  members: { id: string; client_id: string; partition_count: number }[]
  member_count: number
  partitions: Listing<{
    topic: string
    partition: number
    client_id: string | null
    committed: number | null
    start_offset: number
    high_watermark: number
    lag: Lag
  }>
}

export interface Rule {
  id: number
  api: string
  action: string
  hits: number
  times: number
  never_fired: boolean
  [field: string]: string | number | boolean
}

export interface Entry {
  seq: number
  call: number
  time_ms: number
  api: string
  version: number | null
  client_id: string
  topic: string | null
  partition: number | null
  group: string | null
  offset: number | null
  error: string | null
  outcome: string
  fault: number | null
  bytes: number
}

export interface Journal {
  /** The newest first. */
  entries: Entry[]
  /** How many entries the journal holds in all, and the number of its oldest. */
  kept: number
  oldest_seq: number
}

export interface Finding {
  kind: string
  text: string
  note: boolean
}
