import { readFile } from 'node:fs/promises'
import { basename } from 'node:path'
import { AdminError, FaultNeverFired, TimeoutError } from './errors'
import { Http } from './http'
import { fromWire, toWire } from './records'
import type * as api from './types'

const DEFAULT_TIMEOUT_MS = 30_000

type WireRecords = { records: Record<string, unknown>[] }

const topicPath = (topic: string) => `/v1/topics/${encodeURIComponent(topic)}`
const partitionPath = (topic: string, partition: number) => `${topicPath(topic)}/partitions/${partition}`
const groupPath = (group: string) => `/v1/groups/${encodeURIComponent(group)}`

/**
 * Controls a running broker, such as `new Admin(process.env.LOWMARK_ADMIN)`.
 *
 * A refused request rejects with `AdminError`, and a wait that runs out with `TimeoutError`.
 */
export class Admin {
  /** The admin API's address, which is also the web page. */
  readonly adminUrl: string
  /** @internal */
  readonly http: Http

  constructor(url: string, options: api.AdminOptions = {}) {
    this.http = new Http(url, options)
    this.adminUrl = this.http.url
  }

  // Faults

  /** Sets a rule. It fires once, unless `times` says otherwise. */
  async fault(rule: api.Rule): Promise<Fault> {
    const { id } = await this.http.post<{ id: number }>('/v1/faults', rule)
    return new Fault(this, id)
  }

  /** The rules that are set now, whoever set them. */
  faults(): Promise<api.RuleStatus[]> {
    return this.http.get('/v1/faults')
  }

  /** Removes every rule, and releases the requests that they hold. With `drop`, those are never applied. */
  async clearFaults(options: { drop?: boolean } = {}): Promise<void> {
    await this.http.delete('/v1/faults', options)
  }

  /** Rejects with `FaultNeverFired` if a rule that was set since the last reset has met no request. */
  async assertFaultsFired(): Promise<void> {
    const idle = await this.http.get<api.RuleStatus[]>('/v1/faults', { neverFired: true })
    if (idle.length === 0) return
    const rules = idle.map((rule) => `${JSON.stringify(rule)} never fired.\n`).join('')
    throw new FaultNeverFired(`${rules}Correct the rule, wait for its hits, or give it mustFire: false.`)
  }

  /** Moves leaders and coordinators and loses replies, for `steps` steps or until it is stopped. */
  startChaos(options: { seed?: number; intervalMs?: number; steps?: number } = {}): Promise<api.Chaos> {
    return this.http.post('/v1/chaos', options)
  }

  chaos(): Promise<api.Chaos> {
    return this.http.get('/v1/chaos')
  }

  stopChaos(): Promise<api.Chaos> {
    return this.http.delete('/v1/chaos')
  }

  /** The journal's matching entries, oldest first. */
  requests(filter: api.RequestFilter = {}): Promise<api.JournalEntry[]> {
    return this.http.get('/v1/requests', filter)
  }

  async waitForRequests(
    count: number,
    filter: Omit<api.RequestFilter, 'limit'> & api.Wait = {},
  ): Promise<api.JournalEntry[]> {
    const found = await this.http.get<api.JournalEntry[]>('/v1/requests', { ...filter, waitCount: count })
    if (found.length < count) throw await this.timedOut(`${found.length} of ${count} requests matched`, filter)
    return found
  }

  /** The requests that a rule holds now, and the long polls that are parked. */
  waitingRequests(filter: Omit<api.RequestFilter, 'since'> = {}): Promise<api.JournalEntry[]> {
    return this.http.get('/v1/requests/waiting', filter)
  }

  /** Makes the disk full, failing or slow. `none` ends that. */
  async setDisk(disk: api.Disk): Promise<void> {
    await this.http.post('/v1/disk', disk)
  }

  disk(): Promise<api.Disk> {
    return this.http.get('/v1/disk')
  }

  /** Why a test may be hanging. */
  why(): Promise<api.Why> {
    return this.http.get('/v1/why')
  }

  // Topics and records

  /** Repeating it is safe. */
  async createTopic(name: string, options: api.TopicOptions = {}): Promise<void> {
    await this.http.post('/v1/topics', { name, ...options })
  }

  /** Registers an `.avsc`, `.proto` or `.json` file for a topic's keys or values, and returns its id. */
  async registerSchema(topic: string, part: 'key' | 'value', file: string): Promise<number> {
    const body = { schema: await readFile(file, 'utf8'), fileName: basename(file) }
    return (await this.http.post<{ id: number }>(`${topicPath(topic)}/schemas/${part}`, body)).id
  }

  /**
   * Writes records, each to the partition that the Java client would choose for its key. With `encode`, keys and
   * values are encoded with the latest schemas of the topic's subjects.
   */
  produce(
    topic: string,
    records: (api.NewRecord | api.Data)[],
    options: { encode?: boolean } = {},
  ): Promise<api.Position[]> {
    return this.#produce(topic, { records: records.map(toWire), ...options })
  }

  /** Writes the records of a JSON Lines file, all or none. */
  async produceFile(topic: string, file: string, options: { encode?: boolean } = {}): Promise<api.Position[]> {
    return this.#produce(topic, { jsonlBase64: await readFile(file, 'base64'), ...options })
  }

  /** Every committed record of a topic, whole and decoded, by partition and offset. */
  read<Value = unknown>(topic: string, options: api.ReadOptions = {}): Promise<api.TopicRecord<Value>[]> {
    return this.#read(topic, options, {})
  }

  /** As `read`, once there are at least `count`. */
  async waitForRecords<Value = unknown>(
    topic: string,
    count: number,
    { timeoutMs, ...options }: api.ReadOptions & api.Wait = {},
  ): Promise<api.TopicRecord<Value>[]> {
    const reading = this.#read<Value>(topic, options, { waitCount: count, timeoutMs })
    const found = await this.#onceItExists(reading, { timeoutMs })
    if (found.length >= count) return found
    throw await this.timedOut(`${found.length} of ${count} records reached ${topic}`, { timeoutMs })
  }

  /** Appends exactly one batch: of these values or records, or of so many records that hold their own offset. */
  async append(
    topic: string,
    partition: number,
    records: (api.NewRecord | api.Data)[] | number,
    options: api.BatchOptions = {},
  ): Promise<api.Appended> {
    const body = { records: typeof records === 'number' ? records : records.map(toWire), ...options }
    const reply = await this.http.post<{ batches: api.Appended[] }>(`${partitionPath(topic, partition)}/append`, body)
    return reply.batches[0]
  }

  /** One partition as it is stored: markers, aborted records and those above the high watermark too. */
  async storedRecords(topic: string, partition: number): Promise<api.StoredRecord[]> {
    const found: api.StoredRecord[] = []
    const path = `${partitionPath(topic, partition)}/records`
    let offset: number | undefined
    for (;;) {
      const page = await this.http.get<WireRecords & { nextOffset: number }>(path, { offset, limit: 1000, whole: true })
      if (page.records.length === 0) return found
      found.push(...page.records.map(fromWire<api.StoredRecord>))
      offset = page.nextOffset
    }
  }

  /** Moves the log start up to `before` (-1: the end), whatever the cleanup policy, and returns the start. */
  async truncate(topic: string, partition: number, before: number): Promise<number> {
    const path = `${partitionPath(topic, partition)}/truncate`
    return (await this.http.post<{ startOffset: number }>(path, { before })).startOffset
  }

  /** Rolls the segment and compacts now. */
  compact(topic: string, partition: number): Promise<api.Partition> {
    return this.http.post(`${partitionPath(topic, partition)}/compact`)
  }

  /** Stops the high watermark as a slow replica would, or frees it. Returns where it stands. */
  async holdWatermark(topic: string, partition: number, hold = true): Promise<number> {
    const path = `${partitionPath(topic, partition)}/watermark`
    return (await this.http.post<{ highWatermark: number }>(path, { hold })).highWatermark
  }

  /** Every topic, internal ones included. */
  topics(): Promise<api.Topic[]> {
    return this.http.get('/v1/topics')
  }

  topic(name: string): Promise<api.Topic> {
    return this.http.get(topicPath(name))
  }

  partition(topic: string, partition: number): Promise<api.Partition> {
    return this.http.get(partitionPath(topic, partition))
  }

  /** Waits until a consumer has caught up, and its long poll is parked. */
  async waitForFetch(topic: string, partition: number, wait: api.Wait = {}): Promise<void> {
    const path = partitionPath(topic, partition)
    const { parked } = await this.http.get<{ parked: unknown[] }>(path, { waitParked: true, ...wait })
    if (parked.length === 0) throw await this.timedOut(`no fetch waited on ${topic}/${partition}`, wait)
  }

  subjects(): Promise<api.Subject[]> {
    return this.http.get('/v1/subjects')
  }

  // Groups and transactions

  groups(): Promise<api.Group[]> {
    return this.http.get('/v1/groups', { lag: true })
  }

  group(group: string): Promise<api.Group> {
    return this.http.get(groupPath(group))
  }

  /** Waits until the group has exactly so many members, is stable, and has partitions assigned. */
  waitForMembers(group: string, members: number, wait: api.Wait = {}): Promise<api.Group> {
    return this.#waitForGroup(group, { waitMembers: members }, `settle with ${members} members`, wait)
  }

  /** Waits until the group has at most so many records left to commit. */
  waitForLag(group: string, lag = 0, wait: api.Wait = {}): Promise<api.Group> {
    return this.#waitForGroup(group, { waitLag: lag }, `get its lag down to ${lag}`, wait)
  }

  /** Commits offsets for a group that has no members. */
  async setOffsets(group: string, offsets: api.GroupOffset[]): Promise<void> {
    await this.http.post(`${groupPath(group)}/offsets`, { offsets })
  }

  /** Commits one place for every partition of a topic. A date stands for the first record at or after it. */
  async resetOffsets(
    group: string,
    topic: string,
    to: 'earliest' | 'latest' | number | Date,
  ): Promise<api.GroupOffset[]> {
    const body = { topic, to: typeof to === 'object' ? `@${to.getTime()}` : to }
    return (await this.http.post<{ offsets: api.GroupOffset[] }>(`${groupPath(group)}/offsets`, body)).offsets
  }

  async deleteOffsets(group: string, topic: string): Promise<void> {
    await this.http.delete(`${groupPath(group)}/offsets`, { topic })
  }

  async deleteGroup(group: string): Promise<void> {
    await this.http.delete(groupPath(group))
  }

  /** Removes one member, as if its session had run out. */
  async evict(group: string, member: { clientId: string } | { memberId: string }): Promise<void> {
    await this.http.post(`${groupPath(group)}/evict`, member)
  }

  async rebalance(group: string): Promise<void> {
    await this.http.post(`${groupPath(group)}/rebalance`)
  }

  /** Aborts an open transaction as its timeout would. */
  async expireTransaction(transactionalId: string): Promise<void> {
    await this.http.post(`/v1/transactions/${encodeURIComponent(transactionalId)}/expire`)
  }

  // The cluster

  cluster(): Promise<api.Cluster> {
    return this.http.get('/v1/cluster')
  }

  /** Elects `broker`. With `loseFrom` the election is unclean, and loses the log from that offset's batch on. */
  moveLeader(
    topic: string,
    partition: number,
    broker: number,
    options: { loseFrom?: number } = {},
  ): Promise<api.Partition> {
    return this.http.post(`${partitionPath(topic, partition)}/leader`, { broker, ...options })
  }

  async stopBroker(broker: number): Promise<void> {
    await this.http.post(`/v1/brokers/${broker}/stop`)
  }

  async startBroker(broker: number): Promise<void> {
    await this.http.post(`/v1/brokers/${broker}/start`)
  }

  /** Moves the coordinator of every group and transaction. */
  async moveCoordinator(broker: number): Promise<void> {
    await this.http.post('/v1/coordinators/move', { broker })
  }

  /** Returns the broker's time in milliseconds, once everything that fell due has run. */
  async advanceClock(ms: number): Promise<number> {
    return (await this.http.post<{ nowMs: number }>('/v1/clock/advance', { ms })).nowMs
  }

  /**
   * Back to a fresh start on the same ports. With `keepClients` it only empties the logs, rules and journal. A data
   * folder of your own needs `force`.
   */
  async reset(options: { keepClients?: boolean; force?: boolean } = {}): Promise<void> {
    await this.http.post('/v1/reset', options)
  }

  /** In Prometheus's text format. */
  metrics(): Promise<string> {
    return this.http.text('GET', '/metrics')
  }

  /** Rejects unless the broker answers. */
  async health(): Promise<void> {
    await this.http.get('/health')
  }

  /** @internal */
  async timedOut(what: string, { timeoutMs = DEFAULT_TIMEOUT_MS }: api.Wait): Promise<TimeoutError> {
    return new TimeoutError(`${what} within ${timeoutMs} ms\n${(await this.why()).report}`)
  }

  /** For the routes that wait for a topic or group to exist, and answer 404 if it never does. */
  async #onceItExists<T>(reply: Promise<T>, wait: api.Wait): Promise<T> {
    try {
      return await reply
    } catch (error) {
      if (!(error instanceof AdminError) || error.status !== 404) throw error
      throw await this.timedOut(`${error.message}; none came`, wait)
    }
  }

  async #waitForGroup(group: string, query: object, goal: string, wait: api.Wait): Promise<api.Group> {
    const reply = this.http.get<api.Group & { reached: boolean }>(groupPath(group), { ...query, ...wait })
    const found = await this.#onceItExists(reply, wait)
    if (!found.reached) throw await this.timedOut(`group ${group} did not ${goal}`, wait)
    return found
  }

  async #produce(topic: string, body: object): Promise<api.Position[]> {
    const path = `${topicPath(topic)}/records`
    const { records, warnings } = await this.http.post<{ records: api.Position[]; warnings: string[] }>(path, body)
    for (const warning of warnings) process.emitWarning(warning, 'LowmarkWarning')
    return records
  }

  async #read<Value>(topic: string, options: api.ReadOptions, wait: object): Promise<api.TopicRecord<Value>[]> {
    const path = `${topicPath(topic)}/records`
    const pages = [await this.http.get<WireRecords & { next: string | null }>(path, { ...options, ...wait })]
    for (let from = pages[0].next; from !== null; from = pages[pages.length - 1].next) {
      pages.push(await this.http.get(path, { ...options, from }))
    }
    return pages.flatMap((page) => page.records.map(fromWire<api.TopicRecord<Value>>))
  }
}

/** A rule that is set on the broker. */
export class Fault {
  readonly id: number
  readonly #admin: Admin
  readonly #path: string
  #finalHits: number | undefined

  /** @internal */
  constructor(admin: Admin, id: number) {
    this.id = id
    this.#admin = admin
    this.#path = `/v1/faults/${id}`
  }

  /** How often it has fired. Once it is removed, the count stands. */
  hits(): Promise<number> {
    return this.#hits({})
  }

  /** Waits until it has fired so often. */
  async waitForHits(hits = 1, wait: api.Wait = {}): Promise<void> {
    const seen = await this.#hits({ waitHits: hits, ...wait })
    if (seen < hits) throw await this.#admin.timedOut(`rule ${this.id} fired ${seen} of ${hits} times`, wait)
  }

  /** Removes the rule, and releases the requests that it holds. With `drop`, those are never applied. */
  async remove(options: { drop?: boolean } = {}): Promise<void> {
    this.#finalHits ??= (await this.#admin.http.delete<api.RuleStatus>(this.#path, options)).hits
  }

  async #hits(query: object): Promise<number> {
    return this.#finalHits ?? (await this.#admin.http.get<api.RuleStatus>(this.#path, query)).hits
  }
}
